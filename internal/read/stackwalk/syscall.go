package stackwalk

// KernelObject is the object of a system call's frame.
const KernelObject = "[kernel]"

// Syscall returns a new location that stands for all the kernel's frames in a system call. The
// address is that at which the kernel took the sample.
func Syscall(name string, address uint64) *Location {
	frame := Frame{Func: name, Symbol: name}
	return &Location{
		Addr: address, Mapping: &Mapping{Start: 1 << 63, End: 1<<64 - 1, Offset: 1 << 63, Path: KernelObject}, hash: mix(address),
		code: &code{analyzed: true, named: true, symbol: frame, frames: []Frame{frame}},
	}
}
