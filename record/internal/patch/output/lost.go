package output

import "github.com/gouprobe/gouprobe/perfdata"

// Lost records that the thread has dropped hits between its last one and a time.
func (t *Thread) Lost(time, count uint64) {
	t.finishBlock()
	t.out.addLoss(item{pid: t.pid, tid: t.tid, time: max(time, t.latest), lost: count})
}

// Lost records that threads have dropped hits of which none is in the recording.
func (o *Output) Lost(time, count uint64) { o.addLoss(item{pid: -1, tid: -1, time: time, lost: count}) }

func (o *Output) addLoss(it item) {
	it.kind, it.time = lostItem, max(it.time, o.roundTime)
	o.queue.add(it)
}

// writeLoss writes a loss with its thread, which tells a reader that the others have lost nothing.
func (w *writer) writeLoss(it *item) {
	b := appendWords(beginRecord(nil, perfdata.RecordLost, 0), sidebandID, it.lost, halves(it.pid, it.tid), it.time, sidebandID)
	w.sink.Loss(sealRecord(b, 0), it.lost)
	delete(w.calls, it.tid)
}
