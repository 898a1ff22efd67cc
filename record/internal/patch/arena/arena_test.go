package arena

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

func newArena(t *testing.T) *Arena {
	file, err := os.Create(t.TempDir() + "/arena")
	if err != nil {
		t.Fatal(err)
	}
	a, err := New(file, Size{Threads: 2, Chunks: 4})
	if err = errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	a.Attached(1<<40, false)
	return a
}

// The next three do what a thread's routines do.

func (t *Thread) write(word uint64) {
	t.arena.words(t.shared.Position.Offset(), 1)[0].Store(word)
	t.shared.Position += 8
}

func (t *Thread) takeChunk(i int) {
	t.arena.claims[i].Store(uint64(t.shared.Position))
	t.shared.Position = stub.Position(t.arena.chunksAt() + i*stub.ChunkSize)
}

func (t *Thread) leaveHole(token uint64) *stub.Hole {
	at := t.shared.Position.Offset() + 40
	*t.arena.hole(at) = stub.Hole{Before: t.shared.Position | 1<<63, Token: token}
	t.shared.Position = stub.Position(at%stub.ChunkSize<<32 + at + stub.HoleSize)
	return t.arena.hole(at)
}

func (t *Thread) words() (words []byte, ok bool) {
	_, ok = t.Read(func(memory []byte, count int) bool {
		for at := 0; at < count; at += 8 {
			words = append(words, memory[at])
		}
		return true
	})
	return words, ok
}

func (a *Arena) claimed() (chunks []int) {
	for i := range a.claims {
		if a.claims[i].Load() != 0 {
			chunks = append(chunks, i)
		}
	}
	return chunks
}

func TestChunksAreKeptWhileARoutineMayWriteToThem(t *testing.T) {
	a := newArena(t)
	th := a.NewThread(1, stub.Inherited{})
	expect := func(words string, claimed ...int) {
		t.Helper()
		if got, ok := th.words(); !ok || string(got) != words || !slices.Equal(a.claimed(), claimed) {
			t.Fatalf("it reads %q (%v), and the chunks %v are claimed", got, ok, a.claimed())
		}
	}
	th.takeChunk(2)
	th.write('a')
	noticed := th.leaveHole(100)
	th.write('b')
	th.takeChunk(0)
	th.leaveHole(200)
	th.takeChunk(1)
	th.write('c')
	expect("abc", 0, 1, 2)

	noticed.Token = 0
	th.leaveHole(200) // in the place of the other routine
	th.takeChunk(3)
	expect("", 1, 3)
	th.Unpin(func(at, _ uint64) bool { return at == 200 })
	expect("", 3)
	if th.Free(); a.claimed() != nil || a.NewThread(2, stub.Inherited{}).Base != th.Base {
		t.Errorf("after the thread's end, the chunks %v are claimed, or its slot is not free", a.claimed())
	}
}

func TestSweepTakesOnlyWhatWasLeftBehind(t *testing.T) {
	a := newArena(t)
	th := a.NewThread(1, stub.Inherited{})
	sweep := func(meanwhile func()) []int {
		a.Sweep(func() bool { _, ok := th.words(); meanwhile(); return ok })
		return a.claimed()
	}
	th.takeChunk(0)
	a.claims[1].Store(uint64(th.shared.Position))
	if got := sweep(func() {}); !slices.Equal(got, []int{0, 1}) {
		t.Errorf("while the thread may go on to its new chunk, %v are claimed", got)
	}
	th.write('a')
	if got := sweep(func() {}); !slices.Equal(got, []int{0}) {
		t.Errorf("once it cannot, %v are claimed", got)
	}
	// A busy thread comes round to the same chunk, with the same claim.
	th.takeChunk(1)
	claim := a.claims[1].Load()
	if got := sweep(func() { th.takeChunk(2); th.words(); a.claims[1].Store(claim) }); !slices.Equal(got, []int{1, 2}) {
		t.Errorf("after a chunk was used again, %v are claimed", got)
	}
}

// FuzzPositions reads a thread whose position and claims the program has overwritten.
func FuzzPositions(f *testing.F) {
	const first = 2 * stub.ChunkSize
	f.Add(uint64(first+64), uint64(stub.FirstPosition(0)), uint64(0))
	f.Add(uint64(first+64), uint64(first+8), uint64(0))
	f.Add(uint64(first+64|32<<32), uint64(stub.FirstPosition(0)), uint64(first+8))
	f.Fuzz(func(t *testing.T, position, claim, before uint64) {
		a := newArena(t)
		th := a.NewThread(1, stub.Inherited{})
		th.shared.Position, a.hole(first+32).Before = stub.Position(position), stub.Position(before)
		a.claims[0].Store(claim)
		if words, _ := th.words(); 8*len(words) > a.Chunks*stub.ChunkSize {
			t.Errorf("it reads %d words", len(words))
		}
		th.Free()
	})
}

func TestArenasLoseAnOwnerThatEnds(t *testing.T) {
	const tidMask = 0x3fffffff
	arenas := []*Arena{newArena(t), newArena(t), newArena(t)}
	var owner *Owner
	osthread.Run(func() {
		var err error
		if owner, err = NewOwner(); err != nil {
			t.Error(err)
			return
		}
		for _, a := range arenas {
			if err := owner.Add(a); err != nil || a.futex().Load()&tidMask == 0 {
				t.Errorf("an arena has no owner: %v", err)
			}
		}
		owner.Remove(arenas[1])
	})
	if owner == nil {
		return
	}
	defer owner.Close()
	if first, last := arenas[0].futex().Load(), arenas[2].futex().Load(); (first|last)&tidMask != 0 {
		t.Errorf("the futexes still hold %#x and %#x", first, last)
	}
}
