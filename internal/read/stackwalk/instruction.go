package stackwalk

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Instruction decodes the instruction at an innermost location. It reports false if its file cannot be read.
func (p *Process) Instruction(at uint64) (in x86.Inst, ok bool) {
	l := p.At(at)
	if l.object == nil || l.object.open() == nil {
		return in, false
	}
	v, ok := l.object.virt(l.offset)
	return in, ok && in.Decode(l.object.file.Bytes(v, x86.MaxLen))
}

// JumpTarget returns where the jump at l leads: a link-time address, or the name of an import.
// It returns neither if the object is missing, or if only the running program can tell.
func JumpTarget(l *Location) (to addr.Virt, imported string) {
	v, ok := l.object.virt(l.offset)
	var in x86.Inst
	if !ok || !in.Decode(l.object.file.Bytes(v, x86.MaxLen)) {
		return 0, ""
	}
	if slot, fixed := in.Fixed(v); fixed && in.Flow == x86.IndirectJump {
		imported, _ = l.object.file.ImportAt(slot)
		return 0, imported
	}
	if !in.Jumps() {
		return 0, ""
	}
	if imported, ok = l.object.file.ImportAt(in.Target(v)); ok {
		return 0, imported
	}
	return in.Target(v), ""
}
