// Package seccomp finds out which of the patch engine's system calls a process's filters allow, by running them.
package seccomp

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

// Filter is a program of classic BPF. The empty one allows nothing.
type Filter []unix.SockFilter

// Filters are those of one thread, or more.
type Filters []Filter

// Read returns the filter that a struct sock_fprog in a process describes.
func Read(process io.ReaderAt, at uint64) (Filter, error) {
	var program struct {
		Len uint16
		_   [6]byte
		At  uint64
	}
	if err := binary.Read(io.NewSectionReader(process, int64(at), 16), binary.LittleEndian, &program); err != nil {
		return nil, err
	}
	if program.Len == 0 || program.Len > unix.BPF_MAXINSNS {
		return nil, unix.EINVAL
	}
	f := make(Filter, program.Len)
	return f, binary.Read(io.NewSectionReader(process, int64(program.At), 8*int64(len(f))), binary.LittleEndian, f)
}

// anAddress stands for the arguments that differ from call to call.
const anAddress = 0x7f12_3456_7000

// allows reports whether a system call, given as its number and its first arguments, is made as if there were no filter.
func (f Filter) allows(call []uint64) bool {
	raw := make([]bpf.RawInstruction, len(f))
	for i, in := range f {
		raw[i] = bpf.RawInstruction{Op: in.Code, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	program, _ := bpf.Disassemble(raw)
	machine, err := bpf.NewVM(program)
	if err != nil {
		return false
	}
	// This is a struct seccomp_data. The machine is made for packets, so each half of a word is big-endian.
	var data []byte
	for _, word := range slices.Concat([]uint64{call[0] | unix.AUDIT_ARCH_X86_64<<32, anAddress}, call[1:], slices.Repeat([]uint64{anAddress}, 7-len(call))) {
		data = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(data, uint32(word)), uint32(word>>32))
	}
	verdict, err := machine.Run(data)
	action := uint32(verdict) & unix.SECCOMP_RET_ACTION_FULL
	return err == nil && (action == unix.SECCOMP_RET_ALLOW || action == unix.SECCOMP_RET_LOG)
}

// Allow reports whether all the filters allow all of some system calls.
func (filters Filters) Allow(calls ...[]uint64) bool {
	return !slices.ContainsFunc(filters, func(f Filter) bool {
		return slices.ContainsFunc(calls, func(call []uint64) bool { return !f.allows(call) })
	})
}

// AllowInjection reports whether the process can be made to map an arena and areas, and to unmap them.
func (filters Filters) AllowInjection() bool {
	return filters.Allow(
		[]uint64{unix.SYS_MEMFD_CREATE, anAddress, unix.MFD_CLOEXEC}, []uint64{unix.SYS_CLOSE},
		[]uint64{unix.SYS_MMAP, anAddress, anAddress, unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED},
		[]uint64{unix.SYS_MADVISE, anAddress, anAddress, unix.MADV_DONTDUMP}, []uint64{unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK},
		[]uint64{unix.SYS_MUNMAP}) && filters.AllowAreas()
}

// AreaFlags are those with which an area is mapped.
const AreaFlags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_FIXED_NOREPLACE

// AllowAreas reports whether it can map an area.
func (filters Filters) AllowAreas() bool {
	return filters.Allow([]uint64{unix.SYS_MMAP, anAddress, anAddress, unix.PROT_READ | unix.PROT_EXEC, AreaFlags, ^uint64(0), 0})
}

// AllowRoutines is what stub.Inherited.MayCall stands for.
func (filters Filters) AllowRoutines() bool { return filters.Allow(stub.Syscalls...) }

// AllowCrashHandler reports whether a routine can stand for the default action of a signal.
func (filters Filters) AllowCrashHandler() bool {
	return filters.AllowRoutines() && filters.Allow(stub.CrashSyscalls...)
}

// AllowReads is what stub.Inherited.MayRead stands for.
func (filters Filters) AllowReads() bool { return filters.Allow([]uint64{unix.SYS_PROCESS_VM_READV}) }

// ErrHidden is the error for a filter that the recorder cannot get.
var ErrHidden = errors.New("it has a seccomp filter, which may forbid what patching takes, and reading that takes CAP_SYS_ADMIN")

// count returns how many filters a thread has, or -1 for the strict mode or a kernel before 5.9, which does not tell.
func count(tid int) int {
	switch status := procfs.ReadStatus(tid); {
	case status.Int("Seccomp") == unix.SECCOMP_MODE_DISABLED:
		return 0
	case status.Int("Seccomp_filters") > 0:
		return status.Int("Seccomp_filters")
	}
	return -1
}

// explained reports whether a thread has no filters but those that it was seen to install, and those of the
// recorder. The latter are taken to be the same in one container, and the recorder has tried them itself.
func explained(tid int, seen Filters) bool {
	theirs, ours := count(tid), count(os.Getpid())
	return theirs == 0 || (theirs == ours || theirs > 0 && theirs <= ours+len(seen)) && (ours == 0 || len(seen) > 0 || !procfs.Foreign(tid))
}

// Check returns ErrHidden if [Of] would, without stopping the thread.
func Check(tid int, seen Filters) error {
	if !explained(tid, seen) && (count(tid) < 0 || count(os.Getpid()) != 0 || !procfs.Capable(unix.CAP_SYS_ADMIN)) {
		return ErrHidden
	}
	return nil
}

// Of returns the filters that matter for some stopped threads, given those that they were seen to install.
func Of(threads []*ptrace.Thread, seen Filters) (Filters, error) {
	all := slices.Clone(seen)
	for _, t := range threads {
		if explained(t.TID, seen) {
			continue
		}
		for i := range max(count(t.TID), 1) {
			f, err := t.Filter(i)
			if err != nil {
				return nil, ErrHidden
			}
			if !slices.ContainsFunc(all, func(known Filter) bool { return slices.Equal(known, f) }) {
				all = append(all, slices.Clone(f))
			}
		}
	}
	return all, nil
}
