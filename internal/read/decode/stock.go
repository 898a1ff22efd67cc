package decode

import (
	"encoding/binary"
	"strings"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
)

// stock is what is known of an event that gouprobe did not define.
type stock struct {
	fields *valueSource // nil if it has no format
	// partner is the return probe of an entry probe, or the reverse. "perf probe"
	// names them NAME and NAME__return.
	partner *event
	sought  bool
	// entries holds the function of each address that an entry probe was hit at.
	entries map[*stackwalk.Location]*function
}

// stockSample handles a sample of a tracepoint, of a probe of perf's, or of a counter.
func (d *Decoder) stockSample(h *pair.Hit, e *event) {
	s := &h.Sample.Sample
	h.Pos, _ = s.Regs.Get(perfdata.RegSP)
	inUser := h.Sample.Mode() == perfdata.ModeUser
	probe := stackwalk.Probe{Hit: inUser && (e.ip != nil || e.function != nil), Returned: inUser && e.function != nil}
	at := s.IP
	if e.function != nil {
		at = word(e.function, s.Raw)
	}
	if probe.Hit && d.partner(e) != nil && d.stockProbe(h, e, at) {
		return
	}

	plain := e.Attr.Type != perfdata.TypeTracepoint
	step, point := d.pairer.Point(h, &probe, e.hasStack), Point{Name: e.Name}
	step.Addr, step.Return = at, word(e.returnIP, s.Raw)
	if plain {
		point.Count = s.Period
	} else {
		d.batch.keepValues(step, e.fields, s.Raw)
	}
	var loc *stackwalk.Location
	switch {
	case inUser && (plain || probe.Hit):
		loc = h.Thread.Space().At(at)
	case plain || e.ip != nil || e.function != nil:
		loc = d.unwinder.InKernel(at)
	}
	if plain && step.Stack == 0 {
		step.Stack = d.pairer.AddStack(d.unwinder.Alone(loc))
	}
	if loc != nil {
		if fn := d.funcs.at(loc); fn != nil {
			point.Func = &fn.Func
		}
	}
	d.batch.describe(step, point)
}

func (d *Decoder) partner(e *event) *event {
	if e.sought {
		return e.partner
	}
	e.sought = true
	want, isReturn := strings.CutSuffix(e.Name, returnSuffix)
	if isReturn != (e.function != nil) {
		return nil
	}
	if !isReturn {
		want += returnSuffix
	}
	for _, described := range d.src.Events() {
		if described.Name != want {
			continue
		}
		if other := d.event(described); isReturn && other.ip != nil || !isReturn && other.function != nil {
			e.partner = other
		}
	}
	return e.partner
}

// stockProbe pairs a hit of perf's entry or return probe at an address, and
// reports whether it is one of a pair.
func (d *Decoder) stockProbe(h *pair.Hit, e *event, at uint64) bool {
	entries, isReturn := e, e.function != nil
	if isReturn {
		entries = e.partner
	}
	loc := h.Thread.Space().At(at)
	fn := d.stockFunction(entries, loc)
	if fn == nil {
		return false
	}
	s := &h.Sample.Sample
	h.Func, h.SP, h.Bias = &fn.traced, h.Pos, at
	byPosition := d.byPosition(e) && h.SP != 0
	var step *pair.Step
	switch {
	case isReturn && byPosition:
		h.Pos -= 8
		h.Caller = word(e.returnIP, s.Raw)
		step = d.pairer.Returned(h)
	case isReturn:
		h.Caller = word(e.returnIP, s.Raw)
		step = d.pairer.LeaveInOrder(h)
	case byPosition:
		if h.BP, _ = s.Regs.Get(perfdata.RegBP); len(s.Stack) >= 8 {
			h.Caller = binary.LittleEndian.Uint64(s.Stack)
		}
		step = d.pairer.Enter(h, loc)
	default:
		step = d.pairer.EnterInOrder(h, loc, e.hasStack)
	}
	d.batch.keepValues(step, e.fields, s.Raw)
	return true
}

// stockFunction returns the function that an entry probe stands for at loc, or
// nil if loc is not the start of one.
func (d *Decoder) stockFunction(e *event, loc *stackwalk.Location) *function {
	fn, ok := e.entries[loc]
	if ok {
		return fn
	}
	symbol := loc.Symbol()
	switch {
	case symbol.Symbol == "":
		key := funcKey{symbol: e.Name[strings.IndexByte(e.Name, ':')+1:]}
		if loc.Mapping != nil {
			key.object = loc.Mapping.Path
		}
		fn = d.funcs.get(key)
	case symbol.Offset == 0:
		fn = d.funcs.at(loc)
	}
	if fn != nil {
		fn.traced.Returns = pair.ReturnsUretprobe
		d.funcs.name(fn, e.Name, e.partner.Name)
	}
	const maxEntries = 1 << 12 // each new process adds one
	if e.entries == nil || len(e.entries) == maxEntries {
		e.entries = map[*stackwalk.Location]*function{}
	}
	e.entries[loc] = fn
	return fn
}

// byPosition reports whether both probes of a pair sample rsp and the stack.
func (d *Decoder) byPosition(e *event) bool {
	const need = perfdata.SampleRegsUser | perfdata.SampleStackUser
	arch := d.src.Info().Arch
	return (arch == "" || arch == "x86_64") && e.Attr.SampleType&e.partner.Attr.SampleType&need == need
}
