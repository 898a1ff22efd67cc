package decode

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/kept"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/perfdata"
)

// A recorder that has filtered the calls has paired them too. Its steps are passed on as they are,
// but made to nest where blocks are missing.

// keptCalls is the state of reading such a recording.
type keptCalls struct {
	kept.Decoder
	reading bool // the block has steps left
	// These are by the numbers of the block's definitions.
	threads []*pair.Thread
	labels  []keptLabel
	stacks  []*stackwalk.Stack

	open    map[uint64]*keptCall // by their numbers in the file
	free    []pair.Slot
	slots   pair.Slot
	entered uint64
	latest  uint64 // the time of the latest step
	// mayLack says that a gap before the next block is no damage.
	mayLack bool
	scope   probetab.Scope
	leftOut *probetab.LeftOut
}

type keptLabel struct {
	*kept.Label
	fn    *function // or nil
	index int32     // in Batch.Labels, if it has a function
}

type keptCall struct {
	entry  pair.Step
	order  uint64
	parent *keptCall
	inside int // how many calls directly inside it are open
	thread *pair.Thread
}

// canEnd reports whether no call is open inside c, and the times of its leaving step fit in its life.
func (c *keptCall) canEnd(leave *kept.Step) bool {
	life := leave.Time - c.entry.Time
	return c.inside == 0 && leave.Waited <= life && (leave.Flags&kept.Timed == 0 || leave.Self <= life-leave.Waited)
}

// storedValues marks the data of a step as values that the recorder has decoded.
var storedValues = &valueSource{decode: value.FromStored}

// addKept takes a sample of kept.Event.
func (d *Decoder) addKept(rec *perfdata.Record) {
	k := d.kept
	complete, gap, err := k.AddPiece(blockOf(rec))
	if err == nil && gap && !k.mayLack {
		err = kept.ErrDamaged
	}
	if err != nil {
		d.keptDamaged()
	}
	if complete {
		k.reading, k.mayLack = true, false
		k.threads, k.labels, k.stacks = k.threads[:0], k.labels[:0], append(k.stacks[:0], nil)
	}
}

func (d *Decoder) keptDamaged() {
	d.opts.Warn(kept.ErrDamaged.Error() + " or missing, so counts and totals are too low")
	d.keptGap()
}

// keptGap gives up the open calls, since their returns may be missing.
func (d *Decoder) keptGap() {
	d.endKept(pair.EndUnseen)
	d.kept.mayLack = true
}

// endKept ends all open calls, the innermost first.
func (d *Decoder) endKept(end pair.End) {
	k := d.kept
	for _, c := range slices.SortedFunc(maps.Values(k.open), func(a, b *keptCall) int { return cmp.Compare(b.order, a.order) }) {
		s := d.pairer.Replay(pair.KindLeave, c.thread)
		s.Time, s.CPU, s.Call, s.Addr, s.End = k.latest, -1, c.entry.Call, c.entry.Addr, end
		label := d.batch.Labels[c.entry.Label]
		s.Label = d.funcs.labelFor(Label{label.Func, label.Call, cmp.Or(label.Call, names.Event(label.Func.Object, label.Func.Name)) + returnSuffix})
		k.free = append(k.free, c.entry.Call)
	}
	clear(k.open)
}

// finishKept ends the recording, and says what the recorder has left out of it.
func (d *Decoder) finishKept() {
	d.endKept(pair.EndOpen)
	scope, count := d.kept.scope, "the other calls are"
	if n := d.kept.leftOut; n != nil {
		count = fmt.Sprintf("%d of %d calls are", n.Calls, n.Of)
	}
	if scope.Filter != "" {
		d.opts.Warn(fmt.Sprintf("this was recorded with %s, so %s left out; the times of those that are kept are whole", scope.Filter, count))
	}
	if scope.Triggers != "" {
		d.opts.Warn(fmt.Sprintf("this was recorded with %s, so it has only what led up to each trigger", scope.Triggers))
	}
}

// unpackKept passes on steps until the block ends or the batch is full.
func (d *Decoder) unpackKept() {
	k := d.kept
	for k.reading && len(d.batch.Steps) < batchSize {
		if k.reading = k.Next(); k.Err() != nil || k.reading && !d.replay(k.Step) {
			k.reading = false
			d.keptDamaged()
		}
	}
}

// replay passes on one step, and reports whether it makes sense.
func (d *Decoder) replay(from kept.Step) bool {
	k, kind := d.kept, pair.Kind(min(from.Kind, math.MaxUint8))
	for _, t := range k.Threads[len(k.threads):] {
		k.threads = append(k.threads, d.pairer.Named(t.PID, t.TID, t.Comm))
	}
	for _, l := range k.Labels[len(k.labels):] {
		k.labels = append(k.labels, d.newKeptLabel(l))
	}
	thread, label := k.threads[from.Thread], &k.labels[from.Label]
	for _, f := range k.Frames[len(k.stacks):] {
		stack := thread.Space().Restore(f, k.stacks[f.Caller])
		if k.stacks = append(k.stacks, stack); f.Linked != 0 && stack.Loc.Mapping != nil {
			d.describeKept(stack.Loc, f.Linked)
		}
	}
	if from.Flags&kept.Inherited == 0 || kind != pair.KindEnter { // that is entered at the fork, but told of later
		from.Time = max(from.Time, k.latest)
	}
	fn, c := label.fn, k.open[from.Call]
	switch {
	case kind > pair.KindWait, kind <= pair.KindLeave && (fn == nil || from.Call == 0), from.End > uint64(pair.EndOpen),
		kind == pair.KindEnter && c != nil,
		kind == pair.KindLeave && c != nil && !c.canEnd(&from):
		return false
	}
	if from.Flags&(kept.Inherited|kept.Headless) == 0 && kind != pair.KindLost && kind != pair.KindWait {
		d.batch.countSample()
	}
	k.latest = max(k.latest, from.Time)
	d.pairer.Advance(k.latest, -1)

	var s *pair.Step
	switch kind {
	case pair.KindEnter:
		s = d.enterKept(&from, thread)
	case pair.KindLeave:
		if c == nil { // its entry has been dropped
			entry := kept.Step{Time: from.Time, Call: from.Call, Label: from.Label, Depth: from.Depth, Track: from.Track, Flags: kept.Headless}
			d.enterKept(&entry, thread)
			c = k.open[from.Call]
		}
		s = d.leaveKept(&from, thread, c)
		s.Label = label.index
	default:
		s = d.pairer.Replay(kind, thread)
		point := Point{Name: label.Event, Count: from.Count}
		if fn != nil {
			point.Func = &fn.Func
		}
		if d.batch.describe(s, point); c != nil {
			s.Call = c.entry.Call
		}
		if s.Waited = min(from.Count, from.Time); kind == pair.KindLost {
			d.Lost += from.Count
		}
	}
	s.Time, s.CPU, s.Addr, s.Return = from.Time, int32(from.CPU)-1, label.Addr, from.Return
	if d.pairer.Stacks || label.Event == probetab.CrashEvent {
		s.Stack = d.pairer.AddStack(k.stacks[from.Frame])
	}
	if len(from.Values) > 0 {
		d.batch.keepValues(s, storedValues, from.Values)
	}
	return true
}

func (d *Decoder) enterKept(from *kept.Step, thread *pair.Thread) *pair.Step {
	k, label := d.kept, &d.kept.labels[from.Label]
	s := d.pairer.Replay(pair.KindEnter, thread)
	if n := len(k.free); n > 0 {
		s.Call, k.free = k.free[n-1], k.free[:n-1]
	} else {
		k.slots++
		s.Call = k.slots
	}
	s.Time, s.Addr, s.Label = from.Time, label.Addr, label.index
	s.Track, s.Inherited, s.Headless = int32(from.Track), from.Flags&kept.Inherited != 0, from.Flags&kept.Headless != 0
	s.SetDepth(int(min(from.Depth, math.MaxInt32)))
	k.entered++
	c := &keptCall{order: k.entered, parent: k.open[from.Parent], thread: thread}
	if c.parent != nil {
		s.Parent = c.parent.entry.Call
		c.parent.inside++
	}
	c.entry, k.open[from.Call] = *s, c
	return s
}

func (d *Decoder) leaveKept(from *kept.Step, thread *pair.Thread, c *keptCall) *pair.Step {
	k := d.kept
	s := d.pairer.Replay(pair.KindLeave, thread)
	s.Call, s.End, s.Dropped = c.entry.Call, pair.End(from.End), from.Flags&kept.Dropped != 0
	if !c.entry.Headless {
		s.Waited = from.Waited
	}
	if !c.entry.Headless && !c.entry.Inherited {
		s.Timed, s.Folded = from.Flags&kept.Timed != 0, from.Flags&kept.Folded != 0
		s.Self, s.Overhead, s.SelfOverhead = from.Self, from.Overhead, from.SelfOverhead
		d.batch.SetSplit(s, pair.Split{
			Total: pair.OffCPU{Blocked: from.Blocked, Preempted: from.Preempted, Unknown: from.Unknown},
			Self:  pair.OffCPU{Blocked: from.SelfBlocked, Preempted: from.SelfPreempted, Unknown: from.SelfUnknown},
		})
	}
	if c.parent != nil {
		c.parent.inside--
	}
	delete(k.open, from.Call)
	k.free = append(k.free, c.entry.Call)
	return s
}

func (d *Decoder) newKeptLabel(l kept.Label) keptLabel {
	made := keptLabel{Label: &l}
	if l.Func == 0 {
		return made
	}
	made.fn = d.funcs.get(funcKey{object: l.Object, symbol: l.Symbol, start: l.Func})
	fn := &made.fn.Func
	if fn.Source = l.Source; d.opts.NoDemangle {
		if suffix, ok := strings.CutPrefix(l.Event, names.Event(l.Object, names.Short(l.Symbol))); ok && (suffix == "" || suffix == returnSuffix) {
			l.Event = names.Event(l.Object, l.Symbol) + suffix
		}
	}
	made.index = d.funcs.labelFor(Label{fn, l.Event, l.Event})
	return made
}

// describeKept makes sure that the tables' names are known in the object of a location, as locate does.
func (d *Decoder) describeKept(loc *stackwalk.Location, linked uint64) {
	m := loc.Mapping
	for _, t := range d.tables.all {
		if t.mapping != m && t.Object.BuildID == m.BuildID && (m.BuildID != "" || t.Object.Path == m.Path) {
			t.mapping = m
			d.unwinder.Describe(loc, linked, t.symbols)
		}
	}
}
