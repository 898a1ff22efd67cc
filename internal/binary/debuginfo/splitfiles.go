package debuginfo

import (
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

func sectionsOf(f *objfile.File) dw.Sections {
	if f == nil {
		return nil
	}
	return f.SectionStart
}

// splitFiles finds the .dwo and .dwp files of an object.
type splitFiles struct {
	object *objfile.File
	pack   atomic.Pointer[objfile.File]
}

// builtPath returns where the compiler wrote a .dwo file.
func builtPath(name, compDir string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(compDir, name)
}

// candidates returns the paths to try for a split file, given its path at build time and its name.
func (s *splitFiles) candidates(built, name string) []string {
	beside := filepath.Dir(s.object.Debug().Path)
	return slices.Compact(slices.Concat(s.object.DebugPaths(built), s.object.DebugPaths(name),
		[]string{built, filepath.Join(beside, name), filepath.Join(beside, filepath.Base(name))}))
}

func (s *splitFiles) openPackage() dw.Sections {
	built := s.object.Path + ".dwp"
	for _, path := range s.candidates(built, filepath.Base(built)) {
		if f, err := objfile.OpenDebug(path); err == nil {
			s.pack.Store(f)
			return sectionsOf(f)
		}
	}
	return nil
}

func (s *splitFiles) openUnit(name, compDir string, yield func(dw.Sections) bool) {
	for _, path := range s.candidates(builtPath(name, compDir), name) {
		if sections := readSplit(path); sections != nil && !yield(sections) {
			return
		}
	}
}

// readSplit copies a .dwo file's sections and closes it, since a program can have more .dwo files
// than a process may keep open. Each type unit has a section of its own; they are joined.
func readSplit(path string) dw.Sections {
	f, err := objfile.OpenDebug(path)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	sections := map[string][]byte{}
	for part := range strings.FieldsSeq("info types abbrev str str_offsets loc loclists rnglists") {
		name := ".debug_" + part + ".dwo"
		sections[name] = slices.Concat(f.Sections(name)...)
	}
	return func(name string, _ uint64) []byte { return sections[name] }
}

func (s *splitFiles) close() error {
	if f := s.pack.Swap(nil); f != nil {
		return f.Close()
	}
	return nil
}

// MissingSplitFile returns the path of the .dwo file that should describe pc, if that was not found
// or is from another build. Otherwise it returns "".
func (in *Info) MissingSplitFile(pc addr.Virt) string {
	u := in.unitAt(pc)
	if u == nil {
		return ""
	}
	name, compDir := u.raw.SplitName()
	if name == "" || u.raw.Full() != u.raw {
		return ""
	}
	return builtPath(name, compDir)
}
