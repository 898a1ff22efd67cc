package output

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/perfdata"
)

// The records here are laid out as in include/uapi/linux/perf_event.h. They are made as bytes,
// because they wait among the blocks.

var le = binary.LittleEndian

// Comm records a thread's new name. exec says that its process has replaced its program.
func (o *Output) Comm(time uint64, pid, tid int, name string, exec bool) {
	kind, misc := sidebandItem, uint16(0)
	if exec {
		kind, misc = endItem, unix.PERF_RECORD_MISC_COMM_EXEC
	}
	b := appendWords(beginRecord(nil, perfdata.RecordComm, misc), halves(pid, tid))
	o.finishBlockOf(tid)
	o.addObserved(item{kind: kind, pid: pid, tid: tid, time: time, bytes: appendName(b, name)})
}

// Fork records the start of a thread or a process.
func (o *Output) Fork(time uint64, pid, tid, parentPID, parentTID int) {
	it := item{kind: sidebandItem, pid: pid, tid: tid, time: time}
	if pid != parentPID {
		it.kind, it.parent = forkItem, parentTID
	}
	it.bytes = appendWords(beginRecord(nil, perfdata.RecordFork, 0), halves(pid, parentPID), halves(tid, parentTID), time)
	o.finishBlockOf(parentTID)
	o.addObserved(it)
}

// Exit records the end of a thread.
func (o *Output) Exit(time uint64, pid, tid int) {
	if t := o.threads[tid]; t != nil {
		t.finishBlock()
		time = max(time, t.latest) // the times of hits are converted from another clock
		delete(o.threads, tid)
	}
	b := appendWords(beginRecord(nil, perfdata.RecordExit, 0), halves(pid, pid), halves(tid, tid), time)
	o.addObserved(item{kind: endItem, pid: pid, tid: tid, time: time, bytes: b})
}

// Mapped records a mapping of code, and what else there is to know of its file.
func (o *Output) Mapped(time uint64, pid, tid int, m procfs.Mapping) {
	o.finishBlockOf(tid)
	for _, data := range o.sink.IdentifyFile(tid, m) {
		o.addObserved(mappingItem(time, pid, tid, data, unix.PERF_RECORD_MISC_MMAP_DATA, perfdata.ProtRead))
	}
	if m.Path == "" {
		m.Path = "//anon"
	}
	o.addObserved(mappingItem(time, pid, tid, m, 0, perfdata.ProtRead|perfdata.ProtExec))
}

func mappingItem(time uint64, pid, tid int, m procfs.Mapping, misc uint16, prot int) item {
	b := appendWords(beginRecord(nil, perfdata.RecordMmap2, uint16(perfdata.ModeUser)|misc),
		halves(pid, tid), m.Start, m.End-m.Start, m.Offset, halves(int(m.File.Major), int(m.File.Minor)), m.File.Inode,
		0, halves(prot, unix.MAP_PRIVATE))
	return item{kind: sidebandItem, pid: pid, tid: tid, time: time, bytes: appendName(b, m.Path)}
}

// addObserved adds what the patch engine has seen. If the kernel reports the same, the item has no record,
// and only keeps the writer's open calls up to date.
func (o *Output) addObserved(it item) {
	if o.kernel.HasSideband() {
		it.time, it.bytes = 0, nil
		o.queue.add(it)
		return
	}
	o.addSideband(it)
}

// addSideband completes a record with its sample id. The caller has finished the thread's block, so
// that hits of the same time stay on their side of the record.
func (o *Output) addSideband(it item) {
	it.time = max(it.time, o.roundTime)
	it.bytes = sealRecord(appendWords(it.bytes, halves(it.pid, it.tid), it.time, sidebandID), 0)
	o.queue.add(it)
}

func beginRecord(b []byte, kind perfdata.RecordType, misc uint16) []byte {
	return le.AppendUint64(b, uint64(kind)|uint64(misc)<<32)
}

// sealRecord gives the record from an offset on its size.
func sealRecord(b []byte, start int) []byte {
	le.PutUint16(b[start+6:], uint16(len(b)-start))
	return b
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		b = le.AppendUint64(b, w)
	}
	return b
}

func appendName(b []byte, name string) []byte {
	return pad(append(append(b, name[:min(len(name), unix.PathMax)]...), 0))
}

func pad(b []byte) []byte { return append(b, make([]byte, -len(b)&7)...) }

// halves returns the word that holds two 32-bit fields.
func halves(first, second int) uint64 { return uint64(uint32(first)) | uint64(uint32(second))<<32 }
