package uprobe

import (
	"encoding/binary"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/codewatch"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/ring"
)

// Two tracepoints tell the code watch what no other record does. Their samples stay out of the file.

// syscallEntry slows down each system call on the machine a little, and so is used only for programs that may move pages.
var syscallEntry = tracefs.Event{Group: "raw_syscalls", Name: "sys_enter"}

// trapFilter passes the signal of a breakpoint that is no uprobe's. handle_swbp sends it as
// the kernel (0x80), and on older kernels as a user (0).
var trapFilter = fmt.Sprintf("sig == %d && (code == 128 || code == 0)", unix.SIGTRAP)

// pageCallFilter passes the system calls that may take pages of code away.
func pageCallFilter() string {
	var terms []string
	for _, number := range codewatch.Syscalls {
		terms = append(terms, fmt.Sprintf("id == %d", number))
	}
	return strings.Join(terms, " || ")
}

// defineCodeEvents tells the watch of some sites, and returns the events that it needs from now on.
func (d *definer) defineCodeEvents(sets []*sites.Set) (events []*perfEvent) {
	want := func(e tracefs.Event, filter string) {
		if d.watched[e] {
			return
		}
		d.watched[e] = true
		// A kernel without the tracepoint goes without these warnings.
		if event, err := d.newEvent(e, e.String(), fetch.Stack{}); err == nil {
			event.attr.SampleFormat.UserRegisters, event.attr.SampleRegistersUser = true, 1<<perfdata.RegIP
			event.ring, event.filter, event.startsFirst = codeRing, filter, true
			events = append(events, event)
		}
	}
	for _, set := range sets {
		var offsets []addr.Off
		for i := range set.Probes {
			offsets = append(offsets, set.Probes[i].Offset)
		}
		d.watch.Probed(set.File, set.File.IsProgram(), offsets)
		if want(signalDelivery, trapFilter); set.MovesPages {
			want(syscallEntry, pageCallFilter())
		}
	}
	return events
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

func (s *sidebandReader) readCodeEvents(code *ring.Ring) {
	for record := range s.take(code) {
		var sample codeSample
		n, err := binary.Decode(record, binary.LittleEndian, &sample)
		if err != nil || sample.Type != unix.PERF_RECORD_SAMPLE {
			continue
		}
		raw := record[n:][:sample.RawSize]
		format := s.codeFormats[binary.LittleEndian.Uint16(raw)]
		if format.System == signalDelivery.Group {
			after := binary.LittleEndian.Uint64(record[len(record)-8:])
			s.watch.Trapped(sample.Time, int(sample.PID), after-1)
			continue
		}
		var args [6]uint64
		number, _ := format.Field("id").Uint(raw)
		words, _ := format.Field("args").Bytes(raw)
		if _, err := binary.Decode(words, binary.LittleEndian, &args); err == nil {
			s.watch.Called(sample.Time, int(sample.PID), number, args)
		}
	}
}
