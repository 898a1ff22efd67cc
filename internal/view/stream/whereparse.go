package stream

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

const (
	maxComparisons = 64 // the bits of verdicts
	maxNesting     = 64
)

var (
	pathSyntax    = regexp.MustCompile(`^[\pL_$][\pL\d_$]*(?:(?:\.|->)[\pL\d_$]+|\[\d+\])*`)
	literalSyntax = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"'()&|<>=!~]+)`)
	pathMarks     = strings.NewReplacer("->", ".", "[", ".", "]", "")

	operators = []string{"==", "!=", "<=", ">=", "!~", "<", ">", "=", "~"} // the longer first
	constants = map[string]string{"false": "0", "true": "1", "NULL": "0", "nil": "0"}
)

// whereParser reads
//
//	any = all {"||" all}
//	all = one {"&&" one}
//	one = "!" one | "(" any ")" | path operator literal
type whereParser struct {
	Where
	rest    string
	nesting int
}

func parseWhere(text string) (Where, error) {
	p := whereParser{Where: Where{text: text}, rest: text}
	root, err := p.any()
	if err == nil && strings.TrimSpace(p.rest) != "" {
		err = p.expected("&& or ||")
	}
	p.root = root
	return p.Where, err
}

func (p *whereParser) expected(what string) error {
	at := "the end"
	if rest := strings.TrimSpace(p.rest); rest != "" {
		at = fmt.Sprintf("%.20q", rest)
	}
	return fmt.Errorf(`expected %s at %s; a condition looks like len > 100 && text ~ "GET *"`, what, at)
}

func (p *whereParser) accept(token string) (ok bool) {
	p.rest, ok = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return ok
}

func (p *whereParser) take(syntax *regexp.Regexp) string {
	p.rest = strings.TrimSpace(p.rest)
	token := syntax.FindString(p.rest)
	p.rest = p.rest[len(token):]
	return token
}

func (p *whereParser) any() (*condition, error) { return p.chain("||", p.all) }
func (p *whereParser) all() (*condition, error) { return p.chain("&&", p.one) }

func (p *whereParser) chain(op string, operand func() (*condition, error)) (*condition, error) {
	c, err := operand()
	for err == nil && p.accept(op) {
		c = &condition{op: op, left: c}
		c.right, err = operand()
	}
	return c, err
}

func (p *whereParser) one() (*condition, error) {
	if p.nesting++; p.nesting > maxNesting {
		return nil, fmt.Errorf("nested more than %d deep", maxNesting)
	}
	defer func() { p.nesting-- }()
	switch {
	case p.accept("!"):
		c, err := p.one()
		return &condition{op: "!", left: c}, err
	case p.accept("("):
		c, err := p.any()
		if err == nil && !p.accept(")") {
			err = p.expected(")")
		}
		return c, err
	}
	return p.comparison()
}

func (p *whereParser) comparison() (*condition, error) {
	if len(p.comparisons) == maxComparisons {
		return nil, fmt.Errorf("more than %d comparisons", maxComparisons)
	}
	path := p.take(pathSyntax)
	if path == "" {
		return nil, p.expected("the name of an argument, or ret,")
	}
	op := slices.IndexFunc(operators, p.accept)
	if op < 0 {
		return nil, p.expected("one of == != < <= > >= ~ !~")
	}
	token := p.take(literalSyntax)
	if token == "" {
		return nil, p.expected("a number, a string or an enumerator")
	}
	c := comparison{path: strings.Split(pathMarks.Replace(path), "."), op: operators[op]}
	var err error
	if c.literal, err = parseLiteral(token, strings.HasSuffix(c.op, "~")); err != nil {
		return nil, err
	}
	bit := uint64(1) << len(p.comparisons)
	p.comparisons = append(p.comparisons, c)
	if c.path[0] == resultName {
		p.results |= bit
	}
	return &condition{bit: bit}, nil
}

func parseLiteral(token string, glob bool) (l literal, err error) {
	l.text = token
	quoted := token[0] == '"' || token[0] == '\''
	if quoted {
		if l.text, err = unquote(token); err != nil {
			return l, fmt.Errorf("a bad escape in %q", token)
		}
	}
	if glob {
		l.pattern = names.Glob(l.text)
	}
	if n, ok := constants[token]; ok {
		token = n
	}
	if quoted || glob || strings.IndexAny(token, "0123456789+-.") != 0 {
		return l, nil
	}
	l.isNumber, l.isWhole = true, true
	if n, err := strconv.ParseUint(token, 0, 64); err == nil {
		l.whole, l.float = integer{false, n}, float64(n)
	} else if n, err := strconv.ParseInt(token, 0, 64); err == nil {
		l.whole, l.float = integer{n < 0, uint64(n)}, float64(n)
	} else if l.float, err = strconv.ParseFloat(token, 64); err == nil {
		l.isWhole = false
	} else if d, err := time.ParseDuration(token); err == nil {
		l.whole, l.float = integer{d < 0, uint64(d)}, float64(d)
	} else {
		return l, fmt.Errorf("%q is not a number or a duration; quote it if it is a string", token)
	}
	return l, nil
}

// unquote takes Go's escapes between either kind of quote.
func unquote(token string) (string, error) {
	var text []byte
	for rest := token[1 : len(token)-1]; rest != ""; {
		r, multibyte, tail, err := strconv.UnquoteChar(rest, token[0])
		if err != nil {
			return "", err
		}
		if rest = tail; multibyte {
			text = append(text, string(r)...)
		} else {
			text = append(text, byte(r))
		}
	}
	return string(text), nil
}
