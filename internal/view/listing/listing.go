// Package listing prints a recording event by event: as perf script does, as JSON, or as a call tree.
package listing

import (
	"cmp"
	"errors"
	"io"

	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/unwind"
)

// Options adjust the listing.
type Options struct {
	Fields      Fields
	HideStacks  bool
	MaxStack    int // frames; 0 for all
	NoInline    bool
	Nanoseconds bool
	Relative    bool // times count from the first event
	Terminal    output.Terminal

	// The rest is for trees.

	Timestamps bool
	FullNames  bool // names and values are not shortened
	// Repeated calls are folded with Fold, and on a terminal without NoFold.
	Fold, NoFold bool
}

// printer is one of the layouts.
type printer interface {
	print(e *stream.Event) error
	// pause is called before a read that may block. It sees to it that the output so far is shown.
	pause()
	finish() error
}

// errEnough is what a printer returns when it needs no more events.
var errEnough = errors.New("enough events")

// page is what the printers share.
type page struct {
	Options
	out    *output.Buffer
	events *stream.Stream
}

// run feeds the recording to the printer that start returns.
func run(w io.Writer, src stream.Source, o Options, start func(page) printer) (err error) {
	out := output.NewBuffer(w)
	defer func() { err = cmp.Or(err, out.Close()) }()
	var p printer
	src.Options.Idle = func() {
		if p != nil {
			p.pause()
		}
	}
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	p = start(page{o, out, events})
	if err = events.Each(p.print); errors.Is(err, errEnough) {
		err = nil
	}
	if err := cmp.Or(err, p.finish()); err != nil {
		return err
	}
	events.WarnOfGaps()
	return nil
}

func (p *page) pause()        { p.out.Flush() }
func (p *page) finish() error { return nil }

func (p *page) time(e *stream.Event) uint64 { return p.shownTime(e.Time) }

func (p *page) shownTime(time uint64) uint64 {
	if p.Relative {
		return time - min(time, p.events.Start)
	}
	return time
}

type thread struct {
	comm     string
	pid, tid int
}

// eventHint returns the hint for an output.Cache whose keys depend on an event's name.
func eventHint(e *stream.Event) int {
	if e.Func == nil {
		return len(e.Name)
	}
	return 3*e.Func.Index + int(e.Type)
}

func objectOf(loc *unwind.Location) string {
	if loc.Mapping == nil {
		return ""
	}
	return loc.Mapping.Path
}
