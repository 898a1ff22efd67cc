package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// This file makes up Rust types, and expressions for their values.

type rustType struct {
	name string
	// value returns an expression. It passes each number and text in it through leaf.
	value func(leaf func(string) string) string
	// isStruct marks the types to which a reference shows as an address.
	isStruct bool
}

type rustGenerator struct {
	*rand.Rand
	declarations strings.Builder
	declared     int
}

func (g *rustGenerator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *rustGenerator) integer(name string, bits int) rustType {
	return rustType{name: name, value: func(leaf func(string) string) string {
		n := []uint64{0, 1, 1<<64 - 1, g.Uint64(), g.Uint64(), g.Uint64()}[g.IntN(6)]
		if bits == 128 {
			return leaf(fmt.Sprintf("(%#x%016xu128 as %s)", n, g.Uint64(), name))
		}
		return leaf(fmt.Sprintf("(%du64 as %s)", n, name))
	}}
}

func (g *rustGenerator) literal(name, format string, text func() any) rustType {
	return rustType{name: name, value: func(leaf func(string) string) string { return leaf(fmt.Sprintf(format, text())) }}
}

func (g *rustGenerator) number() rustType {
	quarters := func() any { return float64(g.IntN(4001)-2000) / 4 }
	switch g.IntN(20) {
	case 0, 1:
		return g.literal("bool", "%v", func() any { return g.IntN(2) == 0 })
	case 2:
		return g.literal("f32", "(%vf32)", quarters)
	case 3, 4:
		return g.literal("f64", "(%vf64)", quarters)
	case 5:
		return g.literal("char", "'%s'", func() any { return g.oneOf("a", "é", "€", "🦀") })
	case 6:
		return g.integer(g.oneOf("u128", "i128"), 128)
	case 7:
		return g.literal("NonZeroU32", "NonZeroU32::new(%d).unwrap()", func() any { return 1 + g.IntN(1<<30) })
	case 8:
		return g.plainEnum()
	}
	return g.integer(g.oneOf("u8", "i8", "u16", "i16", "u32", "i32", "u32", "i32", "u64", "i64", "usize"), 64)
}

func (g *rustGenerator) text() rustType {
	word := func() any { return strings.Repeat(g.oneOf("ab", "Z", "xyz ", "é"), g.IntN(8)) }
	switch g.IntN(7) {
	case 0:
		return g.literal("Box<str>", "Box::<str>::from(%q)", word)
	case 1, 2, 3:
		return g.literal("String", "String::from(%q)", word)
	}
	return g.literal("&'static str", "%q", word)
}

// wrap returns a type whose name and values are those of its parts, put into formats.
func wrap(name, value string, parts ...rustType) rustType {
	var names []any
	for _, part := range parts {
		names = append(names, part.name)
	}
	return rustType{name: fmt.Sprintf(name, names...), value: func(leaf func(string) string) string {
		var values []any
		for _, part := range parts {
			values = append(values, part.value(leaf))
		}
		return fmt.Sprintf(value, values...)
	}}
}

// either returns a type whose values are those of any of some others.
func (g *rustGenerator) either(name string, cases ...rustType) rustType {
	return rustType{name: name, value: func(leaf func(string) string) string { return cases[g.IntN(len(cases))].value(leaf) }}
}

func (g *rustGenerator) sequence(item rustType) rustType {
	if item.name == "u8" { // these show as text
		item = g.literal("u8", "%du8", func() any { return g.IntN(128) })
	}
	vector := rustType{name: item.name, value: func(leaf func(string) string) string {
		items := make([]string, g.IntN(4))
		for i := range items {
			items[i] = item.value(leaf)
		}
		return fmt.Sprintf("Vec::<%s>::from([%s])", item.name, strings.Join(items, ", "))
	}}
	if g.IntN(3) == 0 {
		return wrap("&'static [%s]", "(&leak(%s)[..])", vector)
	}
	return wrap("Vec<%s>", "%s", vector)
}

func (g *rustGenerator) anyType(depth int) rustType {
	if depth == 0 {
		if g.IntN(5) == 0 {
			return g.text()
		}
		return g.number()
	}
	part := func() rustType { return g.anyType(g.IntN(depth)) }
	switch g.IntN(16) {
	case 0, 1, 2:
		some := wrap("Option<%s>", "Some(%s)", part())
		return g.either(some.name, some, some, wrap("", "None::<"+strings.TrimPrefix(some.name, "Option<")))
	case 3, 4, 5:
		return g.resultType(part(), part())
	case 6, 7:
		return g.enum(part)
	case 8, 9, 10:
		return g.structure(part)
	case 11, 12:
		return g.sequence(part())
	case 13:
		return []rustType{wrap("(%s, %s)", "(%s, %s)", part(), part()), wrap("(%s, %s, %s)", "(%s, %s, %s)", part(), part(), part())}[g.IntN(2)]
	case 14:
		item := part()
		return wrap("[%[1]s; 2]", "[%s, %s]", item, item)
	}
	target := part()
	if pointer := g.oneOf("&", "&", "Box", "Box", "Rc", "Arc"); target.isStruct || strings.HasPrefix(target.name, "[") {
		return target
	} else if pointer != "&" {
		return wrap(pointer+"<%s>", pointer+"::new(%s)", target)
	}
	return wrap("&'static %s", "leak(%s)", target)
}

func (g *rustGenerator) resultType(ok, err rustType) rustType {
	switch g.IntN(8) {
	case 0:
		return wrap("Result<%s, Infallible>", "Ok::<"+ok.name+", Infallible>(%s)", ok)
	case 1, 2:
		ok = wrap("()", "()")
	}
	both := fmt.Sprintf("<%s, %s>", ok.name, err.name)
	return g.either("Result"+both, wrap("%s", "Ok::"+both+"(%s)", ok), wrap("%s", "Err::"+both+"(%s)", err))
}

func (g *rustGenerator) newName(prefix string) string {
	g.declared++
	return fmt.Sprint(prefix, g.declared)
}

func (g *rustGenerator) plainEnum() rustType {
	name, cases := g.newName("P"), []string{"A", "B", "C", "D"}[:2+g.IntN(3)]
	fmt.Fprintf(&g.declarations, "#[derive(Debug, Clone, Copy)] enum %s { %s }\ntruth!([] %[1]s, v, format!(\"\\\"{:?}\\\"\", v), *v as u64);\n",
		name, strings.Join(cases, ", "))
	return g.literal(name, name+"::%s", func() any { return g.oneOf(cases...) })
}

// rustFields is the fields of a struct or a variant, as its declaration, its patterns and its Truth need them.
type rustFields struct {
	declaration, pattern, json, fold string
	values                           rustType
}

func fieldsOf(constructor string, count int, named bool, part func() rustType) rustFields {
	var types []rustType
	var declared, names, formats, json []string
	f := rustFields{fold: fmt.Sprint(constructor[len(constructor)-1])}
	for i := range count {
		name, label := fmt.Sprint("m", i), ""
		if json = append(json, name); named {
			label, json[i] = name+": ", fmt.Sprintf("(%q, %[1]s)", name)
		}
		types, names = append(types, part()), append(names, name)
		declared, formats = append(declared, label+types[i].name), append(formats, label+"%s")
		f.fold = fmt.Sprintf("mix(%s, %s.fold())", f.fold, name)
	}
	around, all := "(%s)", strings.Join(json, ", ")
	switch f.json = "tuple(&[" + all + "])"; {
	case count == 0:
		around = "%s"
	case named:
		around, f.json = " { %s }", "object(&["+all+"])"
	case count == 1:
		f.json = "m0.json()"
	}
	enclose := func(parts []string) string { return fmt.Sprintf(around, strings.Join(parts, ", ")) }
	f.declaration, f.pattern = enclose(declared), constructor+enclose(names)
	f.values = wrap("", constructor+enclose(formats), types...)
	return f
}

func (g *rustGenerator) structure(part func() rustType) rustType {
	name := g.newName("S")
	count := []int{1, 2, 2, 2, 3, 3, 4, 5}[g.IntN(8)]
	f := fieldsOf(name, count, true, part)
	fmt.Fprintf(&g.declarations, "%sstruct %s%s\ntruth!([] %[2]s, v, { let %[4]s = v; %[5]s }, { let %[4]s = v; %[6]s },\n"+
		"    fn json_of_reference(&self) -> String { format!(\"\\\"{:p}\\\"\", self) },\n"+
		"    #[inline(always)] fn part(&self) -> u64 { self.m%[7]d.part() });\n",
		g.oneOf("", "", "", "#[repr(C)] "), name, f.declaration, f.pattern, f.json, f.fold, g.IntN(count))
	return rustType{name: name, value: f.values.value, isStruct: true}
}

func (g *rustGenerator) enum(part func() rustType) rustType {
	name, repr := g.newName("E"), g.oneOf("", "", "", "", "", "u8", "i8", "i32", "i64")
	var declared, json, fold string
	var cases []rustType
	if repr == "" && g.IntN(5) == 0 {
		declared, json, fold = "Never(Infallible), ", "_ => panic!(), ", "_ => 0, "
	}
	count := 2 + g.IntN(3)
	withData := g.IntN(count)
	for i := range count {
		tag, size := fmt.Sprint("V", i), g.IntN(3)
		if i == withData {
			size = max(size, 1)
		}
		f := fieldsOf(name+"::"+tag, size, g.IntN(3) == 0, part)
		if declared += tag + f.declaration; strings.HasPrefix(repr, "i") {
			declared += fmt.Sprint(" = ", (i-2)*map[string]int{"i8": 50, "i32": 200, "i64": 3 << 30}[repr])
		}
		if f.json = fmt.Sprintf("tagged(%q, %s)", tag, f.json); size == 0 {
			f.json = fmt.Sprintf("bare(%q)", tag)
		}
		declared, json, fold = declared+", ", f.pattern+" => "+f.json+", "+json, f.pattern+" => "+f.fold+", "+fold
		cases = append(cases, f.values)
	}
	if repr != "" {
		repr = "#[repr(" + repr + ")] "
	}
	fmt.Fprintf(&g.declarations, "%senum %s { %s}\ntruth!([] %[2]s, v, match v { %[4]s}, match v { %[5]s});\n", repr, name, declared, json, fold)
	return g.either(name, cases...)
}
