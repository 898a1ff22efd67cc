package report_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/report"
)

// trueCall is what the simulated program knows of one of its calls.
type trueCall struct {
	name             string
	below, ret       uint64
	start, end       uint64 // end is 0 if no sample shows it
	depth, links     int
	callers          string
	how              report.End
	stack            string
	hijacked, jumped bool
}

// machine runs random calls on one thread, with the kernel's uretprobes.
type machine struct {
	*tape
	rand  *rand.Rand
	calls map[uint64]*trueCall // by start
	stack []*trueCall
	// pending is the kernel's list, and slots holds the slots with a trampoline in them.
	pending []*trueCall
	slots   map[uint64]bool
	dropped uint64
}

func (m *machine) call(name string, below, ret uint64, isTail bool) {
	c := &trueCall{name: name, below: below, ret: ret, how: report.EndOpen, depth: len(m.stack)}
	m.slots[below] = m.slots[below] && isTail
	if m.slots[below] {
		ret = trampoline
	}
	m.enter(c.name, below, ret)
	c.start, c.stack = m.Time, c.name
	if len(m.stack) > 0 {
		top := m.stack[len(m.stack)-1]
		if c.callers = " " + top.stack; isTail {
			c.callers, c.links = top.callers, top.links+1
		}
		c.stack += c.callers
	}
	m.calls[c.start], m.stack = c, append(m.stack, c)
	switch {
	case c.name[0] != 'u':
	case len(m.pending) == 64:
		c.how = report.EndUnseen
		m.dropped++
	default:
		m.pending = append(slices.DeleteFunc(m.pending, func(p *trueCall) bool {
			return p.below > below || p.below == below && !m.slots[below]
		}), c)
		c.hijacked, m.slots[below] = true, true
	}
}

// popFrame takes the innermost call off the stack, with those that have jumped to it. The innermost comes first.
func (m *machine) popFrame() []*trueCall {
	first := len(m.stack) - 1 - m.stack[len(m.stack)-1].links
	chain := slices.Clone(m.stack[first:])
	m.stack = m.stack[:first]
	slices.Reverse(chain)
	return chain
}

func (m *machine) ret() {
	chain := m.popFrame()
	for i, c := range chain {
		switch {
		case c.hijacked:
			m.hit(siteUretprobe, c.name, c.below, c.ret, 0)
			m.pending = m.pending[:slices.Index(m.pending, c)]
		case i == 0 && c.name[0] == 'i':
			m.leave(c.name, c.below)
		}
		if c.how == report.EndOpen {
			if c.how, c.end = report.EndTail, m.Time; i == 0 {
				c.how = report.EndReturn
			}
		}
	}
}

// jump makes a tail call, to a traced function or to other code that returns at once.
func (m *machine) jump() {
	c, name := m.stack[len(m.stack)-1], m.anyName()
	// The ends of calls that the kernel has no room for are tested without chains.
	if c.links == 10 || len(m.pending) > 60 || c.how == report.EndUnseen {
		return
	}
	if c.jumped = true; c.name[0] == 'i' && c.ret != outside && !m.slots[c.below] && m.rand.IntN(3) == 0 {
		m.hit(siteIndirect, c.name, c.below, 0, outside)
		chain := m.popFrame()
		m.hit(siteResume, m.stack[len(m.stack)-1].name, c.below-8, 0, 0)
		for _, c := range chain {
			c.how, c.end = report.EndTail, m.Time
		}
		return
	}
	if c.name[0] == 'i' {
		m.hit(siteIndirect, c.name, c.below, 0, entryOf(name))
	}
	m.call(name, c.below, c.ret, true)
}

// unwind removes some frames. The function that goes on may have a site there.
func (m *machine) unwind() {
	var gone []*trueCall
	for n := 1 + m.rand.IntN(5); n > 0 && len(m.stack) > 0; n-- {
		gone = append(gone, m.popFrame()...)
	}
	var at uint64
	if len(m.stack) > 0 && m.rand.IntN(2) == 0 {
		m.hit(siteLanding, m.stack[len(m.stack)-1].name, gone[len(gone)-1].below-8, 0, 0)
		at = m.Time
	}
	for _, c := range gone {
		if c.how == report.EndOpen {
			c.how, c.end = report.EndUnwound, at
		}
	}
	m.callFromTop()
}

func (m *machine) anyName() string { return funcNames[m.rand.IntN(6)] }

// callFromTop makes a call from the innermost function, each of which has a frame of one size.
func (m *machine) callFromTop() {
	if len(m.stack) == 0 {
		m.call(m.anyName(), 8, outside, false)
		return
	}
	top := m.stack[len(m.stack)-1]
	m.call(m.anyName(), top.below+16*uint64(1+funcIndex(top.name)), in(top.name), false)
}

func (m *machine) step(growth int) {
	switch n := m.rand.IntN(100); {
	case len(m.stack) == 0 || n < growth:
		m.callFromTop()
	case n < growth+10:
		m.jump()
	case n < growth+12:
		m.unwind()
	default:
		m.ret()
	}
}

func newMachine(t testing.TB, seed uint64) *machine {
	return &machine{tape: newTape(t), rand: rand.New(rand.NewPCG(seed, 1)), calls: map[uint64]*trueCall{}, slots: map[uint64]bool{}}
}

// stackNames returns the traced functions on a call's stack.
func stackNames(c *report.Call) string {
	var names []string
	for s := c.Stack; s != nil; s = s.Caller {
		if name := s.Loc.Symbol().Func; name != "" {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func TestRandomPrograms(t *testing.T) {
	var dropped uint64
	for seed := range uint64(60) {
		m := newMachine(t, seed)
		for i := range 2000 {
			m.step([]int{70, 45, 30, 30}[i/500])
		}
		noStacks := seed%2 == 0
		r, ends := m.open(report.Options{NoStacks: noStacks}), 0
		m.must(each(t, r, func(e *report.Event) {
			if e.Type != report.TypeReturn {
				return
			}
			ends++
			c, want := e.Call, m.calls[e.Call.Start]
			if c.Headless || c.Func.Name != want.name || c.End != want.how || c.Depth != want.depth ||
				c.Timed != (want.end != 0) || c.Timed && e.Time != want.end {
				t.Fatalf("seed %d: at %d, %s %+v, want %+v", seed, e.Time, c.Func.Name, c, want)
			}
			if got := stackNames(c); noStacks != (c.Stack == nil) || !noStacks && got != want.stack {
				t.Fatalf("seed %d: the stack is %q, want %q", seed, got, want.stack)
			}
		}))
		if ends != len(m.calls) || r.Dropped() != m.dropped {
			t.Fatalf("seed %d: %d calls ended, %d of them dropped; want %d and %d", seed, ends, r.Dropped(), len(m.calls), m.dropped)
		}
		dropped += m.dropped
	}
	if dropped == 0 {
		t.Error("no program went deeper than the kernel's limit")
	}
}

// A file is read many records ahead, and a pipe one record at a time. No consumer may notice.
func TestReadingAheadChangesNothing(t *testing.T) {
	describe := func(in io.Reader) (lines []string) {
		r, err := report.NewReader(in, report.Options{})
		if err == nil {
			err = errors.Join(each(t, r, func(e *report.Event) {
				line := fmt.Sprint(e.Type, e.Time, e.TID, e.Comm, e.Name, e.Addr, e.ReturnAddr, e.Args(), r.Samples(), r.Lost(), r.Dropped())
				if c := e.Call; c != nil {
					line += fmt.Sprint(c.Depth, c.Track, c.End, c.Dur, c.Self, stackNames(c))
				}
				lines = append(lines, line)
			}), r.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
		return lines
	}
	for seed := range uint64(10) {
		m := newMachine(t, seed)
		for i := range 2000 {
			switch m.step(45); m.rand.IntN(300) {
			case 0:
				m.must(m.w.WriteComm(m.next(), perfdata.Comm{PID: m.PID, TID: m.TID, Name: fmt.Sprint("name", i)}))
			case 1:
				m.spawn(uint32(100+i), uint32(100+i))
			case 2:
				m.lost(3)
			case 3, 4, 5:
				m.hit(sitePoint, "i0", 1<<20, 0, 0)
			}
		}
		data := m.bytes()
		file, pipe := describe(bytes.NewReader(data)), describe(bytes.NewBuffer(data))
		if len(file) < 2000 || len(file) != len(pipe) {
			t.Fatalf("seed %d: %d events from a file, %d from a pipe", seed, len(file), len(pipe))
		}
		for i := range file {
			if file[i] != pipe[i] {
				t.Fatalf("seed %d, event %d:\nfile: %s\npipe: %s", seed, i, file[i], pipe[i])
			}
		}
	}
}

// A ring that is full stays so for a while, and tells of it at its next sample.
func TestLossesMakeNothingFalse(t *testing.T) {
	timed := 0
	for seed := range uint64(60) {
		m := newMachine(t, seed)
		var full, owed [2]bool
		for range 2000 {
			switch m.rand.IntN(60) {
			case 0, 1:
				m.CPU ^= 1
			case 2:
				full[m.CPU] = true
			case 3, 4, 5, 6:
				full = [2]bool{}
			}
			if m.dropping = full[m.CPU]; !m.dropping && owed[m.CPU] {
				m.lost(1)
			}
			owed[m.CPU] = m.dropping
			m.step(42)
		}
		for m.CPU = range uint32(2) {
			m.lost(1)
		}
		m.must(each(t, m.open(report.Options{}), func(e *report.Event) {
			if e.Type != report.TypeReturn || e.Call.Headless {
				return
			}
			c, want := e.Call, m.calls[e.Call.Start]
			if c.Timed {
				timed++
			}
			vague := c.End == report.EndUnseen || c.End == report.EndTail && want.jumped && !c.Timed
			if !vague && c.End != want.how || c.Timed && e.Time != want.end || !strings.HasPrefix(want.stack, stackNames(c)) {
				t.Fatalf("seed %d: at %d, %q %+v, want %+v", seed, e.Time, stackNames(c), c, want)
			}
		}))
	}
	if timed < 10000 {
		t.Errorf("only %d calls kept their durations", timed)
	}
}

// A threaded interpreter never returns from one operation before the next.
func TestEndlessChain(t *testing.T) {
	p, random := newTape(t), rand.New(rand.NewPCG(1, 3))
	const operations = 5000
	name, self := "i0", map[string]uint64{}
	for n := range operations {
		p.enter(name, 100, outside)
		next := funcNames[3+random.IntN(2)]
		if n > operations/2 && random.IntN(10) == 0 {
			next = "i2" // it is first met far down the chain
		}
		if self[name] += 2 * tick; n == operations-1 {
			p.leave(name, 100)
			self[name] -= tick
		} else {
			p.hit(siteIndirect, name, 100, 0, entryOf(next))
		}
		name = next
	}
	got, deepest, outermost := map[string]uint64{}, 0, map[string]*report.Call{}
	p.must(each(t, p.open(report.Options{}), func(e *report.Event) {
		c := e.Call
		if e.Type == report.TypeCall {
			if deepest = max(deepest, c.Depth); outermost[c.Func.Name] == nil {
				outermost[c.Func.Name] = c
			}
			return
		}
		if got[c.Func.Name] += c.Self; c.Timed == c.Folded || c.Timed && e.Time != p.Time || outermost[c.Func.Name] == c && !c.Timed {
			t.Fatalf("at %d: %+v", e.Time, c)
		}
	}))
	if deepest > 20 || !maps.Equal(got, self) {
		t.Errorf("the depth is %d, and the self times are %v, want %v", deepest, got, self)
	}
}

func TestMemoryIsFlat(t *testing.T) {
	p := newTape(t)
	const processes = 20000
	for pid := range uint32(processes) {
		p.PID, p.TID = 10, 10
		p.spawn(100+pid, 100+pid)
		p.PID, p.TID = 100+pid, 100+pid
		p.exec()
		p.enter("i0", 100, outside)
		p.exit()
		p.must(p.w.FinishRound())
	}
	var heap []uint64
	calls := 0
	p.must(each(t, p.open(report.Options{}), func(e *report.Event) {
		if e.Type != report.TypeCall {
			return
		}
		if calls++; calls == processes/2 || calls == processes {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heap = append(heap, stats.HeapAlloc)
		}
	}))
	if len(heap) != 2 || heap[1] > heap[0]+(4<<20) {
		t.Errorf("the heap grows with the processes that have ended: %v", heap)
	}
}

// exercise uses all that a recording offers. Damage may give an error, but nothing worse.
func exercise(t testing.TB, data []byte) {
	r, err := report.NewReader(bytes.NewReader(data), report.Options{Symfs: "/nowhere"})
	if err != nil {
		return
	}
	defer func() { _ = r.Close() }()
	_ = each(t, r, func(e *report.Event) {
		for _, v := range slices.Concat(e.Args(), e.Results()) {
			v.AppendText(nil)
		}
		for s := e.Stack; s != nil; s = s.Caller {
			if len(s.Loc.Frames()) == 0 {
				t.Fatal("a location has no frame")
			}
		}
	})
}

// Samples in any order at all must still nest.
func TestNonsenseNests(t *testing.T) {
	for seed := range uint64(300) {
		p, random := newTape(t), rand.New(rand.NewPCG(seed, 2))
		pick := func(of ...uint64) uint64 { return of[random.IntN(len(of))] }
		for range 300 {
			if random.IntN(4) == 0 {
				p.PID, p.TID, p.CPU = uint32(pick(10, 10, 11)), uint32(pick(10, 11, 12)), uint32(pick(0, 1))
				p.g, p.top = pick(0, 1, 2), pick(0xc000_1000, 0xc000_8000)
			}
			switch name := funcNames[random.IntN(len(funcNames))]; random.IntN(40) {
			case 0:
				p.spawn(uint32(pick(10, 11)), uint32(pick(10, 11, 12)))
			case 1:
				p.exit()
			case 2:
				p.exec()
			case 3:
				p.lost(1)
			default:
				below := pick(0, 1<<16, 1<<30) + 16*uint64(random.IntN(6))
				p.hit(random.IntN(2)*random.IntN(sitesPerFunc), name, below, pick(0, outside, trampoline, in(name)), pick(0, outside))
			}
		}
		exercise(t, p.bytes())
	}
}

func FuzzReader(f *testing.F) {
	m := newMachine(f, 1)
	for range 20 {
		m.step(50)
	}
	m.spawn(11, 11)
	m.lost(3)
	m.exit()
	f.Add(m.bytes())
	for _, name := range []string{"tasks", "demo-packed"} {
		data, err := os.ReadFile("../testdata/recordings/v2/" + name + ".data")
		m.must(err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) { exercise(t, data) })
}
