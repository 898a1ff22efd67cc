// Package probetab is the schema of what a recording says about its own probes.
// It is all that the recorder and the offline pass share, besides the file format.
package probetab

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Table describes the probes in one object. A recording holds one or more for
// each traced object, each written before the first sample that refers to it.
type Table struct {
	Object Object `json:"object"`
	// Every sample has a field FieldSite; its site is Sites[site-FirstSite].
	FirstSite uint32      `json:"first_site"`
	Sites     []Site      `json:"sites"`
	Funcs     []Func      `json:"funcs"`
	Types     value.Types `json:"types,omitzero"` // what the layouts of Sites refer to
	// Blind is code whose calls an exception or longjmp can end without a hit where it lands.
	Blind []addr.Range `json:"blind,omitempty"`
	// DeadEnds are the return addresses of the library calls that never return.
	DeadEnds []addr.Virt `json:"dead_ends,omitempty"`
}

// HasImports reports whether it has library calls.
func (t *Table) HasImports() bool {
	return slices.ContainsFunc(t.Funcs, func(f Func) bool { return f.Import })
}

// Object identifies an executable or a shared library.
type Object struct {
	Path    string `json:"path"` // as the traced process names it
	BuildID string `json:"build_id,omitempty"`
	// Inode, if set, tells files of one path apart: a replaced one, or those of containers.
	Inode uint64 `json:"inode,omitempty"`
	// Size and ModTime (Unix ns) reveal that a file without a build id was rebuilt.
	Size    int64 `json:"size,omitempty"`
	ModTime int64 `json:"mtime,omitempty"`
}

// Func is a function that holds at least one site.
type Func struct {
	Symbol string       `json:"symbol"` // as in the ELF file, not demangled
	Ranges []addr.Range `json:"ranges"` // the first starts at the entry; the others are cold parts
	// Source tells it from others of the same symbol, as in report.Func.
	Source string `json:"source,omitempty"`
	// Returns says how the ends of its calls are observed.
	Returns Returns `json:"returns,omitempty"`
	// Go marks a function that runs on a goroutine's stack. Its samples have
	// FieldG and FieldStackTop.
	Go bool `json:"go,omitempty"`
	// Import marks a function of another object, of which only the calls from this one are traced. Its one
	// range is empty, and gives it an address. It has entry sites alone, and returns at helper sites.
	Import bool `json:"import,omitempty"`

	// Fetches has a key for each fetch of the results at its returns. Fetches with equal keys read the
	// same thing at any return. The key "" is equal to no other.
	Fetches []string `json:"fetches,omitempty"`
	// Results is the layout of those fetches, if it makes tail calls and so may return from other code.
	Results *value.Layout `json:"results,omitempty"`
}

// Returns is a way to observe the end of a call.
type Returns string

// The ways.
const (
	ReturnsNone      Returns = ""          // not observed
	ReturnsUretprobe Returns = "uretprobe" // the kernel replaces the return address
	ReturnsInsn      Returns = "insn"      // probes on each ret and tail jump
)

// Site is an instruction at which the program is observed.
type Site struct {
	Addr addr.Virt `json:"addr"` // the probed instruction
	Func int       `json:"func"` // index in Table.Funcs, or -1 for a point outside any function

	// Entry and Exit say what a hit means. Both are set if the entry site is on the instruction
	// that leaves the function. If neither is set, the site is a point.
	Entry bool `json:"entry,omitempty"`
	Exit  Exit `json:"exit,omitempty"`
	// Cond is the x86 condition code (the low nibble of the opcode) of an ExitCondTail or ExitCondLoop.
	Cond uint8 `json:"cond,omitempty"`
	// Target is where an ExitTail or an ExitCondTail leads, if that is in this object. Import is the
	// symbol that it leads to through the PLT or the GOT. Both may be set, or neither.
	Target addr.Virt `json:"target,omitempty"`
	Import string    `json:"import,omitempty"`
	// NoTarget marks an ExitIndirect whose target is not fetched.
	NoTarget bool `json:"no_target,omitempty"`
	// ToTraced marks a jump of unknown target through a table whose entries are all traced functions.
	ToTraced bool `json:"to_traced,omitempty"`
	// Helper marks a site that only shows where calls of other functions end. Fetches has the keys of
	// what it fetches, as in Func. An import's uprobe that shares its instruction with one has them for its ResultFields.
	Helper  bool     `json:"helper,omitempty"`
	Fetches []string `json:"fetches,omitempty"`
	// Pushed is how far rsp has moved down since the function's first instruction.
	Pushed int64 `json:"pushed,omitempty"`
	// Return is set at the entry of an import, if the site is on the call instruction. That is yet to push
	// this address, so Pushed is -8 and there is no FieldCaller.
	Return addr.Virt `json:"return,omitempty"`
	// Filtered marks an ExitResume that has a hit only where the engine expects a library call to return.
	Filtered bool `json:"filtered,omitempty"`

	// Stepped is set where the kernel single-steps the instruction, which costs most.
	Stepped bool `json:"stepped,omitempty"`

	// Name is the listing's event name where the user's -e chose the site.
	Name string `json:"name,omitempty"`
	// Values tells how to turn the fetched fields into the arguments of an
	// entry, the results of an exit, or the values of a point.
	Values *value.Layout `json:"values,omitempty"`
	// Results takes the place of Values for the exit half of a site that is both.
	Results *value.Layout `json:"results,omitempty"`
	// Fields and ResultFields name the sample's field for each fetch of Values and Results.
	Fields       []string `json:"fields,omitempty"`
	ResultFields []string `json:"result_fields,omitempty"`
	// DataSize is the length of the data in each hit of the patch engine, a multiple of 8.
	// Spans says where in it each fetch of Values is.
	DataSize int    `json:"data_size,omitempty"`
	Spans    []Span `json:"spans,omitempty"`

	// Faults are the instructions at which a call can crash before it reaches its entry site.
	Faults []Fault `json:"faults,omitempty"`
}

// Span is the place of one fetch in a hit's data. Spans may overlap.
type Span struct {
	Offset int `json:"offset,omitempty"`
	Size   int `json:"size,omitempty"` // 0 if the fetch is not made, so that its value is unknown
}

// Fault is an instruction before an entry site that accesses memory through a
// pointer. A sample of FaultEvent there stands in for the hit of the site.
type Fault struct {
	Addr   addr.Virt `json:"addr"`
	Offset addr.Off  `json:"offset"`
	Pushed int64     `json:"pushed,omitempty"` // as in Site
	// Regs names for each fetch of Site.Values the register that holds it here, or "" for a fetch
	// that reads memory.
	Regs []string `json:"regs,omitempty"`
}

// FaultEvent is the name in the file of the kernel's signal:signal_deliver,
// narrowed to the signals that a bad access to memory raises.
const FaultEvent = "gouprobe:fault"

// Exit is a way to leave a function.
type Exit string

// The ways.
const (
	// ExitUretprobe is reported after the ret, so FieldSP is 8 above its value at the entry.
	ExitUretprobe Exit = "uretprobe"
	ExitRet       Exit = "ret"
	ExitTail      Exit = "tail" // a jump to another function
	// ExitCondTail leaves only if Site.Cond holds for the flags in FieldAux.
	ExitCondTail Exit = "cond"
	// ExitIndirect leaves only if rsp is as at the entry and the target, in
	// FieldAux, is the function's own entry or outside its ranges.
	ExitIndirect Exit = "indirect"
	// ExitLoop does not leave. It jumps back to the function's first instruction,
	// so the next hit of the entry site at this stack position is no new call.
	ExitLoop Exit = "loop"
	// ExitCondLoop is an ExitLoop only if Site.Cond holds for the flags in FieldAux.
	ExitCondLoop Exit = "condloop"

	// The rest are for helper sites, and do not leave the function that they are in.

	ExitResume  Exit = "resume"  // a call returns to the site
	ExitLanding Exit = "landing" // an exception, a panic or longjmp lands at the site
	ExitSetjmp  Exit = "setjmp"  // either of the two
)

// Jumps reports whether the exit may be a tail call.
func (e Exit) Jumps() bool { return e == ExitTail || e == ExitCondTail || e == ExitIndirect }

// Arrives reports whether the exit is one of those that do not leave their function.
func (e Exit) Arrives() bool { return e == ExitResume || e == ExitLanding || e == ExitSetjmp }

// The fields of a sample's raw data that have the same meaning at every site.
const (
	FieldSite     = "site"      // u32, in every sample
	FieldSP       = "sp"        // rsp, in every sample
	FieldCaller   = "caller"    // at an entry: the word in the return address slot
	FieldAux      = "aux"       // see ExitCondTail and ExitIndirect
	FieldG        = "g"         // Go: the goroutine
	FieldStackTop = "stack_top" // Go: its stack's upper end, which moves with the stack
	// FieldWaited is in the patch engine's samples: how many ns the thread has just waited for the
	// recorder. The hit's data follows it.
	FieldWaited = "waited"
)

// GoContextSize is the end of the data in the patch engine's hits of Go functions: FieldG, then FieldStackTop.
const GoContextSize = 16

// BlockEvent is the event whose samples each hold a block of hits, after the common fields of a tracepoint.
const BlockEvent = "gouprobe:packed"

// Session describes the recording as a whole. It comes before any Table.
type Session struct {
	Tool    string   `json:"tool"` // the recorder's version
	Command []string `json:"command,omitempty"`
	// Engine is EnginePatch, or empty for uprobes.
	Engine string `json:"engine,omitempty"`
	// Attached is set where calls were already open when tracing began.
	Attached bool `json:"attached,omitempty"`
	// Partial is set where older samples were dropped on purpose (flight recorder).
	Partial bool `json:"partial,omitempty"`
	// NoStacks is set for --call-graph none.
	NoStacks  bool     `json:"no_stacks,omitempty"`
	DebugDirs []string `json:"debug_dirs,omitempty"`
	// OffCPU and Syscalls are set for the flags of those names.
	OffCPU   bool `json:"off_cpu,omitempty"`
	Syscalls bool `json:"syscalls,omitempty"`
	// Selection is the flags that chose what to trace, as a shell would take them.
	Selection string `json:"selection,omitempty"`
	// Scope is set where the recorder has paired the calls, and kept only some.
	Scope *Scope `json:"scope,omitempty"`
}

// Scope says which calls a recording keeps.
type Scope struct {
	// Filter and Triggers are the flags, as a shell would take them. Either may be empty.
	Filter   string `json:"filter,omitempty"`
	Triggers string `json:"triggers,omitempty"`
}

// EnginePatch is the Session.Engine of a recording whose hits come from patched code.
const EnginePatch = "patch"

// Cost is what a probe hit cost on the recording machine, in nanoseconds.
type Cost struct {
	Emulated  int64 `json:"emulated"`  // on an instruction that the kernel emulates
	Stepped   int64 `json:"stepped"`   // on one that it single-steps
	Uretprobe int64 `json:"uretprobe"` // the return through the trampoline
	// Chain is what the kernel's walk along the frame pointers adds to a hit.
	Chain int64 `json:"chain"`
}
