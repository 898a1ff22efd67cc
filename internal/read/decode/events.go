package decode

import (
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// event is one of the recording's events, with the fields that pairing needs.
// A field that it lacks is nil.
type event struct {
	*perfdata.Event
	site, sp, caller, aux, g, stackTop *tracepoint.Field
	// The kernel's own fields: ip of a probe; function and returnIP of a return probe.
	ip, function, returnIP *tracepoint.Field
	handler                *tracepoint.Field // of probetab.FaultEvent
	waited                 *tracepoint.Field // of the patch engine's samples
	syscall                *syscallFields    // of the events of --syscalls
	isBlock                bool              // it is probetab.BlockEvent
	isCrash                bool
	hasStack               bool
	hasChain               bool // the kernel walks the user's frame pointers
	stock
}

func (d *Decoder) event(e *perfdata.Event) *event {
	if e.Index < len(d.events) && d.events[e.Index] != nil {
		return d.events[e.Index]
	}
	return d.newEvent(e)
}

func (d *Decoder) newEvent(e *perfdata.Event) *event {
	made := &event{Event: e, hasStack: e.Attr.SampleType&(perfdata.SampleCallchain|perfdata.SampleStackUser) != 0}
	made.hasChain = e.Attr.SampleType&perfdata.SampleCallchain != 0 && e.Attr.Flags&perfdata.FlagExcludeCallchainUser == 0
	made.isBlock = e.Name == probetab.BlockEvent
	if f := e.Format; f != nil {
		if !fromKernel(e) { // a value of -e may have that name too
			made.waited = f.Field(probetab.FieldWaited)
		}
		made.ip, made.function, made.returnIP = f.Field("__probe_ip"), f.Field("__probe_func"), f.Field("__probe_ret_ip")
		made.sp, made.caller, made.aux = f.Field(probetab.FieldSP), f.Field(probetab.FieldCaller), f.Field(probetab.FieldAux)
		made.g, made.stackTop = f.Field(probetab.FieldG), f.Field(probetab.FieldStackTop)
		if made.sp != nil && (made.ip != nil || made.function != nil) {
			made.site = f.Field(probetab.FieldSite)
		}
		made.isCrash = e.Name == probetab.CrashEvent && f.Field(probetab.FieldSignal) != nil && f.Field(probetab.FieldCode) != nil
		if e.Name == probetab.FaultEvent || made.isCrash {
			made.handler = f.Field("sa_handler")
		}
		made.fields, made.syscall = &valueSource{format: f}, syscallFieldsOf(e)
	}
	if more := e.Index + 1 - len(d.events); more > 0 {
		d.events = append(d.events, make([]*event, more)...)
	}
	d.events[e.Index] = made
	return made
}

// fromKernel tells the kernel's events from the made-up ones in a recording of the patch engine: only they have CPUs.
func fromKernel(e *perfdata.Event) bool { return e != nil && e.Attr.SampleType&perfdata.SampleCPU != 0 }

// word returns a field of eight bytes, or 0.
func word(f *tracepoint.Field, raw []byte) uint64 {
	if f == nil || f.Offset < 0 || f.Offset > len(raw)-8 {
		return 0
	}
	return binary.LittleEndian.Uint64(raw[f.Offset : f.Offset+8])
}
