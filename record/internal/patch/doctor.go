package patch

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/launch"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/clock"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
)

// diagnose checks, by trying them, the things that patches need.
func diagnose() []engine.Finding {
	finding := func(topic, well string, err error, remedy string, fatal bool) engine.Finding {
		if err != nil {
			return engine.Finding{Topic: topic, Found: err.Error(), Remedy: remedy, Fatal: fatal}
		}
		return engine.Finding{Topic: topic, Found: well}
	}
	var noTSC error
	if !clock.HasTSC() {
		noTSC = errors.New("the kernel does not trust the CPU's counter, so each hit makes a system call")
	}
	return []engine.Finding{
		finding("ptrace", "a started command can be followed and patched", tryPatching(), "use --engine uprobe", true),
		finding("rings", "memory can be shared", trySharedMemory(), "allow that system call", true),
		finding("pointers", "the memory behind them can be read", tryReadingMemory(), "allow that system call, to see strings and structs", false),
		finding("clock", "hits read the CPU's counter", noTSC, `look for "tsc" in the kernel's log`, false),
	}
}

// tryPatching seizes a child, and writes one byte of its code over itself.
func tryPatching() error {
	child, err := launch.Prepare(launch.Command{Path: "a trial", Args: []string{"trial"}, Stdio: [3]*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return err
	}
	defer child.Abort()
	osthread.Run(func() {
		if err = ptrace.Request(unix.PTRACE_SEIZE, child.PID, 0); err != nil {
			err = explainPtrace(child.PID, true, err)
			return
		}
		// The kernel maps the code a moment after the parent has learnt of the exec.
		code, _ := procfs.Code(child.PID)
		for ; len(code) == 0 && procfs.Alive(child.PID); code, _ = procfs.Code(child.PID) {
			sleep(shortestPause)
		}
		if len(code) > 0 {
			err = rewriteByte(child.PID, code[0].Start)
		}
	})
	return err
}

func rewriteByte(pid int, at uint64) error {
	mem, err := process.OpenMemory(pid)
	if err != nil {
		return err
	}
	defer func() { _ = mem.Close() }()
	var b [1]byte
	if _, err = mem.ReadAt(b[:], int64(at)); err == nil {
		_, err = mem.WriteAt(b[:], int64(at))
	}
	return process.ExplainWrite(err)
}

func trySharedMemory() error {
	fd, err := unix.MemfdCreate(arena.Name, unix.MFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("cannot make shared memory for the records: %w", os.NewSyscallError("memfd_create", err))
	}
	file := os.NewFile(uintptr(fd), arena.Name)
	a, err := arena.New(file, arena.Size{Threads: 1, Chunks: 1})
	if err == nil {
		a.Close()
	}
	return errors.Join(err, file.Close())
}

// tryReadingMemory makes the system call by which the routines follow pointers.
func tryReadingMemory() error {
	remote := []unix.RemoteIovec{{Base: uintptr(unsafe.Pointer(&errPrivileged)), Len: 1}} // any address that stays valid
	if _, err := unix.ProcessVMReadv(os.Getpid(), []unix.Iovec{{Base: new(byte), Len: 1}}, remote, 0); err != nil {
		return fmt.Errorf("process_vm_readv fails here (%w)", err)
	}
	return nil
}
