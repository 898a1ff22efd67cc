package tracefs

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/osthread"
)

// A seal keeps an event from being put to use, so that it can be removed safely.
//
// The kernel checks only for an event's last definition whether the event is in
// use, and frees the others even while they are hit (unregister_trace_uprobe).
// No file in tracefs says whether perf has the event open, and it could be opened
// a moment later. So each event's first definition lies just past the end of an
// empty file, where uprobe_register refuses it. The file is long enough only
// while the recorder opens the event for the first time. Further opens need no
// registration, and so succeed for exactly as long as the event is in use.
type seal struct{ file *os.File }

const sealOffset = 1

func newSeal() (seal, error) {
	fd, err := unix.MemfdCreate("gouprobe-seal", unix.MFD_CLOEXEC)
	if err != nil {
		return seal{}, os.NewSyscallError("memfd_create", err)
	}
	return seal{os.NewFile(uintptr(fd), "seal")}, nil
}

// probe returns the seal's definition for the event of another probe.
func (s seal) probe(like Probe) Probe {
	like.Place, like.Offset, like.Semaphore = Through(s.file), sealOffset, 0
	return like
}

// openOnce opens the sealed event, which after that can never be registered anew.
func (s seal) openOnce(id uint64) (anchor *os.File, err error) {
	if err := s.file.Truncate(sealOffset); err != nil {
		return nil, err
	}
	anchor, err = openAnchor(id)
	return anchor, errors.Join(err, s.file.Truncate(0))
}

// shortcut makes closing the event's descriptors cheap, until the result is unmapped.
//
// For each process that loses the event, uprobe_perf_close goes through all its
// sites in all processes, which takes minutes where a few hundred have forked. But it
// stops at the first error, and in this mapping the seal's own breakpoint cannot be
// reached. All breakpoints then go in one pass, when the anchor is closed; those that are
// hit before that remove themselves (handler_chain). Nothing depends on it but time.
func (s seal) shortcut() []byte {
	// Being writable, the mapping is never given a breakpoint (valid_vma).
	page, _ := unix.Mmap(int(s.file.Fd()), 0, sealOffset+1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	_ = unix.Madvise(page, unix.MADV_DONTFORK)
	return page
}

// openAnchor opens a perf event that keeps an event in use, and does nothing else.
//
// The kernel puts breakpoints into the memory of each task that has the event
// (uprobe_perf_filter). So the anchor's task is a thread that has ended.
func openAnchor(id uint64) (*os.File, error) {
	attr := unix.PerfEventAttr{
		Type: unix.PERF_TYPE_TRACEPOINT, Config: id,
		// With enable_on_exec, trace_uprobe_filter_add leaves the thread's memory alone while it lives.
		Bits: unix.PerfBitDisabled | unix.PerfBitEnableOnExec,
	}
	attr.Size = uint32(unsafe.Sizeof(attr))
	var fd int
	var err error
	osthread.Run(func() { fd, err = unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC) })
	if err != nil {
		return nil, os.NewSyscallError("perf_event_open", err)
	}
	return os.NewFile(uintptr(fd), "anchor"), nil
}

// Why a sealed event is not known to be idle.
var (
	errUsedByPerf   = errors.New("in use by perf or another tracer, unless a recorder was killed while opening it")
	errUsedByFtrace = errors.New("enabled in ftrace, perhaps in an instance")
)

// checkIdle returns nil if the kernel shows that a sealed event is idle, which it then stays.
func (t *FS) checkIdle(e Event) error {
	id, err := t.id(e)
	if err != nil {
		return err
	}
	anchor, err := openAnchor(id)
	switch {
	case err == nil:
		_ = anchor.Close()
		return errUsedByPerf
	case errors.Is(err, unix.EINTR): // from probe_event_enable
		return errUsedByFtrace
	case errors.Is(err, unix.EINVAL): // from uprobe_register, for the seal
		return nil
	}
	return fmt.Errorf("not known to be idle: %w", err)
}
