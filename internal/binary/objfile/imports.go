package objfile

import (
	"debug/elf"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// ImportSlot is a word in which the loader puts the address of another file's function.
type ImportSlot struct {
	Name string
	Addr addr.Virt
	// Lazy says that only a PLT stub uses it, and InData that it is a pointer in the program's data and no part of the GOT.
	Lazy, InData bool
	// Untyped says that the symbol may as well be a variable.
	Untyped bool
	// Canonical says that the function's PLT stub is its address for the whole process, so that libraries call it too.
	Canonical bool
}

// ImportSlots returns the slots of the functions that the file does not define itself.
func (f *File) ImportSlots() (slots []ImportSlot) {
	symbols := f.dynamicSymbols()
	for r := range f.relocations() {
		if r.kind != elf.R_X86_64_JMP_SLOT && r.kind != elf.R_X86_64_GLOB_DAT && r.kind != elf.R_X86_64_64 {
			continue
		}
		if s := symbols.get(int(r.symbol)); s.undefined && s.name != "" && (s.isFunc() || s.is(elf.STT_NOTYPE)) {
			slots = append(slots, ImportSlot{
				Name: s.name, Addr: r.at, Lazy: r.kind == elf.R_X86_64_JMP_SLOT, InData: r.kind == elf.R_X86_64_64,
				Untyped: !s.isFunc(), Canonical: s.at != 0,
			})
		}
	}
	return slots
}

// Stub is an entry of a PLT.
type Stub struct {
	addr.Range           // up to the end of its jump
	Jump, Slot addr.Virt // that instruction, and the word that it jumps through
}

// StubAt returns the PLT stub that starts at v. In a file without section headers, a function that
// only passes its call on counts as one.
func (f *File) StubAt(v addr.Virt) (Stub, bool) {
	s, ok := f.decodeStub(v)
	return s, ok && (len(f.sections) == 0 || f.inPLT(v))
}

// Stubs returns the entries of the sections that hold PLTs.
func (f *File) Stubs() (stubs []Stub) {
	const smallest = 8
	for _, section := range f.sections {
		if !section.isText() || !isPLT(section.name) {
			continue
		}
		r := section.addresses()
		for v, end := r.Start, r.Start+addr.Virt(len(f.code(r))); v < end; v += smallest {
			if s, ok := f.decodeStub(v); ok {
				stubs = append(stubs, s)
			}
		}
	}
	return stubs
}
