package debuginfo

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// checkLayouts compares with what the program prints of itself.
func checkLayouts(t *testing.T, f fixture) {
	var got []string
	main := f.function(t, "main")
	for _, v := range main.Scope(main.Entry) {
		if name, ok := strings.CutPrefix(v.Name, "var"); ok {
			got = append(got, fmt.Sprintf("%s size %d align %d", name, v.Type.Size(), v.Type.Align()))
			for _, m := range v.Type.Members() {
				got = append(got, fmt.Sprintf("%s.%s bit %d size %d", name, m.Name, m.BitOffset, m.BitSize))
			}
		}
	}
	want := strings.Split(strings.TrimSpace(testenv.Output(t, f.file.Path)), "\n")
	slices.Sort(got)
	slices.Sort(want)
	equal(t, "layouts", strings.Join(got, "; "), strings.Join(want, "; "))
}

func checkClasses(t *testing.T, f fixture, build string) {
	classes := f.Global("classes", 0).Type.Members()
	equal(t, "classes", len(classes), 13)
	for _, m := range classes {
		want := PassByValue
		if strings.HasPrefix(m.Type.Name, "Ref") {
			want = PassByReference
		}
		equal(t, "passing "+m.Type.Name, m.Type.Passing(), want)
	}

	var names []string
	spelled := f.Global("spelled", 0).Type.Members()
	for _, m := range spelled[:6] {
		names = append(names, m.Type.String())
	}
	equal(t, "names", strings.Join(names, "; "), "const char *const *; int (*)[4]; void (*)(int, ...); "+
		"int outer::inner::Bits::*; volatile outer::inner::Bits *; char [2][3]")
	equal(t, "signed enum", fmt.Sprint(spelled[6].Type.Enumerators()), "[{Minus -2} {Plus 100}]")
	if build != "clang -O2 -gdwarf-2" { // which leaves out the underlying type
		equal(t, "unsigned enum", fmt.Sprint(spelled[7].Type.Enumerators()), "[{Top 4294967280} {Mid 200}]")
	}
	equal(t, "passing a vector", spelled[8].Type.Passing(), PassByReference)
}

func TestDeclarationFindsDefinition(t *testing.T) {
	f := compile(t, "values.c", "gcc -O0")
	main := f.function(t, "main")
	for d := range main.scope.entry.Unit().All() {
		if nameOf(d) == "opaque" {
			declared := f.typeAt(d, LangC)
			equal(t, "declared", declared.Incomplete, true)
			equal(t, "definition", declared.Strip(), f.function(t, "other").Params[0].Type.Elem())
			return
		}
	}
	t.Error("values.c does not declare struct opaque")
}
