package decode

import (
	"errors"
	"io"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// The methods here serve those who describe or copy a recording as a whole.

// EachStep calls f for each step, to the end of the recording.
func (d *Decoder) EachStep(f func(*pair.Step)) error {
	for {
		err := d.Refill()
		for i := range d.batch.Steps {
			f(&d.batch.Steps[i])
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Unwinder returns the one that finds the steps' stacks and names.
func (d *Decoder) Unwinder() *stackwalk.Unwinder { return d.unwinder }

// Info returns what the file has said so far of the recording as a whole.
func (d *Decoder) Info() perfdata.Info { return d.src.Info() }

// Tables returns the probe tables so far.
func (d *Decoder) Tables() (list []*probetab.Table) {
	for _, t := range d.tables.all {
		list = append(list, t.Table)
	}
	return list
}

// LeftOut returns what the recorder's filter has left out, or nil. It is known at the end.
func (d *Decoder) LeftOut() *probetab.LeftOut {
	if d.kept == nil {
		return nil
	}
	return d.kept.leftOut
}
