package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Callers pass a double for the float of a C definition in the old style. If the function has a prototype
// too, its DWARF is like any other's, and only its code shows the difference, by converting the argument.

// mayBePromoted reports whether callers may pass a double for a parameter.
func mayBePromoted(d *debuginfo.Function, v *debuginfo.Variable) bool {
	return d.Language == debuginfo.LangC && promotedFloat(v.Type.Strip(), true)
}

// promoted reports whether the float that starts at o is known to arrive as a double.
func (p *Planner) promoted(d *debuginfo.Function, o origin, code *usage) bool {
	return !d.Prototyped || slices.Contains(code.narrowed, o) || code.incomplete && p.narrowsAtOnce(d.Entry, o)
}

// narrowsAtOnce reports whether the straight code from pc on converts o from a double. It serves where
// the machine stops, as it does at AVX.
func (p *Planner) narrowsAtOnce(pc addr.Virt, o origin) bool {
	const convert = 0x5a
	var in x86.Inst
	for n := 0; n < maxPrologue && in.Decode(p.file.Bytes(pc, x86.MaxLen)) && in.Flow == x86.Next; n, pc = n+1, in.End(pc) {
		source := o.kind == ofVector && in.RM == o.reg || o.kind == ofMemory && in.Mem && (in.Base == x86.SP || in.Base == x86.BP)
		if in.Map == 1 && in.Op == convert && in.Prefixes&x86.PrefixRepne != 0 && source {
			return true
		}
		vector := in.Encoding != x86.Legacy || in.Map > 1 || in.Map == 1 && in.Op >= 0x10 && in.Op < 0x80 && in.Op&0xf0 != 0x40
		if vector && o.kind == ofVector && in.Reg == o.reg {
			break // it holds something else from here on
		}
	}
	return false
}
