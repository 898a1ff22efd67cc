package table

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// defaultPaths is how many paths the text of a graph shows.
const defaultPaths = 200

// branch is a node as it is shown. Its exported members are the JSON.
type branch struct {
	Func   string `json:"func,omitempty"`
	Symbol string `json:"symbol,omitempty"`
	Object string `json:"object,omitempty"`
	Source string `json:"source,omitempty"`
	Rest   bool   `json:"rest,omitempty"` // it sums up the calls from its parent that have no branch
	sums
	Recursive bool      `json:"recursive,omitempty"`
	Children  []*branch `json:"children,omitempty"`

	label  string
	weight uint64
}

// Graph writes the tree of all calls, in which those with the same path are merged.
func Graph(w io.Writer, src stream.Source, o Options) error { return graph(w, src, maxNodes, o) }

func graph(w io.Writer, src stream.Source, limit int, o Options) error {
	if o.sortFigure().ofSpread() {
		return fmt.Errorf("--graph has no column %s; sort it by calls, total, self or name", o.Sort)
	}
	src.Options.NoStacks, src.Reread, src.Needs = true, true, onlyFigures
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	tree := newCallTree(limit)
	t, err := tree.read(events)
	if err == nil && tree.pruned {
		if events, err = events.Again(); err != nil {
			return err
		}
		defer events.Close()
		tree.freeze()
		t, err = tree.read(events)
	}
	if err := cmp.Or(err, t.arrange(o)); err != nil {
		return err
	}
	if len(t.Functions) == 0 && len(t.Events) > 0 {
		return errOnlyEvents
	}
	most := cmp.Or(o.Rows, defaultPaths)
	if o.JSON && o.Rows == 0 {
		most = math.MaxInt
	}
	roots := tree.branches(t, most, o)
	data := struct {
		Lost       uint64              `json:"lost"`
		Dropped    uint64              `json:"dropped_returns"`
		Graph      []*branch           `json:"graph"`
		Recordings []*stream.Recording `json:"recordings,omitempty"`
	}{t.Lost, t.Dropped, roots, t.Recordings}
	return write(w, o, data, func(p *page) { p.graph(roots, t, o) })
}

// read adds the calls to the tree, and returns the plain table, which has their names and the notes.
func (t *callTree) read(events *stream.Stream) (*tally, error) {
	whole := newTally()
	return whole, whole.scan(events, func(c *stream.Call) *row {
		t.enter(c)
		return whole.funcRow(c)
	}, func(e *stream.Event) {
		if e.Type == report.TypeReturn {
			t.leave(e.Selected)
		}
	})
}

// branches returns the heaviest paths, at most so many, and sorted.
func (t *callTree) branches(whole *tally, most int, o Options) []*branch {
	key, measure := o.sortFigure(), (*node).importance
	var scratch row
	figureOf := func(n *node) uint64 {
		scratch.sums = n.sums
		return key.of(&scratch)
	}
	if o.Sort != keyName && o.Sort != keyTotal {
		measure = figureOf
	}
	t.root.weigh(measure)
	// No node is lighter than its children, and the order is stable, so a node that is shown has its parent shown.
	ranked := slices.Clone(t.root.children)
	for i := 0; i < len(ranked); i++ {
		ranked = append(ranked, ranked[i].children...)
	}
	slices.SortStableFunc(ranked, func(a, b *node) int { return cmp.Compare(b.weight, a.weight) })
	shown := map[*node]bool{}
	for _, n := range ranked[:min(most, len(ranked))] {
		shown[n] = true
	}

	var childrenOf func(*node) []*branch
	childrenOf = func(parent *node) []*branch {
		list, others := []*branch{}, &branch{Rest: true}
		for _, n := range parent.children {
			if !shown[n] {
				others.merge(&n.sums)
				continue
			}
			b := &branch{
				Func: n.fn.Name, Symbol: n.fn.Symbol, Object: n.fn.Object, Source: n.fn.Source, sums: n.sums,
				Recursive: n.recursive, Children: childrenOf(n), label: whole.nameOf(n.fn), weight: figureOf(n),
			}
			if n.timed() == 0 && key.kind != kindCount && o.Sort != keyName {
				b.weight = n.weight
			}
			if b.Calls > 0 || len(b.Children) > 0 { // else it has only returns without a call
				list = append(list, b)
			}
		}
		slices.SortStableFunc(list, func(a, b *branch) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.label, b.label)) })
		if parent.others != nil {
			others.merge(&parent.others.sums)
		}
		if others.Calls > 0 {
			list = append(list, others)
		}
		for _, b := range list {
			if whole.hasOffCPU {
				b.exposeOffCPU()
			}
		}
		return list
	}
	return childrenOf(&t.root)
}

// nameOf returns the label of a function. A file that has changed between two passes may lack it.
func (t *tally) nameOf(fn *report.Func) string {
	if fn.Index < len(t.byFunc) && t.byFunc[fn.Index] != nil {
		return t.byFunc[fn.Index].name()
	}
	return "[unknown]"
}

// drawing is the lines of a graph.
type drawing struct {
	rows      []*row
	labels    labels
	maxIndent int // levels
	cut       bool
	recursive bool
}

func (p *page) graph(roots []*branch, t *tally, o Options) {
	const indentOfFiles, widthOfFigures = 40, 50
	d := &drawing{maxIndent: indentOfFiles, labels: labels{title: "function", least: p.Width / 2}}
	if p.Width > 0 {
		d.maxIndent = min(max((p.Width-widthOfFigures)/3, 2), indentOfFiles)
	}
	if d.add(roots, nil); len(d.rows) > 0 {
		p.grid(columnsOf(d.rows, slices.DeleteFunc(figuresOf(t.hasOffCPU), figure.ofSpread), o), d.labels)
	}
	var notes []string
	if d.recursive {
		notes = append(notes, "(recursive) marks a function whose calls of itself are in its own row.")
	}
	if d.cut {
		notes = append(notes, "[others] and [+] stand for calls that are not shown; --rows N shows more, and --under FUNC one part.")
	}
	p.notes(t, notes...)
}

// add draws branches. For each level above them, more says whether it has further branches below.
func (d *drawing) add(branches []*branch, more []bool) {
	for i, b := range branches {
		more := append(more, i < len(branches)-1)
		text, suffix, children := b.label, "", b.Children
		if b.Rest {
			text, d.cut = "[others]", true
		}
		if b.Recursive {
			suffix, d.recursive = " (recursive)", true
		}
		if len(children) == 1 && children[0].Rest {
			suffix, children, d.cut = suffix+" [+]", nil, true
		}
		l := &d.labels
		l.prefixes, l.texts, l.suffixes = append(l.prefixes, d.indent(more[1:])), append(l.texts, text), append(l.suffixes, suffix)
		d.rows = append(d.rows, &row{sums: b.sums})
		d.add(children, more)
	}
}

// indent returns the lines that lead to a branch. Past maxIndent, it gives the level as a number.
func (d *drawing) indent(more []bool) string {
	var b strings.Builder
	for level, continues := range more {
		switch last := level == len(more)-1; {
		case len(more) > d.maxIndent && level == d.maxIndent-1:
			fmt.Fprintf(&b, "%d: ", len(more))
			return b.String()
		case last && continues:
			b.WriteString("├ ")
		case last:
			b.WriteString("└ ")
		case continues:
			b.WriteString("│ ")
		default:
			b.WriteString("  ")
		}
	}
	return b.String()
}
