// Package stub generates the routines that run in a traced process, and defines what they share with the recorder.
//
// The stub of each site calls a routine, which stores a record in the ring of
// its thread. A routine changes no register, no flag and nothing in the red zone.
// It never faults, and it waits only for a recorder that is alive.
package stub

import (
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

// Control is the part of a thread's ring that says where all else is. The base of
// the thread's gs points to it. Addresses in it are those of the traced process.
type Control struct {
	// Head counts the bytes of all records so far. Only the thread changes it.
	Head uint64
	// A record starts at Data + Head&Mask. It does not wrap, so MaxRecord more bytes follow the ring.
	Mask, Data uint64
	// The thread's own stack lies between StackLow and StackTop.
	StackLow, StackTop uint64
	// ReadableTop is StackTop if all from rsp up to there is sure to be readable, and else 0.
	ReadableTop uint64
	// TID is the thread's id as it knows it, or 0 if the routines must make no system call.
	TID uint64
	// Owner points to a robust futex, which holds a thread id for as long as the recorder lives.
	Owner uint64

	// Limit is as far as Head may go. It has a cache line of its own, since the recorder changes it.
	Limit uint64
	// Idle points to a Control that takes no records.
	Idle uint64
	_    [6]uint64

	// Waited sums up the time that the thread has waited for the recorder.
	Waited uint64
	// Hold is one of the Hold… values. Call is a system call's number and arguments.
	Hold   uint64
	Call   [7]uint64
	Result uint64
	// Ready is as far as Head may go without a page fault. Only the thread changes it.
	Ready uint64
	_     [5]uint64
}

// The values of Control.Hold. The thread sets HoldWaiting, and the recorder the others.
const (
	HoldNone    = iota
	HoldWaiting // the loader has changed the process's objects, and waits for their patches
	HoldCalling // the thread is to make Control.Call, store its Result, and wait again
)

// The fields of the running thread's Control.
var (
	control     Control
	head        = asm.GS(unsafe.Offsetof(control.Head))
	mask        = asm.GS(unsafe.Offsetof(control.Mask))
	data        = asm.GS(unsafe.Offsetof(control.Data))
	stackLow    = asm.GS(unsafe.Offsetof(control.StackLow))
	stackTop    = asm.GS(unsafe.Offsetof(control.StackTop))
	readableTop = asm.GS(unsafe.Offsetof(control.ReadableTop))
	threadID    = asm.GS(unsafe.Offsetof(control.TID))
	owner       = asm.GS(unsafe.Offsetof(control.Owner))
	limit       = asm.GS(unsafe.Offsetof(control.Limit))
	ready       = asm.GS(unsafe.Offsetof(control.Ready))
	waited      = asm.GS(unsafe.Offsetof(control.Waited))
	hold        = asm.GS(unsafe.Offsetof(control.Hold))
	result      = asm.GS(unsafe.Offsetof(control.Result))
)

func callWord(i int) asm.Mem { return asm.GS(unsafe.Offsetof(control.Call) + 8*uintptr(i)) }

// Package packed has the layout of a record.

// A record with WaitNumber has WaitSize bytes, and says that the thread has waited. Its time is Control.Waited.
const (
	WaitNumber = 0
	WaitSize   = 16
)

// Limits on a record, in bytes.
const (
	MaxSlice  = 32 << 10
	MaxRecord = MaxSlice + 4<<10
	maxChain  = 127 * 8 // as the kernel's perf_event_max_stack
)

// Kind is what a site's records hold besides their data.
type Kind uint8

// The kinds.
const (
	Exit Kind = iota
	IndirectExit
	Entry
)

// HeaderSize returns where the data starts in a record.
func (k Kind) HeaderSize() int {
	return [...]int{Exit: packed.AtWord, IndirectExit: packed.AtBP, Entry: packed.MaxHeader}[k]
}
