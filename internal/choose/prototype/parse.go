package prototype

import (
	"cmp"
	"slices"
)

// This file steps through the tokens, and enters the functions and typedefs that they declare.

// maxNesting bounds parentheses, structs in structs, and macros in macros.
const maxNesting = 64

// maxParams is more than any function has.
const maxParams = 256

const remedyPreprocess = "if the file needs the macros of other headers, pass it through cc -E first"

// scope holds what has been declared.
type scope struct {
	functions map[string]*Function // nil where two branches of an #if disagree
	typedefs  map[string]*Type
	tags      map[string]*Type
	constants map[string]number
	// doubtful has the functions and typedefs that were last declared in a branch that may not be compiled.
	doubtful map[string]bool
	declared []token // the symbols of the functions in the latest file
}

type parser struct {
	*scope
	tokens  []token // the last has no text
	at      int
	depth   int
	params  int // of all functions so far
	shipped bool
	linkage []token // each open extern "C" {
}

// declaration is what is known of one declared name.
type declaration struct {
	annotations
	name    token // it has no text if there is none
	typ     *Type
	typedef bool
	static  bool
	label   string // the symbol, if asm gives one
	// unclear says that a word which was passed over, such as an unknown macro, may change a type's layout.
	unclear bool
	// otherABI says that an attribute changes the type or the calling convention.
	otherABI bool
	body     *Type // the struct, union or enum that it defines
}

func (p *parser) peek(ahead int) token { return p.tokens[min(p.at+ahead, len(p.tokens)-1)] }

func (p *parser) next() token {
	t := p.peek(0)
	p.at = min(p.at+1, len(p.tokens)-1)
	return t
}

func (p *parser) is(texts ...string) bool {
	for i, text := range texts {
		if p.peek(i).text != text {
			return false
		}
	}
	return true
}

func (p *parser) accept(text string) bool {
	ok := p.is(text)
	if ok {
		p.next()
	}
	return ok
}

// expect takes a sign. If another token comes, the sign is missing at the end of the one before.
func (p *parser) expect(text, wanted string) {
	if !p.accept(text) {
		before := p.tokens[max(p.at-1, 0)]
		before.refuse("expected %s after %v, but found %v; correct the declaration or, %s", wanted, before, p.peek(0), remedyPreprocess)
	}
}

// group takes a bracket with all up to its partner, and returns what is between them.
func (p *parser) group() []token {
	end := closing(p.tokens[p.at:])
	if end < 0 {
		p.peek(0).refuse("this %v is never closed; add its partner", p.peek(0))
	}
	p.at += end + 1
	return p.tokens[p.at-end : p.at-1]
}

// until takes the tokens up to one of some signs that is not in brackets.
func (p *parser) until(signs ...string) []token {
	start := p.at
	for !p.is("") && !slices.Contains(signs, p.peek(0).text) {
		if p.is("(") || p.is("[") || p.is("{") {
			p.group()
		} else {
			p.next()
		}
	}
	return p.tokens[start:p.at]
}

// nest counts one level of recursion. The caller defers the result.
func (p *parser) nest() func() {
	if p.depth++; p.depth > maxNesting {
		p.peek(0).refuse("the declaration is nested more than %d deep; take it apart with typedefs", maxNesting)
	}
	return func() { p.depth-- }
}

// branched reports whether an #if that cannot be decided begins or ends among the tokens from start on.
func (p *parser) branched(start int) bool {
	return slices.ContainsFunc(p.tokens[start:p.at], func(t token) bool { return t.branch != p.tokens[start].branch })
}

func (p *parser) file() {
	for !p.is("") {
		p.topLevel()
	}
	if len(p.linkage) > 0 {
		p.linkage[0].refuse(`this extern "C" { is never closed; add the }`)
	}
}

func (p *parser) topLevel() {
	var shared declaration
	p.skipMacroLines()
	base := p.specifiers(&shared)
	switch {
	case p.accept(";"):
		shared.forgetOddBody()
		return
	case base == nil && p.is(""): // after a macro such as __END_DECLS
		return
	case base == nil && p.is("{") && p.at > 0 && p.tokens[p.at-1].text == `"C"`:
		p.linkage = append(p.linkage, p.next())
		return
	case base == nil && p.is("}") && len(p.linkage) > 0:
		p.next()
		p.linkage = p.linkage[:len(p.linkage)-1]
		return
	}
	for {
		d, start := shared, p.at
		if p.declarator(base, &d); d.name.text == "" {
			p.expect("a name", "a name")
		}
		if d.body != nil && !d.typedef && macroLike(d.name.text) { // as in struct s { … } PACKED;
			d.unclear = true
		}
		d.forgetOddBody()
		p.declare(&d, p.branched(start))
		if d.typ.Kind == Func && p.is("{") {
			p.group()
			return
		}
		if p.accept("=") {
			p.until(",", ";")
		}
		if !p.accept(",") {
			p.expect(";", `";"`)
			return
		}
	}
}

// forgetOddBody makes the type that d defines unknown if its layout may not be the usual one.
func (d *declaration) forgetOddBody() {
	if d.body != nil && (d.unclear || d.otherABI) {
		*d.body = Type{defined: true}
	}
}

// declare enters a function or a typedef. Variables are of no interest.
func (p *parser) declare(d *declaration, branched bool) {
	name := cmp.Or(d.label, d.name.text)
	inDoubt := d.name.branch != 0 || p.doubtful[name]
	switch {
	case d.typedef:
		t, old := p.typeOfTypedef(d), p.typedefs[name]
		switch {
		case branched || old != nil && inDoubt && !alike(old, t):
			t = &Type{}
		case old != nil && t.Look == Look{} && t.Integer() && alike(old, t):
			t = old // so that mode_t stays octal
		}
		p.typedefs[name] = t
	case d.typ.Kind == Func && !d.static:
		f := p.function(d)
		if p.params += len(f.Params) + len(f.Next); p.params > maxTokens {
			d.name.refuse("the functions up to here have more than %d parameters; keep only those that you need", maxTokens)
		}
		old, again := p.functions[name]
		switch {
		case branched || d.otherABI || again && inDoubt && (old == nil || !old.Shipped && !old.agrees(f)):
			f = nil
		case old != nil && !d.annotated && old.agrees(f) && !old.Unspecified:
			f = old // a plain header does not undo the annotations of an earlier file
		}
		d.name.text = name
		p.functions[name], p.declared = f, append(p.declared, d.name)
	default:
		return
	}
	p.doubtful[name] = d.name.branch != 0
}

func (p *parser) typeOfTypedef(d *declaration) *Type {
	if d.allowOnlyLook(); d.typ.Kind != Pointer && d.typ.Kind != Func && (d.unclear || d.otherABI) || d.typ.Kind == Func && d.otherABI {
		return &Type{}
	}
	if d.value.Look == (Look{}) || d.typ.Kind == Func {
		return d.typ
	}
	t := *d.typ
	t.Look = p.value(d).Look
	return &t
}
