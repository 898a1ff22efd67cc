package patch

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/patch/clock"
	"github.com/gouprobe/gouprobe/record/internal/patch/output"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

func TestRoomIsFreeAndWithinReach(t *testing.T) {
	const page = 4096
	random, found := rand.New(rand.NewPCG(1, 2)), 0
	pages := func(mostBits int) uint64 { return page * (1 + random.Uint64N(1<<random.IntN(mostBits))) }
	for range 5000 {
		var gaps []procfs.Gap
		var objects [][2]uint64
		for at := uint64(0); len(gaps) < 6; {
			gaps = append(gaps, procfs.Gap{Start: at, End: at + pages(22)})
			start := gaps[len(gaps)-1].End
			at = start + pages(20)
			objects = append(objects, [2]uint64{start, at})
		}
		object, size := objects[random.IntN(len(objects))], pages(16)
		at, ok := findRoom(gaps, object[0], object[1], size)
		if !ok {
			continue
		}
		found++
		free := slices.ContainsFunc(gaps, func(g procfs.Gap) bool { return g.Start <= at && at+size <= g.End })
		if span := max(object[1], at+size) - min(object[0], at); !free || at%page != 0 || at < 1<<20 || span >= 1<<31 {
			t.Fatalf("%#x bytes for %#x are put at %#x, with the gaps %#x", size, object, at, gaps)
		}
	}
	if found < 4000 {
		t.Errorf("room was found only %d times", found)
	}
}

func TestRoomLeavesTheHeapAlone(t *testing.T) {
	gaps := []procfs.Gap{{Start: 0, End: 0x400000}, {Start: 0x500000, End: 1 << 46}}
	if at, _ := findRoom(gaps, 0x400000, 0x500000, 0x10000); at != 0x3f0000 {
		t.Errorf("a small area is at %#x, and not just below the program", at)
	}
	if at, _ := findRoom(gaps, 0x400000, 0x500000, 0x1000000); at < 0x7e000000 {
		t.Errorf("a large area is at %#x, where the heap would soon meet it", at)
	}
}

// FuzzRecords reads records that the program has overwritten.
func FuzzRecords(f *testing.F) {
	entry := le.AppendUint32(le.AppendUint32(nil, 1), 16)
	f.Add(slices.Concat(make([]byte, stub.NoteSize), entry, make([]byte, 56), le.AppendUint64(nil, 2), make([]byte, 16)), false)
	f.Add(append(entry, make([]byte, 56)...), true)
	f.Add(append(make([]byte, 4), slices.Repeat([]byte("0"), stub.NoteSize-4)...), true) // of a fork
	f.Fuzz(func(t *testing.T, records []byte, chains bool) {
		undo := new(cleanup.Stack)
		defer undo.Run()
		file := sink.New(sink.Options{Output: os.DevNull}, undo)
		out := output.New(file, output.Options{Pack: "always"})
		if err := file.Create(); err != nil {
			t.Fatal(err)
		}
		p := newProgram()
		p.sites = append(p.sites, packed.NewSite(0, 0x10, 40, 8), packed.NewSite(1, 0x20, 24, 0), packed.NewSite(2, 0x30, 32, 0))
		p.chains = append(p.chains, chains, false, false)
		traced, err := target.New(target.Options{}, undo)
		if err != nil {
			t.Fatal(err)
		}
		d := newDrain(&Engine{env: engine.Env{Target: traced}, clock: clock.New(false)}, out)
		s := &stream{memory: &memory{program: p}, out: out.Thread(1, 1), closed: true}
		count := len(records) &^ 7
		if ok := d.take(s, slices.Concat(records, make([]byte, packed.MaxHeader)), count); count == 0 && !ok || count == 8 && ok {
			t.Errorf("%d bytes make sense: %v", count, ok)
		}
		out.Close()
	})
}
