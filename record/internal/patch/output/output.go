// Package output takes the patch engine's hits to the sink.
//
// Every hit first goes into its thread's block, which is cheap. A finished block is then written
// as it is, or as one ordinary sample for each hit (samples.go), which stock perf can list.
// While it is not yet clear which, blocks wait in a queue (queue.go).
// The kernel's records, if there are any, take the same way (kernel.go).
package output

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/inbox"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

// Options mean what those of engine.Options do.
type Options struct {
	Pack              string // "auto" or "", "always" or "never"
	Live              bool   // the output is a pipe
	Stack             fetch.Stack
	AutoStack, Values bool
	Kernel            *inbox.Inbox // or nil
}

// Output writes one recording. It is not safe for concurrent use.
type Output struct {
	sink      *sink.Sink
	kernel    *inbox.Inbox // or nil
	ownCalls  ownCalls
	holds     []hold // those of which records may still come
	queue     *queue
	tables    *tables
	blockSize int

	threads   map[int]*Thread // by their ids, until they exit
	open      []*Thread       // those that have a block, the oldest first
	idle      []*packed.Encoder
	roundTime uint64
}

// maxOpen bounds the blocks that are being filled, and so the memory for any number of threads.
const maxOpen = 64

// New returns an Output. It must be called before the sink's file is created.
func New(s *sink.Sink, opts Options) *Output {
	o := &Output{sink: s, kernel: opts.Kernel, tables: new(tables), blockSize: packed.MaxBlock, threads: map[int]*Thread{}}
	maxSize, keepLast := s.Bounds()
	for _, bound := range []int64{maxSize, keepLast} {
		// The sink keeps or drops whole blocks, so they must be small beside its bounds.
		if bound > 0 {
			o.blockSize = int(min(int64(o.blockSize), bound/16))
		}
	}
	s.DumpAtRounds()
	o.queue = newQueue(newWriter(s, o.tables, opts), opts, keepLast > 0)
	return o
}

// AddTable names the fields of a table's sites, and stores the table. It must come before their hits.
// The caller must not change the table afterwards.
func (o *Output) AddTable(t *probetab.Table) {
	type list struct {
		first *probetab.Span
		count int
	}
	named := map[list][]string{} // sites that fetch the same share their spans
	for i := range t.Sites {
		s := &t.Sites[i]
		if s.Fields = nil; len(s.Spans) == 0 {
			continue
		}
		spans := list{&s.Spans[0], len(s.Spans)}
		if named[spans] == nil {
			named[spans] = fieldNames(s.Spans)
		}
		s.Fields = named[spans]
	}
	o.tables.add(t)
	o.sink.Note(probetab.Note{Table: t})
}

// Thread takes the hits of one thread.
type Thread struct {
	encoder  *packed.Encoder // nil while it has no block
	out      *Output
	pid, tid int
	latest   uint64 // the time of its last hit in a finished block
}

// Thread returns what takes the hits of a new thread.
func (o *Output) Thread(pid, tid int) *Thread {
	o.finishBlockOf(tid) // after an exec, the id is that of an earlier thread
	o.threads[tid] = &Thread{out: o, pid: pid, tid: tid}
	return o.threads[tid]
}

// Add takes the thread's next hit. It keeps nothing of h.
func (t *Thread) Add(h *packed.Hit) {
	if t.encoder == nil || !t.encoder.Add(h) {
		t.addToNewBlock(h)
	}
}

// AddRecords takes the thread's next hits for as long as they are of the most usual kind. It returns the latest time, or 0.
func (t *Thread) AddRecords(r *packed.Records) (time uint64) {
	if t.encoder == nil {
		return 0
	}
	return t.encoder.AddRecords(r)
}

func (t *Thread) addToNewBlock(h *packed.Hit) {
	o := t.out
	if t.finishBlock(); len(o.open) == maxOpen {
		o.open[0].finishBlock()
	}
	if n := len(o.idle); n > 0 {
		t.encoder, o.idle = o.idle[n-1], o.idle[:n-1]
	} else {
		t.encoder = new(packed.Encoder)
	}
	o.open = append(o.open, t)
	t.encoder.Reset(o.blockSize, max(t.latest, o.roundTime))
	t.encoder.Add(h)
}

// Close says that all of the thread's hits are in.
func (t *Thread) Close() { t.finishBlock() }

func (t *Thread) finishBlock() {
	if t.encoder == nil {
		return
	}
	o := t.out
	o.takeKernel()
	block, header := t.encoder.Finish()
	o.queue.add(item{kind: blockItem, pid: t.pid, tid: t.tid, time: header.First, bytes: block, header: header})
	i := slices.Index(o.open, t)
	o.open, o.idle = slices.Delete(o.open, i, i+1), append(o.idle, t.encoder)
	t.encoder, t.latest = nil, header.Last
}

func (o *Output) finishBlockOf(tid int) {
	if t := o.threads[tid]; t != nil {
		t.finishBlock()
	}
}

func (o *Output) finishBlocks() {
	for len(o.open) > 0 {
		o.open[0].finishBlock()
	}
}

// FinishRound says that all hits and other records up to a time are in, and that none which follows is earlier.
func (o *Output) FinishRound(time uint64) {
	o.finishBlocks()
	o.takeKernel()
	o.roundTime = max(o.roundTime, time)
	o.queue.add(item{kind: roundItem, time: o.roundTime})
}

// Close passes on all that is left. It does not close the sink.
func (o *Output) Close() {
	o.finishBlocks()
	o.takeKernel()
	o.queue.close()
	o.tables.close()
}
