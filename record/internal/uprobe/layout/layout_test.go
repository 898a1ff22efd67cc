package layout

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/bpfprobe"
)

func emptySet(t *testing.T) *sites.Set {
	t.Helper()
	f := testobj.Open(t, os.Args[0])
	return &sites.Set{File: f}
}

func fieldOf(p tracefs.Probe, name string) string {
	i := slices.IndexFunc(p.Fields, func(f fetch.Field) bool { return f.Name == name })
	if i < 0 {
		return "no field " + name
	}
	return p.Fields[i].Arg.String()
}

func TestEverySiteGetsWhatItAskedForInFewEvents(t *testing.T) {
	t.Run("tracefs", func(t *testing.T) { checkArrangement(t, false) })
	t.Run("links", func(t *testing.T) { checkArrangement(t, true) })
}

func checkArrangement(t *testing.T, links bool) {
	const firstSite = 100
	random := rand.New(rand.NewPCG(2, 3))
	set := emptySet(t)
	for range 1500 {
		site := probetab.Site{Entry: true}
		probe := sites.Probe{Stack: []fetch.Stack{{Chain: true}, {Bytes: 8}, {Bytes: 300}, {Bytes: 8192}}[random.IntN(4)]}
		if random.IntN(2) == 0 {
			site, probe = probetab.Site{Exit: probetab.ExitRet}, sites.Probe{Uretprobe: random.IntN(2) == 0}
		}
		for range random.IntN(8) {
			arg := fetch.Memory(x86.Reg(random.IntN(16)), random.Int64N(1000))
			if random.IntN(4) == 0 {
				arg.Type = fetch.Words(8)
			}
			probe.Values = append(probe.Values, arg)
		}
		set.Table.Sites, set.Probes = append(set.Table.Sites, site), append(set.Probes, probe)
	}

	events := Arrange([]*sites.Set{set}, firstSite, links)
	// The few sites that are too large for a program take events of their own.
	if len(events) > eventBudget && !links || len(events) > 2*eventBudget {
		t.Errorf("%d events", len(events))
	}
	seen := map[uint64]bool{}
	for _, e := range events {
		size := 0
		for _, f := range e.Probes[0].Fields {
			size += 8 * elements(f.Arg.Type)
		}
		if e.Linked != (links && size <= bpfprobe.MaxData) {
			t.Errorf("an event with %d bytes of fields has Linked %v", size, e.Linked)
		}
		for _, p := range e.Probes {
			if !slices.EqualFunc(p.Fields, e.Probes[0].Fields, func(a, b fetch.Field) bool { return a.Name == b.Name && a.Arg.Type == b.Arg.Type }) {
				t.Fatalf("the kernel would not put these in one event:\n%s\n%s", p, e.Probes[0])
			}
			i := p.Fields[0].Arg.Const - firstSite
			seen[i] = true
			site, want := set.Table.Sites[i], set.Probes[i]
			if p.Return != want.Uretprobe || e.Exits == site.Entry || e.Stack.Chain != want.Stack.Chain || e.Stack.Bytes < want.Stack.Bytes {
				t.Fatalf("site %d wants %+v and is in %+v", i, want, e.Stack)
			}
			for j, arg := range want.Values {
				if got := fieldOf(p, site.Fields[j]); got != arg.String() {
					t.Fatalf("site %d fetches %s, not %s", i, got, arg)
				}
			}
		}
	}
	if len(seen) != len(set.Probes) {
		t.Errorf("%d of %d sites", len(seen), len(set.Probes))
	}
}

func TestUsersNamesDoNotShadowTheTablesOwn(t *testing.T) {
	set := emptySet(t)
	set.Table.Sites = []probetab.Site{{Name: "probe_app:f"}}
	set.Probes = []sites.Probe{{
		Values: slices.Repeat([]fetch.Arg{fetch.Register(x86.DI)}, 5),
		Names:  []string{"site", "caller", "n", "n", "a b\n-:x"},
	}}
	Arrange([]*sites.Set{set}, 0, false)
	if got, want := set.Table.Sites[0].Fields, []string{"site_1", "caller_1", "n", "n_1", "a_b___x"}; !slices.Equal(got, want) {
		t.Errorf("%q, want %q", got, want)
	}
}
