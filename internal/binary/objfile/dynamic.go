package objfile

import (
	"bytes"
	"debug/elf"
	"iter"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// Tags that debug/elf lacks.
const (
	dtRelrSize elf.DynTag = 35
	dtRelr     elf.DynTag = 36
)

const (
	relaSize   = 24
	maxDynamic = 1 << 14
)

func (f *File) dynamicEntries() []elf.Dyn64 {
	return f.dynamic.get(func() []elf.Dyn64 {
		p := f.segment(elf.PT_DYNAMIC)
		entries := table[elf.Dyn64](f.data, p.Off, min(p.Filesz/16, maxDynamic))
		if end := slices.IndexFunc(entries, func(d elf.Dyn64) bool { return elf.DynTag(d.Tag) == elf.DT_NULL }); end >= 0 {
			return entries[:end]
		}
		return entries
	})
}

// dynamicValue returns the value of a tag, or 0.
func (f *File) dynamicValue(tag elf.DynTag) uint64 {
	for _, d := range f.dynamicEntries() {
		if elf.DynTag(d.Tag) == tag {
			return d.Val
		}
	}
	return 0
}

// dynamicTable returns the bytes that a tag points to.
func (f *File) dynamicTable(tag elf.DynTag, size uint64) []byte {
	at := f.dynamicValue(tag)
	if at == 0 {
		return nil
	}
	return f.Bytes(addr.Virt(at), size)
}

func (f *File) dynamicStrings(tag elf.DynTag) []string {
	text := f.dynamicTable(elf.DT_STRTAB, f.dynamicValue(elf.DT_STRSZ))
	var found []string
	for _, d := range f.dynamicEntries() {
		if elf.DynTag(d.Tag) == tag {
			found = append(found, string(cstring(clip(text, d.Val, 4096), 0)))
		}
	}
	return found
}

// Needed returns the libraries that the file asks the loader for.
func (f *File) Needed() []string { return f.dynamicStrings(elf.DT_NEEDED) }

// Soname returns the name by which other files ask for this one, or "".
func (f *File) Soname() string {
	if names := f.dynamicStrings(elf.DT_SONAME); len(names) > 0 {
		return names[0]
	}
	return ""
}

// dynamicSymbols finds .dynsym as the loader does, without section headers if need be.
func (f *File) dynamicSymbols() rawSymbols {
	return f.dynsym.get(func() rawSymbols {
		count := f.dynamicSymbolCount()
		return rawSymbols{
			entries:  f.dynamicTable(elf.DT_SYMTAB, count*elf.Sym64Size),
			text:     string(f.dynamicTable(elf.DT_STRTAB, f.dynamicValue(elf.DT_STRSZ))),
			versions: f.dynamicTable(elf.DT_VERSYM, count*2),
			dynamic:  true,
		}
	})
}

func (f *File) dynamicSymbolCount() uint64 {
	if s := f.section(".dynsym"); s != nil {
		return s.Size / elf.Sym64Size
	}
	if hash := f.dynamicTable(elf.DT_HASH, 8); len(hash) == 8 {
		return uint64(le.Uint32(hash[4:]))
	}
	// The GNU hash table has no count. The last symbol ends the chain of the last bucket.
	hash := f.dynamicTable(elf.DT_GNU_HASH, toEnd)
	if len(hash) < 16 {
		return 0
	}
	bucketsAt, bucketsSize := 16+8*uint64(le.Uint32(hash[8:])), 4*uint64(le.Uint32(hash))
	first, last := uint64(le.Uint32(hash[4:])), uint64(0)
	for b := clip(hash, bucketsAt, bucketsSize); len(b) >= 4; b = b[4:] {
		last = max(last, uint64(le.Uint32(b)))
	}
	if last < first {
		// Nothing is exported, and the imports are known only by their uses.
		for r := range f.relocations() {
			last = max(last, uint64(r.symbol))
		}
		return last + 1
	}
	for b := clip(hash, bucketsAt+bucketsSize+4*(last-first), toEnd); len(b) >= 4 && b[0]&1 == 0; b = b[4:] {
		last++
	}
	return last + 1
}

// Imports returns the names of the symbols that other files must provide, sorted.
func (f *File) Imports() []string {
	return f.imports.get(func() (names []string) {
		t := f.dynamicSymbols()
		for i := range t.len() {
			if s := t.get(i); s.undefined && s.name != "" {
				names = append(names, s.name)
			}
		}
		slices.Sort(names)
		return slices.Compact(names)
	})
}

type relocation struct {
	at     addr.Virt
	kind   elf.R_X86_64
	symbol uint32
	addend addr.Virt
}

// relocations lists those with addends that are applied when the file is loaded.
func (f *File) relocations() iter.Seq[relocation] {
	tables := [][]byte{
		f.dynamicTable(elf.DT_RELA, f.dynamicValue(elf.DT_RELASZ)), //nolint:misspell // an ELF name
		f.dynamicTable(elf.DT_JMPREL, f.dynamicValue(elf.DT_PLTRELSZ)),
	}
	if len(f.dynamicEntries()) == 0 {
		// A static program applies its own, for IFUNCs.
		for _, name := range []string{".rela.plt", ".rela.iplt", ".rela.dyn"} {
			tables = append(tables, f.raw(f.section(name)))
		}
	}
	return func(yield func(relocation) bool) {
		for _, b := range tables {
			for ; len(b) >= relaSize; b = b[relaSize:] {
				r := relocation{addr.Virt(le.Uint64(b)), elf.R_X86_64(le.Uint32(b[8:])), le.Uint32(b[12:]), addr.Virt(le.Uint64(b[16:]))}
				if !yield(r) {
					return
				}
			}
		}
	}
}

// ImportAt returns the symbol that a PLT stub or a GOT slot at v leads to. The file may define that
// symbol itself. For an IFUNC that the file defines, the result is the IFUNC's name, or else the
// made-up name of its resolver.
func (f *File) ImportAt(v addr.Virt) (name string, ok bool) {
	slots := f.slots.get(f.readSlots)
	if name, ok := slots[v]; ok {
		return name, true
	}
	slot, ok := f.stubSlot(v)
	if !ok {
		return "", false
	}
	name, ok = slots[slot]
	// With -fno-plt, a function that only passes its call on looks like a stub.
	if !ok || len(f.sections) > 0 && !f.inPLT(v) {
		return "", false
	}
	return name, true
}

func isPLT(section string) bool {
	return slices.Contains([]string{".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"}, section)
}

func (f *File) stubSlot(v addr.Virt) (addr.Virt, bool) {
	s, ok := f.decodeStub(v)
	return s.Slot, ok
}

// decodeStub decodes [endbr64] [mov $n,%r11d] [bnd] jmp *slot(%rip). The mov is mold's.
func (f *File) decodeStub(v addr.Virt) (Stub, bool) {
	code := f.Bytes(v, 17)
	rest := bytes.TrimPrefix(code, []byte("\xf3\x0f\x1e\xfa"))
	if bytes.HasPrefix(rest, []byte("\x41\xbb")) && len(rest) >= 6 {
		rest = rest[6:]
	}
	jump := v + addr.Virt(len(code)-len(rest))
	rest, ok := bytes.CutPrefix(bytes.TrimPrefix(rest, []byte("\xf2")), []byte("\xff\x25"))
	if !ok || len(rest) < 4 {
		return Stub{}, false
	}
	at := v + addr.Virt(len(code)-len(rest))
	return Stub{addr.Range{Start: v, End: at + 4}, jump, relativeTarget(at, rest)}, true
}

// relativeTarget follows a 32-bit displacement that lies at v and ends its instruction.
func relativeTarget(v addr.Virt, displacement []byte) addr.Virt {
	return v + 4 + addr.Virt(int32(le.Uint32(displacement)))
}

func (f *File) readSlots() map[addr.Virt]string {
	slots := map[addr.Virt]string{}
	symbols := f.dynamicSymbols()
	for r := range f.relocations() {
		switch r.kind {
		case elf.R_X86_64_JMP_SLOT, elf.R_X86_64_GLOB_DAT:
			if s := symbols.get(int(r.symbol)); s.name != "" {
				slots[r.at] = s.name
			}
		case elf.R_X86_64_IRELATIVE:
			slots[r.at] = madeUpName(r.addend)
			if s := f.symbolTable().startingAt(r.addend); len(s) > 0 {
				slots[r.at] = s[0].name
			}
		}
	}
	return slots
}
