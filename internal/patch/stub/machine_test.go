package stub

import (
	"encoding/binary"
	"io"
	"math"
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
	before, after                  cpu
	signal, gs                     uint64
	holes                          [3]uint64
	steps, handler, code, restarts uint64
}

const (
	machineBase = 0x2000_0000_0000
	ringSize    = 64 << 10
	codeSize    = 16 << 10
)

// memory is what the test shares with the machine.
type memory struct {
	state
	control Control
	owner   uint64
	callers [2]uint64 // a bitmap
	_       [pageSize - unsafe.Sizeof(state{}) - unsafe.Sizeof(Control{}) - 24]byte

	text       [codeSize]byte
	goOnAt     [codeSize]uint16
	ring       [ringSize + MaxRecord]byte
	belowStack [pageSize]byte // a hole, as are the next but one and the last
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
	in    io.Writer
	out   io.Reader

	deadline time.Time

	kind Kind
	end  uint64 // where the hook stops
	kept []byte // the stack from the red zone up, and the heap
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
	m := &machine{memory: (*memory)(unsafe.Pointer(&image[0])), Rand: rand.New(rand.NewPCG(1, 2)), t: t, image: image}
	m.gs, m.code, m.restarts = remote(m, &m.control), remote(m, &m.text), remote(m, &m.goOnAt)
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
	for offset := range a.Len() {
		m.goOnAt[offset] = uint16(offset)
		if start, ok := r.Restart(offset); ok {
			m.goOnAt[offset] = uint16(start)
		}
	}
	m.reset()
}

func (m *machine) loadShape(s Shape, tsc bool) {
	r := New(tsc)
	m.load(r, r.For(s), s.Kind)
}

// reset gives the thread random registers, and an empty ring that starts anywhere. Every byte of the
// ring is 0xee, so that a byte which a routine leaves out shows.
func (m *machine) reset() {
	for i := range 16 {
		m.before.regs[i], m.before.xmm[i] = m.Uint64(), [2]uint64{m.Uint64(), m.Uint64()}
	}
	m.before.flags = m.Uint64() & arithmeticFlags
	*m.before.reg(x86.SP) = remote(m, &m.stack) + pageSize + m.Uint64N(64) // also misaligned
	head, top := m.Uint64N(1<<40)&^7, remote(m, &m.aboveStack)
	m.owner = 1
	m.control = Control{
		Head: head, Limit: head + ringSize, Ready: math.MaxUint64, Mask: ringSize - 1, Data: remote(m, &m.ring),
		StackLow: remote(m, &m.stack), StackTop: top, ReadableTop: top, TID: m.pid, Owner: remote(m, &m.owner),
	}
	copy(m.ring[:], unwritten)
}

var unwritten = slices.Repeat([]byte{0xee}, ringSize+MaxRecord)

func (m *machine) sp() uint64 { return *m.before.reg(x86.SP) }

func (m *machine) programMemory() []byte {
	return slices.Concat(m.stack[m.sp()-redZone-remote(m, &m.stack):], m.heap[:])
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
	from := m.control.Head
	m.start()
	m.finish()
	at, size := from&m.control.Mask, m.control.Head-from
	if size == 0 || size%8 != 0 || size > MaxRecord {
		m.t.Fatalf("the record has %d bytes", size)
	}
	// A chain may be read one frame too far.
	if end := at + size + 16; !slices.Equal(m.ring[:at], unwritten[:at]) || !slices.Equal(m.ring[end:], unwritten[end:]) {
		m.t.Fatal("the ring has changed outside the record")
	}
	return slices.Clone(m.ring[at : at+size])
}

// recordAt returns the ring from a value of Control.Head on.
func (m *machine) recordAt(head uint64) record { return m.ring[head&m.control.Mask:] }

type record []byte

func (r record) word(at int) uint64 { return binary.LittleEndian.Uint64(r[at:]) }
func (r record) number() int        { return int(binary.LittleEndian.Uint32(r[packed.AtNumber:])) }
func (r record) extraSize() int     { return int(binary.LittleEndian.Uint32(r[packed.AtExtra:])) }
func (r record) extra() []byte      { return r[len(r)-r.extraSize():] }
