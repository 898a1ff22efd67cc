package output

import (
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// Crash is a signal that ends a process. Code and Address are those of its siginfo_t. All but Signal is 0 if it cannot be read.
type Crash struct {
	Signal, Code   int32
	Address        uint64
	BX, BP, SP, IP uint64
	Stack          []byte
}

// Crashed records a crash of the thread.
func (t *Thread) Crashed(time uint64, c Crash) {
	t.finishBlock()
	t.out.queue.add(item{kind: crashItem, pid: t.pid, tid: t.tid, time: max(time, t.latest, t.out.roundTime), crash: &c})
}

// forCrashes returns the id of probetab.CrashEvent.
func (e *events) forCrashes() uint64 {
	if e.crashes == 0 {
		signal, code := scalar(probetab.FieldSignal, 8, 4), scalar(probetab.FieldCode, 12, 4)
		signal.Type, signal.Signed, code.Type, code.Signed = "int", true, "int", true
		e.crashes = e.declare(probetab.CrashEvent, &tracepoint.Format{
			Fields: append(tracepoint.CommonFields(), signal, code, scalar(probetab.FieldAddress, 16, 8)),
			Print:  `"sig=%d code=%d address=0x%Lx", REC->sig, REC->code, REC->address`,
		}, func(a *perfdata.Attr) {
			a.SampleType |= perfdata.SampleCallchain | perfdata.SampleRegsUser | perfdata.SampleStackUser
			a.Flags |= perfdata.FlagExcludeCallchainKernel | perfdata.FlagExcludeCallchainUser
			a.SampleRegsUser, a.SampleStackUser = 1<<perfdata.RegBX|1<<perfdata.RegBP|1<<perfdata.RegSP|1<<perfdata.RegIP, packed.MaxStack
		})
	}
	return e.crashes
}

func (w *writer) writeCrash(it *item) {
	const abi64 = 2
	c, id := it.crash, w.events.forCrashes()
	b := appendWords(beginSample(w.buffer[:0], id, c.IP, it, it.time), 0) // the chain
	b, raw := beginRaw(b, id, it.tid)
	b = endRaw(appendWords(b, halves(int(c.Signal), int(c.Code)), c.Address), raw)
	size := uint64(len(c.Stack))
	if b = append(appendWords(b, abi64, c.BX, c.BP, c.SP, c.IP, size), c.Stack...); size > 0 {
		b = appendWords(b, size)
	}
	w.buffer = sealRecord(b, 0)
	w.sink.Hits(w.buffer, 1)
}
