package listing

import (
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// foldMemory bounds the nodes of all branches. Beyond it they are written as they are.
const foldMemory = 8 << 20

// branch is the call tree of one track, or of one chosen call.
//
// Its open calls are first those whose opening lines are written, and then those that are held back.
// A call is held because a leaf gets its result on the same line, and because it may yet be folded.
type branch struct {
	base     int     // the stream's level of the outermost calls
	written  int     // how many open calls have their opening lines
	finished []*node // not written yet, and directly inside the last of those calls
	held     []*node
	last     lastCall // in a plain tree, in place of held

	listed bool // it is in treeBuilder.holding
	text   spooled

	thread
	track    int
	hasTrack bool
	extra    bool // its thread has another branch
}

// treeBuilder turns the events of branches into their lines.
type treeBuilder struct {
	treeLayout
	plainTree
	fold    bool
	nodes   nodePool
	holding []*branch // all that hold nodes, and maybe more
	unfreed int       // the memory that makeRoom could not free
	lines   []byte
	// current is the branch of the last line in the output, or nil. Its next lines go straight there.
	current *branch
	// emit takes the next lines of a branch.
	emit func(br *branch, lines []byte) error
}

func (t *treeBuilder) init(p page, emit func(*branch, []byte) error) {
	t.treeLayout.init(p)
	t.fold, t.emit = p.Fold || p.Terminal.Width > 0 && !p.NoFold, emit
	if t.plain = !t.fold && t.width == 0; t.plain {
		t.short = new(shorthand)
		t.out.Expand = t.short.expand
	}
}

// add takes a call, a return or another event of br.
func (t *treeBuilder) add(br *branch, e *stream.Event) error {
	b := t.lines[:0]
	if br == t.current {
		b = t.out.B
	}
	switch {
	case e.Type == stream.TypeStretch:
		b = t.addStretch(b, br, e)
	case e.Type == report.TypeCall && t.plain:
		b = t.enterPlain(b, br, e)
	case e.Type == report.TypeCall:
		b = t.enter(b, br, e)
	case e.Type == report.TypeReturn && t.plain:
		b = t.leavePlain(b, br, e)
	case e.Type == report.TypeReturn:
		b = t.leave(b, br, e)
	default:
		b = t.addEvent(b, br, e)
	}
	if !br.listed {
		br.listed, t.holding = true, append(t.holding, br)
	}
	var err error
	if br == t.current {
		t.out.B = b
		err = t.out.Spill()
	} else if t.lines = b; len(b) > 0 {
		err = t.emit(br, b)
	}
	if err != nil {
		return err
	}
	if t.fold && t.nodes.used > t.unfreed+foldMemory {
		return t.makeRoom()
	}
	return nil
}

// makeRoom writes what the branches hold, apart from the calls that may still turn out to be leaves.
func (t *treeBuilder) makeRoom() error {
	holding := t.holding[:0]
	for _, br := range t.holding {
		var leaf *node
		if last := len(br.held) - 1; last >= 0 && len(br.held[last].children) == 0 {
			leaf, br.held = br.held[last], br.held[:last]
		}
		if err := t.flush(br); err != nil {
			return err
		}
		if br.listed = leaf != nil; br.listed {
			br.held, holding = append(br.held, leaf), append(holding, br)
		}
	}
	t.holding, t.unfreed = holding, t.nodes.used
	return nil
}

func (t *treeBuilder) enter(b []byte, br *branch, e *stream.Event) []byte {
	b = t.appendOpenings(b, br, e.Selected.Outer)
	if !t.fold {
		b = t.appendHeld(b, br)
	}
	n := t.nodes.get(callNode)
	n.fn, n.first, n.args = e.Selected.Func, t.time(e), setFields(n.args, e.Args())
	t.nodes.charge(n, n.args)
	br.held = append(br.held, n)
	return b
}

func (t *treeBuilder) leave(b []byte, br *branch, e *stream.Event) []byte {
	c := e.Selected
	b = t.appendOpenings(b, br, c)
	if last := len(br.held) - 1; last >= 0 {
		n := br.held[last]
		br.held = br.held[:last]
		t.setEnd(n, e)
		n.children = t.nodes.foldCycle(n.children)
		return t.place(b, br, n)
	}
	b = t.appendHeld(b, br)
	br.written--
	n := t.nodes.get(callNode)
	n.fn = c.Func
	t.setEnd(n, e)
	b = t.appendLine(b, n, closingLine, br.written)
	t.nodes.put(n)
	return b
}

func (t *treeBuilder) setEnd(n *node, e *stream.Event) {
	c := e.Selected
	n.end, n.timed, n.last, n.results = c.End, c.Timed, t.time(e), setFields(n.results, e.Results())
	if c.Timed {
		n.total, n.longest, n.offCPU = c.Dur, c.Dur, c.OffCPU
	}
	t.nodes.charge(n, n.results)
}

// addEvent takes an event that is neither a call nor a return.
func (t *treeBuilder) addEvent(b []byte, br *branch, e *stream.Event) []byte {
	b = t.appendOpenings(b, br, e.Selected)
	level := 0
	if e.Selected != nil {
		level = e.Selected.Level - br.base + 1
	}
	if e.Name == report.CrashEvent {
		return t.appendCrash(t.appendHeld(b, br), e, level)
	}
	n := t.nodes.get(eventNode)
	n.event, n.first, n.args = e.Name, t.time(e), setFields(n.args, e.Args())
	if e.Plain() {
		n.fn = e.Func
	}
	t.nodes.charge(n, n.args)
	if t.fold && level == br.written+len(br.held) {
		return t.place(b, br, n)
	}
	// Without a call around it, an event can come to a branch whose calls are on another stack.
	b = t.appendNode(t.appendHeld(b, br), n, level)
	t.nodes.put(n)
	return b
}

// place puts a finished node inside the innermost open call.
func (t *treeBuilder) place(b []byte, br *branch, n *node) []byte {
	switch {
	case !t.fold:
		b = t.appendNode(b, n, br.written)
		t.nodes.put(n)
	case len(br.held) > 0:
		parent := br.held[len(br.held)-1]
		parent.children = t.nodes.appendFolding(parent.children, n)
	default:
		br.finished = t.nodes.appendFolding(br.finished, n)
	}
	return b
}

// appendHeld appends all that br holds. The calls that are open can then no longer be folded.
func (t *treeBuilder) appendHeld(b []byte, br *branch) []byte {
	if br.last.held {
		b = t.appendLastOpening(b, br)
	}
	if len(br.finished) > 0 {
		b, br.finished = t.appendFinished(b, br.finished, br.written), nil
	}
	for _, n := range br.held {
		b = t.appendLine(b, n, openingLine, br.written)
		br.written++
		b, n.children = t.appendFinished(b, n.children, br.written), n.children[:0]
		t.nodes.put(n)
	}
	br.held = br.held[:0]
	return b
}

func (t *treeBuilder) appendFinished(b []byte, nodes []*node, level int) []byte {
	for _, n := range t.nodes.foldCycle(nodes) {
		b = t.appendNode(b, n, level)
		t.nodes.put(n)
	}
	return b
}

// appendOpenings appends an opening line for c, which may be nil, and for each call around it that br
// does not know, because it had no call event.
func (t *treeBuilder) appendOpenings(b []byte, br *branch, c *stream.Call) []byte {
	if c == nil || c.Level-br.base < br.written+len(br.held) {
		return b
	}
	b = t.appendOpenings(t.appendHeld(b, br), br, c.Outer)
	form := headlessLine
	if c.Inherited {
		form = inheritedLine
	}
	br.written++
	return t.appendLine(b, &node{figures: figures{fn: c.Func}}, form, br.written-1)
}

func (t *treeBuilder) flush(br *branch) error {
	if t.lines = t.appendHeld(t.lines[:0], br); len(t.lines) == 0 {
		return nil
	}
	return t.emit(br, t.lines)
}

// flushAll writes what any branch holds.
func (t *treeBuilder) flushAll() error {
	for _, br := range t.holding {
		br.listed = false
		if err := t.flush(br); err != nil {
			return err
		}
	}
	t.holding, t.unfreed = t.holding[:0], 0
	return nil
}
