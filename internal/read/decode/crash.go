package decode

import (
	"encoding/binary"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/perfdata"
)

// crashSample handles a signal that ends its process. The event has a stack even if no other has.
func (d *Decoder) crashSample(h *pair.Hit, e *event) {
	at := *h.Sample
	s := &at.Sample
	signal, _ := e.Format.Field(probetab.FieldSignal).Int(s.Raw)
	code, _ := e.Format.Field(probetab.FieldCode).Int(s.Raw)
	// The kernel takes its sample in its own code.
	s.IP, _ = s.Regs.Get(perfdata.RegIP)
	at.Misc = at.Misc&^unix.PERF_RECORD_MISC_CPUMODE_MASK | unix.PERF_RECORD_MISC_USER
	h.Sample = &at
	h.Pos, _ = s.Regs.Get(perfdata.RegSP)

	step, point := d.pairer.Point(h, &stackwalk.Probe{}, true), Point{Name: probetab.CrashEvent}
	if step.Addr = s.IP; step.Stack == 0 && s.IP != 0 {
		// The open calls have kept no stacks, so the walk must get past their uretprobes.
		s.Stack = slices.Clone(s.Stack)
		for i := 0; i+8 <= len(s.Stack); i += 8 {
			binary.LittleEndian.PutUint64(s.Stack[i:], h.Thread.TrueReturn(h.Pos+uint64(i), binary.LittleEndian.Uint64(s.Stack[i:])))
		}
		step.Stack = d.pairer.AddStack(d.unwinder.Stack(&at))
	}
	if fn := d.funcs.at(h.Thread.Space().At(s.IP)); fn != nil {
		point.Func = &fn.Func
	}
	d.batch.describe(step, point)

	values := []value.Value{value.Enum("signal", signal, unix.SignalName(syscall.Signal(signal)))}
	// The CPU names no address for a general protection fault, and nobody does for a signal that is sent.
	const sentByKernel = 0x80
	if (signal == int64(unix.SIGSEGV) || signal == int64(unix.SIGBUS)) && code > 0 && code != sentByKernel {
		var address uint64
		var known bool
		if field := e.Format.Field(probetab.FieldAddress); field != nil {
			address, known = field.Uint(s.Raw)
		} else {
			address, known = faultAddress(h.Thread.Space(), s) // the kernel's tracepoint does not have it
		}
		if values = append(values, value.Unknown("address")); known {
			values[1] = value.Hex("address", address)
		}
	}
	d.batch.keepValues(step, &valueSource{given: values}, nil)
}

// perfNumbers has perf's number for each x86.Reg.
var perfNumbers = [...]int{
	perfdata.RegAX, perfdata.RegDX, perfdata.RegCX, perfdata.RegBX, perfdata.RegSI, perfdata.RegDI, perfdata.RegBP, perfdata.RegSP,
	perfdata.RegR8, perfdata.RegR8 + 1, perfdata.RegR8 + 2, perfdata.RegR8 + 3, perfdata.RegR8 + 4, perfdata.RegR8 + 5, perfdata.RegR8 + 6, perfdata.RegR8 + 7,
	x86.IP: perfdata.RegIP,
}

// faultAddress works out where an instruction has faulted. It reports false unless only one address can be meant.
func faultAddress(space *stackwalk.Process, s *perfdata.Sample) (address uint64, known bool) {
	const page, widest = 4096, 32
	if space.At(s.IP).Mapping == nil {
		return s.IP, s.IP < page // elsewhere there may be generated code
	}
	in, ok := space.Instruction(s.IP)
	sp, _ := s.Regs.Get(perfdata.RegSP)
	grows, movesSP := in.Grows()
	vector := in.Encoding != x86.Legacy
	switch {
	case !ok:
		return 0, false
	case !in.Mem:
		return sp - 8, in.Flow == x86.Call || movesSP && grows == 8 && in.RM != x86.SP
	case in.Segmented(), in.Calls(), movesSP, in.Encoding == x86.EVEX, vector && in.Map > 1, // gathers and masked moves
		in.Map == 1 && (in.Op&0xe7 == 0xa3 || in.Op == 0xae || in.Op == 0xc7), in.Map == 0 && in.Op&0xf8 == 0xd8: // bit strings, and saved states
		return 0, false
	}
	address, known = uint64(in.Disp), true
	for reg, scale := range map[*x86.Reg]uint8{&in.Base: 1, &in.Index: in.Scale} {
		if *reg != x86.NoReg {
			v, sampled := s.Regs.Get(perfNumbers[*reg])
			address, known = address+v*uint64(scale), known && sampled
		}
	}
	if in.Base == x86.IP {
		address += uint64(in.Len)
	}
	// An access that reaches into the next page may have faulted there.
	size := uint64(widest)
	if in.Map == 0 {
		size = 8
	}
	return address, known && address%page <= page-size
}
