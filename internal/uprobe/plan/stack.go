package plan

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// StackNeed is how an entry probe should sample the stack.
type StackNeed struct {
	Bytes int  // how much, from the return address upwards
	Chain bool // take the kernel's walk along frame pointers instead
}

// Sizes of slices.
const (
	slotBytes     = 8     // the return address
	startBytes    = 512   // above main or a thread's function: the C library's start frames
	tableBytes    = 512   // called through a table, probably by a traced function
	callbackBytes = 4096  // called back by other code, probably on behalf of a traced function
	unknownBytes  = 8192  // nothing is known
	maxBytes      = 32768 // the limit in perf_copy_attr is twice this
)

// If an object has more than largeText bytes of code and fewer than fewFuncs traced functions, it
// is not searched for their callers.
const (
	largeText = 8 << 20
	fewFuncs  = 1000
)

// StackNeeds returns, for each traced function, the cheapest sample that yields
// whole stacks, given that unwinding can stop at the frame of a traced caller.
func (p *Planner) StackNeeds(traced []*objfile.Func) []StackNeed {
	needs := make([]StackNeed, len(traced))
	var s *stackPlanner
	skipSearch := len(traced) < fewFuncs && p.code.TextSize() > largeText
	for i, fn := range traced {
		switch {
		case fn.Go:
			needs[i] = StackNeed{Bytes: slotBytes, Chain: true}
		case skipSearch:
			needs[i] = StackNeed{Bytes: unknownBytes}
		default:
			if s == nil {
				s = newStackPlanner(p, traced)
			}
			needs[i] = s.choose(fn)
		}
	}
	return needs
}

// extent describes the stack above a function's entry, up to where it is known.
type extent struct {
	bytes     int  // the worst of the paths that are bounded
	unbounded bool // by recursion or alloca
	noChain   bool // some frame on the way has no frame pointer, or is in unknown code
}

func (e *extent) include(other extent) {
	e.bytes = min(max(e.bytes, other.bytes), maxBytes)
	e.unbounded, e.noChain = e.unbounded || other.unbounded, e.noChain || other.noChain
}

type stackPlanner struct {
	*Planner
	traced        map[*objfile.Func]bool
	nearlyAll     bool
	framePointers bool
	extents       map[*objfile.Func]extent
	// The search's current path, with the number of true calls that led to each function.
	path map[*objfile.Func]int
	// inCycle holds the functions whose extent lacks that of a function still on the path.
	inCycle []*objfile.Func
}

func newStackPlanner(p *Planner, traced []*objfile.Func) *stackPlanner {
	s := &stackPlanner{
		Planner: p, traced: map[*objfile.Func]bool{}, extents: map[*objfile.Func]extent{}, path: map[*objfile.Func]int{},
	}
	for _, fn := range traced {
		s.traced[fn] = true
	}
	untraced := 0
	for _, fn := range p.file.Funcs() {
		if 4*untraced > len(traced) {
			break
		}
		if !s.traced[fn] && !survey.Boilerplate(p.file, fn) {
			untraced++
		}
	}
	s.nearlyAll = 4*untraced <= len(traced) && (p.HostTraced || !p.file.IsLibrary())
	s.framePointers = p.keepFramePointers(traced)
	return s
}

// keepFramePointers reports whether nearly all of the functions keep a frame pointer. It looks at a
// subset of them, and ignores leaves.
func (p *Planner) keepFramePointers(funcs []*objfile.Func) bool {
	with, without := 0, 0
	for i := 0; i < len(funcs); i += 1 + len(funcs)/128 {
		switch s := p.summary(funcs[i]); {
		case s.framePointer:
			with++
		case s.frameSize != 0:
			without++
		}
	}
	return with > 9*without
}

func (s *stackPlanner) choose(fn *objfile.Func) StackNeed {
	e := s.extent(fn, 0)
	// Every function in a cycle has the callers of all the others.
	for _, member := range s.inCycle {
		merged := s.extents[member]
		merged.include(e)
		s.extents[member] = merged
	}
	s.inCycle = s.inCycle[:0]
	switch {
	case !e.unbounded && e.bytes == slotBytes:
		return StackNeed{Bytes: slotBytes, Chain: s.framePointers}
	case !e.unbounded && e.bytes <= unknownBytes:
		return StackNeed{Bytes: (e.bytes + 7) &^ 7}
	case !e.noChain:
		return StackNeed{Bytes: slotBytes, Chain: true}
	case e.unbounded:
		return StackNeed{Bytes: unknownBytes}
	}
	return StackNeed{Bytes: e.bytes &^ 7}
}

// maxAncestors bounds the depth of the search for callers.
const maxAncestors = 4096

// extent returns the extent above fn, which the search has reached through a number of calls.
func (s *stackPlanner) extent(fn *objfile.Func, calls int) extent {
	if e, ok := s.extents[fn]; ok {
		return e
	}
	if before, ok := s.path[fn]; ok {
		s.inCycle = append(s.inCycle, fn)
		return extent{unbounded: calls > before} // a cycle of tail calls takes no stack
	}
	if len(s.path) == maxAncestors {
		return extent{unbounded: true, noChain: true}
	}
	s.path[fn] = calls
	defer delete(s.path, fn)

	refs := s.code.Refs(fn)
	e, cuts := s.indirectExtent(fn, refs), len(s.inCycle)
	for _, ref := range refs {
		switch from := ref.From; {
		case e.unbounded && e.noChain: // it gets no worse
		case ref.Kind == flow.ByAddress:
		case from == nil, from.Fragment:
			e.include(s.callbackExtent())
		case ref.Kind == flow.ByJump:
			if from != fn {
				e.include(s.extent(from, calls))
			}
		case s.traced[from]:
			e.include(extent{bytes: slotBytes})
		default:
			above, frame := s.extent(from, calls+1), s.summary(from)
			above.bytes += slotBytes + max(frame.frameSize, 0)
			above.unbounded = above.unbounded || frame.frameSize < 0
			above.noChain = above.noChain || !frame.framePointer
			e.include(above)
		}
	}
	if len(s.inCycle) > cuts {
		s.inCycle = append(s.inCycle, fn)
	}
	s.extents[fn] = e
	return e
}

func (s *stackPlanner) callbackExtent() extent {
	if s.nearlyAll {
		return extent{bytes: callbackBytes, noChain: true}
	}
	return extent{bytes: unknownBytes, noChain: true}
}

// indirectExtent returns the extent above fn for the calls that are not direct.
func (s *stackPlanner) indirectExtent(fn *objfile.Func, refs []flow.Ref) extent {
	if fn.Symbol == "main" {
		return extent{bytes: startBytes}
	}
	var takers []*objfile.Func
	for _, ref := range refs {
		if ref.Kind == flow.ByAddress {
			takers = append(takers, ref.From)
		}
	}
	_, inData := slices.BinarySearch(s.file.Pointers(), fn.Entry())
	switch {
	case (len(takers) > 0 || inData) && slices.Contains(s.signalHandlers().funcs, fn):
		return extent{bytes: unknownBytes, noChain: true}
	case fn.Exported && s.file.IsLibrary():
		return s.callbackExtent()
	case len(takers) > 0 && !inData && s.startThreads(takers, fn):
		return extent{bytes: startBytes, noChain: true}
	case len(takers) > 0, inData && s.isInitializer(fn):
		return s.callbackExtent()
	case inData && s.nearlyAll:
		return extent{bytes: tableBytes, noChain: true}
	case inData, len(refs) == 0:
		return s.callbackExtent()
	}
	return extent{bytes: slotBytes}
}

// startThreads reports whether each of the functions that take fn's address passes it to pthread_create.
func (s *stackPlanner) startThreads(takers []*objfile.Func, fn *objfile.Func) bool {
	const create = "pthread_create"
	isCreate := func(c *flow.Callee) bool { return c != nil && c.Is(create) }
	for _, taker := range takers {
		if taker == nil || !slices.ContainsFunc(s.summary(taker).callees, isCreate) {
			return false
		}
		b, err := s.code.Body(taker)
		starts := false
		for i := 0; err == nil && i < len(b.Insts) && !starts; i++ {
			if isCreate(b.Insts[i].Callee) {
				routine, _ := b.Value(i, x86.DX)
				starts = routine == fn.Entry()
			}
		}
		if !starts {
			return false
		}
	}
	return true
}

// isInitializer reports whether the loader or exit calls fn, from deep in untraced code.
func (s *stackPlanner) isInitializer(fn *objfile.Func) bool {
	return slices.Contains(s.code.Initializers(), fn.Entry())
}
