package record

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// image is the objects of one process.
type image struct {
	main    *objfile.File // nil if it is not known
	role    selection.Role
	objects []*objfile.File // main too
	// incomplete is why some of the process's objects may be missing, or nil.
	incomplete error
	task       int // a thread of the process, or 0 if it does not exist yet
	survey     *plan.Program
}

// program returns what the code of the process can do. The objects must all have been added.
func (im *image) program() *plan.Program {
	if im.survey == nil {
		im.survey = plan.Survey(im.objects)
	}
	return im.survey
}

func (im *image) add(f *objfile.File) {
	if f != nil && !slices.Contains(im.objects, f) {
		im.objects = append(im.objects, f)
	}
}

func (im *image) roleOf(f *objfile.File) selection.Role {
	if f == im.main {
		return im.role
	}
	return selection.Library
}

// shelf holds each object once, however many names and processes it has. A
// uprobe belongs to the file, so a file must not be planned twice.
type shelf struct {
	debugDirs []string
	byInode   map[[2]uint64]*objfile.File
	byMapping map[procfs.FileID]*objfile.File // nil for what is no object
	files     []*objfile.File
}

// open opens path. The process that maps it calls it name, under root.
func (s *shelf) open(path, name, root string) (*objfile.File, error) {
	var st syscall.Stat_t
	if err := syscall.Stat(path, &st); err != nil {
		return nil, fmt.Errorf("cannot open %q: %w", name, err)
	}
	key := [2]uint64{st.Dev, st.Ino}
	if f := s.byInode[key]; f != nil {
		return f, nil
	}
	f, err := objfile.OpenWith(path, objfile.Options{Name: name, Root: root, DebugDirs: s.debugDirs, Debuginfod: true})
	if err != nil {
		return nil, err
	}
	s.byInode[key] = f
	s.files = append(s.files, f)
	return f, nil
}

// openPath opens a file under the name that the kernel will report for its mappings.
func (s *shelf) openPath(path string) (*objfile.File, error) {
	name := path
	if f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		if resolved, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", f.Fd())); err == nil {
			name = procfs.Mapping{Path: resolved}.Name()
		}
		_ = f.Close()
	}
	return s.open(path, name, "")
}

// openMapped returns the object behind a task's mapping, or nil.
func (s *shelf) openMapped(tid int, m procfs.Mapping) (*objfile.File, error) {
	f, known := s.byMapping[m.File]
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
	f, err := s.open(path, m.Name(), root)
	if errors.Is(err, objfile.ErrNotELF) {
		err = nil // the code of a JIT compiler
	}
	if err == nil {
		s.byMapping[m.File] = f
	}
	return f, err
}

// ofTask returns the image of a running process.
func (s *shelf) ofTask(tid int, role selection.Role) (*image, error) {
	im := &image{role: role, task: tid}
	mappings, err := procfs.Code(tid)
	if err != nil {
		return im, fmt.Errorf("cannot see what process %d has mapped: %w; run as root or as its owner", tid, errors.Unwrap(err))
	}
	var exe syscall.Stat_t
	_ = syscall.Stat(procfs.Path(tid, "exe"), &exe)
	for _, m := range mappings {
		f, err := s.openMapped(tid, m)
		im.add(f)
		switch {
		case m.File.Inode == exe.Ino && err != nil:
			return im, err
		case m.File.Inode == exe.Ino:
			im.main = f
		case err != nil:
			im.incomplete = err
		}
	}
	if im.main == nil && len(mappings) > 0 { // it has replaced all its code by a copy
		im.main, _ = s.openPath(procfs.Path(tid, "exe"))
		im.add(im.main)
	}
	return im, nil
}

// ofProgram returns the image that a program will have at its start.
func (s *shelf) ofProgram(main *objfile.File, role selection.Role, c launch.Command) *image {
	im := &image{main: main, role: role, objects: []*objfile.File{main}}
	loader := main.Interp()
	switch {
	case loader == "":
		return im
	case role != selection.Main && !selection.System(filepath.Clean(loader)):
		// The user has not asked to run this program, so its own loader must not run either.
		im.incomplete = fmt.Errorf("%q has a loader of its own", main.Path)
		return im
	}
	paths, err := launch.Libraries(loader, main.Path, c)
	im.incomplete = err
	for _, path := range paths {
		f, err := s.openPath(path)
		if im.add(f); err != nil {
			im.incomplete = err
		}
	}
	return im
}

// isProgram tells an executable from a library, though both may be ET_DYN and have a loader.
func isProgram(f *objfile.File) bool {
	return f.Type == elf.ET_EXEC || f.Interp() != "" && f.Soname() == ""
}

func (s *shelf) close() {
	for _, f := range s.files {
		_ = f.Close()
	}
}
