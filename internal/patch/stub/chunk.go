package stub

import "github.com/gouprobe/gouprobe/internal/schema/packed"

// A thread fills one chunk after another with records. A routine marks the thread's position as
// busy, writes its record, and moves the position on, each in one instruction.
//
// If a signal handler's routine finds the position busy, it goes on beyond that record, which
// becomes a hole. The first routine may write there at any later time, or never, if the handler
// jumps away. It then finds that the position has moved, and stores its record anew.

// The size of a chunk, and how much of it records may fill.
const (
	ChunkSize = 1 << chunkShift
	ChunkRoom = ChunkSize - 256

	chunkShift = 16
)

// Position is a place in a thread's records. From the highest bit down, it has: whether a record is being
// written; the most words that this takes, in 15 bits; the offset in the chunk at which the present
// stretch of records began, in 16; and the offset in the arena, in 32.
type Position uint64

const (
	busy       = 1 << 63
	wordsShift = 48
	// noChunk is the position of a new thread, but for its slot, which stands in the place of the chunk.
	noChunk = 0xffff_0000_ffff
)

// FirstPosition returns the position of the new thread in a slot.
func FirstPosition(slot int) Position { return noChunk | Position(slot)<<chunkShift }

// Offset returns where p is in the arena.
func (p Position) Offset() int { return int(uint32(p)) }

// Start returns the offset in the arena of the stretch that p is in. That is a chunk's, or a [Hole]'s.
func (p Position) Start() int { return p.Offset()&^(ChunkSize-1) | int(uint16(p>>32)) }

func busyBits(size int) uint64 { return busy | uint64(size/8)<<wordsShift }

// Hole follows the room of a record that was interrupted.
type Hole struct {
	// Before is the position that the interrupted routine had set.
	Before Position
	// Token is the address on the stack at which that routine keeps Before, or 0 once it has noticed.
	// Until one of the two changes, the chunk must not be used again.
	Token uint64
}

// HoleSize is the size of a [Hole].
const HoleSize = 16

// Note is the record with the number NoteNumber. It follows whatever has taken the slow way.
type Note struct {
	Number       uint64
	Waited, Lost uint64 // as in Thread
	// Child is the id of a thread or a process that has just been made, or 0. CloneFlags is the low half of those.
	Child, CloneFlags uint32
	CloneTime         uint64
}

// The number and the size of a [Note].
const (
	NoteNumber = 0
	NoteSize   = 40
)

// Limits on a record, in bytes.
const (
	MaxSlice = 32 << 10
	maxChain = 127 * 8 // as the kernel's perf_event_max_stack
)

// Kind is what a site's records hold besides their data.
type Kind uint8

// The kinds.
const (
	Exit Kind = iota
	IndirectExit
	Entry
	Point // like an entry, but the top of the stack need not be a return address
	Call  // an entry at a call instruction, which is yet to push the return address
)

// HeaderSize returns where the data starts in a record.
func (k Kind) HeaderSize() int {
	return [...]int{Exit: packed.AtWord, IndirectExit: packed.AtBP, Entry: packed.MaxHeader, Point: packed.MaxHeader, Call: packed.MaxHeader}[k]
}
