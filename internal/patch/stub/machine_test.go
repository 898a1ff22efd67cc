package stub

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

// cpu is a thread's registers, the general ones in the order of a ucontext_t.
type cpu struct {
	regs      [16]uint64
	ip, flags uint64
	xmm       [16][2]uint64
}

var contextOrder = []x86.Reg{
	x86.R8, x86.R9, x86.R10, x86.R11, x86.R12, x86.R13, x86.R14, x86.R15,
	x86.DI, x86.SI, x86.BP, x86.BX, x86.DX, x86.AX, x86.CX, x86.SP,
}

func (c *cpu) reg(r x86.Reg) *uint64 { return &c.regs[slices.Index(contextOrder, r)] }

const (
	arithmeticFlags = 0x8d5
	trapFlag        = 0x100
	directionFlag   = 0x400
)

// state is the struct of that name in testdata/stub/machine.c.
type state struct {
	before, after  cpu
	signal, gs     uint64
	holes          [3]uint64
	steps, handler uint64
}

const (
	machineBase = 0x2000_0000_0000
	chunkCount  = 3
	codeSize    = 16 << 10
)

// memory is what the test shares with the machine.
type memory struct {
	state
	thread  Thread
	callers [2]uint64 // a bitmap
	_       [pageSize - unsafe.Sizeof(state{}) - ThreadSize - 16]byte

	// The arena is the header, and the chunks that follow its padding.
	header Header
	claims [chunkCount]uint64
	_      [ChunkSize - unsafe.Sizeof(Header{}) - 8*chunkCount]byte
	chunks [chunkCount * ChunkSize]byte

	text       [codeSize]byte
	belowStack [pageSize]byte // a hole, as are aboveStack and aboveHeap
	stack      [12 * pageSize]byte
	aboveStack [pageSize]byte
	heap       [pageSize]byte
	aboveHeap  [pageSize]byte
}

// machine runs routines in another process. The test plays the recorder.
type machine struct {
	*memory
	*rand.Rand
	t     *testing.T
	image []byte
	pid   uint64
	code  uint64 // the machine's address of text
	in    io.Writer
	out   io.Reader

	deadline time.Time

	kind     Kind
	stackUse uint64
	end      uint64 // where the hook stops
	kept     []byte // all of the stack but what a hook may use, and the heap
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMachine(t *testing.T) *machine {
	f, err := os.Create(filepath.Join(t.TempDir(), "memory"))
	must(t, err)
	size := int(unsafe.Sizeof(memory{}))
	must(t, f.Truncate(int64(size)))
	image, err := syscall.Mmap(int(f.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(t, err)
	must(t, f.Close())
	m := &machine{memory: (*memory)(unsafe.Pointer(&image[0])), Rand: rand.New(rand.NewPCG(1, 2)), t: t, image: image, stackUse: StackUse}
	m.gs, m.code = remote(m, &m.thread), remote(m, &m.text)
	m.holes = [3]uint64{remote(m, &m.belowStack), remote(m, &m.aboveStack), remote(m, &m.aboveHeap)}

	cmd := exec.Command(testenv.Build(t, "gcc", "stub/machine.c", "-O1"), f.Name())
	cmd.Stderr = os.Stderr
	m.in, err = cmd.StdinPipe()
	must(t, err)
	m.out, err = cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	// A routine that waits for ever must fail the test, and not hang it.
	m.deadline = time.Now().Add(time.Minute)
	watchdog := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() { watchdog.Stop() })
	t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), syscall.Munmap(image) })
	m.pid = uint64(cmd.Process.Pid)
	for _, area := range [][]byte{m.stack[:], m.heap[:]} {
		for i := range area {
			area[i] = byte(1 + m.IntN(255))
		}
	}
	return m
}

// remote returns the machine's address of a part of its memory.
func remote[T any](m *machine, p *T) uint64 {
	return machineBase + uint64(uintptr(unsafe.Pointer(p))-uintptr(unsafe.Pointer(m.memory)))
}

// peek returns the bytes at an address, with zeros for all that is not in the stack or the heap.
func (m *machine) peek(at uint64, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		if v := at + uint64(i); v-remote(m, &m.stack) < uint64(len(m.stack)) || v-remote(m, &m.heap) < pageSize {
			data[i] = m.image[v-machineBase]
		}
	}
	return data
}

func (m *machine) word(at uint64) uint64 { return binary.LittleEndian.Uint64(m.peek(at, 8)) }

func (m *machine) poke(at uint64, words ...uint64) {
	copy(m.image[at-machineBase:], wordBytes(words...))
}

func wordBytes(words ...uint64) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, words)
	return data
}

// The numbers of the site that runs, and of the one in the signal handler.
const (
	siteNumber    = 0x7654_3210
	handlerNumber = 7
)

// load copies the routines, and adds two hooks as the package window makes them. That of an indirect
// exit is for a jump through r12.
func (m *machine) load(r *Routines, routine int, kind Kind) {
	var a asm.Assembler
	a.Bytes(r.Code()...)
	hook := func(number uint32) (start uint64) {
		start = m.code + uint64(a.Len())
		depth := redZone + 8
		a.Lea(asm.SP, asm.At(asm.SP, -redZone))
		if kind == IndirectExit {
			a.Push(asm.R12)
			depth += 8
		}
		a.Bytes(binary.LittleEndian.AppendUint32([]byte{0x68}, number)...)
		a.Bytes(binary.LittleEndian.AppendUint32([]byte{0xe8}, uint32(routine-(a.Len()+5)))...)
		a.Lea(asm.SP, asm.At(asm.SP, depth))
		return start
	}
	m.handler = hook(handlerNumber)
	a.Ret()
	m.before.ip, m.kind = hook(siteNumber), kind
	m.end = m.code + uint64(a.Len())
	a.Bytes(0x0f, 0x0b) // ud2
	if copy(m.text[:], a.Code()) < a.Len() {
		m.t.Fatalf("%d bytes of code do not fit", a.Len())
	}
	m.reset()
}

func (m *machine) loadShape(s Shape, tsc bool) {
	r := New(tsc)
	m.load(r, r.For(s), s.Kind)
}

// reset gives the thread random registers, and a position early in the first chunk. Every byte of the
// chunks is 0xee, so that a byte which a routine leaves out shows.
func (m *machine) reset() {
	for i := range 16 {
		m.before.regs[i], m.before.xmm[i] = m.Uint64(), [2]uint64{m.Uint64(), m.Uint64()}
	}
	m.before.flags = m.Uint64() & arithmeticFlags
	*m.before.reg(x86.SP) = remote(m, &m.stack) + pageSize + m.Uint64N(64) // also misaligned
	m.header = Header{Owner: 1, Chunks: ChunkSize, Claims: remote(m, &m.claims), ChunkCount: chunkCount}
	m.claims = [chunkCount]uint64{noChunk}
	m.thread = Thread{
		Position: Position(ChunkSize + 8*m.IntN(1000)), Room: ChunkRoom, Self: m.gs, TID: m.pid, Chunks: 2, Backlog: 1,
		Inherited: Inherited{
			Arena: remote(m, &m.header), Owner: remote(m, &m.header.Owner), MayRead: 1, MayCall: 1, Allowed: chunkCount,
			StackLow: remote(m, &m.stack), StackTop: remote(m, &m.aboveStack), StackTrusted: ^uint64(0),
		},
	}
	copy(m.chunks[:], unwritten)
}

var unwritten = slices.Repeat([]byte{0xee}, chunkCount*ChunkSize)

func (m *machine) sp() uint64 { return *m.before.reg(x86.SP) }

func (m *machine) programMemory() []byte {
	at := m.sp() - remote(m, &m.stack)
	return slices.Concat(m.stack[:at-m.stackUse], m.stack[at-redZone:], m.heap[:])
}

func (m *machine) start() {
	m.kept = m.programMemory()
	_, err := m.in.Write([]byte{0})
	must(m.t, err)
}

// finish waits for the hook's end, and checks that the program could not tell that it ran.
func (m *machine) finish() {
	m.t.Helper()
	_, err := m.out.Read([]byte{0})
	must(m.t, err)
	before, after := &m.before, &m.after
	switch {
	case after.ip != m.end:
		m.t.Fatalf("%v at the offset %#x", syscall.Signal(m.signal), after.ip-m.code)
	case after.regs != before.regs || after.xmm != before.xmm:
		m.t.Fatalf("the registers were\n%x\nand are\n%x", *before, *after)
	case (after.flags^before.flags)&(arithmeticFlags|directionFlag) != 0:
		m.t.Fatalf("the flags were %#x and are %#x", before.flags, after.flags)
	case !slices.Equal(m.programMemory(), m.kept):
		m.t.Fatal("the red zone, the stack or the heap has changed")
	}
}

// run runs the hook, and returns the one record that it must store.
func (m *machine) run() record {
	m.t.Helper()
	from := m.thread.Position
	m.start()
	m.finish()
	at, size := from.Offset()-ChunkSize, int(m.thread.Position-from)
	if size <= 0 || size%8 != 0 || at+size > ChunkRoom {
		m.t.Fatalf("the record has %d bytes", size)
	}
	// A chain may be read one frame too far.
	if end := at + size + 16; !slices.Equal(m.chunks[:at], unwritten[:at]) || !slices.Equal(m.chunks[end:], unwritten[end:]) {
		m.t.Fatal("the chunks have changed outside the record")
	}
	return slices.Clone(m.chunks[at : at+size])
}

// since returns the records and the notes from a position on, and the holes among them. size is that of a record without its extra part.
func (m *machine) since(from Position, size int) (records []record, notes []Note, holes []Hole) {
	var data []byte
	for end := m.thread.Position; ; {
		start := end.Start()
		switch {
		case start == from.Start():
			data = slices.Concat(m.chunks[from.Offset()-ChunkSize:end.Offset()-ChunkSize], data)
			for len(data) > 0 {
				n := size + record(data).extraSize()
				if record(data).number() == NoteNumber {
					n, notes = NoteSize, append(notes, *(*Note)(unsafe.Pointer(&data[0])))
				} else {
					records = append(records, data[:n])
				}
				data = data[n:]
			}
			return records, notes, holes
		case start%ChunkSize == 0:
			data, end = slices.Concat(m.chunks[start-ChunkSize:end.Offset()-ChunkSize], data), Position(m.claims[start/ChunkSize-1])
		default:
			h := *(*Hole)(unsafe.Pointer(&m.chunks[start-ChunkSize]))
			data, end, holes = slices.Concat(m.chunks[start-ChunkSize+HoleSize:end.Offset()-ChunkSize], data), h.Before, append(holes, h)
		}
	}
}

type record []byte

func (r record) word(at int) uint64 { return binary.LittleEndian.Uint64(r[at:]) }
func (r record) number() int        { return int(binary.LittleEndian.Uint32(r[packed.AtNumber:])) }
func (r record) extraSize() int     { return int(binary.LittleEndian.Uint32(r[packed.AtExtra:])) }
func (r record) extra() []byte      { return r[len(r)-r.extraSize():] }
