package stub

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

var (
	kinds = []Kind{Entry, Exit, IndirectExit, Point}
	byABI = Source{ByABI: true}
)

// value is what a fetch must yield.
func (m *machine) value(a fetch.Arg) []byte {
	switch a.From {
	case fetch.FromConst:
		return wordBytes(a.Const)[:bytesOf(a)]
	case fetch.FromVector:
		return wordBytes(m.before.xmm[a.Reg][:]...)[:bytesOf(a)]
	}
	v := *m.before.reg(a.Reg)
	if len(a.Derefs) == 0 {
		return wordBytes(v)[:bytesOf(a)]
	}
	last := len(a.Derefs) - 1
	for _, offset := range a.Derefs[:last] {
		v = m.word(v + uint64(offset))
	}
	return m.peek(v+uint64(a.Derefs[last]), bytesOf(a))
}

// checkRecord checks all of a record but its time and its extra part.
func (m *machine) checkRecord(r record, d Data, args []fetch.Arg) {
	m.t.Helper()
	want := slices.Concat(wordBytes(siteNumber)[:packed.AtExtra], r[packed.AtExtra:packed.AtSP], wordBytes(m.sp()))
	switch m.kind {
	case Entry:
		want = append(want, wordBytes(m.word(m.sp()), *m.before.reg(x86.BP))...)
	case Point:
		want = append(want, wordBytes(0, *m.before.reg(x86.BP))...)
	case IndirectExit:
		want = append(want, wordBytes(*m.before.reg(x86.R12))...)
	}
	if len(want) != m.kind.HeaderSize() || !bytes.HasPrefix(r, want) || len(r) != len(want)+d.Size+r.extraSize() {
		m.t.Fatalf("a record of kind %d has %d bytes, and starts with\n%.40x, want\n%x", m.kind, len(r), r, want)
	}
	for i, arg := range args {
		got := r[len(want)+d.Spans[i].Offset:][:d.Spans[i].Size]
		if want := m.value(arg); !bytes.Equal(got, want) {
			m.t.Fatalf("kind %d: %v is\n%x, want\n%x\nwith the registers %x", m.kind, arg, got, want, m.before.regs)
		}
	}
}

// directFetches returns all that can be fetched without following a pointer.
func directFetches() []fetch.Arg {
	args := []fetch.Arg{
		{From: fetch.FromConst, Const: 0xfedc_ba98_7654_3210, Type: fetch.Word},
		{Reg: x86.SP, Derefs: []int64{200}, Type: fetch.Words(3)},
		{Reg: x86.DX, Type: fetch.Type{Kind: fetch.Signed, Size: 2}},
		fetch.Memory(x86.SP, 8), fetch.Memory(x86.SP, -redZone),
	}
	for i, r := range contextOrder {
		args = append(args, fetch.Register(r), fetch.Arg{From: fetch.FromVector, Reg: x86.Reg(i), Type: fetch.Words(1 + i%2)})
	}
	return args
}

func TestRecords(t *testing.T) {
	m := newMachine(t)
	for _, kind := range kinds {
		for _, args := range [][]fetch.Arg{nil, directFetches()} {
			for _, tsc := range []bool{true, false} {
				data := Lay(args, byABI)
				m.loadShape(Shape{Kind: kind, Data: data}, tsc)
				for flags := range uint64(2 * directionFlag) {
					if flags&^(arithmeticFlags|directionFlag) == 0 {
						m.reset()
						m.before.flags = flags
						m.checkRecord(m.run(), data, args)
					}
				}
			}
		}
	}
}

func TestTime(t *testing.T) {
	now := func() uint64 {
		var ts unix.Timespec
		must(t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts))
		return uint64(ts.Nano())
	}
	m := newMachine(t)
	for _, kind := range kinds {
		m.loadShape(Shape{Kind: kind}, false)
		if before, got, after := now(), m.run().word(packed.AtTime), now(); got < before || got > after {
			t.Errorf("kind %d: the time is %d, and not from %d to %d", kind, got, before, after)
		}
		m.loadShape(Shape{Kind: kind}, true)
		first := m.run().word(packed.AtTime)
		m.reset()
		if second := m.run().word(packed.AtTime); first>>32 == 0 || second <= first {
			t.Errorf("kind %d: the counter goes from %#x to %#x", kind, first, second)
		}
	}
}

// pointer returns an address that can be read, that cannot, or that is near the border.
func (m *machine) pointer() uint64 {
	places := []uint64{
		0, 1 << 47, 1 << 63, 0xffff_8880_0000_0000, m.Uint64(),
		remote(m, &m.aboveStack), remote(m, &m.heap), remote(m, &m.aboveHeap), remote(m, &m.heap[2000]), m.sp() + 1000,
	}
	return places[m.IntN(len(places))] + m.Uint64N(128) - 64
}

func TestPointers(t *testing.T) {
	m := newMachine(t)
	for round := range 300 {
		var args []fetch.Arg
		for range 1 + m.IntN(6) {
			arg := fetch.Arg{Reg: contextOrder[m.IntN(16)], Type: fetch.Type{Kind: fetch.Hex, Size: 1 << m.IntN(4), Count: m.Int64N(20)}}
			if len(args) > 0 && m.IntN(2) == 0 {
				arg.Reg = args[0].Reg // so that fetches are joined
			}
			for range 1 + m.IntN(3) {
				arg.Derefs = append(arg.Derefs, 8*m.Int64N(8)-16)
			}
			args = append(args, arg)
		}
		data := Lay(args, Source{ByABI: round%3 == 0})
		m.loadShape(Shape{Kind: kinds[round%4], Data: data}, true)
		for range 10 {
			m.reset()
			for _, r := range contextOrder[:15] {
				*m.before.reg(r) = m.pointer()
			}
			m.plantPointers(args)
			if m.IntN(3) == 0 {
				m.thread.StackTrusted = 0
			}
			m.checkRecord(m.run(), data, args)
		}
	}
}

// plantPointers stores a pointer wherever the fetches will find one.
func (m *machine) plantPointers(args []fetch.Arg) {
	for _, arg := range args {
		v := *m.before.reg(arg.Reg)
		for _, offset := range arg.Derefs[:len(arg.Derefs)-1] {
			if v += uint64(offset); v-remote(m, &m.heap) <= pageSize-8 || v >= m.sp()-redZone && v <= m.thread.StackTop-8 {
				m.poke(v, m.pointer())
			}
			v = m.word(v)
		}
	}
}

func TestOutcomes(t *testing.T) {
	m := newMachine(t)
	block := fetch.Arg{Reg: x86.DI, Derefs: []int64{0}, Type: fetch.Words(8)}
	outcome := fetch.Arg{Reg: x86.DI, Derefs: []int64{8}, Type: fetch.Type{Kind: fetch.Outcome, Size: 8}}
	stray := outcome
	stray.Reg = x86.SI
	data := Lay([]fetch.Arg{outcome, block, stray}, byABI)
	if data.Spans[2].Size != 0 {
		t.Error("there is an outcome of what is not read")
	}
	m.loadShape(Shape{Kind: Exit, Data: data}, true)
	heap, above := remote(m, &m.heap), remote(m, &m.aboveHeap)
	for _, c := range []struct{ pointer, start, count uint64 }{
		{m.sp() + 64, m.sp() + 64, 64}, {heap + 8, heap + 8, 64}, {heap - 24, heap, 40}, {above - 16, above - 16, 16},
		{above + 8, 0, 0}, {0, 0, 0}, {1 << 63, 0, 0},
	} {
		m.reset()
		*m.before.reg(x86.DI) = c.pointer
		got := m.run()[Exit.HeaderSize():].word(data.Spans[0].Offset)
		if got>>32 != c.count || c.count > 0 && uint32(got) != uint32(c.start) {
			t.Errorf("at %#x the outcome is %#x; want %d bytes from %#x", c.pointer, got, c.count, c.start)
		}
	}
}

func TestWithoutSystemCalls(t *testing.T) {
	m := newMachine(t)
	args := []fetch.Arg{fetch.Memory(x86.DI, 0), fetch.Memory(x86.SI, 0)}
	data := Lay(args, byABI)
	m.loadShape(Shape{Kind: Exit, Data: data}, true)
	m.thread.MayRead = 0
	*m.before.reg(x86.DI), *m.before.reg(x86.SI) = m.sp()+64, remote(m, &m.heap)
	r := m.run()[Exit.HeaderSize():]
	if onStack, onHeap := r.word(data.Spans[0].Offset), r.word(data.Spans[1].Offset); onStack != m.word(m.sp()+64) || onHeap != 0 {
		t.Errorf("it reads %#x from the stack and %#x from the heap", onStack, onHeap)
	}
}

func TestLayLeavesOut(t *testing.T) {
	args := []fetch.Arg{fetch.Memory(x86.DI, 0), fetch.Memory(x86.SP, 8), fetch.Register(x86.Flags), {Type: fetch.Type{Kind: fetch.String}}}
	d := Lay(args, Source{ByABI: true, NoPointers: true})
	if len(d.Spans) != len(args) {
		t.Fatalf("%d spans for %d fetches", len(d.Spans), len(args))
	}
	for i, span := range d.Spans {
		if (span.Size > 0) != (i == 1) || d.Size != 8 {
			t.Errorf("%v has %d of %d bytes", args[i], span.Size, d.Size)
		}
	}
}

func TestSlice(t *testing.T) {
	m := newMachine(t)
	top := remote(m, &m.aboveStack)
	nearTop := func() { *m.before.reg(x86.SP) = top - 104 }
	for _, c := range []struct {
		name string
		set  func()
		want int
	}{
		{"deep in the stack", func() {}, MaxSlice},
		{"near the top", nearTop, 104},
		{"misaligned", func() { *m.before.reg(x86.SP) = top - 100 }, 96},
		{"not sure to be readable", func() { nearTop(); m.thread.StackTrusted, m.thread.StackTop = 0, top+pageSize }, 104},
		{"below the thread's stack", func() { nearTop(); m.thread.StackLow, m.thread.StackTop = top+pageSize, top+9*pageSize }, 104},
		{"above the thread's stack", func() { nearTop(); m.thread.StackTop = top - pageSize }, 104},
		{"unknown, and no system calls", func() { m.thread.StackTrusted, m.thread.MayRead = 0, 0 }, 0},
	} {
		for _, kind := range []Kind{Entry, Point} {
			args := directFetches()[:1]
			data := Lay(args, byABI)
			m.loadShape(Shape{Kind: kind, Data: data, Slice: MaxSlice}, true)
			if c.set(); kind == Point {
				m.before.flags |= directionFlag
			}
			r := m.run()
			m.checkRecord(r, data, args)
			if want := append(wordBytes(*m.before.reg(x86.BX)), m.peek(m.sp(), c.want)...); !bytes.Equal(r.extra(), want) {
				t.Errorf("%s: the extra part has %d bytes, %.24x, want %d, %.24x", c.name, r.extraSize(), r.extra(), len(want), want)
			}
		}
	}
}

func TestSliceOnlyForUntracedCallers(t *testing.T) {
	m := newMachine(t)
	m.loadShape(Shape{Kind: Entry, Slice: 64, When: CallerUntraced}, true)
	m.callers = [2]uint64{1 | 1<<40, 1<<35 | 1<<36}
	copy(m.text[CallersAt:], slices.Concat(
		Row{Start: 0x1000, Data: remote(m, &m.callers), Length: 1}.Bytes(),
		Row{Start: 0x7000, Data: remote(m, &m.callers), Length: 100}.Bytes()))
	for caller, traced := range map[uint64]bool{
		0: false, 0xfff: false, 0x1000: true, 0x1000 + 40: false, 0x7000 + 8: false, 0x7000 + 40: true,
		0x7000 + 35: false, 0x7000 + 99: true, 0x7000 + 100: false, 1 << 63: false,
	} {
		m.reset()
		m.poke(m.sp(), caller)
		r := m.run()
		if m.checkRecord(r, Data{}, nil); (r.extraSize() == 0) != traced {
			t.Errorf("a call from %#x has an extra part of %d bytes", caller, r.extraSize())
		}
	}
}

func TestChain(t *testing.T) {
	m := newMachine(t)
	first, second, heap := remote(m, &m.stack[2*pageSize]), remote(m, &m.stack[3*pageSize]), remote(m, &m.heap)
	for _, c := range []struct {
		name     string
		bp, last uint64 // the first frame pointer, and the one in the second frame
		want     []uint64
	}{
		{"whole", first, 0, []uint64{11, 22}},
		{"on to another stack", first, heap, []uint64{11, 22, 33}},
		{"into a hole", first, remote(m, &m.aboveStack), []uint64{11, 22}},
		{"across the top", first, remote(m, &m.aboveStack) - 8, []uint64{11, 22}},
		{"into the kernel", first, 0xffff_ffff_ffff_fff8, []uint64{11, 22}},
		{"below rsp", remote(m, &m.stack), 0, nil},
		{"a circle", second, second, slices.Repeat([]uint64{22}, maxChain/8-1)},
	} {
		m.loadShape(Shape{Kind: Entry, Chain: true}, true)
		*m.before.reg(x86.BP) = c.bp
		m.poke(first, second, 11)
		m.poke(second, c.last, 22)
		m.poke(heap, 0, 33)
		r := m.run()
		if m.checkRecord(r, Data{}, nil); !bytes.Equal(r.extra(), wordBytes(c.want...)) {
			t.Errorf("%s: the chain is %x, want %x", c.name, r.extra(), c.want)
		}
	}
}

func TestTrial(t *testing.T) {
	const calls = 3
	m := newMachine(t)
	r := New(true)
	m.load(r, r.ForTrial(calls), Exit)
	m.stackUse *= 2                                 // a hook runs inside a hook
	*m.before.reg(x86.BX), m.before.flags = 0, 0x44 // as counting down leaves them
	from := m.thread.Position
	m.start()
	m.finish()
	if got, want := m.thread.Position-from, calls*(Entry.HeaderSize()+Exit.HeaderSize()); got != Position(want) {
		t.Errorf("the records have %d bytes, want %d", got, want)
	}
}

func TestSliceOnlyOutsideRecordedCalls(t *testing.T) {
	m := newMachine(t)
	m.loadShape(Shape{Kind: Entry, Slice: 64, When: CallerUnseen}, true)
	m.callers[0] = 1
	copy(m.text[CallersAt:], Row{Start: 0x1000, Data: remote(m, &m.callers), Length: 1}.Bytes())
	outer := m.sp() + 512
	for i, c := range []struct {
		sp        uint64
		overwrite bool // the outer call's return address
		sliced    bool
	}{{outer, false, true}, {outer - 16, false, false}, {outer - 400, false, false}, {outer, false, true}, {outer - 16, true, true}, {outer - 32, false, false}} {
		if c.overwrite {
			m.poke(outer, 5)
		}
		*m.before.reg(x86.SP) = c.sp
		m.poke(c.sp, 0x1000)
		copy(m.chunks[:], unwritten)
		if sliced := m.run().extraSize() > 0; sliced != c.sliced {
			t.Errorf("call %d: sliced is %v", i, sliced)
		}
	}
}

func TestGlobalsAndConstantAddresses(t *testing.T) {
	m := newMachine(t)
	const site = 0x1000
	heap := remote(m, &m.heap)
	args := []fetch.Arg{fetch.Register(x86.IP), fetch.Memory(x86.IP, 16), {From: fetch.FromConst, Const: heap + 40, Derefs: []int64{0}, Type: fetch.Word}}
	data := Lay(args, Source{Site: site})
	m.loadShape(Shape{Kind: Exit, Data: data}, true)
	copy(m.text[:], wordBytes(heap-site)) // the bias
	r := m.run()[Exit.HeaderSize():]
	for i, want := range []uint64{heap, m.word(heap + 16), m.word(heap + 40)} {
		if got := r.word(data.Spans[i].Offset); got != want {
			t.Errorf("%v is %#x, want %#x", args[i], got, want)
		}
	}
}

func TestShapesShareRoutines(t *testing.T) {
	r, seen := New(true), map[int]bool{}
	data := func(arg fetch.Arg) Data { return Lay([]fetch.Arg{arg}, byABI) }
	for _, s := range []Shape{
		{Kind: Exit}, {Kind: Entry}, {Kind: Entry, Chain: true}, {Kind: Entry, Slice: 64}, {Kind: Entry, Slice: 64, When: CallerUntraced},
		{Data: data(fetch.Register(x86.AX))}, {Data: data(fetch.Arg{From: fetch.FromVector, Type: fetch.Word})},
		{Data: data(fetch.Memory(x86.AX, 0))}, {Data: data(fetch.Memory(x86.AX, 8))},
	} {
		offset := r.For(s)
		if seen[offset] || r.For(s) != offset {
			t.Errorf("%+v has another shape's routine, or two of its own", s)
		}
		seen[offset] = true
	}
}
