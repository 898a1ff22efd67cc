package patch

import (
	"cmp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/output"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
)

// chooseCrashHandler finds the routine that is to tell of the process's crashes, if it can have one.
// The first process of a PID namespace ignores signals that have no handler.
func (in *installation) chooseCrashHandler(main *object) {
	ids := procfs.ReadStatus(in.pid).IDs()
	if main.IsGo() || len(ids) == 0 || ids[len(ids)-1] == 1 || !in.filters.AllowCrashHandler() {
		return
	}
	for _, a := range in.areas {
		in.rights.CrashHandler = cmp.Or(in.rights.CrashHandler, a.set.CrashHandler(a.Placement))
	}
}

// watchCrashes installs that routine, once the hooks that hide it are in place.
func (in *installation) watchCrashes(s *process.Stopped) error {
	if in.rights.CrashHandler == 0 {
		return nil
	}
	injector, err := s.Inject()
	if err != nil {
		return err
	}
	err = process.Actions{Call: injector.Syscall, Memory: s.Memory, Buffer: in.program.Remote + arena.BufferAt}.Watch(in.rights.CrashHandler)
	return cmp.Or(err, injector.Close())
}

// unwatchCrashes has a waiting thread take the handler away again.
func (e *Engine) unwatchCrashes(s *stream, v *view) {
	handler := v.rights.CrashHandler
	if handler == 0 {
		return
	}
	mem, err := s.openMemory()
	if err != nil {
		return
	}
	defer func() { _ = mem.Close() }()
	call := func(number uint64, args ...uint64) (uint64, error) { return e.ask(s, number, args) }
	// It fails only if the thread has been killed.
	_ = process.Actions{Call: call, Memory: mem, Buffer: s.slot.Buffer()}.Restore(func(h uint64) bool { return h == handler })
	v.rights.CrashHandler = 0
}

// serveCrash records what the handler has been given: the signal, and the addresses of its siginfo_t and its ucontext_t.
func (e *Engine) serveCrash(s *stream, asked [4]uint64) {
	c := output.Crash{Signal: int32(asked[0])}
	if mem, err := s.openMemory(); err == nil {
		defer func() { _ = mem.Close() }()
		word := func(at uint64) uint64 {
			var b [8]byte
			_, _ = mem.ReadAt(b[:], int64(at))
			return le.Uint64(b[:])
		}
		const infoCode, infoAddress, contextBP, contextBX, contextSP, contextIP = 8, 16, 120, 128, 160, 168
		info, context := asked[1], asked[2]
		c.Code, c.Address = int32(word(info+infoCode)), word(info+infoAddress)
		c.BX, c.BP, c.SP, c.IP = word(context+contextBX), word(context+contextBP), word(context+contextSP), word(context+contextIP)
		areas := s.memory.get().areas
		if i := slices.IndexFunc(areas, func(a area) bool { return a.Area <= c.IP && c.IP < a.end() }); i >= 0 {
			if ip, sp, ok := areas[i].set.Original(areas[i].Placement, c.IP, c.SP, word); ok {
				c.IP, c.SP = ip, sp
			}
		}
		c.Stack = make([]byte, stub.MaxSlice)
		n, _ := mem.ReadAt(c.Stack, int64(c.SP))
		c.Stack = c.Stack[:n&^7]
	}
	e.drain.crashed(s, c)
}
