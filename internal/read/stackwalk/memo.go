package stackwalk

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/perfdata"
)

// A probe is hit on the same stack again and again. So the result of a walk is cached together with
// the registers and stack words that it used. A later sample with the same values reuses the result.

// Outcome is the result of a walk to the end.
type Outcome struct {
	Stack  *Stack
	Ending Ending
	Reach  uint64 // the highest stack address that the frames are known to reach, or 0
}

const (
	memoSlots    = 1 << 9
	maxMemoWords = 1 << 8 // of a chain, and of a slice
)

// memo is a walk and what it depended on.
type memo struct {
	Outcome
	dependencies
	version, ip uint64
	entryWord   [prologues]answer
	mode        perfdata.CPUMode
	probe       Probe
	chain       []uint64
	stackSize   int

	abi, mask uint64
	regs      []word // by their index in the sample
}

// dependencies lists the registers and the words of the slice that one walk has used. Saved
// registers change from call to call, so rbp counts only where it was needed.
type dependencies struct {
	complete bool   // the walk has used nothing else
	words    []word // by their offset in the slice
	usesBP   bool

	bpSaved bool // the present rbp is not the sample's, but the word at bpAt
	bpAt    uint64
}

type word struct{ at, value uint64 }

// Whole walks a sample of p to the end. The result is valid until the next walk.
func (p *Process) Whole(rec *perfdata.Record, probe *Probe) *Outcome {
	s := &rec.Sample
	hash := s.IP + probe.SP<<20 + probe.Caller<<8
	for _, address := range s.Callchain[:min(len(s.Callchain), 5)] {
		hash = 31*hash + address
	}
	slot := &p.u.memos[mix(hash)%memoSlots]
	m := *slot
	if m == nil {
		m = new(memo)
		*slot = m
	}
	if !m.matches(p, rec, probe) {
		m.rewalk(p, rec, probe)
	}
	return &m.Outcome
}

func (m *memo) matches(p *Process, rec *perfdata.Record, probe *Probe) bool {
	s := &rec.Sample
	if !m.complete || m.version != p.version || m.entryWord != p.u.entryWord || m.ip != s.IP || m.mode != rec.Mode() ||
		m.stackSize != len(s.Stack) || m.abi != s.Regs.ABI || m.mask != s.Regs.Mask || m.probe != *probe {
		return false
	}
	for _, reg := range m.regs {
		if reg.at >= uint64(len(s.Regs.Values)) || s.Regs.Values[reg.at] != reg.value {
			return false
		}
	}
	for _, word := range m.words {
		if binary.LittleEndian.Uint64(s.Stack[word.at:word.at+8]) != word.value {
			return false
		}
	}
	return slices.Equal(s.Callchain, m.chain)
}

func (m *memo) rewalk(p *Process, rec *perfdata.Record, probe *Probe) {
	s := &rec.Sample
	*m = memo{
		version: p.version, entryWord: p.u.entryWord, ip: s.IP, mode: rec.Mode(), probe: *probe,
		stackSize: len(s.Stack), abi: s.Regs.ABI, mask: s.Regs.Mask, chain: m.chain[:0], regs: m.regs[:0],
		dependencies: dependencies{complete: len(s.Callchain) <= maxMemoWords, words: m.words[:0]},
	}
	w := p.walk(rec, probe, &m.dependencies)
	for w.Next() {
		if w.SP != 0 {
			m.Reach = max(w.SP, w.CFA)
		}
	}
	if m.Ending, m.Stack = w.Ending(), w.Stack(); !m.complete {
		return
	}
	m.chain = append(m.chain, s.Callchain...)
	for _, n := range [...]int{perfdata.RegSP, perfdata.RegIP, perfdata.RegBP} {
		if value, ok := s.Regs.Get(n); ok && (n != perfdata.RegBP || m.usesBP) {
			m.regs = append(m.regs, word{uint64(bits.OnesCount64(m.mask & (1<<n - 1))), value})
		}
	}
}

// dependOn notes that the walk depends on the word at an address.
func (w *Walker) dependOn(address uint64) {
	deps := w.deps
	if deps == nil {
		return
	}
	if value, ok := w.sliceWord(address); ok {
		if deps.complete = deps.complete && len(deps.words) < maxMemoWords; deps.complete {
			deps.words = append(deps.words, word{address - w.sliceAt, value})
		}
	}
}

// dependOnBP notes that the walk depends on the present rbp.
func (w *Walker) dependOnBP() {
	switch deps := w.deps; {
	case deps == nil:
	case deps.bpSaved:
		w.dependOn(deps.bpAt)
	default:
		deps.usesBP = true
	}
}

// dependOnAll notes that the walk may depend on anything, so that no other sample reuses its result.
func (w *Walker) dependOnAll() {
	if w.deps != nil {
		w.deps.complete = false
	}
}

// dependOnStep notes what a step through a rule has used.
func (w *Walker) dependOnStep(rule *cfi.Rule, cfa uint64, status cfi.Status) {
	deps, ip, bp := w.deps, rule.Reg(cfi.RIP), rule.Reg(cfi.RBP)
	if rule.CFAReg != cfi.RSP && rule.CFAReg != cfi.RBP || ip.Kind != cfi.Offset || bp.Kind > cfi.Offset ||
		rule.Reg(cfi.RSP).Kind != cfi.Unspecified {
		w.dependOnAll()
		return
	}
	// The chain is valid only while rbp is as the kernel saw it.
	if rule.CFAReg == cfi.RBP || len(w.chain) > 0 {
		w.dependOnBP()
	}
	w.dependOn(cfa + uint64(ip.Offset))
	at := cfa + uint64(bp.Offset)
	if _, ok := w.sliceWord(at); ok && bp.Kind == cfi.Offset && status == cfi.OK {
		if deps.bpSaved, deps.bpAt = true, at; len(w.chain) > 0 {
			w.dependOnBP()
		}
	}
}
