package sink

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/gouprobe/gouprobe/internal/host/outfile"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// Create replaces the file. It must come before the first sample.
func (s *Sink) Create() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file, err = s.opts.open(); err != nil {
		return err
	}
	options := perfdata.WriterOptions{Compress: s.opts.Compress, Info: machineInfo()}
	if st, err := s.file.Stat(); s.opts.Output != "-" && err == nil && st.Mode().IsRegular() {
		s.w, s.err = perfdata.NewWriter(s.file, options)
	} else {
		s.piped = true
		s.w, s.err = perfdata.NewPipeWriter(s.file, options)
	}
	if s.err != nil {
		s.stop()
	}
	for _, write := range s.early {
		s.do(write)
	}
	return s.failure()
}

// Flush hands what is buffered to the operating system.
func (s *Sink) Flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.do((*perfdata.Writer).Flush)
	return s.failure()
}

// Close completes the file. A second call only repeats the error.
func (s *Sink) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dump(); s.file == nil || s.closed {
		return s.failure()
	}
	s.closed = true
	for cpu, count := range s.unwritten {
		if count > 0 {
			s.writeLost(cpu, records.Now(), count)
		}
	}
	if s.w != nil {
		if s.counts.Lost+s.counts.Omitted == 0 {
			s.w.MarkLossless()
		}
		s.err = cmp.Or(s.err, s.w.Close())
	}
	s.err = cmp.Or(s.err, s.file.Close())
	return s.failure()
}

// open returns a file that is the sink's to close.
func (o *Options) open() (*os.File, error) {
	pipe, name := uintptr(unix.Stdout), "standard output"
	switch {
	case o.Pipe != nil:
		pipe, name = o.Pipe.Fd(), "the pipe"
	case o.Output != "-":
		return outfile.Rotate(o.Output)
	case term.IsTerminal(unix.Stdout):
		return nil, errors.New("-o - would write a binary file to the terminal; pipe it into \"gouprobe script -i -\"")
	}
	// On descriptor 1 itself, Go would answer a closed pipe by dying of SIGPIPE.
	fd, err := unix.FcntlInt(pipe, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// onlineCPUs returns the machine's CPUs, or none if they are not known. The recorder's own affinity
// says nothing about where the target runs.
func onlineCPUs() []int {
	cpus, _ := procfs.OnlineCPUs()
	return cpus
}

func machineInfo() perfdata.Info {
	var u unix.Utsname
	_ = unix.Uname(&u)
	online := onlineCPUs()
	cpus := slices.Max(append(online, -1)) + 1
	return perfdata.Info{
		Cmdline: os.Args, CPUs: cpus, OfflineCPUs: cpus - len(online), Hostname: unix.ByteSliceToString(u.Nodename[:]),
		OSRelease: unix.ByteSliceToString(u.Release[:]), Arch: unix.ByteSliceToString(u.Machine[:]),
		Clock: &perfdata.Clock{ID: records.Clock, Time: records.Now(), Wall: uint64(time.Now().UnixNano())},
	}
}

func (s *Sink) failure() error {
	if s.err == nil {
		return nil
	}
	cause := s.err
	if pathErr := (*fs.PathError)(nil); errors.As(cause, &pathErr) {
		cause = pathErr.Err
	}
	remedy := ""
	if errors.Is(cause, unix.ENOSPC) || errors.Is(cause, unix.EDQUOT) || errors.Is(cause, unix.EFBIG) {
		remedy = "; what was written can be read. Make room, or use -o, -z, --max-size or --keep-last"
	}
	return fmt.Errorf("cannot write %s: %w%s", s.file.Name(), cause, remedy)
}
