package window

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

// FuzzPlan overwrites a program's code. Whatever it is, the patches lie in the code and apart, and the
// stubs decode and make no system call.
func FuzzPlan(f *testing.F) {
	original := testobj.Open(f, testenv.Build(f, "gcc", "window/run.c", casesFlags("-pie")...))
	image, err := os.ReadFile(original.Path)
	check(f, err)
	funcs := original.Funcs()
	random := rand.NewChaCha8([32]byte{})
	for i := range 70 {
		damage := make([]byte, 1+i%12)
		_, _ = random.Read(damage)
		f.Add(uint8(i), uint8(random.Uint64()%8), damage)
	}
	f.Fuzz(func(t *testing.T, fn, offset uint8, damage []byte) {
		damaged := bytes.Clone(image)
		start, _ := original.Offset(funcs[int(fn)%len(funcs)].Entry())
		copy(damaged[int(start)+int(offset):], damage)
		file, err := objfile.Parse(damaged, objfile.Options{})
		if err != nil {
			return
		}
		p, _ := planAll(file, Options{})
		for i := range p.Funcs {
			p.Listing(i)
		}
		at := stubAddress(original)
		stubs, patches, err := p.Emit(at, func(int) Hook { return Hook{Routine: at} })
		if err != nil {
			return // an operand is out of reach
		}
		var end addr.Virt
		for _, patch := range patches {
			if patch.Addr < end || !file.Executable(patch.Addr) {
				t.Fatalf("the patch %+v overlaps another, or is not in the code", patch)
			}
			end = patch.Addr + addr.Virt(len(patch.New))
		}
		for in := (x86.Inst{}); len(stubs) > 0; stubs = stubs[in.Len:] {
			if !in.Decode(stubs) || in.Syscall() {
				t.Fatalf("a stub has % .15x", stubs)
			}
		}
	})
}
