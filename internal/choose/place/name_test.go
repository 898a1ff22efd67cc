package place

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

func TestEventNames(t *testing.T) {
	for _, c := range []struct{ text, base, want string }{
		{"parse", "parse.isra.0", "probe_libx:parse"},
		{"p*%return", "parse", "probe_libx:parse__return"},
		{"g:e=parse%return", "parse", "g:e__return"},
		{"e__return=parse%return", "parse", "probe_libx:e__return"},
		{"_ZN1a1bEv", "_ZN1a1bEv", "probe_libx:_ZN1a1bEv"},
		{"*", "_ZNSt6vectorIiSaIiEE9push_backERKi", "probe_libx:std_vector_push_back"},
		{"*", "_ZN12_GLOBAL__N_11fEv", "probe_libx:f"},
		{"*", "example.org/a/b.(*T[go.shape.int]).Get", "probe_libx:b_T_Get"},
		{"*%return", strings.Repeat("scope.", 20) + "f", "probe_libx:" + strings.Repeat("scope_", 9)[1:] + "f__return"},
	} {
		specs, err := spec.Parse(c.text)
		if err != nil {
			t.Fatal(err)
		}
		if got := Event(specs[0], "/opt/libx-1.so", Place{Base: c.base}, 0).String(); got != c.want {
			t.Errorf("%s at %s: got %s, want %s", c.text, c.base, got, c.want)
		}
	}
}

func TestEventNamesAreValidAndCanBeToldApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[\w.:<>/]{50,90}`))
		s := &spec.Spec{Return: rapid.Bool().Draw(t, "return")}
		object, p := text.Draw(t, "object"), Place{Base: text.Draw(t, "base")}
		if rapid.Bool().Draw(t, "marker") {
			p.Marker = &objfile.Marker{Provider: text.Draw(t, "provider")}
		}
		serial := rapid.IntRange(0, 1000).Draw(t, "serial")
		e := Event(s, object, p, serial)
		if e.Group != names.Identifier(e.Group, tracefs.MaxName) || e.Name != names.Identifier(e.Name, tracefs.MaxName) ||
			e == Event(s, object, p, serial+1) {
			t.Fatalf("got %s", e)
		}
	})
}
