package objfile

import (
	"debug/elf"
	"slices"
	"strings"
)

// Compilers move a function's unlikely code elsewhere. Such a cold part has a
// symbol and an FDE like a function, but is entered by jumps, with its owner's frame.

// ownerName returns the function that a symbol names a part of: gcc's foo.cold
// and foo.cold.1, and clang's foo.cold, foo.eh and foo.__part.1.
func ownerName(symbol string) (owner string, numbered, ok bool) {
	if !strings.Contains(symbol, ".") {
		return "", false, false
	}
	if stem := strings.TrimRight(symbol, "0123456789"); stem != symbol {
		symbol, numbered = strings.CutSuffix(stem, ".")
		if !numbered {
			return "", false, false
		}
	}
	for _, suffix := range []string{".cold", ".eh", ".__part"} {
		if owner, ok := strings.CutSuffix(symbol, suffix); ok {
			return owner, numbered, true
		}
	}
	return "", false, false
}

// namesPart reports whether s is one of the untyped symbols that clang gives to the parts of a function.
func (s *symbol) namesPart() bool {
	_, _, ok := ownerName(s.name)
	return ok && s.is(elf.STT_NOTYPE) && s.size > 0
}

// maxNamesakes bounds how many static functions of one name are tried as the owner of a part.
const maxNamesakes = 1024

// joinNamedParts moves the parts that have symbols into their owners.
func (f *File) joinNamedParts(all []*Func) []*Func {
	namesakes := map[string][]*Func{}
	for _, fn := range all {
		if owner, _, ok := ownerName(fn.Symbol); ok && !fn.Go {
			namesakes[owner] = nil
		}
	}
	if len(namesakes) == 0 {
		return all
	}
	note := func(name string, fn *Func) {
		if list, wanted := namesakes[name]; wanted && len(list) < maxNamesakes {
			namesakes[name] = append(list, fn)
		}
	}
	for _, fn := range all {
		note(fn.Symbol, fn)
		for _, name := range fn.Aliases {
			note(name, fn)
		}
	}
	return slices.DeleteFunc(all, func(part *Func) bool {
		name, numbered, ok := ownerName(part.Symbol)
		if !ok || part.Go {
			return false
		}
		// clang's foo.cold.1 is a true function, outlined from foo.
		if numbered && slices.ContainsFunc(namesakes[name], func(fn *Func) bool { return f.branchesTo(fn.Ranges[0], part.Ranges[0])&call != 0 }) {
			return false
		}
		owner := f.chooseOwner(part, name, namesakes[name])
		if owner == nil {
			part.Fragment = true
			return false
		}
		owner.Ranges = append(owner.Ranges, part.Ranges...)
		return true
	})
}

// chooseOwner finds a part's owner among functions of the same name. It first compares their source
// files: local symbols follow the STT_FILE symbol of their file. That can fail, as for a hidden
// global that the linker made local and moved. It then looks for a jump to the part.
func (f *File) chooseOwner(part *Func, name string, candidates []*Func) *Func {
	symbolOf := func(fn *Func, name string) symbol {
		group := f.symbolTable().startingAt(fn.Entry())
		if i := slices.IndexFunc(group, func(s symbol) bool { return s.name == name }); i >= 0 {
			return group[i]
		}
		return symbol{}
	}
	unit := symbolOf(part, part.Symbol).unit
	for _, fits := range []func(*Func) bool{
		func(*Func) bool { return true },
		func(fn *Func) bool { s := symbolOf(fn, name); return s.unit == unit && !s.hidden },
		func(fn *Func) bool { return f.branchesTo(fn.Ranges[0], part.Ranges[0])&(jump|conditional) != 0 },
		func(fn *Func) bool { s := symbolOf(fn, name); return !s.local || s.hidden },
	} {
		if fitting := slices.DeleteFunc(slices.Clone(candidates), func(fn *Func) bool { return !fits(fn) }); len(fitting) == 1 {
			return fitting[0]
		}
	}
	return nil
}
