package perfdata

import "math/bits"

// RecordType is a PERF_RECORD_… number.
type RecordType uint32

// The types that a Reader decodes. Other kernel records come with only their Origin and Bytes.
// Records of perf's own that the Reader does not use come with only their Bytes.
const (
	RecordMmap        RecordType = 1
	RecordLost        RecordType = 2
	RecordComm        RecordType = 3
	RecordExit        RecordType = 4
	RecordFork        RecordType = 7
	RecordSample      RecordType = 9
	RecordMmap2       RecordType = 10
	RecordLostSamples RecordType = 13
	RecordNote        RecordType = 65 // perf's obsolete HEADER_EVENT_TYPE, which perf_session__process_user_event skips
	// RecordRound is FINISHED_ROUND. It is delivered only in file order.
	RecordRound RecordType = 68
)

// perf's own records, which have no sample id.
const (
	firstUserRecord   RecordType = 64
	recordAttr        RecordType = 64
	recordTracingData RecordType = 66
	recordBuildID     RecordType = 67
	recordIDIndex     RecordType = 69
	recordAuxtrace    RecordType = 71
	recordEventUpdate RecordType = 78
	recordFeature     RecordType = 80
	recordCompressed  RecordType = 81
	recordCompressed2 RecordType = 83
)

const (
	headerSize    = 8 // of a record: type, misc, size
	maxRecordSize = 1<<16 - 1
	hostPID       = 1<<32 - 1 // stands for the kernel

	miscCPUMode     = 7
	miscMmapData    = 1 << 13
	miscCommExec    = 1 << 13
	miscForkExec    = 1 << 13
	miscMmapBuildID = 1 << 14
	miscBuildIDSize = 1 << 15
	miscFiltered    = 1 << 15 // LOST_SAMPLES that a BPF filter dropped on purpose
)

// CPUMode tells where the processor was running.
type CPUMode uint8

// The modes of the host. Higher ones are a hypervisor's and its guests'.
const (
	ModeUnknown CPUMode = 0
	ModeKernel  CPUMode = 1
	ModeUser    CPUMode = 2
)

// Entries of a call chain from ContextMax up are not addresses: they give the mode of the entries
// that follow.
const (
	ContextKernel uint64 = 1<<64 - 128
	ContextUser   uint64 = 1<<64 - 512
	ContextMax    uint64 = 1<<64 - 4095
)

// Origin is perf's sample id: who made a record, where and when. Fields that
// the event does not sample are zero.
type Origin struct {
	// ID is one of the event's IDs. A Writer takes 0 for the first id of its
	// first event.
	ID       uint64
	Time     uint64 // in nanoseconds; see Info.Clock
	PID, TID uint32
	CPU      uint32
}

// Record is one record of a file. Of the fields from Sample on, only the one that belongs to Type
// is set; the others hold stale data.
//
// A Reader reuses the record and every slice in it, so copy what must outlast
// the next call of Next or Close. Its strings and its Event may be kept.
type Record struct {
	Type RecordType
	Misc uint16 // the header's PERF_RECORD_MISC_… bits
	Origin
	// Event is set for every sample. It may be nil for other records.
	Event *Event
	// Bytes is the whole record as it is stored, and as Writer.WriteRaw takes it; nil for a note.
	Bytes []byte

	Sample Sample // RecordSample
	Mmap   Mmap   // RecordMmap, RecordMmap2
	Comm   Comm   // RecordComm
	Task   Task   // RecordFork, RecordExit
	// Lost belongs to RecordLost and RecordLostSamples. The sum over a file
	// counts each lost record once.
	Lost uint64
	Note []byte // RecordNote: what Writer.WriteNote was given
}

// Mode returns the mode of a sample's IP or of a mapping.
func (r *Record) Mode() CPUMode { return CPUMode(r.Misc & miscCPUMode) }

// Sample holds the fields of a sample that are not in its Origin.
type Sample struct {
	IP, Addr uint64
	// Period is the attr's fixed period where the event does not sample it.
	Period uint64
	// Callchain is innermost first, with Context… markers. If the kernel deferred the user's part to
	// a later record, a Reader adds it, unless it reads in file order.
	Callchain []uint64
	// Raw is a tracepoint's data. It may end in padding.
	Raw  []byte
	Regs Regs
	// Stack is the user stack from the stack pointer up, as far as the kernel could
	// read it. A Reader restores the unchanged part that gouprobe's recorder leaves out.
	Stack []byte
}

// Regs is a sample's user registers.
type Regs struct {
	// ABI is 1 for a 32-bit task, 2 for a 64-bit one, and 0 if there are no registers.
	ABI uint64
	// Mask has a bit set for each register in Values, which are in rising order.
	Mask   uint64
	Values []uint64
}

// perf's numbers for the registers of x86-64. R9 to R15 follow RegR8.
const (
	RegAX = iota
	RegBX
	RegCX
	RegDX
	RegSI
	RegDI
	RegBP
	RegSP
	RegIP
	RegFlags
	RegR8 = 16
)

// Get returns the register that perf numbers n, if it was sampled.
func (r *Regs) Get(n int) (uint64, bool) {
	bit := uint64(1) << uint(n)
	i := bits.OnesCount64(r.Mask & (bit - 1))
	if r.Mask&bit == 0 || i >= len(r.Values) {
		return 0, false
	}
	return r.Values[i], true
}

// Mmap is a new mapping. PID is 1<<32-1 for the kernel's own.
type Mmap struct {
	PID, TID           uint32
	Start, Len, Offset uint64 // Offset is that of Start in the file
	// A mapping has either a device and inode or a build id, in hex.
	Major, Minor      uint32
	Inode, Generation uint64
	BuildID           string
	// Prot and Flags are those of mmap(2). For RecordMmap and the RecordMmap2 of old kernels,
	// which have neither, Prot tells code from data.
	Prot, Flags uint32
	Path        string
}

// Bits of Mmap.Prot.
const (
	ProtRead  = 1
	ProtWrite = 2
	ProtExec  = 4
)

// Comm is a thread's new name.
type Comm struct {
	PID, TID uint32
	Name     string
	// Exec is set if the name comes from execve, which replaces all mappings.
	Exec bool
}

// Task is the start or the end of a thread.
type Task struct {
	PID, TID             uint32
	ParentPID, ParentTID uint32
	// Existing marks a fork that was synthesized for a thread that was already running. The thread
	// does not inherit its parent's mappings.
	Existing bool
}

// beginRecord starts a record in b's memory. sealRecord completes it.
func beginRecord(b []byte, t RecordType, misc uint16) []byte {
	return le.AppendUint64(b[:0], uint64(t)|uint64(misc)<<32)
}

func sealRecord(b []byte) []byte {
	le.PutUint16(b[6:], uint16(len(b)))
	return b
}

func recordType(b []byte) RecordType { return RecordType(le.Uint32(b)) }
func recordMisc(b []byte) uint16     { return le.Uint16(b[4:]) }
func recordSize(b []byte) int        { return int(le.Uint16(b[6:])) }

// wholeRecords returns the length of the whole records that b starts with.
func wholeRecords(b []byte) int {
	n := 0
	for len(b)-n >= headerSize {
		size := recordSize(b[n:])
		if size < headerSize || size > len(b)-n {
			break
		}
		n += size
	}
	return n
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		b = le.AppendUint64(b, w)
	}
	return b
}

// pair returns the word that holds two 32-bit fields.
func pair(first, second uint32) uint64 { return uint64(first) | uint64(second)<<32 }
