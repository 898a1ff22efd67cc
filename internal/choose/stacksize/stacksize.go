// Package stacksize decides how much of the stack each traced function must sample at its entry.
package stacksize

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
)

// Need is how an entry should sample the stack.
type Need struct {
	Bytes int  // how much, from the return address upwards
	Chain bool // walk along the frame pointers instead
	// CallersTraced says that all callers are direct and traced, so the return address alone is enough.
	CallersTraced bool
}

// Options say what else is in the recording.
type Options struct {
	// HostTraced says that the program which uses this library has most of its functions traced.
	HostTraced bool
	// MidRun says that the entries of some open calls will not be in the recording.
	MidRun bool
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

// Where a traced caller's entry may be missing, a sample cannot count on it for
// the rest of the stack. A few functions then each get all that they need by
// themselves; many get what covers the outer frames of a usual program.
const midRunBytes = 2048

// If an object has more than largeText bytes of code and fewer than fewFuncs traced functions, it
// is not searched for their callers.
const (
	largeText = 8 << 20
	fewFuncs  = 1000
)

// Needs returns, for each traced function, the cheapest sample that yields
// whole stacks, given that unwinding can stop at the frame of a traced caller.
func Needs(code *flow.Object, traced []*objfile.Func, o Options) []Need {
	obj := &object{file: code.File(), code: code, hostTraced: o.HostTraced, frames: map[*objfile.Func]*frame{}}
	if !o.MidRun {
		return obj.needs(traced)
	}
	var needs []Need
	if len(traced) <= selection.Few {
		for alone := range slices.Chunk(traced, 1) {
			needs = append(needs, obj.needs(alone)...)
		}
	} else {
		needs = obj.needs(traced)
		for i := range needs {
			needs[i].Bytes = max(needs[i].Bytes, midRunBytes)
		}
	}
	for i := range needs {
		needs[i].CallersTraced = false
	}
	return needs
}

func (o *object) needs(traced []*objfile.Func) []Need {
	needs := make([]Need, len(traced))
	var s *search
	skipSearch := len(traced) < fewFuncs && o.code.TextSize() > largeText
	for i, fn := range traced {
		switch {
		case fn.Go:
			needs[i] = Need{Bytes: slotBytes, Chain: true}
		case skipSearch:
			needs[i] = Need{Bytes: unknownBytes}
		default:
			if s == nil {
				s = newSearch(o, traced)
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

// search follows the callers of the traced functions.
type search struct {
	*object
	traced        map[*objfile.Func]bool
	nearlyAll     bool
	framePointers bool
	extents       map[*objfile.Func]extent
	// The search's current path, with the number of true calls that led to each function.
	path map[*objfile.Func]int
	// inCycle holds the functions whose extent lacks that of a function still on the path.
	inCycle []*objfile.Func
}

func newSearch(o *object, traced []*objfile.Func) *search {
	s := &search{
		object: o, traced: map[*objfile.Func]bool{}, extents: map[*objfile.Func]extent{}, path: map[*objfile.Func]int{},
	}
	for _, fn := range traced {
		s.traced[fn] = true
	}
	untraced := 0
	for _, fn := range o.file.Funcs() {
		if 4*untraced > len(traced) {
			break
		}
		if !s.traced[fn] && !survey.Boilerplate(o.file, fn) {
			untraced++
		}
	}
	s.nearlyAll = 4*untraced <= len(traced) && (o.hostTraced || !o.file.IsLibrary())
	s.framePointers = o.keepFramePointers(traced)
	return s
}

// keepFramePointers reports whether nearly all of the functions keep a frame pointer. It looks at a
// subset of them, and ignores leaves.
func (o *object) keepFramePointers(funcs []*objfile.Func) bool {
	with, without := 0, 0
	for i := 0; i < len(funcs); i += 1 + len(funcs)/128 {
		switch s := o.frame(funcs[i]); {
		case s.hasPointer:
			with++
		case s.size != 0:
			without++
		}
	}
	return with > 9*without
}

func (s *search) choose(fn *objfile.Func) Need {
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
		return Need{Bytes: slotBytes, Chain: s.framePointers, CallersTraced: true}
	case !e.unbounded && e.bytes <= unknownBytes:
		return Need{Bytes: (e.bytes + 7) &^ 7}
	case !e.noChain:
		return Need{Bytes: slotBytes, Chain: true}
	case e.unbounded:
		return Need{Bytes: unknownBytes}
	}
	return Need{Bytes: e.bytes &^ 7}
}

// maxAncestors bounds the depth of the search for callers.
const maxAncestors = 4096

// extent returns the extent above fn, which the search has reached through a number of calls.
func (s *search) extent(fn *objfile.Func, calls int) extent {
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
			above, frame := s.extent(from, calls+1), s.frame(from)
			above.bytes += slotBytes + max(frame.size, 0)
			above.unbounded = above.unbounded || frame.size < 0
			above.noChain = above.noChain || !frame.hasPointer
			e.include(above)
		}
	}
	if len(s.inCycle) > cuts {
		s.inCycle = append(s.inCycle, fn)
	}
	s.extents[fn] = e
	return e
}

func (s *search) callbackExtent() extent {
	if s.nearlyAll {
		return extent{bytes: callbackBytes, noChain: true}
	}
	return extent{bytes: unknownBytes, noChain: true}
}

// indirectExtent returns the extent above fn for the calls that are not direct.
func (s *search) indirectExtent(fn *objfile.Func, refs []flow.Ref) extent {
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
	case fn.Exported: // by a program too: its libraries may call it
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
func (s *search) startThreads(takers []*objfile.Func, fn *objfile.Func) bool {
	for _, taker := range takers {
		if taker == nil || !s.frame(taker).startsThread {
			return false
		}
		b, err := s.code.Body(taker)
		starts := false
		for i := 0; err == nil && i < len(b.Insts) && !starts; i++ {
			if createsThread(b.Insts[i].Callee) {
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
func (s *search) isInitializer(fn *objfile.Func) bool {
	return slices.Contains(s.code.Initializers(), fn.Entry())
}
