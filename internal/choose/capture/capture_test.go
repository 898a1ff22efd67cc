package capture

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

func open(t testing.TB, path string, o Options) *Planner {
	t.Helper()
	o.Limits = tracefs.Limits
	f := testobj.Open(t, path)
	return New(f, debuginfo.Open(f), o)
}

func function(t testing.TB, p *Planner, name string) *objfile.Func {
	t.Helper()
	for _, fn := range p.file.Funcs() {
		if fn.Symbol == name || strings.HasPrefix(fn.Symbol, name+".") {
			return fn
		}
	}
	t.Fatalf("no function %s", name)
	return nil
}

// sources says for each value which fetch its first bits come from.
func sources(c Capture) string {
	if c.Layout == nil {
		return ""
	}
	var out []string
	for _, n := range c.Layout.Nodes {
		for len(n.Bits) == 0 && len(n.Nodes) > 0 {
			n.Bits, n.Nodes = n.Nodes[0].Bits, n.Nodes[0].Nodes
		}
		switch {
		case len(n.Bits) == 0:
			out = append(out, n.Name+"=?")
		case n.Bits[0].Fetch < 0:
			out = append(out, fmt.Sprint(n.Name, "=", n.Bits[0].Add))
		default:
			out = append(out, n.Name+"="+strings.TrimSuffix(c.Args[n.Bits[0].Fetch].String(), ":"+fetch.Word.String()))
		}
	}
	return strings.Join(out, " ")
}

func TestChangedSignatures(t *testing.T) {
	for _, c := range []struct{ compiler, function, params, result string }{
		{"gcc", "drops", "unused=? kept=%di", "ret=%ax"},
		{"clang", "drops", "unused=? kept=%di", "ret=%ax"},
		{"gcc", "constant", "fixed=42 varying=%di", "ret=?"},
		{"clang", "constant", "fixed=? varying=%di", "ret=?"},
		{"gcc", "promoted", "p=? n=%si", "ret=%ax"},
		{"clang", "promoted", "p=? n=%si", "ret=%ax"},
		{"gcc", "spares", "n=%di", "ret=?"},
		{"gcc", "ignores", "unused=%di kept=%si", "ret=%ax"},
		{"clang", "ignores", "unused=? kept=%si", "ret=%ax"},
		{"gcc", "overwrites", "a=%di b=%si", ""},
		{"clang", "overwrites", "a=? b=%si", ""},
	} {
		p := open(t, testenv.Build(t, c.compiler, "values/clones/clones.c", "-g", "-O3"), Options{})
		fn := function(t, p, c.function)
		if params, result := sources(p.Params(fn)), sources(p.Results(fn)); params != c.params || result != c.result {
			t.Errorf("%s, %s: %q and %q, want %q and %q", c.compiler, fn.Symbol, params, result, c.params, c.result)
		}
	}
}

func TestOtherConventions(t *testing.T) {
	for _, compiler := range []string{"gcc", "clang"} {
		for _, level := range []string{"-O0", "-O2"} {
			p := open(t, testenv.Build(t, compiler, "values/clones/clones.c", "-g", level), Options{})
			if got := sources(p.Params(function(t, p, "windows"))); got != "a=%cx b=%dx" {
				t.Errorf("%s %s: ms_abi has %s", compiler, level, got)
			}
		}
	}
}

func TestModeNone(t *testing.T) {
	p := open(t, testenv.Build(t, "gcc", "values/clones/clones.c", "-g", "-O2"), Options{Mode: ModeNone})
	fn := function(t, p, "ignores")
	for _, c := range []Capture{p.Params(fn), p.Results(fn)} {
		if c.Args != nil || c.Layout != nil {
			t.Errorf("captures %v", c.Args)
		}
	}
}

// checkLimits fails unless the kernel would accept the fetches, and have room for their sample.
func checkLimits(t *testing.T, c Capture) {
	t.Helper()
	size, text := 0, 0
	for _, a := range c.Args {
		cast, err := parseCast(a.Type.String())
		if err != nil || len(a.String()) > 63 {
			t.Fatalf("fetch %s: %v", a, err)
		}
		size, text = size+int(cast.Size*max(cast.Count, 1)), text+len(" arg100=")+len(a.String())
	}
	if len(c.Args) > 100 || size > 1536 || text > 3800 {
		t.Fatalf("%d fetches of %d bytes in %d characters", len(c.Args), size, text)
	}
}

func TestHugeSignaturesDegrade(t *testing.T) {
	var params []string
	for i := range 120 {
		params = append(params, fmt.Sprint("const char *s", i))
	}
	source := filepath.Join(t.TempDir(), "huge.c")
	text := fmt.Sprintf("void few(%s) {}\nvoid some(%s) {}\nvoid many(%s) {}\nint main(void) {}\n",
		strings.Join(params[:4], ", "), strings.Join(params[:40], ", "), strings.Join(params, ", "))
	if err := os.WriteFile(source, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	program := strings.TrimSuffix(source, ".c")
	testenv.Output(t, "gcc", "-g", "-o", program, source)
	p := open(t, program, Options{StringLen: MaxStringLen})
	for name, want := range map[string]string{"few": "sz 256, sz", "some": "p 0, p", "many": "p 0, "} {
		c := p.Params(function(t, p, name))
		checkLimits(t, c)
		first, last := c.Layout.Nodes[0], c.Layout.Nodes[len(c.Layout.Nodes)-1]
		if got := fmt.Sprintf("%s %d, %s", first.Form, first.Len, last.Form); got != want {
			t.Errorf("%s: %q, want %q", name, got, want)
		}
	}
}

// The recorder moves entry probes and groups them by type, and relies on these.
func TestPromisesToTheRecorder(t *testing.T) {
	p := open(t, testenv.Build(t, "g++", "values/cxx/classes.cc", "-g", "-O0", "-std=c++17"), Options{})
	planned := 0
	for _, fn := range p.file.Funcs() {
		params, results := p.Params(fn), p.Results(fn)
		checkLimits(t, params)
		planned += len(params.Args)
		if len(results.Args) > 0 && results.Args[0].String() != "%ax:x64" {
			t.Errorf("%s: the first result is %s", fn.Symbol, results.Args[0])
		}
		for _, a := range slices.Concat(params.Args, results.Args) {
			if a.Type != fetch.Word && a.Type != blockType || a.Reg >= x86.IP || a.Reg == x86.SP && len(a.Derefs) == 0 {
				t.Errorf("%s fetches %s", fn.Symbol, a)
			}
		}
	}
	if planned < 50 {
		t.Errorf("only %d fetches", planned)
	}
}

// visit returns a planner for exprs.c, and the entry of its function visit.
func visit(t testing.TB, o Options) (*Planner, addr.Virt) {
	p := open(t, testenv.Build(t, "gcc", "values/exprs/exprs.c", "-gdwarf-4", "-O2"), o)
	return p, function(t, p, "visit").Entry()
}

func TestFieldsAreAsPerfDefinesThem(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "perf gives a pointer the type x64 only where it may read tracefs, which takes root")
	}
	p, pc := visit(t, Options{UnboundedStrings: true})
	exprs := []string{"p", "p->id", "n=p->next->in.x", "a[2]", "p->name:string", "state:u8", "x=%cx:u16"}
	c, names, err := p.At(pc, AtEntry, exprs)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for i, name := range names {
		if !strings.HasPrefix(name, HelperPrefix) {
			got = append(got, name+"="+c.Args[i].String())
		}
	}
	want := strings.Fields(testenv.Output(t, "perf", "probe", "-x", p.file.Path, "-D", "visit "+strings.Join(exprs, " ")))[2:]
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nperf %q", got, want)
	}
}

func TestBadExpressions(t *testing.T) {
	p, pc := visit(t, Options{})
	for expr, want := range map[string]string{
		"lcoal":             "there are: p, a, state, local",
		"p->di":             `no member "di" in struct node; there are: id, in, next, name, tag, slots`,
		"p.id":              "write ->id",
		"head->id":          "write .id",
		"p->slots[3]":       "index 3 is outside",
		"state[0]":          "cannot be indexed",
		"state:string":      "needs a pointer or an array",
		"&p":                "has no address",
		"%xmm0":             "no register %xmm0",
		"p:u7":              `unknown type "u7"`,
		"%di:u8[4]":         "must be in memory",
		"$retval":           "add %return",
		"a b=p":             "is no name",
		"p->":               `at "->"`,
		"x=$vars":           "takes no name",
		"+0x100000000(%di)": "too long for the kernel",
	} {
		if _, _, err := p.At(pc, AtEntry, []string{expr}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), expr) {
			t.Errorf("%s: %v, want %q", expr, err, want)
		}
	}
}

func TestVars(t *testing.T) {
	p, pc := visit(t, Options{})
	want := []Var{{"p", "struct node *", true}, {"a", "int *", true}, {"state", "enum state", true}, {"local", "int", false}}
	if got := p.Vars(pc, AtEntry); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRawFetchesNeedNoFile(t *testing.T) {
	c, names, err := New(nil, nil, Options{Limits: tracefs.Limits}).At(0, AtEntry, []string{"$arg2", "$arg7:s32", "len=+8(+0($arg1)):u16", "$stack1"})
	if got := fmt.Sprint(names, c.Args); err != nil || got != "[arg1 arg2 len arg4] [%si:x64 +8(%sp):s32 +8(+0(%di)):u16 +8(%sp):x64]" {
		t.Error(got, err)
	}
}

func TestArgumentsByPositionInGo(t *testing.T) {
	p := open(t, testenv.Build(t, "go", "values/golang/main.go"), Options{Mode: ModeRegs})
	for name, want := range map[string][2]string{
		"main.tSlices":    {"arg1=%ax arg2=%r8 arg3=+8(%sp)", "arg1=%ax arg2=%bx arg3=%cx arg4=%di arg5=%si arg6=%r8"},
		"runtime.memmove": {"arg1=? arg2=? arg3=?", ""},
	} {
		fn := function(t, p, name)
		c, _, err := p.At(fn.Entry(), AtEntry, []string{"$arg1", "$arg6", "$arg10"})
		if got := [2]string{sources(c), sources(p.Params(fn))}; err != nil || got != want {
			t.Errorf("%s: %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestMarkerOperands(t *testing.T) {
	p, pc := visit(t, Options{})
	counter, _ := p.file.Lookup("counter")
	for operand, want := range map[string]string{
		"-4@%r9d":              "%r9:s32",
		"1@%sil":               "%si:u8",
		"%rbx":                 "%bx",
		"8@-0x18(%rbp)":        "-24(%bp):u64",
		"-2@$-5":               `\18446744073709551611:s16`,
		"-8@8 + counter(%rip)": fmt.Sprintf("%+d(%%ip):s64", counter.Addr+8-pc),
		"8@nowhere(%rip)":      "?",
		"8@16(%rip)":           "?",
		"8@%fs:counter@tpoff":  "?",
		"4@(%eax)":             "?",
		"16@%xmm0":             "?",
		"8@counter-head(%rip)": "?",
	} {
		c, _, err := p.Marker(objfile.Marker{Addr: pc, Args: operand}, nil)
		if got := sources(c); err != nil || got != "arg1="+want {
			t.Errorf("%s: %s (%v), want %s", operand, got, err, want)
		}
	}
}

func FuzzMarker(f *testing.F) {
	p, pc := visit(f, Options{})
	f.Add("-4@(%rdi,%rsi,4) -4@8+counter(%rip) -4@$-5 8f@%rax 1@%ah", "s=arg1:string")
	f.Add("8@head(,%rax,8) 8@%rdi", "+8(arg2):b3@2/8")
	f.Fuzz(func(t *testing.T, operands, expr string) {
		for _, exprs := range [][]string{nil, {expr}} {
			c, _, _ := p.Marker(objfile.Marker{Addr: pc, Args: operands}, exprs)
			checkLimits(t, c)
		}
	})
}

func FuzzExpression(f *testing.F) {
	p, pc := visit(f, Options{})
	for _, s := range []string{"n=p->next->slots[1]:x64", "&head.in", "+8(-0x10(%sp)):u8[4]", "@counter", "$vars", `\5`, "$retval", "@+0x10"} {
		f.Add(s, uint8(0))
	}
	f.Fuzz(func(t *testing.T, expr string, at uint8) {
		c, names, _ := p.At(pc, Point(at%3), []string{expr, expr})
		checkLimits(t, c)
		for i, name := range names {
			if !identifier.MatchString(name) || len(name) > maxFieldName || slices.Contains(names[:i], name) {
				t.Fatalf("names %q", names)
			}
		}
	})
}

func FuzzMangled(f *testing.F) {
	for _, s := range []string{"_ZNK3Box3getEi", "_ZN3BoxC2ERKi", "_Z1fIJilEEvDpT_", "_Z1fPKcz"} {
		f.Add(s)
	}
	p, pc := visit(f, Options{})
	f.Fuzz(func(t *testing.T, symbol string) {
		fn := *p.file.FuncAt(pc)
		fn.Symbol = symbol
		if sig := p.mangledSignature(&fn); sig != nil {
			checkLimits(t, p.fit(tracefs.Limits.Params, sig.nodes))
		}
	})
}
