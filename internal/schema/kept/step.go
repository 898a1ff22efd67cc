// Package kept stores the calls that a recorder has paired and filtered itself. docs/format.md specifies the layout.
//
// Their hits would not be enough: the stacks, the self times and sometimes the ends of the kept calls
// depend on the calls that are left out. So a block holds the results of pairing, in the order of time.
package kept

// Event is the name of the event whose samples hold the pieces of blocks.
const Event = "gouprobe:kept"

// Step is one entry of the timeline. What it does not use is 0.
type Step struct {
	Time uint64
	// Kind and End have the values of report.Type and report.End.
	Kind, End uint64
	Flags     uint64
	// Thread, Label and Frame count their definitions in the block, from 1. Frame is the stack's innermost.
	Thread, Label, Frame uint64
	CPU                  uint64 // plus one
	// Call is a number from 1 that no other open call has. In other steps than a call's own, it is the call around them.
	Call uint64

	// Parent is the number of the innermost stored call around this one. The rest are as in report.Event and report.Call.
	Parent, Depth, Track                           uint64
	Return, Count                                  uint64
	Self, Overhead, SelfOverhead, Waited           uint64
	Blocked, Preempted, SelfBlocked, SelfPreempted uint64
	Unknown, SelfUnknown                           uint64

	Values []byte // as value.AppendStored writes them
}

// The bits of Step.Flags. They mean what the fields of pair.Step do.
const (
	Timed = 1 << iota
	Folded
	Dropped
	Inherited
	Headless
)

// numbers returns the members that are stored only if they are not 0, in their order in the file.
func (s *Step) numbers() [23]*uint64 {
	return [...]*uint64{
		&s.Kind, &s.Thread, &s.Label, &s.Call, &s.CPU, &s.Flags, &s.Parent, &s.Depth, &s.Track, &s.Frame, &s.Return,
		&s.Self, &s.Overhead, &s.SelfOverhead, &s.End, &s.Waited, &s.Count,
		&s.Blocked, &s.Preempted, &s.SelfBlocked, &s.SelfPreempted, &s.Unknown, &s.SelfUnknown,
	}
}

// Thread is a thread under one name.
type Thread struct {
	PID, TID uint32
	Comm     string
}

// Label is the function and the event of a step, and where it happened.
type Label struct {
	// Func is the same for one function in all blocks of a recording. It is 0 if the function is not known.
	Func                   uint64
	Addr                   uint64
	Symbol, Object, Source string
	Event                  string
}

// Frame is a stack's innermost location, in the memory of the thread of the first step that has it.
type Frame struct {
	Caller uint64 // an earlier frame of the block, or 0
	Addr   uint64
	Flags  uint64
	// Linked is its link-time address if a probe table describes its object, and otherwise 0.
	Linked uint64
	// Syscall is the name of the system call that the frame stands for or, with Imported, of the library call.
	Syscall string
}

// The bits of Frame.Flags.
const (
	ReturnAddress = 1 << iota
	InKernel
	Unmapped
	Truncated // the stack has more callers than are stored
	Imported  // it stands for the entry of a library call
)

// Each item of a block starts with one of these.
const (
	tagStep = iota
	tagThread
	tagLabel
	tagFrame
)
