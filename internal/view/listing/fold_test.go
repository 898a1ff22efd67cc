package listing

import (
	"math/bits"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// player feeds a tree with the events of a script. A letter enters that function; then "." returns after 1 us,
// "S" after 1 s, "B" after being blocked for 1 us, and "U" unwinds. "*" is an event, and "!" a loss.
type player struct {
	printer
	funcs [26]report.Func
	top   *stream.Call
	now   uint64
}

var (
	ends    = map[rune]report.End{'U': report.EndUnwound}
	blocked = map[rune]uint64{'B': 1e3}
)

func newPlayer(p printer) *player {
	pl := &player{printer: p}
	for i := range pl.funcs {
		pl.funcs[i] = report.Func{Index: i, Name: string(rune('a' + i))}
	}
	return pl
}

func (p *player) play(script string) {
	for _, step := range script {
		e := &stream.Event{Event: &report.Event{Comm: "app"}, Selected: p.top}
		switch c := p.top; step {
		case '*':
			e.Type, e.Name = report.TypeEvent, "tick"
		case '!':
			e.Type, e.Count = report.TypeLost, 7
		case '.', 'S', 'B', 'U':
			if p.now += 1e3; step == 'S' {
				p.now += 1e9 - 1e3
			}
			e.Type, c.Timed, c.Dur, p.top = report.TypeReturn, true, p.now-c.Start, c.Outer
			c.End, c.OffCPU.Blocked = ends[step], blocked[step]
		default:
			p.top = &stream.Call{Call: &report.Call{Func: &p.funcs[step-'a'], Start: p.now}, Outer: c}
			if e.Type, e.Selected = report.TypeCall, p.top; c != nil {
				p.top.Level = c.Level + 1
			}
		}
		if e.Time = p.now; e.Selected != nil {
			e.Call = e.Selected.Call
		}
		_ = p.print(e)
	}
}

// treeOf returns the tree of a script, without its heading.
func treeOf(script string, o Options) string {
	var text strings.Builder
	out := output.NewBuffer(&text)
	p := newPlayer(newTreePrinter(page{o, out, &stream.Stream{}}, false))
	p.play(script)
	_, _ = p.finish(), out.Close()
	return strings.Replace(text.String(), "# app, pid 0, tid 0\n", "", 1)
}

func TestFolds(t *testing.T) {
	n := strings.Repeat
	for script, want := range map[string]string{
		n("a.", 3): `
  1.000us | a()
  1.000us | a()
  1.000us | a()`,
		n("ab.b.b.b.*B", 1000): `
          | a() { [× 1000]
  4.000ms |   b() [× 4000]
          |   * tick [× 1000]
  5.000ms | } a [× 1000] [blocked 1.00ms]`,
		"aS" + n("a.", 500) + "aS" + n("a.", 4) + "aU" + n("a.", 4) + "a*." + n("a.", 4) + "!" + n("a.", 5): `
   1.000s | a()
500.000us | a() [× 500]
   1.000s | a()
  4.000us | a() [× 4]
  1.000us | a() [unwound]
  4.000us | a() [× 4]
          | a() {
          |   * tick
  1.000us | } a
  4.000us | a() [× 4]
          | ! 7 samples lost, of any thread
  5.000us | a() [× 5]`,
		n("a."+n("b.", 5)+"c"+n("d.e.", 4)+".", 10) + "a.": `
 10.000us ┌ a() [× 10]
 50.000us │ b() [× 50]
          │ c() { [× 10]
 40.000us │ ┌ d() [× 40]
 40.000us │ └ e() [× 40]
 90.000us └ } c [× 10]
  1.000us | a()`,
		// A call inside is slow, though its caller is not much slower for it.
		n("ab.cS.", 4) + "abScS.": `
          | a() { [× 4]
  4.000us |   b() [× 4]
   4.000s |   c() [× 4]
   4.000s | } a [× 4]
          | a() {
   1.000s |   b()
   1.000s |   c()
   2.000s | } a`,
	} {
		if got := treeOf(script, Options{Fold: true}); got != want[1:]+"\n" {
			t.Errorf("got\n%swant%s", got, want)
		}
	}
}

// drawScript draws calls with many runs and cycles.
func drawScript(t *rapid.T, depth int) (script string) {
	for range rapid.IntRange(0, min(depth, 2)).Draw(t, "parts") {
		round := ""
		for range rapid.IntRange(1, 3).Draw(t, "period") {
			round += rapid.SampledFrom([]string{"a", "b", "*c"}).Draw(t, "call") + drawScript(t, depth-1) + rapid.SampledFrom(strings.Split("....SU", "")).Draw(t, "end")
		}
		script += strings.Repeat(round, rapid.IntRange(1, 6).Draw(t, "rounds"))
	}
	return script
}

// unfolded returns the script of nodes, with "." for "S".
func unfolded(nodes []*node) string {
	var script strings.Builder
	for _, n := range nodes {
		once := unfolded(n.children)
		switch n.kind {
		case callNode:
			once = n.fn.Name + once + map[report.End]string{report.EndReturn: ".", report.EndUnwound: "U"}[n.end]
		case eventNode:
			once = "*"
		}
		script.WriteString(strings.Repeat(once, int(n.repeats)))
	}
	return script.String()
}

func TestFoldingKeepsOrderCountsAndTimes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		script := "m" + drawScript(t, 2) + "."
		out := output.NewBuffer(&strings.Builder{})
		defer func() { _ = out.Close() }()
		tree := newTreePrinter(page{Options{Fold: true}, out, &stream.Stream{}}, false)
		p := newPlayer(tree)
		p.play(script)
		nodes := tree.branches[0].finished
		if got, want := unfolded(nodes), strings.ReplaceAll(script, "S", "."); got != want {
			t.Fatalf("the folds stand for\n%s\nand not for\n%s", got, want)
		}
		var self func(n *node, times uint64) uint64 // checks the counts, and sums up the time of the returns
		self = func(n *node, times uint64) (ns uint64) {
			if times *= n.repeats; n.kind != cycleNode && n.count != times {
				t.Fatalf("a line counts %d calls, and stands for %d", n.count, times)
			}
			for _, child := range n.children {
				ns += self(child, times)
			}
			if n.kind != callNode {
				return ns
			}
			if own := n.total - ns; own%1e9 != 1e3*(n.count-own/1e9) || n.longest >= 1e9 && n.total < n.count*1e9 {
				t.Fatalf("%d calls have %d ns of their own, %d in all, and at most %d", n.count, own, n.total, n.longest)
			}
			return n.total
		}
		self(nodes[0], 1)
		if _ = tree.finish(); tree.nodes.used != 0 {
			t.Fatalf("%d bytes of nodes are left", tree.nodes.used)
		}
	})
}

func TestFoldingIsBounded(t *testing.T) {
	const calls = 50_000
	var irregular strings.Builder // square-free, since it is the differences of the Thue-Morse sequence
	for i := range calls {
		bit := func(i int) int { return bits.OnesCount(uint(i)) % 2 }
		irregular.WriteString(string(rune('b'+bit(i+1)-bit(i))) + ".")
	}
	for name, script := range map[string]string{"irregular": irregular.String(), "deep": strings.Repeat("a", calls) + strings.Repeat(".", calls)} {
		var text strings.Builder
		out := output.NewBuffer(&text)
		tree := newTreePrinter(page{Options{Fold: true}, out, &stream.Stream{}}, false)
		newPlayer(tree).play("m" + script + ".")
		_, _ = tree.finish(), out.Close()
		if made := len(tree.nodes.free); made > foldMemory/nodeBytes+3 {
			t.Errorf("%s: %d nodes were held at once", name, made)
		}
		if text.String() != "# app, pid 0, tid 0\n"+treeOf("m"+script+".", Options{}) {
			t.Errorf("%s: there is nothing to fold, yet the tree differs", name)
		}
	}
}

type chunkWriter chan string

func (w chunkWriter) Write(b []byte) (int, error) {
	w <- string(b)
	return len(b), nil
}

func TestLiveTreeIsShownWhileThePipeIsSilent(t *testing.T) {
	w := make(chunkWriter, 10)
	out := output.NewBuffer(w)
	p := newPlayer(&delayedPrinter{tree: newTreePrinter(page{Options{Fold: true}, out, &stream.Stream{}}, true)})
	p.play(strings.Repeat("a.", 10) + "b")
	p.pause()
	select {
	case text := <-w:
		if !strings.HasSuffix(text, "| a() [× 10]\n          | b() {\n") {
			t.Errorf("got\n%s", text)
		}
	case <-time.After(time.Minute):
		t.Fatal("nothing was shown")
	}
	p.play(".")
	_, _ = p.finish(), out.Close()
	if text := <-w; text != "  1.000us | } b\n" {
		t.Errorf("the rest is\n%s", text)
	}
}

func TestTimestamps(t *testing.T) {
	want := `    0.000000           | a() {
    0.000000    1.000s |   b()
    1.000000           |   * tick
    1.000001    1.000s | } a
`
	if got := treeOf("abS*.", Options{Timestamps: true}); got != want {
		t.Errorf("got\n%s", got)
	}
}
