package table

import (
	"hash/maphash"

	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// maxCandidates bounds the values that all functions and events keep track of together.
const maxCandidates = 1 << 16

// subjectID names a function, or an event in a function, alike in each pass over a recording.
type subjectID struct {
	event, object string
	fn            int // Func.Index, or -1
}

// subject is the calls of a function, or the events of one name in a function, divided by their values.
type subject struct {
	fn     *report.Func
	event  *eventKey // nil for calls
	groups map[string]*group
	rest   *group
	values int  // how many of the groups are bounded
	named  bool // some call or event had one of the names

	census *census
	chosen map[uint64]bool // nil if the first values to come get the rows
}

// group is a row of either kind.
type group struct {
	calls  *row
	events *eventRow
}

// operand is a call's value for one name.
type operand struct {
	value   report.Value
	present bool
}

// groupedCall is the state of an open call.
type groupedCall struct {
	operands []operand
	// nested has the time that calls of the same function inside it have added to each row.
	// A call's own row may depend on its result, so until then any of them may matter.
	nested map[*row]times
}

// grouping is one pass over a recording that sums up calls and events by their values.
type grouping struct {
	*tally          // has the rows
	whole    *tally // has a row for each function
	fields   []*stream.Field
	limit    int // of the values that get a row, for each subject
	sortKey  string
	seed     maphash.Seed
	earlier  map[subjectID]*subject // those of the first pass, in the second
	subjects map[subjectID]*subject
	ofFunc   []*subject // by Func.Index
	calls    stream.Slots[groupedCall]
	overflow bool // some subject has more values than rows

	candidates, pruneAt int
	key                 []byte
	operands            []operand // of an event
}

func newGrouping(fields []*stream.Field, limit int, sortKey string) *grouping {
	return &grouping{
		tally: newTally(), whole: newTally(), fields: fields, limit: limit, sortKey: sortKey,
		seed: maphash.MakeSeed(), subjects: map[subjectID]*subject{}, pruneAt: maxCandidates,
	}
}

// again returns a second pass, in which the values that deserve it have a row from the start.
func (g *grouping) again() *grouping {
	next := newGrouping(g.fields, g.limit, g.sortKey)
	next.seed, next.earlier = g.seed, map[subjectID]*subject{}
	for id, s := range g.subjects {
		next.earlier[id] = &subject{census: s.census, chosen: s.census.choose(g.limit)}
	}
	return next
}

func (g *grouping) subject(id subjectID, fn *report.Func) *subject {
	s := g.subjects[id]
	if s == nil {
		s = &subject{fn: fn, groups: map[string]*group{}, census: &census{}}
		if earlier := g.earlier[id]; earlier != nil {
			s.census, s.chosen = earlier.census, earlier.chosen
		}
		g.subjects[id] = s
	}
	return s
}

func (g *grouping) funcSubject(fn *report.Func) *subject {
	for fn.Index >= len(g.ofFunc) {
		g.ofFunc = append(g.ofFunc, nil)
	}
	if g.ofFunc[fn.Index] == nil {
		g.ofFunc[fn.Index] = g.subject(subjectID{fn: fn.Index}, fn)
	}
	return g.ofFunc[fn.Index]
}

// opened is told of each call. It returns the row of its function.
func (g *grouping) opened(c *stream.Call) *row {
	call := g.calls.Of(c)
	if call.nested = nil; call.operands == nil {
		call.operands = make([]operand, len(g.fields))
	}
	clear(call.operands)
	return g.whole.funcRow(c)
}

// take is told of each event, after g.whole.
func (g *grouping) take(e *stream.Event) {
	switch e.Type {
	case report.TypeCall:
		g.find(g.calls.Of(e.Selected).operands, false, e.Args)
	case report.TypeReturn:
		g.takeReturn(e)
	case report.TypeEvent:
		g.takeEvent(e)
	}
}

// find fills in the operands that are results, or else those that are not.
func (g *grouping) find(operands []operand, results bool, decode func() []report.Value) {
	for i, f := range g.fields {
		if f.OfResult() == results {
			if v := f.Find(decode()); v != nil {
				operands[i] = operand{v.Clone(), true}
			}
		}
	}
}

func (g *grouping) takeReturn(e *stream.Event) {
	c := e.Selected
	call := g.calls.Of(c)
	var r *row
	var counted times
	if c.Entered() {
		g.find(call.operands, true, e.Results)
		r = g.group(g.funcSubject(c.Func), call.operands, g.meritsOf(c)).calls
		counted = call.nested[r]
		r.add(c, &counted)
	}
	around := g.whole.open.Of(c).around
	if around == nil {
		return
	}
	if r != nil {
		if call.nested == nil {
			g.calls[around.slot].addNested(r, counted)
			return
		}
		call.nested[r] = counted
	}
	g.calls[around.slot].mergeNested(call.nested)
	call.nested = nil
}

func (c *groupedCall) addNested(r *row, t times) {
	if c.nested == nil {
		c.nested = map[*row]times{}
	}
	t.add(c.nested[r])
	c.nested[r] = t
}

// mergeNested takes over other. It copies the smaller map, so that a deep recursion takes linear time.
func (c *groupedCall) mergeNested(other map[*row]times) {
	if len(other) > len(c.nested) {
		c.nested, other = other, c.nested
	}
	for r, t := range other {
		c.addNested(r, t)
	}
}

func (g *grouping) meritsOf(c *stream.Call) [merits]uint64 {
	m := [merits]uint64{byLongest: c.Dur, byTime: c.Dur, byCount: 1}
	switch g.sortKey {
	case keySelf:
		m[bySortKey] = c.Self
	case keyOffCPU:
		m[bySortKey] = c.OffCPU.Blocked + c.OffCPU.Preempted
	case keyBlocked:
		m[bySortKey] = c.OffCPU.Blocked
	case keyPreempted:
		m[bySortKey] = c.OffCPU.Preempted
	}
	return m
}

func (g *grouping) takeEvent(e *stream.Event) {
	key := keyOfEvent(e)
	id := subjectID{key.name, key.object, -1}
	if key.fn != nil {
		id.fn = key.fn.Index
	}
	s := g.subject(id, key.fn)
	if s.event == nil {
		s.event = new(key)
	}
	g.operands = append(g.operands[:0], make([]operand, len(g.fields))...)
	for i, f := range g.fields {
		if v := f.FindInEvent(e.Args()); v != nil {
			g.operands[i] = operand{*v, true}
		}
	}
	g.group(s, g.operands, [merits]uint64{byCount: 1}).events.add(e)
}

// group returns the row for some values of a subject.
func (g *grouping) group(s *subject, operands []operand, merit [merits]uint64) *group {
	key, known := g.key[:0], false
	for i := range operands {
		if o := &operands[i]; o.present {
			key, s.named = o.value.Pretty().AppendJSON(key), true
			known = known || o.value.Kind() != report.KindUnknown
		}
		key = append(key, '\n')
	}
	g.key = key
	hash := maphash.Bytes(g.seed, key)
	if known && g.earlier == nil && s.census.add(hash, merit) {
		g.countCandidate()
	}
	if found := s.groups[string(key)]; found != nil {
		return found
	}
	if known { // calls without a value never go into the rest
		if s.chosen == nil && s.values == g.limit || s.chosen != nil && !s.chosen[hash] {
			if g.overflow = true; s.rest == nil {
				s.rest = g.newGroup(s, &grouped{By: []byte("{}"), Rest: &rest{}})
			}
			return s.rest
		}
		s.values++
	}
	s.groups[string(key)] = g.newGroup(s, describe(g.fields, operands))
	return s.groups[string(key)]
}

func (g *grouping) newGroup(s *subject, by *grouped) *group {
	if by.subject = s; s.event != nil {
		r := g.newEventRow(*s.event)
		r.grouped = by
		return &group{events: r}
	}
	r := g.newRow(s.fn)
	r.grouped = by
	return &group{calls: r}
}

// countCandidate keeps the memory of all censuses together bounded. Those with many values share it evenly.
func (g *grouping) countCandidate() {
	if g.candidates++; g.candidates < g.pruneAt {
		return
	}
	crowded := 0
	for _, s := range g.subjects {
		if len(s.census.candidates) > g.limit*merits {
			crowded++
		}
	}
	g.candidates = 0
	for _, s := range g.subjects {
		s.census.prune(max(g.limit, maxCandidates/(4*merits*max(crowded, 1))))
		g.candidates += len(s.census.candidates)
	}
	g.pruneAt = max(maxCandidates, 2*g.candidates)
}
