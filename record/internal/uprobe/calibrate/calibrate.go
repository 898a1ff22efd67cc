// Package calibrate measures what a probe hit costs on this machine, on a few
// instructions that it maps into this process.
package calibrate

import (
	"errors"
	"math"
	"os"
	"runtime"
	"time"
	"unsafe"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// The offsets of the functions in code.
const (
	emulated = 13
	returned = 16
	stepped  = 19
)

// code starts with a loop that calls rbx rax times, with rcx as the frame
// pointer. Those are the registers of a Go function's first three arguments.
var code = []byte{
	0x55, 0x48, 0x89, 0xcd, // push %rbp; mov %rcx,%rbp
	0xff, 0xd3, 0x48, 0xff, 0xc8, 0x75, 0xf9, // call *%rbx; dec %rax; jnz to the call
	0x5d, 0xc3, // pop %rbp; ret
	0x53, 0x5b, 0xc3, // push %rbx; pop %rbx; ret
	0x53, 0x5b, 0xc3, // the same, for the uretprobe
	0x48, 0xff, 0xc2, 0xc3, // inc %rdx; ret
}

// Most of a call chain's cost is the page fault at its end, where rbp is no
// pointer. The kernel does not try to read a kernel address, so such an rbp costs no fault.
const (
	noChain     = ^uintptr(0xff)
	brokenChain = 8
)

// Trial is one measurement. A nil Trial has no result.
type Trial struct {
	done   chan struct{}
	cost   probetab.Cost
	err    error
	events []*perf.Event
}

// Start measures in the background.
func Start(group *tracefs.PrivateGroup) *Trial {
	t := &Trial{done: make(chan struct{})}
	go func() {
		defer close(t.done)
		runtime.LockOSThread() // the events are this thread's
		defer runtime.UnlockOSThread()
		t.err = t.run(group)
	}()
	return t
}

// Cost waits for the result.
func (t *Trial) Cost() (probetab.Cost, bool) {
	if t == nil || t.Err() != nil {
		return probetab.Cost{}, false
	}
	return t.cost, true
}

// Err waits for the trial, and returns why it has no result.
func (t *Trial) Err() error {
	<-t.done
	return t.err
}

// Close closes the trial's events.
func (t *Trial) Close() {
	if t == nil {
		return
	}
	<-t.done
	for _, e := range t.events {
		_ = e.Close()
	}
}

func (t *Trial) run(group *tracefs.PrivateGroup) error {
	fd, err := unix.MemfdCreate("gouprobe-trial", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "trial")
	defer func() { _ = file.Close() }()
	if _, err := file.Write(code); err != nil {
		return err
	}
	entry := tracefs.Probe{Event: group.NewEvent(), Place: tracefs.Through(file)}
	exit := tracefs.Probe{Event: group.NewEvent(), Place: entry.Place, Return: true}
	if err := errors.Join(t.attach(group, entry, emulated, returned, stepped), t.attach(group, exit, returned)); err != nil {
		return err
	}

	text, err := unix.Mmap(fd, 0, len(code), unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	defer func() { _ = unix.Munmap(text) }()
	t.cost.Emulated = measure(text, emulated, noChain)
	t.cost.Chain = max(measure(text, emulated, brokenChain)-t.cost.Emulated, 0)
	t.cost.Uretprobe = max(measure(text, returned, noChain)-t.cost.Emulated, 0)
	t.cost.Stepped = measure(text, stepped, noChain)
	if count, err := t.events[0].ReadCount(); err != nil || count.Value != 4*batches*batchSize {
		return errors.Join(errors.New("the kernel missed probe hits"), err)
	}
	return nil
}

// attach samples hits at the offsets much as a recording would.
func (t *Trial) attach(group *tracefs.PrivateGroup, probe tracefs.Probe, offsets ...addr.Off) error {
	probe.Fields = []fetch.Field{{Name: "sp", Arg: fetch.Register(x86.SP)}, {Name: "top", Arg: fetch.Memory(x86.SP, 0)}}
	for _, probe.Offset = range offsets {
		if err := group.Add(probe); err != nil {
			return err
		}
	}
	format, err := group.Activate(probe.Event)
	if err != nil {
		return err
	}
	event, err := perf.Open(&perf.Attr{
		Label: "trial", Type: perf.TracepointEvent, Config: format.ID, Sample: 1,
		SampleFormat: perf.SampleFormat{IP: true, Tid: true, Time: true, CPU: true, Raw: true, Callchain: !probe.Return},
	}, perf.CallingThread, perf.AnyCPU, nil)
	if err != nil {
		return err
	}
	t.events = append(t.events, event)
	_ = event.MapRingNumPages(32) // without a ring the estimate is a little low
	return nil
}

const batches, batchSize = 8, 16

// measure returns the ns that a call of the function at an offset takes, in the least disturbed batch.
func measure(text []byte, offset int, frame uintptr) int64 {
	// A Go function value points to a word that holds the address of its code.
	start := unsafe.Pointer(&text[0])
	closure := &start
	loop := *(*func(times int, function unsafe.Pointer, frame uintptr))(unsafe.Pointer(&closure))
	best := time.Duration(math.MaxInt64)
	for range batches {
		began := time.Now()
		loop(batchSize, unsafe.Pointer(&text[offset]), frame)
		best = min(best, time.Since(began))
	}
	return int64(best / batchSize)
}
