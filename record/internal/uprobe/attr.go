package uprobe

import (
	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// baseAttr returns what all events in a recording have in common.
func baseAttr(kind perf.EventType, config uint64) perf.Attr {
	return perf.Attr{
		Label: "gouprobe", // spares go-perf its search for one
		Type:  kind, Config: config, Sample: 1, ClockID: records.Clock,
		SampleFormat: perf.SampleFormat{Identifier: true, IP: true, Tid: true, Time: true, CPU: true},
		Options:      perf.Options{Disabled: true, SampleIDAll: true, UseClockID: true},
	}
}

// sampleStack makes an event sample the stack. It takes the kernel's chain or
// a slice and never both, because perf would print the stack twice.
func sampleStack(a *perf.Attr, stack fetch.Stack, values bool) {
	if stack == (fetch.Stack{}) {
		return
	}
	sampleFrame(a)
	if a.SampleFormat.Callchain = true; stack.Chain {
		return
	}
	a.SampleFormat.UserStack, a.SampleStackUser = true, uint32(stack.Bytes+7)&^7
	a.Options.ExcludeUserCallchain = true
	a.SampleRegistersUser |= 1 << perfdata.RegIP
	if values {
		// The loader's lazy binding keeps its frame in rbx, which elsewhere may hold an argument.
		a.SampleRegistersUser |= 1 << perfdata.RegBX
	}
}

// sampleFrame makes an event sample the registers that tell where the caller's frame is.
func sampleFrame(a *perf.Attr) {
	a.SampleFormat.UserRegisters = true
	a.SampleRegistersUser |= 1<<perfdata.RegBP | 1<<perfdata.RegSP
}

// largestSlice returns the most stack bytes that a sample may have.
func largestSlice(sets []*sites.Set, o engine.Options) int {
	largest := o.Stack.Bytes
	if o.AutoStack && o.Events {
		largest = fetch.DefaultSlice
	}
	if o.Syscalls {
		largest = max(largest, syscallStack(o, false).Bytes)
	}
	for _, set := range sets {
		for i := range set.Probes {
			largest = max(largest, set.Probes[i].Stack.Bytes)
		}
	}
	return largest
}

// largestRecord returns a bound on what one record of an event takes in a ring, with the record of a loss before it.
func largestRecord(a *perf.Attr) int {
	const (
		fixed = 128      // a switch, or the start of a sample
		raw   = 9 << 10  // the registers, and PERF_MAX_TRACE_SIZE
		chain = 8 * 1024 // eight times the default of kernel.perf_event_max_stack
	)
	size := fixed + int(a.SampleStackUser)
	if a.SampleFormat.Raw {
		size += raw
	}
	if a.SampleFormat.Callchain {
		size += chain
	}
	return size
}

// fileAttr restates an event's attributes for the file; go-perf keeps its own encoding private.
func fileAttr(a *perf.Attr) perfdata.Attr {
	bits := func(set map[uint64]bool) (all uint64) {
		for bit, on := range set {
			if on {
				all |= bit
			}
		}
		return all
	}
	f, o := a.SampleFormat, a.Options
	return perfdata.Attr{
		Type: uint32(a.Type), Config: a.Config, SamplePeriod: a.Sample, ClockID: a.ClockID,
		SampleRegsUser: a.SampleRegistersUser, SampleStackUser: a.SampleStackUser,
		SampleType: bits(map[uint64]bool{
			perfdata.SampleIdentifier: f.Identifier, perfdata.SampleIP: f.IP, perfdata.SampleTID: f.Tid,
			perfdata.SampleTime: f.Time, perfdata.SampleCPU: f.CPU, perfdata.SamplePeriod: f.Period,
			perfdata.SampleRaw: f.Raw, perfdata.SampleCallchain: f.Callchain,
			perfdata.SampleRegsUser: f.UserRegisters, perfdata.SampleStackUser: f.UserStack,
		}),
		Flags: bits(map[uint64]bool{
			perfdata.FlagDisabled: o.Disabled, perfdata.FlagSampleIDAll: o.SampleIDAll, perfdata.FlagUseClockID: o.UseClockID,
			perfdata.FlagMmap: o.Mmap, perfdata.FlagMmap2: o.Mmap2, perfdata.FlagTask: o.Task,
			perfdata.FlagComm: o.Comm, perfdata.FlagCommExec: o.CommExec,
			unix.PerfBitContextSwitch:           o.ContextSwitch,
			perfdata.FlagExcludeCallchainKernel: o.ExcludeKernelCallchain,
			perfdata.FlagExcludeCallchainUser:   o.ExcludeUserCallchain,
		}),
	}
}
