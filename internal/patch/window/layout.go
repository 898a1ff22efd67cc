package window

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// The sizes of jumps.
const (
	longJump  = 5
	shortJump = 2
	// longBranch is the size of the displacement alone.
	longBranch = 4
)

// layout decides which instructions move, one function at a time.
type layout struct {
	code    *flow.Object
	options Options

	// claimed holds the code that finished functions have moved or changed, and all known padding.
	claimed byteSet
	// free holds the bytes that never run and have no use yet: padding, and the rest of windows.
	free byteSet
	// surveyed holds the functions whose padding is known.
	surveyed map[*objfile.Func]bool

	body     *flow.Body
	insts    []flow.Inst
	arrivals flow.Arrivals
	state    []instState
	head     int  // the instruction at which a call begins
	counted  bool // it has the entry's hook
	journal  []change
}

// instState is what is planned for an instruction.
type instState struct {
	decision
	// firstJump starts the list of the body's jumps to this instruction, and nextJump goes on with the
	// list that this one is in. Both end with -1.
	firstJump, nextJump int32
	checked, movable    bool
	wanted              bool // it is one of the request's points
	branch              bool // or one of its branches
	point               bool // a point has been granted its hook there
}

type decision struct {
	moved bool
	// led marks an instruction that stays in place, while all that leads to it goes through a hook first.
	led bool
	// patch is the size of the jump to its copy that overwrites it, or 0.
	patch uint8
	// retargeted marks a branch that stays in place, and leads to the copy of its target.
	retargeted bool
	// diverted marks a call or a tail call that stays in place, and leads to a hook first.
	diverted bool
	// relay is the address of a long jump by which a short patch or a short branch reaches the stub.
	relay addr.Virt
}

// change is a step that can be undone: a decision, or bytes that were freed or taken.
type change struct {
	inst  int // or -1
	old   decision
	bytes addr.Range
	freed bool
}

func (l *layout) begin(b *flow.Body) {
	l.body, l.insts, l.head, l.journal = b, b.Insts, 0, l.journal[:0]
	b.FindArrivals(&l.arrivals)
	l.addPadding(b.Func, l.arrivals.Padding)
	if b.Insts[0].Endbr() {
		l.head = 1
	}
	l.state = l.state[:0]
	for range l.insts {
		l.state = append(l.state, instState{firstJump: -1, nextJump: -1})
	}
	for i := range l.insts {
		if to := l.target(i); to >= 0 && to < len(l.insts) {
			l.state[i].nextJump, l.state[to].firstJump = l.state[to].firstJump, int32(i)
		}
	}
}

// target returns the index of the instruction that the jump insts[i] leads to, or a negative number.
// A jump to the function's endbr64 may as well lead past it.
func (l *layout) target(i int) int {
	if to := l.insts[i].To; to != 0 || !l.insts[0].Endbr() {
		return int(to)
	}
	return 1
}

// isHead reports whether insts[i] has the entry's hook.
func (l *layout) isHead(i int) bool { return l.counted && i == l.head }

func (l *layout) decide(i int, d decision) {
	l.journal = append(l.journal, change{inst: i, old: l.state[i].decision})
	l.state[i].decision = d
}

// setFree frees bytes that were all in use, or takes bytes that were all free.
func (l *layout) setFree(r addr.Range, free bool) {
	l.journal = append(l.journal, change{inst: -1, bytes: r, freed: free})
	l.free.set(r, free)
}

// undo takes back all but the first n changes.
func (l *layout) undo(n int) {
	for ; len(l.journal) > n; l.journal = l.journal[:len(l.journal)-1] {
		if c := &l.journal[len(l.journal)-1]; c.inst >= 0 {
			l.state[c.inst].decision = c.old
		} else {
			l.free.set(c.bytes, !c.freed)
		}
	}
}

// commit keeps later functions, which may share code with this one, away from what it has changed.
func (l *layout) commit() {
	for _, c := range l.journal {
		if c.inst >= 0 {
			l.claimed.set(extent(&l.insts[c.inst]), true)
		}
	}
}

func extent(in *flow.Inst) addr.Range { return addr.Range{Start: in.Addr, End: in.Next()} }

// owns reports whether in is this function's to change. Code of no function goes to the first that asks.
func (l *layout) owns(in *flow.Inst) bool {
	fn := l.body.Func
	return !l.claimed.hasAny(extent(in)) && (fn.PLT || !fn.Contains(in.Addr) || l.code.File().FuncAt(in.Addr) == fn)
}

// canMove reports whether insts[i] is still in place, and need not stay there.
func (l *layout) canMove(i int) bool {
	s := &l.state[i]
	if !s.checked {
		s.checked, s.movable = true, l.whyImmovable(i) == ""
	}
	return s.movable && !s.moved
}

func (l *layout) whyImmovable(i int) string {
	switch in := &l.insts[i]; {
	case l.arrivals.At[i].Fixed && (!l.state[i].wanted || !in.Nop() || !l.code.IsMarker(in.Addr)):
		return "the program depends on its bytes or its address, as with a USDT marker or code that is read as data"
	case !l.owns(in):
		return "it also belongs to another function"
	case in.Endbr():
		return "indirect branches must land on it"
	case in.Syscall(), in.Flow == x86.Break, in.Flow == x86.Trap, in.Unusual() && !in.Jumps(), in.Is(0xc7) && in.Jumps():
		return "the kernel or a signal handler would see its new address"
	case l.code.FaultsThrow() && l.mayFault(in):
		return "a fault in it may throw an exception (-fnon-call-exceptions), which could not leave a stub"
	case l.body.Func.Go && in.Flow != x86.Next && in.MayFault():
		return "Go's runtime would find the stack changed if it faulted"
	case in.Flow != x86.Next && in.Prefixes&x86.PrefixOpSize != 0 && !in.Wide:
		return "processors disagree on what it does"
	case in.Calls() && l.options.ShadowStacks:
		return "a moved call would crash a program with shadow stacks"
	case in.Flow == x86.IndirectCall && !survivesPush(in):
		return "pushing the return address might overwrite its operand"
	}
	return ""
}

// survivesPush reports whether an indirect call's operand can still be read after a push.
func survivesPush(in *flow.Inst) bool {
	if in.Mem && in.Base == x86.SP {
		return in.Based(x86.SP) && in.Disp >= 0 && fitsDeeper(in)
	}
	return in.RM != x86.SP
}

func (l *layout) mayFault(in *flow.Inst) bool {
	inFrame := l.body.FramePointer && in.Based(x86.BP)
	return in.Divides() || in.MayFault() && !inFrame
}
