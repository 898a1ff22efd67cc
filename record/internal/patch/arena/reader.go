package arena

import (
	"maps"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

// reader is how far a thread's records have been read.
type reader struct {
	at   stub.Position
	ends []stub.Position // for Read's own use

	// holes has the offset of each stub.Hole to which a routine may still write, by its token's address.
	holes map[uint64]int
	// pinned is the chunks that are read, but have such a hole.
	pinned []int
}

func (t *Thread) position() stub.Position { return stub.Position(load((*uint64)(&t.shared.Position))) }

// Pending reports whether there may be records to read.
func (t *Thread) Pending() bool { return t.position() != t.at }

// chunkOf returns the index of the chunk that a position is in, or -1 if it makes no sense.
func (a *Arena) chunkOf(p stub.Position) int {
	i, within := (p.Offset()-a.chunksAt())/stub.ChunkSize, p.Offset()%stub.ChunkSize
	if p.Offset() < a.chunksAt() || i >= a.Chunks || within > stub.ChunkRoom+stub.HoleSize || (p.Offset()|p.Start())%8 != 0 || p.Offset() < firstRecord(p) {
		return -1
	}
	return i
}

func followsHole(p stub.Position) bool { return p.Start()%stub.ChunkSize != 0 }

// firstRecord returns the offset at which the records of a position's stretch begin.
func firstRecord(p stub.Position) int {
	if followsHole(p) {
		return p.Start() + stub.HoleSize
	}
	return p.Start()
}

func (a *Arena) hole(at int) *stub.Hole { return (*stub.Hole)(unsafe.Pointer(&a.memory[at])) }

// Read passes on the records that the thread has stored since the last call, and returns their size.
// take gets count bytes of whole records, with some readable memory behind them, and reports whether they make
// sense. So does Read.
func (t *Thread) Read(take func(memory []byte, count int) bool) (size int, ok bool) {
	// Each stretch leads back to the end of the one before.
	const mostStretches = 1 << 21
	a, end := t.arena, t.position()
	for t.ends = t.ends[:0]; end.Start() != t.at.Start(); {
		chunk := a.chunkOf(end)
		if chunk < 0 || len(t.ends) == mostStretches {
			return 0, false
		}
		if t.ends = append(t.ends, end); followsHole(end) {
			end = a.hole(end.Start()).Before
		} else {
			end = stub.Position(a.claims[chunk].Load())
		}
	}
	for from := t.at.Offset(); ; from = firstRecord(end) {
		count := end.Offset() - from
		if count != 0 && (count < 0 || a.chunkOf(end) < 0 || !take(a.memory[from:], count)) {
			return size, false
		}
		if size, t.at = size+count, end; len(t.ends) == 0 {
			return size, true
		}
		end, t.ends = t.ends[len(t.ends)-1], t.ends[:len(t.ends)-1]
		t.moveTo(end)
	}
}

// moveTo goes on to the stretch of a position.
func (t *Thread) moveTo(p stub.Position) {
	a := t.arena
	if followsHole(p) {
		// A later routine with its token at the same address shows that the earlier one is gone.
		if token := load(&a.hole(p.Start()).Token); token != 0 {
			if t.holes == nil {
				t.holes = map[uint64]int{}
			}
			t.holes[token] = p.Start()
		}
		return
	}
	if left := a.chunkOf(t.at); left >= 0 {
		if flushes {
			flush(a.memory[a.chunksAt()+left*stub.ChunkSize:][:stub.ChunkSize])
		}
		t.pinned = append(t.pinned, left)
		t.Unpin(nil)
		atomic.AddUint64(&t.shared.Backlog, ^uint64(0))
	}
	a.inUse[a.chunkOf(p)] = true
	delete(a.doubtful, a.chunkOf(p))
}

// Pinned returns the number of chunks that wait for interrupted routines.
func (t *Thread) Pinned() int { return len(t.pinned) }

// Unpin frees the chunks to which no interrupted routine can write any more. isGone, which may be nil,
// reports whether the thread's memory at an address no longer holds a word.
func (t *Thread) Unpin(isGone func(at, word uint64) bool) {
	a := t.arena
	maps.DeleteFunc(t.holes, func(token uint64, at int) bool {
		h := a.hole(at)
		return load(&h.Token) == 0 || isGone != nil && isGone(token, uint64(h.Before))
	})
	var held map[int]bool
	for _, at := range t.holes {
		if held == nil {
			held = map[int]bool{}
		}
		held[(at-a.chunksAt())/stub.ChunkSize] = true
	}
	t.pinned = slices.DeleteFunc(t.pinned, func(chunk int) bool {
		if !held[chunk] {
			a.inUse[chunk] = false
			a.claims[chunk].Store(0)
		}
		return !held[chunk]
	})
}

func (t *Thread) freeAll() {
	if last := t.arena.chunkOf(t.at); last >= 0 {
		t.pinned = append(t.pinned, last)
	}
	t.at, t.holes = stub.FirstPosition(t.slot), nil
	t.Unpin(nil)
}

// Sweep takes back the chunks that routines have claimed, but not gone on to before a signal
// handler jumped away. readAll must read every thread, also the new ones, and report whether it could.
func (a *Arena) Sweep(readAll func() bool) {
	doubtful := map[int]uint64{}
	a.doubtful = doubtful
	for i := range a.claims {
		if claim := a.claims[i].Load(); claim != 0 && !a.inUse[i] {
			doubtful[i] = claim
		}
	}
	if len(doubtful) == 0 || !readAll() {
		return
	}
	for i, claim := range doubtful {
		from := stub.Position(claim)
		if !slices.ContainsFunc(a.threads, func(t *Thread) bool { return t != nil && t.at.Offset() == from.Offset() }) {
			a.claims[i].CompareAndSwap(claim, 0)
		}
	}
}

// GiveUpWaiting makes all threads drop the hits for which there is no room.
func (a *Arena) GiveUpWaiting() { atomic.StoreUint64(&a.header.Drop, 1) }
