package stream

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/schema/value"
)

var (
	someArgs = []value.Value{
		value.Int("len", 120), value.Int("low", -3), value.Uint("big", math.MaxUint64), value.Bool("ok", true),
		value.String("text", "GET /\n"), value.Enum("mode", 1, "STRICT"), value.Pointer("p", 0, ""),
		value.Pointer("cb", 0x1000, "compare"), value.Unknown("x"),
		value.Struct("at", []value.Value{value.Int("row", 4), value.List("cols", []value.Value{value.Int("", 7), value.Int("", 9)})}),
	}
	someResult = []value.Value{value.Int("ret", -1)}
)

func judge(t interface{ Fatalf(string, ...any) }, text string, args, results []value.Value) truth {
	var w Where
	if err := w.Set(text); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return w.root.eval(w.test(w.test(verdicts{}, ^w.results, args), w.results, results))
}

func TestWhere(t *testing.T) {
	for want, conditions := range map[truth][]string{
		yes: {
			"len > 100", "len>=120", "len = 0x78", "len < 120.5", "low < 0", "low==-3", "big > -1", "big == 18446744073709551615",
			"ok == true", `text == "GET /\n"`, `text ~ 'GET *'`, `text !~ POST*`, "text != NULL", "mode == STRICT", "mode == 1",
			"p == NULL", "cb == compare", "at.row == 4", "at->cols[1] == 9", "ret < 0 && len > 1", "x > 1 || len > 1",
			"len < 0 && len < 0 || ok == true", "!(len < 0)", "!(x > 1 && len < 0)",
		},
		no:      {"len < 100", "big < 0", "big == 18446744073709551614", "mode != STRICT", `text == "GET /"`, "len < 0 && (len < 0 || ok == true)"},
		unknown: {"x == 0", "x != 0", "!(x == 0)", "absent > 0", "at.cols[2] == 0", `len == "120"`, "text > 5", "at == 1", "ret.member == 1"},
	} {
		for _, text := range conditions {
			if got := judge(t, text, someArgs, someResult); got != want {
				t.Errorf("%s: got %d, want %d", text, got, want)
			}
		}
	}
	several := []value.Value{value.Int("n", 3), value.Pointer("err", 0, "")}
	if judge(t, "ret.n == 3 && ret[1] == nil", nil, several) != yes {
		t.Error("several results are not members of ret")
	}
}

func TestWhereSeesPrettyForms(t *testing.T) {
	number := func(form value.Form, n uint64) value.Node {
		return value.Node{Form: form, Bits: []value.Bits{{Fetch: value.Constant, Width: 64, Add: n}}}
	}
	with := func(name string, raw, pretty value.Node) value.Node {
		raw.Name, raw.Pretty = name, &pretty
		return raw
	}
	variant := func(label string, fields ...value.Node) value.Node {
		return value.Node{Form: value.FormVariant, Label: label, Nodes: fields}
	}
	address, id := number(value.FormPointer, 0x7000), number(value.FormInt, 3)
	id.Name = "id"
	item := value.Node{Form: value.FormStruct, Nodes: []value.Node{id}}
	layout := value.Layout{Nodes: []value.Node{
		with("wait", number(value.FormInt, 15e8), number(value.FormDuration, 15e8)),
		with("list", item, value.Node{Form: value.FormList, Nodes: []value.Node{number(value.FormInt, 8)}}),
		with("ref", address, item), with("seven", address, number(value.FormInt, 7)), with("empty", address, variant(value.Nullopt)),
		with("some", address, variant("Some", item)), with("ok", item, variant("Ok", number(value.FormInt, 5))),
		with("failed", number(value.FormPointer, 0), variant("NULL", number(value.FormDuration, 12))),
	}}
	args := layout.Decode(nil, nil, nil, nil)
	for want, conditions := range map[truth][]string{
		yes: {
			"wait > 1s", "wait == 1500000000", "wait == '1.5s'", "list[0] == 8", "list.id == 3", "ref.id == 3", "ref == 0x7000", "seven == 7",
			"seven != nullopt", "empty == nullopt", "some == Some", "some != None", "some.id == 3", "ok == 5", "ok ~ O*", "failed == 0", "failed == '12ns'",
		},
		no:      {"wait < 1500ms", "seven == nullopt", "empty != nullopt", "some == None", "ok == Err", "ok > 5", "failed == 12", "failed != '12ns'"},
		unknown: {"empty > 5", "empty.id == 3", "some == 3", "list[1] == 8"},
	} {
		for _, text := range conditions {
			if got := judge(t, text, args, nil); got != want {
				t.Errorf("%s: got %d, want %d", text, got, want)
			}
		}
	}
}

func TestOnlyASharedPointerComparesWithNULL(t *testing.T) {
	number := func(name string, form value.Form, n uint64) value.Node {
		return value.Node{Name: name, Form: form, Bits: []value.Bits{{Fetch: value.Constant, Width: 64, Add: n}}}
	}
	owners := number("", value.FormUint, 2)
	shared := func(name string, address uint64) value.Node {
		n := value.SharedPointer(number("", value.FormPointer, address), owners, number("", value.FormUint, 0))
		return value.Node{Name: name, Form: value.FormChoice, Bits: owners.Bits, Nodes: []value.Node{n}}
	}
	layout := value.Layout{Nodes: []value.Node{
		shared("full", 0x7000), shared("aliased", 0),
		{Name: "ops", Form: value.FormStruct, Nodes: []value.Node{number("get", value.FormPointer, 0), number("put", value.FormPointer, 0)}},
	}}
	decoded := layout.Decode(nil, nil, nil, nil)
	unmarked := slices.Clone(decoded)
	for i, v := range unmarked {
		unmarked[i] = value.Struct(v.Name, v.Fields())
	}
	for form, args := range map[string][]value.Value{
		"decoded":               decoded,
		"stored":                value.FromStored(nil, value.AppendStored(nil, decoded)),
		"stored without a mark": value.FromStored(nil, value.AppendStored(nil, unmarked)),
	} {
		for text, want := range map[string]truth{
			"full != NULL": yes, "full.use_count == 2": yes, "aliased == NULL": yes,
			"ops == NULL": unknown, "ops != NULL": unknown, "ops.get == NULL": yes,
		} {
			if got := judge(t, text, args, nil); got != want {
				t.Errorf("%s, %s: got %d, want %d", form, text, got, want)
			}
		}
	}
}

func TestWhereKnowsOnlyTheStartOfACutString(t *testing.T) {
	layout := value.Layout{Nodes: []value.Node{{Name: "s", Form: value.FormCString, Bits: []value.Bits{{Width: 64}}, Data: []int{1}, Len: 4}}}
	args := layout.Decode(nil, nil, [][]byte{{0, 0x10, 0, 0, 0, 0, 0, 0}, []byte("abcdefgh")}, nil)
	if !args[0].Cut() {
		t.Fatalf("%s is not cut", args[0].AppendText(nil))
	}
	for text, want := range map[string]truth{
		"s == abcd": unknown, "s == abcdef": unknown, "s == abx": no, "s != ab": yes, "s ~ ab*": yes, "s ~ *d": unknown, "s !~ *z*": unknown,
	} {
		if got := judge(t, text, args, nil); got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

func TestWhereComparesIntegersExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func() (value.Value, *big.Int) {
			n := rapid.Uint64().Draw(t, "bits")
			if rapid.Bool().Draw(t, "signed") {
				return value.Int("n", int64(-n)), big.NewInt(int64(-n))
			}
			return value.Uint("n", n), new(big.Int).SetUint64(n)
		}
		v, a := draw()
		_, b := draw()
		for op, want := range map[string]bool{"<": a.Cmp(b) < 0, "==": a.Cmp(b) == 0, ">=": a.Cmp(b) >= 0} {
			if got := judge(t, fmt.Sprint("n ", op, b), []value.Value{v}, nil); got != truthOf(want) {
				t.Fatalf("%v %s %v: got %d", a, op, b, got)
			}
		}
	})
}

func TestWhereErrors(t *testing.T) {
	for text, want := range map[string]string{
		"": "name of an argument", "len": "one of ==", "len >": "a number", "(len > 1": "expected )", "len > 1 and x": `"and x"`,
		"len > 1x": "not a number", `s == "\q"`: "bad escape", `s == "open`: "a number", "5 > len": "name of an argument",
		strings.Repeat("(", 1000): "nested", strings.Repeat("a>1&&", 65): "more than 64",
	} {
		if err := new(Where).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", text, err, want)
		}
	}
}

func TestRepeatedWhereNeedsBoth(t *testing.T) {
	var w Where
	for _, text := range []string{"len < 0", "len < 0 || ok == true"} {
		if err := w.Set(text); err != nil {
			t.Fatal(err)
		}
	}
	if w.root.eval(w.test(verdicts{}, ^w.results, someArgs)) != no {
		t.Errorf("%s holds", &w)
	}
}

func FuzzWhere(f *testing.F) {
	for _, seed := range []string{`len > 100 && !(text ~ "G[A-Z]*" || ret != -1)`, `at->cols[1] <= 1e3`, `mode == 'a\x00'`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		negated := "!(" + text + ")"
		if new(Where).Set(text) != nil || new(Where).Set(negated) != nil {
			return
		}
		if a, b := judge(t, text, someArgs, someResult), judge(t, negated, someArgs, someResult); a != -b {
			t.Errorf("%q is %d and its negation %d", text, a, b)
		}
	})
}

func TestWhereSaysWhatCannotHold(t *testing.T) {
	err := value.Struct("err", []value.Value{value.Pointer("tab", 0, ""), value.Pointer("data", 0, "")})
	for text, want := range map[string]string{
		"len > 500 || err == nil || mode != STRICT || cb ~ comp* || text == x || big > 0 || ok == false || ret < 0": "",

		"lne > 1 || len > 1": `no value named "lne" was seen; did you mean "len"?`,
		"at.rwo == 1":        `no value named "at.rwo" was seen; did you mean "at.row"?`,
		"zebra == 1":         `no value named "zebra" was seen; there are len, low, big,`,
		"ret.code == 1":      `no value named "ret.code" was seen`,
		"mode != STRCT":      `"mode" was never "STRCT"; did you mean "STRICT"?`,
		"mode == ZEBRA":      `"mode" was never "ZEBRA"; it was STRICT`,
		"len == LONG":        `"len" is a number`,
		"len == 1.5":         `"len" is a whole number`,
		"big < 0":            `"big" is unsigned`,
		"p == -1":            `"p" is unsigned`,
		"p == null":          `"p" is an address`,
		"ok == yes":          `"ok" is a boolean`,
		"text == 5":          `"text" is a string`,
		"at == 1":            `"at" is a struct; compare one of its members, as in at.MEMBER`,
		"at.cols == nil":     `"at.cols" is a list`,
		`err == "EOF"`:       `"err" is an interface; compare it with nil`,
		"x == 1":             `"x" was never captured`,
	} {
		var w Where
		if err := w.Set(text); err != nil {
			t.Fatal(err)
		}
		w.test(w.test(verdicts{}, ^w.results, append(slices.Clone(someArgs), err)), w.results, someResult)
		if got := strings.Join(w.doubts(), "\n"); !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
