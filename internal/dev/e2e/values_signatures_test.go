package e2e_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var (
	signatureSeed  = flag.Uint64("signature-seed", 1, "the seed of TestValuesOfRandomSignatures")
	signatureFlags = flag.String("signature-flags", "", "more compiler flags for TestValuesOfRandomSignatures")
)

// tally counts the numbers and strings that a recording should show, but for
// floating-point ones and those that the program never uses.
type tally struct {
	t            *testing.T
	shown, total int
}

// compare fails the test if got is neither want nor unknown.
func (c *tally) compare(where string, got, want any, counts bool) {
	right := got == nil
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for name, field := range want {
			c.compare(where+"."+name, fields[name], field, counts)
		}
		right, counts = right || ok, false
	case []any:
		items, _ := got.([]any)
		right = right || len(items) == len(want)
		for i, item := range want {
			c.compare(fmt.Sprintf("%s[%d]", where, i), append(items, make([]any, len(want))...)[i], item, counts)
		}
		counts = false
	case genFloat:
		n, _ := got.(json.Number)
		f, err := n.Float64()
		right, counts = right || err == nil && f == float64(want), false
	case genInteger:
		right = right || got == json.Number(want)
	case genFunction:
		s, _ := got.(string)
		right = right || strings.HasPrefix(s, "0x") && strings.HasSuffix(s, "<"+string(want)+">")
	default:
		right = right || got == want
	}
	if !right {
		c.t.Errorf("%s = %v, want %v", where, got, want)
	}
	if !counts {
		return
	}
	if c.total++; got != nil {
		c.shown++
	} else if testing.Verbose() {
		c.t.Logf("not shown: %s", where)
	}
}

func TestValuesOfRandomSignatures(t *testing.T) {
	const perLanguage = 650 // four in five are not static
	for _, compilers := range [][2]string{{"gcc", "g++"}, {"clang", "clang++"}} {
		for _, level := range []string{"-O0", "-O2"} {
			t.Run(compilers[0]+level, func(t *testing.T) {
				testenv.Kernel(t)
				global, static := &tally{t: t}, &tally{t: t}
				for i, extension := range []string{".c", ".cc"} {
					source, funcs := generateSignatures(2**signatureSeed+uint64(i), i == 1, perLanguage)
					path := filepath.Join(testenv.CacheDir(t), fmt.Sprint("signatures", *signatureSeed, extension), "signatures"+extension)
					if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
						t.Fatal(err)
					}
					if err := os.WriteFile(path, []byte(source), 0o644); err != nil {
						t.Fatal(err)
					}
					flags := append([]string{"-g", "-w", "-Wno-psabi", level}, strings.Fields(*signatureFlags)...)
					checkSignatures(testenv.Build(t, compilers[i], path, flags...), funcs, global, static)
				}
				global.require("global", 99)
				// An optimiser splits and drops their parameters, and describes only some of the parts.
				static.require("static", map[string]float64{"-O0": 99, "-O2": 80}[level])
			})
		}
	}
}

func (c *tally) require(kind string, percent float64) {
	shown := 100 * float64(c.shown) / float64(c.total)
	if c.t.Logf("%s functions: %d of %d values shown: %.2f%%", kind, c.shown, c.total, shown); shown < percent {
		c.t.Errorf("%s functions: fewer than %v%% are shown", kind, percent)
	}
}

func checkSignatures(program string, funcs []genFunc, global, static *tally) {
	c := global
	r := record(c.t, "--call-graph", "none", "--", program)
	if r.Status != 0 {
		c.t.Fatalf("status %d\n%s", r.Status, r.Stderr)
	}
	events := map[[2]string]traceEvent{}
	for _, e := range readEvents(c.t, r.Path) {
		name, _, _ := strings.Cut(e.Func, ".") // a clone counts as its original
		events[[2]string{e.Type, name}] = e
	}
	for _, f := range funcs {
		if c = global; f.static {
			c = static
		}
		call, called := events[[2]string{"call", f.name}]
		if !called || len(call.Args) > len(f.args) {
			c.t.Errorf("%s: called %v with %v", f.signature, called, call.Args)
			continue
		}
		for name, want := range f.args {
			c.compare(f.signature+": "+name, call.Args[name], want, !f.unused[name])
		}
		if ret := events[[2]string{"return", f.name}].Ret; f.ret != nil {
			c.compare(f.signature+": ret", ret, f.ret, !f.retUnused)
		} else if ret != nil {
			c.t.Errorf("%s returned %v", f.signature, ret)
		}
	}
}
