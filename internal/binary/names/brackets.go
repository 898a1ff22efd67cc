package names

import (
	"regexp"
	"strings"
)

// maxParsed bounds the work on one name, which is quadratic in its nesting. [Short] gives far less.
const maxParsed = 1 << 12

// phrase is a name or a type, split at its brackets.
type phrase []piece

// piece is some text, and the brackets that follow it, if any.
type piece struct {
	text        string
	open, close string
	items       []phrase // what is between the brackets, split at commas; spaces are kept
}

var closers = map[byte]string{'<': ">", '(': ")", '[': "]", '{': "}"}

// notBracket matches text that holds a bracket or a comma without being one: C++'s operators, Rust's
// arrow, the direction of a Go channel, and the tag of a Go field.
var notBracket = regexp.MustCompile(`^(?:operator(?:<=>|<<=?|>>=?|<=?|>=?|->\*?|\(\)|\[\]|,|--?)|->|<-chan|chan<-|"(?:[^"\\]|\\.)*")`)

// parsePhrase reports false if the brackets of name do not match, as in a name that was cut.
func parsePhrase(name string) (phrase, bool) {
	if len(name) > maxParsed {
		return nil, false
	}
	p, rest, ok := parseItem(name, false)
	return p, ok && rest == ""
}

// parseItem reads up to a closing bracket, or up to a comma if it is inside brackets.
func parseItem(s string, inside bool) (p phrase, rest string, ok bool) {
	for {
		end := textEnd(s, inside)
		next := piece{text: s[:end]}
		if s = s[end:]; s == "" || closers[s[0]] == "" {
			if next.text != "" {
				p = append(p, next)
			}
			return p, s, true
		}
		next.open, next.close = s[:1], closers[s[0]]
		for more := true; more; more = strings.HasPrefix(s, ",") {
			var item phrase
			if item, s, ok = parseItem(s[1:], true); !ok {
				return nil, "", false
			}
			next.items = append(next.items, item)
		}
		if s, ok = strings.CutPrefix(s, next.close); !ok {
			return nil, "", false
		}
		p = append(p, next)
	}
}

func textEnd(s string, atComma bool) int {
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '-' || c == '<' || c == '"' || (c == 'o' || c == 'c') && (i == 0 || !isWordByte(s[i-1])) {
			if n := len(notBracket.FindString(s[i:])); n > 0 {
				i += n - 1
				continue
			}
		}
		if strings.IndexByte("<>()[]{}", c) >= 0 || c == ',' && atComma {
			return i
		}
	}
	return len(s)
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func isWordByte(c byte) bool { return isLetter(rune(c)) || '0' <= c && c <= '9' || c == '_' }

func (p phrase) String() string { return string(p.append(nil)) }

func (p phrase) append(b []byte) []byte {
	for _, piece := range p {
		b = append(append(b, piece.text...), piece.open...)
		for i, item := range piece.items {
			if i > 0 {
				b = append(b, ',')
			}
			b = item.append(b)
		}
		b = append(b, piece.close...)
	}
	return b
}

// each calls f for every piece, the inner ones first. depth counts the brackets around the piece.
func (p phrase) each(depth int, f func(piece *piece, depth int)) {
	for i := range p {
		for _, item := range p[i].items {
			item.each(depth+1, f)
		}
		f(&p[i], depth)
	}
}
