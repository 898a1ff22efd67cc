package output

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/inbox"
)

// The routines make system calls, as to read behind a pointer. The kernel reports them like the
// program's own, so they are told apart here by the address that they are made from.

// ownCalls finds the samples of the routines' system calls.
type ownCalls struct {
	events map[uint64]*perfdata.Attr // those of system calls, by the kernel's ids
	areas  map[int][]ownArea         // by process; forked ones share the slices, so these never change
}

type ownArea struct {
	start, end uint64
	until      uint64 // the time of the exec that has unmapped it
}

// OwnCode says that a process has got routines between two addresses. It must come before they run.
func (o *Output) OwnCode(pid int, start, end uint64) {
	o.takeKernel() // which may have the exec that led here
	if c := &o.ownCalls; c.events != nil {
		c.areas[pid] = append(slices.Clip(c.areas[pid]), ownArea{start, end, math.MaxUint64})
	}
}

// remove takes the routines' system calls out of a batch.
func (c *ownCalls) remove(batch *inbox.Batch) {
	for _, e := range batch.Events {
		if !inbox.OfSyscalls(e.Name) {
			continue
		}
		if c.events == nil {
			c.events, c.areas = map[uint64]*perfdata.Attr{}, map[int][]ownArea{}
		}
		for _, id := range e.IDs {
			c.events[id] = &e.Attr
		}
	}
	if len(c.areas) == 0 {
		return
	}
	c.follow(batch.Sideband)
	kept := batch.Samples[:0]
	for record := range eachRecord(batch.Samples) {
		if !c.isOwn(record) {
			kept = append(kept, record...)
		}
	}
	batch.Samples = kept
}

// follow passes areas on at forks, and ends them at execs.
func (c *ownCalls) follow(sideband []byte) {
	timeOf := func(record []byte) uint64 { return le.Uint64(record[len(record)-trailerSize+8:]) }
	for _, record := range slices.SortedStableFunc(eachRecord(sideband), func(a, b []byte) int { return cmp.Compare(timeOf(a), timeOf(b)) }) {
		kind, misc, pid := perfdata.RecordType(le.Uint32(record)), le.Uint16(record[4:]), int(le.Uint32(record[8:]))
		switch {
		case kind == perfdata.RecordFork:
			c.areas[pid] = c.areas[int(le.Uint32(record[12:]))]
		case kind == perfdata.RecordComm && misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0:
			var ended []ownArea // this batch may still have calls from before the exec
			for _, a := range c.areas[pid] {
				if a.until == math.MaxUint64 {
					ended = append(ended, ownArea{a.start, a.end, timeOf(record)})
				}
			}
			c.areas[pid] = ended
		}
	}
}

func (c *ownCalls) isOwn(record []byte) bool {
	attr := c.events[le.Uint64(record[atSampleID:])]
	if perfdata.RecordType(le.Uint32(record)) != perfdata.RecordSample || attr == nil {
		return false
	}
	// The registers follow the raw data, after their ABI. That is 0 if there are none.
	raw := atRawSize(record, attr.SampleType)
	regs := record[raw+4+int(le.Uint32(record[raw:])):]
	if le.Uint64(regs) == 0 {
		return false
	}
	ip, time := le.Uint64(regs[8+8*bits.OnesCount64(attr.SampleRegsUser&(1<<perfdata.RegIP-1)):]), sampleTime(record)
	return c.hasRoutinesAt(int(le.Uint32(record[atSamplePID:])), ip, time)
}

// hasRoutinesAt reports whether a process had routines at an address.
//
// The rings are emptied one after the other, so a child's first calls can come a batch before the record of its
// fork. Its parent is then unknown, but it is one of the others.
func (c *ownCalls) hasRoutinesAt(pid int, ip, time uint64) bool {
	hasIP := func(a ownArea) bool { return a.start <= ip && ip < a.end && time < a.until }
	if areas, known := c.areas[pid]; known {
		return slices.ContainsFunc(areas, hasIP)
	}
	for _, areas := range c.areas {
		if slices.ContainsFunc(areas, hasIP) {
			return true
		}
	}
	return false
}
