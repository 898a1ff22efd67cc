package flow

import (
	"math"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

const unknown = math.MinInt32

// Frame is the state of the stack, as distances below the return address.
type Frame struct {
	sp, bp  int32
	framed  bool // rbp is the frame pointer; bp may still be unknown, in a realigned frame
	guessed bool
}

var unknownFrame = Frame{sp: unknown}

// lowered returns depth + by, or unknown.
func lowered(depth int32, by int64) int32 {
	if sum := int64(depth) + by; depth != unknown && sum == int64(int32(sum)) {
		return int32(sum)
	}
	return unknown
}

// inPlace reports whether something certainly lies on top of the return address.
func (f Frame) inPlace() bool { return !f.guessed && (f.sp > 0 || f.sp == unknown && f.framed) }

// mayEqual reports whether a jump could lead from an instruction with frame f to one with frame g.
func (f Frame) mayEqual(g Frame) bool {
	if f.guessed || g.guessed {
		return true
	}
	return f.inPlace() == g.inPlace() && (f.sp == g.sp || f.sp == unknown || g.sp == unknown) ||
		f == unknownFrame || g == unknownFrame
}

// applyCFI updates f from a new row of CFI. Between rows, step follows the instructions instead,
// because some compilers write no CFI for epilogues.
func (f *Frame) applyCFI(row cfi.CFARow) {
	depth := lowered(0, row.Offset-8)
	switch row.Reg {
	case cfi.RSP:
		f.sp, f.guessed = depth, false
		f.framed = f.framed && depth > 0
	case cfi.RBP:
		f.bp, f.framed, f.guessed = depth, true, false
		if f.sp < f.bp {
			f.sp = unknown
		}
	}
}

// step advances f over in, and notes what in does with the stack.
func (w *walker) step(in *Inst, f *Frame) {
	if in.Mem && !in.Nop() {
		w.noteAccess(in, f)
	}
	b := w.body
	if by, ok := in.Grows(); ok {
		if in.Pops(x86.BP) && f.framed {
			if f.framed = false; f.bp == 8 {
				f.sp = f.bp
			}
		}
		f.sp = lowered(f.sp, by)
	} else if in.Is(0xc9) { // leave
		if f.sp = unknown; f.framed {
			f.sp = lowered(f.bp, -8)
		}
		f.framed = false
	} else if in.Reg == x86.SP || in.RM == x86.SP || f.framed && (in.Reg == x86.BP || in.RM == x86.BP) {
		w.stepOther(in, f)
	}
	if f.sp != unknown {
		b.FrameSize = max(b.FrameSize, int(f.sp))
		b.ReadsReturn = b.ReadsReturn || f.sp < 0 && !f.guessed
	}
}

// stepOther handles the other instructions that may name rsp or the frame pointer.
func (w *walker) stepOther(in *Inst, f *Frame) {
	b := w.body
	dst, src, move := in.Move()
	switch {
	case !in.Wide && !in.Pops(x86.SP):
	case move && dst == x86.BP && src == x86.SP && (f.sp == 8 || f.sp == unknown):
		f.bp, f.framed, b.FramePointer = f.sp, true, true
	case move && dst == x86.SP && src == x86.BP && f.framed:
		f.sp = f.bp
	case in.Lea() && in.Reg == x86.SP && in.Based(x86.BP) && f.framed:
		f.sp = lowered(f.bp, -int64(in.Disp))
	case in.Is(0x89) && in.Reg == x86.BP && f.framed:
		b.WalksFrames = true
	case in.Is(0x89) && in.Reg == x86.SP && in.RM != x86.BP:
		b.ReadsReturn = b.ReadsReturn || f.sp == 0 // the slot's address escapes
	case in.Map == 0 && (in.Op == 0x81 || in.Op == 0x83 || in.Op == 0xc1) && in.RM != x86.SP && in.RM != x86.BP:
		// The reg field is part of the opcode.
	default:
		writes := b.Effects(in).Writes
		f.framed = f.framed && !writes.Has(x86.BP)
		if writes.Has(x86.SP) {
			f.sp, b.DynamicFrame = unknown, true
			w.loadsSP = append(w.loadsSP, in.Addr)
		}
	}
}

func (w *walker) noteAccess(in *Inst, f *Frame) {
	var slot int32
	switch {
	case in.Based(x86.SP) && f.sp != unknown && (!in.Lea() || in.Reg != x86.SP):
		slot = f.sp
	case in.Based(x86.BP) && f.framed:
		// A realigned frame keeps a copy of the return address in the usual place.
		slot = max(f.bp, 8)
		if in.Disp == 0 && slot == 8 && in.Load() && in.Reg != x86.BP {
			w.body.WalksFrames = true
		}
	default:
		return
	}
	if off := int64(in.Disp) - int64(slot); off >= 0 && off < 8 {
		w.body.ReadsReturn = true
	}
}

// maxStackLoads bounds the work on a function; one with more loads of rsp is taken to switch stacks.
const maxStackLoads = 256

// checkStackLoads tells alloca and its undoing from a switch to another stack.
func (w *walker) checkStackLoads() {
	b := w.body
	for n, pc := range w.loadsSP {
		if n == maxStackLoads || !b.derivesFromSP(w.index(pc), x86.SP) {
			b.SwitchesStack = true
			return
		}
	}
}

// derivesFromSP reports whether what Insts[i] writes to r derives from rsp.
func (b *Body) derivesFromSP(i int, r x86.Reg) bool {
	for range 16 {
		in := &b.Insts[i]
		_, src, move := in.Move()
		switch {
		case move:
			if r = src; !b.setNearby(i, r) && b.keepsSP(r) {
				return true
			}
		case in.Lea() && in.Base < x86.IP:
			r = in.Base
		case in.Load() && (in.Based(x86.SP) || in.Based(x86.BP)):
			if i = b.findSpill(i); i < 0 {
				return false
			}
			r = b.Insts[i].Reg
		case !adjusts(in):
			return false
		}
		if r == x86.SP || r == x86.BP && b.Insts[i].Frame.framed {
			return true
		}
		if i = b.lastWriter(i, r); i < 0 {
			return false
		}
	}
	return false
}

// setNearby reports whether r is set in the straight line of code that leads to Insts[i].
func (b *Body) setNearby(i int, r x86.Reg) bool {
	j := b.lastWriter(i, r)
	return j >= 0 && !slices.ContainsFunc(b.Insts[j:i], func(in Inst) bool { return in.Flow != x86.Next })
}

// keepsSP reports whether the function anywhere copies rsp to r, and calls preserve r. Compilers do
// that for the scope of a variable-length array, and may put the end of the scope before its start.
func (b *Body) keepsSP(r x86.Reg) bool {
	for i := 0; i < len(b.Insts) && !x86.CallerSaved.Has(r); i++ {
		if dst, src, ok := b.Insts[i].Move(); ok && dst == r && src == x86.SP {
			return true
		}
	}
	return false
}

// adjusts reports whether in is an add, a sub or an and.
func adjusts(in *Inst) bool {
	operation := in.Op >> 3
	if in.Op == 0x81 || in.Op == 0x83 {
		operation = in.Digit
	}
	return in.Map == 0 && (operation == 0 || operation == 4 || operation == 5)
}

// findSpill returns the index of the store to the frame that the load Insts[i] reads back, or -1.
func (b *Body) findSpill(i int) int {
	load := &b.Insts[i]
	for n := range b.Insts { // upwards, and then from the end
		j := (i - n + len(b.Insts)) % len(b.Insts)
		if in := &b.Insts[j]; in.Is(0x89) && in.Wide && in.Based(load.Base) && in.Disp == load.Disp {
			return j
		}
	}
	return -1
}
