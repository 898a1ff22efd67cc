package e2e_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var unusualCount = flag.Int("signature-count", 60, "how many functions each program of TestValuesOfUnusualRandomSignatures has")

// addUnusualScalars adds the numbers whose bits or whose passing are easily mistaken.
func (g *generator) addUnusualScalars() {
	if !g.unusual {
		return
	}
	add := func(name, definition, source string, want any, leaves ...string) {
		fmt.Fprintf(&g.decls, "typedef %s %s;\n", definition, name)
		g.odd = append(g.odd, &genType{name: name, leaves: leaves, sample: func() (string, any) { return source, want }})
	}
	pair := map[string]any{"re": genFloat(1.5), "im": genFloat(-2.25)}
	add("complex32", "_Complex float", "(1.5f - 2.25fj)", pair, " == 0~")
	add("complex64", "_Complex double", "(1.5 - 2.25j)", pair, " == 0~")
	add("gaussian", "_Complex int", "(3 + 4j)", map[string]any{"re": genInteger("3"), "im": genInteger("4")}, " == 0~")
	add("quad", "__float128", "2.5", genFloat(2.5), "~")
	add("longer", "long double", "-7.25", genFloat(-7.25), "~")
	add("lanes", "int __attribute__((vector_size(8)))", "{5, -6}", []any{genInteger("5"), genInteger("-6")}, "[0]", "[1]")
	g.odd = append(g.odd, g.integer("__int128", 128, true))
	switch {
	case g.clang:
		add("bits17", "_BitInt(17)", "-5", genInteger("-5"), "")
		add("bits40", "_BitInt(40)", "-7", genInteger("-7"), "")
	case !g.cxx:
		add("decimal", "_Decimal64", "1.5dd", genFloat(1.5), "")
	}
}

// addConstrainedClasses adds classes that are trivial or not by a constraint, which DWARF does not show.
func (g *generator) addConstrainedClasses() {
	if !g.unusual || !g.cxx || g.clang {
		return
	}
	g.decls.WriteString(`template <class T, bool B> struct box { T v; ~box() requires B { sink = 0; } ~box() = default; };` + "\n")
	for i := range 24 {
		item, name := g.pick(g.ints), fmt.Sprint("class_box", i)
		fmt.Fprintf(&g.decls, "typedef box<%s, %v> %s;\n", item.name, i%2 == 0, name)
		g.structs = append(g.structs, &genType{name: name, leaves: []string{".v"}, sample: func() (string, any) {
			source, want := item.sample()
			return "{" + source + "}", map[string]any{"v": want}
		}})
	}
}

// oldStyleHead returns the head of a definition in the style of K&R. Half of them get a prototype first.
func (g *generator) oldStyleHead(result, name string, params []string) string {
	var names, promoted []string
	declarations := ""
	for i, param := range params {
		names, declarations = append(names, fmt.Sprint("p", i)), declarations+" "+param+";"
		if rest, ok := strings.CutPrefix(param, "float "); ok {
			param = "double " + rest
		}
		promoted = append(promoted, param)
	}
	if g.IntN(2) == 0 {
		fmt.Fprintf(&g.code, "%s %s(%s);\n", result, name, strings.Join(promoted, ", "))
	}
	return fmt.Sprintf("NOINLINE %s %s(%s)%s", result, name, strings.Join(names, ", "), declarations)
}

// The compilers' options change the ABI or the layout of functions, mostly with no trace in the debug data.
func TestValuesOfUnusualRandomSignatures(t *testing.T) {
	for _, command := range []string{
		"gcc -O0",
		"gcc -O2 -fshort-enums",
		"gcc -O2 -fpcc-struct-return -mlong-double-128",
		"gcc -O0 -fpcc-struct-return -gno-record-gcc-switches",
		"g++ -O2 -std=gnu++20",
		"clang -O0 -mlong-double-64",
		"clang -O2 -fpatchable-function-entry=5 -fbasic-block-sections=all",
	} {
		t.Run(command, func(t *testing.T) {
			usePatches(t)
			words := strings.Fields(command)
			d := dialect{cxx: strings.HasSuffix(words[0], "++"), clang: strings.HasPrefix(words[0], "clang"), unusual: true}
			program, funcs := buildSignatures(t, words[0], d, *unusualCount, words[1:]...)
			all := &tally{t: t}
			checkSignatures(program, funcs, all, all)
			all.others.require(t, "values of all", 50)
		})
	}
}

// The generated signatures allow any value to be unknown. These must be shown.
func TestValuesOfUnusualBuilds(t *testing.T) {
	for _, c := range []struct{ compiler, source, flags string }{
		{"gcc", "values/orders/orders.c", "-O0"},
		{"gcc", "values/orders/orders.c", "-O2 -fpcc-struct-return -gno-record-gcc-switches"},
		{"g++", "values/constrained/constrained.cc", "-O2 -std=c++20 -fopenmp"},
		{"clang", "values/parts/parts.c", "-O2 -fbasic-block-sections=all"},
		{"clang", "values/parts/parts.c", "-O2 -fpatchable-function-entry=5"},
	} {
		t.Run(c.compiler+" "+c.flags, func(t *testing.T) {
			usePatches(t)
			checkPromises(t, testenv.Build(t, c.compiler, c.source, strings.Fields("-g "+c.flags)...), c.source, "-f", "t_*")
		})
	}
}
