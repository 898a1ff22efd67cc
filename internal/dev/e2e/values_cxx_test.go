package e2e_test

import (
	"fmt"
	"strings"
	"testing"
)

func (w *sourceWriter) cxxLeaf() sourceType {
	typed := func(name string, value func() string) sourceType {
		return sourceType{name: name, value: func() string { return "(" + name + ")" + value() }}
	}
	return []sourceType{
		typed("bool", func() string { return w.pick("true", "false") }),
		typed("short", func() string { return fmt.Sprint(int16(w.Uint32())) }),
		typed("int", func() string { return w.pick("0", fmt.Sprint(w.Int32()), fmt.Sprint(-w.Int32())) }),
		typed("unsigned long", func() string { return fmt.Sprint(w.Uint64(), "UL") }),
		typed("float", w.fraction),
		typed("double", w.fraction),
		typed("Color", func() string { return "Color::" + w.pick("Red", "Green", "Blue") }),
		typed("CString", w.quoted),
		typed("std::string_view", w.quoted),
		typed("std::string", w.quoted),
		typed("std::string", w.quoted),
	}[w.IntN(11)]
}

// cxxType returns a type that nests up to some levels of library types and structs.
func (w *sourceWriter) cxxType(levels int) sourceType {
	if levels == 0 || w.IntN(4) == 0 {
		return w.cxxLeaf()
	}
	t := w.cxxType(levels - 1)
	of := func(template string, value func(name string) string) sourceType {
		name := fmt.Sprintf(template, t.name)
		return sourceType{name: name, value: func() string { return value(name) }}
	}
	vector := func(n int) string {
		list := "std::vector<" + t.name + ">()"
		for _, item := range several(n, t) {
			list = "with(" + list + ", " + item + ")"
		}
		return list
	}
	switch kind := w.IntN(11); {
	case kind == 0 && t.name != "bool":
		return of("std::span<const %s>", func(name string) string { return name + "(keep(" + vector(w.IntN(5)) + "))" })
	case kind == 1 && t.name != "bool":
		return of("std::span<const %s, 2>", func(name string) string { return name + "(keep(" + vector(2) + ").data(), 2)" })
	case kind == 2:
		return of("std::array<%s, 2>", func(name string) string { return name + "{" + strings.Join(several(2, t), ", ") + "}" })
	case kind == 3 && !strings.HasPrefix(t.name, "std::optional"):
		return of("std::optional<%s>", func(name string) string { return name + "(" + w.pick("", t.value(), t.value()) + ")" })
	case kind == 4:
		second := w.cxxType(levels - 1)
		return of("std::pair<%s, "+second.name+">", func(name string) string { return name + "(" + t.value() + ", " + second.value() + ")" })
	case kind == 5:
		return of("std::unique_ptr<%s>", func(name string) string { return w.pick(name+"()", "unique("+t.value()+")", "unique("+t.value()+")") })
	case kind == 6:
		return of("std::shared_ptr<%s>", func(name string) string {
			return name + "(" + w.pick("", "shared("+t.value()+")", "keep(shared("+t.value()+"))") + ")"
		})
	case kind == 7:
		return of("std::weak_ptr<%s>", func(name string) string {
			return name + "(" + w.pick("shared("+t.value()+")", "keep(shared("+t.value()+"))") + ")"
		})
	case kind == 8:
		return w.cxxStruct(t, w.cxxType(levels-1))
	}
	return of("std::vector<%s>", func(string) string { return vector(w.IntN(5)) })
}

func (w *sourceWriter) cxxStruct(a, b sourceType) sourceType {
	w.structs++
	name := fmt.Sprint("S", w.structs)
	w.printf("struct %s { %s a; %s b; ", name, a.name, b.name)
	w.printf(`void show() const { put("{\"a\":"); ::show(a); put(",\"b\":"); ::show(b); put("}"); } };` + "\n")
	value := func() string { return name + "{" + a.value() + ", " + b.value() + "}" }
	if w.IntN(3) == 0 {
		w.printf("using P%s = const %[1]s *;\n", name)
		return sourceType{name: "P" + name, value: func() string {
			return "(P" + name + ")" + w.pick("nullptr", "&keep("+value()+")", "&keep("+value()+")")
		}}
	}
	return sourceType{name: name, value: value, isStruct: true}
}

func generateCxx(t *testing.T, count int) string {
	w := newSourceWriter(t, "values/truth/support.h")
	w.printf("using CString = const char *;\n")
	// Each type costs the compiler much time, so functions share them.
	types := make([]sourceType, count/4+20)
	for i := range types {
		types[i] = w.cxxType(2)
	}
	var calls strings.Builder
	for i := range count {
		var params, shows, args []string
		for k := range 1 + w.IntN(4) {
			typ, declarator := types[w.IntN(len(types))], w.pick("%s p%d", "%s p%d", "const %s &p%d", "%s &&p%d")
			show := "show(p%d)"
			if typ.isStruct && strings.Contains(declarator, "&") {
				show = "showTarget(&p%d)"
			}
			params, args = append(params, fmt.Sprintf(declarator, typ.name, k)), append(args, typ.value())
			shows = append(shows, fmt.Sprintf(`put("\"p%d\":"), `+show, k, k))
		}
		result := types[w.IntN(len(types))]
		w.printf("%s __attribute__((noinline)) %s f%d(%s) {\n", w.pick("", "", "", "", "static"), result.name, i, strings.Join(params, ", "))
		w.printf(`	put("{\"func\":\"f%d\",\"args\":{"), %s, put("}");`+"\n	return %s;\n}\n", i, strings.Join(shows, `, put(","), `), result.value())
		w.printf(`__attribute__((noinline)) void call%d() { auto r = f%[1]d(%s); put(",\"ret\":"), show(r), put("}\n"); }`+"\n", i, strings.Join(args, ", "))
		fmt.Fprintf(&calls, "	call%d();\n", i)
	}
	w.printf("int main() {\n%s}\n", &calls)
	return w.text.String()
}

func TestValuesOfRandomSignaturesInCxx(t *testing.T) {
	source := generateCxx(t, signatureCount(24))
	for i, build := range []string{
		"g++ -O0", "clang++ -O2 -stdlib=libc++", "g++ -O2", "clang++ -O0 -stdlib=libc++", "clang++ -O0", "clang++ -O2",
	} {
		if i >= 2 && !stressed() {
			break
		}
		t.Run(build, func(t *testing.T) {
			words := strings.Fields(build + " -g -w -std=c++20 " + *signatureFlags)
			program := buildGenerated(t, words[0], "library.cc", source, words[1:]...)
			onBothEngines(t, func(t *testing.T) { checkTruth(t, program, "--deref", "2", "-f", "f[0-9]*").require(95) })
		})
	}
}
