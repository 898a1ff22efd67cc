package perfdata

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// The batches in flight must take longer to process than it takes to wake a sleeping core.
// Otherwise the producer and the consumer take turns instead of running in parallel.
const (
	batches      = 8
	batchRecords = 512
	batchBlocks  = 3
	blockSize    = maxRecordSize + 1
)

// batch is a group of decoded records.
type batch struct {
	records []Record
	blocks  [][]byte // no later batch refers to them

	// At most one of these is set. The consumer handles it after the records.
	callback func()
	err      error
	fault    any
}

// relay carries records from the goroutine that decodes them, the producer, to the goroutine that
// calls Reader.Next, the consumer.
type relay struct {
	running bool  // the producer has started
	held    batch // the batch that the consumer is using

	// The producer writes to filling for every record, so it shares no cache line with the
	// consumer's fields.
	_       cpu.CacheLinePad
	filling batch
	_       cpu.CacheLinePad

	blocks [][]byte // free ones
	copies []byte   // the block that copyToBlock fills

	full, empty  chan batch
	callbackDone chan struct{}
	stopped      chan struct{}
}

func newRelay() *relay {
	return &relay{
		full: make(chan batch, batches), empty: make(chan batch, batches),
		callbackDone: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
}

// take recycles the previous batch, and returns the next records and the error that follows them.
// The first call starts the producer, which runs produce. The error is the result of produce, and
// take must not be called again after it has returned one.
func (r *relay) take(produce func() error) ([]Record, error) {
	if b := r.held; !r.running {
		for range batches - 1 {
			r.empty <- batch{}
		}
		r.running = true
		go r.run(produce)
	} else {
		if b.fault != nil {
			panic(b.fault) // at every later call too
		}
		callback := b.callback
		r.empty <- b
		if callback != nil {
			callback()
			r.callbackDone <- struct{}{}
		}
	}
	r.held = <-r.full
	return r.held.records, r.held.err
}

func (r *relay) run(produce func() error) {
	defer close(r.full)
	defer func() {
		// Pass a panic on to the consumer, whose caller may have a way to report it.
		if fault := recover(); fault != nil {
			r.full <- batch{fault: fault}
		}
	}()
	err := produce()
	r.filling.err = err
	r.full <- r.filling
}

// stop ends the producer, and waits until it has exited.
func (r *relay) stop() {
	if !r.running {
		return
	}
	close(r.stopped)
	for range r.full {
	}
	*r = relay{}
}

// add returns a new record to fill in.
func (r *relay) add() *Record {
	if len(r.filling.records) == batchRecords {
		r.send()
	}
	b := &r.filling
	n := len(b.records)
	if b.records == nil {
		b.records = make([]Record, 0, batchRecords)
	}
	b.records = b.records[:n+1]
	return &b.records[n]
}

// copyToBlock returns a copy of a record's bytes, for the next add.
func (r *relay) copyToBlock(b []byte) []byte {
	if len(b) > cap(r.copies)-len(r.copies) {
		if r.copies != nil {
			r.giveBack(r.copies)
		}
		r.copies = r.borrow()[:0]
	}
	start := len(r.copies)
	r.copies = append(r.copies, b...)
	return r.copies[start:len(r.copies):len(r.copies)]
}

// borrow returns a block that records may refer to.
func (r *relay) borrow() []byte {
	last := len(r.blocks) - 1
	if last < 0 {
		return make([]byte, blockSize)
	}
	block := r.blocks[last]
	r.blocks = r.blocks[:last]
	return block
}

// giveBack frees a block once the consumer is done with the records so far.
func (r *relay) giveBack(block []byte) {
	if r.filling.blocks = append(r.filling.blocks, block[:blockSize]); len(r.filling.blocks) == batchBlocks {
		r.send()
	}
}

// dropLast undoes add.
func (r *relay) dropLast() { r.filling.records = r.filling.records[:len(r.filling.records)-1] }

// send passes on the records so far.
func (r *relay) send() {
	r.full <- r.filling
	b := receive(r.empty, r.stopped)
	r.blocks = append(r.blocks, b.blocks...)
	if last := len(b.records) - 1; last >= 0 {
		b.records[last].Note = nil // a note ends its batch, and may be large
	}
	r.filling = batch{records: b.records[:0], blocks: b.blocks[:0]}
}

// syncWithConsumer waits until the consumer has finished all records so far, and has it call f,
// which may be nil. The consumer then waits for the next batch, so until the next send the producer
// may change the data that the two share.
func (r *relay) syncWithConsumer(f func()) {
	if f == nil {
		f = func() {}
	}
	if !r.running {
		f() // the producer has not started, so this is the consumer
		return
	}
	r.filling.callback = f
	r.send()
	receive(r.callbackDone, r.stopped)
}

// receive returns the next value of a channel. If the relay is stopped first, it ends the calling
// goroutine.
func receive[T any](from chan T, stopped chan struct{}) (v T) {
	select {
	case v = <-from:
	case <-stopped:
		runtime.Goexit()
	}
	return v
}
