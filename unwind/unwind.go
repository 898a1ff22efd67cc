// Package unwind turns a sample into its true stack.
//
// An [Unwinder] follows the mappings of a recording's processes. It walks a
// sample's stack with call frame information, and believes the kernel's call
// chain only as far as that information shows a frame pointer. What it cannot
// prove it cuts off, and marks the stack as truncated.
//
// Stacks and all that they point to may be kept, but must not be changed. Names
// are looked up when they are first asked for, so neither an Unwinder nor its
// stacks are safe for concurrent use. Structs may gain fields.
//
// Binaries are mapped into memory. A program that must survive one being cut
// short while it is in use needs [runtime/debug.SetPanicOnFault].
package unwind

import (
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
)

// Stack is a call stack: a location and the stack of its caller.
//
//	Loc       *Location
//	Caller    *Stack // nil at the outermost location known
//	Len       int    // the number of locations, this one included
//	Truncated bool   // there are more callers than the stack holds
//
// To list a stack's functions, innermost first:
//
//	for s := stack; s != nil; s = s.Caller {
//		for _, frame := range s.Loc.Frames() {
//			fmt.Println(frame.Func, frame.File, frame.Line)
//		}
//	}
//
// Stacks are immutable and share their outer parts. Equal stacks are nearly
// always the same pointer, so a pointer serves as the key of a cache, but not as
// proof that two stacks differ.
type Stack = stackwalk.Stack

// Location is one machine frame's place in the code.
//
//	Addr    uint64   // at run time; in a caller, the return address
//	Mapping *Mapping // nil where nothing is known to be mapped there
//
//	Frames() []Frame // innermost first: the inlined ones, then the symbol's own; never empty
//	Symbol() Frame   // the symbol alone, without reading debug data: no File or Line
//	PC() uint64      // an address in the instruction; in a caller, in the call
type Location = stackwalk.Location

// Frame is a source-level frame. A [Location] has more than one where calls were inlined.
//
//	Func    string // demangled, without parameters; "" where it is not known
//	Symbol  string // as in the ELF file or the debug data
//	Offset  uint64 // of the Location from the start of the symbol that holds it
//	File    string // "" where it is not known
//	Line    int    // 0 where it is not known
//	Inlined bool   // its code was inlined into the next frame
type Frame = stackwalk.Frame

// Mapping is an executable part of a file in a process's memory.
//
//	Start   uint64 // at run time
//	End     uint64 // just above the last byte
//	Offset  uint64 // of Start in the file
//	Path    string // as recorded; "[kernel.kallsyms]" for all of the kernel
//	BuildID string // in hex; "" if the recording has none
type Mapping = stackwalk.Mapping

// Options adjust an [Unwinder]. The zero value is ready for use. Debug files that
// are not found are fetched from the servers in $DEBUGINFOD_URLS, if it is set.
type Options struct {
	Symfs      string   // a folder to look for the recorded paths in
	DebugDirs  []string // more folders of separate debug files
	NoDemangle bool     // leave names as they are in the ELF files
	// Warn is told, in a sentence for the user, why names or frames are missing. It
	// runs within Stack or a method of a Location.
	Warn func(string)
}

// Unwinder holds the address spaces of one recording, and the binaries in them.
// It uses a binary only if that has the recorded build id, where one is recorded.
type Unwinder struct{ inner *stackwalk.Unwinder }

// New returns an Unwinder for the records of src, which it asks for the
// recording's architecture and build ids but does not read.
func New(src *perfdata.Reader, o Options) *Unwinder {
	return &Unwinder{stackwalk.New(src, stackwalk.Options(o))}
}

// Apply notes what a record says about address spaces. It must see every
// record but the samples, in time order, and ignores those of no use to it.
func (u *Unwinder) Apply(rec *perfdata.Record) { u.inner.Apply(rec) }

// Stack returns the stack of a sample, as of the records applied so far. It is
// never nil, and does not refer to rec. It ends at the first return address that
// a uretprobe has replaced; package report, which knows the calls that are open,
// gets past those.
func (u *Unwinder) Stack(rec *perfdata.Record) *Stack { return u.inner.Stack(rec) }

// Close releases the binaries. Names that were not asked for by then stay
// unknown. It does not close the Reader.
func (u *Unwinder) Close() error { return u.inner.Close() }
