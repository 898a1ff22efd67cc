package objfile

import (
	"debug/elf"
	"iter"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// tracerLists are the sections in which compilers list places for tracers to patch. Nothing is called through them.
var tracerLists = []string{"__patchable_function_entries", "__mcount_loc", "xray_instr_map"}

// Pointers returns the code addresses that are stored in the file's data,
// sorted. Without relocations to go by (ET_EXEC), any aligned word that looks
// like one is included.
func (f *File) Pointers() []addr.Virt {
	return f.pointers.get(func() (found []addr.Virt) {
		var lists []addr.Range
		for _, s := range f.sections {
			if slices.Contains(tracerLists, s.name) {
				lists = append(lists, s.addresses())
			}
		}
		f.storedAddresses(func(at, target addr.Virt) {
			if f.Executable(target) && !slices.ContainsFunc(lists, func(r addr.Range) bool { return r.Contains(at) }) {
				found = append(found, target)
			}
		})
		slices.Sort(found)
		return slices.DeleteFunc(slices.Compact(found), func(v addr.Virt) bool { return !f.inText(v) })
	})
}

// storedAddresses visits the words of data that may hold an address in this file.
func (f *File) storedAddresses(visit func(at, target addr.Virt)) {
	symbols := f.dynamicSymbols()
	for r := range f.relocations() {
		switch r.kind {
		case elf.R_X86_64_RELATIVE, elf.R_X86_64_IRELATIVE:
			visit(r.at, r.addend)
		case elf.R_X86_64_64, elf.R_X86_64_GLOB_DAT:
			if s := symbols.get(int(r.symbol)); s.defined() {
				visit(r.at, s.at+r.addend)
			}
		}
	}
	f.packedRelocations(func(at addr.Virt) {
		if b := f.Bytes(at, 8); len(b) == 8 {
			visit(at, addr.Virt(le.Uint64(b)))
		}
	})
	if f.Type != elf.ET_EXEC {
		return
	}
	for at, data := range f.dataRegions() {
		for i := int(-at & 7); i+8 <= len(data); i += 8 {
			visit(at+addr.Virt(i), addr.Virt(le.Uint64(data[i:])))
		}
	}
}

// packedRelocations visits the words to which the loader adds the load address by DT_RELR.
func (f *File) packedRelocations(word func(at addr.Virt)) {
	// In RELR an even word is an address, and an odd one a bitmap of the 63 words that follow.
	var next addr.Virt
	budget := len(f.data) / 8
	for b := f.dynamicTable(dtRelr, f.dynamicValue(dtRelrSize)); len(b) >= 8 && budget > 0; b = b[8:] {
		entry := le.Uint64(b)
		if entry&1 == 0 {
			word(addr.Virt(entry))
			next = addr.Virt(entry) + 8
			continue
		}
		for at, bits := next, entry>>1; bits != 0; at, bits = at+8, bits>>1 {
			if bits&1 != 0 {
				word(at)
				budget--
			}
		}
		next += 63 * 8
	}
}

// dataRegions lists the program's own data, without the loader's tables. It
// gives no more bytes than the file has, however its parts overlap.
func (f *File) dataRegions() iter.Seq2[addr.Virt, []byte] {
	return func(yield func(addr.Virt, []byte) bool) {
		budget := len(f.data)
		give := func(at uint64, data []byte) bool {
			budget -= len(data)
			return budget >= 0 && yield(addr.Virt(at), data)
		}
		for _, s := range f.sections {
			data := s.is(elf.SHT_PROGBITS) || s.is(elf.SHT_INIT_ARRAY) || s.is(elf.SHT_FINI_ARRAY) || s.is(elf.SHT_PREINIT_ARRAY)
			if data && s.has(elf.SHF_ALLOC) && !s.has(elf.SHF_EXECINSTR) && !give(s.Addr, f.raw(s)) {
				return
			}
		}
		for _, p := range f.loads {
			if len(f.sections) == 0 && !give(p.Vaddr, clip(f.data, p.Off, p.Filesz)) {
				return
			}
		}
	}
}
