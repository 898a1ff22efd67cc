package arena

import (
	"os"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

func newArena(t *testing.T) *Arena {
	a, err := New([]Tier{{Rings: 1, Size: 2 * MinRing}, {Rings: 2, Size: MinRing}}, os.Geteuid())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return a
}

func TestRingsAreApartAndComeBack(t *testing.T) {
	a := newArena(t)
	rings := []*Ring{a.NewRing(stub.Control{}), a.NewRing(stub.Control{}), a.NewRing(stub.Control{})}
	if extra := a.NewRing(stub.Control{}); extra != nil || rings[0].Size() != 2*MinRing {
		t.Fatalf("the first ring has %d bytes, and the fourth is %v", rings[0].Size(), extra)
	}
	for i, r := range rings {
		for at := range r.data {
			r.data[at] = byte(i + 1)
		}
	}
	for i, r := range rings {
		if slices.Min(r.data) != byte(i+1) || slices.Max(r.data) != byte(i+1) || r.control.Limit != r.Size() {
			t.Errorf("ring %d overlaps something", i)
		}
	}

	first := rings[0]
	first.control.Head = 64
	first.Shut()
	if first.Consume(64); first.control.Limit != 0 {
		t.Error("reading opens a ring that is shut")
	}
	a.Free(first)
	if again := a.NewRing(stub.Control{}); again != first || again.Pending() != 0 || again.control.Limit != again.Size() {
		t.Errorf("the next ring is %+v", again.control)
	}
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
