package spec

import (
	"regexp"
	"strings"
)

// These match the parts of a name whose characters would otherwise end the name or unbalance its brackets.
var (
	operator = regexp.MustCompile(`^operator\b(?:<=>|<<=?|>>=?|->\*?|\+\+|--|&&|\|\||[-+*/%^&|!=<>]=?|[~,]|"" ?| [\w :*&]*\w)?`)
	// What a demangler prints before a function that the compiler made up.
	special = regexp.MustCompile(`^(?:(?:non-virtual|virtual|covariant return) thunk to|TLS (?:init|wrapper) function for|(?:non-)?transaction clone for) `)
	// What it prints after the parameters.
	qualifier = regexp.MustCompile(`^ (?:const\b|volatile\b|&&?\B|\[clone )`)
	// Scopes, Rust's arrows, c++ in a path, and Go's escapes as in yaml%2ev3.
	inner = regexp.MustCompile(`^(?:::|->|\+\+|%[0-9a-f]{2})`)
)

// name reads a function's or a file's name, up to a space or a suffix outside brackets and quotes.
func (p *parser) name() (Part, error) {
	var text strings.Builder
	var open []int // where the unclosed brackets are
	start := p.pos
	// A function template is printed with its return type, as in "void f<int>(int)".
	// No value holds ">(", so any space before the last one is inside the name.
	template := strings.LastIndex(p.Text, ">(")
	for p.pos < len(p.Text) {
		c := p.Text[p.pos]
		if token := p.token(start); token != "" {
			text.WriteString(token)
			p.pos += len(token)
			continue
		}
		switch {
		case c == '\\' && p.pos+1 < len(p.Text):
			p.pos++
			if strings.IndexByte(`*?[\`, p.Text[p.pos]) >= 0 {
				text.WriteByte('\\') // for the glob to see
			}
			c = p.Text[p.pos]
		case (c == '"' || c == '\'') && p.pos == start:
			quoted, _, closed := strings.Cut(p.Text[p.pos+1:], string(c))
			if !closed {
				return Part{}, p.Errorf(p.here(), "this quote is not closed")
			}
			text.WriteString(quoted)
			p.pos += len(quoted) + 2
			continue
		case len(open) == 0 && (isSpace(c) && p.pos > template || strings.IndexByte(":+@%;", c) >= 0):
			return Part{text.String(), start, p.pos}, nil
		default:
			open = p.nest(open)
		}
		text.WriteByte(c)
		p.pos++
	}
	if len(open) > 0 {
		return Part{}, p.Errorf(charAt(p.Text, open[len(open)-1]), "this bracket is not closed; put the name in quotes if that is meant")
	}
	return Part{text.String(), start, p.pos}, nil
}

// token returns the text at the position if it belongs to the name as a whole.
func (p *parser) token(start int) string {
	var previous byte
	if p.pos > start {
		previous = p.Text[p.pos-1]
	} else if prefix := special.FindString(p.rest()); prefix != "" {
		return prefix
	}
	switch p.Text[p.pos] {
	case 'o':
		if previous == 0 || previous == ':' || previous == ' ' || previous == '*' {
			return operator.FindString(p.rest())
		}
	case ' ':
		if done := p.Text[start:p.pos]; previous == ')' || previous == ']' || previous == '&' ||
			strings.HasSuffix(done, " const") || strings.HasSuffix(done, " volatile") {
			if q := qualifier.FindString(p.rest()); q != "" {
				return " "
			}
		}
		// The space in "operator<< <int>".
		if previous == '<' && strings.HasPrefix(p.rest(), " <") {
			return " "
		}
	case ':', '-', '+', '%':
		return inner.FindString(p.rest())
	}
	return ""
}

// nest updates the list of unclosed brackets for the character at the position.
func (p *parser) nest(open []int) []int {
	var top byte
	if len(open) > 0 {
		top = p.Text[open[len(open)-1]]
	}
	switch c := p.Text[p.pos]; {
	// Within other brackets, < and > may be comparisons or Go's channel arrows.
	case c == '(' || c == '[' || c == '{' || c == '<' && (top == 0 || top == '<'):
		return append(open, p.pos)
	case top == '(' && c == ')' || top == '[' && c == ']' || top == '{' && c == '}' || top == '<' && c == '>':
		return open[:len(open)-1]
	}
	return open
}
