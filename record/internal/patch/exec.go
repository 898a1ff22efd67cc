package patch

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// execed patches a process that has a new program, before its first instruction, and lets it go.
func (t *tracer) execed(stop ptrace.Stop, filters seccomp.Filters) {
	pid, thread := stop.TID, &ptrace.Thread{Stop: stop}
	t.drain.execed(pid)
	if t.follower != nil {
		t.follower.Execed(pid)
	}
	code, _ := procfs.Code(pid)
	main := t.programOf(pid, code)
	err := thread.Settle()
	var s *process.Stopped
	if err == nil {
		s, err = process.Of([]*ptrace.Thread{thread}, filters)
	}
	if err != nil {
		defer thread.Detach()
	} else {
		defer s.Resume()
		err = t.prepare(s, main)
	}
	// The process is still stopped, since a short one might be gone before it has been named.
	if err != nil && procfs.Alive(pid) && t.objects.mayNeed(code, main != nil && t.mayExec(main)) {
		exe, _ := os.Readlink(procfs.Path(pid, "exe"))
		t.warn("nothing is traced in %s, nor in what it starts: %s; use --engine uprobe", names.Escape(cmp.Or(exe, procfs.Comm(pid))), names.Escape(err.Error()))
	}
}

func (t *tracer) mayExec(main *object) bool {
	t.objects.opening.Lock()
	defer t.objects.opening.Unlock()
	return survey.Of([]*objfile.File{main.File}).Execs()
}

// programOf returns the file that a process has execed, or nil.
func (e *Engine) programOf(tid int, code []procfs.Mapping) *object {
	var exe unix.Stat_t
	_ = unix.Stat(procfs.Path(tid, "exe"), &exe)
	if i := slices.IndexFunc(code, func(m procfs.Mapping) bool { return m.File.Inode == exe.Ino }); i >= 0 {
		return e.objects.at(tid, code[i])
	}
	return nil
}

var errNoProgram = errors.New("it is not an x86-64 program that can be read")

// prepare gives a new program its arena, and patches what the kernel has mapped.
func (t *tracer) prepare(s *process.Stopped, main *object) error {
	thread := s.Threads[0]
	pid := thread.TID
	switch {
	case main == nil:
		return errNoProgram
	case losesPrivileges(procfs.Path(pid, "exe")):
		execAgain(s)
		return errPrivileged
	}
	in := t.newInstallation(task{pid, pid}, s.Memory)
	in.rights.Outer = ^uint64(0)
	err := in.discover(s.Regions.Code(), func(m procfs.Mapping) { t.drain.mapped(nil, in.task, m) })
	if err == nil && main.Interp() != "" && !slices.ContainsFunc(in.wanted, func(d *draft) bool { return d.set.WatchesLoader }) {
		err = errors.New("its loader cannot be watched") // so its C library would make threads and children unseen
	}
	if err == nil {
		err = in.draft(s.Regions.Gaps())
	}
	if err == nil {
		err = in.mapMemory(s, in.arenaSize(main))
	}
	if err == nil {
		in.chooseCrashHandler(main)
		err = in.giveSlots(s, func(t *ptrace.Thread) (low, top uint64) { return t.Regs.Rsp - process.MainStack, t.Regs.Rsp })
	}
	if err == nil {
		err = in.apply()
	}
	if err == nil {
		err = in.watchCrashes(s)
	}
	if err != nil {
		t.drain.abandon(in.program)
	}
	return err
}

// execAgain makes a process repeat its exec when it goes on. Without a tracer, it then gets its privileges.
func execAgain(s *process.Stopped) {
	const atExecFn = 31
	pid, sp := s.Threads[0].TID, s.Threads[0].Regs.Rsp
	name, text := procfs.Auxiliary(pid, atExecFn), make([]byte, unix.PathMax)
	count, _ := s.Word(sp)
	_, _ = s.Memory.ReadAt(text, int64(name))

	// The name must still lead to this very program.
	path, from := unix.ByteSliceToString(text), "cwd"
	if strings.HasPrefix(path, "/") {
		from = "root"
	}
	named, err := os.Stat(procfs.Path(pid, from) + "/" + path)
	exe, _ := os.Stat(procfs.Path(pid, "exe"))
	if err == nil && os.SameFile(named, exe) && !strings.HasPrefix(path, "/dev/fd/") {
		_ = s.ExecOnResume(name, sp+8, sp+8*(count+2))
	}
}
