package report

import (
	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/unwind"
)

// Type says what an [Event] reports.
type Type uint8

// The types of event.
const (
	TypeCall   Type = iota // a traced function was entered
	TypeReturn             // a call ended, in one of the ways of [End]
	TypeEvent              // any other sample: a line, an address, a USDT marker, a kernel event
	TypeLost               // the kernel dropped samples
	TypeWait               // a thread has waited for the recorder until now; only with [Options].Waits
)

// String returns the type's name in JSON.
func (t Type) String() string { return [...]string{"call", "return", "event", "lost", "wait"}[t] }

// CrashEvent is the Name of the TypeEvent for a signal that ends its process: SIGSEGV, SIGBUS, SIGILL, SIGFPE
// or SIGABRT. Its first value is the "signal". After a bad access to memory, the second is the "address".
const CrashEvent = "gouprobe:crash"

// End says how a call ended.
type End uint8

// The ends of a call. The first three have a duration, if a sample shows when they came.
const (
	EndReturn  End = iota // it returned
	EndTail               // it jumped to another function, and so lasted until that returned
	EndUnwound            // an exception, a panic, longjmp, exec or its thread's exit removed its frame
	EndUnseen             // it ended, but no sample says when
	EndOpen               // it was still running when its process or the recording ended
)

// String returns the end's name in JSON.
func (e End) String() string {
	return [...]string{"return", "tail", "unwound", "unseen", "open"}[e]
}

// Func is a traced function. A [Reader] has one Func for each, so pointers can be compared.
type Func struct {
	Index  int    // counts from 0 without gaps, for tables kept in slices
	Name   string // demangled, without parameters, return type or Rust hash
	Symbol string // as in the ELF file
	Object string // the path of the executable or library
	// Source tells apart the functions of an object that have the same Symbol, as static ones can. It is
	// FILE:LINE, the address in the object, or both. It is empty for all other functions.
	Source string
}

// Call is one activation of a traced function. It is valid from its call event
// until the [Reader] moves on from its return event.
type Call struct {
	Func   *Func
	Parent *Call         // the innermost traced call around it on its stack, or nil
	Depth  int           // how many traced calls are open around it on its stack
	Start  uint64        // the time of its entry
	Stack  *unwind.Stack // at its entry; nil where the recording has no stacks
	// Track is the same for calls that nest in each other: it tells a thread's
	// stack from those of the fibers and goroutines that ran on it.
	Track int
	// Inherited marks the copy of a call in a forked child. It has a return
	// event but no call event, its Start is the time of the fork, and it is not Timed.
	Inherited bool
	// Headless marks a call whose entry the recording lacks, because it came before
	// the recording or was lost. It has a return event but no call event, and is not Timed.
	Headless bool
	// Data is for the consumer to keep its own state in. It starts out nil.
	Data any

	// What follows is complete at the return event.

	End End
	// Timed says that Dur and Self are known.
	Timed bool
	Dur   uint64 // ns from the entry to the end, less Waited
	Self  uint64 // Dur less that of the timed calls inside it
	// Overhead estimates how much of Dur the probes themselves took, and
	// SelfOverhead how much of Self. Both are 0 where there is no estimate.
	Overhead, SelfOverhead uint64
	// Waited is how many ns its thread stood still meanwhile, because the recorder was behind.
	// Only the patch engine makes a thread wait.
	Waited uint64
	// Folded marks a call in a long chain of tail calls whose return event comes early, at its jump, so that
	// the chain does not nest without end. It is not Timed, but Self and SelfOverhead are known, and are no
	// part of those of its Parent.
	Folded bool
	// OffCPU is how much of Dur it was not running, or may not have been, and SelfOffCPU how much of Self.
	// Both are zero unless [Reader.HasOffCPU].
	OffCPU, SelfOffCPU OffCPU

	_ struct{} // keeps room for more fields
}

// OffCPU divides the ns in which a call is not known to have run. It was on the CPU for the rest of its time.
type OffCPU struct {
	Blocked   uint64 // its thread had given up the CPU, to wait for something
	Preempted uint64 // the CPU had been taken from its thread
	// Unknown is time in which it may or may not have run: it is a goroutine's or a suspended fiber's, or records
	// are lost. A view must not show this time as running.
	Unknown uint64
}

// Event is one entry of a recording's timeline. The [Reader] reuses it.
type Event struct {
	Type     Type
	Time     uint64 // ns
	PID, TID int
	CPU      int // -1 where the recording does not say
	Comm     string

	Name string // as in the listing: "probe_app:parse__return", "sched:sched_switch"
	Func *Func  // the function that the event is in; nil where it is not known
	// Addr is where the event happened; for a call or a return, the function's entry.
	Addr uint64
	// ReturnAddr is where a return goes on, or 0.
	ReturnAddr uint64
	// Call is set for a call and a return; for other events it is the innermost
	// traced call that is open, or nil.
	Call  *Call
	Stack *unwind.Stack // of a call or an event; nil where none was recorded, but a plain sample has its own place at least
	// Count is the number of lost samples, the period of a plain sample, or the ns of a wait.
	Count uint64

	batch *decode.Batch
	step  *pair.Step
}

// Args returns the arguments of a call or the fields of an event. They are valid
// until the [Reader] moves on; see [Value].
func (e *Event) Args() []Value {
	if e.Type == TypeReturn || e.step == nil {
		return nil
	}
	return e.batch.Values(e.step)
}

// Results returns what a call returned, or nil where that is void or not known.
// A single result is named "ret". After it comes what a library call has stored behind its
// arguments, named as in "*buf". They are valid as long as those of [Event.Args].
func (e *Event) Results() []Value {
	if e.Type != TypeReturn || e.step == nil {
		return nil
	}
	return e.batch.Results(e.step)
}
