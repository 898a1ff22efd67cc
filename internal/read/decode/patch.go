package decode

import (
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// The patch engine's hits take one path from here on, whether they were ordinary samples or in a block.

// patchSample is the sample that a hit's stack is walked from, with room for its slices.
type patchSample struct {
	perfdata.Record
	regs  [3]uint64
	chain []uint64
}

// of returns the sample for an entry or a point.
func (s *patchSample) of(hit *packed.Hit) *perfdata.Record {
	const abi64, frameRegs = 2, 1<<perfdata.RegBP | 1<<perfdata.RegSP
	s.Misc, s.regs[0], s.regs[1], s.regs[2] = uint16(perfdata.ModeUser), hit.BX, hit.BP, hit.SP
	sample, regs := &s.Sample, &s.Sample.Regs
	sample.IP, sample.Stack, sample.Callchain = hit.IP, hit.Stack, nil
	if regs.ABI, regs.Mask, regs.Values = abi64, frameRegs, s.regs[1:]; hit.BX != 0 {
		regs.Mask, regs.Values = frameRegs|1<<perfdata.RegBX, s.regs[:]
	}
	if len(hit.Chain) > 0 {
		s.chain = append(append(s.chain[:0], perfdata.ContextUser, hit.IP), hit.Chain...)
		sample.Callchain = s.chain
	}
	return &s.Record
}

// patchSample handles a hit that is an ordinary sample.
func (d *Decoder) patchSample(h *pair.Hit, e *event) {
	s := &h.Sample.Sample
	site, _ := e.site.Uint(s.Raw)
	hit := packed.Hit{
		Site: uint32(site), IP: s.IP, SP: word(e.sp, s.Raw), Word: word(e.caller, s.Raw) | word(e.aux, s.Raw),
		Stack: s.Stack,
	}
	if waited, ok := e.waited.Uint(s.Raw); ok {
		hit.Waited, hit.Data = waited, s.Raw[e.waited.Offset+e.waited.Size:]
	}
	hit.BP, _ = s.Regs.Get(perfdata.RegBP)
	hit.BX, _ = s.Regs.Get(perfdata.RegBX)
	// A chain starts with its context, the site and the caller. One that was not walked was made for perf alone.
	leading := 3
	if hit.Word == 0 {
		leading-- // a point has no caller
	}
	if e.hasChain && len(s.Callchain) > leading {
		hit.Chain = s.Callchain[leading:]
	}
	d.patchHit(h.Thread, &hit)
}

// patchHit handles a hit of the running thread, at the present time.
func (d *Decoder) patchHit(t *pair.Thread, hit *packed.Hit) {
	if hit.Waited != 0 {
		d.pairer.Waited(t, hit.Waited)
	}
	s := d.tables.known(hit.Site)
	if s == nil {
		s = d.site(hit.Site)
	}
	if s == nil || s.isGo && len(hit.Data) < s.DataSize || s.isGo && s.DataSize < probetab.GoContextSize {
		d.opts.Warn("some hits are from sites that the recording does not describe; they are left out")
		return
	}
	var h pair.Hit // a literal would be built elsewhere and then copied, which stalls the CPU
	if h.Thread, h.Pos, h.SP = t, hit.SP+s.pushed, hit.SP; s.fn != nil {
		h.Func = &s.fn.traced
	}
	h.Bias, h.Cost, h.Sample = hit.IP-s.addr, uint64(d.cost.Emulated), &d.sampled.Record
	if s.isGo {
		context := hit.Data[s.DataSize-probetab.GoContextSize:]
		d.pairer.InGoroutine(&h, binary.LittleEndian.Uint64(context), binary.LittleEndian.Uint64(context[8:]))
	}
	var step *pair.Step
	switch {
	case s.entry:
		h.Caller, h.BP, h.Sample = hit.Word, hit.BP, d.sampled.of(hit)
		if h.Func.Library {
			d.enterLibrary(&h, s, s.inData, hit.Data)
			return
		}
		step = d.pairer.Enter(&h, d.locate(&h, s, h.Func.Start))
	case s.exit != noExit:
		if h.Helper = s.helper; s.exit == exitRet { // the usual case, without another call
			step = d.pairer.Leave(&h)
		} else {
			d.exit(&h, s, hit.Word)
		}
		if d.pairer.HasClosed() {
			d.lendResults(s, hit.Data)
		}
	default:
		h.Sample = d.sampled.of(hit)
		step = d.point(&h, s, hit.IP, hit.Word, false)
	}
	if s.inData != nil {
		d.batch.keepValues(step, s.inData, hit.Data)
	}
}
