package pair

import "github.com/gouprobe/gouprobe/internal/read/stackwalk"

// Batch is some steps in order, with the tables that they index.
type Batch struct {
	Steps   []Step
	Threads []*Thread
	Stacks  []*stackwalk.Stack // the first is nil
	Splits  []Split            // at the index of each step that HasSplit
	Sums    []Sum              // see [Batch.SumOf]
}

// Kind says what a step reports. The values are those of report.Type.
type Kind uint8

// The kinds.
const (
	KindEnter Kind = iota
	KindLeave
	KindPoint
	KindLost
	KindWait
	KindSkipped // see [Pairer.Skip]
	KindStretch // see [Pairer.Walk]
)

// End says how a call ended. The values are those of report.End.
type End uint8

// The ends.
const (
	EndReturn End = iota
	EndTail
	EndUnwound
	EndUnseen
	EndOpen
)

// Slot stands for a call from its entering step to its leaving one, and may then
// stand for another. Slots are small numbers, so as to index a table. 0 is no call.
type Slot int32

// Step is one thing that pairing has found. It has no pointers, so that a batch costs the garbage collector nothing.
type Step struct {
	Time uint64
	// Addr is the run-time entry of the call's function, and Return where a call that is left goes on, or 0.
	// For a point, the decoder sets both.
	Addr, Return uint64
	// These are as in report.Call, for a call that is left and Timed.
	Self, Overhead, SelfOverhead uint64
	Waited                       uint64 // as in report.Call, for any call that is left; for a wait, its length

	Call   Slot  // for a point or a wait, the innermost call around it
	Parent Slot  // of a call that is entered
	Track  int32 // of a call that is entered
	Label  int32 // of the call's function; in other steps, the decoder's to set

	CPU    int32
	Thread int32 // in Batch.Threads
	Stack  int32 // in Batch.Stacks
	// Detail is for the decoder, to find what else the step's sample says. It starts out 0.
	Detail int32

	Kind  Kind
	End   End
	Timed bool
	// Inherited and Headless mark the entering of a call where no entry was hit, as in report.Call.
	Inherited, Headless bool
	// Dropped marks a call that is left unseen because the kernel had no room for its uretprobe.
	Dropped bool
	// Folded marks a call that is left and not Timed, but has Self and SelfOverhead, as in report.Call.
	Folded bool
	// HasSplit marks a call that is left and has time off the CPU.
	HasSplit bool
}

// Batch returns the steps since the last Reset. It is the same batch each time.
func (p *Pairer) Batch() *Batch { return &p.batch }

// Reset empties the batch.
func (p *Pairer) Reset() {
	b := &p.batch
	b.Steps, b.Threads, b.Stacks, b.Sums = b.Steps[:0], b.Threads[:0], b.Stacks[:1], b.Sums[:0]
	p.summer.durations = p.summer.durations[:0]
}

// AddStack puts a stack, which may be nil, in the batch and returns its index.
func (p *Pairer) AddStack(s *stackwalk.Stack) int32 {
	if s == nil {
		return 0
	}
	p.batch.Stacks = append(p.batch.Stacks, s)
	return int32(len(p.batch.Stacks) - 1)
}

// emit appends a step of t at the present time.
func (p *Pairer) emit(kind Kind, t *Thread) *Step {
	b := &p.batch
	if n := len(b.Threads); n == 0 || b.Threads[n-1] != t {
		b.Threads = append(b.Threads, t)
	}
	b.Steps = append(b.Steps, Step{})
	s := &b.Steps[len(b.Steps)-1]
	s.Kind, s.Time, s.CPU, s.Thread = kind, p.now, int32(p.cpu), int32(len(b.Threads)-1)
	return s
}

func (p *Pairer) emitEnter(t *Thread, c *call) *Step {
	s := p.emit(KindEnter, t)
	s.Call, s.Track, s.Label, s.Addr, s.Stack = c.slot, c.track.id, c.fn.Label, c.fn.Start+c.bias, p.AddStack(c.stack)
	if s.Inherited, s.Headless = c.inherited, c.headless; c.parent != nil {
		s.Parent = c.parent.slot
	}
	return s
}

// emitLeave also frees c, which stays as it is until the next call is opened.
func (p *Pairer) emitLeave(t *Thread, c *call, end End) *Step {
	if p.free, c.ended = append(p.free, c), true; c.inherited && c.track.hidden {
		return &p.unheard
	}
	s := p.emit(KindLeave, t)
	s.Call, s.Label, s.Addr, s.Return, s.End = c.slot, c.fn.Label, c.fn.Start+c.bias, c.ret, end
	return s
}
