package table

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// path returns the names from the outermost call to c, without direct repeats.
func (c *madeCall) path() string {
	switch {
	case c == nil:
		return ""
	case c.outer != nil && c.outer.Func == c.Func:
		return c.outer.path()
	}
	return c.outer.path() + c.Func.Name
}

func TestGraphIsExactHoweverMuchIsLeftOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all, tree := drawCalls(t), newCallTree(rapid.IntRange(1, 60).Draw(t, "nodes"))
		pass := func() {
			play(all, func(c *madeCall) { tree.enter(&c.Call) }, func(c *madeCall) { tree.leave(&c.Call) })
		}
		if pass(); tree.pruned {
			tree.freeze()
			pass()
		}
		most, shown := rapid.IntRange(1, 60).Draw(t, "rows"), 0
		var check func(path string, branches []*branch)
		check = func(path string, branches []*branch) {
			var rest sums
			for _, b := range branches {
				if b.Rest {
					rest = b.sums
					continue
				}
				if want := trueSums(all, func(c *madeCall) bool { return c.path() == path+b.Func }); b.sums != want {
					t.Fatalf("%s%s: got %+v, want %+v", path, b.Func, b.sums, want)
				}
				shown++
				check(path+b.Func, b.Children)
			}
			isOther := func(c *madeCall) bool {
				return c.path() == path+c.Func.Name && !slices.ContainsFunc(branches, func(b *branch) bool { return b.Func == c.Func.Name })
			}
			if want := trueSums(all, isOther); rest != want {
				t.Fatalf("the others under %q: got %+v, want %+v", path, rest, want)
			}
		}
		if check("", tree.branches(newTally(), most, Options{Sort: rapid.SampledFrom([]string{keyTotal, keySelf, keyCalls, keyName}).Draw(t, "key")})); shown > most {
			t.Fatalf("%d rows are shown", shown)
		}
	})
}

func TestGraphOfADeepRecursionIsBounded(t *testing.T) {
	const depth = 50_000
	for name, c := range map[string]struct{ funcs, lines int }{"direct": {1, 1}, "mutual": {2, maxLevels}} {
		tree, whole, calls := newCallTree(maxNodes), newTally(), make([]stream.Call, depth)
		for i := range calls {
			calls[i] = stream.Call{Slot: i, Call: &report.Call{Func: madeFuncs[i%c.funcs], Timed: true, Dur: uint64(depth - i), Self: 1}}
			if i > 0 {
				calls[i].Outer = &calls[i-1]
			}
			whole.funcRow(&calls[i]).label = strings.Repeat("long::", 20) + calls[i].Func.Name
			tree.enter(&calls[i])
		}
		for i := range slices.Backward(calls) {
			tree.leave(&calls[i])
		}
		o := Options{Sort: keyTotal, Terminal: output.Terminal{Width: 60}}
		p, roots := newPage(o), tree.branches(whole, math.MaxInt, o)
		p.graph(roots, whole, o)
		table, _, _ := strings.Cut(string(p.text), "\n\n")
		lines := strings.Split(table, "\n")
		if len(lines) != 1+c.lines || roots[0].Total != depth || slices.ContainsFunc(lines, func(s string) bool { return names.Width(s) > 60 }) {
			t.Errorf("%s recursion:\n%s", name, p.text)
		}
	}
}

func TestPrunedGraphOfARecordingAgreesWithTheWholeOne(t *testing.T) {
	type jsonBranch struct {
		Func     string
		Rest     bool
		Calls    uint64
		Total    uint64 `json:"total_ns"`
		Children []jsonBranch
	}
	paths := func(limit int) map[string][2]uint64 {
		var text bytes.Buffer
		var data struct{ Graph []jsonBranch }
		src := stream.Source{Path: testenv.Testdata("recordings/v3/ends-packed.data")}
		if err := errors.Join(graph(&text, src, limit, Options{JSON: true, Sort: keyTotal}), json.Unmarshal(text.Bytes(), &data)); err != nil {
			t.Fatal(err)
		}
		found := map[string][2]uint64{}
		var add func(string, []jsonBranch)
		add = func(path string, branches []jsonBranch) {
			for _, b := range branches {
				if !b.Rest {
					found[path+b.Func] = [2]uint64{b.Calls, b.Total}
					add(path+b.Func+" ", b.Children)
				}
			}
		}
		add("", data.Graph)
		return found
	}
	whole, pruned := paths(maxNodes), paths(4)
	for path, got := range pruned {
		if got != whole[path] {
			t.Errorf("%s: got %v, want %v", path, got, whole[path])
		}
	}
	if len(pruned) < 2 || len(pruned) >= len(whole) {
		t.Errorf("%d of %d paths are left", len(pruned), len(whole))
	}
}
