package patch

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
)

// execed prepares a process that has a new program, before its first instruction.
func (t *tracer) execed(s ptrace.Stop) {
	pid := s.TID
	// A thread that execs takes over the main thread's id.
	if former, err := unix.PtraceGetEventMsg(pid); err == nil && int(former) != pid {
		t.forget(int(former), true)
	}
	t.forget(pid, false)
	th := &thread{pid: pid, tid: pid}
	t.threads[pid] = th
	_ = ptrace.Request(unix.PTRACE_SETOPTIONS, pid, ptrace.Descendants|unix.PTRACE_O_TRACEEXIT|unix.PTRACE_O_TRACESYSGOOD)
	t.drain.execed(pid)

	if t.follower != nil {
		t.follower.Execed(pid)
	}
	code, _ := procfs.Code(pid)
	main := t.programOf(pid, code)
	why, letGo := t.whyLeftAlone(pid, main)
	privileged := losesPrivileges(procfs.Path(pid, "exe"))
	if privileged {
		why, letGo = errPrivileged.Error(), true
	}
	if why != "" {
		t.warnOfUntraced(pid, code, why)
	}
	var caller *ptrace.Caller
	if why == "" || privileged {
		caller = t.enter(pid, code)
	}
	switch {
	case letGo:
		if privileged && caller != nil {
			execAgain(pid, caller)
		}
		delete(t.threads, pid)
		_ = ptrace.Request(unix.PTRACE_DETACH, pid, 0)
	case caller == nil:
		s.Resume()
	default:
		if err := t.prepare(th, main, caller); err != nil && procfs.Alive(pid) {
			t.warnOfUntraced(pid, code, err.Error())
		}
		caller.Resume()
	}
}

// programOf returns the file that a process has execed, or nil.
func (t *tracer) programOf(pid int, code []procfs.Mapping) *object {
	var exe unix.Stat_t
	_ = unix.Stat(procfs.Path(pid, "exe"), &exe)
	if i := slices.IndexFunc(code, func(m procfs.Mapping) bool { return m.File.Inode == exe.Ino }); i >= 0 {
		return t.objects.at(pid, code[i])
	}
	return nil
}

// whyLeftAlone returns why a new program gets no patches, or "". With letGo it cannot even be followed.
func (t *tracer) whyLeftAlone(pid int, main *object) (why string, letGo bool) {
	switch {
	case main == nil:
		return "it is not an x86-64 program that can be read", false
	case main.noPtrace() != "":
		return main.noPtrace(), true
	case main.IsGo():
		return "it is a Go program", false
	}
	if why = whyIntolerant(main.Path, main.Habits, t.options.TSC); why == "" {
		why = whyConfined(pid)
	}
	return why, false
}

// warnOfUntraced tells of a program that is left alone, if anything selected may run in it.
func (t *tracer) warnOfUntraced(pid int, code []procfs.Mapping, why string) {
	selected := slices.ContainsFunc(code, func(m procfs.Mapping) bool { return t.objects.setFor(m) != nil })
	if selected || t.objects.anyLibrary() {
		exe, _ := os.Readlink(procfs.Path(pid, "exe"))
		t.warn("nothing is traced in %s: %s; use --engine uprobe", names.Escape(cmp.Or(exe, procfs.Comm(pid))), why)
	}
}

// enter takes a process to the end of its exec, from where it can make system calls. It returns nil if that fails.
func (t *tracer) enter(pid int, code []procfs.Mapping) *ptrace.Caller {
	at, err := findSyscall(pid, code)
	var caller *ptrace.Caller
	if err == nil {
		caller, err = ptrace.AfterExec(pid, at)
	}
	if err != nil {
		if procfs.Alive(pid) {
			t.warnOfUntraced(pid, code, err.Error())
		}
		return nil
	}
	return caller
}

// findSyscall returns the address of two bytes that make a system call. The vDSO, which comes last, has some.
func findSyscall(pid int, code []procfs.Mapping) (uint64, error) {
	mem, err := openMemory(pid)
	if err != nil {
		return 0, err
	}
	defer func() { _ = mem.Close() }()
	page := make([]byte, os.Getpagesize())
	for _, m := range slices.Backward(code) {
		for at := m.Start; at < m.End && int64(at) > 0; at += uint64(len(page)) {
			n, _ := mem.ReadAt(page, int64(at))
			if i := bytes.Index(page[:n], []byte{0x0f, 0x05}); i >= 0 {
				return at + uint64(i), nil
			}
		}
	}
	return 0, errors.New("it has no instruction that makes a system call")
}

// execAgain makes a process repeat its exec when it goes on. Without a tracer, it then gets its privileges.
func execAgain(pid int, caller *ptrace.Caller) {
	const atExecFn = 31
	name := procfs.Auxiliary(pid, atExecFn)
	mem, err := openMemory(pid)
	if err != nil {
		return
	}
	defer func() { _ = mem.Close() }()
	var count [8]byte
	text := make([]byte, unix.PathMax)
	_, _ = mem.ReadAt(count[:], int64(caller.Regs.Rsp))
	_, _ = mem.ReadAt(text, int64(name))

	// The exec must not fail, so the name must still lead to this very program.
	path, from := unix.ByteSliceToString(text), "cwd"
	if strings.HasPrefix(path, "/") {
		from = "root"
	}
	named, err := os.Stat(procfs.Path(pid, from) + "/" + path)
	exe, _ := os.Stat(procfs.Path(pid, "exe"))
	if err == nil && os.SameFile(named, exe) && !strings.HasPrefix(path, "/dev/fd/") {
		arguments := caller.Regs.Rsp + 8
		_ = caller.Start(unix.SYS_EXECVE, name, arguments, arguments+8*(le.Uint64(count[:])+1))
	}
}

// prepare gives a new program its rings, and patches what the kernel has mapped.
func (t *tracer) prepare(th *thread, main *object, caller *ptrace.Caller) error {
	p, err := t.attachArena(th.pid, main, caller)
	if err != nil {
		return err
	}
	th.memory = &memory{program: p, sandboxed: t.options.NoPointers != ""}
	th.stack = stackBounds{caller.Regs.Rsp - mainStack, caller.Regs.Rsp}
	t.giveRing(th)
	caller.Regs.Gs_base = th.stream.ring.Base
	th.setGS()
	t.update(th, caller.Syscall, func(f func()) bool { f(); return true })
	if main.Interp() != "" && !th.memory.givenUp && !slices.ContainsFunc(th.memory.areas, func(a area) bool { return a.set.WatchesLoader }) {
		t.warn("the libraries of %s are not traced, and their frames have no names: its loader cannot be watched; use --engine uprobe", names.Escape(main.Path))
	}
	return nil
}
