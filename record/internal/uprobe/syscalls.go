package uprobe

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/engine"
)

const (
	// syscallSlice gets through the C library to the traced caller. A program makes too many system calls for a whole stack at each.
	syscallSlice = 2048

	// These registers tell where a system call is made, on which goroutine (r14), and whether by int 0x80.
	syscallExitRegisters  = 1<<perfdata.RegIP | 1<<perfdata.RegSP | 1<<perfdata.RegCX | 1<<(perfdata.RegR8+6)
	syscallEntryRegisters = syscallExitRegisters | 1<<perfdata.RegBP | 1<<perfdata.RegBX | 1<<perfdata.RegSI | 1<<perfdata.RegDI
)

// syscallStack returns how the entry of a system call samples the user stack.
func syscallStack(o engine.Options, all bool) fetch.Stack {
	stack := kernelStack(o, all)
	if o.AutoStack {
		stack.Bytes = min(stack.Bytes, syscallSlice)
	}
	return stack
}

// syscallFilter leaves out what is not the program's. The number is -1 at the exit of a call that has restored all registers.
func (d *definer) syscallFilter() string {
	if d.env.Inbox != nil && !d.env.Events {
		return "id != -1"
	}
	// Since Linux 6.11 and 6.18, the kernel's trampolines for probes make these two.
	return fmt.Sprintf("id != -1 && id != %d && id != %d", unix.SYS_URETPROBE, unix.SYS_UPROBE)
}

// defineSyscalls returns the events for --syscalls, if that is given. Unlike the
// tracepoints of each system call, these two see all of them, also those of 32-bit code.
func (d *definer) defineSyscalls() ([]*perfEvent, error) {
	if !d.env.Syscalls {
		return nil, nil
	}
	entry, err := d.syscallEvent("sys_enter", probetab.SyscallEntryEvent, syscallStack(d.env.Options, d.env.Target.All), syscallEntryRegisters)
	if err != nil {
		return nil, err
	}
	exit, err := d.syscallEvent("sys_exit", probetab.SyscallExitEvent, fetch.Stack{}, syscallExitRegisters)
	if err != nil {
		return nil, err
	}
	exit.startsFirst = true
	return []*perfEvent{entry, exit}, nil
}

func (d *definer) syscallEvent(name, public string, stack fetch.Stack, registers uint64) (*perfEvent, error) {
	e, err := d.newEvent(tracefs.Event{Group: "raw_syscalls", Name: name}, public, stack)
	if err != nil {
		return nil, fmt.Errorf("--syscalls needs the tracepoint raw_syscalls:%s: %w", name, err)
	}
	e.attr.SampleFormat.UserRegisters, e.attr.Options.ExcludeKernelCallchain = true, e.attr.SampleFormat.Callchain
	e.attr.SampleRegistersUser |= registers
	e.filter = d.syscallFilter()
	return e, nil
}
