package output

import (
	"cmp"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

// The tests make up runs of the functions in testdata/packed/frames.S. They give the hits to
// an Output as the engine would, and keep the events that a reader must then report.

type function struct {
	name   string
	size   uint64 // of its frame
	traced bool
}

var functions = []function{{"root", 16, false}, {"glue", 48, false}, {"alpha", 16, true}, {"beta", 32, true}, {"gamma", 96, true}}

const (
	root, glue, alpha, beta, gamma = 0, 1, 2, 3, 4

	loadAt     = 0x5500_0000_0000
	firstSite  = 7
	stackBytes = 8 << 10
	firstPID   = 4_000_000
)

// Each traced function has these sites, in this order.
const (
	siteEntry = iota
	siteRet
	siteTail
	sitesPerFunc
)

var siteOffsets = [sitesPerFunc]uint64{0, 40, 41}

// run is a made-up run and its recording.
type run struct {
	t    testing.TB
	r    *rand.Rand
	opts Options
	path string
	sink *sink.Sink
	out  *Output

	start   uint64 // the run-time address of the first function
	now     uint64
	threads []*thread
	lastID  int
	hits    uint64
	want    []event
	jumps   []event // the hits that make no event
	waits   bool    // threads now and then wait for the recorder
}

type thread struct {
	pid, tid int
	out      *Thread
	ring     []packed.Hit
	top      uint64
	stack    []byte
	frames   []frame
	waited   uint64 // in all
	untold   uint64
}

type frame struct {
	fn                          int
	pos, ret                    uint64
	start, inside, waitedBefore uint64
	inherited                   bool
	jumpers                     []frame // the calls that have given it their frame, the outermost first
}

// event is what the tests compare of a report.Event.
type event struct {
	time              uint64
	tid, depth        int
	what              string // "call", or how the call ended
	name, values      string
	stack             string
	dur, self, waited uint64
	timed             bool
}

// newRun starts a process with one thread, which is in root.
func newRun(t testing.TB, seed uint64, o Options, so sink.Options) *run {
	if so.Warn = func(text string) { t.Error(text) }; so.Output == "" {
		so.Output = filepath.Join(t.TempDir(), "perf.data")
	}
	p := &run{t: t, r: rand.New(rand.NewPCG(seed, 0)), opts: o, path: so.Output, now: 1e9, lastID: firstPID, waits: true}
	p.sink = sink.New(so, new(cleanup.Stack))
	p.sink.Note(probetab.Note{Session: &probetab.Session{
		Engine: probetab.EnginePatch, Partial: so.KeepLast > 0, NoStacks: !p.hasStacks(),
	}})
	p.out = New(p.sink, o)
	table, code := p.load(testenv.Build(t, "gcc", "packed/frames.S", append([]string{"-shared", "-nostdlib"}, p.flags()...)...))
	p.out.AddTable(table)
	check(t, p.sink.Create())
	p.out.Comm(p.tick(), firstPID, firstPID, "app", true)
	p.out.Mapped(p.now, firstPID, firstPID, code)
	p.addThread(firstPID, firstPID)
	return p
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *run) hasStacks() bool {
	return p.opts.AutoStack || p.opts.Stack.Chain || p.opts.Stack.Bytes > 0
}

func (p *run) flags() []string {
	if p.opts.Stack.Chain {
		return []string{"-DFRAME_POINTERS"}
	}
	return nil
}

// load returns the table of the fixture, and the mapping of its code.
func (p *run) load(path string) (*probetab.Table, procfs.Mapping) {
	f, err := objfile.Open(path)
	check(p.t, err)
	defer func() { _ = f.Close() }()
	info, err := os.Stat(path)
	check(p.t, err)
	text := f.Segments()[slices.IndexFunc(f.Segments(), func(s elf.ProgHeader) bool { return s.Flags&elf.PF_X != 0 })]
	p.start = loadAt + text.Vaddr

	table := &probetab.Table{Object: selection.Identify(f), FirstSite: firstSite}
	for i, fn := range functions[alpha:] {
		start := addr.Virt(p.address(alpha+i) - loadAt)
		table.Funcs = append(table.Funcs, probetab.Func{Symbol: fn.name, Ranges: []addr.Range{{Start: start, End: start + 64}}, Returns: probetab.ReturnsInsn})
		for kind, exit := range [sitesPerFunc]probetab.Exit{"", probetab.ExitRet, probetab.ExitIndirect} {
			s := probetab.Site{Addr: start + addr.Virt(siteOffsets[kind]), Func: i, Entry: kind == siteEntry, Exit: exit}
			for n := range p.words(alpha+i, kind) {
				if s.Values == nil {
					s.Values = new(value.Layout)
				}
				s.Values.Nodes = append(s.Values.Nodes, value.Node{Name: string(rune('a' + n)), Form: value.FormUint, Bits: []value.Bits{{Fetch: n, Width: 64}}})
				s.Spans, s.DataSize = append(s.Spans, probetab.Span{Offset: 8 * n, Size: 8}), 8*n+8
			}
			table.Sites = append(table.Sites, s)
		}
	}
	return table, procfs.Mapping{
		Start: p.start, End: p.start + 4096, Offset: text.Off, Path: path, File: procfs.FileID{Inode: info.Sys().(*syscall.Stat_t).Ino},
	}
}

// words returns how many values a site has.
func (p *run) words(fn, kind int) int {
	if !p.opts.Values {
		return 0
	}
	return [sitesPerFunc]int{siteEntry: fn, siteRet: 1}[kind]
}

func (p *run) address(fn int) uint64 { return p.start + 64*uint64(fn) }

func (p *run) tick() uint64 {
	p.now += 1 + p.r.Uint64N(200)
	return p.now
}

func (p *run) addThread(pid, tid int) *thread {
	t := &thread{pid: pid, tid: tid, out: p.out.Thread(pid, tid), top: 0x7f00_0000_0000 + uint64(tid-firstPID)<<24, stack: make([]byte, stackBytes)}
	t.frames, p.threads = []frame{{fn: root, pos: t.top - 8}}, append(p.threads, t)
	return t
}

// from returns the stack from an address upwards.
func (t *thread) from(address uint64) []byte { return t.stack[stackBytes-(t.top-address):] }

func (t *thread) innermost() *frame { return &t.frames[len(t.frames)-1] }

// depth returns how many traced calls are around the innermost one.
func (t *thread) depth() (depth int) {
	for _, f := range t.frames {
		if functions[f.fn].traced {
			depth += 1 + len(f.jumpers)
		}
	}
	return depth - 1
}

// call makes the thread's innermost function call another.
func (p *run) call(t *thread, fn int) {
	outer := t.innermost()
	p.enter(t, frame{fn: fn, pos: outer.pos - 16 - functions[outer.fn].size, ret: p.address(outer.fn) + 18 + 2*p.r.Uint64N(2)})
}

func (p *run) enter(t *thread, f frame) {
	outer := *t.innermost()
	le.PutUint64(t.from(f.pos), f.ret)
	le.PutUint64(t.from(f.pos-8), outer.pos-8)
	if t.frames = append(t.frames, f); !functions[f.fn].traced {
		return
	}
	h, e := p.hit(t, siteEntry)
	h.Entry, h.Word, h.BP = true, f.ret, outer.pos-8
	t.innermost().start, t.innermost().waitedBefore = p.now, t.waited
	if p.opts.Stack.Bytes > 0 || p.opts.AutoStack && !functions[outer.fn].traced {
		h.Stack = slices.Clone(t.from(f.pos))
	}
	for i := len(t.frames) - 1; i > 0 && p.hasStacks(); i-- {
		e.stack += fmt.Sprintf(" %s+%d", functions[t.frames[i-1].fn].name, t.frames[i].ret-p.address(t.frames[i-1].fn))
		if p.opts.Stack.Chain && i < len(t.frames)-1 {
			h.Chain = append(h.Chain, t.frames[i].ret)
		}
	}
	e.what = "call"
}

// hit adds a hit of the innermost function and its event, for the caller to complete.
func (p *run) hit(t *thread, kind int) (*packed.Hit, *event) {
	f := t.innermost()
	h := packed.Hit{
		Site: uint32(firstSite + (f.fn-alpha)*sitesPerFunc + kind), Time: p.tick(), IP: p.address(f.fn) + siteOffsets[kind], SP: f.pos, Waited: t.untold,
	}
	var values []string
	for range p.words(f.fn, kind) {
		n := p.r.Uint64() >> p.r.IntN(64)
		h.Data, values = le.AppendUint64(h.Data, n), append(values, fmt.Sprint(n))
	}
	t.ring, t.untold, p.hits = append(t.ring, h), 0, p.hits+1
	p.want = append(p.want, event{time: p.now, tid: t.tid, depth: t.depth(), name: functions[f.fn].name, values: strings.Join(values, " ")})
	return &t.ring[len(t.ring)-1], &p.want[len(p.want)-1]
}

// leave makes the innermost call return, and with it those that have jumped to it.
func (p *run) leave(t *thread) {
	f := *t.innermost()
	end := func(e *event, what string) {
		e.what, e.waited = what, t.waited-f.waitedBefore
		if e.timed = !f.inherited; e.timed {
			e.dur = p.now - f.start - e.waited
			e.self, f.inside = e.dur-f.inside, e.dur
		}
	}
	if functions[f.fn].traced {
		_, e := p.hit(t, siteRet)
		end(e, "return")
	}
	for _, jumper := range slices.Backward(f.jumpers) {
		jumper.inside += f.inside
		f = jumper
		p.want = append(p.want, event{time: p.now, tid: t.tid, depth: p.want[len(p.want)-1].depth - 1, name: functions[f.fn].name})
		end(&p.want[len(p.want)-1], "tail")
	}
	t.frames = t.frames[:len(t.frames)-1]
	t.innermost().inside += f.inside
}

// jump makes the innermost call go on in a traced function.
func (p *run) jump(t *thread, fn int) {
	f := *t.innermost()
	h, e := p.hit(t, siteTail)
	h.Word = p.address(fn)
	p.jumps, p.want, t.frames = append(p.jumps, *e), p.want[:len(p.want)-1], t.frames[:len(t.frames)-1]
	p.enter(t, frame{fn: fn, pos: f.pos, ret: f.ret, jumpers: append(slices.Clone(f.jumpers), f)})
}

// sampled returns an event for each hit.
func (p *run) sampled() []event {
	hits := slices.DeleteFunc(slices.Concat(p.want, p.jumps), func(e event) bool { return e.what == "tail" })
	slices.SortFunc(hits, func(a, b event) int { return cmp.Compare(a.time, b.time) })
	return hits
}

// wait holds a thread up until just before its next hit.
func (p *run) wait(t *thread, ns uint64) {
	p.now, t.waited, t.untold = p.now+ns, t.waited+ns, t.untold+ns
}

// spawn starts a thread, or forks.
func (p *run) spawn(parent *thread, fork bool) *thread {
	p.drain(parent)
	p.lastID++
	if !fork {
		p.out.Fork(p.tick(), parent.pid, p.lastID, parent.pid, parent.tid)
		return p.addThread(parent.pid, p.lastID)
	}
	p.out.Fork(p.tick(), p.lastID, p.lastID, parent.pid, parent.tid)
	t := p.addThread(p.lastID, p.lastID)
	t.top, t.stack, t.frames = parent.top, slices.Clone(parent.stack), slices.Clone(parent.frames)
	for i := range t.frames {
		f := &t.frames[i]
		f.inherited, f.waitedBefore, f.jumpers = true, 0, slices.Clone(f.jumpers)
		for j := range f.jumpers {
			f.jumpers[j].inherited, f.jumpers[j].waitedBefore = true, 0
		}
	}
	return t
}

// exit makes all calls of a thread return, and ends it.
func (p *run) exit(t *thread) {
	for len(t.frames) > 1 {
		p.leave(t)
	}
	p.drain(t)
	t.out.Close()
	p.out.Exit(p.tick(), t.pid, t.tid)
	p.threads = slices.DeleteFunc(p.threads, func(other *thread) bool { return other == t })
}

func (p *run) drain(t *thread) {
	for i := range t.ring {
		t.out.Add(&t.ring[i])
	}
	t.ring = t.ring[:0]
}

// round drains all threads, which go on meanwhile.
func (p *run) round() {
	began := p.now
	for _, t := range p.threads {
		p.step(t)
		p.drain(t)
	}
	p.out.FinishRound(began)
}

// dump asks for a dump in the middle of a round, and ends rounds until it has been made.
func (p *run) dump() {
	for _, t := range p.threads {
		p.drain(t)
	}
	var done atomic.Bool
	go func() {
		p.sink.Dump()
		done.Store(true)
	}()
	for ; !done.Load(); runtime.Gosched() {
		p.out.FinishRound(p.now)
	}
}

// step makes a thread call or leave a function.
func (p *run) step(t *thread) {
	const maxDepth = 12
	f, next := *t.innermost(), glue+p.r.IntN(gamma)
	calls := p.r.IntN(maxDepth) >= len(t.frames)-1
	if !p.hasStacks() {
		next = max(next, alpha)
	}
	hits := calls && functions[next].traced || !calls && functions[f.fn].traced
	if ns := 1 + p.r.Uint64N(1e6); hits && ns%50 == 0 && p.waits {
		p.wait(t, ns)
	}
	switch {
	case calls:
		p.call(t, next)
	case functions[f.fn].traced && p.r.IntN(8) == 0:
		p.jump(t, max(next, alpha))
	default:
		p.leave(t)
	}
}

// wander lets up to some threads and processes do anything.
func (p *run) wander(steps, threads int) {
	for range steps {
		switch t, n := p.threads[p.r.IntN(len(p.threads))], p.r.IntN(400); {
		case n < 2:
			p.round()
		case n < 20:
			p.drain(t)
		case n < 24+threads && len(p.threads) < threads:
			p.spawn(t, n%3 == 0)
		case n == 399 && t != p.threads[0]:
			p.exit(t)
		default:
			p.step(t)
		}
	}
}

// loop makes the first thread call alpha again and again. It keeps no events.
func (p *run) loop(calls int) {
	t, known := p.threads[0], len(p.want)
	p.call(t, alpha)
	p.leave(t)
	pair := slices.Clone(t.ring[len(t.ring)-2:])
	p.drain(t)
	for i := range 2 * (calls - 1) {
		p.now += 15
		pair[i%2].Time = p.now
		t.out.Add(&pair[i%2])
	}
	p.want, p.hits = p.want[:known], p.hits+2*uint64(calls-1)
}

// finish ends all threads, and completes the recording.
func (p *run) finish() sink.Counts {
	for len(p.threads) > 0 {
		p.exit(p.threads[len(p.threads)-1])
	}
	p.out.Close()
	check(p.t, p.sink.Close())
	counts := p.sink.Counts()
	if counts.Samples+counts.Omitted != p.hits {
		p.t.Errorf("%d hits are counted as %+v", p.hits, counts)
	}
	return counts
}
