package cfi

import "github.com/gouprobe/gouprobe/internal/binary/addr"

// The DW_CFA instructions. The first three hold an operand in their low six bits.
const (
	cfaAdvanceLoc = 0x40
	cfaOffset     = 0x80
	cfaRestore    = 0xc0

	cfaNop                       = 0x00
	cfaSetLoc                    = 0x01
	cfaAdvanceLoc1               = 0x02
	cfaAdvanceLoc2               = 0x03
	cfaAdvanceLoc4               = 0x04
	cfaOffsetExtended            = 0x05
	cfaRestoreExtended           = 0x06
	cfaUndefined                 = 0x07
	cfaSameValue                 = 0x08
	cfaRegister                  = 0x09
	cfaRememberState             = 0x0a
	cfaRestoreState              = 0x0b
	cfaDefCFA                    = 0x0c
	cfaDefCFARegister            = 0x0d
	cfaDefCFAOffset              = 0x0e
	cfaDefCFAExpression          = 0x0f
	cfaExpression                = 0x10
	cfaOffsetExtendedSf          = 0x11
	cfaDefCFASf                  = 0x12
	cfaDefCFAOffsetSf            = 0x13
	cfaValOffset                 = 0x14
	cfaValOffsetSf               = 0x15
	cfaValExpression             = 0x16
	cfaGNUArgsSize               = 0x2e
	cfaGNUNegativeOffsetExtended = 0x2f
)

// maxRemembered bounds the nesting of remember_state. Compilers use one level.
const maxRemembered = 64

// state is the row that the instructions so far have built.
type state struct {
	cfaReg    Reg
	cfaOffset int64
	cfaExpr   string
	regs      [NumRegs]RegRule
}

// cfa returns the terms of the CFA, as in a Rule.
func (s *state) cfa() (Reg, int64) {
	if s.cfaExpr != "" {
		return NumRegs, 0
	}
	return s.cfaReg, s.cfaOffset
}

func (s *state) rule(signal bool) *Rule {
	r := &Rule{CFAExpr: s.cfaExpr, Signal: signal}
	r.CFAReg, r.CFAOffset = s.cfa()
	r.plain = !signal && s.regs[RIP].Kind == Offset && s.regs[RSP].Kind == Unspecified
	used := make([]RegRule, 0, NumRegs)
	for _, rr := range s.regs {
		if rr.Kind != Unspecified {
			used = append(used, rr)
			r.plain = r.plain && rr.Kind == Offset
		}
	}
	r.Regs = append(r.Regs, used...)
	return r
}

// machine runs the instructions of a CIE or an FDE.
type machine struct {
	state
	cie        *cie
	code       cursor
	loc, end   addr.Virt
	remembered []state
}

// start returns a machine that is before the FDE's first row.
func (f *FDE) start() machine {
	return machine{state: f.cie.initial, cie: f.cie, code: f.program, loc: f.Start, end: f.End}
}

// nextRow runs the instructions of one row, and returns the code that the state then holds for. It
// reports false after the last row, and at an invalid instruction, which sets code.failed.
func (m *machine) nextRow() (addr.Range, bool) {
	start := m.loc
	if start >= m.end {
		return addr.Range{}, false
	}
	for m.loc == start && m.code.more() {
		m.execute()
	}
	if m.loc == start {
		m.loc = m.end
	}
	m.code.failed = m.code.failed || m.loc < start
	return addr.Range{Start: start, End: min(m.loc, m.end)}, !m.code.failed
}

// execute runs one instruction.
func (m *machine) execute() {
	c := &m.code
	op := c.byte()
	operand := uint64(op & 0x3f)
	if op >= cfaAdvanceLoc {
		op &^= 0x3f
	}
	switch op {
	case cfaNop:
	case cfaGNUArgsSize:
		c.uleb()
	case cfaSetLoc:
		m.loc = c.pointer(m.cie.addrEncoding)
	case cfaAdvanceLoc:
		m.loc += addr.Virt(operand * m.cie.codeAlign)
	case cfaAdvanceLoc1, cfaAdvanceLoc2, cfaAdvanceLoc4:
		m.loc += addr.Virt(c.unsigned(1<<(op-cfaAdvanceLoc1)) * m.cie.codeAlign)

	case cfaDefCFA:
		m.cfaReg, m.cfaOffset, m.cfaExpr = tracked(c.uleb()), int64(c.uleb()), ""
	case cfaDefCFASf:
		m.cfaReg, m.cfaOffset, m.cfaExpr = tracked(c.uleb()), c.sleb()*m.cie.dataAlign, ""
	case cfaDefCFARegister:
		m.cfaReg, m.cfaExpr = tracked(c.uleb()), ""
	case cfaDefCFAOffset:
		m.cfaOffset = int64(c.uleb())
	case cfaDefCFAOffsetSf:
		m.cfaOffset = c.sleb() * m.cie.dataAlign
	case cfaDefCFAExpression:
		m.cfaExpr = m.expression()

	case cfaRememberState:
		m.remembered = append(m.remembered, m.state)
		c.failed = len(m.remembered) > maxRemembered
	case cfaRestoreState:
		last := len(m.remembered) - 1
		if c.failed = last < 0; !c.failed {
			m.state, m.remembered = m.remembered[last], m.remembered[:last]
		}

	case cfaOffset, cfaRestore:
		m.setRegister(op, operand)
	default:
		m.setRegister(op, c.uleb())
	}
}

// setRegister runs an instruction that gives a column a new rule.
func (m *machine) setRegister(op byte, column uint64) {
	c, scale := &m.code, m.cie.dataAlign
	var rr RegRule
	switch op {
	case cfaOffset, cfaOffsetExtended:
		rr = RegRule{Kind: Offset, Offset: int64(c.uleb()) * scale}
	case cfaOffsetExtendedSf:
		rr = RegRule{Kind: Offset, Offset: c.sleb() * scale}
	case cfaGNUNegativeOffsetExtended:
		rr = RegRule{Kind: Offset, Offset: -int64(c.uleb()) * scale}
	case cfaValOffset:
		rr = RegRule{Kind: ValOffset, Offset: int64(c.uleb()) * scale}
	case cfaValOffsetSf:
		rr = RegRule{Kind: ValOffset, Offset: c.sleb() * scale}
	case cfaUndefined:
		rr = RegRule{Kind: Undefined}
	case cfaSameValue:
		rr = RegRule{Kind: SameValue}
	case cfaRegister:
		rr = RegRule{Kind: Register, From: tracked(c.uleb())}
	case cfaExpression:
		rr = RegRule{Kind: Expression, Expr: m.expression()}
	case cfaValExpression:
		rr = RegRule{Kind: ValExpression, Expr: m.expression()}
	case cfaRestore, cfaRestoreExtended:
	default:
		c.failed = true
	}
	rr.Reg = tracked(column)
	if column == m.cie.returnColumn {
		rr.Reg = RIP
	}
	switch {
	case rr.Reg == NumRegs:
	case rr.Kind == Unspecified:
		m.regs[rr.Reg] = m.cie.initial.regs[rr.Reg]
	default:
		m.regs[rr.Reg] = rr
	}
}

func (m *machine) expression() string {
	size := m.code.uleb()
	if size == 0 || size > maxExpression {
		m.code.failed = true
	}
	return string(m.code.take(size))
}

// tracked returns the register of a column, or NumRegs for one that unwinding ignores, such as xmm6.
func tracked(column uint64) Reg { return Reg(min(column, uint64(NumRegs))) }
