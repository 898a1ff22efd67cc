package uprobe

import (
	"os"
	"unsafe"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/record/internal/uprobe/ring"
)

// descriptor is an event that is open on one task and one CPU, with the copies that other tasks have inherited.
//
// An event that running threads can inherit must not be enabled later. inherit_event reads the state before it
// lists the copy, so a copy that is being made meanwhile stays disabled, and so do its own copies.
// Such an event is opened enabled, and gets its ring in order to start. That holds for
// all copies at once, since perf_output_begin takes the ring of the original.
type descriptor struct {
	*perf.Event
	cpu int // an index in rings.cpus

	laterRing *ring.Ring // nil if it was opened disabled, and so has its ring
	earlyHits uint64     // its count just after it got laterRing
}

// openDescriptor opens an event that writes nothing to the ring until it is started.
func openDescriptor(attr *perf.Attr, tid int, r *ring.Ring) (*descriptor, error) {
	event, err := perf.Open(attr, tid, r.CPU, nil)
	if err != nil {
		return nil, err
	}
	if !attr.Options.Disabled {
		return &descriptor{Event: event, laterRing: r}, nil
	}
	if err := event.SetOutput(r.Owner); err != nil {
		_ = event.Close()
		return nil, err
	}
	return &descriptor{Event: event}, nil
}

func (d *descriptor) start() error {
	if d.laterRing == nil {
		return d.Enable()
	}
	if err := d.SetOutput(d.laterRing.Owner); err != nil {
		return err
	}
	// In the other order, a hit between the two calls would count as lost.
	count, err := d.ReadCount()
	d.earlyHits = count.Value
	return err
}

// hits returns how often the event has been hit since it was started.
func (d *descriptor) hits() (uint64, error) {
	count, err := d.ReadCount()
	return count.Value - min(d.earlyHits, count.Value), err
}

// setFilter narrows a tracepoint, also for the tasks that inherit it. go-perf lacks this ioctl.
func setFilter(event *perf.Event, filter string) error {
	fd, err := event.FD()
	if err != nil {
		return err
	}
	text := append([]byte(filter), 0)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.PERF_EVENT_IOC_SET_FILTER, uintptr(unsafe.Pointer(&text[0]))); errno != 0 {
		return os.NewSyscallError("PERF_EVENT_IOC_SET_FILTER", errno)
	}
	return nil
}
