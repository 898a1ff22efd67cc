// Package perfdata reads and writes perf.data, the file format of Linux perf.
//
// A [Reader] delivers the records of a file or a pipe in time order. A [Writer]
// makes recordings that stock perf reads. Structs may gain fields, so name the
// fields in their literals.
//
// The layouts are those of include/uapi/linux/perf_event.h and
// tools/perf/Documentation/perf.data-file-format.txt in the kernel's source.
// Only little-endian files are supported.
package perfdata

import (
	"encoding/binary"
	"fmt"

	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

var le = binary.LittleEndian

// Event describes one source of records.
type Event struct {
	// Name is what perf lists, such as "cycles:u" or "sched:sched_switch".
	Name string
	Attr Attr
	// IDs are the kernel's ids for the event: one for each descriptor opened.
	IDs []uint64
	// Format describes Sample.Raw, and its ID equals Attr.Config. It is nil if the event is not a
	// tracepoint, or if the file lacks the format.
	Format *tracepoint.Format
	// Index counts the file's events from 0. A Writer ignores it.
	Index int

	layout layout
}

// Attr is the first 128 bytes of struct perf_event_attr. perf 6.1 accepts no more (read_attr).
type Attr struct {
	Type             uint32
	_                uint32 // size
	Config           uint64
	SamplePeriod     uint64 // a frequency with FlagFreq
	SampleType       uint64 // Sample… bits
	ReadFormat       uint64
	Flags            uint64 // Flag… bits
	Wakeup           uint32
	BreakpointType   uint32
	Config1          uint64
	Config2          uint64
	BranchSampleType uint64
	SampleRegsUser   uint64
	SampleStackUser  uint32
	ClockID          int32
	SampleRegsIntr   uint64
	AuxWatermark     uint32
	SampleMaxStack   uint16
	_                uint16
	AuxSampleSize    uint32
	_                uint32
	SigData          uint64
}

// Some values of Attr.Type.
const (
	TypeHardware   = 0
	TypeSoftware   = 1
	TypeTracepoint = 2
)

// ConfigDummy is the Attr.Config of the software event that never samples.
const ConfigDummy = 9

// Bits of Attr.SampleType. A Reader steps over the fields that [Sample] and [Origin] do not have.
const (
	SampleIP = 1 << iota
	SampleTID
	SampleTime
	SampleAddr
	SampleRead
	SampleCallchain
	SampleID
	SampleCPU
	SamplePeriod
	SampleStreamID
	SampleRaw
	SampleBranchStack
	SampleRegsUser
	SampleStackUser
	SampleIdentifier = 1 << 16
)

// Bits of Attr.Flags that bear on what a file holds. The others are as in perf_event.h too.
const (
	FlagDisabled               = 1 << 0
	FlagExcludeUser            = 1 << 4
	FlagExcludeKernel          = 1 << 5
	FlagMmap                   = 1 << 8
	FlagComm                   = 1 << 9
	FlagFreq                   = 1 << 10
	FlagTask                   = 1 << 13
	FlagSampleIDAll            = 1 << 18
	FlagExcludeCallchainKernel = 1 << 21
	FlagExcludeCallchainUser   = 1 << 22
	FlagMmap2                  = 1 << 23
	FlagCommExec               = 1 << 24
	FlagUseClockID             = 1 << 25
)

const (
	attrSize    = 128
	minAttrSize = 64 // PERF_ATTR_SIZE_VER0
)

func (a *Attr) append(b []byte) []byte {
	at := len(b)
	b, _ = binary.Append(b, le, a) // cannot fail: Attr has a fixed size
	le.PutUint32(b[at+4:], attrSize)
	return b
}

// decodeAttr reads an attr of any size. Fields that b lacks are zero.
func decodeAttr(b []byte) (a Attr) {
	var whole [attrSize]byte
	copy(whole[:], b)
	_, _ = binary.Decode(whole[:], le, &a) // cannot fail: the sizes are equal
	return a
}

// genericNames are perf's names for the configs of the first two types.
var genericNames = [][]string{
	TypeHardware: {"cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses",
		"bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"},
	TypeSoftware: {"cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults",
		"major-faults", "alignment-faults", "emulation-faults", "dummy"},
}

// defaultName names an event that the file does not name.
func (e *Event) defaultName() string {
	a := &e.Attr
	switch {
	case e.Format != nil:
		return e.Format.System + ":" + e.Format.Name
	case a.Type < uint32(len(genericNames)) && a.Config < uint64(len(genericNames[a.Type])):
		return genericNames[a.Type][a.Config]
	}
	return fmt.Sprintf("type%d:%#x", a.Type, a.Config)
}
