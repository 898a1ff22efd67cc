package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/gouprobe/gouprobe/internal/host/outfile"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/version"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/ring"
)

// output is the recording's file. Its methods may be called from any
// goroutine. Its first error sticks, and flush and close return it.
type output struct {
	mu     sync.Mutex
	file   *os.File
	w      *perfdata.Writer
	err    error
	counts Stats

	maxSize int64
	full    bool
	reserve int64 // of maxSize, for what the writer adds at its close
	// unwritten sums up, for each CPU, what has found no room since its first record of a loss.
	unwritten map[int]uint64
	flight    *flight // nil unless only the last samples are kept
}

func createOutput(o *Options) (*output, error) {
	out := &output{maxSize: o.MaxSize, reserve: int64(4<<10 + 256*runtime.NumCPU()), unwritten: map[int]uint64{}}
	if o.KeepLast > 0 {
		out.flight = &flight{limit: o.KeepLast}
	}
	var err error
	if out.file, err = openOutput(o.Output); err != nil {
		return nil, err
	}
	options := perfdata.WriterOptions{Compress: o.Compress, Info: machineInfo()}
	if st, statErr := out.file.Stat(); o.Output != "-" && statErr == nil && st.Mode().IsRegular() {
		out.w, err = perfdata.NewWriter(out.file, options)
	} else {
		out.w, err = perfdata.NewPipeWriter(out.file, options)
	}
	if err != nil {
		_ = out.file.Close()
		out.err = err
		return nil, out.failure()
	}
	return out, nil
}

func openOutput(path string) (*os.File, error) {
	if path != "-" {
		return outfile.Rotate(path)
	}
	if term.IsTerminal(unix.Stdout) {
		return nil, errors.New("-o - would write a binary file to the terminal; pipe it into \"gouprobe script -i -\"")
	}
	// On descriptor 1 itself, Go would answer a closed pipe by dying of SIGPIPE.
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, fmt.Errorf("cannot write to standard output: %w", err)
	}
	return os.NewFile(uintptr(fd), "standard output"), nil
}

func machineInfo() perfdata.Info {
	var u unix.Utsname
	_ = unix.Uname(&u)
	return perfdata.Info{
		Cmdline: os.Args, CPUs: runtime.NumCPU(), Hostname: unix.ByteSliceToString(u.Nodename[:]),
		OSRelease: unix.ByteSliceToString(u.Release[:]), Arch: unix.ByteSliceToString(u.Machine[:]),
		Clock: &perfdata.Clock{ID: ring.Clock, Time: ring.Now(), Wall: uint64(time.Now().UnixNano())},
	}
}

func sessionOf(o *Options) *probetab.Session {
	return &probetab.Session{
		Tool: "gouprobe " + version.String(), Command: o.Command, DebugDirs: o.DebugDirs,
		Attached: o.attaches(), Partial: o.KeepLast > 0, NoStacks: o.CallGraph == "none",
	}
}

func (o *output) write(f func(*perfdata.Writer) error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.do(f)
}

// do is write for a caller that has the lock. It reports whether all is well.
func (o *output) do(f func(*perfdata.Writer) error) bool {
	if o.err == nil {
		o.err = f(o.w)
	}
	return o.err == nil
}

func (o *output) note(n probetab.Note) {
	data, err := probetab.Encode(n)
	o.write(func(w *perfdata.Writer) error {
		if err != nil {
			return err
		}
		if t := n.Table; t != nil {
			o.counts.Sites += len(t.Sites)
			for i := range t.Sites {
				if t.Sites[i].Entry {
					o.counts.Functions++
				}
			}
		}
		return w.WriteNote(data)
	})
}

func (o *output) warning(text string) { o.note(probetab.Note{Warning: text}) }

func (o *output) mappedFile(object probetab.Object) {
	o.note(probetab.Note{Mapped: &object})
	o.write(func(w *perfdata.Writer) error {
		if object.BuildID != "" {
			o.reserve += int64(len(object.Path)) + 128
			_ = w.AddBuildID(object.Path, object.BuildID) // perf has room for 20 bytes; the note has it whole
		}
		return nil
	})
}

func (o *output) addEvent(e perfdata.Event) {
	o.write(func(w *perfdata.Writer) error {
		if o.reserve += 512 + 16*int64(len(e.IDs)); e.Format != nil {
			o.reserve += int64(len(e.Format.Text()))
		}
		_, err := w.AddEvent(e)
		return err
	})
}

func (o *output) sideband(record []byte) {
	o.write(func(w *perfdata.Writer) error {
		switch {
		case o.full:
			return nil
		case o.flight != nil:
			o.flight.addSideband(record)
			return nil
		}
		return w.WriteRaw(record)
	})
}

// samples takes the records of one CPU's ring, which tally counts.
func (o *output) samples(cpu int, records ring.Span, tally ring.Tally) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.counts.Lost += tally.Lost
	if o.flight != nil {
		o.flight.addSamples(cpu, records, tally)
		return
	}
	kept := tally
	if room := o.maxSize - o.reserve - o.w.Size(); o.maxSize > 0 && (o.full || int64(records.Len()) > room) {
		if o.full {
			room = 0
		}
		o.full = true
		records, kept = records.Prefix(int(max(room, 0)))
	}
	if !o.do(func(w *perfdata.Writer) error { return w.WriteRaw(records[0], records[1]) }) {
		kept = ring.Tally{}
	}
	o.counts.Samples += kept.Samples
	o.omit(cpu, ring.Tally{Samples: tally.Samples - kept.Samples, Lost: tally.Lost - kept.Lost})
}

func (o *output) finishRound() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.flight != nil {
		o.finishFlightRound()
	} else if !o.full {
		o.do((*perfdata.Writer).FinishRound)
	}
}

// lost records a loss that the kernel has not reported.
func (o *output) lost(cpu int, count uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.counts.Lost += count
	o.writeLost(cpu, ring.Now(), count)
}

func (o *output) writeLost(cpu int, time, count uint64) {
	o.do(func(w *perfdata.Writer) error {
		return w.WriteLost(perfdata.Origin{Time: time, CPU: uint32(cpu)}, count)
	})
}

// omit accounts for records that found no room. To a reader they are a loss:
// other CPUs may have later samples, which must not be paired across the gap.
func (o *output) omit(cpu int, t ring.Tally) {
	o.counts.Omitted += t.Samples
	if _, marked := o.unwritten[cpu]; marked {
		o.unwritten[cpu] += t.Samples + t.Lost // a record for each piece of a backlog would outgrow the reserve
	} else if t != (ring.Tally{}) {
		if o.writeLost(cpu, ring.Now(), t.Samples+t.Lost); o.full {
			o.unwritten[cpu] = 0
		}
	}
}

// stopped returns why nothing more can be written, or Running.
func (o *output) stopped() Reason {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.err != nil:
		return WriteFailed
	case o.full:
		return FileIsFull
	}
	return Running
}

func (o *output) stats() Stats {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.counts
	s.Size = o.w.Size()
	return s
}

func (o *output) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.do((*perfdata.Writer).Flush)
	return o.failure()
}

func (o *output) close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for cpu, count := range o.unwritten {
		if count > 0 {
			o.writeLost(cpu, ring.Now(), count)
		}
	}
	if o.counts.Lost+o.counts.Omitted == 0 {
		o.w.MarkLossless()
	}
	for _, err := range []error{o.w.Close(), o.file.Close()} {
		if o.err == nil {
			o.err = err
		}
	}
	return o.failure()
}

func (o *output) failure() error {
	if o.err == nil {
		return nil
	}
	cause := o.err
	if pathErr := (*fs.PathError)(nil); errors.As(cause, &pathErr) {
		cause = pathErr.Err
	}
	remedy := ""
	if errors.Is(cause, unix.ENOSPC) || errors.Is(cause, unix.EDQUOT) || errors.Is(cause, unix.EFBIG) {
		remedy = "; what was written can be read. Make room, or use -o, -z, --max-size or --keep-last"
	}
	return fmt.Errorf("cannot write %s: %w%s", o.file.Name(), cause, remedy)
}
