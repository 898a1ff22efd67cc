package flow

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Import is a function of another file, and all the ways in which this object gets to it.
type Import struct {
	Name  string
	Stubs []objfile.Stub
	Calls []ImportCall
	// Canonical is as in objfile.ImportSlot.
	Canonical bool
	// Pointed says that its address is stored or passed on, so that there may be calls through pointers.
	Pointed bool
	// Lost says that its PLT stub is of no known form.
	Lost bool
}

// ImportCall is an instruction that calls an import, or jumps to it.
type ImportCall struct {
	From *objfile.Func
	// Unproved is why the code there cannot be analysed, or nil. Only Addr and ByStub are then set, and Addr is a guess.
	Unproved   error
	Addr, Next addr.Virt
	ByStub     bool // it leads to a PLT stub, and not through the GOT
	// Jumps marks a tail call, and Conditional one that is not always taken.
	Jumps, Conditional bool
	Returns            bool // the function goes on at Next
}

// importSearch finds the uses of some imports.
type importSearch struct {
	*Object
	bySlot, byStub map[addr.Virt]*Import
	untyped        map[*Import]bool
	// explained holds the end of each instruction that is known to use an import.
	explained map[addr.Virt]bool
}

// importRef is what looks like a displacement that leads to an import's stub or slot.
type importRef struct {
	*Import
	end    addr.Virt
	kind   RefKind
	byStub bool
}

// Imports returns the wanted ones of the functions that other files define, sorted by name.
func (o *Object) Imports(wanted func(name string) bool) (found []*Import) {
	s := importSearch{o, map[addr.Virt]*Import{}, map[addr.Virt]*Import{}, map[*Import]bool{}, map[addr.Virt]bool{}}
	byName, lazy := map[string]*Import{}, map[*Import]bool{}
	for _, slot := range o.file.ImportSlots() {
		if !wanted(slot.Name) {
			continue
		}
		if byName[slot.Name] == nil {
			byName[slot.Name] = &Import{Name: slot.Name}
		}
		im := byName[slot.Name]
		im.Canonical, im.Pointed = im.Canonical || slot.Canonical, im.Pointed || slot.Canonical || slot.InData
		if s.untyped[im], lazy[im] = slot.Untyped && !slot.Lazy, lazy[im] || slot.Lazy; !slot.InData {
			s.bySlot[slot.Addr] = im
		}
	}
	if len(byName) == 0 {
		return nil
	}
	s.findStubs()
	s.explain(s.refs())
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		im := byName[name]
		im.Lost = lazy[im] && len(im.Stubs) == 0
		im.Pointed = im.Pointed && (!s.untyped[im] || len(im.Calls) > 0)
		if len(im.Stubs)+len(im.Calls) > 0 || im.Pointed || im.Lost {
			found = append(found, im)
		}
	}
	return found
}

func (s *importSearch) findStubs() {
	stubs := s.file.Stubs()
	if len(stubs) == 0 { // there may be no section headers
		s.scan(func(_, to addr.Virt, kind RefKind) {
			if stub, ok := s.file.StubAt(to); ok && kind != ByAddress {
				stubs = append(stubs, stub)
			}
		})
	}
	for _, stub := range stubs {
		if im := s.bySlot[stub.Slot]; im != nil && s.byStub[stub.Start] == nil {
			im.Stubs, s.byStub[stub.Start], s.explained[stub.End] = append(im.Stubs, stub), im, true
		}
	}
}

// refs looks at every byte as if a displacement began after it, and so misses no use.
func (s *importSearch) refs() (refs []importRef) {
	bounds := func(m map[addr.Virt]*Import) (r addr.Range) {
		if all := slices.Collect(maps.Keys(m)); len(all) > 0 {
			r = addr.Range{Start: slices.Min(all), End: slices.Max(all) + 1}
		}
		return r
	}
	slots, stubs := bounds(s.bySlot), bounds(s.byStub)
	for _, r := range s.codeSpans() {
		code, before := s.code(r), byte(0)
		for i := 0; i+5 <= len(code); i, before = i+1, code[i] {
			const ripRelative, modAndRM = 0x05, 0xc7
			end := r.Start + addr.Virt(i+5)
			to := end + addr.Virt(int32(binary.LittleEndian.Uint32(code[i+1:])))
			switch {
			case slots.Contains(to) && code[i]&modAndRM == ripRelative && s.bySlot[to] != nil:
				refs = append(refs, importRef{s.bySlot[to], end, refKinds[int(before)|int(code[i])<<8], false})
			case stubs.Contains(to) && s.byStub[to] != nil:
				if kind := refKinds[int(before)|int(code[i])<<8]; kind == ByCall || kind == ByJump {
					refs = append(refs, importRef{s.byStub[to], end, kind, true})
				}
			}
		}
	}
	return refs
}

var errNoFunction = errors.New("no symbol or unwind entry covers it")

// explain reads the functions that hold the references.
func (s *importSearch) explain(refs []importRef) {
	failures := map[*objfile.Func]error{nil: errNoFunction}
	for _, ref := range refs {
		fn := s.file.FuncAt(ref.end - 1)
		if _, done := failures[fn]; !done && !s.explained[ref.end] {
			failures[fn] = s.read(fn)
		}
	}
	for _, ref := range refs {
		fn := s.file.FuncAt(ref.end - 1)
		switch why := failures[fn]; {
		case s.explained[ref.end]:
		case ref.kind != ByCall && ref.kind != ByJump:
			ref.Pointed = true
		case why != nil:
			ref.Calls = append(ref.Calls, ImportCall{From: fn, Unproved: why, Addr: ref.end - 5, ByStub: ref.byStub})
		default:
			// Otherwise no path leads there, or the bytes only look like a call.
			if b, err := s.Body(fn); err == nil && b.Doubt != "" {
				ref.Calls = append(ref.Calls, ImportCall{From: fn, Unproved: errors.New(b.Doubt), Addr: ref.end - 5, ByStub: ref.byStub})
			}
		}
	}
}

// read adds the calls in a function.
func (s *importSearch) read(fn *objfile.Func) error {
	if err := s.NotCopied(fn); err != nil {
		return err
	}
	b, err := s.Body(fn)
	if err != nil {
		return err
	}
	var loaded []addr.Virt
	for i := range b.Insts {
		in := &b.Insts[i]
		slot, _ := in.Fixed(in.Addr)
		switch im := s.bySlot[slot]; {
		case (in.Flow == x86.Call || in.Jumps()) && s.byStub[in.Target(in.Addr)] != nil:
			s.add(s.byStub[in.Target(in.Addr)], b, in, true)
		case im == nil:
		case in.Flow == x86.IndirectCall || in.Flow == x86.IndirectJump:
			s.add(im, b, in, false)
		case in.Load():
			if s.explained[in.Next()] = true; !slices.Contains(loaded, slot) {
				loaded = append(loaded, slot)
			}
		case in.Is(0x83) || in.Is(0x39) || in.Is(0x3b): // a comparison, as of a weak symbol with 0
			s.explained[in.Addr+addr.Virt(in.ModRM)+5] = true
		}
	}
	if len(loaded) == 0 {
		return nil
	}
	follower := newSlotFollower(b)
	for _, slot := range loaded {
		calls, escapes := follower.follow(slot)
		for _, i := range calls {
			s.add(s.bySlot[slot], b, &b.Insts[i], false)
		}
		s.bySlot[slot].Pointed = s.bySlot[slot].Pointed || escapes
	}
	return nil
}

func (s *importSearch) add(im *Import, b *Body, in *Inst, byStub bool) {
	if s.explained[in.Next()] {
		return // in a cold part that two bodies have
	}
	s.explained[in.Next()] = true
	im.Calls = append(im.Calls, ImportCall{
		From: b.Func, Addr: in.Addr, Next: in.Next(), ByStub: byStub,
		Jumps: !in.Calls(), Conditional: in.Jumps() && in.Flow != x86.Jump,
		Returns: in.Calls() && !neverReturns(im.Name) && b.goesOnAfter(in),
	})
}

// goesOnAfter reports whether there is code to return to after a call.
func (b *Body) goesOnAfter(call *Inst) bool {
	i := b.Index(call.Next())
	return i >= 0 && b.Insts[i].Flow != x86.Trap && b.Insts[i].Flow != x86.Break
}
