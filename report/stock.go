package report

import (
	"encoding/binary"
	"strings"

	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/unwind"
)

// stock is what is known of an event that gouprobe did not define.
type stock struct {
	fields valueSource
	// partner is the return probe of an entry probe, or the reverse. "perf probe"
	// names them NAME and NAME__return.
	partner *source
	sought  bool
	// entries holds the function of each address that an entry probe was hit at.
	entries map[*unwind.Location]*function
}

// stockSample handles a sample of a tracepoint, of a probe of perf's, or of a counter.
func (r *Reader) stockSample(t *thread, src *source) {
	s := &r.rec.Sample
	f := frame{thread: t}
	f.pos, _ = s.Regs.Get(perfdata.RegSP)
	inUser := r.rec.Mode() == perfdata.ModeUser
	probe := stackwalk.Probe{Hit: inUser && (src.ip != nil || src.function != nil), Returned: inUser && src.function != nil}
	at := s.IP
	if src.function != nil {
		at = word(src.function, s.Raw)
	}
	if probe.Hit && r.partner(src) != nil && r.stockProbe(&f, src, at) {
		return
	}

	plain := src.event.Attr.Type != perfdata.TypeTracepoint
	e := r.event(&f, src.event.Name, &probe, src.hasStack)
	e.Addr, e.ReturnAddr = at, word(src.returnIP, s.Raw)
	if plain {
		e.Count = s.Period
	} else {
		e.values = &src.fields
	}
	var loc *unwind.Location
	switch {
	case inUser && (plain || probe.Hit):
		loc = t.process.space.At(at)
	case plain || src.ip != nil || src.function != nil:
		loc = r.unwinder.InKernel(at)
	default:
		return
	}
	if plain && e.Stack == nil {
		e.Stack = r.unwinder.Alone(loc)
	}
	if fn := r.functionAt(loc); fn != nil {
		e.Func = &fn.Func
	}
}

func (r *Reader) functionAt(loc *unwind.Location) *function {
	if symbol := loc.Symbol().Symbol; symbol != "" {
		return r.function(funcKey{object: loc.Mapping.Path, buildID: loc.Mapping.BuildID, symbol: symbol})
	}
	return nil
}

func (r *Reader) partner(src *source) *source {
	if src.sought {
		return src.partner
	}
	src.sought = true
	want, isReturn := strings.CutSuffix(src.event.Name, returnSuffix)
	if isReturn != (src.function != nil) {
		return nil
	}
	if !isReturn {
		want += returnSuffix
	}
	for _, e := range r.src.Events() {
		if e.Name != want {
			continue
		}
		if other := r.source(e); isReturn && other.ip != nil || !isReturn && other.function != nil {
			src.partner = other
		}
	}
	return src.partner
}

// stockProbe pairs a hit of perf's entry or return probe at an address, and
// reports whether it is one of a pair.
func (r *Reader) stockProbe(f *frame, src *source, at uint64) bool {
	entries, isReturn := src, src.function != nil
	if isReturn {
		entries = src.partner
	}
	loc := f.thread.process.space.At(at)
	fn := r.stockFunction(entries, loc)
	if fn == nil {
		return false
	}
	s := &r.rec.Sample
	h := hit{frame: *f, fn: fn, sp: f.pos, bias: at}
	byPosition := r.byPosition(src) && h.sp != 0
	var e *Event
	switch {
	case isReturn && byPosition:
		h.pos -= 8
		h.caller = word(src.returnIP, s.Raw)
		e = r.returned(&h)
	case isReturn:
		h.caller = word(src.returnIP, s.Raw)
		e = r.leaveInOrder(&h)
	case byPosition:
		if len(s.Stack) >= 8 {
			h.caller = binary.LittleEndian.Uint64(s.Stack)
		}
		e = r.enter(&h, loc)
	default:
		e = r.enterInOrder(&h, loc, src.hasStack)
	}
	if e != nil {
		e.values = &src.fields
	}
	return true
}

// stockFunction returns the function that an entry probe stands for at loc, or
// nil if loc is not the start of one.
func (r *Reader) stockFunction(src *source, loc *unwind.Location) *function {
	fn, ok := src.entries[loc]
	if ok {
		return fn
	}
	symbol := loc.Symbol()
	switch {
	case symbol.Symbol == "":
		key := funcKey{symbol: src.event.Name[strings.IndexByte(src.event.Name, ':')+1:]}
		if loc.Mapping != nil {
			key.object = loc.Mapping.Path
		}
		fn = r.function(key)
	case symbol.Offset == 0:
		fn = r.functionAt(loc)
	}
	if fn != nil {
		fn.returns, fn.callName, fn.returnName = returnsUretprobe, src.event.Name, src.partner.event.Name
	}
	const maxEntries = 1 << 12 // each new process adds one
	if src.entries == nil || len(src.entries) == maxEntries {
		src.entries = map[*unwind.Location]*function{}
	}
	src.entries[loc] = fn
	return fn
}

// byPosition reports whether both probes of a pair sample rsp and the stack.
func (r *Reader) byPosition(src *source) bool {
	const need = perfdata.SampleRegsUser | perfdata.SampleStackUser
	arch := r.src.Info().Arch
	return (arch == "" || arch == "x86_64") && src.event.Attr.SampleType&src.partner.event.Attr.SampleType&need == need
}

// enterInOrder opens a call of unknown position inside the thread's innermost one.
func (r *Reader) enterInOrder(h *hit, entry *unwind.Location, hasStack bool) *Event {
	// Calls that longjmp left pile up until a call around them returns.
	const maxDepth = 1 << 16
	k := r.homeTrack(h.thread)
	if k.top != nil && k.top.Depth == maxDepth {
		r.endTrack(k, EndUnseen)
	}
	c := r.push(h.thread, k, h.fn, 0, h.bias)
	c.dropped = c.Depth >= maxPending
	if hasStack && r.wantStacks() {
		c.Stack = h.thread.process.space.Whole(r.rec, &stackwalk.Probe{Hit: true, Entry: entry}).Stack
	}
	return r.emitCall(h.thread, c)
}

// leaveInOrder ends the innermost call of h's function that the kernel can report.
func (r *Reader) leaveInOrder(h *hit) *Event {
	k := r.homeTrack(h.thread)
	var match, deep *Call
	for c := k.top; c != nil && match == nil; c = c.Parent {
		switch {
		case c.fn != h.fn:
		case !c.dropped:
			match = c
		case deep == nil:
			deep = c
		}
	}
	switch {
	case match == nil && deep != nil:
		match = deep // calls that longjmp left made it look deeper than it is
		deep = nil
	case match == nil:
		match = r.push(h.thread, k, h.fn, 0, h.bias)
		match.Headless = true
	}
	r.use(h.thread, k)
	r.endAbove(match)
	match.ret = h.caller
	// After a longjmp the kernel may have had room for deep, and then this return is its.
	match.unsure = deep != nil
	return r.pop(k, EndReturn, 0)
}
