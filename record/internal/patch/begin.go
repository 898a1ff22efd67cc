package patch

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
)

// This file has what a new program and a running process have in common: they get an arena, and each thread a slot.

// newInstallation returns the first one for a process.
func (e *Engine) newInstallation(t task, mem *os.File) *installation {
	in := &installation{Engine: e, task: t, program: newProgram(), mem: mem}
	in.rights = stub.Inherited{MayCall: 1, StackTrusted: ^uint64(0), Allowed: uint64(e.ringSize / stub.ChunkSize)}
	if e.options.NoPointers == "" {
		in.rights.MayRead = 1
	}
	return in
}

// applyFilters takes away the rights that the filters deny. Its error says that the process cannot be traced with the rest.
func (v *view) applyFilters(readsPointers, tsc bool) error {
	if !v.filters.AllowRoutines() {
		v.rights.MayCall = 0
	}
	if !v.filters.AllowReads() {
		v.rights.MayRead = 0
	}
	switch {
	case !tsc && !v.filters.Allow([]uint64{unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC}):
		return errors.New("its seccomp filter forbids reading the clock")
	case readsPointers && v.rights.MayRead == 0:
		return errors.New("its seccomp filter forbids reading behind pointers, which --args regs does not do")
	}
	return nil
}

// arenaSize returns how large an arena a process can bear. It takes address space from the start: about 540 MB, 17 MB or 4 MB.
func (in *installation) arenaSize(main *object) arena.Size {
	var limit unix.Rlimit
	limited := unix.Prlimit(in.pid, unix.RLIMIT_AS, nil, &limit) == nil && limit.Cur != unix.RLIM_INFINITY
	overcommit, _ := procfs.Sysctl("vm/overcommit_memory")
	const never = 2
	switch {
	case main.LocksMemory, limited:
		return arena.Size{Threads: 32, Chunks: 64}
	case main.LimitsMemory, overcommit == never:
		return arena.Size{Threads: 128, Chunks: 256}
	}
	return arena.Size{Threads: 4096, Chunks: 8192 + in.ringSize/stub.ChunkSize}
}

// mapMemory has a stopped process map its arena and its areas.
func (in *installation) mapMemory(s *process.Stopped, size arena.Size) error {
	readsPointers := false
	for _, d := range in.wanted {
		readsPointers = readsPointers || d.set.ReadsPointers
	}
	if in.filters = s.Filters; !in.filters.AllowInjection() {
		return errFilter
	} else if err := in.applyFilters(readsPointers, in.options.TSC); err != nil {
		return err
	}
	injector, err := s.Inject()
	if err != nil {
		return err
	}
	start, end := injector.Code()
	in.drain.ownCode(in.pid, start, end)
	if err = injector.WithMemfd(func(ours *os.File, theirs uint64) error { return in.mapArena(injector, size, ours, theirs) }); err == nil {
		err = in.load(injector.Syscall)
	}
	if err = cmp.Or(err, injector.Close()); err != nil {
		return err
	}
	return in.fill()
}

func (in *installation) mapArena(injector *process.Injector, size arena.Size, ours *os.File, theirs uint64) error {
	a, err := arena.New(ours, size)
	if err != nil {
		return err
	}
	length := uint64(size.Bytes())
	remote, err := injector.Syscall(unix.SYS_MMAP, placeForArena(injector.Regions.Gaps(), length), length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED, theirs, 0)
	if err != nil {
		a.Close()
		return fmt.Errorf("it cannot map the memory for its records: %w", err)
	}
	_, _ = injector.Syscall(unix.SYS_MADVISE, remote, length, unix.MADV_DONTDUMP)
	a.Attached(remote, in.env.Drop)
	return in.drain.addProgram(in.program, a)
}

// giveSlots points the gs of each thread at a slot of its own.
func (in *installation) giveSlots(s *process.Stopped, stackOf func(*ptrace.Thread) (low, top uint64)) error {
	m := &memory{program: in.program, view: in.view}
	for _, t := range s.Threads {
		from := in.rights
		from.StackLow, from.StackTop = stackOf(t)
		base, ok := in.drain.open(m, t.TID, from)
		if !ok {
			return fmt.Errorf("it has more than %d threads", in.program.Threads)
		}
		t.Regs.Gs_base = base
		if err := t.Store(); err != nil {
			return err
		}
	}
	return nil
}
