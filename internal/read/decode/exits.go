package decode

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file has what both engines' hits mean for library calls, and for the ends of calls.

// enterLibrary handles the entry of a library call, whose values are in data.
func (d *Decoder) enterLibrary(h *pair.Hit, s *site, values *valueSource, data []byte) {
	if s.Return != 0 {
		h.Caller = uint64(s.Return) + h.Bias
	}
	d.locate(h, s, s.addr)
	entry := h.Thread.Space().Imported(h.Func.Start+h.Bias, h.Func.Symbol)
	d.batch.keepValues(d.pairer.EnterLibrary(h, s.addr, entry), values, data)
	d.pairer.LeaveIfUnseen(h)
}

// exit handles a hit at which calls may end. word is the target of an indirect jump.
// It returns the step of a return that has the site's own results, or nil.
func (d *Decoder) exit(h *pair.Hit, s *site, word uint64) *pair.Step {
	switch h.Helper = s.helper; s.exit {
	case exitRet:
		return d.pairer.Leave(h)
	case exitTail:
		jump, target := d.jumpOf(h, s, word)
		d.pairer.Jumped(h, target, jump)
	case exitIndirect:
		jump, target := d.jumpOf(h, s, word)
		d.pairer.MayHaveJumped(h, target, jump)
	case exitLoop:
		d.pairer.Loop(h)
	case exitResume:
		d.pairer.Resumed(h, s.addr+h.Bias)
	case exitSetjmp:
		d.pairer.Resumed(h, s.addr+h.Bias)
		d.pairer.Landed(h)
	case exitLanding:
		d.pairer.Landed(h)
	}
	return nil
}

// arrive handles a helper site ahead of its own sample, at the hit h of another probe s on its instruction.
// The kernel runs the two in either order. Calls that end here have results only if s fetches them too.
func (d *Decoder) arrive(h pair.Hit, s *site) {
	h.Func, h.Pos, h.Cost = &s.arrival.fn.traced, h.Pos-s.pushed, 0
	if d.exit(&h, s.arrival, 0); s.Fetches != nil {
		d.lendResults(s, h.Sample.Sample.Raw)
	}
	d.pairer.TakeClosed()
}

// jumpOf returns the jump at a hit, and its run-time target or 0.
func (d *Decoder) jumpOf(h *pair.Hit, s *site, word uint64) (*pair.Jump, uint64) {
	if s.jump == nil {
		// Older tables do not say where a jump leads, but the object does, if it is at hand.
		if s.exit == exitTail && s.Target == 0 && s.Import == "" {
			s.Target, s.Import = stackwalk.JumpTarget(d.locate(h, s, s.addr))
		}
		s.jump = &pair.Jump{Import: s.Import, ToTraced: s.ToTraced}
	}
	switch {
	case s.exit == exitIndirect && !s.NoTarget:
		return s.jump, word
	case s.exit == exitTail && s.Target != 0:
		return s.jump, uint64(s.Target) + h.Bias
	}
	return s.jump, 0
}

func coverOf(t *probetab.Table) *pair.Cover {
	c := &pair.Cover{Resumes: map[uint64]bool{}, Filtered: map[uint64]bool{}, Blind: addr.Union(slices.Clone(t.Blind))}
	for _, v := range t.DeadEnds {
		c.Resumes[uint64(v)] = true
	}
	hasImports := t.HasImports()
	for i := range t.Sites {
		switch s := &t.Sites[i]; {
		case s.Filtered:
			c.Filtered[uint64(s.Addr)] = true
		case s.Exit == probetab.ExitResume, s.Exit.Arrives() && hasImports:
			c.Resumes[uint64(s.Addr)] = true
		case s.Helper && (s.Exit == probetab.ExitRet || s.Exit.Jumps()):
			c.Followed = append(c.Followed, t.Funcs[s.Func].Ranges...)
		}
	}
	c.Followed = addr.Union(c.Followed)
	return c
}

// tailResults is a function that makes tail calls, with the types of its results.
type tailResults struct {
	*probetab.Func
	types *value.Types
}

// lendResults gives results to the calls that a hit of s has ended, and that had jumped away.
func (d *Decoder) lendResults(s *site, data []byte) {
	for _, closed := range d.pairer.TakeClosed() {
		d.batch.keepValues(&d.batch.Steps[closed.Step], d.lentResults(s, closed.Func), data)
	}
}

// lentResults is resultsAt, remembered.
func (d *Decoder) lentResults(s *site, fn *pair.Func) *valueSource {
	source, known := s.lent[fn]
	if !known {
		if source = d.resultsAt(s, fn); s.lent == nil {
			s.lent = map[*pair.Func]*valueSource{}
		}
		s.lent[fn] = source
	}
	return source
}

// resultsAt returns how to read a function's results from what a site in other code has fetched, or nil.
// The two functions may have different types, so the site's own values would not do.
func (d *Decoder) resultsAt(s *site, fn *pair.Func) *valueSource {
	results, ok := d.tables.results[fn]
	if !ok {
		return nil
	}
	keys, fields := s.Fetches, s.Fields
	if !s.helper && keys == nil {
		keys = s.table.Funcs[s.Func].Fetches
	}
	if s.entry {
		fields = s.ResultFields
	}
	v := &valueSource{layout: results.Results, types: results.types}
	for _, key := range results.Fetches {
		i := slices.Index(keys, key)
		found := key != "" && i >= 0
		switch {
		case s.event == nil && found && i < len(s.Spans):
			v.spans = append(v.spans, s.Spans[i])
		case s.event == nil:
			v.spans = append(v.spans, probetab.Span{})
		case found && i < len(fields):
			v.format, v.fields = s.event.Format, append(v.fields, s.event.Format.Field(fields[i]))
		default:
			v.fields = append(v.fields, nil)
		}
	}
	return v.withIntegers()
}
