package undo

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// memory takes only so many writes, each within one page.
type memory struct {
	*testing.T
	bytes  []byte
	writes int
}

var errKilled = errors.New("killed")

func (m *memory) ReadAt(p []byte, at int64) (int, error) {
	return bytes.NewReader(m.bytes).ReadAt(p, at)
}

func (m *memory) WriteAt(p []byte, at int64) (int, error) {
	if m.writes--; m.writes < 0 {
		return 0, errKilled
	} else if at/window.PageSize != (at+int64(len(p))-1)/window.PageSize {
		m.Errorf("%d bytes at %#x are not written at once", len(p), at)
	}
	return copy(m.bytes[at:], p), nil
}

func example() Log {
	zeros := make([]byte, 5)
	log := Log{
		{Addr: 0x1010, Old: zeros, New: []byte{0xe9, 1, 0, 0, 0}, Phase: 3, Relay: true},
		{Addr: 0x0ff0, Old: zeros[:2], New: []byte{0xeb, 2}, Phase: 3},
		{Addr: 0x1020, Old: zeros[:4], New: []byte{3, 3, 3, 3}, Phase: 2},
		{Addr: 0x0010, Old: zeros, New: []byte{0xe9, 4, 4, 4, 4}, Phase: 1},
		{Addr: 0x2002, Old: zeros[:2], New: []byte{1, 0}, Phase: DataPhase},
	}
	log.Sort()
	return log
}

func read(data []byte) (Log, error) {
	return Read(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

func TestTheStoredLogUndoesAnyPart(t *testing.T) {
	log := example()
	stored, err := read(log.Bytes())
	if err != nil || !reflect.DeepEqual(stored, log) {
		t.Fatalf("%+v, %v", stored, err)
	}
	for writes := range len(log) + 1 {
		m := &memory{t, make([]byte, 3*window.PageSize), writes}
		if err := errors.Join(log.Check(m), ApplyAll([]Log{log}, m)); errors.Is(err, errKilled) != (writes < len(log)) {
			t.Fatalf("with %d writes: %v", writes, err)
		}
		for i, p := range log {
			if bytes.HasPrefix(m.bytes[p.Addr:], p.New) != (i < writes) {
				t.Errorf("after %d writes, the patch of phase %d is out of turn", writes, p.Phase)
			}
		}
		if m.writes = writes; stored.Revert(m, 0) != nil || slices.Max(m.bytes) != 0 {
			t.Errorf("%d writes are not undone", writes)
		}
	}
}

func TestRevertLeavesOthersAlone(t *testing.T) {
	log, m := example(), &memory{t, make([]byte, 3*window.PageSize), 100}
	if err := log.Apply(m); err != nil || log.Check(m) == nil {
		t.Fatalf("the patches do not show: %v", err)
	}
	if to, ok := log.RelayTarget(m, 0x1010); !ok || to != 0x1016 {
		t.Errorf("the relay leads to %#x", to)
	}
	m.bytes[0x1010], m.bytes[0x1021], m.bytes = 0xcc, 9, m.bytes[:0x2000]
	want := make([]byte, len(m.bytes))
	want[0x1010] = 0xcc                           // another tracer's breakpoint
	copy(want[0x1020:], []byte{3, 9, 3, 3})       // other code
	copy(want[0x0010:], []byte{0xe9, 4, 4, 4, 4}) // a patch of a phase before FirstOrdinaryPhase
	if err := log.Revert(m, window.FirstOrdinaryPhase); err != nil || !bytes.Equal(m.bytes, want) {
		t.Errorf("the memory is not as it should be: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(example().Bytes())
	f.Add(make([]byte, 64))
	f.Fuzz(func(t *testing.T, data []byte) {
		log, err := read(data)
		if err != nil {
			return
		}
		if again, err := read(log.Bytes()); err != nil || len(again) != len(log) {
			t.Fatalf("%d patches are read again as %d: %v", len(log), len(again), err)
		}
		if err := log.Revert(&memory{t, make([]byte, 3*window.PageSize), len(log)}, 0); err != nil {
			t.Error(err)
		}
	})
}
