package layout

import (
	"maps"
	"slices"

	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

const (
	// eventBudget is how many events the calls and returns may take, if the
	// sites can be made to fit. The user's own specs come on top.
	eventBudget = 8
	// freePadding is the cost per hit, in ns, that is always worth one event less.
	freePadding = 30
	// maxRaw keeps a sample's fields under PERF_MAX_TRACE_SIZE, which is 2048
	// on older kernels. There perf_trace_buf_alloc drops a larger sample without counting it.
	maxRaw = 2000
	// paddingText is the most that one padding field adds to a definition.
	paddingText = 32
)

// cost estimates in ns what a hit of this shape costs beyond the least.
func (s shape) cost() int {
	const perWord, perRead, stackBytesPerNs = 4, 15, 4
	total := s.stack / stackBytesPerNs
	for _, kind := range s.fields {
		if n := elements(kind); n > 1 {
			total += n * perRead
		} else {
			total += perWord
		}
	}
	return total
}

// union returns the shape that serves both, if there is one.
func union(a, b *group) (shape, bool) {
	if a.class != b.class {
		return shape{}, false
	}
	u := shape{class: a.class, stack: max(a.stack, b.stack), fields: maps.Clone(a.fields)}
	for name, kind := range b.fields {
		if other, ok := u.fields[name]; ok && other != kind {
			return shape{}, false
		}
		u.fields[name] = kind
	}
	return u, u.rawSize() <= maxRaw && (!u.linked || u.fitsProgram()) && len(u.fields) <= tracefs.MaxFields &&
		max(a.textWith(u), b.textWith(u)) <= tracefs.MaxLine
}

// textWith bounds the length of the group's definitions, were they padded to u.
func (g *group) textWith(u shape) int {
	return g.text + (len(u.fields)-len(g.fields))*paddingText
}

// measure sets g.text.
func (g *group) measure() {
	const head = 2*tracefs.MaxName + 64 // the names, the place and the offsets
	for _, m := range g.members {
		g.text = max(g.text, head+len(tracefs.Probe{Fields: m.fields}.String()))
	}
}

// option is a merger of two groups.
type option struct {
	a, b  *group
	total int  // ns added, over one hit of each site
	free  bool // hardly noticed at any site
}

func consider(a, b *group) (option, bool) {
	u, ok := union(a, b)
	if !ok {
		return option{}, false
	}
	cost := u.cost()
	toA, toB := cost-a.cost(), cost-b.cost()
	return option{a, b, toA*len(a.members) + toB*len(b.members), a.name != "" || max(toA, toB) <= freePadding}, true
}

// merge joins the cheapest pair of groups, again and again.
func merge(groups []*group) []*group {
	var options []option
	offer := func(g *group, others []*group) {
		for _, other := range others {
			if o, ok := consider(other, g); ok {
				options = append(options, o)
			}
		}
	}
	anonymous := 0
	for i, g := range groups {
		g.measure()
		offer(g, groups[:i])
		if g.name == "" {
			anonymous++
		}
	}
	for {
		var best option
		for _, o := range options {
			if (o.free || anonymous > eventBudget) && (best.a == nil || o.total < best.total) {
				best = o
			}
		}
		if best.a == nil {
			return groups
		}
		u, _ := union(best.a, best.b)
		joined := &group{
			shape: u, members: slices.Concat(best.a.members, best.b.members),
			text: max(best.a.textWith(u), best.b.textWith(u)),
		}
		gone := func(g *group) bool { return g == best.a || g == best.b }
		groups = slices.DeleteFunc(groups, gone)
		options = slices.DeleteFunc(options, func(o option) bool { return gone(o.a) || gone(o.b) })
		offer(joined, groups)
		groups = append(groups, joined)
		if joined.name == "" {
			anonymous--
		}
	}
}
