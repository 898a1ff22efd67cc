package objfile

import (
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile/spans"
)

// Func is the code at one entry address, under all its names.
type Func struct {
	Symbol  string       // the most natural name, without a version
	Aliases []string     // the other names
	Ranges  []addr.Range // the first starts at the entry; the rest are cold parts

	IFunc    bool // the code is a resolver, which returns the implementation
	Exported bool // other files can link to it
	Global   bool // other source files can call it: it is not static
	MadeUp   bool // it has no symbol; the name is fn_<hex address>
	Go       bool // it is in Go's function table
	GoAsm    bool // it is Go assembly, or takes its arguments on the stack (ABI0)
	// Fragment marks code that is not entered like a function, so that the top
	// of the stack need not be a return address: a cold part whose owner is
	// unknown, a signal trampoline, or a PLT. Funcs does not list it.
	Fragment bool
	PLT      bool // the Fragment is a whole PLT section
}

// Entry returns the address of the first instruction.
func (fn *Func) Entry() addr.Virt { return fn.Ranges[0].Start }

// Contains reports whether v is in any part of the function.
func (fn *Func) Contains(v addr.Virt) bool {
	return slices.ContainsFunc(fn.Ranges, func(r addr.Range) bool { return r.Contains(v) })
}

// Funcs returns the functions, sorted by entry and one for each. They come from
// the symbol tables of the file and its debug file, from Go's function table,
// and from the FDEs that none of those cover.
func (f *File) Funcs() []*Func { return f.funcTable().funcs }

// Fragments returns the known code that belongs to none of Funcs, sorted.
func (f *File) Fragments() []*Func { return f.funcTable().fragments }

// FuncAt returns the function or fragment that holds v, or nil. For a cold part
// it is the owner.
func (f *File) FuncAt(v addr.Virt) *Func {
	t := f.funcTable()
	if fn := t.named.Find(v); fn != nil {
		return fn
	}
	return t.unnamed.Find(v)
}

type funcTable struct {
	funcs, fragments []*Func
	named, unnamed   spans.Map[*Func] // the code that has a symbol, and the code in its gaps
}

func (f *File) funcTable() *funcTable { return f.funcs.get(f.readFuncs) }

func (f *File) readFuncs() *funcTable {
	all := f.addGoFuncs(f.namedFuncs())
	f.sizeFuncs(all)
	all = f.joinNamedParts(all)

	t := new(funcTable)
	count := 0
	for _, fn := range all {
		count += len(fn.Ranges)
	}
	t.named.Grow(count)
	for _, fn := range all {
		t.named.Add(fn, fn.Ranges...)
	}
	t.named.Sort()

	all = append(all, f.unnamedFuncs(t)...)
	t.funcs = all[:0]
	for _, fn := range all {
		if fn.Fragment {
			t.fragments = append(t.fragments, fn)
		} else {
			t.funcs = append(t.funcs, fn)
		}
	}
	sortFuncs(t.funcs)
	sortFuncs(t.fragments)
	return t
}

func sortFuncs(all []*Func) {
	slices.SortFunc(all, func(a, b *Func) int { return cmp.Compare(a.Entry(), b.Entry()) })
}

// funcCell is the memory of a function and of its first range.
type funcCell struct {
	fn    Func
	first [1]addr.Range
}

func (c *funcCell) init(name string, r addr.Range) *Func {
	c.first[0] = r
	c.fn.Symbol, c.fn.Ranges = name, c.first[:]
	return &c.fn
}

func newFunc(name string, r addr.Range) *Func { return new(funcCell).init(name, r) }

func madeUpName(v addr.Virt) string { return "fn_" + strconv.FormatUint(uint64(v), 16) }

// namedFuncs makes a function of each group of symbols in the text.
func (f *File) namedFuncs() []*Func {
	const batch = 1024 // functions to an allocation
	var cells []funcCell
	rest := f.symbolTable()
	all := make([]*Func, 0, len(rest))
	for len(rest) > 0 {
		group := leadingGroup(rest)
		rest = rest[len(group):]
		// mold gives PLT entries symbols such as puts$plt.
		if !f.inText(group[0].at) || strings.Contains(group[0].name, "$plt") && f.inPLT(group[0].at) {
			continue
		}
		// Assembly may omit the type, but so do labels of data and of a section's ends.
		typed := slices.ContainsFunc(group, func(s symbol) bool { return s.isFunc() })
		if !typed && !f.startsFunction(&group[0]) && !group[0].namesPart() {
			continue
		}
		if len(cells) == 0 {
			cells = make([]funcCell, min(batch, 1+len(rest)))
		}
		var fn *Func
		for i := range group {
			s := &group[i]
			switch {
			case typed && !s.isFunc():
				continue
			case fn == nil:
				fn, cells = cells[0].init(s.name, addr.Range{Start: s.at, End: s.at}), cells[1:]
				fn.IFunc = s.is(elf.STT_GNU_IFUNC)
			default:
				fn.Aliases = append(fn.Aliases, s.name)
			}
			fn.Exported = fn.Exported || s.exported
			fn.Global = fn.Global || !s.local || s.hidden
			fn.Ranges[0].End = max(fn.Ranges[0].End, s.at+addr.Virt(s.size))
		}
		all = append(all, fn)
	}
	return all
}

func (f *File) startsFunction(s *symbol) bool {
	if !s.is(elf.STT_NOTYPE) {
		return false
	}
	if s.at == f.entry {
		return true
	}
	fde, ok := f.CFI().FDE(s.at)
	return ok && fde.Start == s.at && fde.Rule(s.at).AtEntry() && !f.inPLT(s.at)
}

// sizeFuncs gives an end to the functions without one, and keeps all inside their segments.
func (f *File) sizeFuncs(all []*Func) {
	for _, fn := range all {
		r := &fn.Ranges[0]
		if r.End == r.Start {
			r.End = f.guessEnd(all, r.Start)
		}
		r.End = r.Start + addr.Virt(len(f.code(*r)))
	}
}

// guessEnd takes the end of the FDE at start, or else whatever comes next.
func (f *File) guessEnd(all []*Func, start addr.Virt) addr.Virt {
	if fde, ok := f.CFI().FDE(start); ok {
		return fde.End
	}
	end := addr.Virt(toEnd)
	if s := f.text.Find(start); s != nil {
		end = s.addresses().End
	}
	if i := sort.Search(len(all), func(i int) bool { return all[i].Entry() > start }); i < len(all) {
		end = min(end, all[i].Entry())
	}
	for _, s := range f.symbolTable().from(start + 1) {
		if s.at >= end {
			break
		}
		if s.is(elf.STT_OBJECT) {
			end = s.at
		}
	}
	if next, ok := f.CFI().Next(start); ok {
		end = min(end, next)
	}
	return end
}

// addGoFuncs marks the functions that Go's table knows, and adds those without a symbol.
func (f *File) addGoFuncs(all []*Func) []*Func {
	t := f.goTable()
	named := len(all)
	for _, g := range t.funcs {
		i, found := slices.BinarySearchFunc(all[:named], g.Start, func(fn *Func, v addr.Virt) int { return cmp.Compare(fn.Entry(), v) })
		if !found {
			i, all = len(all), append(all, newFunc(g.name, t.withoutPadding(f, g.Range)))
		}
		fn := all[i]
		if at := slices.Index(fn.Aliases, g.name); at >= 0 {
			fn.Symbol, fn.Aliases[at] = g.name, fn.Symbol
		}
		if at := slices.Index(fn.Aliases, g.name+".abi0"); at >= 0 {
			fn.Symbol, fn.Aliases[at] = fn.Aliases[at], fn.Symbol
		}
		// The linker's labels, such as runtime.text, are not other names of the code.
		fn.Aliases = nil
		fn.Go = true
		fn.GoAsm = g.asm || strings.HasSuffix(fn.Symbol, ".abi0") || !found && g.maybeABI0
	}
	if len(t.funcs) > 0 {
		all = slices.DeleteFunc(all, func(fn *Func) bool { return !fn.Go && isGoLabel(fn.Symbol) })
		sortFuncs(all)
	}
	return all
}

// Named reports whether any of the function's symbols is among the given ones.
func (fn *Func) Named(symbols ...string) bool {
	return slices.Contains(symbols, fn.Symbol) || slices.ContainsFunc(fn.Aliases, func(alias string) bool { return slices.Contains(symbols, alias) })
}
