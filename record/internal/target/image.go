package target

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
)

// Image is the objects of one process.
type Image struct {
	Main    *objfile.File   // nil if it is not known
	Objects []*objfile.File // Main too
	// Incomplete is why some of the process's objects may be missing, or nil.
	Incomplete error
	Task       int // a thread of the process, or 0 if it does not exist yet

	role    selection.Role // of Main
	program *survey.Program
}

// Program returns what the code of the process can do.
func (im *Image) Program() *survey.Program {
	if im.program == nil {
		im.program = survey.Of(im.Objects)
	}
	return im.program
}

// RoleOf returns what one of the objects is to the traced processes.
func (im *Image) RoleOf(f *objfile.File) selection.Role {
	if f == im.Main {
		return im.role
	}
	return selection.Library
}

// Libraries returns the code of all objects but Main.
func (im *Image) Libraries() (code []*flow.Object) {
	for _, f := range im.Objects {
		if f != im.Main {
			code = append(code, im.Program().Code(f))
		}
	}
	return code
}

// NoPtrace returns why the program must not be traced with ptrace, or "".
func (im *Image) NoPtrace() string {
	if im.Main == nil {
		return ""
	}
	uses := func(name string) bool {
		_, defined := im.Main.Lookup(name)
		return defined || im.Program().Imports(name)
	}
	switch {
	case slices.Contains(im.Main.Imports(), "ptrace"):
		return "the program uses ptrace itself"
	case uses("__asan_init"), uses("__lsan_init"),
		slices.ContainsFunc(im.Main.Needed(), func(lib string) bool { return strings.HasPrefix(lib, "liblsan.") }):
		return "LeakSanitizer does not work under ptrace"
	}
	return ""
}

func (im *Image) add(f *objfile.File) {
	if f != nil && !slices.Contains(im.Objects, f) {
		im.Objects = append(im.Objects, f)
	}
}
