package perfdata

import (
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"syscall"
	"testing"
)

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// memFile is a file on a disk that is full at limit, unless that is 0.
type memFile struct {
	data  []byte
	limit int
}

func (f *memFile) WriteAt(p []byte, at int64) (n int, err error) {
	if f.limit > 0 && int(at)+len(p) > f.limit {
		p, err = p[:max(f.limit-int(at), 0)], syscall.ENOSPC
	}
	f.data = append(f.data, make([]byte, max(int(at)+len(p)-len(f.data), 0))...)
	return copy(f.data[at:], p), err
}

func (f *memFile) Write(p []byte) (int, error) { return f.WriteAt(p, int64(len(f.data))) }

func (f *memFile) Truncate(size int64) error {
	f.data = f.data[:size]
	return nil
}

type mode struct {
	name           string
	pipe, compress bool
}

var modes = []mode{{"file", false, false}, {"pipe", true, false}, {"zstd", false, true}, {"zstd pipe", true, true}}

var testInfo = Info{
	Cmdline: []string{"gouprobe", "record", "--", "./app", ""}, Hostname: "box", OSRelease: "6.1.0", Arch: "x86_64",
	CPUs: 4, Clock: &Clock{ID: 1, Time: 1e9, Wall: 1.7e18},
}

func (m mode) writer(t fataler, f *memFile) *Writer {
	o := WriterOptions{Info: testInfo, Compress: m.compress}
	if m.pipe {
		w, err := NewPipeWriter(f, o)
		must(t, err)
		return w
	}
	w, err := NewWriter(f, o)
	must(t, err)
	return w
}

// contents is all that a Reader delivered.
type contents struct {
	*Reader
	records  []Record
	warnings []string
	err      error
}

func readAll(in io.Reader, o ReaderOptions) *contents {
	c := &contents{}
	o.Warn = func(s string) { c.warnings = append(c.warnings, s) }
	if c.Reader, c.err = NewReader(in, o); c.err != nil {
		return c
	}
	defer func() { _ = c.Close() }()
	for {
		r, err := c.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				c.err = err
			}
			return c
		}
		c.records = append(c.records, keep(r))
	}
}

// keep copies a record, which the Reader reuses, without the fields that records of other types have left in it.
func keep(r *Record) Record {
	k := Record{Type: r.Type, Misc: r.Misc, Origin: r.Origin, Event: r.Event, Bytes: slices.Clone(r.Bytes)}
	switch r.Type {
	case RecordSample:
		s := r.Sample
		s.Callchain, s.Raw, s.Stack = slices.Clone(s.Callchain), slices.Clone(s.Raw), slices.Clone(s.Stack)
		s.Regs.Values = slices.Clone(s.Regs.Values)
		k.Sample = s
	case RecordMmap, RecordMmap2:
		k.Mmap = r.Mmap
	case RecordComm:
		k.Comm = r.Comm
	case RecordFork, RecordExit:
		k.Task = r.Task
	case RecordLost, RecordLostSamples:
		k.Lost = r.Lost
	case RecordNote:
		k.Note = slices.Clone(r.Note)
	}
	return k
}

func (c *contents) ofType(t RecordType) []Record {
	return slices.DeleteFunc(slices.Clone(c.records), func(r Record) bool { return r.Type != t })
}

func (c *contents) samples() []Record { return c.ofType(RecordSample) }

// clean fails the test if there was an error or a warning.
func (c *contents) clean(t fataler) *contents {
	t.Helper()
	if c.err != nil || len(c.warnings) > 0 {
		t.Fatalf("error %v, warnings %q", c.err, c.warnings)
	}
	return c
}

func equal(t fataler, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+.60v\nwant %+.60v", what, got, want)
	}
}

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}
