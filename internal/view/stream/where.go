package stream

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/report"
)

// Where is a condition on arguments and results. It is a flag's value.
//
// Its logic has three values, as SQL's has: a comparison with a value that is
// absent or was not captured is unknown, and so is its negation.
type Where struct {
	text        string
	root        *condition
	comparisons []comparison
	results     uint64     // a bit for each comparison that is about a result
	found       []evidence // by comparison; nil until the first test
}

// Set parses a condition. If there is one already, both must hold.
func (w *Where) Set(text string) error {
	parsed, err := parseWhere(text)
	if err == nil && w.root != nil {
		parsed, err = parseWhere("(" + w.text + ") && (" + text + ")")
	}
	if err == nil {
		*w = parsed
	}
	return err
}

func (w *Where) String() string { return w.text }

// Type names the value in a command's help.
func (w *Where) Type() string { return "CONDITION" }

// truth is ordered so that "and" is the minimum and "or" the maximum.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// verdicts has a bit for each comparison that is known to be true or false.
type verdicts struct{ yes, no uint64 }

type condition struct {
	op          string // "&&", "||", "!", or "" for a comparison
	left, right *condition
	bit         uint64
}

func (c *condition) eval(v verdicts) truth {
	switch {
	case c.op == "&&":
		return min(c.left.eval(v), c.right.eval(v))
	case c.op == "||":
		return max(c.left.eval(v), c.right.eval(v))
	case c.op == "!":
		return -c.left.eval(v)
	case v.yes&c.bit != 0:
		return yes
	case v.no&c.bit != 0:
		return no
	}
	return unknown
}

// test adds to v the verdicts of the comparisons in mask.
func (w *Where) test(v verdicts, mask uint64, values []value.Value) verdicts {
	if w.found == nil {
		w.found = make([]evidence, len(w.comparisons))
	}
	for i := range w.comparisons {
		c, bit := &w.comparisons[i], uint64(1)<<i
		if mask&bit == 0 {
			continue
		}
		operand := c.find(values)
		if operand == nil {
			w.found[i].noteAbsent(c, values)
			continue
		}
		w.found[i].note(c, operand)
		switch c.compare(operand) {
		case yes:
			v.yes |= bit
		case no:
			v.no |= bit
		}
	}
	return v
}

// holds reports whether the condition is true of a call at its return. args has the verdicts at its entry.
func (w *Where) holds(args verdicts, end *report.Event) bool {
	if w.results != 0 {
		args = w.test(args, w.results, end.Results())
	}
	return w.root == nil || w.root.eval(args) == yes
}

// holdsOfEvent is like holds for an event that is no call.
func (w *Where) holdsOfEvent(e *report.Event) bool {
	return w.root == nil || w.root.eval(w.test(verdicts{}, ^w.results, e.Args())) == yes
}

const resultName = "ret"

type comparison struct {
	path []string
	op   string
	literal
}

type literal struct {
	text     string
	pattern  *names.Pattern // for ~ and !~
	isNumber bool
	isWhole  bool
	whole    integer
	float    float64
}

// integer spans both int64 and uint64.
type integer struct {
	negative bool
	bits     uint64
}

func (a integer) compare(b integer) int {
	if a.negative != b.negative {
		return int(truthOf(b.negative))
	}
	return cmp.Compare(a.bits, b.bits)
}

func (c *comparison) find(values []value.Value) *value.Value {
	path := c.path
	if path[0] == resultName {
		// A single result is called "ret", whatever its name. Several results are members of "ret".
		if path = path[1:]; len(values) == 1 {
			if len(path) == 0 {
				return &values[0]
			}
			if path[0] != values[0].Name {
				values = values[0].Fields()
			}
		}
	}
	var v *value.Value
	for _, name := range path {
		if v = member(values, name); v == nil {
			return nil
		}
		values = v.Fields()
	}
	return v
}

func member(values []value.Value, name string) *value.Value {
	if name[0] >= '0' && name[0] <= '9' {
		if i, err := strconv.Atoi(name); err == nil && i < len(values) {
			return &values[i]
		}
	}
	for i := range values {
		if values[i].Name == name {
			return &values[i]
		}
	}
	return nil
}

func (c *comparison) compare(v *value.Value) truth {
	if c.isNumber {
		return c.compareNumber(v)
	}
	text := v.Text()
	switch v.Kind() {
	case value.KindString:
	case value.KindChar:
		n, _ := v.Int64()
		text = string([]byte{byte(n)})
	default: // an enumerator or a function's name
		if text == "" {
			return unknown
		}
	}
	if c.pattern == nil {
		if v.Cut() && strings.HasPrefix(c.text, text) {
			return unknown
		}
		return c.holds(strings.Compare(text, c.text))
	}
	matches := truthOf(c.pattern.Match(text))
	if v.Cut() && (matches == no || !strings.HasSuffix(c.text, "*")) {
		return unknown // the rest of the string decides
	}
	if c.op == "!~" {
		return -matches
	}
	return matches
}

// isInterface reports whether v is a Go interface, which is nil if its first word is.
func isInterface(v *value.Value) bool {
	words := v.Fields()
	return v.Kind() == value.KindStruct && len(words) == 2 && (words[0].Name == "tab" || words[0].Name == "_type") && words[1].Name == "data"
}

func (l *literal) isNull() bool { return l.isNumber && (l.text == "NULL" || l.text == "nil") }

func (c *comparison) compareNumber(v *value.Value) truth {
	if c.isNull() && isInterface(v) {
		v = &v.Fields()[0]
	}
	if c.isWhole {
		if n, ok := v.Uint64(); ok {
			return c.holds(integer{false, n}.compare(c.whole))
		}
		if n, ok := v.Int64(); ok {
			return c.holds(integer{n < 0, uint64(n)}.compare(c.whole))
		}
	}
	if f, ok := v.Float64(); ok && !math.IsNaN(f) {
		return c.holds(cmp.Compare(f, c.float))
	}
	// A string that could be read is not NULL.
	if v.Kind() == value.KindString && c.text == "NULL" {
		return c.holds(1)
	}
	return unknown
}

func (c *comparison) holds(order int) truth {
	switch c.op {
	case "<":
		return truthOf(order < 0)
	case "<=":
		return truthOf(order <= 0)
	case ">":
		return truthOf(order > 0)
	case ">=":
		return truthOf(order >= 0)
	case "!=":
		return truthOf(order != 0)
	}
	return truthOf(order == 0)
}
