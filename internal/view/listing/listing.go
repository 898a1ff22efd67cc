// Package listing prints a recording event by event: as perf script does, as JSON, or as a call tree.
package listing

import (
	"cmp"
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
}

// printer is one of the three layouts.
type printer interface {
	print(e *stream.Event) error
	// pause appends to the buffer the output that the printer has been holding back.
	pause()
	finish() error
}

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
		out.Flush()
	}
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	p = start(page{o, out, events})
	if err := cmp.Or(events.Each(p.print), p.finish()); err != nil {
		return err
	}
	events.WarnOfGaps()
	return nil
}

func (p *page) pause()        {}
func (p *page) finish() error { return nil }

func (p *page) time(e *stream.Event) uint64 {
	if p.Relative {
		return e.Time - min(e.Time, p.events.Start)
	}
	return e.Time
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
