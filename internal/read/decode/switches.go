package decode

import (
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

func isSwitch(rec *perfdata.Record) bool {
	return rec.Type == unix.PERF_RECORD_SWITCH || rec.Type == unix.PERF_RECORD_SWITCH_CPU_WIDE
}

// switched handles a record of a context switch. In both of its forms, the sample id has the thread that it is about.
func (d *Decoder) switched(rec *perfdata.Record) {
	d.pairer.Advance(rec.Time, cpuOf(rec))
	switch {
	case d.Session == nil || !d.Session.OffCPU || !hasThread(rec):
	case rec.Misc&unix.PERF_RECORD_MISC_SWITCH_OUT != 0:
		d.pairer.SwitchedOut(rec.TID, rec.Misc&unix.PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0)
	default:
		d.pairer.SwitchedIn(rec.TID)
	}
}

// hasThread reports whether a record's id is that of one thread. The idle tasks and those
// outside the recorder's PID namespace all have 0, and those that have exited -1.
func hasThread(rec *perfdata.Record) bool { return rec.TID != 0 && rec.TID != noThread }

// ringMark handles a LOST record without a count, which may say when a ring of the kernel was full.
func (d *Decoder) ringMark(rec *perfdata.Record) {
	switch {
	case !d.patched || rec.Type != perfdata.RecordLost:
	case rec.Misc&probetab.MiscRingFull != 0:
		d.pairer.RingFull()
		d.opts.Warn("a ring of the kernel was full for a while, so it is not known how threads waited or what they asked of the kernel meanwhile; " +
			"record with a larger -m")
	case rec.Misc&probetab.MiscRingHasRoom != 0:
		d.pairer.RingHasRoom()
	}
}

// warnOfGoroutines says why a table's calls will have no time off the CPU.
func (d *Decoder) warnOfGoroutines(t *probetab.Table) {
	for i := 0; d.Session != nil && d.Session.OffCPU && i < len(t.Funcs); i++ {
		if t.Funcs[i].Go {
			d.opts.Warn("the kernel does not know when a goroutine runs, so the time of Go functions is not split into running and waiting, " +
				"except in the system calls of --syscalls")
			return
		}
	}
}
