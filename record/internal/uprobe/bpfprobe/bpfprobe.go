// Package bpfprobe attaches many uprobes at once, through BPF's uprobe_multi.
//
// tracefs compares each new probe with all that it has, so 100,000 take minutes.
// A link takes any number in linear time. Its program fetches what the probes'
// definitions say, and writes the very sample that tracefs would have written.
package bpfprobe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// Supported returns why links cannot be used, or nil.
func Supported() error {
	// Earlier kernels have links too, but their uprobe_multi_link_filter knows a link's process by its main thread
	// or by its memory. So they miss threads or count a vfork twice, which no quick trial can show.
	var u unix.Utsname
	var major, minor int
	_ = unix.Uname(&u)
	if _, _ = fmt.Sscanf(unix.ByteSliceToString(u.Release[:]), "%d.%d", &major, &minor); major<<8|minor < 6<<8|12 {
		return errors.New("BPF links need Linux 6.12 or later")
	}
	err := features.HaveBPFLinkUprobeMulti()
	if errors.Is(err, os.ErrPermission) {
		return errors.New("BPF links need CAP_BPF and CAP_PERFMON")
	}
	return err
}

// Event is the probes of one kind of sample, loaded into the kernel.
type Event struct {
	probes []tracefs.Probe
	maps   maps
	// A program that writes samples must not wait for a page. So where the probes read
	// memory that may not be in, prefaulter reads it first, with a program that may.
	sampler, prefaulter *ebpf.Program
}

type maps struct {
	rows    *ebpf.Map // for each probe, how its fetches differ from the others'
	outputs *ebpf.Map // for each CPU, the perf event that takes the samples
	hits    *ebpf.Map // for each CPU, the samples written or dropped
}

// Load loads probes that tracefs would accept as one event, of the given format.
func Load(format *tracepoint.Format, probes []tracefs.Probe) (*Event, error) {
	e := &Event{probes: probes}
	if err := e.load(format); err != nil {
		e.Close()
		return nil, fmt.Errorf("cannot load the probes as BPF: %w", err)
	}
	return e, nil
}

func (e *Event) load(format *tracepoint.Format) (err error) {
	c, err := compile(format, e.probes)
	if err != nil {
		return err
	}
	rows := &ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: uint32(c.rows.width), MaxEntries: uint32(len(e.probes))}
	if e.maps.rows, err = ebpf.NewMap(rows); err != nil {
		return err
	}
	for i := range e.probes {
		if err := e.maps.rows.Put(uint32(i), c.rows.row(i)); err != nil {
			return err
		}
	}
	if e.maps.outputs, err = ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.PerfEventArray}); err != nil {
		return err
	}
	if e.maps.hits, err = ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8, MaxEntries: 1}); err != nil {
		return err
	}
	// The kernel keeps the helpers that read memory and write samples for programs that allow the GPL.
	spec := ebpf.ProgramSpec{Name: "gouprobe", Type: ebpf.Kprobe, AttachType: ebpf.AttachTraceUprobeMulti, License: "Dual BSD/GPL"}
	spec.Instructions = c.sampler(e.maps)
	if e.sampler, err = ebpf.NewProgram(&spec); err != nil || !slices.ContainsFunc(e.probes, mayWait) {
		return err
	}
	spec.Instructions, spec.Flags = c.prefaulter(e.maps), unix.BPF_F_SLEEPABLE
	e.prefaulter, err = ebpf.NewProgram(&spec)
	return err
}

// mayWait reports whether a probe reads other memory than the return address and its own instruction.
func mayWait(p tracefs.Probe) bool {
	return slices.ContainsFunc(p.Fields, func(f fetch.Field) bool {
		a := f.Arg
		here := a.From == fetch.FromReg && (a.Reg == x86.SP || a.Reg == x86.IP) && slices.Equal(a.Derefs, []int64{0})
		return len(a.Derefs) > 0 && !here
	})
}

// SetOutput sends a CPU's samples to a perf event of the kind PERF_COUNT_SW_BPF_OUTPUT.
// That event's attributes say what else a sample holds, and it switches the sampling on and off.
func (e *Event) SetOutput(cpu, fd int) error { return e.maps.outputs.Put(uint32(cpu), uint32(fd)) }

// Attach puts the probes into the threads of a process, or with 0 into all. A
// child has its parent's breakpoints but no samples. The links are the
// caller's to close, even beside an error.
func (e *Event) Attach(pid int) (links []io.Closer, err error) {
	links, err = e.attach(links, e.sampler, pid, func(tracefs.Probe) bool { return true })
	if err == nil && e.prefaulter != nil {
		links, err = e.attach(links, e.prefaulter, pid, mayWait) // consumer_add puts the newest link first
	}
	return links, err
}

func (e *Event) attach(links []io.Closer, program *ebpf.Program, pid int, wanted func(tracefs.Probe) bool) ([]io.Closer, error) {
	byFile := map[string]*link.UprobeMultiOptions{}
	for i, p := range e.probes {
		if !wanted(p) {
			continue
		}
		if byFile[p.Place] == nil {
			byFile[p.Place] = &link.UprobeMultiOptions{PID: uint32(pid)}
		}
		o := byFile[p.Place]
		o.Addresses, o.Cookies = append(o.Addresses, uint64(p.Offset)), append(o.Cookies, uint64(i))
	}
	for path, options := range byFile {
		file, err := link.OpenExecutable(path)
		if err != nil {
			return links, err
		}
		attach := file.UprobeMulti
		if e.probes[0].Return {
			attach = file.UretprobeMulti
		}
		l, err := attach(nil, program, options)
		if err != nil {
			return links, fmt.Errorf("cannot link %d probes: %w", len(options.Addresses), err)
		}
		links = append(links, l)
	}
	return links, nil
}

// Hits returns, by the CPU's number, how many samples were written or found no room.
func (e *Event) Hits() (hits []uint64, err error) {
	err = e.maps.hits.Lookup(uint32(0), &hits)
	return hits, err
}

// Close unloads the event, once its links are closed too.
func (e *Event) Close() {
	for _, c := range []io.Closer{e.sampler, e.prefaulter, e.maps.rows, e.maps.outputs, e.maps.hits} {
		_ = c.Close() // the library's objects may be nil
	}
}
