package flow

import (
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// fillGaps deals with the bytes that no direct branch reaches. They are the
// cases of a switch, landing pads, padding, dead code or data. They count as
// code only if execution has a way to get there and they read as code throughout.
func (w *walker) fillGaps() error {
	if !w.hasUnknownTargets && len(w.labels) == 0 {
		return nil
	}
	frame := w.likelyFrame()
	for i := 0; i < len(w.parts); i++ { // decoding may add parts
		p := w.parts[i]
		for off := 0; off < len(p.code); off++ {
			end := off
			for end < len(p.code) && w.marks[p.base+end] == 0 {
				end++
			}
			if end == off {
				continue
			}
			if gap := (addr.Range{Start: p.Start + addr.Virt(off), End: p.Start + addr.Virt(end)}); w.isCode(gap) {
				if err := w.fill(&p, gap, frame); err != nil {
					return err
				}
			}
			off = end
		}
	}
	return nil
}

func (w *walker) fill(p *part, gap addr.Range, frame Frame) error {
	for pc := gap.Start; pc < gap.End; pc++ {
		if off := int(pc - p.Start); w.marks[p.base+off] == 0 && p.code[off] != 0xcc {
			w.work = append(w.work, block{pc, frame, orphaned})
			if err := w.drain(); err != nil {
				return err
			}
		}
	}
	return nil
}

// likelyFrame guesses the frame in the gaps. The guess is used where no CFI describes them.
func (w *walker) likelyFrame() Frame {
	frame := unknownFrame
	if len(w.indirect) > 0 {
		frame = w.insts[w.mark(w.indirect[0])-1].Frame
	} else if i := slices.IndexFunc(w.insts, func(in Inst) bool { return in.Role == Calls }); i >= 0 {
		frame = w.insts[i].Frame
	}
	frame.guessed = true
	return frame
}

func (w *walker) isCode(gap addr.Range) bool {
	clean, padding := w.readsAsCode(gap)
	if padding {
		return clean && w.hasUnknownTargets
	}
	labelled := slices.ContainsFunc(w.labels, gap.Contains)
	clean = clean && !slices.ContainsFunc(w.reads, gap.Contains)
	switch {
	case clean && labelled && len(w.indirect) == 0, !clean && w.hasUnknownTargets:
		w.doubt("it is not certain whether %#x is code or data", gap.Start)
		return false
	}
	return clean && w.hasUnknownTargets
}

// readsAsCode reports whether the gap decodes exactly into usual instructions
// with plausible targets, and whether it is mere padding.
func (w *walker) readsAsCode(gap addr.Range) (clean, padding bool) {
	code := w.code(gap)
	if !slices.ContainsFunc(code, func(b byte) bool { return b != 0 }) {
		return false, true
	}
	padding = true
	var in x86.Inst
	for pc := gap.Start; pc < gap.End; pc = in.End(pc) {
		if !in.Decode(code[pc-gap.Start:]) || in.Unusual() {
			return false, false
		}
		if in.Jumps() && !w.file.Executable(in.Target(pc)) {
			return false, false
		}
		padding = padding && (in.Nop() || in.Flow == x86.Break)
	}
	return true, padding
}

// checkData refuses a function that treats as data what the walk took for code.
func (w *walker) checkData() error {
	for _, v := range w.reads {
		if w.mark(v) != 0 {
			return fmt.Errorf("it reads its own code, at %#x", v)
		}
	}
	insts := w.body.Insts
	for _, v := range w.labels {
		if w.mark(v) == 0 {
			continue
		}
		i := w.index(v)
		if i < 0 || len(w.indirect) == 0 && !insts[i].Targeted && followsCall(insts[:i]) {
			return fmt.Errorf("it is not certain whether %#x is code or data", v)
		}
	}
	for _, v := range w.labels {
		if i := w.index(v); i >= 0 {
			insts[i].Targeted = true
		}
	}
	return nil
}

// followsCall reports whether the last instruction in before, ignoring padding, is a call. A call
// might not return, so what follows it might be data.
func followsCall(before []Inst) bool {
	for i := len(before) - 1; i >= 0; i-- {
		if !before[i].Nop() {
			return before[i].Role == Calls
		}
	}
	return false
}
