package record

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/patch"
	"github.com/gouprobe/gouprobe/record/internal/target"
	"github.com/gouprobe/gouprobe/record/internal/uprobe"
)

// The values of Options.Engine. Stats.Engine and Finding.Engine are one of the last two.
const (
	EngineAuto   = "auto"   // uprobes where they are allowed, and otherwise patches
	EngineUprobe = "uprobe" // the kernel traps at each site
	EnginePatch  = "patch"  // a jump at each site leads to code that records it
)

var engines = map[string]engine.Kind{EngineUprobe: uprobe.Kind, EnginePatch: patch.Kind}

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
	case p.name == EngineUprobe && o.Pack == engine.PackAlways:
		return p, errors.New("--pack always needs the patch engine; add --engine patch, or leave --pack out")
	}
	return p, nil
}

// uprobeFlag returns a flag among the options that only uprobes can serve, or "".
func (o *Options) uprobeFlag() string {
	switch {
	case len(o.PIDs) > 0:
		return "-p"
	case len(o.TIDs) > 0:
		return "-t"
	case o.All:
		return "-a"
	case len(o.Events) > 0:
		return "-e"
	case o.Attach == engine.AttachBPF:
		return "--attach bpf"
	case o.Returns == "uretprobe":
		return "--returns uretprobe"
	}
	return ""
}

// checkCommand refuses a program that the engine cannot trace.
func (p pick) checkCommand(t *target.Target, objects *target.ObjectCache) error {
	if p.name != EnginePatch {
		return nil
	}
	if f, err := objects.OpenPath(t.Command.Path); err == nil && f.IsGo() {
		return p.refuse(names.Escape(t.Command.Path) + " is a Go program, which needs uprobes")
	}
	return nil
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
