package listing

import (
	"cmp"
	"fmt"
	"io"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

const (
	durationWidth = 9  // of "123.456us"
	maxIndent     = 40 // levels; deeper lines give their level as a number
)

// Tree writes an indented call tree for each thread, fiber and goroutine, one after the other. In a
// live recording the trees are interleaved, in the order of their events.
func Tree(w io.Writer, src stream.Source, o Options) error {
	src.Options.NoStacks = true
	live := src.Live()
	return run(w, src, o, func(p page) printer {
		t := &treePrinter{page: p, live: live, byTrack: map[int]*branch{}, byThread: map[int]*branch{}}
		t.funcs.Render = func(b []byte, fn *report.Func) []byte {
			return p.Terminal.Set(names.AppendEscaped(p.Terminal.Set(b, output.Bold), fn.Name), output.Reset)
		}
		p.events.Opened = func(c *stream.Call) { *t.printed.Of(c) = false }
		return t
	})
}

// branch is the call tree of one track.
type branch struct {
	thread
	track    int
	hasTrack bool
	extra    bool // its thread has another branch

	// The last call's line waits, because a leaf gets its result on the same line.
	waiting *stream.Call
	head    []byte

	text spooled
}

type treePrinter struct {
	page
	live     bool
	funcs    output.Cache[*report.Func]
	printed  stream.Slots[bool] // whether the call has a line
	byTrack  map[int]*branch
	byThread map[int]*branch
	branches []*branch
	recent   *branch // that of the last event
	current  *branch // that of the last line in the output
	spool    spool
	lines    []byte
}

func (p *treePrinter) print(e *stream.Event) error {
	if e.Type == report.TypeLost {
		p.printLoss(e)
		return p.out.Spill()
	}
	br := p.branchOf(e)
	b, c := p.lines[:0], e.Selected
	switch {
	case e.Type == report.TypeReturn && br.waiting == c:
		br.waiting = nil
		b = p.appendEnd(append(p.appendMargin(b, c.Call, c.Level), br.head...), e)
	case e.Type == report.TypeReturn:
		b = p.appendOpenings(p.appendWaiting(b, br), c)
		b = p.appendFunc(append(p.appendMargin(b, c.Call, c.Level), "} "...), c.Func)
		b = p.appendEnd(b, e)
	case e.Type == report.TypeCall:
		b = p.appendOpenings(p.appendWaiting(b, br), c.Outer)
		br.waiting, *p.printed.Of(c) = c, true
		br.head = append(AppendValues(append(p.appendFunc(br.head[:0], c.Func), '('), e.Args(), ", "), ')')
	default:
		b = p.appendEvent(p.appendOpenings(p.appendWaiting(b, br), c), e)
	}
	p.lines = b
	return cmp.Or(p.emit(br, b), p.out.Spill())
}

// printLoss marks the loss in the tree that is being written. Any thread's samples may be among the lost.
func (p *treePrinter) printLoss(e *stream.Event) {
	if p.current != nil {
		p.out.B = p.appendWaiting(p.out.B, p.current)
	}
	b := p.Terminal.Set(p.appendMargin(p.out.B, nil, 0), output.Red)
	b = append(output.AppendUint(append(b, "! "...), e.Count, 0, 0), " samples lost, of any thread"...)
	p.out.B = append(p.Terminal.Set(b, output.Reset), '\n')
}

func (p *treePrinter) branchOf(e *stream.Event) *branch {
	if e.Call != nil {
		if br := p.recent; br != nil && br.hasTrack && br.track == e.Call.Track {
			return br
		}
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

// appendWaiting appends the line of the waiting call, in the form for a call that is not a leaf.
func (p *treePrinter) appendWaiting(b []byte, br *branch) []byte {
	if br.waiting == nil {
		return b
	}
	b = append(append(p.appendMargin(b, nil, br.waiting.Level), br.head...), " {\n"...)
	br.waiting = nil
	return b
}

// appendOpenings appends an opening line for c and for each call around it that has none, because
// it had no call event.
func (p *treePrinter) appendOpenings(b []byte, c *stream.Call) []byte {
	if c == nil || *p.printed.Of(c) {
		return b
	}
	*p.printed.Of(c) = true
	b = p.appendFunc(p.appendMargin(p.appendOpenings(b, c.Outer), nil, c.Level), c.Func)
	remark := "entry not recorded"
	if c.Inherited {
		remark = "entered before the fork"
	}
	return append(p.appendRemark(append(b, "(...) {"...), remark), '\n')
}

// appendMargin appends the duration of c, which may be nil, and the indentation.
func (p *treePrinter) appendMargin(b []byte, c *report.Call, level int) []byte {
	if c != nil && c.Timed {
		var scratch [32]byte
		text := output.AppendDuration(scratch[:0], c.Dur)
		b = p.Terminal.Set(output.AppendSpaces(b, durationWidth-len(text)), durationStyle(c.Dur))
		b = p.Terminal.Set(append(b, text...), output.Reset)
	} else {
		b = output.AppendSpaces(b, durationWidth)
	}
	b = output.AppendSpaces(append(b, " | "...), 2*min(level, maxIndent))
	if level > maxIndent {
		b = append(output.AppendInt(append(b, '['), level, 0), "] "...)
	}
	return b
}

func (p *treePrinter) appendFunc(b []byte, fn *report.Func) []byte {
	return p.funcs.Append(b, fn, fn.Index)
}

func durationStyle(ns uint64) output.Style {
	switch {
	case ns >= 1e9:
		return output.Red
	case ns >= 1e6:
		return output.Yellow
	}
	return output.Green
}

func (p *treePrinter) appendEnd(b []byte, e *stream.Event) []byte {
	b = AppendResults(b, e.Results())
	if end := e.Call.End; end != report.EndReturn {
		b = p.appendRemark(b, end.String())
	}
	return append(b, '\n')
}

func (p *treePrinter) appendRemark(b []byte, text string) []byte {
	b = append(append(p.Terminal.Set(b, output.Dim), " ["...), text...)
	return p.Terminal.Set(append(b, ']'), output.Reset)
}

func (p *treePrinter) appendEvent(b []byte, e *stream.Event) []byte {
	level := 0
	if e.Selected != nil {
		level = e.Selected.Level + 1
	}
	if e.Name == report.CrashEvent {
		headline, callers := Crash(e.Event)
		b = append(p.Terminal.Set(p.appendMargin(b, nil, level), output.Red), "! "+headline...)
		b = append(p.Terminal.Set(b, output.Reset), '\n')
		for _, line := range callers {
			b = append(p.appendMargin(b, nil, level), "    "+line+"\n"...)
		}
		return b
	}
	b = append(p.Terminal.Set(p.appendMargin(b, nil, level), output.Cyan), "* "...)
	b = p.Terminal.Set(names.AppendEscaped(b, e.Name), output.Reset)
	if e.Plain() && e.Func != nil {
		b = p.appendFunc(append(b, " in "...), e.Func)
	}
	if args := e.Args(); len(args) > 0 {
		b = AppendValues(append(b, ' '), args, " ")
	}
	return append(b, '\n')
}

// emit sends lines to the output if it is their branch's turn, and otherwise keeps them.
func (p *treePrinter) emit(br *branch, lines []byte) error {
	if !p.live && br != p.branches[0] {
		return p.spool.add(&br.text, lines)
	}
	if len(lines) > 0 {
		p.switchTo(br)
		p.out.B = append(p.out.B, lines...)
	}
	return nil
}

func (p *treePrinter) switchTo(br *branch) {
	if p.current == br {
		return
	}
	b := p.out.B
	if p.current != nil {
		b = append(b, '\n')
	}
	p.current = br
	b = names.AppendEscaped(append(p.Terminal.Set(b, output.Dim), "# "...), br.comm)
	b = fmt.Appendf(b, ", pid %d, tid %d", br.pid, br.tid)
	if br.extra {
		b = fmt.Appendf(b, ", stack %d", br.track)
	}
	p.out.B = append(p.Terminal.Set(b, output.Reset), '\n')
}

func (p *treePrinter) pause() {
	if !p.live {
		return
	}
	for _, br := range p.branches {
		_ = p.emit(br, p.appendWaiting(p.lines[:0], br)) // only the spool can fail
	}
}

func (p *treePrinter) finish() error {
	defer p.spool.close()
	for _, br := range p.branches {
		err := p.spool.replay(&br.text, func(lines []byte) error {
			p.switchTo(br)
			p.out.B = append(p.out.B, lines...)
			return p.out.Spill()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
