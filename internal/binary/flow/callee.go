package flow

import (
	"bytes"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Callee is where a call or a jump leads. With neither Import nor Func it is unknown.
type Callee struct {
	Addr   addr.Virt
	Import string
	Func   *objfile.Func // holds Addr, though perhaps not as its entry

	// A retpoline thunk stands for a jump through a register, or for a ret if that is SP.
	thunk    x86.Reg
	noReturn bool
	setjmp   bool // it is one of Setjmps
}

// Name returns the callee's symbol, or "".
func (c *Callee) Name() string {
	if c.Func != nil {
		return c.Func.Symbol
	}
	return c.Import
}

// Is reports whether name is one of the callee's symbols.
func (c *Callee) Is(name string) bool {
	return c.Name() == name || c.Func != nil && slices.Contains(c.Func.Aliases, name)
}

// AtEntry reports whether the callee is the start of a function of this object.
func (c *Callee) AtEntry() bool { return c.Func != nil && !c.Func.Fragment && c.Func.Entry() == c.Addr }

func (o *Object) callee(to addr.Virt) *Callee {
	if c := o.callees[to]; c != nil {
		return c
	}
	c := &Callee{Addr: to, thunk: o.thunk(to)}
	if fn := o.file.FuncAt(to); fn != nil && !fn.PLT {
		c.Func = fn
	} else {
		c.Import, _ = o.file.ImportAt(to)
	}
	c.classify()
	o.callees[to] = c
	return c
}

// classify notes what the callee's name says of its returns.
func (c *Callee) classify() {
	c.noReturn, c.setjmp = neverReturns(c.Name()), slices.ContainsFunc(Setjmps, c.Is)
}

// calleeInSlot returns the callee whose address is in a GOT slot, or nil if slot is some other word.
func (o *Object) calleeInSlot(slot addr.Virt) *Callee {
	if !o.InGOT(slot) {
		return nil
	}
	if name, ok := o.file.ImportAt(slot); ok {
		c := &Callee{Import: name, thunk: x86.NoReg}
		c.classify()
		return c
	}
	if to, ok := o.word(slot); ok && o.file.SectionAt(slot) == ".got" && o.file.Executable(to) {
		if c := o.callee(to); c.AtEntry() && !c.Func.IFunc {
			return c
		}
	}
	return nil
}

// InGOT reports whether v is a word that only the loader writes.
func (o *Object) InGOT(v addr.Virt) bool { return strings.HasPrefix(o.file.SectionAt(v), ".got") }

func neverReturns(name string) bool {
	switch name {
	case "abort", "exit", "_exit", "_Exit", "__stack_chk_fail", "__assert_fail", "__chk_fail", "__fortify_fail",
		"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk", "pthread_exit",
		"__cxa_throw", "__cxa_rethrow", "_Unwind_Resume", "_ZSt9terminatev":
		return true
	}
	return false
}

// thunk recognises a retpoline, and returns the register that it jumps through: SP for a return, or
// NoReg if there is no retpoline. A retpoline is a call over a loop that traps speculation. The
// called code replaces or drops the address just pushed, and returns.
func (o *Object) thunk(at addr.Virt) x86.Reg {
	call, ok := o.decode(at)
	if !ok || call.Flow != x86.Call || !bytes.Equal(o.file.Bytes(call.End(at), 2), []byte{0xf3, 0x90}) {
		return x86.NoReg
	}
	pc := call.Target(at)
	set, ok := o.decode(pc)
	if ret, decoded := o.decode(set.End(pc)); !ok || !decoded || ret.Flow != x86.Return {
		return x86.NoReg
	}
	if grows, _ := set.Grows(); grows == -8 {
		return x86.SP
	}
	if set.Is(0x89) && set.Based(x86.SP) && set.Disp == 0 {
		return set.Reg
	}
	return x86.NoReg
}

// isThunk reports whether fn is a retpoline thunk, which is part of its callers' jumps and returns.
func (o *Object) isThunk(fn *objfile.Func) bool {
	return o.thunk(fn.Entry()) != x86.NoReg && strings.HasPrefix(fn.Symbol, "__")
}
