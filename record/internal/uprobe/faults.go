package uprobe

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata"
)

// An entry site may lie behind a read through a pointer, so a call can crash
// before it is seen. The delivery of the signal is sampled in its place.

var signalDelivery = tracefs.Event{Group: "signal", Name: "signal_deliver"}

// faultFilter passes what the CPU raises. Signals that a process sends have no positive code.
var faultFilter = fmt.Sprintf("(sig == %d || sig == %d) && code > 0", unix.SIGSEGV, unix.SIGBUS)

// generalRegisters is rax to rsp and r8 to r15, as perf numbers them.
const generalRegisters = 0xff<<perfdata.RegAX | 0xff<<perfdata.RegR8

func seesFaults(fs *tracefs.FS) bool {
	format, err := fs.Format(signalDelivery)
	return err == nil && format.Field("sa_handler") != nil
}

// defineCrashes returns the event for the signals that end a process, if the kernel has what that takes.
func (d *definer) defineCrashes() ([]*perfEvent, error) {
	if !d.env.UserSpace || d.env.Target.All || d.env.Inbox != nil || !seesFaults(d.fs) {
		return nil, nil
	}
	var signals []string
	for _, signal := range probetab.CrashSignals {
		signals = append(signals, fmt.Sprintf("sig == %d", signal))
	}
	event, err := d.signalEvent(probetab.CrashEvent, fetch.DefaultSlice, "sa_handler == 0 && ("+strings.Join(signals, " || ")+")")
	if err != nil {
		return nil, err
	}
	event.attr.SampleRegistersUser |= generalRegisters
	d.hasCrashes = true
	return []*perfEvent{event}, nil
}

// defineFaults returns the event for the other faults, the first time that some site needs it.
func (d *definer) defineFaults(sets []*sites.Set) ([]*perfEvent, error) {
	needs := func(set *sites.Set) bool {
		return slices.ContainsFunc(set.Table.Sites, func(s probetab.Site) bool { return len(s.Faults) > 0 })
	}
	if d.hasFaults || !slices.ContainsFunc(sets, needs) {
		return nil, nil
	}
	// The function has not made its frame yet, so a chain would skip its caller. Take a slice.
	slice, filter := fetch.DefaultSlice, faultFilter
	switch asked := d.env.Stack; {
	case asked.Chain:
		slice = 8
	case asked.Bytes == 0 && !d.env.AutoStack:
		slice = 0
	}
	if d.hasCrashes {
		filter += " && sa_handler != 0"
	}
	event, err := d.signalEvent(probetab.FaultEvent, slice, filter)
	if err != nil {
		return nil, err
	}
	if d.hasFaults = true; d.env.Values {
		event.attr.SampleRegistersUser |= generalRegisters
	}
	return []*perfEvent{event}, nil
}

func (d *definer) signalEvent(name string, slice int, filter string) (*perfEvent, error) {
	event, err := d.newEvent(signalDelivery, name, fetch.Stack{Bytes: slice})
	if err != nil {
		return nil, err
	}
	sampleFrame(&event.attr)
	event.attr.SampleRegistersUser |= 1 << perfdata.RegIP
	event.attr.Options.ExcludeKernelCallchain = event.attr.SampleFormat.Callchain
	event.filter, event.startsFirst = filter, true
	return event, nil
}
