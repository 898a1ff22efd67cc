package output

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// A thread that waits while its library is patched wakes over ten thousand times a second, to see whether it may go on.
// Those wakings are not the program's, so their switches are left out, and the thread seems to sleep through its wait.

// hold is a time in which a thread waits for the recorder.
type hold struct {
	tid      int
	from, to uint64
}

// Hold says that a thread waits for the recorder from a time on.
func (o *Output) Hold(tid int, time uint64) {
	if o.kernel != nil {
		o.holds = append(o.holds, hold{tid, time, math.MaxUint64})
	}
}

// Release ends a Hold. The thread must not go on before that time.
func (o *Output) Release(tid int, time uint64) {
	for i := range o.holds {
		if h := &o.holds[i]; h.tid == tid {
			h.to = min(h.to, time)
		}
	}
}

// withoutWakings returns the kernel's records up to the present time without the wakings in holds. It reuses their memory.
func (o *Output) withoutWakings(records []byte) []byte {
	if len(o.holds) == 0 {
		return records
	}
	kept := records[:0]
	var last []byte // in kept
	for record := range eachRecord(records) {
		if last != nil && o.isWaking(last, record) {
			kept, last = kept[:len(kept)-len(last)], nil
			continue
		}
		kept = append(kept, record...)
		last = kept[len(kept)-len(record):]
	}
	o.holds = slices.DeleteFunc(o.holds, func(h hold) bool { return h.to != math.MaxUint64 })
	return kept
}

// isWaking reports whether two records that follow each other in a ring are those of a held thread that has got a CPU and left it.
func (o *Output) isWaking(in, out []byte) bool {
	const longest = 200_000 // ns; a signal's handler may be running if it takes more
	isOut := func(record []byte) bool { return le.Uint16(record[4:])&unix.PERF_RECORD_MISC_SWITCH_OUT != 0 }
	if !isSwitch(in) || !isSwitch(out) || isOut(in) || !isOut(out) || switchThread(in) != switchThread(out) || sampleTime(out)-sampleTime(in) > longest {
		return false
	}
	return slices.ContainsFunc(o.holds, func(h hold) bool {
		return h.tid == switchThread(in) && h.from <= sampleTime(in) && sampleTime(out) <= h.to
	})
}
