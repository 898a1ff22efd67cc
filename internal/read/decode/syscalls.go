package decode

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/read/syscalls"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// syscallFields are those of the events of --syscalls. An entry has args, and an exit has ret.
type syscallFields struct{ number, args, ret *tracepoint.Field }

// syscallFieldsOf returns nil for any other event.
func syscallFieldsOf(e *perfdata.Event) *syscallFields {
	f := &syscallFields{number: e.Format.Field("id")}
	switch e.Name {
	case probetab.SyscallEntryEvent:
		f.args = e.Format.Field("args")
	case probetab.SyscallExitEvent:
		f.ret = e.Format.Field("ret")
	}
	if f.number == nil || f.args == nil && f.ret == nil {
		return nil
	}
	return f
}

type syscallKey struct {
	abi    syscalls.ABI
	number int64
}

// knownSyscall is a system call that has been made.
type knownSyscall struct {
	*syscalls.Syscall
	fn           *function
	entry        *stackwalk.Location
	args, result valueSource
}

// syscallTable holds those, and the state for decoding one.
type syscallTable struct {
	known  map[syscallKey]*knownSyscall
	inUser perfdata.Record
}

// maxSyscalls bounds the table for a program that tries random numbers.
const maxSyscalls = 1 << 12

// syscall returns the system call of a sample, or nil if the table is full.
func (d *Decoder) syscall(key syscallKey, rec *perfdata.Record) *knownSyscall {
	t := &d.syscalls
	if s := t.known[key]; s != nil || len(t.known) == maxSyscalls {
		return s
	}
	s := &knownSyscall{Syscall: syscalls.Of(key.abi, key.number)}
	s.fn, s.entry = d.funcs.get(funcKey{object: stackwalk.KernelObject, symbol: s.Name}), stackwalk.Syscall(s.Name, rec.Sample.IP)
	d.funcs.name(s.fn, "syscall:"+s.Name, "syscall:"+s.Name+returnSuffix)
	s.args.decode = func(dst []value.Value, raw []byte) []value.Value { return s.AppendArgs(dst, argsIn(raw)) }
	s.result.decode = func(dst []value.Value, raw []byte) []value.Value {
		return append(dst, s.Result(int64(binary.LittleEndian.Uint64(raw))))
	}
	if t.known == nil {
		t.known = map[syscallKey]*knownSyscall{}
	}
	t.known[key] = s
	return s
}

func argsIn(raw []byte) *[syscalls.MaxArgs]uint64 {
	var args [syscalls.MaxArgs]uint64
	for i := range args {
		args[i] = binary.LittleEndian.Uint64(raw[8*i:])
	}
	return &args
}

// syscallSample handles the entry or the exit of a system call. One that cannot be paired is shown as a plain event.
func (d *Decoder) syscallSample(h *pair.Hit, e *event) {
	number, ok := e.syscall.number.Int(h.Sample.Sample.Raw)
	switch {
	case !ok || !hasThread(h.Sample):
	case e.syscall.args != nil && d.enterSyscall(h, e.syscall.args, number):
		return
	case e.syscall.ret != nil && d.leaveSyscall(h, e.syscall.ret, number):
		return
	}
	d.stockSample(h, e)
}

func (d *Decoder) enterSyscall(h *pair.Hit, field *tracepoint.Field, number int64) bool {
	rec := h.Sample
	args, _ := field.Bytes(rec.Sample.Raw)
	if len(args) != 8*syscalls.MaxArgs {
		return false
	}
	s := d.syscall(syscallKey{abiAtEntry(&rec.Sample.Regs, argsIn(args)), number}, rec)
	if s == nil {
		return false
	}
	d.placeSyscall(h, s)
	// The kernel takes its sample in its own code, but the walk begins in the program's.
	at := &d.syscalls.inUser
	at.Event, at.Misc, at.Sample = rec.Event, unix.PERF_RECORD_MISC_USER, rec.Sample
	at.Sample.IP, h.Sample = h.Caller, at
	d.batch.keepValues(d.pairer.EnterSyscall(h, s.entry), &s.args, args)
	if s.NeverReturns {
		d.pairer.UnwindSyscall(h.Thread)
	}
	return true
}

func (d *Decoder) leaveSyscall(h *pair.Hit, field *tracepoint.Field, number int64) bool {
	rec := h.Sample
	ret, _ := field.Bytes(rec.Sample.Raw)
	if len(ret) != 8 {
		return false
	}
	s := d.openSyscall(h.Thread, number)
	if s == nil {
		s = d.syscall(syscallKey{abiAtExit(&rec.Sample.Regs), number}, rec)
		if s != nil && s.Begins && binary.LittleEndian.Uint64(ret) == 0 {
			return true // this is the start of a child or of a program, which has made no such call
		}
	}
	if s == nil {
		return false
	}
	d.placeSyscall(h, s)
	d.batch.keepValues(d.pairer.LeaveSyscall(h), &s.result, ret)
	return true
}

// openSyscall returns the thread's open system call if it has the number, and otherwise nil.
func (d *Decoder) openSyscall(t *pair.Thread, number int64) *knownSyscall {
	for _, abi := range [...]syscalls.ABI{syscalls.Native, syscalls.I386, syscalls.UnknownABI} {
		if s := d.syscalls.known[syscallKey{abi, number}]; s != nil && &s.fn.traced == t.InSyscall() {
			return s
		}
	}
	return nil
}

func (d *Decoder) placeSyscall(h *pair.Hit, s *knownSyscall) {
	const regG = perfdata.RegR8 + 6 // Go keeps the goroutine in r14
	regs := &h.Sample.Sample.Regs
	h.Func, h.Bias = &s.fn.traced, s.entry.Addr
	h.Pos, _ = regs.Get(perfdata.RegSP)
	h.Caller, _ = regs.Get(perfdata.RegIP)
	if g, ok := regs.Get(regG); ok {
		d.pairer.OnGoroutine(h, g)
	}
}

// abiAtExit tells the numbering by what the syscall instruction leaves behind: rcx has its return
// address. That is not so after int 0x80, which even a 64-bit program can use, nor on a CPU with FRED.
func abiAtExit(regs *perfdata.Regs) syscalls.ABI {
	cx, _ := regs.Get(perfdata.RegCX)
	switch ip, ok := regs.Get(perfdata.RegIP); {
	case regs.ABI == unix.PERF_SAMPLE_REGS_ABI_32:
		return syscalls.I386
	case ok && cx == ip:
		return syscalls.Native
	}
	return syscalls.UnknownABI
}

// abiAtEntry can also look at the registers from which the kernel has taken the arguments (syscall_get_arguments).
func abiAtEntry(regs *perfdata.Regs, args *[syscalls.MaxArgs]uint64) syscalls.ABI {
	if abi := abiAtExit(regs); abi != syscalls.UnknownABI {
		return abi
	}
	holds := func(reg, arg int) bool {
		word, ok := regs.Get(reg)
		return ok && uint32(word) == uint32(args[arg])
	}
	native := holds(perfdata.RegDI, 0) && holds(perfdata.RegSI, 1)
	i386 := holds(perfdata.RegBX, 0) && holds(perfdata.RegCX, 1) && holds(perfdata.RegSI, 3) && holds(perfdata.RegDI, 4)
	switch {
	case native && !i386:
		return syscalls.Native
	case i386 && !native:
		return syscalls.I386
	}
	return syscalls.UnknownABI
}
