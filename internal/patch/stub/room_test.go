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

// fill leaves the thread's chunk one word too little room for size bytes.
func (m *machine) fill(size int) Position {
	m.thread.Position = Position(ChunkSize + ChunkRoom - size + 8)
	return m.thread.Position
}

func TestEndOfChunk(t *testing.T) {
	m := newMachine(t)
	args := directFetches()
	data := Lay(args, byABI)
	size := Entry.HeaderSize() + data.Size
	m.loadShape(Shape{Kind: Entry, Data: data}, true)
	m.fill(size + 8) // just enough
	m.checkRecord(m.run(), data, args)

	m.claims[1] = 77 // another thread's
	from := m.fill(size)
	m.start()
	m.finish()
	records, notes, _ := m.since(from, size)
	if len(records) != 1 || len(notes) != 1 || m.claims[2] != uint64(from) || m.thread.Backlog != 2 || notes[0].Waited == 0 {
		t.Fatalf("%d records, the notes %+v and the claims %x", len(records), notes, m.claims)
	}
	m.checkRecord(records[0], data, args)
}

// A handler that runs traced code comes after each instruction in turn: on the quick way, and on that to a new chunk.
func TestSignalInRoutine(t *testing.T) {
	m := newMachine(t)
	args := []fetch.Arg{fetch.Register(x86.AX), fetch.Register(x86.SI), fetch.Memory(x86.DI, 0)}
	for i, c := range []struct {
		shape Shape
		args  []fetch.Arg
		full  bool
	}{
		{Shape{Kind: Exit}, args[:2], false}, {Shape{Kind: IndirectExit}, args, false}, {Shape{Kind: Entry, Slice: 16}, args[:2], false},
		{Shape{Kind: Entry, Chain: true}, nil, false}, {Shape{Kind: Exit}, args[:2], true},
	} {
		c.shape.Data = Lay(c.args, byABI)
		m.loadShape(c.shape, true)
		size, holes := m.kind.HeaderSize()+c.shape.Data.Size, 0
		for steps := uint64(1); ; steps++ {
			if m.reset(); c.full {
				m.fill(size)
			}
			*m.before.reg(x86.DI), *m.before.reg(x86.BP) = remote(m, &m.heap), m.sp()+64
			m.poke(m.sp()+64, 0, 11)
			from := m.thread.Position
			m.steps, m.before.flags = steps, m.before.flags|trapFlag
			m.start()
			if m.finish(); m.steps > 0 {
				if steps < 20 || holes < 5 {
					t.Errorf("case %d took only %d steps, and left %d holes", i, steps, holes)
				}
				break
			}
			holes += m.checkInterrupted(from, c.shape.Data, c.args)
		}
	}
}

// checkInterrupted checks that the site's record and the handler's are both whole and in the order of time,
// that each hole is given up, and that no chunk is left claimed in vain. It returns the number of holes.
func (m *machine) checkInterrupted(from Position, d Data, args []fetch.Arg) int {
	both, _, holes := m.since(from, m.kind.HeaderSize()+d.Size)
	if len(both) != 2 || both[0].word(packed.AtTime) > both[1].word(packed.AtTime) || m.thread.Position&busy != 0 {
		m.t.Fatalf("kind %d: the records are %x", m.kind, both)
	}
	if both[0].number() == handlerNumber {
		slices.Reverse(both)
	}
	claimed := len(slices.DeleteFunc(slices.Clone(m.claims[:]), func(claim uint64) bool { return claim == 0 }))
	if both[1].number() != handlerNumber || slices.ContainsFunc(holes, func(h Hole) bool { return h.Token != 0 }) || claimed != int(m.thread.Backlog) {
		m.t.Fatalf("kind %d: the records are %x, the holes %x and the claims %x", m.kind, both, holes, m.claims)
	}
	m.checkRecord(both[0], d, args)
	return len(holes)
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

const futexOwnerDied = 0x4000_0000

func TestFullBacklog(t *testing.T) {
	m := newMachine(t)
	args := directFetches()
	data := Lay(args, byABI)
	size := Entry.HeaderSize() + data.Size
	for _, c := range []struct {
		tsc     bool
		mayCall uint64
	}{{true, 1}, {true, 0}, {false, 1}} {
		startFull := func(owner, drop uint64) Position {
			m.loadShape(Shape{Kind: Entry, Data: data}, c.tsc)
			m.thread.MayCall, m.thread.Backlog, m.header.Owner, m.header.Drop = c.mayCall, chunkCount, owner, drop
			from := m.fill(size)
			m.start()
			time.Sleep(2 * time.Millisecond)
			return from
		}
		expectOne := func(from Position, lost uint64) {
			atomic.StoreUint64(&m.thread.Backlog, 1)
			m.finish()
			records, notes, _ := m.since(from, size)
			if len(records) != 1 || len(notes) != 1 || notes[0].Waited != m.thread.Waited || notes[0].Lost != lost {
				t.Fatalf("%+v: %d records and the notes %+v", c, len(records), notes)
			}
			m.checkRecord(records[0], data, args)
		}
		expectOne(startFull(1, 0), 0)

		from := startFull(1, 1)
		if m.finish(); m.thread.Lost != 1 || m.thread.Room != 0 || m.thread.Position != from {
			t.Errorf("%+v: after a hit without room: %+v", c, m.thread)
		}
		m.thread.Backlog = 1
		m.start()
		expectOne(from, 1)

		for _, owner := range []uint64{futexOwnerDied, 1} {
			from = startFull(owner, 0)
			atomic.StoreUint64(&m.header.Owner, futexOwnerDied)
			if m.finish(); m.thread.Position != from || !bytes.Equal(m.chunks[:], unwritten) {
				t.Errorf("%+v: the records have changed after the recorder's death", c)
			}
		}
	}
}

// A first chunk is made ready in a few steps, each of which is a wait.
func TestFirstChunk(t *testing.T) {
	m := newMachine(t)
	m.loadShape(Shape{Kind: Entry, Slice: 400}, true)
	m.thread.Position, m.thread.Room, m.thread.Chunks, m.claims[0] = FirstPosition(0), 0, 0, 0
	var rooms []uint64
	for m.thread.Chunks < 2 {
		m.start()
		m.finish()
		if rooms = append(rooms, m.thread.Room); uint64(m.thread.Position.Offset()%ChunkSize) > m.thread.Room {
			t.Fatalf("the records reach %#x, but only %#x bytes are ready", m.thread.Position, m.thread.Room)
		}
	}
	if rooms = slices.Compact(rooms); rooms[0] > pageSize || len(rooms) > 5 || rooms[len(rooms)-1] != ChunkRoom {
		t.Errorf("the steps are %#x", rooms)
	}
}

func TestLoader(t *testing.T) {
	m := newMachine(t)
	r := New(true)
	m.load(r, r.ForLoader(), Entry)
	waiting := func(v uint64) bool { return uint8(v) == HoldLoader }
	m.start()
	m.await(&m.thread.Request, waiting)

	// It takes all six arguments to map a page at this address.
	const page = 2 * machineBase
	m.thread.Call = [7]uint64{unix.SYS_MMAP, page, pageSize, unix.PROT_READ, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_FIXED, ^uint64(0), 0}
	atomic.StoreUint64(&m.thread.Calling, 1)
	m.await(&m.thread.Calling, func(v uint64) bool { return v == 0 })
	if m.thread.Result != page {
		t.Errorf("mmap gives %#x", m.thread.Result)
	}
	atomic.StoreUint64(&m.thread.Released, m.thread.Request)
	if m.finish(); m.thread.Waited == 0 || m.thread.Room != 0 {
		t.Errorf("the next hit would not tell of the wait: %+v", m.thread)
	}

	m.reset()
	m.start()
	m.await(&m.thread.Request, waiting)
	atomic.StoreUint64(&m.header.Owner, futexOwnerDied)
	m.finish()
}

// The hooks at a system call change no register either, whichever way they take.
func TestSyscallHooks(t *testing.T) {
	m := newMachine(t)
	before, after := New(true), New(true)
	for _, c := range []struct {
		number, result uint64
		cloning, notes int
	}{{unix.SYS_READ, 0, 0, 0}, {unix.SYS_FORK, 123, 1, 1}, {unix.SYS_CLONE3, ^uint64(0), 0, 0}} {
		m.load(before, before.BeforeSyscall(), Point)
		*m.before.reg(x86.AX) = c.number
		m.start()
		m.finish()
		thread, cpu := m.thread, m.before
		m.load(after, after.AfterSyscall(), Point)
		m.thread, m.before.regs = thread, cpu.regs
		*m.before.reg(x86.AX) = c.result
		m.start()
		m.finish()
		_, notes, _ := m.since(thread.Position, 0)
		if int(m.thread.Cloning) != c.cloning || len(notes) != c.notes || c.notes > 0 && (notes[0].Child != 123 || m.thread.Room != 0) {
			t.Errorf("%+v: the notes are %+v, and the thread %+v", c, notes, m.thread)
		}
	}
}
