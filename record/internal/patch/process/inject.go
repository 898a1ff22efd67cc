package process

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
)

// A thread makes the recorder's system calls in a scrap of code, which is put in unused bytes at the end of
// some executable mapping. After each call the thread stops again. If the recorder is killed, the
// thread runs on into the rest of the scrap, which undoes all and jumps back to the program.

const scrapSize = 256

// scrapMark starts a scrap. It is also the name of the memfd.
const scrapMark = arena.Name + "\x00"

// scrapPlaces returns the addresses at which there may be a scrap, the best first.
func scrapPlaces(regions procfs.Regions) (places []procfs.Region) {
	for _, r := range slices.Backward(regions) {
		if r.Executable && r.Readable && !r.Writable && (r.Path == "[vdso]" || r.File.Inode != 0) {
			places = append(places, r)
		}
	}
	return places
}

// isUnused reports whether the last bytes of a mapping of code lie beyond its object's segment, and are zero.
func (s *Stopped) isUnused(r procfs.Region) bool {
	var last [scrapSize]byte
	if _, err := s.Memory.ReadAt(last[:], int64(r.End-scrapSize)); err != nil || last != [scrapSize]byte{} {
		return false
	}
	first := slices.IndexFunc(s.Regions, func(o procfs.Region) bool { return o.File == r.File && o.Path == r.Path && o.Offset == 0 })
	if first < 0 {
		return false
	}
	image := io.NewSectionReader(s.Memory, int64(s.Regions[first].Start), int64(s.Regions[first].End-s.Regions[first].Start))
	var h elf.Header64
	if binary.Read(image, binary.LittleEndian, &h) != nil || string(h.Ident[:4]) != elf.ELFMAG || elf.Machine(h.Machine) != elf.EM_X86_64 {
		return false
	}
	segments := make([]elf.Prog64, h.Phnum)
	if binary.Read(io.NewSectionReader(image, int64(h.Phoff), image.Size()), binary.LittleEndian, segments) != nil {
		return false
	}
	end := r.Offset + r.End - r.Start
	return !slices.ContainsFunc(segments, func(p elf.Prog64) bool {
		return elf.ProgType(p.Type) == elf.PT_LOAD && p.Off < end && end-scrapSize < p.Off+p.Filesz
	})
}

// scraps returns the addresses of those that killed recorders have left.
func scraps(memory io.ReaderAt, regions procfs.Regions) (found []uint64) {
	mark := make([]byte, len(scrapMark))
	for _, r := range scrapPlaces(regions) {
		if _, err := memory.ReadAt(mark, int64(r.End-scrapSize)); err == nil && bytes.Equal(mark, []byte(scrapMark)) {
			found = append(found, r.End-scrapSize)
		}
	}
	return found
}

func (s *Stopped) eraseScrap(at uint64) error {
	_, err := s.Memory.WriteAt(make([]byte, scrapSize), int64(at))
	return err
}

// Injector makes system calls in a process.
type Injector struct {
	*Stopped
	thread *ptrace.Thread
	own    unix.PtraceRegs
	mask   uint64
	scrap  uint64
	// The addresses in the scrap: of a call that opens the descriptor, of any other, and of the way back.
	opens, calls, back uint64
	descriptor         uint64 // or -1
}

// Inject prepares one of the threads, which gets no signal until [Injector.Close].
func (s *Stopped) Inject() (*Injector, error) {
	in, err := s.writeScrap()
	if err != nil {
		return nil, err
	}
	if err = in.goTo(in.back).Store(); err == nil {
		err = in.thread.SetMask(^uint64(0))
	}
	return in, err
}

func (s *Stopped) writeScrap() (_ *Injector, err error) {
	places := scrapPlaces(s.Regions)
	i := slices.IndexFunc(places, s.isUnused)
	if i < 0 {
		return nil, errors.New("none of its objects has room for a few instructions at the end of its code")
	}
	in := &Injector{Stopped: s, thread: s.Threads[0], scrap: places[i].End - scrapSize, descriptor: ^uint64(0)}
	if err = in.thread.Settle(); err == nil {
		in.mask, err = in.thread.Mask()
	}
	if err != nil {
		return nil, err
	}
	in.own = in.thread.Regs
	_, err = s.Memory.WriteAt(in.assemble(), int64(in.scrap))
	return in, ExplainWrite(err)
}

// assemble returns the scrap, which changes no flag and uses no stack. It keeps the descriptor in rbx.
func (in *Injector) assemble() []byte {
	var a asm.Assembler
	here := func() uint64 { return in.scrap + uint64(a.Len()) }
	a.Bytes([]byte(scrapMark)...)
	mask, back := a.Here(), a.NewLabel()
	a.Bytes(binary.LittleEndian.AppendUint64(nil, in.mask)...)
	in.opens = here()
	a.Syscall()
	a.Mov(asm.BX, asm.AX)
	a.Jump(back)
	in.calls = here()
	a.Syscall()

	in.back = here()
	a.Bind(back)
	a.Mov(asm.DI, asm.BX)
	a.Set(asm.AX, unix.SYS_CLOSE)
	a.Syscall()
	a.Set(asm.DI, unix.SIG_SETMASK)
	a.LeaLabel(asm.SI, mask)
	a.Set(asm.DX, 0)
	a.Set(asm.R10, 8)
	a.Set(asm.AX, unix.SYS_RT_SIGPROCMASK)
	a.Syscall()
	r := in.thread.Restarted()
	for reg, value := range map[asm.Reg]uint64{
		asm.AX: r.Rax, asm.BX: r.Rbx, asm.CX: r.Rcx, asm.DX: r.Rdx, asm.SI: r.Rsi, asm.DI: r.Rdi, asm.R8: r.R8, asm.R9: r.R9, asm.R10: r.R10, asm.R11: r.R11,
	} {
		a.Set64(reg, value)
	}
	a.JumpFar(r.Rip)
	return a.Code()
}

// goTo sets the thread's Regs for a place in the scrap, and a system call.
func (in *Injector) goTo(place uint64, call ...uint64) *ptrace.Thread {
	r := &in.thread.Regs
	r.Rip, r.Rbx, r.Orig_rax = place, in.descriptor, ^uint64(0)
	for i, reg := range []*uint64{&r.Rax, &r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.R8, &r.R9}[:len(call)] {
		*reg = call[i]
	}
	return in.thread
}

// Code returns the addresses from which the system calls are made.
func (in *Injector) Code() (start, end uint64) { return in.scrap, in.scrap + scrapSize }

// Syscall makes a system call.
func (in *Injector) Syscall(number uint64, args ...uint64) (uint64, error) {
	return in.goTo(in.calls, append([]uint64{number}, args...)...).Syscall()
}

// WithMemfd has the process make an arena's file, which it keeps open while use runs. use gets it by both descriptors.
func (in *Injector) WithMemfd(use func(ours *os.File, theirs uint64) error) error {
	theirs, err := in.goTo(in.opens, unix.SYS_MEMFD_CREATE, in.scrap, unix.MFD_CLOEXEC).Syscall()
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	in.descriptor = theirs
	ours, err := os.OpenFile(procfs.Path(in.thread.TID, "fd/"+strconv.FormatUint(theirs, 10)), os.O_RDWR, 0)
	if err == nil {
		err = errors.Join(use(ours, theirs), ours.Close())
	}
	in.descriptor = ^uint64(0)
	_, _ = in.Syscall(unix.SYS_CLOSE, theirs)
	return err
}

// Close gives the thread its own state back, at a stop from which the kernel restarts its system call as usual.
func (in *Injector) Close() error {
	t := in.thread
	if err := errors.Join(t.Settle(), t.SetMask(in.mask)); err != nil {
		return err
	}
	t.Regs = in.own
	if err := t.Store(); err != nil {
		return err
	}
	return in.eraseScrap(in.scrap)
}

// ExecOnResume makes the first thread call execve when it goes on. If that fails, it goes on as it would have.
func (s *Stopped) ExecOnResume(path, arguments, environment uint64) error {
	in, err := s.writeScrap()
	if err != nil {
		return err
	}
	return in.goTo(in.calls, unix.SYS_EXECVE, path, arguments, environment).Store()
}

// ExplainWrite adds the likely cause to the error of a write to code.
func ExplainWrite(err error) error {
	if !errors.Is(err, unix.EIO) {
		return err
	}
	return errors.New("the kernel does not let code be changed, as with proc_mem.force_override=never")
}
