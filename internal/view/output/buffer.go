// Package output carries the text of the views to a file or a terminal.
package output

import (
	"io"
	"sync/atomic"
)

// ChunkSize is how many bytes are worth a write.
const ChunkSize = 256 << 10

// spareChunks lets the caller go on while the writing goroutine waits for a CPU.
const spareChunks = 3

// Buffer collects output in large chunks, which a second goroutine writes.
// Callers append to B and call [Buffer.Spill] now and then.
type Buffer struct {
	B []byte
	// Expand, if it is set before the first write, lets B hold shorthand. No piece of that may be cut by a Spill or a Flush.
	Expand Expander

	full, free chan []byte // the writing goroutine closes free when it ends
	failed     atomic.Pointer[error]
	err        error // failed, as of the last Flush
}

// Expander appends the output that the start of src stands for, and returns the rest of src.
// It stops once dst has ChunkSize bytes. It runs on the goroutine that writes.
type Expander func(dst, src []byte) (_, rest []byte)

// NewBuffer returns a Buffer that writes to w. It must be closed.
func NewBuffer(w io.Writer) *Buffer {
	b := &Buffer{B: make([]byte, 0, 2*ChunkSize), full: make(chan []byte, spareChunks), free: make(chan []byte, spareChunks+1)}
	for range spareChunks {
		b.free <- nil
	}
	go b.writeChunks(w)
	return b
}

func (b *Buffer) writeChunks(w io.Writer) {
	defer close(b.free)
	var text []byte
	for chunk := range b.full {
		for rest := chunk; len(rest) > 0 && b.failed.Load() == nil; {
			if b.Expand == nil {
				text, rest = rest, nil
			} else {
				text, rest = b.Expand(text[:0], rest)
			}
			if _, err := w.Write(text); err != nil {
				b.failed.Store(&err)
			}
		}
		b.free <- chunk
	}
}

// Spill starts to write B if it is large enough. It returns the first error of any write.
func (b *Buffer) Spill() error {
	if len(b.B) >= ChunkSize {
		b.Flush()
	}
	return b.err
}

// Flush starts to write B, whatever its size.
func (b *Buffer) Flush() {
	if len(b.B) > 0 && b.err == nil {
		next := <-b.free
		b.full <- b.B
		b.B = next
		b.noteError()
	}
	b.B = b.B[:0]
}

func (b *Buffer) noteError() {
	if err := b.failed.Load(); err != nil {
		b.err = *err
	}
}

// Close writes what is left and waits for it.
func (b *Buffer) Close() error {
	b.Flush()
	close(b.full)
	for range b.free { // until the last write is done
	}
	b.noteError()
	return b.err
}
