package objfile

import (
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// Symbol is the address and size of a named piece of code or data. Thread-local variables are left
// out, having no address.
type Symbol struct {
	Addr addr.Virt
	Size uint64
	// Ambiguous is set if several statics have the name, and no global.
	Ambiguous bool
}

type symbol struct {
	name      string // without a version
	at        addr.Virt
	size      uint64
	unit      int32 // for a local symbol, which STT_FILE symbol it follows; else 0
	kind      uint8 // an elf.SymType
	local     bool
	weak      bool
	hidden    bool
	exported  bool
	old       bool // a version that new programs do not link to
	undefined bool
	absolute  bool
}

func (s *symbol) is(t elf.SymType) bool { return elf.SymType(s.kind) == t }
func (s *symbol) isFunc() bool          { return s.is(elf.STT_FUNC) || s.is(elf.STT_GNU_IFUNC) }

// defined reports whether s names a place in the file. An import may have a
// value too: that of its PLT stub.
func (s *symbol) defined() bool {
	return s.name != "" && !s.undefined && !s.absolute && (s.isFunc() || s.is(elf.STT_OBJECT) || s.is(elf.STT_NOTYPE))
}

// rawSymbols is .symtab or .dynsym. All names are slices of one copy of the
// string table, which outlives the mapping.
type rawSymbols struct {
	entries  []byte
	text     string
	versions []byte
	dynamic  bool
}

func (t *rawSymbols) len() int { return len(t.entries) / elf.Sym64Size }

func (t *rawSymbols) kind(i int) elf.SymType { return elf.ST_TYPE(t.entries[i*elf.Sym64Size+4]) }

func (t *rawSymbols) address(i int) addr.Virt {
	return addr.Virt(le.Uint64(t.entries[i*elf.Sym64Size+8:]))
}

func (t *rawSymbols) get(i int) symbol {
	if i >= t.len() {
		return symbol{}
	}
	b := t.entries[i*elf.Sym64Size:]
	binding, visibility, section := elf.ST_BIND(b[4]), elf.ST_VISIBILITY(b[5]), elf.SectionIndex(le.Uint16(b[6:]))
	s := symbol{
		at:        t.address(i),
		size:      le.Uint64(b[16:]),
		kind:      uint8(t.kind(i)),
		local:     binding == elf.STB_LOCAL,
		weak:      binding == elf.STB_WEAK,
		hidden:    visibility == elf.STV_HIDDEN || visibility == elf.STV_INTERNAL,
		undefined: section == elf.SHN_UNDEF,
		absolute:  section == elf.SHN_ABS,
	}
	s.exported = t.dynamic && !s.local && !s.hidden
	s.size = min(s.size, toEnd-uint64(s.at))
	if at := int(le.Uint32(b)); at < len(t.text) {
		s.name, _, _ = strings.Cut(t.text[at:min(at+maxName, len(t.text))], "\x00")
	}
	// .dynsym flags an old version. .symtab spells it name@V, and the default
	// name@@V. In Go's names an @ is part of a path.
	s.old = 2*i+1 < len(t.versions) && t.versions[2*i+1]&0x80 != 0
	if name, version, ok := strings.Cut(s.name, "@"); ok && !strings.ContainsAny(s.name, "/:") {
		s.name, s.old = name, !strings.HasPrefix(version, "@")
	}
	return s
}

func (f *File) staticSymbols() rawSymbols {
	if f != nil {
		if s := f.section(".symtab"); s != nil && int(s.Link) < len(f.sections) {
			return rawSymbols{entries: f.contents(s, toEnd), text: string(f.contents(f.sections[s.Link], toEnd))}
		}
	}
	return rawSymbols{}
}

// symbolTable is the symbols of all tables by address, the most natural name first.
type symbolTable []symbol

func (f *File) symbolTable() symbolTable {
	return f.symbols.get(func() symbolTable {
		tables := []rawSymbols{f.dynamicSymbols(), f.staticSymbols()}
		// strip -x and -K leave some symbols, but never the STT_FILE symbols.
		if !tables[1].hasUnits() {
			tables = append(tables, f.separateDebug().staticSymbols())
			if tables[2].len() == 0 {
				tables[2] = f.miniDebug().staticSymbols()
			}
		}
		return mergeSymbols(tables)
	})
}

func (t *rawSymbols) hasUnits() bool {
	for i := range t.len() {
		if t.kind(i) == elf.STT_FILE {
			return true
		}
	}
	return false
}

// symbolKey is sorted in place of a symbol, because it is smaller and has no pointers.
type symbolKey struct {
	at    addr.Virt
	index uint32 // counted through all tables
	unit  int32
}

func mergeSymbols(tables []rawSymbols) symbolTable {
	total := 0
	for _, t := range tables {
		total += t.len()
	}
	keys, unit := make([]symbolKey, 0, total), int32(0)
	for _, t := range tables {
		unit++
		for i := range t.len() {
			if t.kind(i) == elf.STT_FILE {
				unit++
			}
			keys = append(keys, symbolKey{t.address(i), uint32(len(keys)), unit})
		}
	}

	all := make([]symbol, 0, total)
	group := 0 // where the symbols at the latest address start
	for _, key := range sortKeys(keys) {
		which, i := 0, int(key.index)
		for ; i >= tables[which].len(); which++ {
			i -= tables[which].len()
		}
		s := tables[which].get(i)
		if !s.defined() {
			continue
		}
		if s.local {
			s.unit = key.unit
		}
		if group < len(all) && all[group].at != s.at {
			group += orderAliases(all[group:])
			all = all[:group]
		}
		all = append(all, s)
	}
	return all[:group+orderAliases(all[group:])]
}

// sortKeys sorts by address, a digit at a time: for a large program that is
// several times faster than by comparing. It overwrites its argument.
func sortKeys(keys []symbolKey) []symbolKey {
	const digitBits = 12
	const digitMask = 1<<digitBits - 1
	var used addr.Virt
	for _, k := range keys {
		used |= k.at
	}
	spare := make([]symbolKey, len(keys))
	for shift := 0; used>>shift != 0; shift += digitBits {
		var next [digitMask + 2]uint32 // where the next key with each digit goes
		for _, k := range keys {
			next[k.at>>shift&digitMask+1]++
		}
		for digit := range digitMask {
			next[digit+1] += next[digit]
		}
		for _, k := range keys {
			digit := k.at >> shift & digitMask
			spare[next[digit]] = k
			next[digit]++
		}
		keys, spare = spare, keys
	}
	return keys
}

// orderAliases sorts the symbols at one address, and keeps one of each name. It returns how many are left.
func orderAliases(group []symbol) int {
	if len(group) > 1 {
		slices.SortFunc(group, func(a, b symbol) int {
			return cmp.Or(strings.Compare(a.name, b.name), before(a.exported, b.exported), before(!a.old, !b.old), before(a.isFunc(), b.isFunc()))
		})
		group = slices.CompactFunc(group, func(a, b symbol) bool { return a.name == b.name })
		slices.SortFunc(group, func(a, b symbol) int { return compareNatural(&a, &b) })
	}
	return len(group)
}

// leadingGroup returns the symbols at the address of the first one.
func leadingGroup(sorted []symbol) []symbol {
	n := 1
	for n < len(sorted) && sorted[n].at == sorted[0].at {
		n++
	}
	return sorted[:n]
}

// before orders what has a property before what lacks it.
func before(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// compareNatural puts first the alias that a programmer would have written. In a C library that is
// often the weak one, so being weak is one of the last criteria.
func compareNatural(a, b *symbol) int {
	underscores := func(s *symbol) int { return len(s.name) - len(strings.TrimLeft(s.name, "_")) }
	return cmp.Or(
		before(a.is(elf.STT_GNU_IFUNC), b.is(elf.STT_GNU_IFUNC)),
		before(!a.is(elf.STT_NOTYPE), !b.is(elf.STT_NOTYPE)),
		before(a.exported && !a.old, b.exported && !b.old),
		before(a.exported, b.exported),
		before(!strings.Contains(a.name, ".localalias"), !strings.Contains(b.name, ".localalias")),
		cmp.Compare(underscores(a), underscores(b)),
		before(!a.local, !b.local),
		before(!strings.HasPrefix(a.name, b.name), !strings.HasPrefix(b.name, a.name)), // fopen, not fopen64
		before(!a.weak, !b.weak),
		cmp.Compare(len(a.name), len(b.name)),
		strings.Compare(a.name, b.name),
	)
}

// from returns the symbols at or after v.
func (t symbolTable) from(v addr.Virt) symbolTable {
	return t[sort.Search(len(t), func(i int) bool { return t[i].at >= v }):]
}

func (t symbolTable) startingAt(v addr.Virt) []symbol {
	if t = t.from(v); len(t) == 0 || t[0].at != v {
		return nil
	}
	return leadingGroup(t)
}

// Lookup finds a symbol by name. Of several it takes the default version, and
// a global one before a static one.
func (f *File) Lookup(name string) (Symbol, bool) {
	var best *symbol
	count := 0
	for t, i := f.symbolTable(), 0; i < len(t); i++ {
		if s := &t[i]; s.name == name {
			count++
			if best == nil || cmp.Or(before(!s.old, !best.old), before(!s.local, !best.local)) < 0 {
				best = s
			}
		}
	}
	if best != nil {
		return Symbol{Addr: best.at, Size: best.size, Ambiguous: best.local && count > 1}, true
	}
	for _, g := range f.goTable().funcs {
		if g.name == name && !g.maybeABI0 {
			r := f.goTable().withoutPadding(f, g.Range)
			return Symbol{Addr: r.Start, Size: uint64(r.End - r.Start)}, true
		}
	}
	return Symbol{}, false
}
