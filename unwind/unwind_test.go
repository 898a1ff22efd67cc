package unwind

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// go doc does not look through an alias, so each lists its members by hand. This
// also keeps a change in package stackwalk from altering the API unnoticed.
func TestAliasesExportWhatTheirDocsList(t *testing.T) {
	source, err := os.ReadFile("unwind.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, alias := range []reflect.Type{reflect.TypeFor[Stack](), reflect.TypeFor[Location](), reflect.TypeFor[Frame](), reflect.TypeFor[Mapping]()} {
		var listed []string
		doc := regexp.MustCompile(`(?://.*\n)+type ` + alias.Name() + ` =`).Find(source)
		for _, m := range regexp.MustCompile(`(?m)^//\t([A-Z]\S*) +(\S+)`).FindAllSubmatch(doc, -1) {
			listed = append(listed, fmt.Sprintf("%s %s", m[1], m[2]))
		}
		if slices.Sort(listed); !slices.Equal(members(alias), listed) {
			t.Errorf("%s has %q, but lists %q", alias.Name(), members(alias), listed)
		}
	}
}

// members returns the exported fields and methods of a struct, as the docs spell them.
func members(t reflect.Type) (all []string) {
	for _, f := range reflect.VisibleFields(t) {
		if f.IsExported() {
			all = append(all, fmt.Sprintf("%s %v", f.Name, f.Type))
		}
	}
	for m := range reflect.New(t).Type().Methods() {
		signature := strings.TrimPrefix(m.Type.String(), "func(*"+t.String())
		all = append(all, m.Name+"("+signature)
	}
	for i := range all {
		all[i] = strings.ReplaceAll(all[i], "stackwalk.", "")
	}
	slices.Sort(all)
	return all
}
