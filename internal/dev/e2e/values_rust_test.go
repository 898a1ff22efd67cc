package e2e_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var rustCount = flag.Int("rust-signatures", 40, "how many functions TestValuesOfRandomRustSignatures generates")

func TestValuesOfRandomRustSignatures(t *testing.T) {
	prelude, err := os.ReadFile(testenv.Testdata("values/rusttruth/prelude.rs"))
	check(t, err)
	source := string(prelude) + generateRust(*signatureSeed, signatureCount(*rustCount))
	for _, level := range []string{"0", "3"} {
		t.Run("opt-level="+level, func(t *testing.T) {
			flags := append([]string{"-g", "--edition=2021", "-Copt-level=" + level}, strings.Fields(*signatureFlags)...)
			program := buildGenerated(t, "rustc", "signatures.rs", source, flags...)
			onBothEngines(t, func(t *testing.T) { checkTruth(t, program, "-f", "signatures::f[0-9]*").require(95) })
		})
	}
}

// generateRust returns the functions f0, f1 and so on, and a main that calls each once.
func generateRust(seed uint64, count int) string {
	g := &rustGenerator{Rand: rand.New(rand.NewPCG(seed, 0))}
	var functions, calls strings.Builder
	for i := range count {
		functions.WriteString(g.function(fmt.Sprint("f", i)))
		fmt.Fprintf(&calls, "    call_f%d();\n", i)
	}
	return g.declarations.String() + functions.String() + "fn main() {\n" + calls.String() + "}\n"
}

func hidden(expression string) string { return "hide(" + expression + ")" }

func asItIs(expression string) string { return expression }

// rustCall is a function in the making, and the code that calls it.
type rustCall struct {
	name         string
	params, args []string
	body, before string
}

// function returns a function with a random signature, and another that calls it and prints the truth.
func (g *rustGenerator) function(name string) string {
	// The number makes the function's code differ from all others, so that it is not merged with one.
	c := &rustCall{name: name, body: fmt.Sprintf("let mut sum = %su64; ", name[1:])}
	for i := range []int{0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7}[g.IntN(11)] {
		g.param(c, fmt.Sprint("a", i))
	}
	c.body += "sink(sum); "
	result := g.anyType([]int{0, 1, 1, 1, 2, 2, 3}[g.IntN(7)])
	expected := g.result(c, result)

	// The optimiser may rewrite the signature of a function unless it is called through a pointer.
	callee, convention := name, ""
	if g.IntN(12) == 0 {
		convention = `extern "C" `
	}
	if g.IntN(4) == 0 {
		callee = fmt.Sprintf("hide(%s as %sfn(%s) -> %s)", name, convention, strings.Repeat("_, ", len(c.args)), result.name)
	}
	call := fmt.Sprintf("let r = %s(%s); ", callee, strings.Join(c.args, ", "))
	if use := g.IntN(10); use < 2 {
		call += []string{"", "sink(r.part()); "}[use] + fmt.Sprintf(`say("unused", %q, "ret", (%s).json());`, name, expected)
	} else {
		call += fmt.Sprintf(`say("used", %q, "ret", r.json());`, name)
	}
	return fmt.Sprintf("#[inline(never)] %sfn %s(%s) -> %s { %s }\n#[inline(never)] fn call_%[2]s() { %[6]s%[7]s }\n",
		convention, name, strings.Join(c.params, ", "), result.name, c.body, c.before, call)
}

// result ends a function's body, and returns an expression for what it returns.
func (g *rustGenerator) result(c *rustCall, t rustType) string {
	value := t.value(hidden)
	switch g.IntN(12) {
	case 0, 1, 2:
		c.body += hidden(value)
	case 3, 4: // often a tail call
		fmt.Fprintf(&g.declarations, "#[inline(never)] fn make_%s() -> %s { %s }\n", c.name, t.name, hidden(value))
		c.body += "make_" + c.name + "()"
	case 5:
		c.add("back", t, hidden(value), "used")
		c.body += "back"
	case 6: // the optimiser knows the tags
		c.body += value
	default:
		c.body += fmt.Sprintf("match hide(2) { 0 => %s, 1 => %s, _ => %s }", t.value(hidden), hidden(t.value(asItIs)), value)
	}
	return value
}

// add adds a parameter. The truth about an "unused" one is checked, but it need not be shown.
func (c *rustCall) add(name string, t rustType, value, kind string) {
	c.params, c.args = append(c.params, "mut "+name+": "+t.name), append(c.args, name)
	if !strings.HasPrefix(value, "hide(") && !strings.Contains(value, "leak(") {
		c.args[len(c.args)-1] = value // the optimiser sees a constant
	}
	c.before += fmt.Sprintf(`let %s: %s = %s; say(%q, %q, "args", object(&[(%[1]q, &%[1]s)])); `, name, t.name, value, kind, c.name)
}

// param adds a parameter of a random type, which the function uses in a random way.
func (g *rustGenerator) param(c *rustCall, name string) {
	t := g.anyType([]int{0, 0, 1, 1, 1, 2, 2}[g.IntN(7)])
	if t.isStruct && g.IntN(3) == 0 {
		t = wrap("&'static %s", "leak(%s)", t)
	}
	kind := "used"
	switch g.IntN(14) {
	case 0:
		kind = "unused"
	case 8:
		kind = "unused"
		c.body += fmt.Sprintf("sum = mix(sum, %s.part()); ", name)
	case 1:
		c.body += fmt.Sprintf("if hide(true) { %s = %s; } look(&%[1]s); ", name, t.value(hidden))
	case 2:
		kind = "unused"
		c.body += fmt.Sprintf("%s = %s; look(&%[1]s); ", name, t.value(asItIs))
	case 3, 4:
		c.body += fmt.Sprintf("consume(%s); ", name)
	case 5, 6, 7:
		c.body += fmt.Sprintf("look(&%s); ", name)
	default:
		c.body += fmt.Sprintf("sum = mix(sum, %s.fold()); ", name)
	}
	value := t.value(asItIs)
	if g.IntN(25) > 0 {
		value = hidden(value)
	}
	c.add(name, t, value, kind)
}

// onRustBuilds compiles a fixture at both levels, and runs a test of each program on both engines.
func onRustBuilds(t *testing.T, source string, test func(t *testing.T, program string)) {
	for _, level := range []string{"0", "3"} {
		t.Run("opt-level="+level, func(t *testing.T) {
			program := testenv.Build(t, "rustc", source, "-g", "--edition=2021", "-Copt-level="+level)
			onBothEngines(t, func(t *testing.T) { test(t, program) })
		})
	}
}

const rustGlob = "*::t_*[a-z]"

func TestValuesOfRustTypes(t *testing.T) {
	const source = "values/rusttypes/types.rs"
	onRustBuilds(t, source, func(t *testing.T, program string) { checkPromises(t, program, source, "-f", rustGlob) })
}

func TestValuesOfRustWithBadPointers(t *testing.T) {
	around := map[string]string{"t_error": "Err(%s)", "t_tuple": "(1, %s)", "t_item": "[%s]"}
	onRustBuilds(t, "values/rusttypes/pointers.rs", func(t *testing.T, program string) {
		unmapped := "PTR<unreadable>"
		if !patched(t) {
			unmapped = "PTR<empty or unreadable>"
		}
		var want []string
		for _, bad := range []string{"NULL", "0x8<unreadable>", "PTR<unreadable>", "PTR<unreadable>", unmapped, unmapped} {
			for name := range strings.FieldsSeq("t_string t_numbers t_bytes t_strings t_slice t_reference t_box t_boxed_text t_rc t_arc t_error t_tuple t_item") {
				shown := fmt.Sprintf(cmp.Or(around[name], "%s"), bad)
				want = append(want, "pointers::main::"+name+" v="+shown, "pointers::main::"+name+"__return ret="+shown)
			}
		}
		sameValues(t, listedValues(t, recordUnharmed(t, []string{"-f", rustGlob}, program).Path), want)
	})
}

// A patch keeps the addresses of 32 results for each thread. A call whose address it has lost must not show another's.
func TestValuesOfRustBehindHiddenPointers(t *testing.T) {
	usePatches(t)
	program := testenv.Build(t, "rustc", "values/rusttypes/hidden.rs", "-g", "--edition=2021", "-Copt-level=3")
	results := func(flags ...string) (lines []string) {
		for _, line := range listedValues(t, recordUnharmed(t, flags, program).Path) {
			if name, result, ok := strings.Cut(line, "__return ret="); ok {
				lines = append(lines, strings.TrimPrefix(name, "hidden::")+" "+result)
			}
		}
		return lines
	}
	var want []string
	for depth := range 51 {
		if want = append(want, fmt.Sprintf("t_nest [%d]", depth)); depth > 0 && depth < 20 {
			want[depth] = "t_nest ?"
		}
	}
	want = append(want, `t_name "name 2"`, `t_same "name 2"`, `t_away "other 3"`, `t_name "name 4"`, "t_part ?")
	sameValues(t, results("-f", rustGlob), want)
	sameValues(t, results("-e", "t_name=hidden::t_name%return"), []string{"t_name ?", "t_name ?"}) // it has no site at the entry
}
