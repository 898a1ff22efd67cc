package capture

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// follow evaluates a variable and the steps to a part of it.
func (ev *evaluator) follow(p path) (operand, error) {
	if slices.Contains(ev.elsewhere, p.root) && !slices.ContainsFunc(ev.vars, func(v scopedVar) bool { return v.name == p.root }) {
		return rawWord(nil), nil
	}
	o, err := ev.root(p.root)
	for _, step := range p.steps {
		if err == nil {
			o, err = o.step(step)
		}
	}
	if err != nil || !p.address {
		return o, err
	}
	address, ok := o.storage.address(o.offset)
	if !ok || o.width > 0 {
		return o, errors.New("it is not in memory here, so it has no address")
	}
	return rawWord(computed(address)), nil
}

func (ev *evaluator) root(name string) (operand, error) {
	if name == "$retval" {
		return ev.result()
	}
	for _, v := range ev.vars {
		if v.name == name {
			return operand{storage: v.storage, typ: v.typ}, nil
		}
	}
	return ev.global(name)
}

func (ev *evaluator) result() (operand, error) {
	if ev.at != AtReturn {
		return operand{}, errors.New("it exists only in a return probe: add %return to the function")
	}
	if d := ev.describe(ev.symbol); d != nil {
		if results := ev.results(ev.symbol, d); len(results) > 0 {
			return operand{storage: results[0].storage, typ: results[0].typ}, nil
		}
	}
	return rawWord(inRegister(x86.AX)), nil
}

// pointee returns what the pointer or reference o points at.
func (o operand) pointee() operand {
	target := operand{typ: o.typ.Strip().Elem()}
	if pointer, ok := o.storage.word(o.offset); ok {
		target.storage = inMemory(pointer.markUntrusted())
	}
	return target
}

func (o operand) step(s step) (operand, error) {
	if o.typ == nil {
		return o, errors.New("no debug data gives its type; use an offset, as in +8(%di):u32")
	}
	if k := o.typ.Strip().Kind; k == debuginfo.Reference || k == debuginfo.RvalueReference {
		o = o.pointee()
	}
	t := o.typ.Strip()
	name := names.Escape(o.typ.String())
	if s.member == "" {
		if t.Kind != debuginfo.Pointer && t.Kind != debuginfo.Array || t.Elem().Size() <= 0 || t.Elem().Size() > 1<<30 {
			return o, fmt.Errorf("%s cannot be indexed", name)
		}
		if t.Kind == debuginfo.Array && (s.index < 0 || t.Count > 1 && s.index >= t.Count) {
			return o, fmt.Errorf("index %d is outside %s", s.index, name)
		}
		if t.Opaque {
			o.storage = nil
		}
		distance := s.index * t.Elem().Size()
		if t.Kind == debuginfo.Array {
			return operand{storage: o.storage, offset: o.offset + distance, typ: t.Elem()}, nil
		}
		if o = o.pointee(); len(o.storage) > 0 {
			o.storage = inMemory(o.storage[0].at.plus(distance))
		}
		return o, nil
	}

	// Go and Rust write a dot for both.
	dotted := t.Language == debuginfo.LangGo || t.Language == debuginfo.LangRust
	switch pointer := t.Kind == debuginfo.Pointer; {
	case pointer && (s.arrow || dotted):
		o = o.pointee()
	case pointer:
		return o, fmt.Errorf("%s is a pointer: write ->%s", name, s.member)
	case s.arrow:
		return o, fmt.Errorf("%s is not a pointer: write .%s", name, s.member)
	}
	var have []string
	if member, ok := o.member(s.member, &have, 0); ok {
		return member, nil
	}
	return o, fmt.Errorf("no member %q in %s; %s", s.member, names.Escape(o.typ.String()), listNames(have))
}

// member looks for a member, also in base classes and anonymous members, and
// adds the names that it passes to have.
func (o operand) member(name string, have *[]string, depth int) (operand, bool) {
	var inner []operand
	for _, m := range o.typ.Strip().Members() {
		part := operand{storage: o.storage, offset: o.offset + m.Offset, typ: m.Type}
		if m.Offset < 0 || m.Opaque {
			part.storage = nil
		}
		if unit := m.Type.Size(); m.BitSize > 0 && unit > 0 {
			start := m.BitOffset / (8 * unit) * unit
			part.offset, part.shift, part.width = o.offset+start, m.BitOffset-8*start, m.BitSize
		}
		switch m.Name {
		case name:
			return part, true
		case "":
			inner = append(inner, part)
		default:
			*have = append(*have, m.Name)
		}
	}
	for _, part := range inner[:min(len(inner), 256>>depth)] {
		if found, ok := part.member(name, have, depth+1); ok {
			return found, true
		}
	}
	return o, false
}
