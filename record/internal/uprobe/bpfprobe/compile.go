package bpfprobe

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// A program puts its sample together on its stack of 512 bytes. The verifier
// wants room behind the sample for the largest read once more.
const (
	// MaxData is the most bytes that the fields of a probe may have, and MaxField the most for one.
	MaxData  = stackSize - 8 - maxHeader - MaxField
	MaxField = 64

	stackSize = 512
	maxHeader = 24         // the common fields, and a uretprobe's two addresses
	scratch   = -stackSize // a word for keys and pointers
	sample    = scratch + 8
	pageSize  = 4096
)

// The registers that survive the call of a helper.
const (
	contextReg = asm.R6 // the thread's struct pt_regs
	valueReg   = asm.R7 // what the present fetch has come to
	rowReg     = asm.R8
	headReg    = asm.R9 // how much of a read lies in its first page
)

// inContext is where struct pt_regs has each register.
var inContext = [...]int16{
	x86.R15: 0, x86.R14: 8, x86.R13: 16, x86.R12: 24, x86.BP: 32, x86.BX: 40,
	x86.R11: 48, x86.R10: 56, x86.R9: 64, x86.R8: 72, x86.AX: 80, x86.CX: 88,
	x86.DX: 96, x86.SI: 104, x86.DI: 112, x86.IP: 128, x86.Flags: 144, x86.SP: 152,
}

// code is what the programs of an event do.
type code struct {
	format *tracepoint.Format
	size   int // of the sample's data
	fields []field
	rows   rows
}

// field is how the probes fill one field of the sample.
type field struct {
	*tracepoint.Field
	ways     []way
	way      operand // an index in ways
	constant operand
	offsets  []operand // for each read
}

// way is a fetch without its numbers.
type way struct {
	source fetch.Start
	reg    x86.Reg
	reads  int
}

func compile(format *tracepoint.Format, probes []tracefs.Probe) (*code, error) {
	c := &code{format: format, rows: rows{width: 1}}
	for i, named := range probes[0].Fields {
		f := field{Field: format.Field(named.Name)}
		if f.Field == nil || f.Size > MaxField || f.Kind != tracepoint.Scalar && f.Kind != tracepoint.Array {
			return nil, fmt.Errorf("no program can fetch %s as %s", named.Name, named.Arg.Type)
		}
		each := func(value func(fetch.Arg) uint64) operand {
			values := make([]uint64, len(probes))
			for j := range probes {
				values[j] = value(probes[j].Fields[i].Arg)
			}
			return c.rows.add(values)
		}
		reads := 0
		f.way = each(func(a fetch.Arg) uint64 {
			w := way{a.From, a.Reg, len(a.Derefs)}
			if !slices.Contains(f.ways, w) {
				f.ways, reads = append(f.ways, w), max(reads, w.reads)
			}
			return uint64(slices.Index(f.ways, w))
		})
		f.constant = each(func(a fetch.Arg) uint64 { return a.Const })
		for read := range reads {
			f.offsets = append(f.offsets, each(func(a fetch.Arg) uint64 {
				if read >= len(a.Derefs) {
					return 0
				}
				return uint64(a.Derefs[read])
			}))
		}
		c.fields, c.size = append(c.fields, f), max(c.size, f.Offset+f.Size)
	}
	if c.size > maxHeader+MaxData {
		return nil, fmt.Errorf("a sample of %d bytes is too large for a program", c.size)
	}
	return c, nil
}

// sampler returns the program that writes a sample at each hit.
func (c *code) sampler(m maps) asm.Instructions {
	p := c.fetchAll(m, asm.FnProbeReadUser)
	for i := range c.format.Fields {
		switch f := &c.format.Fields[i]; f.Name {
		case "common_type":
			p.emit(asm.Mov.Imm(asm.R0, int32(c.format.ID)))
			p.store(f, asm.R0)
		case "common_pid":
			p.emit(asm.FnGetCurrentPidTgid.Call())
			p.store(f, asm.R0)
		case "__probe_func":
			p.emit(asm.Mov.Reg(asm.R1, contextReg), asm.FnGetFuncIp.Call())
			p.store(f, asm.R0)
		case "__probe_ip", "__probe_ret_ip":
			p.emit(asm.LoadMem(asm.R0, contextReg, inContext[x86.IP], asm.DWord))
			p.store(f, asm.R0)
		}
	}
	p.emit(asm.Mov.Reg(asm.R1, contextReg), asm.LoadMapPtr(asm.R2, m.outputs.FD()), asm.LoadImm(asm.R3, unix.BPF_F_CURRENT_CPU, asm.DWord))
	p.point(asm.R4, sample)
	// Any other error than a full ring means that the sampling is switched off.
	counts := p.newLabel()
	p.emit(asm.Mov.Imm(asm.R5, int32(c.size)), asm.FnPerfEventOutput.Call(),
		asm.JEq.Imm(asm.R0, 0, counts), asm.JNE.Imm(asm.R0, -int32(unix.ENOSPC), end))
	p.place(counts)
	p.emit(asm.Mov.Imm(asm.R0, 0))
	p.lookUp(m.hits.FD())
	p.emit(asm.Mov.Imm(asm.R1, 1), asm.StoreXAdd(asm.R0, asm.R1, asm.DWord))
	return p.finish()
}

// prefaulter returns the program that reads what the sampler will, and waits for the pages.
func (c *code) prefaulter(m maps) asm.Instructions { return c.fetchAll(m, asm.FnCopyFromUser).finish() }

// fetchAll begins a program that fills the probe's fields.
func (c *code) fetchAll(m maps, read asm.BuiltinFunc) *program {
	p := &program{read: read}
	p.emit(asm.Mov.Reg(contextReg, asm.R1), asm.FnGetAttachCookie.Call())
	p.lookUp(m.rows.FD())
	p.emit(asm.Mov.Reg(rowReg, asm.R0), asm.Mov.Imm(asm.R0, 0))
	for at := 0; at < c.size; at += 8 {
		p.emit(asm.StoreMem(asm.RFP, int16(sample+at), asm.R0, asm.DWord))
	}
	for i := range c.fields {
		p.fetch(&c.fields[i])
	}
	return p
}

// program is instructions in the making.
type program struct {
	read   asm.BuiltinFunc // zeroes what it cannot read
	insns  asm.Instructions
	labels int
}

// end labels the way out.
const end = "end"

func (p *program) emit(insns ...asm.Instruction) { p.insns = append(p.insns, insns...) }

func (p *program) newLabel() string {
	p.labels++
	return strconv.Itoa(p.labels)
}

// place puts a label on a jump by 0, which the verifier removes.
func (p *program) place(label string) {
	p.emit(asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource)}.WithSymbol(label))
}

// finish ends the program with a tail call that is never reached. Without one, Linux 6.13 and later
// give it a stack for each CPU, not each thread, and a thread that preempts it overwrites its sample.
func (p *program) finish() asm.Instructions {
	p.place(end)
	out := p.newLabel()
	p.emit(asm.Mov.Imm(asm.R0, 0), // any other result may remove the probe
		asm.JEq.Imm(asm.R0, 0, out), asm.FnTailCall.Call(), asm.Return().WithSymbol(out))
	return p.insns
}

// point makes a register point into the stack.
func (p *program) point(dst asm.Register, offset int) {
	p.emit(asm.Mov.Reg(dst, asm.RFP), asm.Add.Imm(dst, int32(offset)))
}

// lookUp replaces an index in R0 by the address of that element of an array.
func (p *program) lookUp(fd int) {
	p.emit(asm.StoreMem(asm.RFP, scratch, asm.R0, asm.Word), asm.LoadMapPtr(asm.R1, fd))
	p.point(asm.R2, scratch)
	p.emit(asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, end))
}

// store puts the low bytes of a register in a field, in pieces as large as their alignment allows.
func (p *program) store(f *tracepoint.Field, src asm.Register) {
	sizes := []asm.Size{asm.DWord, asm.Word, asm.Half, asm.Byte}
	for at, end := f.Offset, f.Offset+min(f.Size, 8); at < end; {
		size := sizes[slices.IndexFunc(sizes, func(s asm.Size) bool { return at%s.Sizeof() == 0 && at+s.Sizeof() <= end })]
		p.emit(asm.StoreMem(asm.RFP, int16(sample+at), src, size))
		if at += size.Sizeof(); at < end {
			p.emit(asm.RSh.Imm(src, int32(8*size.Sizeof())))
		}
	}
}

// fetch fills a field, in the way that the probe's row names.
func (p *program) fetch(f *field) {
	inMemory, done := p.newLabel(), p.newLabel()
	p.emit(f.way.load(asm.R0))
	for i, w := range f.ways {
		next := p.newLabel()
		if i < len(f.ways)-1 {
			p.emit(asm.JNE.Imm(asm.R0, int32(i), next))
		}
		if p.evaluate(f, w); w.reads > 0 {
			p.emit(asm.Ja.Label(inMemory))
		} else {
			p.store(f.Field, valueReg)
			p.emit(asm.Ja.Label(done))
		}
		if i < len(f.ways)-1 {
			p.place(next)
		}
	}
	if len(f.offsets) > 0 {
		p.place(inMemory)
		p.readField(f.Field)
	}
	p.place(done)
}

// evaluate leaves in valueReg the value of a fetch or, if it reads any, the address of its last read.
func (p *program) evaluate(f *field, w way) {
	if w.source == fetch.FromConst {
		p.emit(f.constant.load(valueReg))
	} else {
		p.emit(asm.LoadMem(valueReg, contextReg, inContext[w.reg], asm.DWord))
	}
	for i, offset := range f.offsets[:w.reads] {
		if i > 0 {
			p.readWhole(scratch, 8)
			p.emit(asm.LoadMem(valueReg, asm.RFP, scratch, asm.DWord))
		}
		p.emit(offset.load(asm.R1), asm.Add.Reg(valueReg, asm.R1))
	}
}

func (p *program) readWhole(to, size int) {
	p.point(asm.R1, to)
	p.emit(asm.Mov.Imm(asm.R2, int32(size)), asm.Mov.Reg(asm.R3, valueReg), p.read.Call())
}

// readField reads each page for itself. A failed read yields nothing but zeros, and
// a string at the end of its mapping would then pass for an empty one.
func (p *program) readField(f *tracepoint.Field) {
	whole, done := p.newLabel(), p.newLabel()
	p.emit(asm.Mov.Reg(asm.R1, valueReg), asm.And.Imm(asm.R1, pageSize-1),
		asm.Mov.Imm(headReg, pageSize), asm.Sub.Reg(headReg, asm.R1), asm.JGE.Imm(headReg, int32(f.Size), whole))
	p.point(asm.R1, sample+f.Offset)
	p.emit(asm.Mov.Reg(asm.R2, headReg), asm.Mov.Reg(asm.R3, valueReg), p.read.Call())
	p.point(asm.R1, sample+f.Offset)
	p.emit(asm.Add.Reg(asm.R1, headReg), asm.Mov.Imm(asm.R2, int32(f.Size)), asm.Sub.Reg(asm.R2, headReg),
		asm.Mov.Reg(asm.R3, valueReg), asm.Add.Reg(asm.R3, headReg), p.read.Call(), asm.Ja.Label(done))
	p.place(whole)
	p.readWhole(sample+f.Offset, f.Size)
	p.place(done)
}
