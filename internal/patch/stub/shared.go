// Package stub generates the routines that run in a traced process, and defines what they share with the recorder.
//
// The stub of each site calls a routine, which stores a record for its thread. A routine changes no
// register, no flag and nothing in the red zone. It never faults, it waits only for a recorder
// that is alive, and a signal handler may run other routines between any two of its instructions.
package stub

import (
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// Header is the start of an arena: the memory that the recorder shares with a program, its threads and
// its forked children. Addresses here are those of the traced process.
type Header struct {
	// Owner is a robust futex, which holds a thread id for as long as the recorder lives.
	Owner uint64
	// Nobody is always 0. A thread that has it for its owner records nothing.
	Nobody uint64
	// Drop says that a hit without room is counted, and does not wait.
	Drop uint64

	// Threads is an array of [Thread], and Slots has a Slot… value for each.
	Threads, Slots, SlotCount uint64
	// Chunks is the offset in the arena of an array of chunks. Claims has a word for each: 0 if it is
	// free, and else the position at which its thread left the chunk before.
	Chunks, Claims, ChunkCount uint64

	// Births counts the threads that have taken a slot, and Ending those that will soon give one up.
	Births, Ending uint64
	// Slotless counts the hits of threads that found no slot.
	Slotless uint64
}

// The values in Header.Slots.
const (
	SlotFree = iota
	SlotTaken
	SlotReady // its Thread is filled in
)

// Inherited is the part of a [Thread] that a new thread or process copies from its parent.
type Inherited struct {
	// Arena points to the Header, and Owner to its Owner or its Nobody.
	Arena, Owner uint64
	// The thread's own stack lies between StackLow and StackTop.
	StackLow, StackTop uint64
	// StackTrusted is all ones if all from rsp up to StackTop is sure to be readable, and else 0.
	StackTrusted uint64
	// Outer is the place on that stack of the return address of the outermost recorded call, and OuterReturn that address.
	// Outer is 0 if there is no such call, and all ones if all the thread's calls are recorded.
	Outer, OuterReturn uint64
	// MayRead allows process_vm_readv, and MayCall all other [Syscalls].
	MayRead, MayCall uint64
	// Allowed is the most chunks that may wait for the recorder.
	Allowed uint64
	// Foreign says that its ids are those of another PID namespace than the recorder's.
	Foreign uint64
	// CrashHandler is the address of the routine that stands for a default action, or 0. See [Action].
	CrashHandler uint64
}

// Thread is the state of one thread. The base of its gs points to it.
type Thread struct {
	// Position is where its next record goes.
	Position Position
	// Room is how far into its chunk a record may reach without taking the slow way.
	Room uint64
	// Token is where the routine that last began a record keeps its busy Position. See [Hole].
	Token uint64
	Inherited

	Self     uint64 // its own address
	PID, TID uint64 // as the thread knows them
	// Parent is the address of the Thread that it has come from, at the time Born.
	Parent, Born uint64
	// Stray says that no hook has seen its birth, so that it has shared its parent's Thread for a while.
	Stray uint64
	// Waited sums up the time that it has spent on the slow way, and Lost the hits that it has dropped.
	Waited, Lost uint64
	Chunks       uint64 // how many it has taken

	// Cloning counts the children whose gs may still point here.
	Cloning uint64
	// Pending is the watched system call that it is in, and PendingSP its rsp there.
	Pending, PendingSP    uint64
	CloneFlags, CloneTime uint64
	// Ended is the time at which it was about to exit, or 0. Name is set then, and before an exec.
	Ended uint64
	Name  [16]byte

	// Request is a ticket, whose lowest byte is a Hold… value. The thread waits until Released is the same.
	Request, Released, Tickets uint64
	// Asked is the number and the first arguments of the system call of a HoldConfine, or those of a signal handler.
	Asked [4]uint64
	// While Calling is set, a waiting thread makes the system call in Call. It stores the Result, and clears Calling.
	Calling uint64
	Call    [7]uint64
	Result  uint64

	// Backlog counts its chunks that the recorder has not finished. It is far from what each hit uses.
	Backlog uint64
	// Buffer is for the system calls that the recorder asks for.
	Buffer Action
	// ErrnoAt is an address of its errno that has been found to be readable, or 0.
	ErrnoAt uint64
	_       [10]uint64
	// Stacks tells new threads the bounds of their stacks. See frame.noteStack.
	Stacks [64]uint64
	Open   OpenCalls
	Hidden [maxHidden + 1]Hidden // the last only ends the list
	_      [6]uint64
}

// ThreadSize is the size of a [Thread].
const ThreadSize = 1 << threadShift

const threadShift = 11

var _ [ThreadSize]byte = [unsafe.Sizeof(Thread{})]byte{}

// The reasons for which a thread waits for the recorder.
const (
	HoldLoader     = iota + 1 // its loader has changed the process's objects
	HoldExec                  // it is about to exec
	HoldExecFailed            // and has not
	HoldConfine               // it is about to install a seccomp filter, set gs or forbid rdtsc
	HoldBirth                 // it is Foreign, and the recorder must find it while it lives
	HoldCrash                 // it is about to die of a signal
)

// The fields of the running thread's Thread.
var (
	thread       Thread
	position     = asm.GS(unsafe.Offsetof(thread.Position))
	room         = asm.GS(unsafe.Offsetof(thread.Room))
	token        = asm.GS(unsafe.Offsetof(thread.Token))
	arena        = asm.GS(unsafe.Offsetof(thread.Arena))
	owner        = asm.GS(unsafe.Offsetof(thread.Owner))
	stackLow     = asm.GS(unsafe.Offsetof(thread.StackLow))
	stackTop     = asm.GS(unsafe.Offsetof(thread.StackTop))
	stackTrusted = asm.GS(unsafe.Offsetof(thread.StackTrusted))
	outer        = asm.GS(unsafe.Offsetof(thread.Outer))
	outerReturn  = asm.GS(unsafe.Offsetof(thread.OuterReturn))
	chunks       = asm.GS(unsafe.Offsetof(thread.Chunks))
	mayRead      = asm.GS(unsafe.Offsetof(thread.MayRead))
	mayCall      = asm.GS(unsafe.Offsetof(thread.MayCall))
	allowed      = asm.GS(unsafe.Offsetof(thread.Allowed))
	foreign      = asm.GS(unsafe.Offsetof(thread.Foreign))
	self         = asm.GS(unsafe.Offsetof(thread.Self))
	threadID     = asm.GS(unsafe.Offsetof(thread.TID))
	waited       = asm.GS(unsafe.Offsetof(thread.Waited))
	lost         = asm.GS(unsafe.Offsetof(thread.Lost))
	cloning      = asm.GS(unsafe.Offsetof(thread.Cloning))
	pending      = asm.GS(unsafe.Offsetof(thread.Pending))
	pendingSP    = asm.GS(unsafe.Offsetof(thread.PendingSP))
	cloneFlags   = asm.GS(unsafe.Offsetof(thread.CloneFlags))
	cloneTime    = asm.GS(unsafe.Offsetof(thread.CloneTime))
	ended        = asm.GS(unsafe.Offsetof(thread.Ended))
	request      = asm.GS(unsafe.Offsetof(thread.Request))
	released     = asm.GS(unsafe.Offsetof(thread.Released))
	tickets      = asm.GS(unsafe.Offsetof(thread.Tickets))
	calling      = asm.GS(unsafe.Offsetof(thread.Calling))
	result       = asm.GS(unsafe.Offsetof(thread.Result))
	backlog      = asm.GS(unsafe.Offsetof(thread.Backlog))
	errnoAt      = asm.GS(unsafe.Offsetof(thread.ErrnoAt))

	header Header
)

// wordOf returns an element of an array in the running thread's Thread.
func wordOf(array uintptr, i int) asm.Mem { return asm.GS(array + 8*uintptr(i)) }

// in returns a field of the struct that a register points to.
func in(base asm.Reg, offset uintptr) asm.Mem { return asm.At(base, int(offset)) }
