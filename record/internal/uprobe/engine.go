// Package uprobe is the engine that has the kernel trap at each site, and
// reads the samples from the rings of perf events.
package uprobe

import (
	"fmt"
	"sync"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/calibrate"
)

// Kind describes the engine.
var Kind = engine.Kind{Limits: tracefs.Limits, New: newEngine, Diagnose: diagnose}

// Engine implements [engine.Engine].
type Engine struct {
	env   engine.Env
	fs    *tracefs.FS
	group *tracefs.PrivateGroup
	trial *calibrate.Trial // nil if only the kernel is traced
	mix   probeMix

	seesFaults bool
	// seccompKills and offersShadowStacks are facts about the machine, which take time to find.
	seccompKills, offersShadowStacks func() bool

	*session // from Open on
}

func newEngine(env engine.Env) (engine.Engine, error) {
	e, err := open(env)
	if err != nil {
		return nil, err
	}
	if env.UserSpace {
		e.startTrial()
	}
	return e, nil
}

func open(env engine.Env) (*Engine, error) {
	fs, err := tracefs.Open()
	if err != nil {
		return nil, explainTracefs(err)
	}
	env.Cleanup.Push(func() { _ = fs.Close() })
	group, err := fs.NewPrivateGroup()
	if err != nil {
		return nil, explainTracefs(err)
	}
	env.Cleanup.Push(func() {
		if left := group.Close(); len(left) > 0 {
			env.Sink.Advise(fmt.Sprintf(`some probes stay defined, since their event is %v; a later run removes them, and "gouprobe doctor" lists them`, left[0].Why))
		}
	})
	raiseDescriptorLimit() // the command's process exists already, and so keeps its own
	return &Engine{
		env: env, fs: fs, group: group, seesFaults: seesFaults(fs),
		seccompKills: sync.OnceValue(seccompSeesUretprobes), offersShadowStacks: sync.OnceValue(procfs.OffersShadowStacks),
	}, nil
}

// Plan implements [engine.Engine].
func (e *Engine) Plan(o engine.Object) engine.Sites {
	env := &e.env
	set := sites.Place(o.Choice, sites.Options{
		Returns: env.Returns, AutoReturns: env.AutoReturns, Stack: env.Stack, AutoStack: env.AutoStack, MidRun: env.MidRun,
		NoUretprobes: e.noUretprobes(o), Shadow: e.shadowStacks(o.Image), SeesFaults: e.seesFaults,
		Libraries: o.Image.Libraries(),
	})
	set.MovesPages = o.Image.Program().MovesPages()
	e.mix.add(set)
	return set
}

// Open implements [engine.Engine].
func (e *Engine) Open(first engine.Initial) (err error) {
	if e.session, err = openSession(e.env, e.fs, e.group, first); err != nil {
		return err
	}
	if cost, ok := e.trial.Cost(); ok && e.env.Inbox == nil {
		e.env.Sink.Note(probetab.Note{Cost: &cost})
	}
	return nil
}

// ownSets turns what Plan has returned back into its own type.
func ownSets(planned []engine.Sites) (sets []*sites.Set) {
	for _, s := range planned {
		sets = append(sets, s.(*sites.Set))
	}
	return sets
}
