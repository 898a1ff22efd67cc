// Package archive copies a recording together with all that its views need of the binaries.
package archive

import (
	"errors"
	"io"
	"os"

	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/attachment"
)

// Options say where the binaries are, as those of package report do.
type Options struct {
	Symfs     string
	DebugDirs []string
	Warn      func(string) // not nil
}

// Write writes an archive of the recording at path, which must be a regular file.
func Write(w io.Writer, path string, o Options) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	before, err := f.Stat()
	if err != nil {
		return err
	}
	whole := func() *io.SectionReader { return io.NewSectionReader(f, 0, before.Size()) }

	// Which frames are looked at depends on how the calls are paired. That differs between the views that need
	// stacks and those that do not, and after losses between a file and a pipe, in which no reader can look ahead.
	var c stackwalk.Collection
	warn := decode.WarnOnce(o.Warn)
	for _, noStacks := range []bool{false, true} {
		options := decode.Options{Symfs: o.Symfs, DebugDirs: o.DebugDirs, NoDemangle: true, NoStacks: noStacks, Warn: warn}
		lost, err := collect(&c, func() (*decode.Decoder, error) { return decode.Open(path, options) })
		if err == nil && lost {
			_, err = collect(&c, func() (*decode.Decoder, error) { return decode.New(whole(), options) })
		}
		if err != nil {
			return err
		}
	}
	attachments, err := c.Attachments()
	if err != nil {
		return err
	}
	if now, err := os.Stat(path); err != nil || !os.SameFile(before, now) || now.Size() != before.Size() || !now.ModTime().Equal(before.ModTime()) {
		return errors.New("the recording has changed while it was read; archive it when the recorder has ended")
	}
	return attachment.Copy(w, whole(), attachments)
}

// collect makes one pass over a recording, and reports whether that has lost samples.
func collect(c *stackwalk.Collection, open func() (*decode.Decoder, error)) (lost bool, err error) {
	d, err := open()
	if err != nil {
		return false, err
	}
	defer func() { _ = d.Close() }()
	d.Unwinder().Collect(c)
	err = d.EachStep(func(s *pair.Step) { d.Batch().Values(s) }) // a pointer to a function is shown by its name
	d.Unwinder().Complete()
	return d.Lost > 0, err
}
