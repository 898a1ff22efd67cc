// Package flow follows control flow and the stack pointer through an object's code.
package flow

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Object is the code of one file. It is not safe for concurrent use.
type Object struct {
	file      *objfile.File
	callees   map[addr.Virt]*Callee
	exits     map[*objfile.Func]*exits
	named     map[string]*objfile.Func // what Lookup has answered, since it reads all symbols
	scratch   walker
	last      *Body
	preloaded map[*objfile.Func]*Body

	spans       []addr.Range
	refTargets  *bitmap
	refs        *refIndex
	uses        *useMap
	pendingUses func() *useMap // waits for the goroutine of Preload, which has the useMap until then
	goRoom      map[*objfile.Func]int

	initializers []addr.Virt
	altered      []objfile.Alteration // nil until first use
}

// New returns the code of f. It reads nothing yet.
func New(f *objfile.File) *Object {
	return &Object{file: f, callees: map[addr.Virt]*Callee{}, exits: map[*objfile.Func]*exits{}, named: map[string]*objfile.Func{}}
}

// File returns the file whose code this is.
func (o *Object) File() *objfile.File { return o.file }

// Alter marks more code as differing from the file at run time. Functions in that code cannot be analysed.
func (o *Object) Alter(more ...objfile.Alteration) {
	o.altered, o.last, o.preloaded = append(o.alterations(), more...), nil, nil
}

func (o *Object) alterations() []objfile.Alteration {
	if o.altered == nil {
		o.altered = o.file.Alterations()
	}
	return o.altered
}

func (o *Object) code(r addr.Range) []byte { return o.file.Bytes(r.Start, uint64(r.End-r.Start)) }

func (o *Object) decode(pc addr.Virt) (in x86.Inst, ok bool) {
	ok = in.Decode(o.file.Bytes(pc, x86.MaxLen))
	return in, ok
}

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

// IsThunk reports whether fn is a retpoline thunk, which is part of its callers' jumps and returns.
func (o *Object) IsThunk(fn *objfile.Func) bool {
	return o.thunk(fn.Entry()) != x86.NoReg && strings.HasPrefix(fn.Symbol, "__")
}

// word returns the pointer at v as the loader leaves it, less the load address.
func (o *Object) word(v addr.Virt) (addr.Virt, bool) {
	data := o.file.Bytes(v, 8)
	if len(data) < 8 {
		return 0, false
	}
	if w := binary.LittleEndian.Uint64(data); w != 0 {
		return addr.Virt(w), true
	}
	// lld leaves the value in the relocation alone. Linkers put the relative ones first, sorted.
	const size, relative = 24, 8
	relocs, _ := o.file.Section(".rela.dyn")
	field := func(i, n int) uint64 { return binary.LittleEndian.Uint64(relocs[i*size+n*8:]) }
	n := len(relocs) / size
	i := sort.Search(n, func(i int) bool { return field(i, 1) != relative || field(i, 0) >= uint64(v) })
	if i < n && field(i, 1) == relative && field(i, 0) == uint64(v) {
		return addr.Virt(field(i, 2)), true
	}
	return 0, false
}

// sweep decodes r from start to end without following branches, and skips bytes that do not decode.
// It may take data for code, so use it only where that mistake is harmless.
func (o *Object) sweep(r addr.Range, visit func(pc addr.Virt, in *x86.Inst)) {
	var in x86.Inst
	code := o.code(r)
	for off := 0; off < len(code); {
		if !in.Decode(code[off:]) {
			off++
			continue
		}
		visit(r.Start+addr.Virt(off), &in)
		off += int(in.Len)
	}
}

// exits are the ways out of a function that a sweep finds.
type exits struct {
	jumps []addr.Virt // direct
	other bool        // rets and indirect jumps
}

func (o *Object) exitsOf(fn *objfile.Func) *exits {
	out := o.exits[fn]
	if out != nil {
		return out
	}
	out = &exits{}
	for _, r := range fn.Ranges {
		o.sweep(r, func(pc addr.Virt, in *x86.Inst) {
			if in.Jumps() && !fn.Contains(in.Target(pc)) {
				out.jumps = append(out.jumps, in.Target(pc))
			}
			out.other = out.other || in.Flow == x86.Return || in.Flow == x86.IndirectJump
		})
	}
	o.exits[fn] = out
	return out
}

// Parent returns the function that fn is a cold part of, or nil. It applies to code that is known
// only by its FDE. The parent jumps to fn's start, and fn jumps back into the parent.
func (o *Object) Parent(fn *objfile.Func) *objfile.Func {
	if !fn.MadeUp {
		return nil
	}
	for _, to := range o.exitsOf(fn).jumps {
		parent := o.file.FuncAt(to)
		if parent != nil && !parent.Fragment && to != parent.Entry() &&
			slices.Contains(o.exitsOf(parent).jumps, fn.Entry()) {
			return parent
		}
	}
	return nil
}

// Initializers returns the addresses of the object's constructors and destructors.
func (o *Object) Initializers() []addr.Virt {
	if o.initializers == nil {
		o.initializers = []addr.Virt{}
		for _, name := range []string{".preinit_array", ".init_array", ".fini_array"} {
			data, at := o.file.Section(name)
			for off := 0; off < len(data); off += 8 {
				if v, ok := o.word(at + addr.Virt(off)); ok {
					o.initializers = append(o.initializers, v)
				}
			}
		}
	}
	return o.initializers
}
