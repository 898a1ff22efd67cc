package sites

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/patch/frames"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/undo"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// offsets are those of the parts of an object's area, which is the memory that a process gets for it.
// The log of the patches comes first.
type offsets struct {
	routines, bitmap, stubs, frames, index, goRelays, goFaults, end uint64
}

func (s *Set) layOut() {
	const cacheLine = 64
	o := &s.offsets
	next := func(size int) (at uint64) {
		at, o.end = o.end, (o.end+uint64(size)+cacheLine-1)&^(cacheLine-1)
		return at
	}
	next(undo.Size(s.plan.Patches() + len(s.semaphores)))
	o.routines, o.bitmap, o.stubs = next(len(s.routines.Code())), next(len(s.callers.bitmap)), next(s.plan.Size())
	table, indexAt := s.frames(Placement{}, make([]byte, 0, s.plan.Size())) // which is a fair guess
	relays, faults := s.goIndexes(Placement{})
	o.frames, o.goRelays, o.goFaults = next(len(table)), next(len(relays)), next(len(faults))
	o.index = o.frames + uint64(indexAt)
}

// AreaSize returns the size of the area, which is whole pages.
func (s *Set) AreaSize() uint64 {
	return (s.offsets.end + window.PageSize - 1) &^ (window.PageSize - 1)
}

// Placement is where an object and its area are in one process.
type Placement struct {
	Bias, Area uint64
	// FirstNumber is the number in the records of the first of Table.Sites.
	FirstNumber int32
}

func (s *Set) inStubs(at Placement, offset int32) uint64 {
	return at.Area + s.offsets.stubs + uint64(offset)
}

// Emit returns the contents of the area, with empty tables, and the patches. It reads the semaphores from the process.
func (s *Set) Emit(at Placement, process io.ReaderAt) (area []byte, log undo.Log, err error) {
	o, linked := &s.offsets, addr.Virt(at.Area-at.Bias)
	stubs, log, err := s.plan.Emit(linked+addr.Virt(o.stubs), func(site int) window.Hook {
		h := s.hooks[site]
		return window.Hook{Number: at.FirstNumber + int32(h.site), Routine: linked + addr.Virt(o.routines) + addr.Virt(h.routine)}
	})
	if err != nil {
		return nil, nil, err
	}
	for _, v := range s.semaphores {
		old := make([]byte, 2)
		if _, err := process.ReadAt(old, int64(uint64(v)+at.Bias)); err != nil {
			return nil, nil, fmt.Errorf("the semaphore of a marker cannot be read: %w", err)
		}
		raised := binary.LittleEndian.AppendUint16(nil, binary.LittleEndian.Uint16(old)+1)
		log = append(log, window.Patch{Addr: v, Old: old, New: raised, Phase: undo.DataPhase})
	}
	for i := range log {
		log[i].Addr += addr.Virt(at.Bias)
	}
	log.Sort()

	area = make([]byte, o.end)
	table, _ := s.frames(at, area[o.frames:o.goRelays:o.goRelays])
	relays, faults := s.goIndexes(at)
	copy(area, log.Bytes())
	copy(area[o.routines:], s.routines.Code())
	copy(area[o.bitmap:], s.callers.bitmap)
	copy(area[o.stubs:], stubs)
	copy(area[o.frames:], table)
	copy(area[o.goRelays:], relays)
	copy(area[o.goFaults:], faults)
	_, err = binary.Encode(area[o.routines:], binary.LittleEndian, stub.Constants{Bias: at.Bias, GoRelays: at.Area + o.goRelays, GoFaults: at.Area + o.goFaults})
	return area, log, err
}

// frames returns the CFI of the area's code and of the relays, and the offset of its index.
func (s *Set) frames(at Placement, buffer []byte) (table []byte, indexAt int) {
	t := frames.New(at.Area+s.offsets.frames, buffer)
	t.AddRoutines(at.Area+s.offsets.routines, s.routines)
	for i, w := range s.wishes {
		rows, end := s.plan.Rows(i)
		if len(rows) == 0 || w.Func.Go {
			continue
		}
		t.AddStubs(s.inStubs(at, rows[0].Offset), int(end-rows[0].Offset), rows, at.Bias)
		for relay := range s.plan.Relays(i) {
			t.AddStubs(uint64(relay.Addr)+at.Bias, 1, []window.Row{s.plan.RowAt(relay.Stub)}, at.Bias)
		}
	}
	return t.Bytes()
}

// goIndexes returns what [stub.Routines.ForGoSignals] looks in.
func (s *Set) goIndexes(at Placement) (relays, faults []byte) {
	var onwards, back []frames.Pair
	for i := 0; s.goSignals && i < len(s.wishes); i++ {
		for relay := range s.plan.Relays(i) {
			onwards = append(onwards, frames.Pair{Key: uint64(relay.Addr) + at.Bias, Value: s.inStubs(at, relay.Stub)})
		}
	}
	for _, fault := range s.plan.GoFaults() {
		back = append(back, frames.Pair{Key: s.inStubs(at, fault.Stub), Value: uint64(fault.Addr) + at.Bias})
	}
	return frames.Index(at.Area+s.offsets.goRelays, onwards), frames.Index(at.Area+s.offsets.goFaults, back)
}

// CopyOf returns where a thread must go on that is at an address when the patches are written.
// It reports false if the thread can stay there.
func (s *Set) CopyOf(at Placement, ip uint64) (uint64, bool) {
	offset, ok := s.plan.CopyOf(addr.Virt(ip - at.Bias))
	return s.inStubs(at, offset), ok
}

// Extent returns the addresses that the object takes.
func (s *Set) Extent(bias uint64) (start, end uint64) {
	segments := s.File.Segments()
	last := segments[len(segments)-1]
	return bias + segments[0].Vaddr, bias + last.Vaddr + last.Memsz
}
