package probetab

// SwitchEvent is the event of the kernel's records of context switches, with Session.OffCPU. It has no samples.
const SwitchEvent = "gouprobe:switch"

// The kernel's raw_syscalls:sys_enter and sys_exit have these names in the file, with Session.Syscalls.
const (
	SyscallEntryEvent = "gouprobe:sys_enter"
	SyscallExitEvent  = "gouprobe:sys_exit"
)

// With the patch engine, two LOST records without a count enclose a time in which a ring of the
// kernel was full. The kernel's own record comes too late for a reader of a pipe, and
// does not say when the loss began. These bits of the header's misc mark the two.
const (
	MiscRingFull    = 1 << 12
	MiscRingHasRoom = 1 << 13
)
