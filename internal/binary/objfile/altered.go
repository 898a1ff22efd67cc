package objfile

import (
	"debug/elf"
	"regexp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// An Alteration is code that may be changed or copied at run time, so that the program does not run
// the file's bytes from the file's own pages.
type Alteration struct {
	Ranges []addr.Range // as from addr.Union
	Why    string       // a clause about a function that lies there
}

// Touches reports whether any byte of r is altered.
func (a Alteration) Touches(r addr.Range) bool {
	i, _ := slices.BinarySearchFunc(a.Ranges, r.Start, func(have addr.Range, start addr.Virt) int {
		if have.End <= start {
			return -1
		}
		return 1
	})
	return i < len(a.Ranges) && a.Ranges[i].Start < r.End
}

// Alterations returns the alterations that can be seen in the file itself.
func (f *File) Alterations() []Alteration {
	return []Alteration{
		{f.writableCode(), "its code is in a writable segment, where the program may change it and the kernel puts no probe"},
		{f.RelocatedCode(), "the loader rewrites its code (a text relocation); build it as position-independent code"},
		{f.hugifiedCode(), "the program copies its code to huge pages, breakpoints and all; run llvm-bolt without -hugify"},
	}
}

func (f *File) writableCode() (ranges []addr.Range) {
	for i := range f.loads {
		if p := &f.loads[i]; isCode(p) && elf.ProgFlag(p.Flags)&elf.PF_W != 0 {
			ranges = append(ranges, addr.Range{Start: addr.Virt(p.Vaddr), End: addr.Virt(p.Vaddr + p.Memsz)})
		}
	}
	return addr.Union(ranges)
}

// RelocatedCode returns the first byte of each relocation in the code.
func (f *File) RelocatedCode() []addr.Range {
	var ranges []addr.Range
	note := func(at addr.Virt) {
		if f.Executable(at) {
			ranges = append(ranges, addr.Range{Start: at, End: at + 1})
		}
	}
	for r := range f.relocations() {
		if r.kind != elf.R_X86_64_NONE {
			note(r.at)
		}
	}
	f.packedRelocations(note)
	return addr.Union(ranges)
}

var hugifyOption = regexp.MustCompile(`\s--?hugify(=(1|true))?(\s|\x00|$)`)

// hugifiedCode returns the huge pages around the hot code, if BOLT's note of its command line has
// the option -hugify.
func (f *File) hugifiedCode() []addr.Range {
	const hugePage = 2 << 20
	hot := f.section(".text")
	if hot == nil || !hugifyOption.Match(f.raw(f.section(".note.bolt_info"))) {
		return nil
	}
	r := hot.addresses()
	return []addr.Range{{Start: r.Start &^ (hugePage - 1), End: (r.End + hugePage - 1) &^ (hugePage - 1)}}
}
