// Package cost measures what a hit of a patch costs on this machine, by running the routines in this process.
package cost

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

// call calls generated code that changes no register but rbx, and needs less than 1 KiB of stack.
func call(code uintptr)

// OfHit returns the time of a hit without values or a stack. It reports false where no code can be generated.
func OfHit(tsc bool) (_ time.Duration, ok bool) {
	const calls, tries, pageSize, archSetGS = 500, 5, 4096, 0x1001
	routines := stub.New(tsc)
	start := routines.ForTrial(calls)
	code := routines.Code()
	memory, err := unix.Mmap(-1, 0, pageSize+stub.ChunkSize+len(code), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 0, false
	}
	defer func() { _ = unix.Munmap(memory) }()
	base, text := uintptr(unsafe.Pointer(&memory[0])), memory[pageSize+stub.ChunkSize:]
	if copy(text, code); unix.Mprotect(text, unix.PROT_READ|unix.PROT_EXEC) != nil {
		return 0, false
	}
	// The records of one try fit in a chunk, and a word that is not 0 stands for a live recorder.
	thread := (*stub.Thread)(unsafe.Pointer(&memory[0]))
	thread.Room, thread.Arena, thread.Owner = stub.ChunkRoom, uint64(base+pageSize), uint64(base+unsafe.Offsetof(thread.Room))
	best := time.Duration(math.MaxInt64)
	osthread.Run(func() {
		if _, _, errno := unix.Syscall(unix.SYS_ARCH_PRCTL, archSetGS, base, 0); errno != 0 {
			return
		}
		for range tries {
			thread.Position = 0
			began := time.Now()
			call(uintptr(unsafe.Pointer(&text[start])))
			best, ok = min(best, time.Since(began)), true
		}
	})
	return best / (2 * calls), ok
}
