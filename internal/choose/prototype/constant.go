package prototype

import (
	"slices"
	"strconv"
	"strings"
)

// number is the value of a constant expression, if it is known.
type number struct {
	n     int64
	known bool
}

func truth(b bool) number {
	if b {
		return number{1, true}
	}
	return number{0, true}
}

func (x number) isTrue() bool  { return x.known && x.n != 0 }
func (x number) isFalse() bool { return x.known && x.n == 0 }

// evaluate computes an expression. One with a cast, a sizeof or a name that is not in names is not known.
func evaluate(tokens []token, names map[string]number) number {
	e := evaluator{tokens: tokens, names: names}
	if x := e.conditional(); !e.failed && len(e.tokens) == 0 {
		return x
	}
	return number{}
}

type evaluator struct {
	tokens   []token
	names    map[string]number
	depth    int
	unsigned bool // C may compute without a sign, and then has no negative numbers
	failed   bool
}

func (e *evaluator) accept(text string) bool {
	if len(e.tokens) == 0 || e.tokens[0].text != text {
		return false
	}
	e.tokens = e.tokens[1:]
	return true
}

func (e *evaluator) conditional() number {
	x := e.binary(0)
	if !e.accept("?") {
		return x
	}
	e.depth++
	yes := e.conditional()
	e.failed = e.failed || !e.accept(":")
	no := e.conditional()
	switch e.depth--; {
	case x.isTrue():
		return yes
	case x.isFalse():
		return no
	}
	return number{}
}

// operators has the binary operators, those that bind least first.
var operators = [][]string{{"||"}, {"&&"}, {"|"}, {"^"}, {"&"}, {"==", "!="}, {"<", ">", "<=", ">="}, {"<<", ">>"}, {"+", "-"}, {"*", "/", "%"}}

func (e *evaluator) binary(level int) number {
	if level == len(operators) {
		return e.unary()
	}
	x := e.binary(level + 1)
	for !e.failed && len(e.tokens) > 0 && slices.Contains(operators[level], e.tokens[0].text) {
		op := e.tokens[0].text
		e.accept(op)
		x = e.apply(x, op, e.binary(level+1))
	}
	return x
}

func (e *evaluator) apply(x number, op string, y number) number {
	switch {
	case op == "||" && (x.isTrue() || y.isTrue()), op == "&&" && (x.isFalse() || y.isFalse()):
		return truth(op == "||")
	case !x.known || !y.known:
		return number{}
	}
	a, b := x.n, y.n
	switch op {
	case "||", "&&":
		return truth(op == "&&")
	case "|":
		return number{a | b, true}
	case "^":
		return number{a ^ b, true}
	case "&":
		return number{a & b, true}
	case "+":
		return number{a + b, true}
	case "-":
		return number{a - b, true}
	case "*":
		return number{a * b, true}
	case "<<":
		return number{a << uint64(b), uint64(b) < 64}
	}
	if e.unsigned && (a < 0 || b < 0) {
		return number{}
	}
	switch {
	case op == ">>":
		return number{a >> uint64(b), uint64(b) < 64}
	case op == "/" && b != 0:
		return number{a / b, true}
	case op == "%" && b != 0:
		return number{a % b, true}
	case op == "/" || op == "%":
		return number{}
	case op == "!=":
		return truth(a != b)
	}
	return truth(a < b && op[0] == '<' || a > b && op[0] == '>' || a == b && len(op) == 2)
}

func (e *evaluator) unary() number {
	e.depth++
	defer func() { e.depth-- }()
	if e.failed = e.failed || len(e.tokens) == 0 || e.depth > maxNesting; e.failed {
		return number{}
	}
	t := e.tokens[0]
	e.accept(t.text)
	switch t.text {
	case "+":
		return e.unary()
	case "-":
		return e.apply(number{0, true}, "-", e.unary())
	case "~":
		return e.apply(number{-1, true}, "^", e.unary())
	case "!":
		x := e.unary()
		return number{truth(x.n == 0).n, x.known}
	case "(":
		x := e.conditional()
		e.failed = e.failed || !e.accept(")")
		return x
	}
	if !t.isWord() {
		return e.literal(t.text)
	}
	if len(e.tokens) > 0 && e.tokens[0].text == "(" { // sizeof, or a macro that is not known
		end := closing(e.tokens)
		e.tokens, e.failed = e.tokens[end+1:], end < 0
		return number{}
	}
	return e.names[t.text]
}

func (e *evaluator) literal(text string) number {
	if len(text) == 3 && text[0] == '\'' && text[1] < 0x80 {
		return number{int64(text[1]), true}
	}
	n, err := strconv.ParseUint(strings.TrimRight(text, "uUlL"), 0, 64)
	e.unsigned, e.failed = e.unsigned || strings.ContainsAny(text, "uU") || n >= 1<<31, err != nil
	return number{int64(n), true}
}
