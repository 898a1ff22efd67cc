package stackdelta

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCopiesComeBackWholeOrShortButNeverWrong(t *testing.T) {
	for _, dropOneIn := range []int{1 << 30, 50} {
		random := rand.New(rand.NewPCG(5, 6))
		var writer, reader Image
		var stacks [2][4096]byte
		var tid, depth, all, stored int
		damaged := false
		for range 20000 {
			if random.IntN(100) == 0 {
				tid = 1 - tid
			}
			depth = min(max(depth+8*(random.IntN(9)-4), 64), len(stacks[tid]))
			live := stacks[tid][len(stacks[tid])-depth:]
			live[random.IntN(64)]++
			if random.IntN(20) == 0 {
				live[random.IntN(depth)]++
			}
			asked := 512 << random.IntN(2)
			c := Copy{TID: uint32(tid), SP: uint64(0x10000 - depth), Bytes: live[:min(depth, asked)], Asked: asked}
			want := c.Bytes
			kept, step := writer.Shorten(c)
			all, stored = all+len(want), stored+kept
			if random.IntN(dropOneIn) == 0 {
				damaged = true
				continue
			}
			c.Bytes = slices.Clone(want[:kept])
			if got := reader.Restore(c, StepOf(2|step.Misc())); !bytes.HasPrefix(want, got) || len(got) < kept || !damaged && len(got) < len(want) {
				t.Fatalf("step %d: %d of %d bytes stored, %d restored", step, kept, len(want), len(got))
			}
		}
		if stored > all/3 {
			t.Errorf("%d of %d bytes stored", stored, all)
		}
	}
}

func FuzzRestore(f *testing.F) {
	f.Add(uint64(4096), uint64(4088), []byte("0123456789abcdef"), uint8(8), 64)
	f.Fuzz(func(t *testing.T, first, second uint64, data []byte, cut uint8, asked int) {
		var im Image
		asked = max(asked, 0)
		im.Restore(Copy{SP: first, Bytes: data, Asked: asked}, whole|1)
		part := data[:min(int(cut), len(data))]
		if got := im.Restore(Copy{SP: second, Bytes: part, Asked: asked}, 2); !bytes.HasPrefix(got, part) {
			t.Errorf("%q does not start with %q", got, part)
		}
	})
}
