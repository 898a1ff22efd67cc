package plan

import (
	"errors"
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

const (
	// maxMove bounds the instructions that run before the entry probe, and so go untimed.
	maxMove = 48
	// maxPushed bounds Site.Pushed, because a slice must reach past that many bytes.
	maxPushed = 1024
)

// entrySite chooses the cheapest instruction that runs once for each run of Insts[head].
func (p *Planner) entrySite(b *flow.Body, head int, req Request) (Site, error) {
	state := newPrologue(p, b)
	var best Site
	found, valuesLost := false, false
	for i := head; i < min(len(b.Insts), head+maxMove); i++ {
		in := &b.Insts[i]
		if i > head && (in.Targeted || in.Addr != b.Insts[i-1].Next()) {
			break
		}
		// One stepped probe on the way out is cheaper than one at each end.
		better := !found || emulated(&in.Inst) ||
			req.Returns == probetab.ReturnsInsn && (in.Role == flow.Returns || in.Flow == x86.IndirectJump && in.Role != flow.Stays)
		if better && p.canBeEntrySite(b, in, state.pushed, req) {
			if p.enteredBetween(b, head, i) {
				break
			}
			site, ok := state.site(in, req)
			if valuesLost = !ok; valuesLost {
				break
			}
			if best, found = site, true; !site.Stepped {
				break
			}
		}
		// The site should come before any access that may fault, so that a call that crashes is still
		// seen. It moves past one if no site has been found yet, or if the request allows that.
		if !state.advance(in, !found || req.PastLoads && !b.Effects(in).Stores) {
			break
		}
	}
	switch {
	case found:
		return best, nil
	case valuesLost:
		return Site{}, ErrValues
	}
	if err := probeable(b, &b.Insts[head]); err != nil {
		return Site{}, fmt.Errorf("%w, and no later one can stand in for it", err)
	}
	if b.Insts[head].Calls() && p.Shadow != ShadowOff {
		return Site{}, errors.New("it starts with a call, where a probe would crash a program with shadow stacks")
	}
	return Site{}, errors.New("its first instruction belongs to another symbol or to a USDT marker")
}

// canBeEntrySite reports whether in can be the entry site, given that it runs once per call.
func (p *Planner) canBeEntrySite(b *flow.Body, in *flow.Inst, pushed int64, req Request) bool {
	switch {
	case unprobeable(&in.Inst) != "", p.file.FuncAt(in.Addr) != b.Func, in.Nop() && p.isMarker(in.Addr), in.Calls() && p.Shadow != ShadowOff:
		return false
	case pushed == 0:
		// Even a call will do: the kernel replaces the return address (prepare_uretprobe) before it
		// runs the probed instruction.
		return true
	case req.Returns == probetab.ReturnsUretprobe:
		return false
	case in.Is(0x55) && in.Len == 1:
		// At a push %rbp the kernel takes the top of the stack for the caller (is_uprobe_at_func_entry).
		return false
	case b.Func.Go:
		return true
	}
	rule, ok := p.file.CFI().Rule(in.Addr)
	return !ok || rule.ReturnAddressAt(pushed)
}

// isMarker reports whether a USDT marker is at v. The kernel refuses two probes at one address
// whose semaphores differ (alloc_uprobe).
func (p *Planner) isMarker(v addr.Virt) bool {
	if p.markers == nil {
		p.markers = map[addr.Virt]bool{}
		markers, _ := p.file.Markers() // those after a damaged note cannot be probed either
		for _, m := range markers {
			p.markers[m.Addr] = true
		}
	}
	return p.markers[v]
}

// enteredBetween reports whether other code may jump to an instruction after Insts[head], up to and
// including Insts[site].
func (p *Planner) enteredBetween(b *flow.Body, head, site int) bool {
	for i := head + 1; i <= site; i++ {
		if v := b.Insts[i].Addr; p.file.FuncAt(v) != b.Func || p.code.Entered(b.Func, v) {
			return true
		}
	}
	return false
}
