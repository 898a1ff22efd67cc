package capture

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// machine emulates code, and tracks the origin of each byte instead of its value. That shows where a
// function moves the bytes that it was entered with. It stops at any instruction that it does not know.
type machine struct {
	pc    addr.Virt
	regs  [16][8]origin
	xmm   [16][16]origin
	frame [16]frameAddress
	slots map[int64]origin // the bytes written to the stack, by frame address
	// dirty is set once memory outside the frame may have changed.
	dirty bool
	// narrow holds the registers last written with 32 bits or fewer.
	narrow x86.RegSet
	// raxIsNewer says that rax was written after xmm0.
	raxIsNewer bool
	// followsVectors says that XMM registers are among the inputs.
	followsVectors bool
	*usage
}

// frameAddress is a register's value relative to rsp at the entry.
type frameAddress struct {
	known  bool
	offset int64
}

// usage is what all paths through the code have shown.
type usage struct {
	// read holds the registers and stack slots that were read (see origin.carrier), with the widest
	// read of each in bytes.
	read map[origin]int
	// narrowed holds those that were converted from a double to a float.
	narrowed []origin
	// computed holds those that went into arithmetic, other than adding a constant.
	computed []origin
	// handed holds those that were in an argument register at a call of, or a jump to, another function.
	handed []handover
	// written holds the registers that an instruction changed.
	written x86.RegSet
	// writtenVectors holds the numbers of the XMM registers that were changed.
	writtenVectors x86.RegSet
	// returnsNumber is set if some ret leaves in rax a value too narrow to be a pointer.
	returnsNumber bool
	// endsWithRAX is set if rax is newer than xmm0 at some ret.
	endsWithRAX bool
	// returnsFirst is set if some ret leaves the first argument in rax.
	returnsFirst bool
	// incomplete is set if some path leads to code that was not followed.
	incomplete bool
}

// handover is a register or stack slot of the entry whose contents are in a register at a branch to another function.
type handover struct {
	from origin
	in   x86.Reg
	to   addr.Virt
}

// controlFlow is how control leaves an instruction.
type controlFlow uint8

const (
	flowNext controlFlow = iota
	flowCall
	flowBranch // to the next instruction or the target
	flowJump
	flowReturn
	flowStop // not known
)

// realigned is the made-up frame address of a stack after it was aligned.
const realigned = -1 << 32

// newMachine returns the state at pc in which only the given registers hold something.
func newMachine(pc addr.Virt, inputs []x86.Reg) *machine {
	m := &machine{pc: pc, slots: map[int64]origin{}, usage: &usage{read: map[origin]int{}}}
	m.frame[x86.SP].known = true
	for _, r := range inputs {
		origins(m.regs[r][:]).fill(0, 8, origin{kind: ofRegister, reg: r})
	}
	return m
}

// explore follows every path through fn from m, for a bounded number of steps.
func (m *machine) explore(f *objfile.File, fn *objfile.Func, steps int) *usage {
	seen := map[addr.Virt]bool{}
	for queue := []*machine{m}; len(queue) > 0; queue = queue[1:] {
		for m := queue[0]; !seen[m.pc]; {
			if seen[m.pc] = true; !fn.Contains(m.pc) || len(seen) > steps {
				m.incomplete = true
				m.handOver(m.pc)
				break
			}
			how, target := m.step(f)
			m.incomplete = m.incomplete || how == flowStop || how == flowCall
			if how == flowStop || how == flowReturn {
				break
			}
			if how == flowBranch {
				other := *m
				other.pc, other.slots = target, maps.Clone(m.slots)
				queue = append(queue, &other)
			}
			if how == flowJump {
				m.pc = target
			}
		}
	}
	return m.usage
}

func (m *machine) step(f *objfile.File) (how controlFlow, target addr.Virt) {
	code := f.Bytes(m.pc, x86.MaxLen)
	var decoded x86.Inst
	if !decoded.Decode(code) {
		return flowStop, 0
	}
	in, known := decoded.Operands(code)
	if !known && !decoded.Endbr() {
		return flowStop, 0
	}
	m.pc = decoded.End(m.pc)
	switch {
	case decoded.Endbr():
		return flowNext, 0
	case decoded.Calls():
		if decoded.Flow == x86.Call {
			m.handOver(m.pc + addr.Virt(decoded.Imm))
		}
		m.call()
		return flowCall, 0
	case decoded.Flow == x86.Return:
		m.returnsNumber = m.returnsNumber || m.narrow.Has(x86.AX)
		m.endsWithRAX = m.endsWithRAX || m.raxIsNewer
		first := origin{kind: ofRegister, reg: x86.DI}
		m.returnsFirst = m.returnsFirst || m.regs[x86.AX][0] == first && m.regs[x86.AX][7] == first.plus(7)
		return flowReturn, 0
	case decoded.Flow == x86.Jump:
		return flowJump, m.pc + addr.Virt(decoded.Imm)
	case decoded.Flow == x86.CondJump, decoded.Is(0xe3): // or jrcxz
		return flowBranch, m.pc + addr.Virt(decoded.Imm)
	case m.execute(&in):
		return flowNext, 0
	}
	return flowStop, 0
}

func (m *machine) handOver(to addr.Virt) {
	for _, r := range sysvArgs {
		if o := m.regs[r][0]; o.kind != nowhere && o == o.carrier() {
			m.handed = append(m.handed, handover{o, r, to})
		}
	}
}

func (m *machine) call() {
	for r := range x86.IP {
		if x86.CallerSaved.Has(r) {
			m.regs[r], m.frame[r] = [8]origin{}, frameAddress{}
		}
	}
	m.xmm, m.dirty, m.narrow, m.raxIsNewer = [16][16]origin{}, true, 0, false
}

// execute applies an instruction that goes on to the next, if it knows it.
func (m *machine) execute(in *x86asm.Inst) bool {
	dst, src := in.Args[0], in.Args[1]
	switch in.Op {
	case x86asm.NOP:
	case x86asm.MOV, x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVSXD, x86asm.MOVAPS, x86asm.MOVUPS, x86asm.MOVDQA, x86asm.MOVDQU:
		frame := m.frameOf(src)
		m.store(in, dst, m.use(in, src))
		m.setFrame(dst, frame)
	case x86asm.MOVQ, x86asm.MOVSD_XMM, x86asm.MOVD, x86asm.MOVSS:
		data, size := m.use(in, src), 8
		if in.Op == x86asm.MOVD || in.Op == x86asm.MOVSS {
			size = 4
		}
		m.store(in, dst, data[:min(size, len(data))])
	case x86asm.LEA:
		mem, _ := src.(x86asm.Mem)
		frame := m.address(mem)
		m.store(in, dst, nil)
		m.setFrame(dst, frame)
	case x86asm.PUSH:
		// Compilers push an arbitrary register to align the stack, so a push does not count as a use.
		data := m.load(in, dst)
		if _, ok := dst.(x86asm.Mem); ok {
			m.use(in, dst)
		}
		m.frame[x86.SP].offset -= 8
		m.write(m.frame[x86.SP], 8, data)
	case x86asm.POP:
		m.frame[x86.SP].offset += 8
		m.store(in, dst, nil)
	case x86asm.LEAVE:
		m.frame[x86.SP] = frameAddress{}
		m.store(in, x86asm.RBP, nil)
	case x86asm.CMP, x86asm.TEST, x86asm.BT:
		m.use(in, dst)
		m.use(in, src)
	case x86asm.CDQE, x86asm.CWDE:
		m.use(in, x86asm.AX)
		m.store(in, x86asm.RAX, nil)
	case x86asm.CDQ, x86asm.CQO:
		m.use(in, x86asm.EAX)
		m.store(in, x86asm.RDX, nil)
	case x86asm.FLD, x86asm.FILD:
		if mem, ok := dst.(x86asm.Mem); ok {
			m.address(mem)
		}
	case x86asm.FLDZ, x86asm.FLD1, x86asm.FXCH, x86asm.FADDP, x86asm.FMULP:
	case x86asm.FST, x86asm.FSTP:
		m.store(in, dst, nil)
	default:
		return m.compute(in)
	}
	return true
}

// compute applies an instruction that leaves none of the bytes in its destination as they were.
func (m *machine) compute(in *x86asm.Inst) bool {
	dst, src := in.Args[0], in.Args[1]
	imm, isImm := src.(x86asm.Imm)
	if !isImm && dst != src && !strings.HasPrefix(in.Op.String(), "CMOV") && !slices.ContainsFunc(in.Args[:], isXMM) {
		m.noteComputed(in, dst, src)
	}
	var kept origins
	frame := frameAddress{}
	switch name := in.Op.String(); in.Op {
	case x86asm.ADD, x86asm.SUB:
		if frame = m.frameOf(dst); in.Op == x86asm.SUB {
			imm = -imm
		}
		frame = frameAddress{frame.known && isImm, frame.offset + int64(imm)}
		fallthrough
	case x86asm.XOR, x86asm.ADC, x86asm.SBB, x86asm.SHL, x86asm.SHR, x86asm.SAR, x86asm.ROL, x86asm.ROR,
		x86asm.NEG, x86asm.NOT, x86asm.INC, x86asm.DEC, x86asm.BSWAP, x86asm.SHLD, x86asm.SHRD:
		if dst != src || in.Op == x86asm.ADD {
			m.use(in, dst)
			m.use(in, src)
		}
	case x86asm.AND:
		if dst == x86asm.RSP && m.frame[x86.SP].offset > realigned/2 {
			frame = frameAddress{m.frame[x86.SP].known, realigned}
		}
		if !isImm || imm != 0 {
			if data := m.use(in, dst); imm == 1 { // a bool on its way to memory
				kept = data[:min(1, len(data))]
			}
		}
		m.use(in, src)
	case x86asm.OR:
		if imm != -1 {
			m.use(in, dst)
			m.use(in, src)
		}
	case x86asm.IMUL, x86asm.MUL, x86asm.DIV, x86asm.IDIV:
		if in.Args[2] == nil {
			m.use(in, dst)
		}
		if m.use(in, src); src == nil { // the result is in rdx:rax
			m.store(in, x86asm.RDX, nil)
			dst = x86asm.RAX
		}
	default:
		vector := slices.ContainsFunc(in.Args[:], isXMM) && !strings.Contains(name, "STR") && !strings.HasPrefix(name, "MASK")
		if !vector && !strings.HasPrefix(name, "SET") && !strings.HasPrefix(name, "CMOV") {
			return false
		}
		if in.Op == x86asm.CVTSD2SS {
			if data := m.load(in, src); len(data) > 0 {
				m.narrowed = append(m.narrowed, data[0])
			}
		}
		if !vector || !m.followsVectors {
			m.use(in, src)
		} else if !m.useVectors(in) {
			return true
		}
	}
	m.store(in, dst, kept)
	m.setFrame(dst, frame)
	return true
}

func (m *machine) noteComputed(in *x86asm.Inst, operands ...x86asm.Arg) {
	for _, a := range operands {
		if _, _, size := x86.General(a); size > 0 {
			if o := m.load(in, a)[0]; o.kind != nowhere {
				m.computed = append(m.computed, o)
			}
		}
	}
}

func isXMM(a x86asm.Arg) bool {
	r, ok := a.(x86asm.Reg)
	return ok && r >= x86asm.X0 && r <= x86asm.X15
}

func (m *machine) frameOf(a x86asm.Arg) frameAddress {
	if r, _, size := x86.General(a); size == 8 {
		return m.frame[r]
	}
	return frameAddress{}
}

func (m *machine) setFrame(a x86asm.Arg, frame frameAddress) {
	if r, _, size := x86.General(a); size == 8 {
		m.frame[r] = frame
	}
}

// address returns the frame address of a memory operand, whose registers count as read.
func (m *machine) address(mem x86asm.Mem) frameAddress {
	m.use(nil, mem.Base)
	m.use(nil, mem.Index)
	frame := m.frameOf(mem.Base)
	return frameAddress{frame.known && mem.Index == 0 && mem.Segment == 0, frame.offset + int64(int32(mem.Disp))}
}

// stack returns the n bytes at a frame address.
func (m *machine) stack(offset int64, n int) origins {
	data := make(origins, n)
	for i := range data {
		at := offset + int64(i)
		o, written := m.slots[at]
		if !written && at >= 8 && at < 1<<24 {
			o = origin{kind: ofMemory, reg: x86.SP, offset: int32(at)}
		}
		data[i] = o
	}
	return data
}

// pointedAt returns the n bytes at an offset from a pointer.
func (m *machine) pointedAt(pointer origins, offset int64, n int) origins {
	data := make(origins, n)
	for i, o := range pointer {
		if o != pointer[0].plus(i) || m.dirty || offset < 0 || offset > 1<<24 {
			return data
		}
	}
	data.fill(0, whole, pointer[0].pointee().plus(int(offset)))
	return data
}

// load returns the bytes of an operand.
func (m *machine) load(in *x86asm.Inst, a x86asm.Arg) origins {
	if r, start, size := x86.General(a); size > 0 {
		return slices.Clone(m.regs[r][start : start+size])
	}
	switch a := a.(type) {
	case x86asm.Reg:
		if isXMM(a) {
			return slices.Clone(m.xmm[a-x86asm.X0][:])
		}
	case x86asm.Mem:
		if frame := m.address(a); frame.known {
			return m.stack(frame.offset, in.MemBytes)
		}
		if r, _, size := x86.General(a.Base); size == 8 && a.Index == 0 && a.Segment == 0 {
			return m.pointedAt(m.regs[r][:], int64(int32(a.Disp)), in.MemBytes)
		}
	}
	return nil
}

// use is load, and notes what was read.
func (m *machine) use(in *x86asm.Inst, a x86asm.Arg) origins {
	data := m.load(in, a)
	for i := 0; i < len(data); i += 8 {
		if o := data[i]; o.kind != nowhere && o == o.carrier() {
			n := 1
			for i+n < len(data) && data[i+n] == o.plus(n) {
				n++
			}
			m.read[o] = max(m.read[o], n)
		}
	}
	return data
}

// store sets the first bytes of an operand to data, and the others to nothing known.
func (m *machine) store(in *x86asm.Inst, a x86asm.Arg, data origins) {
	if r, start, size := x86.General(a); size > 0 {
		m.written |= x86.Regs(r)
		m.raxIsNewer = m.raxIsNewer || r == x86.AX
		if m.narrow &^= x86.Regs(r); size <= 4 {
			m.narrow |= x86.Regs(r)
		}
		if size == 4 {
			clear(m.regs[r][4:])
		}
		clear(m.regs[r][start : start+size])
		copy(m.regs[r][start:start+size], data)
		m.frame[r] = frameAddress{}
		return
	}
	switch a := a.(type) {
	case x86asm.Reg:
		if isXMM(a) {
			m.writtenVectors |= x86.Regs(x86.Reg(a - x86asm.X0))
			m.raxIsNewer = m.raxIsNewer && a != x86asm.X0
			clear(m.xmm[a-x86asm.X0][:])
			copy(m.xmm[a-x86asm.X0][:], data)
		}
	case x86asm.Mem:
		m.write(m.address(a), cmp.Or(in.MemBytes, 16), data) // x86asm gives no size for a long double
	}
}

func (m *machine) write(at frameAddress, size int, data origins) {
	if !at.known {
		m.dirty = true
		return
	}
	for i := range size {
		var o origin
		if i < len(data) {
			o = data[i]
		}
		m.slots[at.offset+int64(i)] = o
	}
}
