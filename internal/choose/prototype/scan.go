package prototype

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// token is a word, a number, a quoted text or a sign. The one that ends the input has no text.
type token struct {
	text   string
	file   *string
	hidden *hiddenMacro // the macros that it came from
	line   int32
	// branch numbers the branch of an #if that holds it, if that may or may not be compiled. Otherwise it is 0.
	branch int32
	first  bool // in its line
	spaced bool // from the token before it
	macro  bool // it may be one, but was not replaced
	packed bool // a #pragma has changed the layout of structs
}

func (t token) isWord() bool { return t.text != "" && isLetter(t.text[0]) }

func isLetter(c byte) bool { return c == '_' || c == '$' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// String returns the token as an error message shows it.
func (t token) String() string {
	if t.text == "" {
		return "the end of the file"
	}
	return fmt.Sprintf("%.40q", t.text)
}

// refusal is an error in a file. The parser panics with it, and Load returns it.
type refusal struct{ error }

func (t token) refuse(format string, args ...any) {
	panic(refusal{fmt.Errorf("%s:%d: %s", *t.file, t.line, fmt.Sprintf(format, args...))})
}

var (
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	longSigns = []string{"...", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "##", "::"}
)

// scan splits a file into tokens, and drops its comments.
func scan(file, text string) (tokens []token) {
	text = lineEnds.Replace(text)
	next := token{file: &file, line: 1, first: true}
	if strings.Contains(text, "\x00") {
		next.line += int32(strings.Count(text[:strings.IndexByte(text, 0)], "\n"))
		next.refuse("the file has a NUL byte, so it is binary or in UTF-16; give C declarations as UTF-8 text")
	}
	tokens = make([]token, 0, len(text)/4)
	for text != "" {
		size := blankSize(text, next)
		if size > 0 {
			next.first, next.spaced = next.first || text[0] == '\n', true
		} else {
			size = tokenSize(text)
			next.text = text[:size]
			tokens = append(tokens, next)
			next.first, next.spaced = false, false
		}
		next.line += int32(strings.Count(text[:size], "\n"))
		text = text[size:]
	}
	return tokens
}

// blankSize returns the size of the space or the comment that text starts with, or 0.
func blankSize(text string, at token) int {
	// A web page or an editor may add spaces that do not break, and marks that have no width.
	r, size := utf8.DecodeRuneInString(text)
	switch {
	case unicode.IsSpace(r) || r >= utf8.RuneSelf && unicode.Is(unicode.Cf, r) || r == 0x1a:
		return size
	case r == '\\':
		if rest := strings.TrimLeft(text[1:], " \t"); strings.HasPrefix(rest, "\n") {
			return len(text) - len(rest) + 1
		}
	case strings.HasPrefix(text, "/*"):
		end := strings.Index(text[2:], "*/")
		if end < 0 {
			at.refuse("this comment does not end; close it with */")
		}
		return end + 4
	case strings.HasPrefix(text, "//"):
		for size < len(text) && (text[size] != '\n' || text[size-1] == '\\') {
			size++
		}
		return size
	}
	return 0
}

func tokenSize(text string) int {
	size := 1
	switch c := text[0]; {
	case isLetter(c) || isDigit(c):
		for size < len(text) && (isLetter(text[size]) || isDigit(text[size]) || isDigit(c) && text[size] == '.') {
			size++
		}
		return size
	case c == '"' || c == '\'':
		// An open quote takes the rest of its line, as the apostrophe in the text of an #error does.
		for ; size < len(text) && text[size] != '\n'; size++ {
			switch text[size] {
			case c:
				return size + 1
			case '\\':
				size++
			}
		}
		return min(size, len(text))
	}
	for _, sign := range longSigns {
		if strings.HasPrefix(text, sign) {
			return len(sign)
		}
	}
	_, size = utf8.DecodeRuneInString(text)
	return size
}

func joined(tokens []token) string {
	var text strings.Builder
	for _, t := range tokens {
		text.WriteString(t.text)
	}
	return text.String()
}

// closing returns the index of the bracket that closes the one at tokens[0], or -1.
func closing(tokens []token) int {
	depth := 0
	for i := range tokens {
		switch tokens[i].text {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// split cuts tokens at each separator that is not in parentheses.
func split(tokens []token, separator string) (parts [][]token) {
	start, depth := 0, 0
	for i := range tokens {
		switch text := tokens[i].text; {
		case text == "(":
			depth++
		case text == ")":
			depth--
		case text == separator && depth == 0:
			parts, start = append(parts, tokens[start:i]), i+1
		}
	}
	return append(parts, tokens[start:])
}
