// Package debuginfo answers questions about an object file from its DWARF: the frames at an
// address, a function's parameters, where variables live, their types, and where lines start.
//
// All is read on demand, a unit at a time. What is damaged or missing is reported as absent.
// Everything is safe for concurrent use, and may be used only while the object file is open.
package debuginfo

import (
	"debug/dwarf"
	"iter"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/objfile/spans"
)

// Info is the DWARF of one object file. A nil *Info is that of a file without any.
type Info struct {
	file       func() *dw.File
	executable func(addr.Virt) bool
	isEntry    func(addr.Virt) bool // whether the symbols say that a function starts there
	split      *splitFiles

	listed      func() *listedUnits
	unlisted    func() *spans.Map[*dw.Unit]
	definitions func() map[string][]dw.DIE
	units       sync.Map // *dw.Unit → *unit
	types       sync.Map // dw.DIE → *Type
}

// Open returns the DWARF of f, which may be nil. It neither reads nor looks for anything yet.
func Open(f *objfile.File) *Info {
	if f == nil {
		return nil
	}
	split := &splitFiles{object: f}
	in := newInfo(f.Executable, func() dw.Inputs {
		debug := f.Debug()
		if debug == nil {
			return dw.Inputs{Sections: func(string, uint64) []byte { return nil }}
		}
		return dw.Inputs{
			Sections: sectionsOf(debug),
			Alt:      func() dw.Sections { return sectionsOf(f.AltDebug()) },
			Package:  split.openPackage,
			Split:    split.openUnit,
		}
	})
	in.split = split
	in.isEntry = func(v addr.Virt) bool {
		fn := f.FuncAt(v)
		return fn != nil && !fn.Fragment && fn.Entry() == v
	}
	return in
}

func newInfo(executable func(addr.Virt) bool, inputs func() dw.Inputs) *Info {
	in := &Info{executable: executable, isEntry: func(addr.Virt) bool { return false }}
	in.file = sync.OnceValue(func() *dw.File { return dw.New(inputs()) })
	in.listed = sync.OnceValue(in.indexListed)
	in.unlisted = sync.OnceValue(in.indexUnlisted)
	in.definitions = sync.OnceValue(in.indexDefinitions)
	return in
}

// Close releases the .dwp file, if one was opened. It leaves the object file open.
func (in *Info) Close() error {
	if in == nil || in.split == nil {
		return nil
	}
	return in.split.close()
}

// Available reports whether the file has DWARF.
func (in *Info) Available() bool { return in != nil && in.file().HasUnits() }

// listedUnits is what .debug_aranges says. It is made without reading any unit.
type listedUnits struct {
	ranges []dw.UnitRanges
	spans  spans.Map[*dw.UnitRanges]
}

// The linker keeps one copy of an inline function, but every unit that had a copy may list its
// address. The kept copy is the first unit's, so the indexes are filled in the order of the units.
func (in *Info) indexListed() *listedUnits {
	l := &listedUnits{ranges: in.file().Aranges()}
	for i := range l.ranges {
		l.spans.Add(&l.ranges[i], l.ranges[i].Ranges...)
	}
	l.spans.Sort()
	return l
}

func (in *Info) indexUnlisted() *spans.Map[*dw.Unit] {
	listed := map[*dw.Unit]bool{}
	for _, l := range in.listed().ranges {
		listed[in.file().UnitAt(l.Offset)] = true
	}
	index := new(spans.Map[*dw.Unit])
	for _, u := range in.file().Units() {
		if !u.IsType() && !listed[u] {
			index.Add(u, u.Root().Ranges()...)
		}
	}
	index.Sort()
	return index
}

// unit is a compilation unit with the indexes that are built at first use.
type unit struct {
	info      *Info
	raw       *dw.Unit // for split DWARF, the skeleton
	functions func() *spans.Map[*body]
	globals   func() map[string][]dw.DIE
}

func (in *Info) unit(raw *dw.Unit) *unit {
	known, ok := in.units.Load(raw)
	if !ok {
		u := &unit{info: in, raw: raw}
		u.functions = sync.OnceValue(u.indexFunctions)
		u.globals = sync.OnceValue(u.indexGlobals)
		known, _ = in.units.LoadOrStore(raw, u)
	}
	return known.(*unit)
}

// unitAt returns the unit whose code holds pc, or nil.
func (in *Info) unitAt(pc addr.Virt) *unit {
	if in == nil || !in.executable(pc) {
		return nil
	}
	var raw *dw.Unit
	if l := in.listed().spans.Find(pc); l != nil {
		raw = in.file().UnitAt(l.Offset)
	}
	if raw == nil {
		raw = in.unlisted().Find(pc)
	}
	if raw == nil {
		return nil
	}
	return in.unit(raw)
}

// compileUnits yields the units that may have code or data.
func (in *Info) compileUnits() iter.Seq[*unit] {
	return func(yield func(*unit) bool) {
		if in == nil {
			return
		}
		for _, raw := range in.file().Units() {
			if !raw.IsType() && raw.Root().Tag() != dwarf.TagPartialUnit && !yield(in.unit(raw)) {
				return
			}
		}
	}
}

// languageOf returns the language of a unit, or else the fallback: dwz's partial units name none.
func languageOf(u *dw.Unit, fallback Language) Language {
	switch u.Attr(dwarf.AttrLanguage).Int() { // DW_LANG_*
	case 0:
		return fallback
	case 0x01, 0x02, 0x0c, 0x1d, 0x2c, 0x3e:
		return LangC
	case 0x04, 0x19, 0x1a, 0x21, 0x2a, 0x2b, 0x3a:
		return LangCPlusPlus
	case 0x1c:
		return LangRust
	case 0x16:
		return LangGo
	case 0x31, 0x8001:
		return LangAssembly
	}
	return LangOther
}
