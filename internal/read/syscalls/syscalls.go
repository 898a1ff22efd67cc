// Package syscalls knows the system calls of Linux on x86-64: their names, parameters and results.
package syscalls

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Prefix starts the name of each system call, which tells it from the C library's function.
const Prefix = "sys_"

// MaxArgs is the number of registers that hold arguments.
const MaxArgs = 6

// ABI is a numbering of system calls.
type ABI uint8

// The numberings.
const (
	Native     ABI = iota
	I386           // that of 32-bit programs, and of int 0x80
	UnknownABI     // either of the two
)

// Syscall describes one system call.
type Syscall struct {
	Name string
	// NeverReturns says that the thread does not come back to the caller.
	NeverReturns bool
	// Begins says that its result 0 may be the first thing that a new thread or a new program sees.
	Begins bool

	params  []param
	address bool // its result is one
}

type param struct {
	name string
	form form
}

// form says how much of a register counts, and how it is shown.
type form byte

const (
	int32Form   form = 'i'
	int64Form   form = 'I'
	uint32Form  form = 'u'
	uint64Form  form = 'U'
	hex32Form   form = 'x'
	hex64Form   form = 'X'
	pointerForm form = 'p'
)

// Of describes the system call with a number. One whose name is not known is named by the number, and has six arguments.
func Of(abi ABI, number int64) *Syscall {
	name, params := strconv.FormatInt(number, 10), "?"
	if abi == I386 {
		name = "i386_" + name
	} else if abi == Native && number >= 0 && number < int64(len(signatures)) && signatures[number] != "" {
		name, params, _ = strings.Cut(signatures[number], " ")
	}
	s := &Syscall{Name: Prefix + name}
	for text := range strings.FieldsSeq(params) {
		if name, letter, known := strings.Cut(text, ":"); known {
			s.params = append(s.params, param{name, form(letter[0])})
			continue
		}
		for i := range MaxArgs {
			s.params = append(s.params, param{"arg" + strconv.Itoa(i+1), hex64Form})
		}
	}
	switch abi {
	case Native:
		s.describeNative(number)
	case I386:
		s.describeI386(number)
	case UnknownABI: // as after an exec, which clears the registers
		s.Begins = Of(Native, number).Begins
	}
	return s
}

func (s *Syscall) describeNative(number int64) {
	switch number {
	case unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_RT_SIGRETURN:
		s.NeverReturns = true
	case unix.SYS_CLONE, unix.SYS_CLONE3, unix.SYS_FORK, unix.SYS_VFORK, unix.SYS_EXECVE, unix.SYS_EXECVEAT:
		s.Begins = true
	case unix.SYS_MMAP, unix.SYS_MREMAP, unix.SYS_BRK, unix.SYS_SHMAT, unix.SYS_MAP_SHADOW_STACK:
		s.address = true
	}
}

// describeI386 has the numbers of arch/x86/entry/syscalls/syscall_32.tbl.
func (s *Syscall) describeI386(number int64) {
	const exit, fork, execve, sigreturn, clone, rtSigreturn, vfork, exitGroup, execveat = 1, 2, 11, 119, 120, 173, 190, 252, 358
	switch number {
	case exit, exitGroup, sigreturn, rtSigreturn:
		s.NeverReturns = true
	case fork, vfork, clone, unix.SYS_CLONE3, execve, execveat:
		s.Begins = true
	}
}

// AppendArgs appends the arguments that are in the registers.
func (s *Syscall) AppendArgs(dst []value.Value, regs *[MaxArgs]uint64) []value.Value {
	for i, p := range s.params {
		dst = append(dst, p.value(regs[i]))
	}
	return dst
}

func (p param) value(reg uint64) value.Value {
	switch p.form {
	case int32Form:
		return value.Int(p.name, int64(int32(reg)))
	case int64Form:
		return value.Int(p.name, int64(reg))
	case uint32Form:
		return value.Uint(p.name, uint64(uint32(reg)))
	case uint64Form:
		return value.Uint(p.name, reg)
	case hex32Form:
		return value.Hex(p.name, uint64(uint32(reg)))
	case pointerForm:
		return value.Pointer(p.name, reg, "")
	}
	return value.Hex(p.name, reg)
}

// restarts are the errors of include/linux/errno.h with which a signal interrupts a system call. No
// program sees them: the kernel makes the call again, or changes the result to EINTR.
var restarts = map[int64]string{512: "ERESTARTSYS", 513: "ERESTARTNOINTR", 514: "ERESTARTNOHAND", 516: "ERESTART_RESTARTBLOCK"}

// Result returns a result as a value. An error is its negative number, and goes by its name.
func (s *Syscall) Result(ret int64) value.Value {
	const name, maxErrno = "ret", 4095
	switch {
	case ret < 0 && ret >= -maxErrno:
		label := unix.ErrnoName(syscall.Errno(-ret))
		if label == "" {
			label = restarts[-ret]
		}
		if label != "" {
			return value.Enum(name, ret, label)
		}
	case s.address:
		return value.Pointer(name, uint64(ret), "")
	}
	return value.Int(name, ret)
}
