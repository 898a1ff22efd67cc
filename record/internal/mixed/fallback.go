package mixed

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/record/internal/engine"
)

// plan is the sites of an object in which some places have uprobes.
type plan struct {
	engine.Sites // the patch engine's
	probed       engine.Sites
	places       []string // those with uprobes
}

// Plan implements [engine.Engine]. A place that has no room for a jump gets a uprobe, if it can.
func (e *Engine) Plan(o engine.Object) engine.Sites {
	patched := e.patches.Plan(o)
	var requests []*selection.Request
	var reasons []error
	for _, r := range o.Choice.Requests {
		if errors.Is(r.Failure, selection.ErrNoRoom) {
			requests, reasons = append(requests, r), append(reasons, r.Failure)
		}
	}
	if len(requests) == 0 {
		return patched
	}
	probes, err := e.probes()
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		for _, r := range requests {
			r.Failure = fmt.Errorf("%w; root could put a uprobe there, but this process cannot (%s)", r.Failure, cause)
		}
		return patched
	}
	p := &plan{Sites: patched, probed: probes.PlanPoints(o, requests)}
	for i, r := range requests {
		if r.Failure == nil {
			p.places = append(p.places, r.String())
		} else {
			r.Failure = fmt.Errorf("%w, and a uprobe will not do either: %w", reasons[i], r.Failure)
		}
	}
	if len(p.places) == 0 {
		return patched
	}
	return p
}

// Len implements [engine.Sites].
func (p *plan) Len() int { return p.Sites.Len() + p.probed.Len() }

// Warnings implements [engine.Sites].
func (p *plan) Warnings() []string {
	const most = 3
	places := strings.Join(p.places[:min(len(p.places), most)], ", ")
	if more := len(p.places) - most; more > 0 {
		places += fmt.Sprintf(" and %d more", more)
	}
	return append(slices.Clone(p.Sites.Warnings()),
		fmt.Sprintf("%v at %s in %s, so a uprobe is used, which takes microseconds for each hit", selection.ErrNoRoom, places, names.Escape(p.Path())))
}

// Explain implements [engine.Sites].
func (p *plan) Explain() []string {
	lines := slices.Clone(p.Sites.Explain())
	for _, place := range p.places {
		lines = append(lines, fmt.Sprintf("%s: a uprobe, since %v", place, selection.ErrNoRoom))
	}
	return lines
}

// split returns each engine's part of what Plan has returned.
func split(planned []engine.Sites) (patched, probed []engine.Sites) {
	for _, s := range planned {
		if p, ok := s.(*plan); ok {
			s, probed = p.Sites, append(probed, p.probed)
		}
		if s.Len() > 0 {
			patched = append(patched, s)
		}
	}
	return patched, probed
}
