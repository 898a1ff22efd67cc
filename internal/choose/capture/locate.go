package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// maxPrologue bounds the instructions that are followed to find spilled parameters.
const maxPrologue = 256

// locate returns where the debug data says that the parameters arrive.
//
// A location that holds at the entry says so directly. A stack slot holds its
// parameter only once the prologue has stored it, so the function's first
// straight run of code is followed to see what ends up there.
func (p *Planner) locate(d *debuginfo.Function, params []*debuginfo.Variable) []origins {
	located := make([]origins, len(params))
	m := p.machineAt(d.Entry, sysvArgs, sysvVectorArgs)
	start := p.afterPatchArea(d.Entry)
	var pending []int
	for i, v := range params {
		located[i] = newOrigins(v.Type)
		loc := v.EntryLocation()
		if !loc.List && p.needsPrologue(d, loc) {
			continue
		}
		if loc.List && start != d.Entry && !slices.ContainsFunc(loc.Pieces, available) {
			m.resolve(located[i], v.LocationAt(start), false)
		}
		if loc.List || !slices.ContainsFunc(loc.Pieces, stackRelative) {
			// LLVM has no location views, so if the first statement assigns a constant to a
			// parameter, LLVM describes the parameter as that constant.
			m.resolve(located[i], loc, !byLLVM(d))
		}
		if !v.Absent && slices.Contains(located[i], origin{}) {
			pending = append(pending, i)
		}
	}

	end, hasEnd := d.PrologueEnd()
	optimized := d.Optimized()
	var base frameAddress // rsp as whole-function locations assume it
	for step := 0; step < maxPrologue && (len(pending) > 0 || m.pc <= end); step++ {
		if sp := m.frame[x86.SP]; hasEnd && m.pc == end && (sp.offset != 0 || p.frameless(d)) {
			base = sp
			for i := 0; i < len(located) && !optimized; i++ {
				m.fixSpilledArgs(located[i])
			}
		}
		before := *m
		how, _ := m.step(p.file)
		// Stores come in runs, so it is enough to look where one ends.
		// But rustc's location lists may have a parameter for a few instructions only.
		if how == flowNext && m.frame[x86.SP] == before.frame[x86.SP] && step%8 != 7 && d.Language != debuginfo.LangRust {
			continue
		}
		pending = slices.DeleteFunc(pending, func(i int) bool {
			loc := params[i].LocationAt(before.pc)
			stable := loc.List || base.known && base == before.frame[x86.SP] || !slices.ContainsFunc(loc.Pieces, stackRelative)
			if stable && slices.ContainsFunc(loc.Pieces, func(p debuginfo.Piece) bool { return p.Kind == debuginfo.InMemory }) {
				before.resolve(located[i], loc, false)
			}
			return !slices.Contains(located[i], origin{})
		})
		if how != flowNext {
			break
		}
	}
	for i, v := range params {
		located[i].dropPadding(v.Type)
		if d.Convention > debuginfo.CCNoCall && !isIntegerSize(v.Type.Size()) {
			clear(located[i]) // nothing confirms how another convention passes it, and clang's locations are often wrong
		}
		if slices.ContainsFunc(located[i], origin.direct) && byLLVM(d) && classify(v.Type).reference {
			clear(located[i]) // clang may give the location of the hidden pointer as that of the object
		}
	}
	return located
}

// needsPrologue reports whether a location for the whole function names a register that the code fills.
// gcc gives such a location to a parameter that it does not track: without optimisation, or if a hidden
// pointer leads to it.
func (p *Planner) needsPrologue(d *debuginfo.Function, loc debuginfo.Location) bool {
	return !byLLVM(d) && slices.ContainsFunc(loc.Pieces, func(piece debuginfo.Piece) bool {
		untracked := piece.Kind == debuginfo.InMemory && piece.Base == debuginfo.BaseRegister || piece.Kind == debuginfo.InRegister && !d.Optimized()
		if !untracked || !slices.Contains(sysvArgs, x86.Reg(piece.Reg)) {
			return false
		}
		fn := p.file.FuncAt(d.Entry)
		return fn == nil || p.usage(fn).written.Has(x86.Reg(piece.Reg))
	})
}

func available(p debuginfo.Piece) bool { return p.Kind != debuginfo.Unavailable }

// afterPatchArea returns the first address from entry on that is not in the room which compilers leave
// for tracers: nops, XRay's jump over them, and a call of __fentry__. All of those keep the arguments
// where they are, and LLVM's location lists start after them.
func (p *Planner) afterPatchArea(entry addr.Virt) addr.Virt {
	const endbrBytes, xraySled = 4, "\xeb\x09\x66\x0f\x1f\x84"
	pc := entry
	for range maxPrologue {
		var in x86.Inst
		if !in.Decode(p.file.Bytes(pc, x86.MaxLen)) {
			break
		}
		switch {
		case in.Nop(), in.Endbr(), string(p.file.Bytes(pc, uint64(len(xraySled)))) == xraySled,
			in.Calls() && pc <= entry+endbrBytes && slices.Contains(p.file.Imports(), "__fentry__"):
			pc = in.End(pc)
		default:
			return pc
		}
	}
	return pc
}

// fixSpilledArgs corrects the bytes that seemed to arrive on the stack, but that the prologue has
// stored there. Prologues do that under ms_abi, and for a float that arrives as a double.
func (m *machine) fixSpilledArgs(os origins) {
	for i, o := range os {
		if stored, ok := m.slots[int64(o.offset)]; ok && o.kind == ofMemory && o.reg == x86.SP {
			os[i] = stored
		}
	}
}

func stackRelative(p debuginfo.Piece) bool {
	return p.Kind == debuginfo.InMemory && p.Base == debuginfo.BaseRegister && p.Reg == int(x86.SP)
}

// frameless reports whether the function never moves rsp.
func (p *Planner) frameless(d *debuginfo.Function) bool {
	rows := p.file.CFI().Rows(d.Entry)
	return len(rows) > 0 && !slices.ContainsFunc(rows, func(r cfi.Row) bool { return !r.Rule.AtEntry() })
}

// resolve fills the unknown bytes of os with what a location holds in m's state.
func (m *machine) resolve(os origins, loc debuginfo.Location, constants bool) {
	start := 0
	for _, p := range loc.Pieces {
		size := len(os)
		if p.Size > 0 {
			size = int(min(p.Size, int64(size)))
		}
		if p.Kind != debuginfo.Constant || constants {
			data := m.piece(p, size)
			if p.Kind == debuginfo.Sliced {
				data = sliced(data, p, start)
			}
			for i, o := range data[:min(size, len(data))] {
				if os[i].kind == nowhere {
					os[i] = o
				}
			}
		}
		os, start = os[size:], start+size
	}
}

// sliced returns the bytes of a word that a Sliced piece names. It returns nil unless they have the
// same position in the word as in their parameter, because otherwise the function's first statement
// has shifted them.
func sliced(word origins, p debuginfo.Piece, start int) origins {
	if len(word) < 8 || p.Shift != int64(start%8*8) {
		return nil
	}
	// A bool is one bit, which its caller extends to a byte.
	return word[p.Shift/8:][:max(p.Bits/8, 1)]
}

func (m *machine) piece(p debuginfo.Piece, size int) (data origins) {
	if p.Kind == debuginfo.Constant {
		for _, c := range p.Bytes {
			data = append(data, origin{kind: ofConstant, offset: int32(c)})
		}
		return data
	}
	if n := p.Reg - firstVectorInDWARF; m.followsVectors && p.Kind == debuginfo.InRegister && n >= 0 && n < len(m.xmm) {
		return m.xmm[n][:]
	}
	if p.Kind == debuginfo.Unavailable || p.Reg < 0 || p.Reg >= len(m.regs) {
		return nil
	}

	var frame frameAddress
	word := make(origins, 8)
	switch {
	case p.Kind == debuginfo.InRegister:
		return m.regs[p.Reg][:]
	case p.Base == debuginfo.BaseRegister:
		frame, word = m.frame[p.Reg], m.regs[p.Reg][:]
	case p.Base == debuginfo.BaseCFA:
		frame = frameAddress{known: true, offset: 8}
	case p.Base == debuginfo.BaseEntry && slices.Contains(sysvArgs, x86.Reg(p.Reg)):
		word.fill(0, 8, origin{kind: ofRegister, reg: x86.Reg(p.Reg)})
	}
	read := func(offset int64, n int) origins {
		if frame.known {
			return m.stack(frame.offset+offset, n)
		}
		return m.pointedAt(word, offset, n)
	}
	for _, offset := range p.Derefs {
		word, frame = read(offset, 8), frameAddress{}
	}
	switch {
	case p.Kind == debuginfo.InMemory:
		return read(p.Offset, size)
	case p.Offset == 0:
		return word
	}
	return nil
}
