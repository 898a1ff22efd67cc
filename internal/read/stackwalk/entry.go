package stackwalk

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
)

// At a function's entry rbp is still the caller's, so a walk along the frame pointers skips the
// caller. Some kernels make up for that: where the probed instruction is a prologue,
// perf_callchain_user adds the word on top of the stack to the chain, whether or not it is a return
// address. Distributions backport this, so only the samples can tell whether a kernel does it.

// answer is what is known about a yes-or-no question.
type answer uint8

const (
	unknown answer = iota
	yes
	no
)

// startAtProbe repairs the chain of a uprobe hit, whose location is w.next.
func (w *Walker) startAtProbe() {
	site, probe := w.next, &w.probe
	site.analyze()
	if probe.Slot == 0 && site.size == 8 {
		if word, ok := w.read(w.SP); ok {
			w.dependOn(w.SP)
			probe.Slot, probe.Caller = w.SP, word
		}
	}
	if probe.Slot == 0 && site.size == 8 {
		w.startWithoutCaller(site)
		return
	}
	if site.prologue != noPrologue && len(w.chain) > 0 && !w.plain {
		switch w.hasEntryWord(site) {
		case yes:
			w.popChain()
		case unknown:
			w.chain = nil
		}
	}
	switch {
	case probe.Entry != nil && probe.Slot != 0:
		w.leaveEntry(site)
	case probe.Entry != nil:
		w.locs, w.next = append(w.locs, probe.Entry), nil
	}
}

// hasEntryWord says whether the chain starts with the word on top of the stack.
func (w *Walker) hasEntryWord(site *Location) answer {
	known, first := &w.p.u.entryWord[site.prologue], w.chain[0]
	switch {
	case w.probe.Slot == 0 || w.probe.Slot != w.SP:
		// The word is a saved register, which is hardly ever a return address.
		if *known == unknown {
			if w.p.Trampoline(first) || w.p.ReturnTo(first).walkable() {
				return no
			}
			return yes
		}
	case w.p.Trampoline(first) || w.p.Trampoline(w.probe.Caller):
	case first != w.probe.Caller:
		if w.probe.Entry != nil && w.p.ReturnTo(first).walkable() && *known == unknown {
			*known = no
		}
		return no
	case *known == unknown && !w.p.ReturnTo(first).recursive():
		// Otherwise the caller would have been called from its own call site.
		*known = yes
	}
	return *known
}

// leaveEntry steps from a function's entry site to its caller.
func (w *Walker) leaveEntry(site *Location) {
	probe := &w.probe
	w.locs = append(w.locs, probe.Entry)
	bp, hadBP := w.regs.Get(cfi.RBP)
	if len(w.chain) > 0 {
		w.dependOnBP()
	}
	cfa := probe.Slot + 8
	switch {
	case probe.Entry.imported, probe.Slot == w.SP && (site.rule == nil || site.keepsBP):
		// Nothing is saved yet, so the registers are the caller's.
	case site.rule != nil && w.stepsTo(site, cfa):
	default:
		w.dependOnAll()
		w.regs.Known = 0
		if saved, ok := w.read(bp); ok && hadBP && bp == probe.Slot-8 {
			w.regs.Set(cfi.RBP, saved)
		}
	}
	if now, ok := w.regs.Get(cfi.RBP); hadBP && bp == probe.Slot-8 {
		w.popChain() // the site is past "mov %rsp,%rbp", and this is the caller again
	} else if hadBP && (!ok || now != bp) {
		w.chain = nil
	}
	w.regs.Set(cfi.RSP, cfa)
	w.next, w.nextSP = nil, cfa
	w.returnTo(probe.Caller)
}

func (w *Walker) stepsTo(site *Location, want uint64) bool {
	cfa, status := w.applyRule(site)
	return status == cfi.OK && cfa == want
}

// startWithoutCaller begins a walk whose return address is on top of the stack but was not sampled,
// as with "perf record -g". The caller is inferred from the call instructions.
func (w *Walker) startWithoutCaller(site *Location) {
	caller := w.inferCaller(site)
	if w.probe.Entry != nil {
		site = w.probe.Entry
	}
	w.locs, w.next = append(w.locs, site), nil
	w.regs.Known = 0
	w.returnTo(caller)
}

func (w *Walker) inferCaller(site *Location) uint64 {
	if len(w.chain) == 0 {
		return 0
	}
	known, first := &w.p.u.entryWord[site.prologue], w.p.ReturnTo(w.chain[0])
	target, direct := first.callTarget()
	self, _ := site.object.virt(site.offset)
	if site.prologue != noPrologue && !w.plain {
		if *known == unknown && first.calls(site) && !site.callsItself() {
			*known = yes
		}
		if *known == yes {
			return w.popChain()
		}
	}
	if !direct || first.object != site.object || target == self && site.prologue != noPrologue {
		return 0
	}
	// The chain's first return address follows a call of target. If target calls the site's
	// function from only one instruction, that instruction made this call.
	if calls := site.object.callsIn(target, self); len(calls) == 1 {
		return site.Addr + uint64(calls[0]-self)
	}
	return 0
}

// walkable reports whether l is a return address that the object confirms, by an unwind rule or as
// the root of a stack.
func (l *Location) walkable() bool {
	l.analyze()
	return l.rule != nil || l.kind == threadRoot || l.kind == fiberRoot
}

// callTarget returns what the direct call before a return address calls.
func (l *Location) callTarget() (addr.Virt, bool) {
	v, ok := l.object.virt(l.offset)
	if !ok {
		return 0, false
	}
	return directCallBefore(l.object.file, v)
}

// calls reports whether the call before a return address is to callee, perhaps through the PLT.
func (l *Location) calls(callee *Location) bool {
	target, ok := l.callTarget()
	if !ok {
		return false
	}
	if name, ok := l.object.file.ImportAt(target); ok {
		return name == callee.Symbol().Symbol
	}
	v, _ := callee.object.virt(callee.offset)
	return l.object == callee.object && target == v
}

// recursive reports whether the call before a return address is to its own function.
func (l *Location) recursive() bool {
	target, ok := l.callTarget()
	if !ok {
		return false
	}
	v, _ := l.object.virt(l.offset)
	fn := l.object.file.FuncAt(v - 1)
	return fn != nil && fn.Entry() == target
}

func (l *Location) callsItself() bool {
	v, _ := l.object.virt(l.offset)
	return len(l.object.callsIn(v, v)) > 0
}

// callsIn returns the return addresses of the direct calls to callee in the function at caller.
func (o *object) callsIn(caller, callee addr.Virt) []addr.Virt {
	key := [2]addr.Virt{caller, callee}
	calls, ok := o.calls[key]
	if ok {
		return calls
	}
	if fn := o.file.FuncAt(caller); fn != nil {
		for _, r := range fn.Ranges {
			for i, b := range o.file.Bytes(r.Start, uint64(r.End-r.Start)) {
				if after := r.Start + addr.Virt(i) + directCallSize; b == 0xe8 {
					if target, ok := directCallBefore(o.file, after); ok && target == callee {
						calls = append(calls, after)
					}
				}
			}
		}
	}
	if o.calls == nil {
		o.calls = map[[2]addr.Virt][]addr.Virt{}
	}
	o.calls[key] = calls
	return calls
}
