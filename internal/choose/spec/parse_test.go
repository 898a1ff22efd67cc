package spec

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// describe lists the parts that a spec has.
func describe(s *Spec) string {
	words := []string{[]string{"func", "line", "address", "offset", "marker", "tracepoint", "kprobe"}[s.Kind]}
	for i, p := range []Part{s.Group, s.Event, s.Provider, s.Name, s.File} {
		if p.Given() {
			words = append(words, []string{"group", "event", "provider", "name", "file"}[i]+"="+p.Text)
		}
	}
	if s.Line.Given() {
		words = append(words, fmt.Sprint("line=", s.Line.Value))
	}
	if s.Offset.Given() {
		words = append(words, fmt.Sprintf("at=%#x", s.Offset.Value))
	}
	if s.Return {
		words = append(words, "return")
	}
	for _, v := range s.Values {
		words = append(words, "value="+v.Text)
	}
	return strings.Join(words, "|")
}

var accepted = map[string]string{
	"parse":                     "func|name=parse",
	" parse  a  p->b[2]:u8 ":    "func|name=parse|value=a|value=p->b[2]:u8",
	"g:e=parse%return $retval":  "func|group=g|event=e|name=parse|return|value=$retval",
	"f n=%cx +8(%di):u32":       "func|name=f|value=n=%cx|value=+8(%di):u32",
	"f+0x10":                    "func|name=f|at=0x10",
	"f+16":                      "func|name=f|at=0x10",
	"f:12":                      "func|name=f|line=12",
	"f@a/b.c:3":                 "func|name=f|file=a/b.c|line=3",
	"f:3@b.c":                   "func|name=f|file=b.c|line=3",
	"f.isra.0:3":                "func|name=f.isra.0|line=3",
	"pa[rt]s?_*":                "func|name=pa[rt]s?_*",
	"memcpy@@GLIBC_2.14":        "func|name=memcpy|file=GLIBC_2.14",
	`memcpy\@GLIBC_2.2.5`:       "func|name=memcpy@GLIBC_2.2.5",
	"test_25=test.c:25 i":       "line|event=test_25|file=test.c|line=25|value=i",
	"@Makefile:2":               "line|file=Makefile|line=2",
	"c++/12/vector.h:9":         "line|file=c++/12/vector.h|line=9",
	`"my file.c":9`:             "line|file=my file.c|line=9",
	"7zip.c:9":                  "line|file=7zip.c|line=9",
	"0x401136 %di":              "address|at=0x401136|value=%di",
	"0000000000401a36%return":   "address|at=0x401a36|return",
	"@+0x1136":                  "offset|at=0x1136",
	"sdt_python:function__*":    "marker|provider=python|name=function__*",
	"%sdt_a:b x=$arg1":          "marker|provider=a|name=b|value=x=$arg1",
	"%throw":                    "marker|name=throw",
	"sdt_init:3":                "func|name=sdt_init|line=3",
	"sdt_ns::f":                 "func|name=sdt_ns::f",
	"sched:sched_switch":        "tracepoint|provider=sched|name=sched_switch",
	"9p:*, xhci-hcd:x":          "tracepoint|provider=9p|name=* & tracepoint|provider=xhci-hcd|name=x",
	"kprobe:tcp_v4_* %di,a:b":   "kprobe|name=tcp_v4_*|value=%di & tracepoint|provider=a|name=b",
	"kretprobe:f.isra.0":        "kprobe|name=f.isra.0|return",
	"kprobe:3":                  "func|name=kprobe|line=3",
	"ns::f:2":                   "func|name=ns::f|line=2",
	"f[abi:cxx11]":              "func|name=f[abi:cxx11]",
	"A::operator+=%return":      "func|name=A::operator+=|return",
	"operator==":                "func|name=operator==",
	"operator_x=f":              "func|event=operator_x|name=f",
	"A::operator%+4":            "func|name=A::operator%|at=0x4",
	"A::operator() this":        "func|name=A::operator()|value=this",
	"A::operator<< <int>(int)":  "func|name=A::operator<< <int>(int)",
	"operator new[](size_t) n":  "func|name=operator new[](size_t)|value=n",
	"A::f(int, B*) const && n":  "func|name=A::f(int, B*) const &&|value=n",
	"f(int) constant":           "func|name=f(int)|value=constant",
	"void f<a<b> >(int) n":      "func|name=void f<a<b> >(int)|value=n",
	"virtual thunk to A::f() n": "func|name=virtual thunk to A::f()|value=n",
	"(anonymous namespace)::f":  "func|name=(anonymous namespace)::f",
	"<T as a::B<fn() -> u8>>:1": "func|name=<T as a::B<fn() -> u8>>|line=1",
	"main.(*T).Get:3":           "func|name=main.(*T).Get|line=3",
	"a.in/yaml%2ev3.F%return":   "func|name=a.in/yaml%2ev3.F|return",
	"main.F[<-chan int] c":      "func|name=main.F[<-chan int]|value=c",
	"'type:.eq.main.T'+1":       "func|name=type:.eq.main.T|at=0x1",
}

func TestParse(t *testing.T) {
	for text, want := range accepted {
		specs, err := Parse(text)
		var got []string
		for _, s := range specs {
			got = append(got, describe(s))
		}
		if err != nil || strings.Join(got, " & ") != want {
			t.Errorf("%s\n got %s, %v\nwant %s", text, got, err, want)
		}
	}
}

func TestErrorsPointAtTheBadPart(t *testing.T) {
	for _, c := range []struct{ text, carets, says string }{
		{"", "^", "expected a function"},
		{"f%ret", " ^^^^", "expected %return"},
		{"f+x", "  ^", "offset"},
		{"test.c:abc i", "       ^^^", "line number"},
		{"f:-1", "  ^^", "line number"},
		{"test.c:0", "^^^^^^", "from 1 up"},
		{"f:1+2", "   ^", "one of"},
		{"f;x=*", " ^", "pattern"},
		{"0x40zz", "^^^^^^", "address"},
		{"0x40+1", "    ^", "expected a space"},
		{"1st=f", "^^^", "no digit first"},
		{"=f", "^", "event's name"},
		{"f(int", " ^", "not closed"},
		{"'f", "^", "not closed"},
		{"sdt_a:", "      ^", "marker's name"},
		{"kprobe:f+4", "        ^", "entry"},
		{"a:b c", "    ^", "no values"},
		{"x=a:b", "^", "own name"},
		{"a:b,f", "    ^", "its own"},
		{"é%x", " ^^", "expected %return"},
	} {
		_, err := Parse(c.text)
		if err == nil || !strings.Contains(err.Error(), c.says) || !strings.HasSuffix(err.Error(), "\n    "+c.text+"\n    "+c.carets) {
			t.Errorf("%q: got %v\nwant %q and\n    %s", c.text, err, c.says, c.carets)
		}
	}
}

func TestErrorsStayShortAndPrintable(t *testing.T) {
	_, err := Parse(strings.Repeat("n", 5000) + "\x1b%oops " + strings.Repeat("v", 5000))
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != 3 || len(lines[1]) > 100 || strings.Contains(lines[1], "\x1b") ||
		strings.Index(lines[1], "%oops") != strings.Index(lines[2], "^^^^^") {
		t.Errorf("got %v", err)
	}
}

func TestAnyNameCanBeQuoted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[^"]{1,20}`).Draw(t, "name")
		specs, err := Parse(`e="` + name + `"%return $retval`)
		if err != nil || describe(specs[0]) != "func|event=e|name="+name+"|return|value=$retval" {
			t.Fatalf("got %v, %v", specs, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	for text := range accepted {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		specs, err := Parse(text)
		_, _, linesErr := ParseLines(text)
		for _, err := range []error{err, linesErr} {
			var bad *Error
			if err != nil && (!errors.As(err, &bad) || strings.Count(err.Error(), "\n") != 2) {
				t.Fatalf("%q: the error points at nothing: %v", text, err)
			}
		}
		for _, s := range specs {
			if !s.Place.Given() || text[s.Place.Start:s.Place.End] != s.Place.Text {
				t.Fatalf("%q: place %+v", text, s.Place)
			}
			for _, p := range append(s.Values, s.Group, s.Event, s.Name, s.Provider, s.File, s.Line.Part, s.Offset.Part) {
				_ = s.Errorf(p, "any part can be pointed at").Error()
			}
		}
	})
}

func TestParseLines(t *testing.T) {
	for text, want := range map[string]string{
		"ns::f":         "func|name=ns::f {0 2147483647}",
		"f@a.c:3":       "func|name=f|file=a.c {3 2147483647}",
		"a.c:10-20":     "line|file=a.c {10 20}",
		"@Makefile:5+2": "line|file=Makefile {5 6}",
		"f:9-3":         "this range is empty",
		"f%return":      "expected FUNC or FILE",
		":3":            "expected FUNC or FILE",
	} {
		s, lines, err := ParseLines(text)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(describe(s), " ", lines)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
