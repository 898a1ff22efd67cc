package objfile

import (
	"debug/elf"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

type namedAddress struct {
	name string
	at   addr.Virt
}

// Versions returns the versions, such as GLIBC_2.2.5, under which a symbol at an address is exported.
func (f *File) Versions(name string, at addr.Virt) []string {
	return slices.Clip(f.versions.get(f.readVersions)[namedAddress{name, at}])
}

func (f *File) readVersions() map[namedAddress][]string {
	symbols, defined := f.dynamicSymbols(), f.definedVersions()
	versions := map[namedAddress][]string{}
	for i := range min(symbols.len(), len(symbols.versions)/2) {
		const hidden = 0x8000 // set for all but the default version
		s, version := symbols.get(i), defined[le.Uint16(symbols.versions[2*i:])&^hidden]
		if key := (namedAddress{s.name, s.at}); version != "" && !s.undefined {
			versions[key] = append(versions[key], version)
		}
	}
	return versions
}

// definedVersions returns the names of the file's own versions by their numbers.
// They are a linked list of Elf64_Verdef, each of which leads to an Elf64_Verdaux with the name.
func (f *File) definedVersions() map[uint16]string {
	const verdefSize, unversioned = 20, 1
	text := f.dynamicTable(elf.DT_STRTAB, f.dynamicValue(elf.DT_STRSZ))
	names := map[uint16]string{}
	for b := f.dynamicTable(elf.DT_VERDEF, toEnd); len(b) >= verdefSize; {
		number, aux, next := le.Uint16(b[4:]), clip(b, uint64(le.Uint32(b[12:])), 4), le.Uint32(b[16:])
		if len(aux) == 4 && number > unversioned && names[number] == "" {
			names[number] = string(cstring(clip(text, uint64(le.Uint32(aux)), maxSectionName), 0))
		}
		if next < verdefSize {
			break
		}
		b = clip(b, uint64(next), toEnd)
	}
	return names
}
