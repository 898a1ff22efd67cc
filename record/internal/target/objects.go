package target

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// ObjectCache opens each object once, however many names and processes it has.
// It is not safe for concurrent use.
type ObjectCache struct {
	debugDirs []string
	byInode   map[[2]uint64]*objfile.File
	byMapping map[procfs.FileID]*objfile.File // nil for what is no object
	files     []*objfile.File
}

// NewObjectCache returns an empty cache, whose files stay open until the cleanup.
func NewObjectCache(debugDirs []string, undo *cleanup.Stack) *ObjectCache {
	c := &ObjectCache{debugDirs: debugDirs, byInode: map[[2]uint64]*objfile.File{}, byMapping: map[procfs.FileID]*objfile.File{}}
	undo.Push(func() {
		for _, f := range c.files {
			_ = f.Close()
		}
	})
	return c
}

// Files returns all that have been opened.
func (c *ObjectCache) Files() []*objfile.File { return c.files }

// open opens path. The process that maps it calls it name, under root.
func (c *ObjectCache) open(path, name, root string) (*objfile.File, error) {
	var st syscall.Stat_t
	if err := syscall.Stat(path, &st); err != nil {
		return nil, fmt.Errorf("cannot open %q: %w", name, err)
	}
	key := [2]uint64{st.Dev, st.Ino}
	if f := c.byInode[key]; f != nil {
		return f, nil
	}
	f, err := objfile.OpenWith(path, objfile.Options{Name: name, Root: root, DebugDirs: c.debugDirs, Debuginfod: true})
	if err != nil {
		return nil, err
	}
	c.byInode[key] = f
	c.files = append(c.files, f)
	return f, nil
}

// OpenPath opens a file under the name that the kernel will report for its mappings.
func (c *ObjectCache) OpenPath(path string) (*objfile.File, error) {
	name := path
	if f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		if resolved, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", f.Fd())); err == nil {
			name = procfs.Mapping{Path: resolved}.Name()
		}
		_ = f.Close()
	}
	return c.open(path, name, "")
}

// OpenMapped returns the object behind a task's mapping, or nil.
func (c *ObjectCache) OpenMapped(tid int, m procfs.Mapping) (*objfile.File, error) {
	f, known := c.byMapping[m.File]
	if known || m.File.Inode == 0 {
		return f, nil
	}
	path, ok := m.Locate(tid)
	if !ok {
		return nil, fmt.Errorf("cannot open %q, which process %d has mapped", m.Path, tid)
	}
	root := ""
	if procfs.Foreign(tid) {
		root = procfs.Path(tid, "root")
	}
	f, err := c.open(path, m.Name(), root)
	if errors.Is(err, objfile.ErrNotELF) {
		err = nil // the code of a JIT compiler
	}
	if err == nil {
		c.byMapping[m.File] = f
	}
	return f, err
}

// ImageOfTask returns the image of a running process.
func (c *ObjectCache) ImageOfTask(tid int, role selection.Role) (*Image, error) {
	im := &Image{role: role, Task: tid}
	mappings, err := procfs.Code(tid)
	if err != nil {
		return im, fmt.Errorf("cannot see what process %d has mapped: %w; run as root or as its owner", tid, errors.Unwrap(err))
	}
	var exe syscall.Stat_t
	_ = syscall.Stat(procfs.Path(tid, "exe"), &exe)
	for _, m := range mappings {
		f, err := c.OpenMapped(tid, m)
		im.add(f)
		switch {
		case m.File.Inode == exe.Ino && err != nil:
			return im, err
		case m.File.Inode == exe.Ino:
			im.Main = f
		case err != nil:
			im.Incomplete = err
		}
	}
	if im.Main == nil && len(mappings) > 0 { // it has replaced all its code by a copy
		im.Main, _ = c.OpenPath(procfs.Path(tid, "exe"))
		im.add(im.Main)
	}
	im.findLoadedProgram()
	return im, nil
}

// ImageOfProgram returns the image that a program will have at its start.
func (c *ObjectCache) ImageOfProgram(main *objfile.File, role selection.Role, command launch.Command) *Image {
	im := &Image{Main: main, role: role, Objects: []*objfile.File{main}}
	loader := main.Interp()
	switch {
	case loader == "":
		return im
	case role != selection.Main && !selection.System(filepath.Clean(loader)):
		// The user has not asked to run this program, so its own loader must not run either.
		im.Incomplete = fmt.Errorf("%q has a loader of its own", main.Path)
		return im
	}
	c.addLibraries(im, command, loader)
	return im
}

// addLibraries adds the libraries that a loader, given some options, finds for the image's program.
func (c *ObjectCache) addLibraries(im *Image, command launch.Command, loader string, options ...string) {
	paths, err := launch.Libraries(loader, im.Main.Path, command, options...)
	im.Incomplete = err
	for _, path := range paths {
		f, err := c.OpenPath(path)
		if im.add(f); err != nil {
			im.Incomplete = err
		}
	}
}
