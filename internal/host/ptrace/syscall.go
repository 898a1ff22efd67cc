package ptrace

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Caller makes system calls in a process that has just execed. The thread needs PTRACE_O_TRACESYSGOOD.
//
// Signals that arrive meanwhile are delivered at once. The process has no handler yet, so none runs any code.
type Caller struct {
	// Regs are the registers that the program will start with.
	Regs unix.PtraceRegs

	tid         int
	instruction uint64
	jobControl  bool // it has been stopped or continued meanwhile
}

// AfterExec takes a thread from the stop of its exec to the end of that system call.
// instruction is the address of any "syscall" in the new program's memory.
func AfterExec(tid int, instruction uint64) (*Caller, error) {
	c := &Caller{tid: tid, instruction: instruction}
	if err := c.toNextSyscallStop(); err != nil {
		return nil, err
	}
	return c, unix.PtraceGetRegs(tid, &c.Regs)
}

// Start sets the registers so that the thread makes a system call as soon as it goes on.
func (c *Caller) Start(number uint64, args ...uint64) error {
	regs := c.Regs
	regs.Rip, regs.Rax = c.instruction, number
	for i, reg := range []*uint64{&regs.Rdi, &regs.Rsi, &regs.Rdx, &regs.R10, &regs.R8, &regs.R9}[:len(args)] {
		*reg = args[i]
	}
	return unix.PtraceSetRegs(c.tid, &regs)
}

// Syscall makes a system call, and leaves the thread stopped with its own registers.
func (c *Caller) Syscall(number uint64, args ...uint64) (uint64, error) {
	var regs unix.PtraceRegs
	err := c.Start(number, args...)
	for range 2 { // the call's start and its end
		if err == nil {
			err = c.toNextSyscallStop()
		}
	}
	if err == nil {
		err = errors.Join(unix.PtraceGetRegs(c.tid, &regs), unix.PtraceSetRegs(c.tid, &c.Regs))
	}
	if err != nil {
		return 0, err
	}
	return Result(regs.Rax)
}

// Result splits what a system call has left in rax.
func Result(rax uint64) (uint64, error) {
	const maxErrno = 4095
	if -rax <= maxErrno && rax != 0 {
		return 0, unix.Errno(-rax)
	}
	return rax, nil
}

func (c *Caller) toNextSyscallStop() error {
	const syscallStop = unix.SIGTRAP | 0x80
	for pass := unix.Signal(0); ; {
		if err := Request(unix.PTRACE_SYSCALL, c.tid, uintptr(pass)); err != nil {
			return err
		}
		switch s, stopped := await(c.tid); {
		case !stopped:
			return unix.ESRCH
		case s.Signal == syscallStop:
			return nil
		case s.Event == 0:
			pass = s.Signal
		default:
			pass, c.jobControl = 0, true
		}
	}
}

// Resume lets the program start.
func (c *Caller) Resume() {
	if c.jobControl {
		_ = Request(unix.PTRACE_INTERRUPT, c.tid, 0) // the next stop shows whether it is to stay stopped (do_jobctl_trap)
	}
	_ = Request(unix.PTRACE_CONT, c.tid, 0)
}
