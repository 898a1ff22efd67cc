package probetab

import "syscall"

// CrashEvent is the event for the delivery of one of CrashSignals that has its default action, and so ends the process.
// With uprobes it is the kernel's signal:signal_deliver, which lacks FieldAddress.
const CrashEvent = "gouprobe:crash"

// The fields of CrashEvent, which are those of a siginfo_t.
const (
	FieldSignal  = "sig"
	FieldCode    = "code"
	FieldAddress = "address"
)

// CrashSignals are those that a faulty instruction raises, and that of abort.
var CrashSignals = []syscall.Signal{syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE, syscall.SIGABRT}
