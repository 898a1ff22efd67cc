package stub

import (
	"bytes"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

var kinds = []Kind{Entry, Exit, IndirectExit}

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
				data := Lay(args, true)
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
		data := Lay(args, true)
		m.loadShape(Shape{Kind: kinds[round%3], Data: data}, true)
		for range 10 {
			m.reset()
			for _, r := range contextOrder[:15] {
				*m.before.reg(r) = m.pointer()
			}
			m.plantPointers(args)
			if m.IntN(3) == 0 {
				m.control.ReadableTop = 0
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
			if v += uint64(offset); v-remote(m, &m.heap) <= pageSize-8 || v >= m.sp()-redZone && v <= m.control.StackTop-8 {
				m.poke(v, m.pointer())
			}
			v = m.word(v)
		}
	}
}

func TestWithoutSystemCalls(t *testing.T) {
	m := newMachine(t)
	args := []fetch.Arg{fetch.Memory(x86.DI, 0), fetch.Memory(x86.SI, 0)}
	data := Lay(args, true)
	m.loadShape(Shape{Kind: Exit, Data: data}, true)
	m.control.TID = 0
	*m.before.reg(x86.DI), *m.before.reg(x86.SI) = m.sp()+64, remote(m, &m.heap)
	r := m.run()[Exit.HeaderSize():]
	if onStack, onHeap := r.word(data.Spans[0].Offset), r.word(data.Spans[1].Offset); onStack != m.word(m.sp()+64) || onHeap != 0 {
		t.Errorf("it reads %#x from the stack and %#x from the heap", onStack, onHeap)
	}
}

func TestLayLeavesOut(t *testing.T) {
	args := []fetch.Arg{fetch.Memory(x86.DI, 0), fetch.Memory(x86.SP, 8), fetch.Register(x86.IP), {Type: fetch.Type{Kind: fetch.String}}}
	d := Lay(args, false)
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
		{"not sure to be readable", func() { nearTop(); m.control.ReadableTop, m.control.StackTop = 0, top+pageSize }, 104},
		{"below the thread's stack", func() { nearTop(); m.control.StackLow, m.control.StackTop = top+pageSize, top+9*pageSize }, 104},
		{"above the thread's stack", func() { nearTop(); m.control.StackTop, m.control.ReadableTop = top-pageSize, top-pageSize }, 104},
		{"unknown, and no system calls", func() { m.control.ReadableTop, m.control.TID = 0, 0 }, 0},
	} {
		args := directFetches()[:1]
		data := Lay(args, true)
		m.loadShape(Shape{Kind: Entry, Data: data, Slice: MaxSlice, AlwaysSlice: true}, true)
		c.set()
		r := m.run()
		m.checkRecord(r, data, args)
		if want := append(wordBytes(*m.before.reg(x86.BX)), m.peek(m.sp(), c.want)...); !bytes.Equal(r.extra(), want) {
			t.Errorf("%s: the extra part has %d bytes, %.24x, want %d, %.24x", c.name, r.extraSize(), r.extra(), len(want), want)
		}
	}
}

func TestSliceOnlyForUntracedCallers(t *testing.T) {
	m := newMachine(t)
	m.loadShape(Shape{Kind: Entry, Slice: 64}, true)
	m.callers = [2]uint64{1 | 1<<40, 1<<35 | 1<<36}
	copy(m.text[:], slices.Concat(
		Callers{Start: 0x1000, Bitmap: remote(m, &m.callers), Length: 1}.Bytes(),
		Callers{Start: 0x7000, Bitmap: remote(m, &m.callers), Length: 100}.Bytes()))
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

func TestEndOfRing(t *testing.T) {
	m := newMachine(t)
	args := directFetches()
	data := Lay(args, true)
	m.loadShape(Shape{Kind: Entry, Data: data}, true)
	m.control.Head = 5*ringSize - 8
	m.control.Limit = m.control.Head + uint64(Entry.HeaderSize()+data.Size) // just enough
	m.checkRecord(m.run(), data, args)
}

// A handler that runs traced code comes after each instruction in turn.
func TestSignalInRoutine(t *testing.T) {
	m := newMachine(t)
	args := []fetch.Arg{fetch.Register(x86.AX), fetch.Register(x86.SI), fetch.Memory(x86.DI, 0)}
	for _, c := range []struct {
		shape Shape
		args  []fetch.Arg
	}{{Shape{Kind: Exit}, args[:2]}, {Shape{Kind: IndirectExit}, args}, {Shape{Kind: Entry, Slice: 16}, args[:2]}, {Shape{Kind: Entry, Chain: true}, nil}} {
		c.shape.Data = Lay(c.args, true)
		m.loadShape(c.shape, true)
		for steps := uint64(1); ; steps++ {
			m.reset()
			*m.before.reg(x86.DI), *m.before.reg(x86.BP) = remote(m, &m.heap), m.sp()+64
			m.poke(m.sp()+64, 0, 11)
			from := m.control.Head
			m.steps, m.before.flags = steps, m.before.flags|trapFlag
			m.start()
			if m.finish(); m.steps > 0 {
				if steps < 20 {
					t.Errorf("the hook took only %d steps", steps)
				}
				break
			}
			m.checkInterrupted(from, c.shape.Data, c.args)
		}
	}
}

// checkInterrupted checks that the site's record and the handler's are both whole, and in the order of time.
func (m *machine) checkInterrupted(from uint64, d Data, args []fetch.Arg) {
	var both [2]record
	for i := range both {
		r := m.recordAt(from)
		both[i] = r[:m.kind.HeaderSize()+d.Size+r.extraSize()]
		from += uint64(len(both[i]))
	}
	inOrder := both[0].word(packed.AtTime) <= both[1].word(packed.AtTime)
	if both[0].number() == handlerNumber {
		slices.Reverse(both[:])
	}
	if from != m.control.Head || !inOrder || both[1].number() != handlerNumber {
		m.t.Fatalf("kind %d: the records are %x", m.kind, both)
	}
	m.checkRecord(both[0], d, args)
}

// await returns once the machine has set a word.
func (m *machine) await(word *uint64, wanted func(uint64) bool) {
	for !wanted(atomic.LoadUint64(word)) {
		if time.Now().After(m.deadline) {
			m.t.Fatal("the machine does not go on")
		}
		time.Sleep(100 * time.Microsecond)
	}
}

func (m *machine) awaitNap() { m.await(&m.control.Waited, func(v uint64) bool { return v > 0 }) }

const futexOwnerDied = 0x4000_0000

func TestFullRing(t *testing.T) {
	m := newMachine(t)
	args := directFetches()
	data := Lay(args, true)
	size := uint64(Entry.HeaderSize() + data.Size)
	for _, c := range []struct {
		tsc bool
		tid uint64
	}{{true, m.pid}, {true, 0}, {false, m.pid}} {
		startFull := func(owner uint64) (head uint64) {
			m.loadShape(Shape{Kind: Entry, Data: data}, c.tsc)
			head = m.control.Head
			m.control.TID, m.control.Limit, m.owner = c.tid, head+size-1, owner
			m.start()
			return head
		}

		from := startFull(1)
		m.awaitNap()
		atomic.StoreUint64(&m.control.Limit, from+ringSize)
		m.finish()
		if wait := m.recordAt(from); wait.number() != WaitNumber || wait.word(packed.AtTime) != m.control.Waited || m.control.Head != from+WaitSize+size {
			t.Fatalf("%+v: after a wait of %d the ring has %d bytes, from %.16x on", c, m.control.Waited, m.control.Head-from, wait)
		}
		m.checkRecord(m.recordAt(from + WaitSize)[:size], data, args)

		for _, owner := range []uint64{futexOwnerDied, 1} {
			if from = startFull(owner); owner == 1 {
				m.awaitNap()
				atomic.StoreUint64(&m.owner, futexOwnerDied)
			}
			if m.finish(); m.control.Head != from || !bytes.Equal(m.ring[:], unwritten) {
				t.Errorf("%+v: a full ring has changed after the recorder's death", c)
			}
		}
	}
}

// The first records of a ring touch its pages in steps, each of which is a wait.
func TestNewRing(t *testing.T) {
	m := newMachine(t)
	m.loadShape(Shape{Kind: Entry, Slice: 4000, AlwaysSlice: true}, true)
	m.control.Head, m.control.Ready = 0, 0
	waits := 0
	for m.control.Head < 2*ringSize {
		from, ready := m.control.Head, m.control.Ready
		m.control.Limit = from + ringSize
		m.start()
		m.finish()
		if wait := m.recordAt(from); wait.number() == WaitNumber {
			if waits++; m.control.Ready <= ready || wait.word(packed.AtTime) != m.control.Waited {
				t.Fatalf("the wait at %d has the time %d; %d bytes were ready, and %d are", from, wait.word(packed.AtTime), ready, m.control.Ready)
			}
			from += WaitSize
		}
		if m.checkRecord(m.recordAt(from)[:m.control.Head-from], Data{}, nil); m.control.Head > m.control.Ready {
			t.Fatalf("the records reach %d, but only %d bytes are ready", m.control.Head, m.control.Ready)
		}
	}
	if waits != 2 || m.control.Waited == 0 {
		t.Errorf("there were %d waits, of %d in all", waits, m.control.Waited)
	}
}

func TestTrial(t *testing.T) {
	const calls = 3
	m := newMachine(t)
	r := New(true)
	m.load(r, r.ForTrial(calls), Exit)
	*m.before.reg(x86.BX), m.before.flags = 0, 0x44 // as counting down leaves them
	from := m.control.Head
	m.start()
	m.finish()
	if got, want := m.control.Head-from, calls*(Entry.HeaderSize()+Exit.HeaderSize()); got != uint64(want) {
		t.Errorf("the records have %d bytes, want %d", got, want)
	}
}

func TestLoader(t *testing.T) {
	m := newMachine(t)
	r := New(true)
	m.load(r, r.ForLoader(), Entry)
	waiting := func(v uint64) bool { return v == HoldWaiting }
	from := m.control.Head
	m.start()
	m.await(&m.control.Hold, waiting)

	// It takes all six arguments to map a page at this address.
	const page = 2 * machineBase
	m.control.Call = [7]uint64{unix.SYS_MMAP, page, pageSize, unix.PROT_READ, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_FIXED, ^uint64(0), 0}
	atomic.StoreUint64(&m.control.Hold, HoldCalling)
	m.await(&m.control.Hold, waiting)
	if m.control.Result != page {
		t.Errorf("mmap gives %#x", m.control.Result)
	}
	atomic.StoreUint64(&m.control.Hold, HoldNone)
	m.finish()
	if wait := m.recordAt(from); m.control.Head != from+WaitSize || wait.number() != WaitNumber || wait.word(packed.AtTime) == 0 {
		t.Errorf("the ring has %d bytes, from %.16x on", m.control.Head-from, wait)
	}

	m.reset()
	m.start()
	m.await(&m.control.Hold, waiting)
	atomic.StoreUint64(&m.owner, futexOwnerDied)
	m.finish()
}

func TestShapesShareRoutines(t *testing.T) {
	r, seen := New(true), map[int]bool{}
	data := func(arg fetch.Arg) Data { return Lay([]fetch.Arg{arg}, true) }
	for _, s := range []Shape{
		{Kind: Exit}, {Kind: Entry}, {Kind: Entry, Chain: true}, {Kind: Entry, Slice: 64}, {Kind: Entry, Slice: 64, AlwaysSlice: true},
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
