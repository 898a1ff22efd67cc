package report

import (
	"encoding/binary"
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// faultSuffix ends the name of the event for a fault that a handler took over.
const faultSuffix = "__fault"

// faultPlace is an instruction at which a call can crash before its entry site.
type faultPlace struct {
	*probetab.Fault
	table *table
	site  int // the entry's index in the table
}

func (r *Reader) addFaults(t *table) {
	for i := range t.Sites {
		for j := range t.Sites[i].Faults {
			f := &t.Sites[i].Faults[j]
			r.faults[f.Offset] = append(r.faults[f.Offset], faultPlace{f, t, i})
		}
	}
}

// faultAt returns the place that a run-time address is, if it is one.
func (r *Reader) faultAt(p *process, ip uint64) (faultPlace, bool) {
	m := p.space.At(ip).Mapping
	if m == nil {
		return faultPlace{}, false
	}
	for _, f := range r.faults[addr.Off(ip-m.Start+m.Offset)] {
		// A file can have many paths, and a path one file after another.
		if o := &f.table.Object; o.BuildID == m.BuildID && o.BuildID != "" || o.Path == m.Path && (o.BuildID == "" || m.BuildID == "") {
			return f, true
		}
	}
	return faultPlace{}, false
}

// faultSample handles the delivery of a fault's signal. Faults in other places
// than before an entry site hide no call, and make no event.
func (r *Reader) faultSample(t *thread, src *source) {
	sample := &r.rec.Sample
	ip, _ := sample.Regs.Get(perfdata.RegIP)
	f, ok := r.faultAt(t.process, ip)
	if !ok {
		return
	}
	sample.IP = ip // from here on it is a hit at that place, and not in the kernel
	s := r.siteOf(f.table, f.site)
	h := hit{fn: s.fn, bias: ip - uint64(f.Addr)}
	h.sp, _ = sample.Regs.Get(perfdata.RegSP)
	h.thread, h.pos = t, h.sp+uint64(f.Pushed)
	if f.Pushed >= 0 && f.Pushed <= int64(len(sample.Stack))-8 {
		h.caller = binary.LittleEndian.Uint64(sample.Stack[f.Pushed:])
	}
	entry := r.locate(t, s, s.fn.start, h.bias)

	var e *Event
	if word(src.handler, sample.Raw) == 0 { // SIG_DFL: the process ends here
		e = r.enter(&h, entry)
	} else {
		// If the handler returns, the site is hit after all. If it jumps away, the next
		// hit is another call. No sample tells the two apart, so this counts as neither.
		probe := stackwalk.Probe{Hit: true, SP: h.sp, Slot: h.pos, Caller: h.thread.trueReturn(h.pos, h.caller)}
		e = r.event(&h.frame, s.fn.callName+faultSuffix, &probe, true)
		e.Func = &s.fn.Func
		r.warn(fmt.Sprintf("%s faulted before its entry probe, and a signal handler took over: such a call counts only if it was resumed, "+
			"and is timed from then; see the events %s, or trace this function alone with -f", s.fn.Name, e.Name))
	}
	if e != nil {
		e.values = &valueSource{layout: s.Values, types: &f.table.Types, registers: f.Regs}
	}
}

// perfRegisters gives perf's number for the name of each general register.
var perfRegisters = map[string]int{
	"ax": perfdata.RegAX, "bx": perfdata.RegBX, "cx": perfdata.RegCX, "dx": perfdata.RegDX,
	"si": perfdata.RegSI, "di": perfdata.RegDI, "bp": perfdata.RegBP,
	"r8": perfdata.RegR8, "r9": perfdata.RegR8 + 1, "r10": perfdata.RegR8 + 2, "r11": perfdata.RegR8 + 3,
	"r12": perfdata.RegR8 + 4, "r13": perfdata.RegR8 + 5, "r14": perfdata.RegR8 + 6, "r15": perfdata.RegR8 + 7,
}

// registerBytes returns what a fetch of a register would have, or nil.
func registerBytes(name string, regs *perfdata.Regs) []byte {
	n, known := perfRegisters[name]
	word, sampled := regs.Get(n)
	if !known || !sampled {
		return nil
	}
	return binary.LittleEndian.AppendUint64(nil, word)
}
