package patch

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
)

// ringsFor returns the rings to try for a program, the best choice first. They take memory only
// once they are used, but address space from the start: about 550 MB, 17 MB and 4 MB.
func ringsFor(pid int, main *object, size int) [][]arena.Tier {
	medium := min(size, 512<<10)
	choices := [][]arena.Tier{
		{{Rings: 16, Size: size}, {Rings: 128, Size: medium}, {Rings: 4096, Size: arena.MinRing}},
		{{Rings: 1, Size: size}, {Rings: 128, Size: arena.MinRing}},
		{{Rings: 1, Size: medium}, {Rings: 32, Size: arena.MinRing}},
	}
	var limit unix.Rlimit
	switch {
	case main.LocksMemory, unix.Prlimit(pid, unix.RLIMIT_AS, nil, &limit) == nil && limit.Cur != unix.RLIM_INFINITY:
		return choices[2:]
	case main.LimitsMemory:
		return choices[1:]
	}
	return choices
}

// attachArena makes the shared memory for a program, and has its process attach it.
func (t *tracer) attachArena(pid int, main *object, caller *ptrace.Caller) (_ *program, err error) {
	user := os.Geteuid()
	if ids := strings.Fields(procfs.ReadStatus(pid).Text("Uid")); len(ids) > 1 {
		user, _ = strconv.Atoi(ids[1]) // the effective one
	}
	var a *arena.Arena
	for _, tiers := range ringsFor(pid, main, t.ringSize) {
		if a, err = arena.New(tiers, user); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if err = t.owner.Add(a); err != nil {
		a.Close()
		return nil, err
	}
	// Large rings right beside the loader would leave no place for its area. So some room is kept free meanwhile.
	const room = 16 << 20
	kept, noRoom := caller.Syscall(unix.SYS_MMAP, 0, room, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, ^uint64(0), 0)
	remote, err := caller.Syscall(unix.SYS_SHMAT, uint64(a.ID), 0, 0)
	if noRoom == nil {
		_, _ = caller.Syscall(unix.SYS_MUNMAP, kept, room)
	}
	if err != nil {
		t.owner.Remove(a)
		return nil, fmt.Errorf("it cannot attach the rings: %w", err)
	}
	_, _ = caller.Syscall(unix.SYS_MADVISE, remote, uint64(a.Size()), unix.MADV_DONTDUMP)
	a.Attached(remote)
	return newProgram(a), nil
}
