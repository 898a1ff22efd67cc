package record

import (
	"encoding/binary"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/codewatch"
)

// Two tracepoints tell the code watch what no other record does. Their samples stay out of the file.

// syscallEntry slows down each system call on the machine a little, and so is used only for programs that may move pages.
var syscallEntry = tracefs.Event{Group: "raw_syscalls", Name: "sys_enter"}

// trapFilter passes the signal of a breakpoint that is no uprobe's. handle_swbp sends it as
// the kernel (0x80), and on older kernels as a user (0).
var trapFilter = fmt.Sprintf("sig == %d && (code == 128 || code == 0)", unix.SIGTRAP)

func syscallFilter() string {
	var terms []string
	for _, number := range codewatch.Syscalls {
		terms = append(terms, fmt.Sprintf("id == %d", number))
	}
	return strings.Join(terms, " || ")
}

// defineCodeEvents tells the watch of some sites, and returns the events that it needs from now on.
func (p *probes) defineCodeEvents(sets []*selection.Set) (sources []*source) {
	want := func(e tracefs.Event, filter string) {
		if p.watched[e] {
			return
		}
		p.watched[e] = true
		// A kernel without the tracepoint goes without these warnings.
		if s, err := p.newSource(e, e.String(), selection.Stack{}); err == nil {
			s.attr.SampleFormat.UserRegisters, s.attr.SampleRegistersUser = true, 1<<perfdata.RegIP
			s.ring, s.filter, s.exits = codeRing, filter, true
			sources = append(sources, s)
			p.drainer.expectCodeEvent(s.format)
		}
	}
	for _, set := range sets {
		var sites []addr.Off
		for i := range set.Probes {
			sites = append(sites, set.Probes[i].Offset)
		}
		p.drainer.code.Probed(set.File, isProgram(set.File), sites)
		if want(signalDelivery, trapFilter); set.MovesPages {
			want(syscallEntry, syscallFilter())
		}
	}
	return sources
}

func (d *drainer) expectCodeEvent(format *tracepoint.Format) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.codeFormats[uint16(format.ID)] = format
}

// codeSample is how a sample of those events begins. The tracepoint's data follows, and then the ABI and rip.
type codeSample struct {
	Type     uint32
	_        [20]byte // the rest of the header, id, ip
	PID, TID uint32
	Time     uint64
	_        uint64 // CPU
	RawSize  uint32
}

func (d *drainer) drainCodeEvents(c *cpuRings) {
	for record := range d.take(c.code) {
		var s codeSample
		n, err := binary.Decode(record, binary.LittleEndian, &s)
		if err != nil || s.Type != unix.PERF_RECORD_SAMPLE {
			continue
		}
		raw := record[n:][:s.RawSize]
		format := d.codeFormats[binary.LittleEndian.Uint16(raw)]
		if format.System == signalDelivery.Group {
			after := binary.LittleEndian.Uint64(record[len(record)-8:])
			d.code.Trapped(s.Time, int(s.PID), after-1)
			continue
		}
		var args [6]uint64
		number, _ := format.Field("id").Uint(raw)
		words, _ := format.Field("args").Bytes(raw)
		if _, err := binary.Decode(words, binary.LittleEndian, &args); err == nil {
			d.code.Called(s.Time, int(s.PID), number, args)
		}
	}
}
