package report

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/read/pair"
)

// go doc does not look through an alias, so the comment lists the members by hand.
func TestDocsListAllThatAValueOffers(t *testing.T) {
	source, err := os.ReadFile("value.go")
	if err != nil {
		t.Fatal(err)
	}
	plain := strings.NewReplacer("func(value.Value, ", "(", "func(value.Value", "(", "value.", "", "uint8", "byte")
	for m := range reflect.TypeFor[Value]().Methods() {
		if line := "//\t" + m.Name + plain.Replace(m.Type.String()) + " "; !strings.Contains(string(source), line) {
			t.Errorf("the comment on Value lacks %q", line)
		}
	}
}

func TestEveryKindHasAName(t *testing.T) {
	kinds := func(path string) []string {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return regexp.MustCompile(`(?m)^\tKind\w+`).FindAllString(string(source), -1)
	}
	if public, all := kinds("value.go"), kinds("../internal/schema/value/value.go"); len(all) == 0 || !slices.Equal(public, all) {
		t.Errorf("report has %q of %q", public, all)
	}
}

// Steps are converted to events by their numbers.
func TestTypesAndEndsAreNumberedAsInPairing(t *testing.T) {
	types := []Type{pair.KindEnter: TypeCall, pair.KindLeave: TypeReturn, pair.KindPoint: TypeEvent, pair.KindLost: TypeLost}
	ends := []End{pair.EndReturn: EndReturn, pair.EndTail: EndTail, pair.EndUnwound: EndUnwound, pair.EndUnseen: EndUnseen, pair.EndOpen: EndOpen}
	if !slices.Equal(types, []Type{0, 1, 2, 3}) || !slices.Equal(ends, []End{0, 1, 2, 3, 4}) {
		t.Errorf("types %d, ends %d", types, ends)
	}
}
