package listing

import (
	"cmp"
	"fmt"
	"io"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// Tree writes an indented call tree for each thread, fiber and goroutine, one after the other. In a
// live recording the trees are interleaved, in the order of their events.
func Tree(w io.Writer, src stream.Source, o Options) error {
	src.Options.NoStacks = true
	live := src.Live()
	return run(w, src, o, func(p page) printer {
		t := newTreePrinter(p, live)
		p.events.Need(stream.Needs{Stretches: t.plain, ThreadsApart: !live})
		if live && t.fold {
			return &delayedPrinter{tree: t}
		}
		return t
	})
}

// treePrinter gives each track a branch, and puts the branches' lines in order.
type treePrinter struct {
	treeBuilder
	live     bool
	byTrack  map[int]*branch
	byThread map[int]*branch
	branches []*branch
	recent   *branch // the one that was last found in byTrack
	spool    spool
}

func newTreePrinter(p page, live bool) *treePrinter {
	t := &treePrinter{live: live, byTrack: map[int]*branch{}, byThread: map[int]*branch{}}
	t.init(p, t.route)
	return t
}

func (p *treePrinter) print(e *stream.Event) error {
	if e.Type == report.TypeLost {
		return p.printLoss(e)
	}
	br := p.recent
	if br == nil || e.Call == nil || br.track != e.Call.Track {
		br = p.branchOf(e)
	}
	return p.add(br, e)
}

// printLoss marks a loss in the tree that is being written. Any thread's samples may be among the lost,
// so no fold reaches across it.
func (p *treePrinter) printLoss(e *stream.Event) error {
	var err error
	if p.fold {
		err = p.flushAll()
	} else if p.current != nil {
		err = p.flush(p.current)
	}
	p.out.B = p.appendLoss(p.out.B, e)
	return cmp.Or(err, p.out.Spill())
}

func (p *treePrinter) branchOf(e *stream.Event) *branch {
	if e.Call != nil {
		if br := p.byTrack[e.Call.Track]; br != nil {
			p.recent = br
			return br
		}
	}
	br := p.byThread[e.TID]
	if br == nil || br.hasTrack && e.Call != nil {
		br = &branch{thread: thread{e.Comm, e.PID, e.TID}, extra: br != nil && br.comm == e.Comm}
		p.branches = append(p.branches, br)
		if !br.extra {
			p.byThread[e.TID] = br
		}
	}
	if e.Call != nil {
		br.track, br.hasTrack = e.Call.Track, true
		p.byTrack[br.track] = br
	}
	return br
}

// route sends lines to the output if it is their branch's turn, and otherwise keeps them.
func (p *treePrinter) route(br *branch, lines []byte) error {
	if !p.live && br != p.branches[0] {
		return p.spool.add(&br.text, lines)
	}
	return p.write(br, lines)
}

func (p *treePrinter) write(br *branch, lines []byte) error {
	if p.current != br {
		if p.current != nil {
			p.out.B = append(p.out.B, '\n')
		}
		heading := fmt.Sprintf("%s, pid %d, tid %d", names.Escape(br.comm), br.pid, br.tid)
		if br.extra {
			heading += fmt.Sprintf(", stack %d", br.track)
		}
		p.current, p.out.B = br, p.appendHeading(p.out.B, heading)
	}
	p.out.B = append(p.out.B, lines...)
	return p.out.Spill()
}

func (p *treePrinter) pause() {
	if p.live {
		_ = p.flushAll() // only the output can fail, and it keeps its error
	}
	p.out.Flush()
}

func (p *treePrinter) finish() error {
	defer p.spool.close()
	if err := p.flushAll(); err != nil {
		return err
	}
	for _, br := range p.branches {
		if err := p.spool.replay(&br.text, func(lines []byte) error { return p.write(br, lines) }); err != nil {
			return err
		}
	}
	return nil
}
