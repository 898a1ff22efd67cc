package tracefs

import (
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
)

func TestDefinition(t *testing.T) {
	p := Probe{Event: Event{"g", "e"}, Return: true, Place: "/bin/x", Offset: 0x10, Semaphore: 0x20, Fields: []fetch.Field{
		{Name: "id", Arg: fetch.Arg{From: fetch.FromConst, Const: 7, Type: fetch.Type{Kind: fetch.Unsigned, Size: 4}}},
		{Name: "text", Arg: fetch.Arg{Reg: x86.DI, Derefs: []int64{-8, 0}, Type: fetch.Type{Kind: fetch.String}}},
	}}
	if got, want := p.String(), `r:g/e /bin/x:0x10(0x20) id=\7:u32 text=+0(-8(%di)):string`; got != want {
		t.Errorf("%s, want %s", got, want)
	}
}

func TestTextCannotBecomeACommand(t *testing.T) {
	const attack = "x\n-:other/event"
	harmless := Probe{Event: Event{"g", "e"}, Place: "/bin/x", Fields: []fetch.Field{{Name: "n", Arg: fetch.Register(x86.AX)}}}
	if err := harmless.check(); err != nil {
		t.Fatalf("%q is refused: %v", harmless, err)
	}
	for _, p := range []Probe{
		{Event: Event{attack, "e"}, Place: "/bin/x"},
		{Event: Event{"g", attack}, Place: "/bin/x"},
		{Event: Event{"g", ""}, Place: "/bin/x"},
		{Event: Event{"g", "e"}, Place: attack},
		{Event: Event{"g", "e"}, Place: "/bin/x#"},
		{Event: Event{"g", "e"}, Place: "/bin/x", Fields: []fetch.Field{{Name: attack, Arg: fetch.Register(x86.AX)}}},
	} {
		if p.check() == nil {
			t.Errorf("%q passes", p)
		}
	}
}

func TestLeasesAreKnownByTheirGroups(t *testing.T) {
	const token = 0xabc123
	for group, leased := range map[string]bool{
		groupName(token): true, "gouprobe_run_000000abc123": true,
		"gouprobe_run_abc123": false, "gouprobe_run_test00abc123": false, "zz_gouprobe_run_000000abc123": false, "probe_app": false,
	} {
		if got, ok := groupToken(group); ok != leased || ok && got != token {
			t.Errorf("%s: %#x, %v", group, got, ok)
		}
	}
}
