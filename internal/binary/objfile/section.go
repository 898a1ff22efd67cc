package objfile

import (
	"debug/elf"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

const (
	maxSections    = 1 << 18
	maxSectionName = 256
)

type section struct {
	elf.Section64
	name     string
	inflater lazy[*inflater]
}

func (s *section) is(t elf.SectionType) bool     { return elf.SectionType(s.Type) == t }
func (s *section) has(flag elf.SectionFlag) bool { return elf.SectionFlag(s.Flags)&flag != 0 }

func (s *section) addresses() addr.Range {
	return addr.Range{Start: addr.Virt(s.Addr), End: addr.Virt(s.Addr + s.Size)}
}

func (s *section) isText() bool {
	return s.has(elf.SHF_EXECINSTR) && s.has(elf.SHF_ALLOC) && !s.is(elf.SHT_NOBITS)
}

// readSections tolerates any damage: the loader never reads section headers,
// so a program runs without them.
func (f *File) readSections(h *elf.Header64) {
	first := table[elf.Section64](f.data, h.Shoff, 1)
	if h.Shoff == 0 || len(first) == 0 {
		return
	}
	// Numbers that overflow the ELF header are kept in section 0.
	count, namesIndex := uint64(h.Shnum), uint32(h.Shstrndx)
	if count == 0 {
		count = first[0].Size
	}
	if namesIndex == uint32(elf.SHN_XINDEX) {
		namesIndex = first[0].Link
	}
	headers := table[elf.Section64](f.data, h.Shoff, min(count, maxSections))
	if int(namesIndex) >= len(headers) {
		return
	}
	names := clip(f.data, headers[namesIndex].Off, headers[namesIndex].Size)
	for _, s := range headers {
		name := cstring(clip(names, uint64(s.Name), maxSectionName), 0)
		f.sections = append(f.sections, &section{Section64: s, name: string(name)})
	}
	for _, s := range f.sections {
		if s.isText() {
			f.text.Add(s, s.addresses())
		}
	}
	f.text.Sort()
}

// inText is stricter than Executable: gold puts the ELF header and read-only
// data in the executable segment.
func (f *File) inText(v addr.Virt) bool {
	return f.Executable(v) && (f.text.Find(v) != nil || len(f.sections) == 0 && v != 0)
}

// Text returns where the file has instructions: its executable sections or, without sections, segments.
func (f *File) Text() (ranges []addr.Range) {
	for _, s := range f.sections {
		if s.isText() {
			ranges = append(ranges, s.addresses())
		}
	}
	for i := range f.loads {
		if p := &f.loads[i]; len(f.sections) == 0 && isCode(p) {
			ranges = append(ranges, addr.Range{Start: addr.Virt(p.Vaddr), End: addr.Virt(p.Vaddr + p.Filesz)})
		}
	}
	return ranges
}

func (f *File) inPLT(v addr.Virt) bool {
	s := f.text.Find(v)
	return s != nil && isPLT(s.name)
}

// section finds a section that has contents in the file.
func (f *File) section(name string) *section {
	for _, s := range f.sections {
		if s.named(name) {
			return s
		}
	}
	return nil
}

func (s *section) named(name string) bool {
	if s.is(elf.SHT_NOBITS) || s.Size == 0 {
		return false
	}
	return s.name == name || strings.HasPrefix(s.name, ".zdebug") && strings.HasPrefix(name, ".") && s.name[2:] == name[1:]
}

// raw returns a section's bytes as the file holds them.
func (f *File) raw(s *section) []byte {
	if s == nil || s.is(elf.SHT_NOBITS) {
		return nil
	}
	return clip(f.data, s.Off, s.Size)
}

// Section returns the contents of a section, decompressed, and its address.
// The data is nil if the section is absent or damaged. A .zdebug section is
// found by its .debug name.
func (f *File) Section(name string) (data []byte, at addr.Virt) {
	s := f.section(name)
	if s == nil {
		return nil, 0
	}
	return f.contents(s, toEnd), addr.Virt(s.Addr)
}

// SectionStart is Section for a reader that needs only the first n bytes. It may
// return more. Of a large compressed section it leaves the rest packed.
func (f *File) SectionStart(name string, n uint64) []byte { return f.contents(f.section(name), n) }

// Sections returns the contents of every section of a name. A .dwo file has a
// .debug_info.dwo for each type unit.
func (f *File) Sections(name string) [][]byte {
	var all [][]byte
	for _, s := range f.sections {
		if s.named(name) {
			all = append(all, f.contents(s, toEnd))
		}
	}
	return all
}

// SectionAt returns the name of the section that holds v, or "".
func (f *File) SectionAt(v addr.Virt) string {
	for _, s := range f.sections {
		if s.has(elf.SHF_ALLOC) && !s.has(elf.SHF_TLS) && s.addresses().Contains(v) {
			return s.name
		}
	}
	return ""
}
