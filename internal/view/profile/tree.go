package profile

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

// The frames that stand for no code.
const (
	markTruncated = "[truncated]" // callers that the recording does not hold
	markFiltered  = "[filtered]"  // calls that a filter left out
)

const (
	// Past foldDepth, a recursive call reuses an ancestor's node instead of making a new one. A
	// profile lists each stack in full, so its size would otherwise be quadratic in the depth.
	foldDepth = 1000
	maxCached = 1 << 16
)

// locationKey identifies a location. Any member may be missing.
type locationKey struct {
	loc  *unwind.Location
	fn   *report.Func // the traced function that loc is in; it names the outermost frame
	own  bool         // fn itself is meant, not what may be inlined at loc
	mark string
}

// location is one machine frame.
type location struct {
	index   int
	addr    uint64
	mapping mappingKey     // zero if there is none
	frames  []unwind.Frame // innermost first, all named
}

// id is the location's number in a profile, where 0 is reserved.
func (p *location) id() uint64 { return uint64(p.index + 1) }

// node is a stack in the tree of all stacks. The root has no location.
type node struct {
	parent   *node
	location *location
	depth    int
	recent   *sample
}

type edge struct {
	parent   *node
	location *location
}

// position is what decides the node of a call or an event.
type position struct {
	outer *node
	stack *unwind.Stack
	fn    *report.Func
	call  bool
}

type recentNode struct {
	position
	node *node
}

// tree merges stacks. Each stack goes under the node of the traced call around it, whatever its own
// frames say. That keeps inclusive times complete across tail calls and truncated stacks.
type tree struct {
	root      node
	locations []*location
	byKey     map[locationKey]*location
	byName    map[string]*location // set if locations with equal names are merged
	children  map[edge]*node
	cache     map[position]*node
	recent    []recentNode // by Func.Index
	scratch   []*unwind.Location
}

func (t *tree) location(key locationKey) *location {
	if p := t.byKey[key]; p != nil {
		return p
	}
	p := &location{index: len(t.locations), frames: framesOf(key)}
	if key.loc != nil {
		p.addr, p.mapping = key.loc.Addr, keyOfMapping(key.loc.Mapping)
	}
	if t.byName != nil {
		var name strings.Builder
		for _, f := range p.frames {
			name.WriteString(f.Func + "\x00")
		}
		p = cmp.Or(t.byName[name.String()], p)
		t.byName[name.String()] = p
	}
	if p.index == len(t.locations) {
		t.locations = append(t.locations, p)
	}
	t.byKey[key] = p
	return p
}

// forgetStacks lets go of all that refers to a recording which has ended, so that its memory is freed.
func (t *tree) forgetStacks() {
	t.byKey, t.cache, t.recent, t.scratch = map[locationKey]*location{}, map[position]*node{}, nil, nil
}

func framesOf(key locationKey) []unwind.Frame {
	frames := []unwind.Frame{{Func: key.mark}}
	if key.loc != nil {
		frames = slices.Clone(key.loc.Frames())
	}
	last := len(frames) - 1
	if key.fn != nil {
		frames[last].Func, frames[last].Symbol = key.fn.Name, key.fn.Symbol
	}
	if key.own {
		frames = frames[last:]
	}
	unknown := "[unknown]"
	if key.loc != nil && key.loc.Mapping != nil && key.loc.Mapping.Path != "" {
		unknown = "[" + strings.Trim(path.Base(key.loc.Mapping.Path), "[]") + "]"
	}
	for i := range frames {
		// A name may be part of a binary's whole table, which would otherwise outlive its recording.
		f := &frames[i]
		f.Func, f.Symbol, f.File = strings.Clone(cmp.Or(f.Func, unknown)), strings.Clone(f.Symbol), strings.Clone(f.File)
	}
	return frames
}

func (t *tree) child(parent *node, key locationKey) *node {
	e := edge{parent, t.location(key)}
	n := t.children[e]
	if n != nil {
		return n
	}
	if parent.depth >= foldDepth {
		for n = parent; n != nil && n.location != e.location; {
			n = n.parent
		}
	}
	if n == nil {
		n = &node{parent: parent, location: e.location, depth: parent.depth + 1}
	}
	t.children[e] = n
	return n
}

// node returns the node of a call or an event. outer, which may be nil, is the call that at.outer belongs to.
func (t *tree) node(at position, outer *report.Call) *node {
	recent := &recentNode{}
	if at.fn != nil {
		for at.fn.Index >= len(t.recent) {
			t.recent = append(t.recent, recentNode{})
		}
		if recent = &t.recent[at.fn.Index]; recent.position == at {
			return recent.node
		}
	}
	n := t.cache[at]
	if n == nil {
		if len(t.cache) >= maxCached {
			clear(t.cache)
		}
		n = t.insert(at, outer)
		t.cache[at] = n
	}
	*recent = recentNode{at, n}
	return n
}

func (t *tree) insert(at position, outer *report.Call) *node {
	if at.stack == nil {
		return t.child(at.outer, locationKey{fn: at.fn})
	}
	count, inOuter := ownLocations(at, outer)
	n := at.outer
	switch {
	case inOuter: // the last location is where outer made the call, and takes the place of its entry
		n = n.parent
	case count == at.stack.Len && at.stack.Truncated:
		n = t.child(n, locationKey{mark: markTruncated})
	case outer != nil && outer.Headless && outer.Stack == nil:
		n = &t.root
	}
	t.scratch = t.scratch[:0]
	for s := at.stack; s != nil && len(t.scratch) < count; s = s.Caller {
		t.scratch = append(t.scratch, s.Loc)
	}
	for i, loc := range slices.Backward(t.scratch) {
		key := locationKey{loc: loc}
		switch {
		case i == 0 && at.call:
			key.fn, key.own = at.fn, true
		case i == count-1 && inOuter:
			key.fn = outer.Func
		}
		n = t.child(n, key)
	}
	return n
}

// ownLocations returns how many of a stack's locations are not callers of
// outer, and whether the last of those is outer's own frame.
func ownLocations(at position, outer *report.Call) (count int, inOuter bool) {
	if outer == nil || outer.Stack == nil {
		return at.stack.Len, false
	}
	symbol := outer.Stack.Loc.Symbol().Symbol
	isOuter := func(s *unwind.Stack) bool {
		return (s != at.stack || !at.call) && s.Loc.Symbol().Symbol == symbol && (symbol != "" || !s.Truncated)
	}
	s := at.stack
	for s.Len > outer.Stack.Len && s.Caller != nil {
		s = s.Caller
	}
	if s.Caller != nil && sameStack(s.Caller, outer.Stack.Caller) {
		return at.stack.Len - s.Len + 1, isOuter(s)
	}
	for s = at.stack; s != nil && symbol != ""; s = s.Caller {
		if isOuter(s) {
			return at.stack.Len - s.Len + 1, true
		}
	}
	return at.stack.Len, false
}

func sameStack(a, b *unwind.Stack) bool {
	for a != b && a != nil && b != nil && a.Loc.Addr == b.Loc.Addr {
		a, b = a.Caller, b.Caller
	}
	return a == b
}
