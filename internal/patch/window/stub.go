package window

import (
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Opcodes, and the digits that extend opGroup5.
const (
	opShortCond = 0x70
	opLongCond  = 0x80 // after 0x0f
	opPushImm   = 0x68
	opReturn    = 0xc3
	opCall      = 0xe8
	opJump      = 0xe9
	opShortJump = 0xeb
	opGroup5    = 0xff

	digitJump = 4
	digitPush = 6
)

// redZone is the bytes below rsp that a function may use without lowering it.
const redZone = 128

// stubWriter appends the stubs and the edits of a finished layout to the plan.
type stubWriter struct {
	*Plan
	*layout
	grant
	fn      int
	offsets []int32 // for each moved instruction, the offset of its copy, or of the hooks before that
	jumps   []innerJump
}

// innerJump is a displacement in the stubs that is to lead to the copy of an instruction.
type innerJump struct{ at, to int }

func (w *stubWriter) write(fn int, g grant) {
	w.fn, w.grant, w.jumps = fn, g, w.jumps[:0]
	w.offsets = append(w.offsets[:0], make([]int32, len(w.insts))...)
	for _, i := range g.points {
		if i >= 0 {
			w.state[i].point = true
		}
	}
	f := &w.Funcs[fn]
	f.First = len(w.Sites)
	f.stubs.start, f.links.start, f.edits.start, f.moved.start, f.rows.start = w.lengths()

	// No instruction before the head moves, so the entry's hooks come first.
	for n := range g.Entries {
		w.hook(&w.insts[w.head], Site{Index: n})
		if n == 0 && g.Answers {
			const noCarry = 3
			w.put(opShortCond|noCarry, 1, opReturn)
		}
	}
	for i := range w.insts {
		if d := w.state[i]; d.moved || d.led {
			w.writeInst(i, f)
		}
	}
	for i := range w.insts {
		if w.state[i].diverted {
			w.writeDiversion(i)
		}
	}
	for _, j := range w.jumps {
		binary.LittleEndian.PutUint32(w.stubs[j.at:], uint32(w.offsets[j.to]-int32(j.at+4)))
	}
	w.writeEdits(f.stubs.start)

	f.Count = len(w.Sites) - f.First
	f.stubs.end, f.links.end, f.edits.end, f.moved.end, f.rows.end = w.lengths()
}

// writeInst appends all that stands for insts[i].
func (w *stubWriter) writeInst(i int, f *Func) {
	in := &w.insts[i]
	if w.offsets[i] = int32(len(w.stubs)); w.state[i].patch == 0 {
		w.copies = append(w.copies, Detour{in.Addr, w.offsets[i]})
	}
	w.row(in.Addr, 0)
	w.pointHooks(i, 0)
	if w.branchHooks(i, 0); w.state[i].led {
		w.put(opJump)
		w.link(in.Addr, 0)
		return
	}
	w.move(i)
	if last := len(w.moved) - 1; last >= int(f.moved.start) && w.moved[last].End == in.Addr {
		w.moved[last].End = in.Next()
	} else {
		w.moved = append(w.moved, extent(in))
	}
	goesOn := in.Flow == x86.Next || in.Flow == x86.CondJump || in.Flow == x86.OtherJump
	if goesOn && (i+1 == len(w.insts) || !w.inStub(i+1) || !w.arrivals.At[i+1].FallsIn) {
		w.row(in.Next(), 0)
		w.put(opJump)
		w.link(in.Next(), 0)
	}
}

// pointHooks appends the hooks of the points at insts[i], for a moment when rsp is lower by some bytes.
func (w *stubWriter) pointHooks(i int, lower int32) {
	if !w.state[i].point {
		return
	}
	// The spare points come first, since they tell how execution has got here.
	for k := range w.points {
		if n := (k + len(w.points) - w.Spare) % len(w.points); w.points[n] == i {
			w.hookBelow(&w.insts[i], Site{Index: n, Point: true}, lower)
		}
	}
}

func (w *stubWriter) inStub(i int) bool { return w.state[i].moved || w.state[i].led }

// row says what the code from here on stands for.
func (w *stubWriter) row(pc addr.Virt, depth int32) {
	r, last := Row{Offset: int32(len(w.stubs)), Depth: depth, PC: pc}, len(w.rows)-1
	if last >= 0 && w.rows[last].Offset == r.Offset {
		w.rows = w.rows[:last]
	}
	w.rows = append(w.rows, r)
}

func (p *Plan) lengths() (stubs, links, edits, moved, rows int32) {
	return int32(len(p.stubs)), int32(len(p.links)), int32(len(p.edits)), int32(len(p.moved)), int32(len(p.rows))
}

func (w *stubWriter) writeEdits(entryHook int32) {
	relays := map[addr.Virt]bool{}
	for i := range w.insts {
		in, d := &w.insts[i], &w.state[i].decision
		e := edit{at: in.Addr, stub: w.offsets[i]}
		switch {
		case d.diverted:
			e = diversion(in)
			e.stub = w.offsets[i]
		case d.retargeted && isShort(in):
			e = edit{at: in.Next() - 1, size: 1, stub: w.offsets[w.target(i)]}
		case d.retargeted:
			e = edit{at: in.Next() - longBranch, size: longBranch, stub: w.offsets[w.target(i)]}
		case d.patch == 0:
			continue
		case w.isHead(i):
			e.size, e.stub = d.patch, entryHook
		default:
			e.size = d.patch
		}
		if e.phase = firstPhase(w.Request); e.size != longBranch {
			e.phase++
		}
		if d.relay != 0 {
			e.relay = int8(d.relay - e.at - addr.Virt(e.size))
			if !relays[d.relay] {
				relays[d.relay] = true
				w.edits = append(w.edits, edit{at: d.relay, size: longJump, stub: e.stub, phase: e.phase, isRelay: true})
			}
		}
		w.edits = append(w.edits, e)
	}
}

func (w *stubWriter) put(code ...byte) { w.stubs = append(w.stubs, code...) }

func (w *stubWriter) put32(v int32) { w.stubs = binary.LittleEndian.AppendUint32(w.stubs, uint32(v)) }

// link appends a displacement that leads to an address in the object. Its instruction has tail more bytes.
func (w *stubWriter) link(to addr.Virt, tail int) {
	w.links = append(w.links, link{to: to, at: int32(len(w.stubs)), tail: uint8(tail)})
	w.put32(0)
}

func (w *stubWriter) bytes(in *flow.Inst) []byte { return w.file.Bytes(in.Addr, uint64(in.Len)) }

// hook appends a site and its hook.
func (w *stubWriter) hook(in *flow.Inst, site Site) { w.hookBelow(in, site, 0) }

// hookBelow is hook for a moment when rsp is lower by some bytes than before the instruction. The routine sees it as it was.
func (w *stubWriter) hookBelow(in *flow.Inst, site Site, lower int32) {
	w.row(in.Addr, lower)
	w.put(0x48, 0x8d, 0x64, 0x24, byte(lower-redZone)) // lea -128(%rsp),%rsp
	depth := int32(redZone)
	if w.row(in.Addr, depth); site.Exit == probetab.ExitIndirect {
		w.pushTarget(in)
		depth += 8
		w.row(in.Addr, depth)
	}
	site.Addr, site.Func = in.Addr, w.fn
	w.Sites, w.hooks = append(w.Sites, site), append(w.hooks, int32(len(w.stubs)))
	w.put(opPushImm, 0, 0, 0, 0)
	depth += 8
	w.row(in.Addr, depth)
	w.put(opCall, 0, 0, 0, 0)
	w.put(0x48, 0x8d, 0xa4, 0x24) // lea depth(%rsp),%rsp
	w.put32(depth - lower)
	w.row(in.Addr, lower)
}

func (w *stubWriter) exitHook(in *flow.Inst) {
	if exit := ExitOf(in); exit != "" {
		for n := range w.Exits {
			w.hook(in, Site{Index: n, Exit: exit})
		}
	}
}
