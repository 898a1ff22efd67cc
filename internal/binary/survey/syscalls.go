package survey

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Syscall is an instruction that enters the kernel.
type Syscall struct {
	Func *objfile.Func
	Addr addr.Virt
	// Numbers are the system calls that it may make, and First their first arguments. Each is nil if it is not known.
	Numbers, First []uint64
}

// Syscalls finds the "syscall" instructions of an object.
func Syscalls(code *flow.Object) (found []Syscall) {
	taken := map[addr.Virt]bool{}
	eachBodyWith(code, []byte{0x0f, 0x05}, func(b *flow.Body) {
		for i := range b.Insts {
			in := &b.Insts[i]
			if in.Map != 1 || in.Op != 0x05 || !in.Syscall() || taken[in.Addr] {
				continue
			}
			s := Syscall{Func: b.Func, Addr: in.Addr, Numbers: b.Constants(i, x86.AX), First: b.Constants(i, x86.DI)}
			taken[in.Addr], found = true, append(found, s)
		}
	})
	return found
}

// Makes reports whether the instruction is known to make one of some system calls, at least at times.
func (s Syscall) Makes(numbers ...uint64) bool {
	return slices.ContainsFunc(s.Numbers, func(n uint64) bool { return slices.Contains(numbers, n) })
}
