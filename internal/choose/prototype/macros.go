package prototype

import "slices"

// hiddenMacro is a list of macros that are being expanded, and so are not expanded again.
type hiddenMacro struct {
	macro *macro
	outer *hiddenMacro
	depth int
}

// usable returns the macro that t stands for, or nil. A word that may not be a macro
// stays as it is, but one with arguments would mean nothing if it were not.
func (p *preprocessor) usable(t token) *macro {
	m := p.macros[t.text]
	if m == nil || m.disputed || m.doubtful && m.params == nil {
		return nil
	}
	for h := t.hidden; h != nil; h = h.outer {
		if h.macro == m {
			return nil
		}
	}
	return m
}

// appendExpanded appends tokens with their macros replaced. They lie within the arguments of depth macros.
func (p *preprocessor) appendExpanded(out, tokens []token, depth int) []token {
	pending := slices.Clone(tokens)
	slices.Reverse(pending)
	for len(pending) > 0 {
		t := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		m := p.usable(t)
		var call []token
		if m != nil && m.params != nil {
			call = p.arguments(pending)
		}
		if m == nil || m.params != nil && call == nil {
			t.macro = p.macros[t.text] != nil
			out = append(out, t)
			continue
		}
		hidden := &hiddenMacro{macro: m, outer: t.hidden}
		if t.hidden != nil {
			hidden.depth = t.hidden.depth + 1
		}
		if max(depth, hidden.depth) > maxNesting {
			t.refuse("the macro %v is nested more than %d deep; %s", t, maxNesting, remedyPreprocess)
		}
		body := p.substitute(m, t, call, depth)
		pending = pending[:len(pending)-len(call)]
		for _, made := range slices.Backward(body) {
			made.hidden = hidden
			pending = append(pending, made)
		}
	}
	return out
}

// arguments returns the tokens from "(" to ")" at the end of pending, which is in reverse, or nil.
func (p *preprocessor) arguments(pending []token) (call []token) {
	depth := 0
	for _, t := range slices.Backward(pending) {
		if t.text == "(" {
			depth++
		} else if depth == 0 {
			return nil
		} else if t.text == ")" {
			depth--
		}
		p.spend(t, 1)
		if call = append(call, t); depth == 0 {
			return call
		}
	}
	return nil
}

func (p *preprocessor) spend(at token, work int) {
	if p.work += work; p.work > maxTokens {
		at.refuse("the macros up to here take more than %d steps; %s", maxTokens, remedyPreprocess)
	}
}

// substitute returns the body of m, with the arguments of a call in place of its parameters.
func (p *preprocessor) substitute(m *macro, at token, call []token, depth int) (out []token) {
	var args [][]token
	if call != nil {
		inner := call[1 : len(call)-1]
		args = split(inner, ",")
		if last := len(m.params) - 1; m.variadic && len(args) > last {
			for _, arg := range args[:last] {
				inner = inner[len(arg)+1:]
			}
			args[last] = inner
		}
	}
	pastes := func(i int) bool { return i >= 0 && i < len(m.body) && m.body[i].text == "##" }
	left := 0 // where the operand before a ## starts in out
	for i, t := range m.body {
		t.file, t.line = at.file, at.line
		made := []token{t}
		switch n := slices.Index(m.params, t.text); {
		case pastes(i):
			continue
		case n >= len(args):
			made = nil
		case n >= 0 && i > 0 && m.body[i-1].text == "#":
			out, made[0].text = out[:max(len(out)-1, 0)], `"`+joined(args[n])+`"`
			p.spend(at, len(made[0].text))
		case n >= 0 && (pastes(i-1) || pastes(i+1)):
			made = args[n]
		case n >= 0:
			made = p.appendExpanded(nil, args[n], depth+1)
		}
		p.spend(at, 1+len(made)+len(m.params)/8)
		if !pastes(i - 1) {
			left = len(out)
		} else if len(out) > left && len(made) > 0 && out[len(out)-1].text != "," {
			out[len(out)-1].text += made[0].text
			p.spend(at, len(out[len(out)-1].text))
			made = made[1:]
		}
		out = append(out, made...)
	}
	return out
}
