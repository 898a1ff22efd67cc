package scope

import (
	"errors"
	"os"
	"time"

	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// tap is the input of the stream. Through it, the Scope sees the sideband and gets its turn between reads.
type tap struct{ *Scope }

func (t tap) Opened(b *decode.Batch, u *stackwalk.Unwinder) {
	u.FindFiles(t.files.find)
	t.writer = newWriter(t.out, b)
	t.queue = newQueue(t.opts.Filter, b, t.writer)
}

func (t tap) Sideband(rec *perfdata.Record) {
	switch rec.Type {
	case perfdata.RecordMmap, perfdata.RecordMmap2, perfdata.RecordComm, perfdata.RecordFork, perfdata.RecordExit:
		t.queue.addSideband(rec)
	}
}

// Read does the periodic work. The decoder reads only when all its steps have been taken.
func (t tap) Read(b []byte) (int, error) {
	for {
		if time.Since(t.lastTick) >= tickTime && t.events != nil {
			t.tick()
		}
		if in, ok := t.in.(*os.File); ok {
			_ = in.SetReadDeadline(time.Now().Add(tickTime))
		}
		n, err := t.in.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if t.queue != nil {
			t.queue.advance(records.Now() - uint64(engineLag))
		}
	}
}
