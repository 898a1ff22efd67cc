// Package cfi reads x86-64 call frame information, from .eh_frame and
// .debug_frame, and steps from a frame's registers to those of its caller.
package cfi

// Reg is a register in DWARF's numbering.
type Reg uint8

// The registers that unwinding tracks. RIP is the return address column.
const (
	RAX Reg = iota
	RDX
	RCX
	RBX
	RSI
	RDI
	RBP
	RSP
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
	RIP
	NumRegs
)

const calleeSaved = 1<<RBX | 1<<RBP | 1<<R12 | 1<<R13 | 1<<R14 | 1<<R15

// Regs holds the registers of one frame. In the zero value all are unknown.
type Regs struct {
	Value [NumRegs]uint64
	Known uint32 // bit r is set if Value[r] is valid
}

// Get returns a register's value, if it is known.
func (s *Regs) Get(r Reg) (uint64, bool) {
	if r >= NumRegs || s.Known&(1<<r) == 0 {
		return 0, false
	}
	return s.Value[r], true
}

// Set makes a register known.
func (s *Regs) Set(r Reg, v uint64) {
	s.Value[r] = v
	s.Known |= 1 << r
}

func (s *Regs) forget(r Reg) { s.Known &^= 1 << r }

// Status is the outcome of a step.
type Status uint8

// The outcomes of a step.
const (
	OK         Status = iota
	Outermost         // the frame has no caller
	NoMemory          // a word that is needed could not be read
	NoRegister        // a register that is needed is unknown
	BadCFI            // the rule makes no sense
)

// Kind says how the caller's value of a register is found.
type Kind uint8

// The register rules of DWARF.
const (
	Unspecified   Kind = iota // unchanged if callee-saved, lost otherwise
	Undefined                 // lost
	SameValue                 // reg' = reg
	Offset                    // reg' = *(CFA + Offset)
	ValOffset                 // reg' = CFA + Offset
	Register                  // reg' = From
	Expression                // reg' = *Expr(CFA)
	ValExpression             // reg' = Expr(CFA)
)

// RegRule is the rule for one register.
type RegRule struct {
	Reg    Reg
	Kind   Kind
	From   Reg
	Offset int64
	Expr   string // DWARF operations
}

// Rule is one row of the table. The canonical frame address (CFA) is the value
// that rsp had before the call, so the return address is normally at CFA-8.
// A Rule is immutable and does not refer to the file.
type Rule struct {
	CFAReg    Reg // CFA = CFAReg + CFAOffset, unless there is a CFAExpr
	CFAOffset int64
	CFAExpr   string    // DWARF operations; CFAReg is then NumRegs
	Regs      []RegRule // those that are not Unspecified, in ascending order
	// Signal marks a signal trampoline: the caller's RIP is the interrupted
	// instruction, and not a return address.
	Signal bool

	plain bool // every register rule is Offset, RIP has one and RSP has none
}

// Reg returns the rule for a register.
func (r *Rule) Reg(reg Reg) RegRule {
	for _, rr := range r.Regs {
		if rr.Reg == reg {
			return rr
		}
	}
	return RegRule{Reg: reg}
}

// AtEntry reports whether r describes the state just after a call: the return
// address on top of the stack, and nothing else saved.
func (r *Rule) AtEntry() bool {
	for _, rr := range r.Regs {
		if rr.Reg != RIP && rr.Kind == Offset {
			return false
		}
	}
	return r.CFAReg == RSP && r.CFAOffset == 8 && !r.Signal && r.Reg(RIP) == RegRule{Reg: RIP, Kind: Offset, Offset: -8}
}

// CFA returns the canonical frame address. Only an expression can need memory,
// as in a signal frame or a realigned stack; read may be nil.
func (r *Rule) CFA(regs *Regs, read func(addr uint64) (uint64, bool)) (uint64, Status) {
	if r.CFAExpr != "" {
		return evaluate(r.CFAExpr, regs, read)
	}
	if r.CFAReg >= NumRegs {
		return 0, BadCFI
	}
	base, ok := regs.Get(r.CFAReg)
	if !ok {
		return 0, NoRegister
	}
	return base + uint64(r.CFAOffset), OK
}

// Step turns regs into the caller's registers; read gives the 8 bytes at an
// address. Registers that cannot be recovered become unknown, and only the loss
// of RIP or RSP is a failure. Unless the status is OK, regs is unchanged. The CFA
// is returned whenever it could be computed, and is 0 otherwise.
func (r *Rule) Step(regs *Regs, read func(addr uint64) (uint64, bool)) (cfa uint64, status Status) {
	cfa, status = r.CFA(regs, read)
	switch {
	case !r.plain && r.Reg(RIP).Kind == Undefined:
		return cfa, Outermost
	case status != OK:
		return 0, status
	case r.plain:
		return cfa, r.stepPlain(regs, cfa, read)
	}
	return cfa, r.stepAny(regs, cfa, read)
}

// stepPlain works in place, as no rule depends on another register.
func (r *Rule) stepPlain(regs *Regs, cfa uint64, read func(uint64) (uint64, bool)) Status {
	last := len(r.Regs) - 1
	ip, ok := read(cfa + uint64(r.Regs[last].Offset))
	if !ok {
		return NoMemory
	}
	sp, _ := regs.Get(RSP)
	regs.Known &= calleeSaved
	for i := range r.Regs[:last] {
		rr := &r.Regs[i]
		slot := cfa + uint64(rr.Offset)
		if v, ok := read(slot); ok {
			regs.Set(rr.Reg, v)
		} else if !popped(slot, sp) {
			regs.forget(rr.Reg)
		}
	}
	regs.Set(RIP, ip)
	regs.Set(RSP, cfa)
	return OK
}

// popped reports whether a save slot lies below the stack pointer. In an epilogue gcc's CFI still
// describes a register as saved after it has been restored.
func popped(slot, sp uint64) bool { return slot < sp && sp-slot <= redZone }

const redZone = 128

func (r *Rule) stepAny(regs *Regs, cfa uint64, read func(uint64) (uint64, bool)) Status {
	caller := *regs
	if !r.Signal {
		caller.Known &= calleeSaved
	}
	caller.forget(RIP)
	caller.Set(RSP, cfa)
	for _, rr := range r.Regs {
		v, status := rr.recover(regs, cfa, read)
		switch {
		case status == OK:
			caller.Set(rr.Reg, v)
		case rr.Reg == RIP || rr.Reg == RSP:
			return status
		default:
			caller.forget(rr.Reg)
		}
	}
	if k := r.Reg(RIP).Kind; k == Unspecified || k == SameValue {
		return BadCFI
	}
	*regs = caller
	return OK
}

// recover returns the caller's value of the register.
func (rr RegRule) recover(regs *Regs, cfa uint64, read func(uint64) (uint64, bool)) (uint64, Status) {
	current := func(r Reg) (uint64, Status) {
		if v, ok := regs.Get(r); ok {
			return v, OK
		}
		return 0, NoRegister
	}
	v, status := cfa+uint64(rr.Offset), OK
	switch rr.Kind {
	case Unspecified, Undefined:
		return 0, NoRegister
	case SameValue:
		return current(rr.Reg)
	case Register:
		return current(rr.From)
	case Expression, ValExpression:
		v, status = evaluate(rr.Expr, regs, read, cfa)
	}
	if status != OK || rr.Kind == ValOffset || rr.Kind == ValExpression {
		return v, status
	}
	if saved, ok := read(v); ok {
		return saved, OK
	}
	if sp, _ := regs.Get(RSP); popped(v, sp) && calleeSaved&(uint32(1)<<rr.Reg) != 0 {
		return current(rr.Reg)
	}
	return 0, NoMemory
}

// ReturnAddressAt reports whether the rule finds the return address at rsp+offset.
func (r *Rule) ReturnAddressAt(offset int64) bool {
	ra := r.Reg(RIP)
	return !r.Signal && r.CFAReg == RSP && r.CFAOffset == offset+8 && ra.Kind == Offset && ra.Offset == -8
}
