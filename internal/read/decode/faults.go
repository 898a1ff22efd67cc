package decode

import (
	"encoding/binary"
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/read/pair"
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

func (ts *tables) addFaults(t *table) {
	for i := range t.Sites {
		for j := range t.Sites[i].Faults {
			f := &t.Sites[i].Faults[j]
			ts.faults[f.Offset] = append(ts.faults[f.Offset], faultPlace{f, t, i})
		}
	}
}

// faultAt returns the place that a run-time address is, if it is one.
func (ts *tables) faultAt(space *stackwalk.Process, ip uint64) (faultPlace, bool) {
	m := space.At(ip).Mapping
	if m == nil {
		return faultPlace{}, false
	}
	for _, f := range ts.faults[addr.Off(ip-m.Start+m.Offset)] {
		// A file can have many paths, and a path one file after another.
		if o := &f.table.Object; o.BuildID == m.BuildID && o.BuildID != "" || o.Path == m.Path && (o.BuildID == "" || m.BuildID == "") {
			return f, true
		}
	}
	return faultPlace{}, false
}

// faultSample handles the delivery of a fault's signal. Faults in other places
// than before an entry site hide no call, and make no event.
func (d *Decoder) faultSample(h *pair.Hit, e *event) {
	ip, _ := h.Sample.Sample.Regs.Get(perfdata.RegIP)
	f, ok := d.tables.faultAt(h.Thread.Space(), ip)
	if code, _ := e.Format.Field(probetab.FieldCode).Int(h.Sample.Sample.Raw); !ok || code <= 0 {
		return
	}
	// The sample was taken in the kernel, but the hit is where the program faulted.
	atFault := *h.Sample
	sample, s := &atFault.Sample, d.siteOf(f.table, f.site)
	sample.IP, h.Sample = ip, &atFault
	h.SP, _ = sample.Regs.Get(perfdata.RegSP)
	h.BP, _ = sample.Regs.Get(perfdata.RegBP)
	h.Func, h.Pos, h.Bias = &s.fn.traced, h.SP+uint64(f.Pushed), ip-uint64(f.Addr)
	if f.Pushed >= 0 && f.Pushed <= int64(len(sample.Stack))-8 {
		h.Caller = binary.LittleEndian.Uint64(sample.Stack[f.Pushed:])
	}
	entry := d.locate(h, s, h.Func.Start)

	var step *pair.Step
	if word(e.handler, sample.Raw) == 0 { // SIG_DFL: the process ends here
		step = d.pairer.Enter(h, entry)
	} else {
		// If the handler returns, the site is hit after all. If it jumps away, the next
		// hit is another call. No sample tells the two apart, so this counts as neither.
		probe := stackwalk.Probe{Hit: true, SP: h.SP, Slot: h.Pos, Caller: h.Thread.TrueReturn(h.Pos, h.Caller)}
		name := d.funcs.label(s.fn).Call + faultSuffix
		step = d.pairer.Point(h, &probe, true)
		step.Addr = ip
		d.batch.describe(step, Point{Name: name, Func: &s.fn.Func})
		d.opts.Warn(fmt.Sprintf("%s faulted before its entry probe, and a signal handler took over: such a call counts only if it was resumed, "+
			"and is timed from then; see the events %s, or trace this function alone with -f", s.fn.Func.Name, name))
	}
	if s.Values != nil {
		values := &valueSource{layout: s.Values, types: &f.table.Types}
		for _, name := range f.Regs {
			values.registers = append(values.registers, registerBytes(name, &sample.Regs))
		}
		d.batch.keepValues(step, values, nil)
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
