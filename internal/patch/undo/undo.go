// Package undo writes patches into a process and takes them out again, in steps after each of which the code works.
//
// Each area begins with the log of its patches. So any recorder can remove them, also after another was killed.
package undo

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

var le = binary.LittleEndian

// Log is the patches of one object, at their run-time addresses.
type Log []window.Patch

// DataPhase is the phase of a patch to data, which other threads may be writing next to.
const DataPhase = 0xff

// A stored log is the magic, the number of entries, and for each its address, its size, its phase, whether
// it is a relay, and the old and the new bytes. Later releases must be able to read it.
const (
	magic      = "gouprobe"
	headerSize = 16
	entrySize  = 24
	atOld      = 12
	atNew      = 18
	maxPatch   = atNew - atOld
)

// Size returns how many bytes a stored log of some patches takes.
func Size(patches int) int { return headerSize + patches*entrySize }

// Sort puts the patches in the order in which they are written.
func (l Log) Sort() {
	slices.SortFunc(l, func(a, b window.Patch) int { return cmp.Or(cmp.Compare(a.Phase, b.Phase), cmp.Compare(a.Addr, b.Addr)) })
}

// Bytes returns the stored form.
func (l Log) Bytes() []byte {
	data := make([]byte, Size(len(l)))
	le.PutUint64(data[copy(data, magic):], uint64(len(l)))
	for i, p := range l {
		entry := data[Size(i):]
		le.PutUint64(entry, uint64(p.Addr))
		if entry[8], entry[9] = byte(len(p.New)), p.Phase; p.Relay {
			entry[10] = 1
		}
		copy(entry[atOld:], p.Old)
		copy(entry[atNew:], p.New)
	}
	return data
}

// errNoLog is the error for memory that is no area.
var errNoLog = errors.New("it holds no log of patches")

// Read returns the log of an area. One that was not wholly written has had none of its patches written, and may lack some.
func Read(area *io.SectionReader) (Log, error) {
	header := make([]byte, headerSize)
	if _, err := area.ReadAt(header, 0); err != nil {
		return nil, err
	}
	count := le.Uint64(header[len(magic):])
	if bytes.Equal(header, make([]byte, headerSize)) {
		return nil, nil
	} else if !bytes.HasPrefix(header, []byte(magic)) || count > uint64(area.Size())/entrySize {
		return nil, errNoLog
	}
	data := make([]byte, count*entrySize)
	if _, err := area.ReadAt(data, headerSize); err != nil && count > 0 {
		return nil, err
	}
	log := make(Log, 0, count)
	for e := range slices.Chunk(data, entrySize) {
		at, size := addr.Virt(le.Uint64(e)), int(e[8])
		if size == 0 {
			break
		} else if size > maxPatch || at%window.PageSize+addr.Virt(size) > window.PageSize {
			return nil, errNoLog
		}
		log = append(log, window.Patch{Addr: at, Old: e[atOld:][:size], New: e[atNew:][:size], Phase: e[9], Relay: e[10] != 0})
	}
	log.Sort()
	return log, nil
}

// Memory is that of a process.
type Memory interface {
	io.ReaderAt
	io.WriterAt
}

// steps yields the runs of patches that are written at once.
func (l Log) steps() iter.Seq[Log] {
	return func(yield func(Log) bool) {
		for n := 1; len(l) > 0; l, n = l[n:], 1 {
			for n < len(l) && l[n].Phase == l[0].Phase && l[n].Addr/window.PageSize == l[0].Addr/window.PageSize && l[0].Phase != DataPhase {
				n++
			}
			if !yield(l[:n]) {
				return
			}
		}
	}
}

// pages keeps the work free of allocations. The process is stopped meanwhile, and fresh memory can be slow to get.
var pages = sync.Pool{New: func() any { return new([window.PageSize]byte) }}

// edit reads the memory of one step, lets change alter that of each patch, and writes it back if any has.
func (l Log) edit(m Memory, change func(p *window.Patch, now []byte) bool) error {
	page := pages.Get().(*[window.PageSize]byte)
	defer pages.Put(page)
	start, end := l[0].Addr, l[0].Addr
	for _, p := range l {
		end = max(end, p.Addr+addr.Virt(len(p.New)))
	}
	span, changed := page[:end-start], false
	if _, err := m.ReadAt(span, int64(start)); err != nil {
		return err
	}
	for i := range l {
		changed = change(&l[i], span[l[i].Addr-start:][:len(l[i].New)]) || changed
	}
	if !changed {
		return nil
	}
	_, err := m.WriteAt(span, int64(start))
	return err
}

// Check returns an error unless the memory has the old bytes of all patches.
func (l Log) Check(m Memory) (err error) {
	for step := range l.steps() {
		failed := step.edit(m, func(p *window.Patch, now []byte) bool {
			if err == nil && !bytes.Equal(now, p.Old) {
				err = fmt.Errorf("its code at %#x differs from the file's, perhaps by another tracer's breakpoint", p.Addr)
			}
			return false
		})
		if err = cmp.Or(err, failed); err != nil {
			break
		}
	}
	return err
}

// Apply writes the patches.
func (l Log) Apply(m Memory) error {
	for step := range l.steps() {
		if err := step.edit(m, func(p *window.Patch, now []byte) bool { return copy(now, p.New) > 0 }); err != nil {
			return err
		}
	}
	return nil
}

// ApplyAll writes the patches of several sorted logs, one phase after another.
func ApplyAll(logs []Log, m Memory) error {
	logs = slices.Clone(logs)
	for phase := range DataPhase + 1 {
		for i, l := range logs {
			n := 0
			for n < len(l) && int(l[n].Phase) == phase {
				n++
			}
			if err := l[:n].Apply(m); err != nil {
				return err
			}
			logs[i] = l[n:]
		}
	}
	return nil
}

// Revert removes the patches from a phase on. It leaves alone what is not as they made it, or no longer there,
// as after dlclose. A breakpoint that another tracer has put on a patch stays.
func (l Log) Revert(m Memory, from uint8) error {
	const breakpoint = 0xcc
	for _, step := range slices.Backward(slices.Collect(l.steps())) {
		if step[0].Phase < from {
			break
		}
		read := false
		err := step.edit(m, func(p *window.Patch, now []byte) bool {
			skip := 0
			if read = true; len(now) > 1 && now[0] == breakpoint && p.New[0] != breakpoint && p.Phase != DataPhase {
				skip = 1
			}
			return bytes.Equal(now[skip:], p.New[skip:]) && copy(now[skip:], p.Old[skip:]) > 0
		})
		if err != nil && read {
			return err
		}
	}
	return nil
}

// RelayTarget returns where a thread at an address must go on, if a relay is there. The log must be sorted.
func (l Log) RelayTarget(m Memory, at uint64) (uint64, bool) {
	for phase := range uint8(2 * window.FirstOrdinaryPhase) {
		i, found := slices.BinarySearchFunc(l, addr.Virt(at), func(p window.Patch, v addr.Virt) int {
			return cmp.Or(cmp.Compare(p.Phase, phase), cmp.Compare(p.Addr, v))
		})
		var now [5]byte
		if found && l[i].Relay {
			if _, err := m.ReadAt(now[:], int64(at)); err == nil && bytes.Equal(now[:], l[i].New) {
				return at + 5 + uint64(int32(le.Uint32(now[1:]))), true
			}
		}
	}
	return 0, false
}
