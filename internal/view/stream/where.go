package stream

import (
	"cmp"
	"math"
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
		operand = c.form(operand)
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

// form returns the form of v that c is about. That is the pretty one, unless a number is compared with a number.
// The address in a reference counts as such only if what it refers to has no number.
func (c *comparison) form(v *value.Value) *value.Value {
	pretty := value.PrettyOf(v)
	if pretty == nil || c.isNull() && isInterface(v) {
		return v
	}
	if _, isNumber := v.Float64(); !c.isNumber || !isNumber {
		return pretty
	}
	address, _ := v.Uint64()
	failed := address == 0 || address == math.MaxUint64 // the pretty form is then an errno
	switch pretty.Kind() {
	case value.KindStruct, value.KindList, value.KindString:
	default:
		if v.Kind() == value.KindPointer && !failed {
			return pretty
		}
	}
	return v
}

func (c *comparison) compare(v *value.Value) truth {
	switch {
	case v.Kind() == value.KindVariant:
		return c.compareVariant(v)
	case c.isNumber:
		return c.compareNumber(v)
	case c.isNullopt(v):
		return c.holds(1)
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

// isNullopt reports whether c asks if a std::optional is empty, and v is what it holds.
func (c *comparison) isNullopt(v *value.Value) bool {
	return c.text == value.Nullopt && c.pattern == nil && v.Kind() != value.KindUnknown && v.Kind() != value.KindUnreadable && v.Kind() != value.KindString
}

// compareVariant compares a number with the variant's content, and a text with both its name and its content.
func (c *comparison) compareVariant(v *value.Value) truth {
	inner := content(v)
	switch {
	case c.isNumber && c.text == value.GoNil:
		return c.holds(strings.Compare(v.Text(), value.GoNil))
	case inner != nil && (c.isNumber || !c.isEquality()):
		return c.compare(inner)
	case c.isNumber || !c.isEquality():
		return unknown
	}
	name := value.String("", v.Text())
	verdict := c.compare(&name)
	if inner == nil || inner.Text() == "" && inner.Kind() != value.KindString {
		return verdict
	}
	if c.op[0] == '!' {
		return min(verdict, c.compare(inner))
	}
	return max(verdict, c.compare(inner))
}

// isEquality reports whether c does not compare by order.
func (c *comparison) isEquality() bool { return c.op[0] != '<' && c.op[0] != '>' }

// isInterface reports whether v is a Go interface, which is nil if its first word is.
func isInterface(v *value.Value) bool {
	words := v.Fields()
	return v.Kind() == value.KindStruct && len(words) == 2 && (words[0].Name == "tab" || words[0].Name == "_type") && words[1].Name == "data"
}

func (l *literal) isNull() bool { return l.isNumber && (l.text == "NULL" || l.text == "nil") }

func (c *comparison) compareNumber(v *value.Value) truth {
	if c.isNull() && isInterface(v) {
		v = &v.Fields()[0]
	} else if c.isNull() {
		v = value.PlainPointer(v)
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
