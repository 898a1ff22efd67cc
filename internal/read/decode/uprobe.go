package decode

import (
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
)

// probeSample handles a sample of one of gouprobe's own probes.
func (d *Decoder) probeSample(h *pair.Hit, e *event) {
	sample := &h.Sample.Sample
	raw := sample.Raw
	var s *site
	if id, ok := e.site.Uint(raw); ok {
		s = d.site(uint32(id))
	}
	if s == nil {
		d.opts.Warn("some samples are from probes that the recording does not describe; they are shown as plain events")
		d.stockSample(h, e)
		return
	}
	if s.event != e {
		s.bind(e)
	}

	at := sample.IP
	h.SP, h.Cost = word(e.sp, raw), uint64(d.probeCost.Emulated)
	switch {
	case e.function != nil:
		at, h.Cost = word(e.function, raw), uint64(d.probeCost.Uretprobe)
	case s.Stepped:
		h.Cost = uint64(d.probeCost.Stepped)
	}
	if e.hasChain {
		h.Cost += uint64(d.probeCost.Chain)
	}
	if h.Pos, h.Bias = h.SP+uint64(s.Pushed), at-uint64(s.Addr); s.fn != nil {
		h.Func = &s.fn.traced
	}
	if s.isGo {
		d.pairer.InGoroutine(h, word(e.g, raw), word(e.stackTop, raw))
	}

	if s.arrival != nil {
		d.arrive(*h, s)
	}

	results := s.values
	if s.Entry {
		h.Caller = word(e.caller, raw)
		h.BP, _ = sample.Regs.Get(perfdata.RegBP)
		if h.Func.Library {
			d.enterLibrary(h, s, s.values, raw)
			return
		}
		d.batch.keepValues(d.pairer.Enter(h, d.locate(h, s, h.Func.Start)), s.values, raw)
		h.Caller, h.Cost, results = 0, 0, s.results // in case the site is an exit too
	}
	switch {
	case s.exit != noExit:
		d.batch.keepValues(d.exitSample(h, s, e), results, raw)
		d.lendResults(s, raw)
	case !s.Entry:
		step := d.point(h, s, at, word(e.caller, raw), e.function != nil)
		step.Return = word(e.returnIP, raw)
		d.batch.keepValues(step, s.values, raw)
	}
}

// locate returns the location of a link-time address in the object of s, and
// makes sure that the table's names are known there.
func (d *Decoder) locate(h *pair.Hit, s *site, linked uint64) *stackwalk.Location {
	loc := h.Thread.Space().At(linked + h.Bias)
	if loc.Mapping != s.table.mapping {
		s.table.mapping = loc.Mapping
		d.unwinder.Describe(loc, linked, s.table.symbols)
	}
	return loc
}

// exitSample returns the step of a return that has results, or nil.
func (d *Decoder) exitSample(h *pair.Hit, s *site, e *event) *pair.Step {
	raw := h.Sample.Sample.Raw
	if s.conditional && !conditionHolds(s.Cond, word(e.aux, raw)) {
		h.Charge()
		return nil
	}
	if s.exit == exitUretprobe {
		h.Pos -= 8
		h.Caller = word(e.returnIP, raw)
		return d.pairer.Returned(h)
	}
	return d.exit(h, s, word(e.aux, raw))
}

// point handles a hit that is neither half of a call. caller is the word on top of the stack, or 0.
func (d *Decoder) point(h *pair.Hit, s *site, at, caller uint64, returned bool) *pair.Step {
	d.locate(h, s, uint64(s.Addr))
	probe := stackwalk.Probe{Hit: true, Returned: returned, SP: h.SP}
	if caller != 0 && stackwalk.CFA(h.Thread.Space().At(at), h.SP, 0) == h.SP+8 {
		probe.Slot, probe.Caller = h.SP, h.Thread.TrueReturn(h.SP, caller)
	}
	step, point := d.pairer.Point(h, &probe, true), Point{Name: s.name}
	if step.Addr = at; s.fn != nil {
		point.Func = &s.fn.Func
	}
	d.batch.describe(step, point)
	return step
}

// conditionHolds evaluates an x86 condition code, whose lowest bit negates it.
func conditionHolds(code uint8, flags uint64) bool {
	carry, parity, zero := flags&1 != 0, flags&(1<<2) != 0, flags&(1<<6) != 0
	sign, overflow := flags&(1<<7) != 0, flags&(1<<11) != 0
	less := sign != overflow
	return [...]bool{overflow, carry, zero, carry || zero, sign, parity, less, less || zero}[code>>1&7] != (code&1 != 0)
}
