package uprobe

import (
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// Beside the patch engine, this one records only kernel events and points, and writes to Env.Inbox.

// firstSiteBeside is the number of its first site then. The patch engine counts from 0.
const firstSiteBeside = 1 << 30

// output takes the records that have a place in the order of time. It is the sink or the inbox.
type output interface {
	AddEvent(perfdata.Event)
	DescribeProcess(pid int) []procfs.Mapping
	DescribeFile(perfdata.Origin, procfs.Mapping)
	Sideband(record []byte)
	Samples(cpu int, span records.Span, tally records.Tally)
	LostAtEnd(cpu int, count uint64)
	FinishRound()
}

func outputOf(env *engine.Env) output {
	if env.Inbox != nil {
		return env.Inbox
	}
	return env.Sink
}

// Beside returns an engine that works beside the patch engine. Its sites come from [Engine.PlanPoints].
func Beside(env engine.Env) (*Engine, error) {
	if err := Allowed(); err != nil {
		return nil, err
	}
	env.Late = engine.LateOff // a thread can have only one tracer
	return open(env)
}

// PlanPoints gives each request a uprobe at its very address, and sets or clears its Failure.
func (e *Engine) PlanPoints(o engine.Object, requests []*selection.Request) engine.Sites {
	set := sites.PlacePoints(o.Choice, requests, tracefs.Limits, sites.Options{
		Stack: e.env.Stack, AutoStack: e.env.AutoStack, Shadow: e.shadowStacks(o.Image),
	})
	set.MovesPages = o.Image.Program().MovesPages()
	if set.Len() > 0 && e.trial == nil {
		e.startTrial()
		if cost, ok := e.trial.Cost(); ok {
			e.env.Sink.Note(probetab.Note{ProbeCost: &cost})
		}
	}
	return set
}
