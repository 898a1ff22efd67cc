package flow

import (
	"debug/elf"
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// use says how the whole object, code and data, refers to one byte of its code.
type use uint8

const (
	jumpCount use = 7 // the direct jumps to it; the rest are counted in useMap.moreJumps

	decoded      use = 1 << (iota + 2) // the sweep found an instruction that starts here
	entered                            // it is called, or a symbol, a relocation or a landing pad names it
	maybeEntered                       // a number that may be its address was seen; this counts only at an instruction's start
	labelled                           // a lea takes its address
	fixed                              // it is read as data, or something depends on its running at this address
)

// useMap has a use for each byte of code. It errs on the side of too many uses.
type useMap struct {
	sections  []useSection
	last      *useSection
	moreJumps map[addr.Virt]int
	// faultsThrow is set if a landing pad serves code that has no call.
	faultsThrow bool
}

type useSection struct {
	addr.Range
	uses []use
}

// from returns the uses from v to the end of its section, or nil if v is not in the code.
func (m *useMap) from(v addr.Virt) []use {
	if m.last == nil || !m.last.Contains(v) {
		i, found := slices.BinarySearchFunc(m.sections, v, func(s useSection, v addr.Virt) int {
			switch {
			case s.End <= v:
				return -1
			case s.Start > v:
				return 1
			}
			return 0
		})
		if !found {
			return nil
		}
		m.last = &m.sections[i]
	}
	return m.last.uses[v-m.last.Start:]
}

func (m *useMap) has(v addr.Virt, u use) bool {
	uses := m.from(v)
	return uses != nil && uses[0]&u != 0
}

func (m *useMap) add(v addr.Virt, u use) { m.addRange(v, 1, u) }

func (m *useMap) addRange(v addr.Virt, size uint64, u use) {
	uses := m.from(v)
	for i := range min(uint64(len(uses)), size) {
		uses[i] |= u
	}
}

func (m *useMap) addJump(to addr.Virt) {
	switch uses := m.from(to); {
	case uses == nil:
	case uses[0]&jumpCount == jumpCount:
		m.moreJumps[to]++
	default:
		uses[0]++
	}
}

// jumps returns the number of direct jumps to v, whose use is u.
func (m *useMap) jumps(v addr.Virt, u use) int {
	if u&jumpCount == jumpCount {
		return int(jumpCount) + m.moreJumps[v]
	}
	return int(u & jumpCount)
}

func (o *Object) useMap() *useMap {
	if o.awaitUses(); o.uses != nil {
		return o.uses
	}
	m := &useMap{moreJumps: map[addr.Virt]int{}}
	o.uses = m
	for _, r := range addr.Union(slices.Clone(o.file.Text())) {
		if size := len(o.code(r)); size > 0 {
			r.End = r.Start + addr.Virt(size)
			m.sections = append(m.sections, useSection{r, make([]use, size)})
		}
	}
	for _, table := range o.sweepUses(m) {
		o.noteOffsets(m, table)
	}
	// Data in the text can put the sweep out of step, so also take whatever looks like a reference.
	o.scan(func(from, to addr.Virt, kind RefKind) {
		if kind != ByJump || !m.has(from+5, decoded) || !m.has(from, decoded) && !m.has(from-1, decoded) {
			m.add(to, maybeEntered)
		}
	})
	o.noteDataUses(m)
	return m
}

// sweepUses decodes all the code, and starts afresh at each end of a function. It returns the
// addresses that the code takes.
func (o *Object) sweepUses(m *useMap) (taken []addr.Virt) {
	var cuts []addr.Virt
	for _, fn := range slices.Concat(o.file.Funcs(), o.file.Fragments()) {
		for _, r := range fn.Ranges {
			m.add(r.Start, entered)
			cuts = append(cuts, r.Start, r.End)
		}
	}
	slices.Sort(cuts)
	for _, s := range m.sections {
		for start := s.Start; start < s.End; {
			for len(cuts) > 0 && cuts[0] <= start {
				cuts = cuts[1:]
			}
			end := s.End
			if len(cuts) > 0 {
				end = min(end, cuts[0])
			}
			taken = o.sweepStretch(m, addr.Range{Start: start, End: end}, taken)
			start = end
		}
	}
	slices.Sort(taken)
	return slices.Compact(taken)
}

// operandSize returns the most that in can read or write at its memory operand.
func operandSize(in *x86.Inst) uint64 {
	switch {
	case in.Encoding == x86.EVEX:
		return 64
	case in.Encoding != x86.Legacy:
		return 32
	case in.Map != 0, in.Op&0xf8 == 0xd8: // SSE and x87
		return 16
	}
	return 8
}

func (o *Object) sweepStretch(m *useMap, r addr.Range, taken []addr.Virt) []addr.Virt {
	uses, absolute := m.from(r.Start), o.absolute()
	next, clean := r.Start, true
	o.sweep(r, func(pc addr.Virt, in *x86.Inst) {
		uses[pc-r.Start] |= decoded
		next, clean = in.End(pc), clean && pc == next && !in.Unusual()
		switch {
		case in.Jumps():
			m.addJump(in.Target(pc))
		case in.Flow == x86.Call:
			m.add(in.Target(pc), entered)
		case absolute && in.Imm > 0xffff:
			m.add(addr.Virt(in.Imm), maybeEntered)
		}
		switch v, ok := in.Fixed(pc); {
		case !ok || in.Nop() || in.Base != x86.IP && !absolute:
		case in.Lea():
			m.add(v, labelled)
			taken = append(taken, v)
		default:
			m.addRange(v, operandSize(in), fixed)
		}
	})
	if !clean || next != r.End {
		code := o.code(r)
		for i := 0; i+1 < len(code); i++ {
			if isShortJump(code[i]) {
				m.add(r.Start+addr.Virt(i+2+int(int8(code[i+1]))), maybeEntered)
			}
		}
	}
	return taken
}

func isShortJump(op byte) bool { return op&0xf0 == 0x70 || op&0xfc == 0xe0 || op == 0xeb }

// noteOffsets reads the data at table as a jump table of offsets, for as long as that makes sense.
func (o *Object) noteOffsets(m *useMap, table addr.Virt) {
	for data := o.file.Bytes(table, 4*maxTableEntries); len(data) >= 4; data = data[4:] {
		to := table + addr.Virt(int32(binary.LittleEndian.Uint32(data)))
		// A case that cannot occur may lead to the very end of the code.
		atEnd := m.from(to) == nil && m.from(to-1) != nil
		if to == table || !m.has(to, decoded) && !atEnd {
			return
		}
		m.add(to, maybeEntered)
	}
}

// noteDataUses adds what the object's data and tables say about its code.
func (o *Object) noteDataUses(m *useMap) {
	pointer := entered
	if o.absolute() {
		pointer = maybeEntered
	}
	for _, v := range o.file.Pointers() {
		m.add(v, pointer)
	}
	m.add(o.file.Entry(), entered)
	// An exported label need not be a function.
	for symbols, _ := o.file.Section(".dynsym"); len(symbols) >= elf.Sym64Size; symbols = symbols[elf.Sym64Size:] {
		if elf.ST_TYPE(symbols[4]) != elf.STT_TLS {
			m.add(addr.Virt(binary.LittleEndian.Uint64(symbols[8:])), entered)
		}
	}
	markers, _ := o.file.Markers() // those after a damaged note cannot be probed either
	for _, marker := range markers {
		m.add(marker.Addr, fixed)
	}
	o.noteLandingPads(m)
	o.noteRestartable(m)
}

func (o *Object) noteLandingPads(m *useMap) {
	note := func(pad addr.Virt, from addr.Range) {
		m.add(pad, entered)
		m.faultsThrow = m.faultsThrow || o.onlyFaults(from)
	}
	for _, fde := range o.file.CFI().FDEs() {
		if fde.LSDA != 0 && !landingPads(o.file.Bytes(fde.LSDA, maxBodyBytes), fde.LSDA, fde.Start, note) {
			m.addRange(fde.Start, uint64(fde.End-fde.Start), maybeEntered)
		}
	}
}

// onlyFaults reports whether a short stretch of code can throw an exception by a fault, and in no other way.
func (o *Object) onlyFaults(r addr.Range) (faults bool) {
	const short = 256
	if r.End-r.Start > short {
		return false
	}
	for pc := r.Start; pc < r.End; {
		in, ok := o.decode(pc)
		if !ok || in.Flow != x86.Next || in.Syscall() {
			return false
		}
		pc, faults = in.End(pc), faults || in.MayFault()
	}
	return faults
}

// FaultsThrow reports whether the object shows signs of -fnon-call-exceptions. A signal handler may
// then throw from an instruction that faults, which the unwinder finds by its address.
func (o *Object) FaultsThrow() bool { return o.useMap().faultsThrow }

// noteRestartable adds the restartable sequences (struct rseq_cs). The kernel knows by the address
// that a thread is in one, and checks a signature before the place where it is to go on.
func (o *Object) noteRestartable(m *useMap) {
	const size, signature = 32, 4
	data, at := o.file.Section("__rseq_cs")
	for ; len(data) >= size; data, at = data[size:], at+size {
		start, _ := o.word(at + 8)
		abort, _ := o.word(at + 24)
		m.addRange(start, binary.LittleEndian.Uint64(data[16:]), fixed)
		m.addRange(abort-signature, signature, fixed)
	}
}
