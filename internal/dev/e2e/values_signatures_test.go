package e2e_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var (
	signatureSeed  = flag.Uint64("signature-seed", 1, "the seed of the tests of random signatures")
	signatureFlags = flag.String("signature-flags", "", "more compiler flags for the tests of random signatures")
)

// tally counts the numbers and strings that a recording should show, but for those that the program never uses.
type tally struct {
	t              *testing.T
	others, floats share
}

type share struct{ shown, total int }

// compare fails the test if got is neither want nor unknown.
func (c *tally) compare(where string, got, want any, counts bool) {
	right, kind := got == nil, &c.others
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
		right, kind = right || err == nil && f == float64(want), &c.floats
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
	if kind.total++; got != nil {
		kind.shown++
	} else if testing.Verbose() && (kind == &c.others || patched(c.t)) {
		c.t.Logf("not shown: %s", where)
	}
}

func TestValuesOfRandomSignatures(t *testing.T) {
	perLanguage := min(signatureCount(200), 650) // four in five are not static
	for _, compilers := range [][2]string{{"gcc", "g++"}, {"clang", "clang++"}} {
		for _, level := range []string{"-O0", "-O2"} {
			t.Run(compilers[0]+level, func(t *testing.T) {
				programs := map[string][]genFunc{}
				for i, compiler := range compilers {
					program, funcs := buildSignatures(t, compiler, dialect{cxx: i == 1}, perLanguage, level)
					programs[program] = funcs
				}
				onBothEngines(t, func(t *testing.T) {
					global, static := &tally{t: t}, &tally{t: t}
					for program, funcs := range programs {
						checkSignatures(program, funcs, global, static)
					}
					global.require("global", 99)
					// An optimiser splits and drops their parameters, and describes only some of the parts.
					static.require("static", map[string]float64{"-O0": 99, "-O2": 80}[level])
				})
			})
		}
	}
}

func buildSignatures(t *testing.T, compiler string, d dialect, count int, flags ...string) (program string, funcs []genFunc) {
	seed, extension := 2**signatureSeed, ".c"
	if d.cxx {
		seed, extension = seed+1, ".cc"
	}
	source, funcs := generateSignatures(seed, d, count)
	flags = slices.Concat([]string{"-g", "-w", "-Wno-psabi"}, flags, strings.Fields(*signatureFlags))
	return buildGenerated(t, compiler, "signatures"+extension, source, flags...), funcs
}

func (c *tally) require(kind string, percent float64) {
	c.others.require(c.t, "values of "+kind, percent)
	if patched(c.t) {
		c.floats.require(c.t, "floats of "+kind, percent-2) // a long double result is not shown
	}
}

func (s share) require(t *testing.T, what string, percent float64) {
	shown := 100 * float64(s.shown) / float64(max(s.total, 1))
	if t.Logf("%s functions: %d of %d shown: %.2f%%", what, s.shown, s.total, shown); shown < percent {
		t.Errorf("%s functions: fewer than %v%% are shown", what, percent)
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
		// The values of a function that has no room for a patch count as not shown.
		if !called && !r.lacksRoom(f.name) || len(call.Args) > len(f.args) {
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
