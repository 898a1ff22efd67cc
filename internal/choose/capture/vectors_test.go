package capture

import (
	"testing"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func openWithVectors(t testing.TB, path string) *Planner {
	t.Helper()
	p := open(t, path, Options{})
	p.opts.Limits.Vectors, p.opts.Limits.Check = true, func(fetch.Arg) error { return nil }
	return p
}

func TestFloatsInChangedSignatures(t *testing.T) {
	for _, c := range []struct{ compiler, level, function, params, result string }{
		{"gcc", "-O3", "drops", "unused=? kept=%xmm0", "ret=%xmm0"},
		{"clang", "-O3", "drops", "unused=? kept=%xmm0", "ret=%xmm0"},
		{"gcc", "-O3", "promoted", "p=? x=%xmm1", "ret=%xmm0"},
		{"clang", "-O3", "promoted", "p=? x=%xmm1", "ret=%xmm0"},
		{"gcc", "-O3", "spares", "x=%xmm0", "ret=?"},
		{"clang", "-O3", "spares", "x=%xmm0", "ret=?"},
		{"gcc", "-O3", "ignores", "unused=%xmm0 kept=%xmm1", ""},
		{"clang", "-O3", "ignores", "unused=? kept=%xmm1", ""},
		{"clang", "-O3", "zeroes", "unused=? n=%di", ""},
		{"gcc", "-O0", "old", "f=? d=%xmm1", ""},
		{"gcc", "-O3", "old", "f=? d=%xmm1", ""},
		{"gcc", "-O0", "windows", "n=%cx x=%xmm1", ""},
		{"gcc", "-O3", "windows", "n=%cx x=%xmm1", ""},
		{"clang", "-O3", "windows", "n=%cx x=%xmm1", ""},
		{"gcc", "-O3", "windows_result", "", "ret=?"},
		{"gcc", "-O0", "windows_result", "", "ret=?"},
		{"clang", "-O3", "windows_result", "", "ret=?"},
	} {
		p := openWithVectors(t, testenv.Build(t, c.compiler, "values/floatclones/clones.c", "-g", "-w", c.level))
		fn := function(t, p, c.function)
		if params, result := sources(p.Params(fn)), sources(p.Results(fn)); params != c.params || result != c.result {
			t.Errorf("%s %s, %s: %q and %q, want %q and %q", c.compiler, c.level, fn.Symbol, params, result, c.params, c.result)
		}
	}
}

// gcc's own location lists judge the rules for XMM registers, complex numbers and long double.
func TestABIAgreesWithLibm(t *testing.T) {
	p := openWithVectors(t, "/lib/x86_64-linux-gnu/libm.so.6").withVectors()
	if !p.info.Available() {
		testenv.Missing(t, "libc6-dbg is not installed")
	}
	judged := 0
	for _, fn := range p.file.Funcs() {
		d := p.describe(fn)
		if d == nil || cloned(fn, d) {
			continue
		}
		located := p.locate(d, d.Params)
		for i, s := range p.sysvParams(d, d.Params, classify(d.Result)) {
			if len(located[i]) > 0 && located[i][0].kind == ofVector {
				judged++
			}
			if hasFloats(d.Params[i].Type) && contradicts(located[i], s.origins) {
				t.Errorf("%s: %s is at %v, not %v", fn.Symbol, d.Params[i].Name, located[i], s.origins)
			}
		}
	}
	if judged < 300 {
		t.Errorf("only %d parameters were judged", judged)
	}
}
