package flow

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Role is what an instruction means for the call that runs it.
type Role uint8

// The roles.
const (
	Stays    Role = iota // in the function
	Calls                // Callee, or an unknown function if that is nil
	Returns              // by ret, through a return thunk, or by popping the return address to jump there
	Leaves               // jumps to Callee, perhaps on a condition, or to an unknown function; or is a nop just before Callee
	MayLeave             // jumps to an address that is known only when it runs
)

// Inst is an instruction that a call can reach.
type Inst struct {
	x86.Inst
	Addr   addr.Virt
	Callee *Callee
	Frame  Frame // before it runs
	// To is the index in the body of a direct jump's target. It is negative if there is none.
	To   int32
	Role Role
	// Via is the register that holds the target of an indirect jump, or x86.NoReg.
	Via x86.Reg
	// Targeted is set where execution may arrive other than from the instruction before.
	Targeted bool

	orphan     bool // starts a block that no direct branch reaches
	dispatches bool // jumps through a table of the function's own labels
	inTable    bool // such a table leads to it
}

// Next returns the address after the instruction.
func (in *Inst) Next() addr.Virt { return in.End(in.Addr) }

// Body is a function's code.
type Body struct {
	Func *objfile.Func
	// Insts is in the order of Func.Ranges, then of any cold parts that have no symbol.
	Insts []Inst
	// Doubt says why some of the function's exits may be missing from Insts.
	Doubt string
	// Reentered is set if a jump table leads back to the first instruction.
	Reentered bool

	ReadsReturn   bool // it reads, writes or pops its return address
	WalksFrames   bool // it hands out or follows its frame pointer
	SwitchesStack bool // it loads rsp with a value that is not from its own frame
	FramePointer  bool // it sets one up
	// FrameSize is the most that it lowers rsp, unless it has a DynamicFrame.
	FrameSize    int
	DynamicFrame bool

	object *Object
	parts  []addr.Range // in the order of Insts
	// savedLabels are where __builtin_longjmp or a goto from a nested function can land.
	savedLabels []addr.Virt
	arrivals    Arrivals // empty unless the body is preloaded
}

// Body analyses fn. It fails unless all that a call can reach decodes in one way only.
func (o *Object) Body(fn *objfile.Func) (*Body, error) {
	if o.last != nil && o.last.Func == fn {
		return o.last, nil
	}
	if b := o.preloaded[fn]; b != nil {
		return b, nil
	}
	b, err := o.scratch.walk(o, fn)
	if err == nil {
		o.last = b
	}
	return b, err
}

// Effects returns the effects of one of the body's instructions.
func (b *Body) Effects(in *Inst) x86.Effects { return in.Effects(b.bytes(in)) }

// Text returns one of the body's instructions as an assembler shows it.
func (b *Body) Text(in *Inst) string { return in.Text(b.bytes(in), in.Addr) }

func (b *Body) bytes(in *Inst) []byte { return b.object.file.Bytes(in.Addr, uint64(in.Len)) }

// maxLookBack bounds the search for the instruction that set a register.
const maxLookBack = 1024

// lastWriter returns the index of the nearest instruction above Insts[i] that writes r, or -1.
// That is the true origin of r in straight-line code, and a good guess elsewhere.
func (b *Body) lastWriter(i int, r x86.Reg) int {
	for j := i - 1; j >= max(0, i-maxLookBack); j-- {
		in := &b.Insts[j]
		switch {
		case in.Role == Calls:
			if x86.CallerSaved.Has(r) {
				return j
			}
		case in.Pops(r): // the epilogue of another path
		case in.Reg == r || in.RM == r:
			if b.Effects(in).Writes.Has(r) {
				return j
			}
		}
	}
	return -1
}

// Value returns the constant or the address that r holds at Insts[i], if the code above shows it.
func (b *Body) Value(i int, r x86.Reg) (addr.Virt, bool) {
	for range 8 {
		if i = b.lastWriter(i, r); i < 0 {
			break
		}
		in := &b.Insts[i]
		if _, value, ok := in.Constant(); ok {
			return addr.Virt(value), true
		}
		if in.Lea() {
			return in.Fixed(in.Addr)
		}
		var ok bool
		if _, r, ok = in.Move(); !ok {
			break
		}
	}
	return 0, false
}

// Address is an instruction at which a body takes a function's address.
type Address struct {
	*Callee
	// PassedTo is set if the address serves only as an argument of a call to a known function.
	PassedTo *Callee
}

// Addresses returns the functions whose addresses the body puts in registers or
// memory, and those whose address is the first word of data that it points to.
func (b *Body) Addresses() []Address {
	var found []Address
	o := b.object
	for i := range b.Insts {
		in := &b.Insts[i]
		var c *Callee
		dst := in.Reg
		switch v, fixed := in.Fixed(in.Addr); {
		case in.Flow != x86.Next:
		case fixed && in.Load() && o.InGOT(v):
			c = o.calleeInSlot(v)
		case o.absolute() && in.Imm > 0 && in.Map == 0 && (in.Op&0xf8 == 0xb8 || in.Op == 0xc7 || in.Op == 0x68):
			c = o.pointee(addr.Virt(in.Imm))
			dst, _, _ = in.Constant()
		case fixed && (in.Lea() || in.Load()):
			c = o.pointee(v)
		}
		if c != nil {
			found = append(found, Address{c, b.passedTo(i, dst)})
		}
	}
	return found
}

// pointee returns the function that starts at v or whose address is stored there, or nil.
func (o *Object) pointee(v addr.Virt) *Callee {
	if !o.file.Executable(v) {
		v, _ = o.word(v)
	}
	if v != 0 && o.file.Executable(v) {
		if c := o.callee(v); c.AtEntry() || c.Import != "" {
			return c
		}
	}
	return nil
}

// passedTo returns the function that is called next after Insts[i], if the value that Insts[i] put
// in r has no other use before that call.
func (b *Body) passedTo(i int, r x86.Reg) *Callee {
	if r == x86.NoReg {
		return nil
	}
	holders := x86.Regs(r)
	holds := func(r x86.Reg) bool { return r != x86.NoReg && holders.Has(r) }
	for j := i + 1; j < min(len(b.Insts), i+maxLookBack) && holders&^x86.CallerSaved == 0; j++ {
		in := &b.Insts[j]
		dst, src, move := in.Move()
		switch {
		case in.Flow != x86.Next:
			return in.Callee
		case move && holds(src):
			holders |= x86.Regs(dst)
		case in.Load() && !holds(in.Base):
			holders &^= x86.Regs(in.Reg)
		case holds(in.Reg), holds(in.RM), holds(in.Base):
			return nil
		}
	}
	return nil
}
