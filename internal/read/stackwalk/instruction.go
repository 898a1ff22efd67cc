package stackwalk

import "github.com/gouprobe/gouprobe/internal/binary/x86"

// Instruction decodes the instruction at an innermost location. It reports false if its file cannot be read.
func (p *Process) Instruction(at uint64) (in x86.Inst, ok bool) {
	const longest = 15
	l := p.At(at)
	if l.object == nil || l.object.open() == nil {
		return in, false
	}
	v, ok := l.object.virt(l.offset)
	return in, ok && in.Decode(l.object.file.Bytes(v, longest))
}
