package record

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/mixed"
	"github.com/gouprobe/gouprobe/record/internal/uprobe"
)

// The values of Options.Engine. Stats.Engine and Finding.Engine are one of the last two.
const (
	EngineAuto   = "auto"   // uprobes where they are allowed, and otherwise patches
	EngineUprobe = "uprobe" // the kernel traps at each site
	EnginePatch  = "patch"  // a jump at each site leads to code that records it
)

var engines = map[string]engine.Kind{EngineUprobe: uprobe.Kind, EnginePatch: mixed.Kind}

// pick is the engine that a recording uses.
type pick struct {
	engine.Kind
	name string
	// noUprobes is why EngineAuto could not take uprobes, or nil. Its first line is the cause, and the rest the remedy.
	noUprobes error
}

// pickEngine chooses by the options, and by what this process is allowed to do.
func pickEngine(o *Options) (pick, error) {
	p := pick{name: o.Engine}
	if o.Engine == EngineAuto {
		p.name = EngineUprobe
		if p.noUprobes = uprobe.Allowed(); p.noUprobes != nil {
			p.name = EnginePatch
		}
	}
	p.Kind = engines[p.name]
	switch flag := o.uprobeFlag(); {
	case p.name == EnginePatch && flag != "":
		return p, p.refuse(flag + " needs uprobes")
	case p.name == EngineUprobe && o.OnFull == "wait":
		return p, errors.New("--on-full wait needs the patch engine, since the kernel never waits; add --engine patch, or leave --on-full out")
	case p.name == EngineUprobe && o.Pack == engine.PackAlways:
		return p, errors.New("--pack always needs the patch engine; add --engine patch, or leave --pack out")
	}
	return p, o.checkKernelReports(p.name)
}

// checkKernelReports refuses --off-cpu and --syscalls where this process may not have what they need of the kernel.
func (o *Options) checkKernelReports(engineName string) error {
	if o.Syscalls && engineName == EnginePatch {
		if err := uprobe.Allowed(); err != nil {
			return fmt.Errorf("--syscalls takes its events from the kernel, which needs the same privileges as uprobes: %w", err)
		}
	}
	if o.OffCPU && engineName == EnginePatch {
		if err := uprobe.SwitchesAllowed(); err != nil {
			return fmt.Errorf("--off-cpu needs the kernel's records of context switches: %w", err)
		}
	}
	return nil
}

// uprobeFlag returns a flag among the options that only uprobes can serve, or "".
func (o *Options) uprobeFlag() string {
	switch {
	case o.All:
		return "-a"
	case o.Attach == engine.AttachBPF:
		return "--attach bpf"
	case o.Returns == "uretprobe":
		return "--returns uretprobe"
	}
	return ""
}

// newSelector returns the selector for the options. It refuses kernel events that this process may not record.
func (p pick) newSelector(o *Options, required []requiredFunc) (*selection.Selector, error) {
	wanted, err := o.forSelection(p.Limits, required)
	if err != nil {
		return nil, err
	}
	wanted.Kprobes = uprobe.Kind.Limits
	s, err := selection.New(wanted)
	if err != nil || p.name != EnginePatch || len(s.KernelEvents()) == 0 {
		return s, err
	}
	if err := uprobe.Allowed(); err != nil {
		return nil, fmt.Errorf("-e %s is a kernel event, and those need the same privileges as uprobes: %w", names.Escape(s.KernelEvents()[0].Text), err)
	}
	return s, nil
}

// refuse returns the error for a request that the patch engine cannot serve.
func (p pick) refuse(why string) error {
	if p.noUprobes == nil {
		return errors.New(why + "; use --engine uprobe in place of --engine patch")
	}
	return p.explain(errors.New(why))
}

// explain adds to an engine's error why the other engine was not taken.
func (p pick) explain(err error) error {
	if err == nil || p.noUprobes == nil {
		return err
	}
	return fmt.Errorf("uprobes are not allowed here: %w\nThe patch engine cannot take their place: %w", p.noUprobes, err)
}

// announce tells the user of an engine that was not the first choice.
func (p pick) announce(inform func(string)) {
	if p.noUprobes != nil {
		cause, _, _ := strings.Cut(p.noUprobes.Error(), "\n")
		inform("using the patch engine, since uprobes are not allowed here (" + names.Escape(cause) + ")")
	}
}
