// Package capture plans what a probe must fetch to show arguments, results and
// variables, and the layout that decodes it. It is pure: no kernel is involved.
//
// A value is planned only if its location is certain. The location comes from the ABI where the
// compiler had to follow it, and otherwise from the debug data. All other values are unknown.
package capture

import (
	"cmp"
	"strconv"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/prototype"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Mode says which arguments and results of calls are captured.
type Mode string

// The modes. The empty one means ModeAuto.
const (
	ModeAuto Mode = "auto" // as the debug data or the mangled name describes them
	ModeRegs Mode = "regs" // the six argument registers and rax, raw
	ModeNone Mode = "none" // nothing
)

// Limits on how many bytes of a string are captured.
const (
	DefaultStringLen = 64
	MaxStringLen     = 1024
)

// MaxDeref is the most that Options.Deref may be.
const MaxDeref = 4

// blockType is the only fetch type besides fetch.Word that Params and Results use, XMM registers aside.
var blockType = fetch.Words(blockBytes / 8)

// resultName is the name of a function's only result.
const resultName = "ret"

// Options configures a Planner.
type Options struct {
	// Limits are those of the engine that will make the fetches.
	Limits fetch.Limits
	Mode   Mode
	// StringLen bounds strings. 0 means DefaultStringLen, and MaxStringLen where the user writes :string.
	StringLen int
	// UnboundedStrings makes :string one fetch of that type, in place of blocks. It is for
	// probes that are read without a layout, where a block could not be told from text.
	UnboundedStrings bool
	// Deref is how many levels of pointers to structs are followed.
	Deref int
	// Prototypes describe the functions of libraries.
	Prototypes *prototype.Set
}

// Capture is what one probe fetches, and how to read it. It may be shared: do not change it.
type Capture struct {
	Args   []fetch.Arg
	Layout *value.Layout // nil: nothing to show
}

// Planner plans the captures of one object. It is not safe for concurrent use.
type Planner struct {
	*object
	scope     *debuginfo.Function // see In
	elsewhere []string            // see In
	vectors   bool                // see vectorPass
}

// object is what the planners of one file share.
type object struct {
	file *objfile.File
	info *debuginfo.Info
	opts Options
	// namedLimit bounds the strings that the user asks for with :string.
	namedLimit int
	types      value.Types
	enums      map[enumKey]int
	captures   map[string]Capture // see fitVariables
	refs       *references        // lazy
	flowObject *flow.Object       // lazy
	trails     map[trailKey]*trail
	goTypes    *goTypes // lazy
}

// New returns a planner for f. With a nil f, only At works, on raw fetches.
func New(f *objfile.File, info *debuginfo.Info, o Options) *Planner {
	o.StringLen = min(max(o.StringLen, 0), MaxStringLen)
	namedLimit := cmp.Or(o.StringLen, MaxStringLen)
	o.StringLen = cmp.Or(o.StringLen, DefaultStringLen)
	return &Planner{object: &object{file: f, info: info, opts: o, namedLimit: namedLimit, enums: map[enumKey]int{}, captures: map[string]Capture{}}}
}

// In returns a planner whose At and Vars look names up in fn, even where code that was inlined into
// it starts. Nil stands for the innermost function. A variable that is named in elsewhere but is
// out of scope is planned as unknown, instead of causing an error.
func (p *Planner) In(fn *debuginfo.Function, elsewhere ...string) *Planner {
	return &Planner{object: p.object, scope: fn, elsewhere: elsewhere}
}

// Types returns what the layouts planned so far refer to.
func (p *Planner) Types() value.Types { return p.types }

// Params plans the arguments of fn, in terms of the state at its first
// instruction. It uses rsp only as the base of a memory read, and never rip.
func (p *Planner) Params(fn *objfile.Func) Capture {
	switch p.opts.Mode {
	case ModeNone:
		return Capture{}
	case ModeRegs:
		return p.rawParams(fn)
	}
	if d := p.describe(fn); d != nil {
		return p.fitVariables(p.params(fn, d), false)
	}
	if f := p.prototypeOf(fn); f != nil {
		return p.prototypeParams(f)
	}
	if sig := p.mangledSignature(fn); sig != nil {
		return p.fit(p.opts.Limits.Params, sig.nodes)
	}
	return Capture{}
}

// Results plans the results of fn, in terms of the state at its return. If it
// fetches anything, Args[0] is rax. Only Go's results are read through rsp, as it
// is at the ret instruction. Where nothing describes fn, the result is rax, raw.
func (p *Planner) Results(fn *objfile.Func) Capture {
	if p.opts.Mode == ModeNone || fn.GoAsm {
		return Capture{}
	}
	var d *debuginfo.Function
	if p.opts.Mode != ModeRegs {
		d = p.describe(fn)
	}
	if d != nil && d.Language == debuginfo.LangRust && !hasPlainResult(d) {
		return p.rustResultCapture(fn, d)
	}
	if d != nil {
		return p.fitVariables(p.results(fn, d), true)
	}
	if f := p.prototypeOf(fn); f != nil {
		return p.prototypeResults(f, false)
	}
	return p.rawResult()
}

func (p *Planner) rawResult() Capture {
	return p.fitResults(func(b *builder) []value.Node {
		return []value.Node{b.scalar(resultName, value.FormHex, inRegister(x86.AX), 0, 64)}
	})
}

// argRegisters returns the registers of a function's integer arguments. It is nil for Go's
// assembly, which takes them on the stack or by a convention of its own. fn may be nil.
func argRegisters(fn *objfile.Func) []x86.Reg {
	switch {
	case fn == nil || !fn.Go:
		return sysvArgs
	case fn.GoAsm:
		return nil
	}
	return goArgs
}

func (p *Planner) rawParams(fn *objfile.Func) Capture {
	regs := argRegisters(fn)
	regs = regs[:min(len(regs), len(sysvArgs))]
	return p.fit(p.opts.Limits.Params, func(b *builder) (nodes []value.Node) {
		for i, r := range regs {
			nodes = append(nodes, b.scalar(argName(i), value.FormHex, inRegister(r), 0, 64))
		}
		return nodes
	})
}

// describe returns the debug data of fn, if it tells its signature.
func (p *Planner) describe(fn *objfile.Func) *debuginfo.Function {
	if fn == nil || fn.GoAsm || p.info == nil {
		return nil
	}
	d := p.info.FunctionAt(fn.Entry())
	if d == nil || !d.Described || d.Entry != fn.Entry() || d.Language == debuginfo.LangAssembly {
		return nil
	}
	return d
}

// argName names the unnamed value with the given index.
func argName(i int) string { return "arg" + strconv.Itoa(i+1) }
