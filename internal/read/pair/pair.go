// Package pair matches the hits of entries and exits to calls.
//
// A decoder tells a [Pairer] of hits, tasks and losses in the order of time. The
// Pairer answers with steps: each call is entered once and left once, and the calls
// inside it are left before it is. It knows a call by where its return address is on
// the stack, and so stays right after exceptions, longjmp, switches of stack and losses.
package pair

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

// Pairer holds the open calls of a recording. Its methods append to a batch of steps.
// One that returns a step returns the hit's own, for the decoder to complete before it calls another.
type Pairer struct {
	// Stacks says that stacks are wanted, and that the samples have them.
	Stacks bool
	// Partial says that the recording lacks its beginning.
	Partial bool
	// Waits says that a step is wanted for each wait for the recorder.
	Waits bool
	// Patched says that the hits are the patch engine's.
	Patched bool

	splits  bool // the recording has the threads' switches
	watches bool // it has those, or system calls

	unwinder *stackwalk.Unwinder
	tasks
	losses losses
	gaps   kernelGaps

	now uint64
	cpu int
	// taken is the time of the latest hit in any stretch. It may be after now, since other threads' hits go on meanwhile.
	taken uint64

	batch      Batch
	slots      Slot        // how many have been used
	free       []*call     // ended ones, for reuse
	callSplits []callSplit // by slot
	// closed is for [Pairer.TakeClosed].
	closed  []Closed
	unheard Step // stands for the step of a call that is hidden

	keys    funcKey // the latest
	stepper stepper
	telling cursor
	summer  summer
}

// New returns a Pairer. findGaps, which may be nil, is called at the first call. It
// returns all gaps of the recording by their start, and whether it could tell.
func New(u *stackwalk.Unwinder, findGaps func() ([]Gap, bool)) *Pairer {
	return &Pairer{
		unwinder: u, losses: losses{find: findGaps},
		tasks: tasks{threads: map[uint32]*Thread{}, processes: map[uint32]*process{}, switches: map[uint32]*switches{}},
		batch: Batch{Stacks: []*stackwalk.Stack{nil}},
	}
}

// Advance sets the time and the CPU of what follows. The CPU is -1 if it is not known.
func (p *Pairer) Advance(time uint64, cpu int) { p.now, p.cpu = max(p.now, time), cpu }

// Func is what pairing knows of a traced function.
type Func struct {
	Label int32 // the decoder's number for it, which its steps carry

	Start          uint64       // its link-time entry
	Ranges         []addr.Range // link-time; nil if the function is known only by the two names below
	Symbol, Object string

	Returns Returns
	Loops   bool   // a hit of its entry may be a round of a loop
	Cover   *Cover // of its object; may be nil
	Library bool   // only the calls from that object are traced; see [Pairer.EnterLibrary]

	kept *call // its latest call that a long chain of tail calls has kept
	jump *Jump // that of its calls, with Library

	key     funcKey // its latest, or 0
	keyBias uint64
}

// Returns says how the ends of a function's calls are observed.
type Returns uint8

// The ways.
const (
	ReturnsUnseen Returns = iota
	ReturnsUretprobe
	ReturnsInsn // at each instruction that leaves it
)

func (fn *Func) contains(linked uint64) bool {
	for _, r := range fn.Ranges {
		if r.Contains(addr.Virt(linked)) {
			return true
		}
	}
	return false
}
