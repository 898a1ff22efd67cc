package table

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

// slowCall is one call. Its exported members are the JSON, named as in the listing's.
type slowCall struct {
	*slowSource        // nil if there is only one recording
	Time        uint64 `json:"time"`
	PID         int    `json:"pid"`
	TID         int    `json:"tid"`
	Comm        string `json:"comm"`
	Func        string `json:"func"`
	Symbol      string `json:"symbol"`
	Object      string `json:"object"`
	Source      string `json:"source,omitempty"`
	Dur         uint64 `json:"dur"`
	End         string `json:"end"`
	Overhead    uint64 `json:"overhead_ns"`
	*offCPU
	Args       json.RawMessage `json:"args"`
	ArgsPretty json.RawMessage `json:"args_pretty,omitempty"`
	Ret        json.RawMessage `json:"ret,omitempty"`
	RetPretty  json.RawMessage `json:"ret_pretty,omitempty"`
	Out        json.RawMessage `json:"out,omitempty"`
	OutPretty  json.RawMessage `json:"out_pretty,omitempty"`
	Stack      json.RawMessage `json:"stack,omitempty"`
	Truncated  bool            `json:"stack_truncated,omitempty"`

	args, results []report.Value
	stack         *unwind.Stack
	off           report.OffCPU
	id            listing.CallID
	ended         uint64
}

// slowSource says whose clock and ids those of a call are.
type slowSource struct {
	Recording string `json:"recording"`
	Host      string `json:"host"`
}

// slowest keeps the longest calls so far.
type slowest struct {
	events     *stream.Stream
	withValues bool
	limit      int
	onlyRoots  bool
	calls      []*slowCall
	threshold  uint64 // what a call must last to be kept
	open       stream.Slots[entry]
}

// entry holds what only the call event has, including the thread. A goroutine may return on another thread.
type entry struct {
	pid, tid int
	comm     string
	args     []report.Value
}

// readSlowest finds the n longest calls. With --root and no -f, only the calls that --root has chosen compete.
func readSlowest(events *stream.Stream, filter *stream.Filter, n int, withValues bool) (*tally, []*slowCall, error) {
	t, s := newTally(), &slowest{events: events, withValues: withValues, limit: n, calls: []*slowCall{}, onlyRoots: len(filter.Root) > 0 && len(filter.Funcs) == 0}
	events.Ended = s.nameFrames
	if err := t.scan(events, t.funcRow, s.add); err != nil {
		return nil, nil, err
	}
	if len(t.Functions) == 0 && len(t.Events) > 0 {
		return nil, nil, errOnlyEvents
	}
	s.finish(t.hasOffCPU)
	return t, s.calls, nil
}

// SlowestTrees shows the n longest calls with all that ran inside them.
func SlowestTrees(w io.Writer, src stream.Source, n int, o listing.Options) error {
	src.Options.NoStacks, src.Reread, src.Needs.FewValues = true, true, true
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	t, calls, err := readSlowest(events, &src.Filter, n, false)
	if err != nil {
		return err
	}
	chosen := make([]listing.ChosenCall, len(calls))
	for i, c := range calls {
		chosen[i] = listing.ChosenCall{ID: c.id, End: c.ended, Heading: output.Duration(c.Dur) + " in " + c.origin()}
		if c.offCPU != nil {
			chosen[i].Heading += "; " + c.describe(c.Dur)
		}
	}
	if err := listing.Subtrees(w, events.Source(), chosen, o); err != nil {
		return err
	}
	p := &page{Terminal: o.Terminal}
	if p.remarks(t, t.untimedNote()); len(p.text) > 0 {
		_, err = fmt.Fprintf(w, "\n%s", p.text)
	}
	return err
}

// Slowest lists the n longest calls with their arguments and stacks.
func Slowest(w io.Writer, src stream.Source, n int, o Options) error {
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	t, calls, err := readSlowest(events, &src.Filter, n, true)
	if err != nil {
		return err
	}
	data := struct {
		Lost       uint64              `json:"lost"`
		Dropped    uint64              `json:"dropped_returns"`
		Calls      []*slowCall         `json:"slowest"`
		Recordings []*stream.Recording `json:"recordings,omitempty"`
	}{t.Lost, t.Dropped, calls, t.Recordings}
	return write(w, o, data, func(p *page) {
		shown := o.briefNames(cells(calls, func(c *slowCall) string { return c.Func }))
		titles := p.fitted(labels{texts: cells(calls, func(c *slowCall) string { return names.Escape(shown[c.Func]) })}, 2*p.Width/3)
		for i, c := range calls {
			p.slowCall(c, titles[i], o)
		}
		p.remarks(t, t.untimedNote())
	})
}

func (s *slowest) add(e *stream.Event) {
	c := e.Selected
	switch {
	case c == nil || s.onlyRoots && !c.Root:
	case e.Type == report.TypeCall:
		at := s.open.Of(c)
		*at = entry{e.PID, e.TID, e.Comm, s.appendValues(at.args[:0], e.Args)}
	case e.Type == report.TypeReturn && c.Timed && c.Entered() && c.Dur >= s.threshold:
		at := s.open.Of(c)
		call := &slowCall{
			Time: c.Start, PID: at.pid, TID: at.tid, Comm: at.comm, Dur: c.Dur, End: c.End.String(), Overhead: c.Overhead,
			Func: c.Func.Name, Symbol: c.Func.Symbol, Object: c.Func.Object, Source: c.Func.Source,
			args: slices.Clone(at.args), results: s.appendValues(nil, e.Results), stack: c.Stack, off: c.OffCPU,
			id: listing.IDOf(c.Call), ended: e.Time,
		}
		if s.events.Several() {
			call.slowSource = &slowSource{e.Recording.Path, e.Recording.Host}
		}
		if s.calls = append(s.calls, call); len(s.calls)/2 >= s.limit {
			s.trim()
			s.threshold = s.calls[s.limit-1].Dur + 1
			s.events.NeedAtLeast(s.threshold)
		}
	}
}

// nameFrames looks up the stacks of the calls so far, which needs their recording open.
func (s *slowest) nameFrames() {
	s.trim()
	for _, c := range s.calls {
		if c.stack != nil && c.Stack == nil {
			c.Stack, c.Truncated = listing.AppendJSONStack(nil, c.stack), c.stack.Truncated
		}
	}
}

// finish makes the JSON of the calls that are left. In deep recursion each return is the longest so far, so
// doing that for each would take quadratic time.
func (s *slowest) finish(hasOffCPU bool) {
	s.trim()
	for _, c := range s.calls {
		c.Args, c.ArgsPretty = listing.AppendBothForms(nil, nil, listing.AppendJSONValues, c.args)
		results, outputs := value.SplitOutputs(c.results)
		if len(results) > 0 {
			c.Ret, c.RetPretty = listing.AppendBothForms(nil, nil, listing.AppendJSONResults, results)
		}
		if len(outputs) > 0 {
			c.Out, c.OutPretty = listing.AppendBothForms(nil, nil, listing.AppendJSONValues, outputs)
		}
		if hasOffCPU {
			c.offCPU = &offCPU{c.off.Blocked + c.off.Preempted, c.off.Blocked, c.off.Preempted, c.off.Unknown}
		}
	}
}

// appendValues appends copies of an event's values, if they are to be shown.
func (s *slowest) appendValues(dst []report.Value, decode func() []report.Value) []report.Value {
	if s.withValues {
		for _, v := range decode() {
			dst = append(dst, v.Clone())
		}
	}
	return dst
}

func (s *slowest) trim() {
	slices.SortStableFunc(s.calls, func(a, b *slowCall) int { return cmp.Compare(b.Dur, a.Dur) })
	s.calls = s.calls[:min(len(s.calls), s.limit)]
}

// origin says where and when a call was made, and how much of it is the probes' if that matters.
func (c *slowCall) origin() string {
	text := fmt.Sprintf("%s, pid %d, tid %d, at %d.%06d", names.Escape(c.Comm), c.PID, c.TID, c.Time/1e9, c.Time%1e9/1e3)
	if from := c.slowSource; from != nil {
		text += ", in " + names.Escape(from.Recording)
		if from.Host != "" {
			text += " from " + names.Escape(from.Host)
		}
	}
	if c.Overhead > 0 && c.Overhead >= c.Dur/100 {
		text += "; about " + percent(c.Overhead, c.Dur, 0) + " is the probes'"
	}
	return text
}

func (p *page) slowCall(c *slowCall, name string, o Options) {
	p.blankLine()
	b := append(append(output.AppendDuration(nil, c.Dur), "  "...), name...)
	b = append(listing.AppendValues(append(b, '('), c.args, ", "), ')')
	if b = listing.AppendResults(b, c.results); c.End != report.EndReturn.String() {
		b = fmt.Appendf(b, " [%s]", c.End)
	}
	p.line(output.Bold, string(b))
	p.line(output.Dim, "  "+c.origin())
	if c.offCPU != nil {
		p.line(output.Plain, "  "+c.describe(c.Dur))
	}
	if c.stack == nil {
		return
	}
	for s := c.stack.Caller; s != nil; s = s.Caller {
		for _, f := range s.Loc.Frames() {
			const lead = "    from "
			caller := (&callerPos{o.brief(f.Func), f.File, f.Line}).String()
			p.line(output.Plain, lead+p.fitted(labels{texts: []string{caller}}, p.Width-len(lead))[0])
		}
	}
	if c.Truncated {
		p.line(output.Plain, "    from [truncated]")
	}
}

// describe divides a duration into its parts.
func (o *offCPU) describe(dur uint64) string {
	var parts []string
	for i, ns := range []uint64{dur - min(o.OffCPU+o.Unknown, dur), o.Blocked, o.Preempted, o.Unknown} {
		if ns > 0 {
			parts = append(parts, output.Duration(ns)+[]string{" on the CPU", " blocked", " preempted", " not known"}[i])
		}
	}
	return strings.Join(parts, ", ")
}
