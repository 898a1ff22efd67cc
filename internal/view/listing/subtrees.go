package listing

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// CallID finds a call again in another pass over the same recording.
type CallID struct {
	Track, Depth int
	Start        uint64
	Symbol       string
}

// IDOf returns the identity of a call. Unlike the call, it stays valid.
func IDOf(c *report.Call) CallID { return CallID{c.Track, c.Depth, c.Start, c.Func.Symbol} }

// ChosenCall is a call for [Subtrees] to show.
type ChosenCall struct {
	ID      CallID
	End     uint64 // the time of its return
	Heading string // one line, escaped; it is shown after "# "
}

// Subtrees writes each of the calls with all that ran inside it, in the order given and in the layout
// of [Tree]. The calls may lie inside each other.
//
// It reads the recording once, as far as the end of the last call, and gives no warnings. Of the source's
// filter only Own, Exclude and Depth apply, and Depth counts the levels shown from each call. The path
// must be one that can be read again, so the pass that chooses the calls goes like this:
//
//	src.Reread = true
//	events, err := stream.Open(src)
//	defer events.Close() // not earlier: that removes the copy of a pipe
//	… calls = append(calls, ChosenCall{IDOf(e.Call), e.Time, heading}) …
//	err = Subtrees(w, events.Source(), calls, Options{Terminal: terminal})
func Subtrees(w io.Writer, src stream.Source, calls []ChosenCall, o Options) error {
	if len(calls) == 0 {
		return nil
	}
	depth := src.Filter.Depth
	src.Filter = stream.Filter{Own: src.Filter.Own, Exclude: src.Filter.Exclude}
	src.Options.NoStacks, src.Options.Warn, src.Needs = true, nil, stream.Needs{Spans: spansOf(calls)}
	return run(w, src, o, func(p page) printer {
		s := &subtreePrinter{
			calls: calls, depth: depth, branches: make([]branch, len(calls)), left: len(calls),
			awaited: map[CallID][]*branch{}, open: map[int][]*branch{},
		}
		for i, c := range calls {
			s.awaited[c.ID] = append(s.awaited[c.ID], &s.branches[i])
		}
		s.init(p, func(br *branch, lines []byte) error { return s.spool.add(&br.text, lines) })
		p.events.Opened = s.opened
		return s
	})
}

// spansOf returns the times in which any of the calls runs.
func spansOf(calls []ChosenCall) (spans []stream.Span) {
	for _, c := range slices.SortedFunc(slices.Values(calls), func(a, b ChosenCall) int { return cmp.Compare(a.ID.Start, b.ID.Start) }) {
		if last := len(spans) - 1; last >= 0 && c.ID.Start <= spans[last].To {
			spans[last].To = max(spans[last].To, c.End)
		} else {
			spans = append(spans, stream.Span{From: c.ID.Start, To: c.End})
		}
	}
	return spans
}

type subtreePrinter struct {
	treeBuilder
	calls    []ChosenCall
	depth    int
	branches []branch // one for each call
	left     int      // how many have not ended
	awaited  map[CallID][]*branch
	open     map[int][]*branch // by track, outermost first
	spool    spool
}

func (p *subtreePrinter) opened(c *stream.Call) {
	id := IDOf(c.Call)
	if found := p.awaited[id]; found != nil {
		for _, br := range found {
			br.base = c.Level
		}
		p.open[c.Track] = append(p.open[c.Track], found...)
		delete(p.awaited, id)
	}
}

func (p *subtreePrinter) print(e *stream.Event) error {
	if e.Type == report.TypeLost {
		return p.printLoss(e)
	}
	c := e.Selected
	if c == nil || len(p.open) == 0 {
		return nil
	}
	open := p.open[c.Track]
	for i, br := range slices.Backward(open) {
		if p.depth > 0 && c.Level-br.base >= p.depth && e.Name != report.CrashEvent {
			break
		}
		if err := p.add(br, p.withinDepth(br, e)); err != nil {
			return err
		}
		if e.Type == report.TypeReturn && c.Level == br.base {
			if p.open[c.Track] = open[:i]; i == 0 {
				delete(p.open, c.Track)
			}
			p.left--
		}
	}
	if p.left == 0 {
		return errEnough
	}
	return nil
}

// withinDepth moves an event from below the levels that are shown into the last of them.
func (p *subtreePrinter) withinDepth(br *branch, e *stream.Event) *stream.Event {
	for p.depth > 0 && e.Selected.Level-br.base >= p.depth {
		e = &stream.Event{Event: e.Event, Selected: e.Selected.Outer}
	}
	return e
}

// printLoss marks the loss in each call that is running.
func (p *subtreePrinter) printLoss(e *stream.Event) error {
	for _, branches := range p.open {
		for _, br := range branches {
			if err := cmp.Or(p.flush(br), p.emit(br, p.appendLoss(nil, e))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *subtreePrinter) finish() error {
	defer p.spool.close()
	if err := p.flushAll(); err != nil {
		return err
	}
	for i, c := range p.calls {
		if i > 0 {
			p.out.B = append(p.out.B, '\n')
		}
		p.out.B = p.appendHeading(p.out.B, c.Heading)
		err := p.spool.replay(&p.branches[i].text, func(lines []byte) error {
			p.out.B = append(p.out.B, lines...)
			return p.out.Spill()
		})
		if err != nil {
			return err
		}
	}
	if p.left > 0 {
		return fmt.Errorf("%d of the calls were not found again, so the recording has changed meanwhile; run the command again", p.left)
	}
	return nil
}
