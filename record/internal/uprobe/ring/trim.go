package ring

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/schema/stackdelta"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// Trimmer shortens the copies of the stack in samples.
//
// The kernel always fills as many bytes as the event asks for. Where the stack
// is shallower, the rest is padding or, in a main thread, the process's
// environment, and writing that out is what makes a recorder fall behind.
type Trimmer struct {
	// Slices describes each id that is worth trimming. Its samples must end in
	// registers, with sp among them, and then the stack.
	Slices map[uint64]Slice
	// Bottom returns the address above the main thread's outermost frame, or 0.
	Bottom func(pid uint32) uint64

	wrapped []byte
}

// Slice is how an event copies the stack.
type Slice struct {
	Size int
	Regs uint64 // the mask of the registers before the copy
	// Delta allows leaving out what has not changed. The event's samples must be
	// in time order in a ring, which those taken in interrupts are not.
	Delta bool
}

// Trim appends the records to dst, each no longer than it need be. With an
// image, which is the ring's, it also leaves out what that knows.
func (t *Trimmer) Trim(dst []byte, s records.Span, image *stackdelta.Image) []byte {
	order := binary.LittleEndian
	for at := 0; at < s.Len(); {
		kind, size := s.Header(at)
		record := t.whole(s.Slice(at, at+size))
		at += size
		var slice Slice
		if kind == unix.PERF_RECORD_SAMPLE {
			slice = t.Slices[order.Uint64(record[8:])]
		}
		// The tail is: the registers, the copy's size, the copy, and how much of that is valid.
		start := size - 8 - slice.Size
		if slice.Size == 0 || start < 64 || order.Uint64(record[start-8:]) != uint64(slice.Size) {
			dst = append(dst, record...) // a sample without user registers has no copy
			continue
		}
		sp := order.Uint64(record[start-8-8*bits.OnesCount64(slice.Regs>>perfdata.RegSP):])
		valid := int(min(order.Uint64(record[size-8:]), uint64(slice.Size)))
		if depth := t.Bottom(order.Uint32(record[24:])) - sp; depth > 0 {
			valid = int(min(uint64(valid), depth)) // any other stack gives a huge depth
		}
		var step stackdelta.Step
		if image != nil && slice.Delta {
			valid, step = image.Shorten(stackdelta.Copy{
				TID: order.Uint32(record[28:]), SP: sp, Bytes: record[start : start+valid], Asked: slice.Size,
			})
		}
		kept := max((valid+7)&^7, 8) // perf takes a size of 0 to mean that no word follows
		begin := len(dst)
		dst = order.AppendUint64(append(dst, record[:start+kept]...), uint64(valid))
		order.PutUint16(dst[begin+4:], order.Uint16(record[4:])|step.Misc())
		order.PutUint16(dst[begin+6:], uint16(start+kept+8))
		order.PutUint64(dst[begin+start-8:], uint64(kept))
	}
	return dst
}

// whole returns a record in one piece.
func (t *Trimmer) whole(record records.Span) []byte {
	if i := slices.IndexFunc(record[:], func(part []byte) bool { return len(part) == 0 }); i >= 0 {
		return record[1-i]
	}
	t.wrapped = record.AppendTo(t.wrapped[:0])
	return t.wrapped
}
