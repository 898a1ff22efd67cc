package names

import (
	"regexp"
	"strings"
)

// Fit shortens a name from [Brief] to at most width columns, and puts … where it leaves something out.
// It gives up template arguments first, from the innermost; then namespaces and package paths, from the
// outermost; and then the middle of what is left. The name must be escaped already. A width under 1 is no limit.
func Fit(name string, width int) string {
	if width < 1 || Width(name) <= width {
		return name
	}
	p, ok := parsePhrase(name)
	if !ok {
		return CutMiddle(name, (width-1)/2, width)
	}
	deepest := 0
	p.each(0, func(_ *piece, depth int) { deepest = max(deepest, depth) })
	for level := deepest; level >= 0; level-- {
		p.each(0, func(piece *piece, depth int) {
			if depth == level && piece.hasArguments() && Width(piece.items[0].String())+len(piece.items) > 2 {
				piece.items = []phrase{{{text: Ellipsis}}}
			}
		})
		if name = p.String(); Width(name) <= width {
			return name
		}
	}
	// What is still in brackets is part of the path, as in Rust's <app::Item as core::fmt::Debug>::fmt.
	p.each(0, func(piece *piece, depth int) {
		if depth > 0 {
			piece.text = outerScopes.ReplaceAllString(piece.text, "$1")
		}
	})
	if name = p.String(); Width(name) > width && strings.HasSuffix(name, "}::operator()") {
		name = strings.TrimSuffix(name, "::operator()") // a lambda has nothing else to call
	}
	rest := name
	for _, start := range p.scopeStarts() {
		if Width(rest) <= width {
			break
		}
		rest = Ellipsis + name[start:]
	}
	return CutMiddle(rest, (width-1)/2, width)
}

var outerScopes = regexp.MustCompile(`(^|[^:\w])(?:\w+::)+`)

// hasArguments reports whether the brackets hold the arguments of a template or the parameters of a function.
func (p *piece) hasArguments() bool {
	switch {
	case p.open == "" || p.open == "{" || p.text == "":
		return false
	case p.open == "<" && strings.HasSuffix(p.text, "::"): // Rust's f::<T>, or a path through <impl T>
		return !strings.HasPrefix(p.items[0].String(), "impl ")
	}
	return isWordByte(p.text[len(p.text)-1]) || strings.Contains(p.text, "operator")
}

// scopeStarts returns the offsets of the separators, :: or /, at which the name may start once the
// scopes before them are dropped.
func (p phrase) scopeStarts() (starts []int) {
	name, offset := p.String(), 0
	for i, piece := range p {
		for j := range len(piece.text) {
			rest := name[offset+j:]
			if strings.HasPrefix(rest, "::operator ") { // a conversion: the scopes that follow are its type's
				return append(starts, offset+j)
			}
			// Some last elements say nothing without the one before.
			if rest[0] == '/' && !strings.HasSuffix(piece.text[:j], "operator") ||
				strings.HasPrefix(rest, "::") && !hasPrefixIn(rest[2:], []string{"operator()", "{", "<"}) {
				starts = append(starts, offset+j)
			}
		}
		offset += len(p[i : i+1].String())
	}
	return starts
}
