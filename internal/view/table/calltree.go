package table

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

const (
	// maxLevels keeps the JSON within the nesting that jq 1.6 can read.
	maxLevels = 80
	maxNodes  = 100_000
)

// node is the calls of one function that were reached by one path.
type node struct {
	sums
	parent   *node
	children []*node
	recent   *node // the child that was last entered
	// others sums up the calls from here that have no node. It has no children: what they call is not followed.
	others *node

	fn        *report.Func // nil for the root, and for others
	level     int32        // 0 for the root
	open      int32        // how many of its calls are
	recursive bool         // it holds calls that its own calls have made
	weight    uint64       // see [node.weigh]
}

type edge struct {
	parent *node
	fn     int // Func.Index, which is the same in each pass over a recording
}

// treeCall is the state of an open call.
type treeCall struct {
	node    *node // nil inside a call that counts among others
	counted times // by calls of the same node inside it
}

// callTree merges the calls that have the same path. A function that calls itself stays in its node.
//
// If there are too many paths, the lightest are pruned. Their figures are lost, so a second pass must
// then count all calls again, into the nodes that are left.
type callTree struct {
	root    node
	nodes   map[edge]*node
	calls   stream.Slots[treeCall]
	limit   int // of the nodes
	pruneAt int
	pruned  bool
	frozen  bool // it is the second pass
}

func newCallTree(limit int) *callTree {
	return &callTree{nodes: map[edge]*node{}, limit: limit, pruneAt: limit}
}

func (t *callTree) enter(c *stream.Call) {
	n := &t.root
	if c.Outer != nil {
		n = t.calls.Of(c.Outer).node
	}
	switch {
	case n == nil:
	case c.Outer != nil && c.Outer.Func == c.Func:
		n.recursive = true
		n.open++
	case n.isOthers():
		n = nil
	default:
		n = t.child(n, c.Func)
		n.open++
	}
	*t.calls.Of(c) = treeCall{node: n}
}

func (n *node) isOthers() bool { return n.fn == nil && n.parent != nil }

func (t *callTree) child(parent *node, fn *report.Func) *node {
	if n := parent.recent; n != nil && n.fn == fn {
		return n
	}
	n := t.nodes[edge{parent, fn.Index}]
	if n == nil {
		if t.frozen || parent.level == maxLevels {
			if parent.others == nil {
				parent.others = &node{parent: parent, level: parent.level + 1}
			}
			return parent.others
		}
		if len(t.nodes) >= t.pruneAt {
			t.prune()
		}
		n = &node{parent: parent, level: parent.level + 1}
		t.nodes[edge{parent, fn.Index}], parent.children = n, append(parent.children, n)
	}
	n.fn, parent.recent = fn, n
	return n
}

func (t *callTree) leave(c *stream.Call) {
	call := t.calls.Of(c)
	n := call.node
	if n == nil {
		return
	}
	n.open--
	if n.add(c, &call.counted); c.Outer != nil {
		if outer := t.calls.Of(c.Outer); outer.node == n {
			outer.counted.add(call.counted)
		}
	}
}

// weigh sets the weight of each node from n down: its own measure, or that of its children together if
// that is more. So a call that has no duration weighs as much as what it has called.
func (n *node) weigh(measure func(*node) uint64) uint64 {
	var inside uint64
	for _, child := range n.children {
		inside += child.weigh(measure)
	}
	if n.others != nil {
		inside += n.others.weigh(measure)
	}
	n.weight = max(measure(n), inside)
	return n.weight
}

// importance is a node's time. The calls decide where there are no durations.
func (n *node) importance() uint64 { return n.Total + n.Calls }

// prune removes the lighter half of the nodes, except those that have open calls.
func (t *callTree) prune() {
	t.root.weigh((*node).importance)
	weights := make([]uint64, 0, len(t.nodes))
	for _, n := range t.nodes {
		weights = append(weights, n.weight)
	}
	slices.Sort(weights)
	t.nodes, t.pruned = map[edge]*node{}, true
	t.keepAbove(&t.root, weights[len(weights)/2])
	t.pruneAt = max(t.limit, 2*len(t.nodes))
}

func (t *callTree) keepAbove(n *node, cutoff uint64) {
	n.recent = nil
	n.children = slices.DeleteFunc(n.children, func(child *node) bool { return child.weight <= cutoff && child.open == 0 })
	for _, child := range n.children {
		t.nodes[edge{n, child.fn.Index}] = child
		t.keepAbove(child, cutoff)
	}
}

// freeze gets the tree ready for the second pass.
func (t *callTree) freeze() {
	t.frozen, t.root.recent = true, nil
	for _, n := range t.nodes {
		n.sums, n.recent, n.others = sums{}, nil, nil
	}
}
