package stackwalk

import (
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/perfdata"
)

// Probe is what a probe's own fields add to a sample. The zero value adds nothing.
type Probe struct {
	SP uint64 // rsp, or 0
	// Slot is where the return address of the innermost frame is, or 0, and
	// Caller is that return address.
	Slot, Caller uint64
	// Entry is set at a function's entry. It becomes the innermost location, and
	// the walk begins at the caller's frame.
	Entry *Location

	Hit      bool // the sample is from a uprobe or a uretprobe
	Returned bool // from a uretprobe: its IP is a return address
}

// Ending says why a walk stopped.
type Ending uint8

// The endings.
const (
	Cut        Ending = iota // the next caller is not known
	CutSignal                // the same, at a signal handler's frame
	ThreadRoot               // it reached the start of a thread or a goroutine
	FiberRoot                // it reached the start of a stack that the program made itself
)

// Walker visits the user frames of one sample, from the innermost outwards.
type Walker struct {
	Loc *Location
	// SP is the frame's rsp, or else the highest address known to be below it, or 0.
	SP uint64
	// CFA is the address just above the frame's return address, or 0 if it is not known.
	CFA uint64
	// Return is the frame's return address, or 0 if it is not known.
	Return uint64
	// FromChain says that Return comes from the kernel's chain. The kernel may have replaced a
	// uretprobe's trampoline there by the real address (fixup_uretprobe_trampoline_entries).
	FromChain bool

	p      *Process
	locs   []*Location // the frames so far
	next   *Location   // nil when the walk is over
	nextSP uint64
	ending Ending

	regs     cfi.Regs
	slice    []byte
	sliceAt  uint64
	probe    Probe
	readWord func(uint64) (uint64, bool) // read, bound once
	// chain is the rest of the kernel's walk, which goes on from the present rbp.
	chain []uint64
	plain bool          // the chain is not the kernel's; see [Unwinder.PlainChains]
	deps  *dependencies // where to note what the walk depends on, or nil
}

// maxFrames is more than the largest slice can hold.
const maxFrames = 10000

// dwarfRegs gives DWARF's number for each of perf's registers, or NumRegs.
var dwarfRegs = [...]cfi.Reg{
	cfi.RAX, cfi.RBX, cfi.RCX, cfi.RDX, cfi.RSI, cfi.RDI, cfi.RBP, cfi.RSP, cfi.RIP,
	cfi.NumRegs, cfi.NumRegs, cfi.NumRegs, cfi.NumRegs, cfi.NumRegs, cfi.NumRegs, cfi.NumRegs,
	cfi.R8, cfi.R9, cfi.R10, cfi.R11, cfi.R12, cfi.R13, cfi.R14, cfi.R15,
}

// Walk starts on a sample of p. The Walker is valid until the next walk or record.
func (p *Process) Walk(rec *perfdata.Record, probe *Probe) *Walker { return p.walk(rec, probe, nil) }

func (p *Process) walk(rec *perfdata.Record, probe *Probe, deps *dependencies) *Walker {
	w, s := &p.u.walker, &rec.Sample
	if w.readWord == nil {
		w.readWord = w.read
	}
	w.p, w.probe, w.locs, w.next, w.ending, w.deps = p, *probe, w.locs[:0], nil, Cut, deps
	w.plain = p.u.plainChains && (rec.Event == nil || rec.Event.Attr.SampleType&perfdata.SampleCPU == 0)
	w.loadRegs(&s.Regs)
	w.slice, w.sliceAt = nil, 0
	if sp, ok := w.regs.Get(cfi.RSP); ok {
		w.slice, w.sliceAt = s.Stack, sp
	} else if probe.SP != 0 {
		w.regs.Set(cfi.RSP, probe.SP)
	}
	w.SP, _ = w.regs.Get(cfi.RSP)
	w.nextSP = w.SP

	ip, ok := w.splitChain(rec)
	switch {
	case !ok:
		// A kernel thread has no user frames to miss.
		if len(w.locs) > 1 && len(p.mappings) == 0 {
			w.ending = ThreadRoot
		}
	case probe.Returned:
		w.next = p.ReturnTo(ip)
	default:
		w.next = p.At(ip)
		if probe.Hit {
			w.startAtProbe()
		}
	}
	return w
}

func (w *Walker) loadRegs(regs *perfdata.Regs) {
	const abi64 = 2
	w.regs.Known = 0
	if regs.ABI != abi64 || !w.p.u.native() {
		return
	}
	values := regs.Values
	for n, r := range dwarfRegs {
		if regs.Mask>>n == 0 || len(values) == 0 {
			break
		}
		if regs.Mask>>n&1 != 0 {
			if r != cfi.NumRegs {
				w.regs.Set(r, values[0])
			}
			values = values[1:]
		}
	}
}

// splitChain takes the kernel's frames, and finds the user's instruction and chain.
func (w *Walker) splitChain(rec *perfdata.Record) (ip uint64, ok bool) {
	s := &rec.Sample
	inUser := rec.Mode() == perfdata.ModeUser || w.probe.Hit
	context := perfdata.ContextKernel
	if inUser {
		context = perfdata.ContextUser
	}
	w.chain = nil
	if rec.Mode() > perfdata.ModeUser {
		// A guest's address would get the name of whatever the host has there.
		w.locs = append(w.locs, w.p.u.Unmapped(s.IP))
		return 0, false
	}
	for i, address := range s.Callchain {
		if address >= perfdata.ContextMax {
			context = address
		} else if context == perfdata.ContextUser {
			ip, ok, w.chain = address, true, s.Callchain[i+1:]
			break
		} else if context == perfdata.ContextKernel {
			w.locs = append(w.locs, w.p.u.kernelLocation(codeAddr{address, len(w.locs) > 0}))
		}
	}
	switch {
	case inUser && len(w.locs) == 0:
		return s.IP, true
	case len(w.locs) == 0:
		w.locs = append(w.locs, w.p.u.InKernel(s.IP))
	}
	if !ok {
		return w.regs.Get(cfi.RIP)
	}
	return ip, true
}

func (w *Walker) read(address uint64) (uint64, bool) {
	if address == w.probe.Slot && address != 0 {
		return w.probe.Caller, true
	}
	return w.sliceWord(address)
}

func (w *Walker) sliceWord(address uint64) (uint64, bool) {
	if at := address - w.sliceAt; at < uint64(len(w.slice)) && uint64(len(w.slice))-at >= 8 {
		return binary.LittleEndian.Uint64(w.slice[at:]), true
	}
	return 0, false
}

// Next moves to the next frame, and reports whether there is one.
func (w *Walker) Next() bool {
	loc := w.next
	if loc == nil || len(w.locs) >= maxFrames {
		return false
	}
	w.next = nil
	if loc.Mapping != nil && loc.Mapping.Path == uprobesPath {
		// The thread is between a ret and its uretprobe, or in a stepped instruction's copy.
		if len(w.locs) == 0 {
			w.locs = append(w.locs, loc)
		}
		return false
	}
	w.locs = append(w.locs, loc)
	w.Loc, w.SP, w.CFA, w.Return, w.FromChain = loc, w.nextSP, 0, 0, false
	w.ending = Cut
	w.step()
	return true
}

// step finds the present frame's CFA and return address, and prepares the next frame.
func (w *Walker) step() {
	loc := w.Loc
	loc.analyze()
	switch loc.kind {
	case threadRoot:
		w.ending = ThreadRoot
		return
	case fiberRoot:
		w.ending = FiberRoot
		return
	case signalFrame:
		w.ending = CutSignal
	}
	if loc.rule == nil {
		// Without the object, the chain of a plain sample is all there is to show.
		if loc.kind == noBinary && !w.probe.Hit {
			w.stepChain()
		}
		return
	}
	bp, hadBP := w.regs.Get(cfi.RBP)
	cfa, status := w.applyRule(loc)
	if loc.kind == signalFrame {
		if status == cfi.OK {
			w.chain, w.nextSP = nil, w.regs.Value[cfi.RSP]
			w.next = w.p.At(w.regs.Value[cfi.RIP])
		}
		return
	}
	if cfa != 0 && cfa <= w.SP {
		return // a damaged rule or stack, on which the walk could go round for ever
	}
	w.CFA = cfa
	switch {
	case status == cfi.OK:
		if now, ok := w.regs.Get(cfi.RBP); loc.framePointer {
			w.popChain()
		} else if !loc.keepsBP && (!ok || !hadBP || now != bp) {
			w.chain = nil
		}
		w.nextSP = w.regs.Value[cfi.RSP]
		w.returnTo(w.regs.Value[cfi.RIP])
	case loc.framePointer:
		w.stepChain()
	}
	// A rule can be wrong, as in a sample that interrupts the kernel in the middle of a probe.
	if next := w.next; next != nil {
		if next.analyze(); next.Mapping == nil || next.kind == notCalled {
			w.next, w.Return = nil, 0
		}
	}
}

// applyRule turns the registers at loc into its caller's.
func (w *Walker) applyRule(loc *Location) (cfa uint64, status cfi.Status) {
	w.regs.Set(cfi.RIP, loc.Addr)
	cfa, status = loc.rule.Step(&w.regs, w.readWord)
	if w.deps != nil {
		w.dependOnStep(loc.rule, cfa, status)
	}
	return cfa, status
}

// stepChain takes the return address from the kernel's chain, which has no registers.
func (w *Walker) stepChain() {
	address := w.popChain()
	if address == 0 || address >= perfdata.ContextMax {
		return
	}
	w.regs.Known = 0
	if w.CFA != 0 {
		w.regs.Set(cfi.RSP, w.CFA)
		w.nextSP = w.CFA
	}
	w.FromChain = true
	w.returnTo(address)
}

func (w *Walker) popChain() (address uint64) {
	if len(w.chain) > 0 {
		address, w.chain = w.chain[0], w.chain[1:]
	}
	return address
}

func (w *Walker) returnTo(address uint64) {
	w.Return = address
	if address != 0 && !w.p.Trampoline(address) {
		w.next = w.p.ReturnTo(address)
	}
}

// Ending says why Next has returned false.
func (w *Walker) Ending() Ending {
	if w.ending != Cut {
		return w.ending
	}
	// Only libc's start-up code lies beyond main's caller. The usual case is tested first, because
	// that avoids reading libc's symbols.
	const startupFrames = 4
	if n := len(w.locs); n >= 2 && w.locs[n-2].Symbol().Symbol == "main" {
		return ThreadRoot
	}
	for i := len(w.locs) - 1; i >= max(0, len(w.locs)-startupFrames); i-- {
		switch w.locs[i].Symbol().Symbol {
		case "main":
			if i < len(w.locs)-1 {
				return ThreadRoot
			}
		case "start_thread", "_start", "_dl_start_user":
			return ThreadRoot
		case "__start_context": // it goes on to the next context when a fiber's function returns
			return FiberRoot
		}
	}
	return Cut
}

// Stack returns the frames of a walk that has ended.
func (w *Walker) Stack() *Stack {
	ending := w.Ending()
	return w.pushFrames(nil, ending == Cut || ending == CutSignal)
}

// Join returns the frames so far, continued by the callers in outer, which is an
// earlier stack whose innermost frame is the present one.
func (w *Walker) Join(outer *Stack) *Stack { return w.pushFrames(outer.Caller, outer.Truncated) }

func (w *Walker) pushFrames(s *Stack, truncated bool) *Stack {
	for i := len(w.locs) - 1; i >= 0; i-- {
		s = w.p.u.stacks.push(w.locs[i], s, truncated)
	}
	return s
}
