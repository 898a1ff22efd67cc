package window

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// A call or a jump that has room for a displacement needs no window. It is diverted: it stays in place,
// and leads to a hook that goes on to its target. So a call still pushes its own return address.

// longCall is the size of a call through the GOT. It becomes a relative call with an idle prefix, as linkers make it.
const (
	longCall   = 6
	idlePrefix = 0x67
)

// findBranches returns the instruction for each of a request's branches, or -1. It also returns those that need a window.
func (l *layout) findBranches(at []addr.Virt) (branches, hard []int) {
	for _, v := range at {
		i := l.body.Index(v)
		if branches = append(branches, i); i < 0 {
			continue
		}
		if l.state[i].branch = true; !l.canDivert(i) {
			hard = append(hard, i)
		}
	}
	return branches, hard
}

// diversion returns the edit that would divert an instruction, without its stub. Its size is 0 if there is none.
func diversion(in *flow.Inst) edit {
	throughSlot := in.Mem && in.Base == x86.IP && !in.Segmented()
	switch {
	case in.Flow == x86.Call, in.Flow == x86.Jump && !isShort(in):
		return edit{at: in.Next() - longBranch, size: longBranch}
	case in.Flow == x86.IndirectCall && throughSlot && in.Len == longCall:
		return edit{at: in.Addr, size: longCall}
	case in.Flow == x86.IndirectJump && throughSlot:
		return edit{at: in.Addr, size: longJump}
	}
	return edit{}
}

// canDivert leaves out the request's own points. One that has no window may get a uprobe, which needs the instruction as it is.
func (l *layout) canDivert(i int) bool {
	in := &l.insts[i]
	e := diversion(in)
	return e.size > 0 && samePage(e.at, e.at+addr.Virt(e.size)-1) && !l.arrivals.At[i].Fixed && !l.state[i].wanted && l.owns(in)
}

// divertsSpare reports whether a spare point at insts[i] needs no window, since it is at a call that can be diverted.
func (l *layout) divertsSpare(i int) bool {
	return l.insts[i].Calls() && l.insts[i].Role == flow.Calls && !l.body.Func.Go && l.canDivert(i)
}

// grantBranches diverts the branches that are in no window. It says in errs which have no hook, and reports whether any has one.
func (l *layout) grantBranches(branches []int, errs []error) (some bool) {
	for n, i := range branches {
		switch {
		case i < 0:
			errs[n] = errors.New("no instruction of its function starts there")
		case l.state[i].moved || l.state[i].led:
			some = true
		case l.canDivert(i):
			l.decide(i, decision{diverted: true})
			some = true
		default:
			errs[n], branches[n] = fmt.Errorf("there is no room for a jump%s", l.because(i)), -1
		}
	}
	return some
}

// beginStub is begin for a PLT stub, in which nothing moves.
func (l *layout) beginStub(b *flow.Body) {
	l.body, l.insts, l.head, l.counted, l.journal = b, b.Insts, 0, false, l.journal[:0]
	l.arrivals.At = append(l.arrivals.At[:0], make([]flow.Arrival, len(b.Insts))...)
	l.state = append(l.state[:0], slices.Repeat([]instState{{firstJump: -1, nextJump: -1, checked: true}}, len(b.Insts))...)
}

// branchHooks appends the hooks of the branch insts[i], for a moment when rsp is lower by some bytes.
func (w *stubWriter) branchHooks(i int, lower int32) {
	if !w.state[i].branch {
		return
	}
	for n, branch := range w.branches {
		if branch == i {
			w.hookBelow(&w.insts[i], Site{Index: n, Branch: true}, lower)
		}
	}
}

// writeDiversion appends what insts[i] is diverted to.
func (w *stubWriter) writeDiversion(i int) {
	in, pushed := &w.insts[i], int32(0)
	if in.Calls() {
		pushed = 8
	}
	w.offsets[i] = int32(len(w.stubs))
	w.pointHooks(i, pushed)
	if w.branchHooks(i, pushed); in.Mem {
		w.withOperand(in, digitJump, pushed)
		return
	}
	w.put(opJump)
	w.link(in.Target(in.Addr), 0)
}
