package flow

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Limits, far above what compilers emit.
const (
	maxBodyBytes = 8 << 20
	maxParts     = 4096 // with -fbasic-block-sections, each block is one
)

// part is one contiguous piece of a function.
type part struct {
	addr.Range
	code []byte
	base int // of its bytes in walker.marks
	rows []cfi.CFARow
}

// block is an address from which decoding is to continue.
type block struct {
	pc    addr.Virt
	frame Frame
	kind  blockKind
}

type blockKind uint8

const (
	jumpedTo blockKind = iota
	afterCall
	orphaned
)

// inside marks the bytes of an instruction after its first.
const inside = -1

// walker decodes a function by following its branches. Its slices are reused.
type walker struct {
	*Object
	body  *Body
	parts []part
	// marks has for each byte 0, inside, or 1 + the index of the instruction that starts there.
	marks []int32
	insts []Inst
	rows  []cfi.CFARow // of all parts
	// work holds the blocks to decode. Those after a call wait in afterCalls until work is empty:
	// the call may never return, so a jump to the same code gives a more reliable frame.
	work, afterCalls []block

	// hasUnknownTargets is set once execution may arrive where no direct branch leads.
	hasUnknownTargets bool
	indirect          []addr.Virt // the indirect jumps
	labels            []addr.Virt // addresses in the function that it computes
	reads             []addr.Virt // addresses in the function that it accesses
	loadsSP           []addr.Virt // the instructions that give rsp a new value
}

func (w *walker) walk(o *Object, fn *objfile.Func) (*Body, error) {
	*w = walker{
		Object: o, body: &Body{Func: fn, object: o},
		parts: w.parts[:0], marks: w.marks[:0], insts: w.insts[:0], rows: w.rows[:0], work: w.work[:0], afterCalls: w.afterCalls[:0],
		// Go's compiler puts no data in the text, and enters functions in the middle to recover from panics.
		hasUnknownTargets: fn.Go && !fn.GoAsm || fn.Fragment || o.Parent(fn) != nil,
	}
	if len(fn.Ranges) == 0 {
		return nil, errors.New("it has no code")
	}
	if err := w.addParts(fn); err != nil {
		return nil, err
	}
	const usualLen = 4
	w.insts = slices.Grow(w.insts, len(w.marks)/usualLen)
	w.work = append(w.work, block{pc: fn.Entry()})
	if err := w.drain(); err != nil {
		return nil, err
	}
	if err := w.followSavedLabels(); err != nil {
		return nil, err
	}
	if err := w.fillGaps(); err != nil {
		return nil, err
	}
	w.sortInsts()
	if err := w.checkData(); err != nil {
		return nil, err
	}
	w.resolveIndirect()
	w.checkStackLoads()
	return w.body, nil
}

func (w *walker) addParts(fn *objfile.Func) error {
	for _, r := range fn.Ranges {
		p := part{Range: r, code: w.code(r), base: len(w.marks)}
		switch {
		case r.End <= r.Start:
			return errors.New("its size is unknown")
		case addr.Virt(len(p.code)) != r.End-r.Start || !w.file.Executable(r.Start):
			return errors.New("its code is not in an executable part of the file")
		case p.base+len(p.code) > maxBodyBytes || len(w.parts) == maxParts:
			return errors.New("it is too large to analyse")
		case slices.ContainsFunc(w.parts, func(q part) bool { return q.Start < r.End && r.Start < q.End }):
			return errors.New("its parts overlap")
		}
		for _, a := range w.alterations() {
			if a.Touches(r) {
				return errors.New(a.Why)
			}
		}
		if !fn.Go {
			if fde, ok := w.file.CFI().FDE(r.Start); ok {
				first := len(w.rows)
				w.rows = fde.AppendCFARows(w.rows)
				p.rows = w.rows[first:]
				w.hasUnknownTargets = w.hasUnknownTargets || fde.LSDA != 0
			}
		}
		w.parts = append(w.parts, p)
		w.marks = append(w.marks, make([]int32, len(p.code))...)
	}
	return nil
}

func (w *walker) partAt(pc addr.Virt) *part {
	for i := range w.parts {
		if w.parts[i].Contains(pc) {
			return &w.parts[i]
		}
	}
	return nil
}

// mark returns the mark of the byte at pc, or 0 if that is not the function's.
func (w *walker) mark(pc addr.Virt) int32 {
	if p := w.partAt(pc); p != nil {
		return w.marks[p.base+int(pc-p.Start)]
	}
	return 0
}

func (w *walker) doubt(format string, args ...any) {
	if w.body.Doubt == "" {
		w.body.Doubt = fmt.Sprintf(format, args...)
	}
}

func (w *walker) drain() error {
	for {
		queue := &w.work
		if len(w.work) == 0 {
			queue = &w.afterCalls
		}
		last := len(*queue) - 1
		if last < 0 {
			return nil
		}
		b := (*queue)[last]
		*queue = (*queue)[:last]
		if err := w.run(b); err != nil {
			return err
		}
	}
}

func overlap(pc addr.Virt) error { return fmt.Errorf("its instructions overlap at %#x", pc) }

// run decodes from b up to a call, an unconditional jump or known code.
func (w *walker) run(b block) error {
	p := *w.partAt(b.pc)
	pc, frame := b.pc, b.frame
	row := sort.Search(len(p.rows), func(i int) bool { return p.rows[i].Start >= pc })
	if b.kind == orphaned && row > 0 {
		frame.applyCFI(p.rows[row-1])
	}
	onlyNops := true
	for pc < p.End {
		off := int(pc - p.Start)
		marks := w.marks[p.base+off:]
		targeted := pc == b.pc && b.kind == jumpedTo && len(w.insts) > 0
		if m := marks[0]; m != 0 {
			// Old C libraries jump over a lock prefix while there is only one thread.
			if m == inside {
				if m = w.mark(pc - 1); m <= 0 || !w.insts[m-1].Locked() {
					return overlap(pc)
				}
			}
			w.insts[m-1].Targeted = w.insts[m-1].Targeted || targeted
			return nil
		}
		for ; row < len(p.rows) && p.rows[row].Start <= pc; row++ {
			frame.applyCFI(p.rows[row])
		}

		w.insts = append(w.insts, Inst{Addr: pc, Frame: frame, Via: x86.NoReg, Targeted: targeted})
		in := &w.insts[len(w.insts)-1]
		if !in.Decode(p.code[off:]) {
			return fmt.Errorf("the instruction at %#x cannot be decoded", pc)
		}
		marks[0] = int32(len(w.insts))
		for k := 1; k < int(in.Len); k++ {
			if marks[k] != 0 {
				return overlap(pc)
			}
			marks[k] = inside
		}
		if onlyNops && !in.Nop() {
			onlyNops, in.orphan = false, b.kind == orphaned
		}
		w.noteOperand(in)
		w.step(in, &frame)
		pc = in.Next()
		if in.Flow != x86.Next {
			if goesOn, err := w.branch(in, &p); err != nil || !goesOn {
				return err
			}
		}
	}
	// After a call that never returns, or with the frame in place, the end is unreachable.
	if (!onlyNops || b.kind == jumpedTo) && !frame.inPlace() && !w.runsIntoNext(pc, frame) {
		w.doubt("it runs on past its end, at %#x", pc)
	}
	return nil
}

// runsIntoNext reports whether the code that ends at pc leads through nops to another function, and then
// makes the last nop a tail call. The C library's __memcpy_chk goes on to memcpy in that way.
func (w *walker) runsIntoNext(pc addr.Virt, frame Frame) bool {
	const maxPadding = 64
	end := pc
	for end-pc < maxPadding && w.file.FuncAt(end) == nil && w.partAt(end) == nil {
		in, ok := w.decode(end)
		if !ok || !in.Nop() {
			return false
		}
		end = in.End(end)
	}
	if frame != (Frame{}) || w.partAt(end) != nil || !w.callee(end).AtEntry() {
		return false
	}
	if end > pc {
		if w.addParts(&objfile.Func{Ranges: []addr.Range{{Start: pc, End: end}}}) != nil {
			return false
		}
		w.work = append(w.work, block{pc: pc})
		return true
	}
	last := &w.insts[len(w.insts)-1]
	if last.Nop() {
		last.Role, last.Callee = Leaves, w.callee(pc)
	}
	return last.Nop()
}

func (w *walker) noteOperand(in *Inst) {
	v, ok := in.Fixed(in.Addr)
	switch {
	case !ok || in.Nop() || in.Base != x86.IP && !w.absolute() || w.partAt(v) == nil:
	case !in.Lea():
		w.reads = append(w.reads, v)
	case v != w.body.Func.Entry():
		w.labels = append(w.labels, v)
	}
}

// branch queues where in leads, and reports whether the next instruction follows at once.
func (w *walker) branch(in *Inst, p *part) (goesOn bool, err error) {
	switch in.Flow {
	case x86.Jump, x86.CondJump, x86.OtherJump:
		return in.Flow != x86.Jump, w.jump(in)
	case x86.Call, x86.IndirectCall:
		if w.call(in) && in.Next() < p.End {
			w.afterCalls = append(w.afterCalls, block{in.Next(), in.Frame, afterCall})
		}
	case x86.IndirectJump:
		if slot, ok := in.Fixed(in.Addr); ok {
			in.Callee = w.calleeInSlot(slot)
		}
		if w.returnsByJump(in) {
			break
		}
		if in.Role = Leaves; in.Callee == nil {
			w.jumpThrough(in, in.RM)
		}
	case x86.Return:
		in.Role = Returns
	case x86.Break:
		w.hasUnknownTargets = true
	case x86.Far:
		w.doubt("it has a far branch at %#x", in.Addr)
	}
	return false, nil
}

// returnsByJump reports whether in, which is the latest instruction, jumps to the return address that has
// just been popped, as with clang's -mlvi-cfi. The pop then counts as the return: rsp is there as at a ret.
func (w *walker) returnsByJump(in *Inst) bool {
	const lfence = "\x0f\xae\xe8"
	i, at := len(w.insts)-2, in.Addr
	fenced := i >= 0 && w.insts[i].Next() == at && string(w.body.bytes(&w.insts[i])) == lfence
	if fenced {
		i, at = i-1, w.insts[i].Addr
	}
	if i >= 0 && w.insts[i].Next() == at && !in.Mem && w.insts[i].Pops(in.RM) {
		if pop := &w.insts[i]; pop.Frame.sp == 0 && !pop.Frame.guessed || fenced && !pop.Frame.inPlace() {
			pop.Role = Returns
			return true
		}
	}
	if in.Frame.sp == -8 && !in.Frame.guessed {
		w.doubt("it jumps away at %#x after it has popped its return address", in.Addr)
	}
	return false
}

// jumpThrough marks in as an indirect jump through r. If in leads to a thunk and r is SP, it marks
// in as a return instead.
func (w *walker) jumpThrough(in *Inst, r x86.Reg) {
	if r == x86.SP && in.Flow != x86.IndirectJump {
		in.Role = Returns
		return
	}
	in.Role, in.Via, w.hasUnknownTargets = MayLeave, r, true
	w.indirect = append(w.indirect, in.Addr)
}

// call reports whether the call may return.
func (w *walker) call(in *Inst) bool {
	in.Role = Calls
	if in.Flow == x86.IndirectCall {
		if slot, ok := in.Fixed(in.Addr); ok {
			in.Callee = w.calleeInSlot(slot)
		}
		return in.Callee == nil || !in.Callee.noReturn
	}
	to := in.Target(in.Addr)
	own := w.partAt(to) != nil && to != w.body.Func.Entry()
	if own {
		if r := w.thunk(in.Addr); r != x86.NoReg { // expanded in line
			w.markRetpoline(in.Next(), to)
			w.jumpThrough(in, r)
			return false
		}
	}
	c := w.callee(to)
	if c.thunk != x86.NoReg && c.thunk != x86.SP {
		if call, _ := w.decode(to); own {
			w.markRetpoline(to, call.Target(to))
		}
		return true
	}
	if own {
		w.doubt("it calls into itself at %#x", in.Addr)
		w.work = append(w.work, block{pc: to, frame: unknownFrame})
	}
	in.Callee = c
	return !c.noReturn
}

// markRetpoline marks a retpoline's bytes so that no site is put there. They run from start to the
// end of the two instructions at last.
func (w *walker) markRetpoline(start, last addr.Virt) {
	end := last
	for range 2 {
		in, _ := w.decode(end)
		end = in.End(end)
	}
	for pc := start; pc < end && w.partAt(pc) != nil && w.mark(pc) == 0; pc++ {
		p := w.partAt(pc)
		w.marks[p.base+int(pc-p.Start)] = inside
	}
}

func (w *walker) jump(in *Inst) error {
	to := in.Target(in.Addr)
	if w.partAt(to) == nil {
		c := w.callee(to)
		switch {
		case in.Frame.inPlace() && w.isEmptyBlock(c):
			return nil
		case c.thunk != x86.NoReg && in.Flow == x86.Jump:
			w.jumpThrough(in, c.thunk)
			return nil
		case c.Func == nil || !c.Func.Fragment && w.Parent(c.Func) != w.body.Func:
			w.leave(in, c)
			return nil
		}
		if err := w.addParts(c.Func); err != nil {
			return err
		}
		if w.partAt(to) == nil {
			return fmt.Errorf("it jumps to %#x, in no known code", to)
		}
	}
	w.work = append(w.work, block{pc: to, frame: in.Frame})
	return nil
}

// isEmptyBlock reports whether a jump is to a block that cannot be reached and so
// has no code. Its label lies on whatever follows the function or its cold part.
func (w *walker) isEmptyBlock(c *Callee) bool {
	if c.Func != nil && c.Func.Fragment {
		return false
	}
	return w.partAt(c.Addr-1) != nil ||
		c.Func != nil && slices.ContainsFunc(c.Func.Ranges[1:], func(r addr.Range) bool { return r.Start == c.Addr })
}

// leave handles a direct jump out of the function.
func (w *walker) leave(in *Inst, c *Callee) {
	in.Role, in.Callee = Leaves, c
	if !in.Frame.inPlace() {
		return
	}
	// The call goes on in code that is not known to be the function's own.
	if in.Role = Calls; !c.noReturn && (c.Func == nil || w.hasExits(c.Func)) {
		w.doubt("it jumps to other code at %#x with its frame in place", in.Addr)
	}
}

func (w *walker) hasExits(fn *objfile.Func) bool {
	out := w.exitsOf(fn)
	return out.other || len(out.jumps) > 0
}

// sortInsts copies the instructions to the body in address order, and renumbers the marks.
func (w *walker) sortInsts() {
	sorted := make([]Inst, 0, len(w.insts))
	for i, m := range w.marks {
		if m > 0 {
			sorted = append(sorted, w.insts[m-1])
			w.marks[i] = int32(len(sorted))
		}
	}
	for i := range sorted {
		in := &sorted[i]
		if in.To = -1; in.Jumps() {
			in.To = int32(w.index(in.Target(in.Addr)))
		}
	}
	w.body.Insts = sorted
	for i := range w.parts {
		w.body.parts = append(w.body.parts, w.parts[i].Range)
	}
}

// index returns the index in the sorted body of the instruction at pc, or a negative number.
func (w *walker) index(pc addr.Virt) int { return int(w.mark(pc)) - 1 }
