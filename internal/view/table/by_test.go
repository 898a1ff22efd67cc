package table

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

func groupingBy(t interface{ Fatal(...any) }, list string, limit int) *grouping {
	fields, err := parseFields([]string{list})
	if err != nil {
		t.Fatal(err)
	}
	return newGrouping(fields, limit, keyTotal)
}

func (g *grouping) enterWith(c *stream.Call, args ...report.Value) {
	g.whole.enter(c, g.opened(c))
	g.find(g.calls.Of(c).operands, false, func() []report.Value { return args })
}

func (g *grouping) leaveCall(c *stream.Call) {
	g.whole.leave(c)
	g.take(&stream.Event{Selected: c, Event: &report.Event{Type: report.TypeReturn}})
}

func TestRowsByValueAreExactAlsoInRecursion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all, limit := drawCalls(t), rapid.IntRange(1, 6).Draw(t, "limit")
		pass := func(g *grouping) *grouping {
			play(all, func(c *madeCall) { g.enterWith(&c.Call, value.Int("n", int64(c.value))) }, func(c *madeCall) { g.leaveCall(&c.Call) })
			return g
		}
		g := pass(groupingBy(t, "n", limit))
		if g.overflow {
			g = pass(g.again())
		}
		type key struct {
			fn    string
			value int
		}
		rows, rests, calls := map[key]*row{}, map[string]*row{}, 0
		for _, r := range g.Functions {
			if calls += int(r.Calls); r.Rest != nil {
				rests[r.Func] = r
			} else if rows[key{r.Func, int(r.number)}] = r; r.subject.values > limit {
				t.Fatalf("%s has %d rows", r.Func, r.subject.values)
			}
		}
		rowOf := func(c *madeCall) *row {
			if r := rows[key{c.Func.Name, c.value}]; r != nil {
				return r
			}
			return rests[c.Func.Name]
		}
		for _, r := range g.Functions {
			if want := trueSums(all, func(c *madeCall) bool { return rowOf(c) == r }); r.sums != want {
				t.Fatalf("%s %s: got %+v, want %+v", r.Func, r.By, r.sums, want)
			}
			others := map[int]bool{}
			for _, c := range all {
				if rowOf(c) == r {
					others[c.value] = true
				}
			}
			if r.describeRest(); r.Rest != nil && *r.Rest != (rest{Values: len(others)}) {
				t.Fatalf("the rest has %d values, not %+v", len(others), r.Rest)
			}
		}
		if calls != len(all) {
			t.Fatalf("the rows hold %d of %d calls", calls, len(all))
		}
	})
}

func TestTellingValuesAmongManyGetRows(t *testing.T) {
	const calls, slow, frequent, costly = 300_000, -1, -2, -3
	pass := func(g *grouping) *grouping {
		random := rand.New(rand.NewPCG(1, 2))
		c := &stream.Call{Call: &report.Call{Func: madeFuncs[0], Timed: true}}
		for i := range int64(calls) {
			n := i
			switch c.Dur = 100 + random.Uint64N(100); {
			case i == 1000:
				n, c.Dur = slow, 1000
			case i > calls/2 && i%1000 == 0:
				n, c.Dur = frequent, 1
			case i > calls/2 && i%10_000 == 1:
				n, c.Dur = costly, 100
			}
			g.enterWith(c, value.Int("n", n))
			if g.leaveCall(c); len(g.ofFunc[0].census.candidates) > maxCandidates {
				t.Fatal("the candidates are not bounded")
			}
		}
		return g
	}
	g := pass(pass(groupingBy(t, "n", 3)).again())
	want := map[string]uint64{`{"n":-1}`: 1, `{"n":-2}`: 149, `{"n":-3}`: 15, `{}`: calls - 165}
	if len(g.Functions) != len(want) {
		t.Errorf("%d rows, want %d", len(g.Functions), len(want))
	}
	for _, r := range g.Functions {
		if r.describeRest(); r.Calls != want[string(r.By)] || r.Rest != nil && !r.Rest.AtLeast {
			t.Errorf("%s has %d calls and the rest %+v", r.By, r.Calls, r.Rest)
		}
	}
}

func TestMissingValuesAreKeptApart(t *testing.T) {
	g := groupingBy(t, "s", 5)
	c := &stream.Call{Call: &report.Call{Func: madeFuncs[0]}}
	for _, v := range []report.Value{
		value.String("s", "?"), value.String("s", absentText), value.String("s", "ab"), value.CutString("s", []byte("ab")), value.String("s", "null"),
		value.String("s", "one too many"), value.Unknown("s"), value.Int("other", 1),
	} {
		g.enterWith(c, v)
		g.leaveCall(c)
	}
	got := strings.Join(cells(g.Functions, func(r *row) string { return r.text + " " + string(r.By) }), "\n")
	if want := `"?" {"s":"?"}
"(none)" {"s":"(none)"}
"ab" {"s":"ab"}
"ab"... {"s":{"text":"ab","cut":true}}
"null" {"s":"null"}
 {}
? {"s":null}
(none) {}`; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func FuzzNamesOfValues(f *testing.F) {
	for _, seed := range []string{"a", "req.verb, ret", "items[0],a->b", "ret.err", "ret[1]", "", ",", "a..b", "a[", "é[99999999999999999999]"} {
		f.Add(seed)
	}
	values := []report.Value{value.Int("a", 1), value.Struct("ret", []report.Value{value.List("err", []report.Value{value.Int("", 2)})})}
	f.Fuzz(func(t *testing.T, list string) {
		fields, err := parseFields([]string{list})
		if err != nil {
			return
		}
		operands := make([]operand, len(fields))
		for i, field := range fields {
			field.FindInEvent(values)
			if v := field.Find(values); v != nil {
				operands[i] = operand{*v, true}
			}
			field.Doubt()
		}
		if by := describe(fields, operands).By; !json.Valid(by) {
			t.Errorf("%q gives %s", list, by)
		}
	})
}
