package record

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/prototype"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/units"
	"github.com/gouprobe/gouprobe/internal/version"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

// Options say what to record. Each has the syntax of the flag of "gouprobe
// record" that its comment names, and the zero value is that flag's default.
type Options struct {
	// Command is the program to start, with its arguments. Beside PIDs, TIDs or
	// All, its end ends the recording.
	Command []string
	// Stdin, Stdout and Stderr are the command's; nil stands for this process's.
	Stdin, Stdout, Stderr *os.File
	User                  string // --user

	PIDs []int // -p
	TIDs []int // -t
	All  bool  // -a

	Engine  string   // --engine
	Funcs   []string // -f
	Exclude []string // --exclude
	Own     bool     // --own
	Events  []string // -e
	Objects []string // -x
	Late    string   // --late
	Attach  string   // --attach

	LibCalls   bool     // --libcalls
	LibFuncs   []string // --libcall
	Prototypes []string // --prototypes

	CallGraph string   // --call-graph
	Returns   string   // --returns
	Args      string   // --args
	StringLen int      // --string-len
	Deref     int      // --deref
	DebugDirs []string // --debug-dir
	OffCPU    bool     // --off-cpu
	Syscalls  bool     // --syscalls

	Under       []string      // --under
	Root        []string      // --root
	Depth       int           // --depth
	MinDuration time.Duration // --min-duration
	Where       []string      // --where
	Triggers    []string      // --trigger

	// Pipe, if it is set, takes the recording as the standard output does with "-o -". The caller closes it.
	Pipe *os.File

	Output   string        // -o
	RingSize int64         // -m, in bytes
	OnFull   string        // --on-full
	Pack     string        // --pack
	Compress bool          // -z
	Duration time.Duration // --duration
	MaxSize  int64         // --max-size, in bytes
	KeepLast int64         // --keep-last, in bytes

	// Cancel, once it is closed, makes Start give up before it runs the command.
	Cancel <-chan struct{}

	// Warn is told what is missing from the recording, and Explain how each
	// function is traced. Both may be called from any goroutine. The text is safe to print.
	Warn, Explain func(string)
	// Inform is told, during Start, if the patch engine takes the place of uprobes. It is also told of functions
	// that are traced in a system library, and of the first few triggers, from any goroutine.
	Inform func(string)

	listPatches bool // see recordextra.ListPatches
}

const (
	// minSize is the least that MaxSize and KeepLast may be: the largest record.
	minSize     = 64 << 10
	maxRingSize = 1 << 30
)

// attaches reports whether the target is something other than the command.
func (o *Options) attaches() bool { return o.All || len(o.PIDs)+len(o.TIDs) > 0 }

// narrows reports whether something is asked for in place of all functions.
func (o *Options) narrows() bool { return o.LibCalls || len(o.Funcs)+len(o.Events)+len(o.LibFuncs) > 0 }

func (o *Options) cancelled() error {
	select {
	case <-o.Cancel:
		return errors.New("interrupted before the recording began")
	default:
		return nil
	}
}

// normalize fills in the defaults and checks the options.
func (o *Options) normalize() error {
	o.Output, o.CallGraph = cmp.Or(o.Output, "perf.data"), cmp.Or(o.CallGraph, "auto")
	o.Stdin, o.Stderr = cmp.Or(o.Stdin, os.Stdin), cmp.Or(o.Stderr, os.Stderr)
	if o.Pipe != nil {
		o.Output = "-"
	} else if o.Output == "-" {
		o.Stdout = cmp.Or(o.Stdout, os.Stderr) // the recording has the real one
	}
	o.Stdout = cmp.Or(o.Stdout, os.Stdout)
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	if o.Inform == nil {
		o.Inform = func(string) {}
	}
	switch {
	case len(o.Command) == 0 && !o.attaches():
		return errors.New("nothing to trace: give a command after --, or -p PID, or -a")
	case o.All && len(o.PIDs)+len(o.TIDs) > 0 || len(o.PIDs) > 0 && len(o.TIDs) > 0:
		return errors.New("-a, -p and -t exclude each other; give one")
	case o.User != "" && len(o.Command) == 0:
		return errors.New("--user needs a command to run")
	case o.Duration < 0:
		return errors.New("--duration must be positive, as in 10s")
	case o.MaxSize != 0 && o.KeepLast != 0:
		return errors.New("--max-size keeps the first samples and --keep-last the last; give one")
	case o.MaxSize != 0 && o.MaxSize < minSize || o.KeepLast != 0 && o.KeepLast < minSize:
		return errors.New("--max-size and --keep-last must be at least 64K")
	case o.RingSize < 0 || o.RingSize > maxRingSize:
		return errors.New("-m must be between one page and 1G")
	case o.StringLen < 0 || o.StringLen > capture.MaxStringLen:
		return fmt.Errorf("--string-len must be between 1 and %d", capture.MaxStringLen)
	case o.Deref < 0 || o.Deref > capture.MaxDeref:
		return fmt.Errorf("--deref must be between 0 and %d", capture.MaxDeref)
	}
	return errors.Join(
		oneOf("--engine", &o.Engine, EngineAuto, EngineUprobe, EnginePatch),
		oneOf("--on-full", &o.OnFull, "auto", "wait", "drop"),
		oneOf("--pack", &o.Pack, engine.PackAuto, engine.PackAlways, engine.PackNever),
		oneOf("--late", &o.Late, engine.LateHold, engine.LateWatch, engine.LateOff),
		oneOf("--attach", &o.Attach, engine.AttachTracefs, engine.AttachBPF),
		oneOf("--returns", &o.Returns, "auto", "uretprobe", "insn", "none"),
		oneOf("--args", &o.Args, "auto", "regs", "none"),
	)
}

// oneOf checks a choice, whose default is the first.
func oneOf(flag string, value *string, choices ...string) error {
	if *value = cmp.Or(*value, choices[0]); !slices.Contains(choices, *value) {
		return fmt.Errorf("%s %q is not known; choose from %s", flag, *value, strings.Join(choices, ", "))
	}
	return nil
}

func (o *Options) forSelection(limits fetch.Limits, required []requiredFunc) (selection.Options, error) {
	prototypes, err := prototype.Load(o.Prototypes)
	if err != nil {
		return selection.Options{}, err
	}
	for _, text := range prototypes.Warnings {
		o.Warn(text)
	}
	return selection.Options{
		Funcs: o.tracedFuncs(required), Exclude: o.Exclude, Own: o.Own, Events: o.Events, Objects: o.Objects,
		LibCalls: o.LibCalls, LibFuncs: o.LibFuncs,
		Values: capture.Options{Limits: limits, Mode: capture.Mode(o.Args), StringLen: o.StringLen, Deref: o.Deref, Prototypes: prototypes},
	}, nil
}

// selectionFlags returns the options that choose what is traced, as a shell would take them.
func (o *Options) selectionFlags() string {
	words := slices.Concat(flagWords("-f", o.Funcs), flagWords("--libcall", o.LibFuncs), flagWords("--exclude", o.Exclude), flagWords("-e", o.Events), flagWords("-x", o.Objects))
	if o.Own {
		words = append(words, "--own")
	}
	if o.LibCalls {
		words = append(words, "--libcalls")
	}
	return strings.Join(words, " ")
}

// flagWords repeats a flag for each of its values.
func flagWords(flag string, values []string) (words []string) {
	for _, v := range values {
		words = append(words, flag, names.ShellWord(v))
	}
	return words
}

func (o *Options) forTarget() target.Options {
	return target.Options{
		Command: o.Command, Stdio: [3]*os.File{o.Stdin, o.Stdout, o.Stderr}, User: o.User,
		PIDs: o.PIDs, TIDs: o.TIDs, All: o.All,
	}
}

func (o *Options) forSink() sink.Options {
	return sink.Options{Output: o.Output, Pipe: o.Pipe, Compress: o.Compress, MaxSize: o.MaxSize, KeepLast: o.KeepLast, Warn: o.Warn}
}

func (o *Options) forEngine() (engine.Options, error) {
	s := engine.Options{
		Attach: o.Attach, Late: o.Late, RingSize: o.RingSize, DebugDirs: o.DebugDirs, AutoReturns: o.Returns == "auto",
		Values: o.Args != "none", Events: len(o.Events) > 0, KeepsLast: o.KeepLast > 0, MidRun: o.attaches() || o.KeepLast > 0,
		Drop:   o.OnFull == "drop" || o.OnFull == "auto" && o.attaches(),
		OffCPU: o.OffCPU, Syscalls: o.Syscalls,
		Pack: o.Pack, Live: o.Output == "-", Listing: o.listPatches && o.Explain != nil,
	}
	if o.Returns != "auto" && o.Returns != "none" {
		s.Returns = probetab.Returns(o.Returns)
	}
	switch mode, size, sized := strings.Cut(o.CallGraph, ","); {
	case o.CallGraph == "auto":
		s.AutoStack = true
	case o.CallGraph == "none":
	case o.CallGraph == "fp":
		s.Stack.Chain = true
	case mode == "dwarf" && !sized:
		s.Stack.Bytes = fetch.DefaultSlice
	case strings.TrimSpace(mode) == "dwarf":
		n, err := units.Size(size, 1)
		if err != nil || n < 8 || n > fetch.MaxSlice {
			return s, fmt.Errorf("--call-graph dwarf,%q: the size must be between 8 and %d bytes, as in dwarf,8k", size, fetch.MaxSlice)
		}
		s.Stack.Bytes = int(n)
	default:
		return s, fmt.Errorf("--call-graph %q is not known; choose from auto, fp, dwarf, dwarf,BYTES, none", o.CallGraph)
	}
	return s, nil
}

func (o *Options) session(engineName string) *probetab.Session {
	s := &probetab.Session{
		Tool: "gouprobe " + version.String(), Command: o.Command, DebugDirs: o.DebugDirs,
		Attached: o.attaches(), Partial: o.KeepLast > 0, NoStacks: o.CallGraph == "none",
		OffCPU: o.OffCPU, Syscalls: o.Syscalls, Selection: o.selectionFlags(), Scope: o.scopeFlags(),
	}
	if engineName != EngineUprobe {
		s.Engine = engineName
	}
	return s
}
