// Package probecmd is the probe command: it shows what an object offers, and
// manages probes that stay defined for perf and other tools to use.
package probecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// Command holds what all of the command's actions share.
type Command struct {
	Object     string // a path, or the name of a program or a library
	DebugDirs  []string
	NoDemangle bool
	// Force observes a return by a uretprobe, which may do harm, and renames an event whose name is taken.
	Force bool
	Out   io.Writer
	Warn  func(string)
}

// withFinder opens the command's object, and passes its finder to do.
func (c Command) withFinder(do func(place.Finder) error) error {
	if c.Object == "" {
		return errors.New("name the program or the library with -x")
	}
	path, err := locate(c.Object)
	if err != nil {
		return err
	}
	f, err := objfile.OpenWith(path, objfile.Options{DebugDirs: c.DebugDirs, Debuginfod: true})
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	finder := place.NewFinder(flow.New(f), capture.Options{Limits: tracefs.Limits, UnboundedStrings: true})
	defer func() { _ = finder.Info.Close() }()
	return do(finder)
}

// locate returns the real path of a file, of a program in PATH, or of a system library.
func locate(name string) (string, error) {
	path := name
	if _, err := os.Stat(name); err != nil && !strings.Contains(name, "/") {
		if program, err := exec.LookPath(name); err == nil {
			path = program
		} else if library, ok := findLibrary(name); ok {
			path = library
		}
	}
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf("cannot find %q: %w; give a path, or a whole file name such as bash or libc.so.6", name, cmp.Or(errors.Unwrap(err), err))
	}
	return path, nil
}

var libraryDirs = []string{
	"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib",
}

func findLibrary(name string) (string, bool) {
	for _, dir := range libraryDirs {
		path := filepath.Join(dir, name)
		if st, err := os.Stat(path); err == nil && st.Mode().IsRegular() {
			return path, true
		}
	}
	return "", false
}

// find returns the places of a spec, of which there is at least one.
func find(f place.Finder, text string) (*spec.Spec, []place.Place, error) {
	specs, err := spec.Parse(text)
	if err != nil {
		return nil, nil, err
	}
	s := specs[0]
	if s.Kernel() {
		return nil, nil, s.Errorf(s.Place, `this reads as a kernel event, which "gouprobe record -e" takes as it is; a line would be FUNC:NUMBER`)
	}
	places, err := f.Find(s)
	if err == nil && len(places) == 0 {
		err = place.Absent(s, []*objfile.File{f.File}, nil)
	}
	planner := plan.Of(f.Code)
	for i := range places {
		if p := &places[i]; p.Refused == nil {
			_, p.Refused = planner.Point(p.Addr)
		}
	}
	return s, places, err
}
