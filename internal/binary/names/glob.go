package names

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Pattern is a compiled glob. It is safe for concurrent use.
type Pattern struct {
	text  string
	steps []step
	// words are in every mangled symbol whose demangled name the glob matches.
	// Looking for them is a hundred times cheaper than demangling.
	words []string
	// The pattern is written for a mangled symbol, or for a name with its parameters.
	mangled, hasParams bool
}

// step is a star, a piece of literal text, or else one character of a set.
type step struct {
	star    bool
	literal string
	ranges  [][2]rune
	negated bool
}

// Glob compiles a pattern. * is any text, / and :: included; ? is any character; [a-z] and [!a-z]
// or [^a-z] are sets; a backslash quotes what follows. A [ without its ] matches itself. A pattern
// also matches its own text, so that names such as operator[] and main.(*T).M need no quoting.
func Glob(pattern string) *Pattern {
	p := &Pattern{text: pattern, mangled: isMangled(pattern), hasParams: strings.Contains(parenthesesInNames.Replace(pattern), "(")}
	for rest := pattern; rest != ""; {
		var s step
		s, rest = parseStep(rest)
		if last := len(p.steps) - 1; last >= 0 && s.literal != "" && p.steps[last].literal != "" {
			p.steps[last].literal += s.literal
		} else {
			p.steps = append(p.steps, s)
		}
	}
	for _, s := range p.steps {
		for word := range strings.FieldsFuncSeq(s.literal, func(r rune) bool { return !isLetter(r) }) {
			if len(word) >= 3 && !strings.Contains(demanglerWords, word) {
				p.words = append(p.words, word)
			}
		}
	}
	return p
}

var parenthesesInNames = strings.NewReplacer("(anonymous namespace)", "", "operator()", "")

// demanglerWords are the words of a demangled name that its symbol need not spell out.
const demanglerWords = `
	std allocator basic string istream ostream iostream char traits
	void wchar bool unsigned signed short int long ull float double decimal half bfloat Float BitInt
	Accum Fract Sat complex imaginary Complex Imaginary vector pixel auto decltype nullptr true false
	const volatile restrict noexcept throw transaction safe this friend requires typename template
	class struct union enum operator new delete await sizeof alignof typeid uuidof static dynamic
	reinterpret cast subobject offset parm anonymous namespace lambda unnamed type default arg literal
	abi clone enable block invocation function global constructors destructors keyed
	vtable VTT construction typeinfo name for non virtual thunk covariant return java Class resource
	TLS init wrapper guard variable reference temporary hidden alias parameter object initializer module
	initialization routine thread local token closure shim dyn mut unsafe extern str isize usize`

func parseStep(s string) (step, string) {
	switch s[0] {
	case '*':
		return step{star: true}, strings.TrimLeft(s, "*")
	case '?':
		return step{negated: true}, s[1:]
	case '[':
		if set, rest, ok := parseSet(s[1:]); ok {
			return set, rest
		}
	}
	char, rest := cutChar(s)
	return step{literal: char}, rest
}

// cutChar returns the first character of s, which may be quoted.
func cutChar(s string) (char, rest string) {
	if len(s) > 1 && s[0] == '\\' {
		s = s[1:]
	}
	_, size := utf8.DecodeRuneInString(s)
	return s[:size], s[size:]
}

func parseSet(s string) (set step, rest string, ok bool) {
	if set.negated = strings.HasPrefix(s, "!") || strings.HasPrefix(s, "^"); set.negated {
		s = s[1:]
	}
	next := func() rune {
		var char string
		char, s = cutChar(s)
		r, _ := utf8.DecodeRuneInString(char)
		return r
	}
	for s != "" {
		// Unlike the shell's, a set cannot start with ]: C++ and Go names are full of [].
		if s[0] == ']' {
			return set, s[1:], len(set.ranges) > 0
		}
		low := next()
		high := low
		if len(s) >= 2 && s[0] == '-' && s[1] != ']' {
			s = s[1:]
			high = next()
		}
		set.ranges = append(set.ranges, [2]rune{low, high})
	}
	return step{}, "", false
}

// length returns how many bytes at the start of s the step matches, or 0.
func (st *step) length(s string) int {
	if st.literal != "" {
		if strings.HasPrefix(s, st.literal) {
			return len(st.literal)
		}
		return 0
	}
	r, size := utf8.DecodeRuneInString(s)
	if slices.ContainsFunc(st.ranges, func(span [2]rune) bool { return span[0] <= r && r <= span[1] }) == st.negated {
		return 0
	}
	return size
}

// Match reports whether the pattern matches the whole of s.
func (p *Pattern) Match(s string) bool {
	if s == p.text {
		return true
	}
	// Only the latest star ever needs to take more, so the time is at most quadratic.
	afterStar, retry := -1, ""
	for i := 0; i < len(p.steps) || s != ""; {
		if i < len(p.steps) {
			if p.steps[i].star {
				if i++; i == len(p.steps) {
					return true
				}
				afterStar, retry = i, s
				continue
			}
			if n := p.steps[i].length(s); n > 0 {
				i, s = i+1, s[n:]
				continue
			}
		}
		if afterStar < 0 || retry == "" {
			return false
		}
		_, size := utf8.DecodeRuneInString(retry)
		retry = retry[size:]
		i, s = afterStar, retry
	}
	return true
}

// MatchFunc reports whether the pattern matches a function's Short name, with or without template
// arguments and ABI tags. The mangled symbol and the parameters count only if the pattern is written
// for them, and the result's type only in an exact Full name: those name other things than the function.
//
// A clone that stands in for the whole function, such as foo.isra.0, also matches as foo.
// A piece of one, such as foo.part.0 or foo.cold, does not.
func (p *Pattern) MatchFunc(symbol string) bool {
	if p.matchNames(symbol) {
		return true
	}
	original := WithoutClones(symbol)
	return original != symbol && p.matchNames(original)
}

func (p *Pattern) matchNames(symbol string) bool {
	if !isMangled(symbol) || p.mangled {
		return p.Match(symbol)
	}
	if slices.ContainsFunc(p.words, func(w string) bool { return !strings.Contains(symbol, w) }) {
		return false
	}
	short := Short(symbol)
	if p.Match(short) || p.hasParams && p.Match(withParams(symbol)) || strings.ContainsAny(p.text, " (") && p.text == Full(symbol) {
		return true
	}
	if !strings.ContainsAny(short, "<[") {
		return false
	}
	base, suffix := splitSuffix(symbol)
	name, ok := bare(base)
	return ok && p.Match(name+suffix)
}

// wholeClones are the suffixes, each followed by a number, that gcc and LLVM give
// to a copy that callers use in place of the function.
var wholeClones = []string{".isra", ".constprop", ".lto_priv", ".llvm", ".__uniq", ".specialized"}

// WithoutClones returns the symbol of the function that a clone such as foo.isra.0 stands in for.
func WithoutClones(symbol string) string {
	stem, numbered := strings.CutSuffix(strings.TrimRight(symbol, "0123456789"), ".")
	for _, suffix := range wholeClones {
		if numbered && strings.HasSuffix(stem, suffix) && len(symbol) <= maxMangled {
			return WithoutClones(strings.TrimSuffix(stem, suffix))
		}
	}
	return symbol
}
