package prototype

import (
	"math"
	"slices"
)

// This file reads structs, unions and enums.

// tagged reads a type from its keyword on.
func (p *parser) tagged(d *declaration) *Type {
	defer p.nest()()
	keyword := p.next()
	var own declaration
	for p.attribute(&own) || p.peek(1).isWord() && p.peek(2).text == "{" && p.macro(&own) {
	}
	tag := ""
	if t := p.peek(0); t.isWord() && !isKeyword(t.text) {
		tag = keyword.text + " " + p.next().text
	}
	var underlying *Type
	if keyword.text == "enum" && p.is(":") && p.peek(1).isWord() {
		p.next()
		underlying = p.specifiers(&own)
	}
	t := p.tags[tag]
	if !p.is("{") {
		if tag == "" {
			p.expect("{", `a name or "{"`)
		}
		if t == nil {
			t = &Type{}
			p.tags[tag] = t
		}
		if keyword.text == "enum" && !t.defined {
			return scalar(Int, 4)
		}
		return t
	}

	start := p.at
	var body Type
	switch keyword.text {
	case "enum":
		body = p.enumerators(underlying, &own)
	case "union":
		body = p.members(Union)
	default:
		body = p.members(Struct)
	}
	disputed := t != nil && t.defined && (keyword.branch != 0 || p.doubtful[tag])
	if disputed || own.unclear || own.otherABI || keyword.text != "enum" && (p.branched(start) || keyword.packed) {
		body = Type{}
	}
	if t == nil || t.defined {
		t = &Type{}
	}
	*t, d.body = body, t
	if t.defined = true; tag != "" {
		p.tags[tag], p.doubtful[tag] = t, keyword.branch != 0
	}
	return t
}

func (p *parser) members(kind Kind) Type {
	var members []Value
	known := true
	for p.next(); !p.accept("}"); {
		var shared declaration
		base := p.specifiers(&shared)
		if shared.unclear && p.is("}") || base == nil && p.accept(";") {
			known = known && !shared.unclear
			continue
		}
		for {
			d := shared
			p.declarator(base, &d)
			d.forgetOddBody()
			isBitField := p.accept(":")
			if isBitField {
				p.until(",", ";", "}")
			}
			// Only a struct or a union that is defined on the spot can be a member without a name.
			known = known && !isBitField && !d.unclear && !d.otherABI && (d.name.text != "" || d.body != nil && !d.body.Integer())
			d.allowOnlyLook()
			members = append(members, p.value(&d))
			if !p.accept(",") {
				break
			}
		}
		p.expect(";", `";"`)
	}
	if !known {
		return Type{}
	}
	return layOut(kind, members)
}

func (p *parser) enumerators(underlying *Type, own *declaration) Type {
	names := &Enum{Flags: own.flags, Field: own.field, Octal: own.value.Style == Octal}
	branch := p.next().branch
	next := number{0, true}
	for !p.accept("}") {
		if !p.peek(0).isWord() {
			p.expect("}", `a name or "}"`)
		}
		name := p.next()
		if p.is("(") { // a macro that stands for any number of them
			p.group()
			p.accept(",")
			next = number{}
			continue
		}
		for ignored := new(declaration); p.attribute(ignored) || p.peek(0).line == name.line && p.macro(ignored); {
		}
		// After an #if that cannot be decided, it is not known how many have come before.
		next.known = next.known && name.branch == branch
		if start := p.at; p.accept("=") {
			next = evaluate(p.until(",", "}", ";"), p.constants)
			next.known = next.known && !p.branched(start)
		}
		if p.constants[name.text] = next; next.known {
			names.Constants = append(names.Constants, Constant{name.text, next.n})
		}
		next.n, next.known = next.n+1, next.known && name.branch == branch
		if !p.accept(",") && !p.is("}") {
			p.expect(",", `"," or "}"`)
		}
	}
	has := func(low, high int64) bool {
		return slices.ContainsFunc(names.Constants, func(c Constant) bool { return low <= c.Value && c.Value <= high })
	}
	t := *scalar(Int, 4)
	switch {
	case underlying != nil && !underlying.Integer():
		return Type{}
	case underlying != nil:
		t = *underlying
	case has(math.MaxUint32+1, math.MaxInt64) || has(math.MinInt64, math.MinInt32-1):
		t = *scalar(Int, 8)
	case has(math.MaxInt32+1, math.MaxUint32):
		t.Kind = Uint
	}
	t.Look = Look{Names: names}
	return t
}
