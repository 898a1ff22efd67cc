package e2e_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// genType is a type of a generated program.
type genType struct {
	name string // as a declaration writes it
	// sample returns an initializer, and what script --json should show for it.
	sample func() (source string, want any)
	// leaves lists the ways from a value of the type to each number in it.
	leaves []string
}

// What is expected besides strings, booleans, maps and slices.
type (
	genInteger  string
	genFloat    float64
	genFunction string
)

// genFunc is a generated function and its one call.
type genFunc struct {
	name, signature string
	args            map[string]any
	unused          map[string]bool // parameters that the body ignores, so that no caller need pass them
	ret             any
	retUnused       bool
	static          bool // so that the compiler may change its signature
}

// dialect is the language of a generated program.
type dialect struct {
	cxx, clang bool
	unusual    bool // it has the types and definitions of values_unusual_test.go
}

// generator writes a C or C++ program of functions with random signatures.
type generator struct {
	*rand.Rand
	dialect
	odd               []*genType
	decls, code, main strings.Builder
	ints, scalars     []*genType
	structs           []*genType
	funcs             []genFunc
}

const genPreamble = `#include <stdbool.h>
#define NOINLINE __attribute__((noinline))
volatile long sink;
volatile double float_sink;
enum color { RED, GREEN = 7, BLUE = -3 };
enum wide { NEAR = 1, FAR = 0x123456789a };
typedef const char *text;
typedef void *pointer;
typedef int (*callback)(int);
typedef long double extended;
int up(int x) { return x + 1; }
int down(int x) { return x - 1; }
`

func generateSignatures(seed uint64, d dialect, count int) (source string, funcs []genFunc) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), dialect: d}
	g.addScalars()
	g.addUnusualScalars()
	for i := range 120 {
		g.structs = append(g.structs, g.aggregate("s"+strconv.Itoa(i)))
	}
	g.addConstrainedClasses()
	for i := range count {
		g.function("f" + strconv.Itoa(i))
	}
	return genPreamble + g.decls.String() + g.code.String() + "int main(void) {\n" + g.main.String() + "return 0;\n}\n", g.funcs
}

func (g *generator) pick(types []*genType) *genType { return types[g.IntN(len(types))] }

func (g *generator) integer(name string, bits int, signed bool) *genType {
	return &genType{name: name, leaves: []string{""}, sample: func() (string, any) {
		high, low := g.Uint64(), g.Uint64()
		n := new(big.Int).SetUint64(high)
		n.Lsh(n, 64).Or(n, new(big.Int).SetUint64(low))
		source := fmt.Sprintf("(%s)((unsigned __int128)%#xul << 64 | %#xul)", name, high, low)
		modulus := new(big.Int).Lsh(big.NewInt(1), uint(bits))
		if n.Mod(n, modulus); signed && n.Bit(bits-1) == 1 {
			n.Sub(n, modulus)
		}
		if bits < 64 {
			source = n.String()
		}
		return source, genInteger(n.String())
	}}
}

func (g *generator) choice(name string, choices ...func() (string, any)) *genType {
	return &genType{name: name, leaves: []string{""}, sample: func() (string, any) { return choices[g.IntN(len(choices))]() }}
}

func (g *generator) addScalars() {
	is := func(source string, want any) func() (string, any) {
		return func() (string, any) { return source, want }
	}
	for i, name := range []string{"char", "short", "int", "long"} {
		g.ints = append(g.ints, g.integer(name, 8<<i, true), g.integer("unsigned "+name, 8<<i, false))
	}
	g.scalars = append(append(g.scalars, g.ints...), g.ints[4:]...)
	for _, name := range []string{"float", "double", "double"} {
		t := g.choice(name, func() (string, any) {
			f := float64(g.IntN(1<<16)-1<<15) / 8
			return fmt.Sprintf("%.3f", f), genFloat(f)
		})
		t.leaves = []string{"~"}
		g.scalars = append(g.scalars, t)
	}
	g.scalars = append(g.scalars,
		g.integer("signed char", 8, true),
		g.choice("bool", is("true", true), is("false", false)),
		g.choice("enum color", is("RED", "RED"), is("GREEN", "GREEN"), is("BLUE", "BLUE")),
		g.choice("enum wide", is("NEAR", "NEAR"), is("FAR", "FAR")),
		g.choice("callback", is("up", genFunction("up")), is("down", genFunction("down"))),
		g.choice("pointer", func() (string, any) {
			p := fmt.Sprintf("%#x", g.Uint64()>>17)
			return "(pointer)" + p, p
		}),
		g.choice("text", func() (string, any) {
			s := "t" + strconv.FormatUint(g.Uint64()>>g.IntN(64), 36)
			return strconv.Quote(s), s
		}))
}

// scalar returns a number's type; the wide ones are as rare as one in forty.
func (g *generator) scalar() *genType {
	if g.unusual && g.IntN(8) == 0 {
		return g.pick(g.odd)
	}
	switch g.IntN(80) {
	case 0:
		return g.integer("__int128", 128, true)
	case 1:
		return &genType{name: "extended", leaves: []string{"~"}, sample: func() (string, any) { return "2.5", genFloat(2.5) }}
	}
	return g.pick(g.scalars)
}

func (g *generator) array(item *genType, count int) *genType {
	t := &genType{sample: func() (string, any) {
		sources, wants := make([]string, count), make([]any, count)
		for i := range count {
			sources[i], wants[i] = item.sample()
		}
		return "{" + strings.Join(sources, ", ") + "}", wants
	}}
	for i := range count {
		for _, leaf := range item.leaves {
			t.leaves = append(t.leaves, fmt.Sprintf("[%d]%s", i, leaf))
		}
	}
	return t
}

func (g *generator) aggregate(name string) *genType {
	keyword, attribute, count := "struct", "", 1+g.IntN(4)
	switch g.IntN(16) {
	case 0:
		attribute = "__attribute__((packed))"
	case 1:
		attribute = "__attribute__((aligned(16)))"
	case 2:
		keyword = "union"
	case 3:
		count = g.IntN(2) * 7
	}
	reversed := g.unusual && !g.cxx && !g.clang && attribute == "" && count > 0 && g.IntN(4) == 0
	if reversed {
		attribute = `__attribute__((scalar_storage_order("big-endian")))`
	}
	var members []*genType
	var body strings.Builder
	t := &genType{name: keyword + " " + name}
	for i := range count {
		member, suffix := g.scalar(), ""
		typeName := member.name
		switch kind := g.IntN(12); {
		case reversed && i == 0: // gcc 12 marks only plain numbers, so without one nothing shows the order
			member = g.pick(g.ints[2:])
			typeName = member.name
		case reversed && slices.Contains([]string{"text", "callback", "extended", "longer"}, typeName): // gcc cannot reverse these
			return g.aggregate(name)
		case kind == 0 && len(g.structs) > 0 && keyword != "union" && attribute == "":
			if inner := g.pick(g.structs); len(inner.leaves) <= 4 && !strings.HasPrefix(inner.name, "c") {
				member, typeName = inner, inner.name
			}
		case kind == 1 && typeName != "char":
			n := 1 + g.IntN(3)
			member, suffix = g.array(member, n), fmt.Sprintf("[%d]", n)
		case kind <= 3:
			k := 2 + g.IntN(len(g.ints)-2)
			bits := 2 + g.IntN(8<<(k/2)-2)
			typeName, suffix = g.ints[k].name, fmt.Sprintf(" : %d", bits)
			member = g.integer(typeName, bits, k%2 == 0)
		}
		fmt.Fprintf(&body, " %s m%d%s;", typeName, i, suffix)
		if keyword == "union" && (i > 0 || typeName == "text") {
			if i == 0 { // a union's strings are not followed
				return g.aggregate(name)
			}
			continue
		}
		members = append(members, member)
		for _, leaf := range member.leaves {
			t.leaves = append(t.leaves, fmt.Sprintf(".m%d%s", i, leaf))
		}
	}
	if g.cxx && keyword == "struct" && g.IntN(8) == 0 {
		fmt.Fprintf(&body, " ~%s() { sink = 0; }", name) // passed by hidden reference
		t.name = "class_" + name
		defer fmt.Fprintf(&g.decls, "typedef %s class_%[1]s;\n", name)
	}
	fmt.Fprintf(&g.decls, "%s %s %s {%s };\n", keyword, attribute, name, &body)
	t.sample = func() (string, any) {
		sources, want := make([]string, len(members)), map[string]any{}
		for i, m := range members {
			sources[i], want["m"+strconv.Itoa(i)] = m.sample()
		}
		return "{" + strings.Join(sources, ", ") + "}", want
	}
	return t
}

func (g *generator) anyType() *genType {
	if g.IntN(4) == 0 {
		return g.pick(g.structs)
	}
	return g.scalar()
}

// global defines a variable with a random value that the compiler cannot assume.
func (g *generator) global(name string, t *genType) (literal string, want any) {
	literal, want = t.sample()
	fmt.Fprintf(&g.code, "%s %s = %s;\n", t.name, name, literal)
	return literal, want
}

func (g *generator) function(name string) {
	f := genFunc{name: name, args: map[string]any{}, unused: map[string]bool{}}
	var params, args []string
	oldStyle := g.unusual && !g.cxx && g.IntN(4) == 0
	var body strings.Builder
	for i := range g.IntN(11) {
		t, param, by := g.anyType(), "p"+strconv.Itoa(i), " "
		arg := name + param
		literal, want := g.global(arg, t)
		if scalar := literal[0] != '{'; scalar && !oldStyle && g.IntN(50) == 0 {
			arg = literal
		} else if scalar && g.cxx && t.name != "extended" && !slices.Contains(g.odd, t) && g.IntN(10) == 0 {
			by = " const &"
		}
		params, args, f.args[param] = append(params, t.name+by+param), append(args, arg), want
		// Whether a callee reads the copy of an object cannot be told if it calls helpers, as it does for unusual numbers.
		if f.unused[param] = g.IntN(25) == 0 && (!g.unusual || literal[0] != '{' && !slices.Contains(g.odd, t)); f.unused[param] {
			continue
		}
		for _, leaf := range t.leaves {
			if path, float := strings.CutSuffix(leaf, "~"); float {
				fmt.Fprintf(&body, " float_sink = %s%s;", param, path)
			} else if t.name == "__int128" {
				fmt.Fprintf(&body, " sink = (long)%s; sink = (long)(%[1]s >> 64);", param)
			} else {
				fmt.Fprintf(&body, " sink = (long)%s%s;", param, leaf)
			}
		}
	}
	if len(params) > 0 && !oldStyle && !strings.Contains(params[len(params)-1], "&") && g.IntN(20) == 0 {
		params, args = append(params, "..."), append(args, "1.5", "42")
	}

	result, keep := "void", ""
	fmt.Fprintf(&body, " sink = %s;", name[1:]) // so that no two functions are folded
	if g.IntN(5) > 0 {
		t := g.anyType()
		_, f.ret = g.global(name+"r", t)
		fmt.Fprintf(&body, " return %sr;", name)
		if result, f.retUnused = t.name, g.IntN(10) == 0; !f.retUnused {
			keep = name + "r = "
		}
	}
	declarator := fmt.Sprintf("%s(%s)", name, strings.Join(params, ", "))
	if len(params) == 0 {
		declarator = name + "(void)"
	}
	callee, prefix := name, ""
	switch kind := g.IntN(5); {
	case oldStyle:
		f.signature = g.oldStyleHead(result, name, params)
	case g.unusual && kind == 2:
		f.signature = fmt.Sprintf("NOINLINE __attribute__((ms_abi)) %s %s", result, declarator)
	case kind == 0:
		f.static = true
		f.signature = fmt.Sprintf("NOINLINE static %s %s", result, declarator)
	case kind == 1 && g.cxx:
		fmt.Fprintf(&g.code, "struct %sc { long m; %s %s; };\n", name, result, declarator)
		f.signature = fmt.Sprintf("NOINLINE %s %sc::%s", result, name, declarator)
		this := fmt.Sprintf("%#x", 8*g.Uint32())
		fmt.Fprintf(&g.code, "%sc *%[1]sthis = (%[1]sc *)%s;\n", name, this)
		prefix = " sink = (long)this;"
		f.name, f.args["this"], callee = name+"c::"+name, this, name+"this->"+name
	default:
		f.signature = fmt.Sprintf("NOINLINE %s %s", result, declarator)
	}
	fmt.Fprintf(&g.code, "%s {%s%s }\n", f.signature, prefix, &body)
	fmt.Fprintf(&g.code, "NOINLINE void call_%s(void) { %s%s(%s); sink = 0; }\n", name, keep, callee, strings.Join(args, ", "))
	fmt.Fprintf(&g.main, "call_%s();\n", name)
	g.funcs = append(g.funcs, f)
}
