package prototype

import (
	"slices"
	"strings"
)

// This file reads declarators: the pointers, arrays and parameters around a declared name.

// derivation makes a pointer, an array or a function of a type.
type derivation func(*Type) *Type

// declarator reads what follows the specifiers, and gives d its name and its type.
func (p *parser) declarator(base *Type, d *declaration) {
	if base == nil {
		p.peek(0).refuse("expected a type, but found %v; correct the declaration or, %s", p.peek(0), remedyPreprocess)
	}
	d.typ = base
	for _, derive := range p.derivations(d) {
		d.typ = derive(d.typ)
	}
	for p.attribute(d) || p.macro(d) {
	}
}

// derivations reads a declarator, and returns its steps from the type of the specifiers on.
func (p *parser) derivations(d *declaration) (steps []derivation) {
	defer p.nest()()
	for {
		if p.accept("*") || p.accept("&") {
			steps = append(steps, pointerTo)
		} else if qualifiers[p.peek(0).text] {
			p.next()
		} else if !p.attribute(d) && (!p.macroBeforeName() || !p.macro(d)) {
			break
		}
	}
	var inner []derivation
	if t := p.peek(0); t.isWord() && !isKeyword(t.text) {
		d.name = p.next()
	} else if p.is("(") && p.opensDeclarator() {
		p.next()
		inner = p.derivations(d)
		p.expect(")", `")"`)
	}
	first := len(steps)
	for {
		if p.is("[") && !p.is("[", "[") {
			count := evaluate(p.group(), p.constants)
			steps = append(steps, func(t *Type) *Type { return arrayOf(t, count.n*truth(count.known).n) })
		} else if p.is("(") {
			f := p.parameters(d)
			steps = append(steps, func(t *Type) *Type {
				f.Result.Type = t
				return &Type{Kind: Func, function: f}
			})
		} else {
			break
		}
	}
	slices.Reverse(steps[first:])
	return append(steps, inner...)
}

// opensDeclarator reports whether the "(" that comes next groups a declarator, and does not start parameters.
func (p *parser) opensDeclarator() bool {
	t := p.peek(1)
	return t.text == "*" || t.text == "&" || t.text == "(" || strings.HasPrefix(t.text, "__attribute") ||
		t.isWord() && !isKeyword(t.text) && p.typedefs[t.text] == nil || qualifiers[t.text] && p.peek(2).text == "*"
}

// parameters reads the parentheses of a function that owner declares.
func (p *parser) parameters(owner *declaration) *Function {
	defer p.nest()()
	p.next()
	f := &Function{Unspecified: p.is(")")}
	for more := !f.Unspecified; more; {
		if p.variadic(f) {
			owner.annotated = owner.annotated || f.Next != nil
			break
		}
		d := p.parameter()
		owner.annotated = owner.annotated || d.annotated
		if d.typ.Kind == Void && (len(f.Params) > 0 || d.name.text != "" || !p.is(")")) {
			p.tokens[p.at-1].refuse("a parameter cannot be void; write void * for a pointer")
		} else if d.typ.Kind != Void {
			f.Params = append(f.Params, p.value(&d))
		}
		if len(f.Params) > maxParams {
			p.peek(0).refuse("the function has more than %d parameters; leave it out", maxParams)
		}
		if d.printf {
			f.Format = len(f.Params)
		}
		if more = p.accept(","); !more && p.is(";") && p.declaresAhead() {
			p.next()
			f.Params, more = nil, true
		}
	}
	p.expect(")", `"," or ")"`)
	return f
}

// declaresAhead reports whether the ";" that comes next is within parameters, as in
// read(size_t count; int fd, void buf[count], size_t count) in a manual page.
func (p *parser) declaresAhead() bool {
	name := p.tokens[p.at-1].text
	for i := p.at + 1; i < min(len(p.tokens), p.at+8*maxParams) && p.tokens[i].text != ";"; i++ {
		if p.tokens[i].text == "(" && p.tokens[i+1].text != "*" {
			break
		} else if p.tokens[i].text == name {
			return true
		}
	}
	return false
}

func (p *parser) parameter() (d declaration) {
	p.declarator(p.specifiers(&d), &d)
	switch t := d.typ; {
	case t.Kind == Array:
		d.typ = pointerTo(t.Elem)
		d.typ.Count = t.Count
	case t.Kind == Func:
		d.typ = pointerTo(t)
	case d.otherABI && t.Kind != Pointer:
		d.typ = &Type{}
	}
	// The system's headers call fd __fd.
	d.name.text = strings.TrimPrefix(d.name.text, "__")
	return d
}
