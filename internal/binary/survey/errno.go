package survey

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Errno says how far a C library's errno is from the thread's pointer. At most one field is set.
type Errno struct {
	Slot   addr.Virt // the word in which the loader puts that distance, as in glibc
	Offset int64     // the distance itself, as in musl
}

// ErrnoOf reads that from the object's __errno_location, which must add one such term to the word at fs:0 and do no more.
func ErrnoOf(code *flow.Object) (found Errno) {
	fn := code.Lookup("__errno_location")
	if fn == nil || !fn.Exported {
		return Errno{}
	}
	b, err := code.Body(fn)
	if err != nil {
		return Errno{}
	}
	var pointers, terms, sums int
	for i := range b.Insts {
		in := &b.Insts[i]
		adds := in.Wide && in.Is(0x03) && in.Reg == x86.AX
		slot, fixed := in.Fixed(in.Addr)
		switch toAX := adds || in.Load() && in.Reg == x86.AX; {
		case in.Endbr(), in.Role == flow.Returns, in.Reg == x86.BP, in.RM == x86.BP:
		case toAX && in.ThreadLocal() && in.Base == x86.NoReg && in.Disp == 0:
			pointers++
		case toAX && fixed:
			found.Slot, terms = slot, terms+1
		case in.Wide && in.Is(0x83) && in.Digit == 0 && in.RM == x86.AX:
			found.Offset, terms, adds = in.Imm, terms+1, true
		default:
			return Errno{}
		}
		if adds {
			sums++
		}
	}
	if pointers != 1 || terms != 1 || sums != 1 {
		return Errno{}
	}
	return found
}
