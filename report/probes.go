package report

import (
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/unwind"
)

// probeSample handles a sample of one of gouprobe's own probes.
func (r *Reader) probeSample(t *thread, src *source) {
	raw := r.rec.Sample.Raw
	var s *site
	if id, ok := src.site.Uint(raw); ok {
		s = r.site(uint32(id))
	}
	if s == nil {
		r.warn("some samples are from probes that the recording does not describe; they are shown as plain events")
		r.stockSample(t, src)
		return
	}
	if s.source != src {
		s.bind(src)
	}

	h := hit{fn: s.fn, sp: word(src.sp, raw), cost: uint64(r.cost.Emulated)}
	h.thread, h.pos = t, h.sp+uint64(s.Pushed)
	at := r.rec.Sample.IP
	switch {
	case src.function != nil:
		at, h.cost = word(src.function, raw), uint64(r.cost.Uretprobe)
	case s.Stepped:
		h.cost = uint64(r.cost.Stepped)
	}
	if src.hasChain {
		h.cost += uint64(r.cost.Chain)
	}
	h.bias = at - uint64(s.Addr)
	if s.isGo {
		r.findGoroutine(&h.frame, word(src.g, raw), word(src.stackTop, raw))
	}

	if s.Entry {
		h.caller = word(src.caller, raw)
		if e := r.enter(&h, r.locate(t, s, s.fn.start, h.bias)); e != nil {
			e.values = &s.values
		}
		h.caller, h.cost = 0, 0
	}
	switch {
	case s.exit != noExit:
		r.exitSample(&h, s, src)
	case !s.Entry:
		r.pointSample(&h, s, src, at)
	}
}

// locate returns the location of a link-time address in the object of s, and
// makes sure that the table's names are known there.
func (r *Reader) locate(t *thread, s *site, linked, bias uint64) *unwind.Location {
	loc := t.process.space.At(linked + bias)
	if loc.Mapping != s.table.mapping {
		s.table.mapping = loc.Mapping
		r.unwinder.Describe(loc, linked, s.table.symbols)
	}
	return loc
}

// findGoroutine moves f to a goroutine's track, if it is on that one's stack.
func (r *Reader) findGoroutine(f *frame, g, stackTop uint64) {
	const maxGoStack, origin = 1 << 31, 1 << 62
	if g != 0 && stackTop-f.pos < maxGoStack {
		f.goroutine, f.shift = r.goroutineTrack(f.thread, g), origin-stackTop
		f.pos += f.shift
	}
}

func (r *Reader) exitSample(h *hit, s *site, src *source) {
	raw := r.rec.Sample.Raw
	if s.conditional && !conditionHolds(s.Cond, word(src.aux, raw)) {
		h.charge()
		return
	}
	var e *Event
	switch s.exit {
	case exitUretprobe:
		h.pos -= 8
		h.caller = word(src.returnIP, raw)
		e = r.returned(h)
	case exitRet:
		e = r.leave(h, EndReturn)
	case exitTail:
		r.leave(h, EndTail)
	case exitIndirect:
		// Only an open call can tell whether rsp is as at the entry.
		if target := word(src.aux, raw) - h.bias; h.open() != nil && (target == h.fn.start || !h.fn.contains(target)) {
			r.leave(h, EndTail)
		} else {
			h.charge()
		}
	case exitLoop:
		c := h.open()
		if c == nil {
			// The call began before the recording, and its next round is no new one.
			c = r.push(h.thread, r.settle(&h.frame, &finding{reach: h.pos + 1}), h.fn, h.pos, h.bias)
			c.Headless = true
		}
		c.looping = true
		c.cost += h.cost
	}
	if e == nil {
		return
	}
	if e.values = &s.values; s.Entry {
		e.values = &s.results
	}
}

func (r *Reader) pointSample(h *hit, s *site, src *source, at uint64) {
	raw, space := r.rec.Sample.Raw, h.thread.process.space
	r.locate(h.thread, s, uint64(s.Addr), h.bias)
	probe := stackwalk.Probe{Hit: true, Returned: src.function != nil, SP: h.sp}
	if caller := word(src.caller, raw); caller != 0 && stackwalk.CFA(space.At(at), h.sp, 0) == h.sp+8 {
		probe.Slot, probe.Caller = h.sp, h.thread.trueReturn(h.sp, caller)
	}
	e := r.event(&h.frame, s.name, &probe, true)
	e.Addr, e.ReturnAddr, e.values = at, word(src.returnIP, raw), &s.values
	if s.fn != nil {
		e.Func = &s.fn.Func
	}
	if e.Call != nil {
		e.Call.cost += h.cost
	}
}

// conditionHolds evaluates an x86 condition code, whose lowest bit negates it.
func conditionHolds(code uint8, flags uint64) bool {
	carry, parity, zero := flags&1 != 0, flags&(1<<2) != 0, flags&(1<<6) != 0
	sign, overflow := flags&(1<<7) != 0, flags&(1<<11) != 0
	less := sign != overflow
	return [...]bool{overflow, carry, zero, carry || zero, sign, parity, less, less || zero}[code>>1&7] != (code&1 != 0)
}
