package objfile

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/objfile/spans"
)

// unnamedFuncs returns the PLTs and the code that is known only from an FDE, and fills t.unnamed.
// What is recognised as a cold part is added to its owner instead.
func (f *File) unnamedFuncs(t *funcTable) []*Func {
	var found []*Func
	for _, s := range f.sections {
		if r := s.addresses(); s.isText() && isPLT(s.name) && f.Executable(r.Start) && t.named.Find(r.Start) == nil {
			fn := newFunc(s.name, r)
			fn.MadeUp, fn.Fragment, fn.PLT = true, true, true
			found = append(found, fn)
		}
	}
	var owners map[*Func]*Func
	if f.hasUnnamedFDE(&t.named) {
		described, candidates := f.funcsFromFDEs(&t.named)
		found, owners = append(found, described...), f.joinUnnamedParts(candidates)
	}
	for _, fn := range found {
		t.unnamed.Add(cmp.Or(owners[fn], fn), fn.Ranges[0])
	}
	t.unnamed.Sort()
	return slices.DeleteFunc(found, func(fn *Func) bool { return owners[fn] != nil })
}

func (f *File) mayStartFunc(v addr.Virt) bool { return f.inText(v) && !f.inPLT(v) }

// hasUnnamedFDE looks only at the FDEs' index, so that a file with all its symbols is spared decoding them.
func (f *File) hasUnnamedFDE(named *spans.Map[*Func]) bool {
	frames := f.CFI()
	for gap := range named.Gaps() {
		for v, ok := frames.Next(max(gap.Start, 1) - 1); ok && v < gap.End; v, ok = frames.Next(v) {
			if f.mayStartFunc(v) {
				return true
			}
		}
	}
	return false
}

// partCandidate is code without a symbol that looks like a cold part of another function.
type partCandidate struct{ part, owner *Func }

// funcsFromFDEs makes a function of each FDE that starts outside the named code.
func (f *File) funcsFromFDEs(named *spans.Map[*Func]) (found []*Func, candidates []partCandidate) {
	var previous *Func
	seen := map[addr.Virt]bool{}
	for _, fde := range f.CFI().FDEs() {
		before := previous
		if previous = named.Find(fde.Start); previous != nil || seen[fde.Start] || !f.mayStartFunc(fde.Start) {
			continue
		}
		seen[fde.Start] = true
		r := fde.Range
		// glibc ends the CFI of clone just before its system call, since the child starts there with another stack.
		if next, ok := f.CFI().Next(r.Start); ok && next > r.End && string(f.Bytes(r.End, 2)) == "\x0f\x05" {
			r.End = next
		}
		if next, ok := named.Next(r.Start); ok {
			r.End = min(r.End, next)
		}
		r.End = r.Start + addr.Virt(len(f.code(r)))
		fn := newFunc(madeUpName(r.Start), r)
		fn.MadeUp, fn.Fragment = true, !f.entersLikeFunction(&fde)
		found, previous = append(found, fn), fn
		// gcc writes the FDE of a cold part straight after its owner's.
		if before != nil && !before.Fragment && !fde.Signal && f.looksLikePart(fn, before) {
			candidates = append(candidates, partCandidate{fn, before})
		}
	}
	return found, candidates
}

// joinUnnamedParts adds the candidates that prove to be parts to their owners. It returns the owner
// of each.
func (f *File) joinUnnamedParts(candidates []partCandidate) map[*Func]*Func {
	// A cold part without a frame looks like a function that is reached by a tail call. The
	// difference is that nothing calls a cold part.
	doubtful := map[addr.Virt]bool{}
	for _, s := range candidates {
		if !s.part.Fragment {
			doubtful[s.part.Entry()] = true
		}
	}
	f.dropReferenced(doubtful)
	owners := map[*Func]*Func{}
	for _, s := range candidates {
		if (s.part.Fragment || doubtful[s.part.Entry()]) && owners[s.owner] == nil {
			s.owner.Ranges = append(s.owner.Ranges, s.part.Ranges[0])
			owners[s.part] = s.owner
		}
	}
	return owners
}

func (f *File) entersLikeFunction(fde *cfi.FDE) bool {
	if fde.Start == f.entry {
		return true
	}
	// Without section headers, a PLT is known only by its first instruction.
	if _, stub := f.stubSlot(fde.Start); stub && len(f.sections) == 0 {
		return false
	}
	return fde.Rule(fde.Start).AtEntry()
}

func (f *File) looksLikePart(part, owner *Func) bool {
	hot, cold := owner.Ranges[0], part.Ranges[0]
	in := f.branchesTo(hot, cold)
	back := f.branchesTo(cold, addr.Range{Start: hot.Start + 1, End: hot.End})
	if part.Fragment {
		return (in|back)&(jump|conditional) != 0
	}
	// A plain jump to the function that comes next is a tail call.
	const maxPadding = 64
	return in&conditional != 0 || back&(jump|conditional) != 0 || in&jump != 0 && cold.Start-hot.End >= maxPadding
}

// dropReferenced removes the addresses that are called, or whose address is taken.
func (f *File) dropReferenced(entries map[addr.Virt]bool) {
	if len(entries) == 0 {
		return
	}
	// In ET_EXEC a pointer to a function looks like an entry of a jump table.
	if f.Type == elf.ET_DYN {
		for _, v := range f.Pointers() {
			delete(entries, v)
		}
	}
	for _, p := range f.loads {
		if isCode(&p) {
			for kind, target := range f.branches(addr.Range{Start: addr.Virt(p.Vaddr), End: addr.Virt(p.Vaddr + p.Filesz)}) {
				if kind == call || kind == takeAddress {
					delete(entries, target)
				}
			}
		}
	}
}
