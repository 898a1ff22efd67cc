// Package ring maps the buffers into which the kernel writes perf records.
package ring

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/record/internal/records"
)

// Ring is one CPU's buffer.
type Ring struct {
	CPU int
	// Owner is an event that writes nothing. Unlike one on the target, it lasts as long as the ring.
	Owner *perf.Event
	FD    int // becomes readable at the watermark

	mem  []byte
	meta *unix.PerfEventMmapPage
	data []byte
}

// Dummy returns the attributes of an event that samples nothing.
func Dummy() *perf.Attr {
	return &perf.Attr{
		Label: "dummy", Type: perf.SoftwareEvent, Config: unix.PERF_COUNT_SW_DUMMY, Sample: 1, ClockID: records.Clock,
		Options: perf.Options{UseClockID: true, ExcludeKernel: true, ExcludeHypervisor: true},
	}
}

// ErrLockLimit is wrapped by the error for a ring that is more than may be locked in memory.
var ErrLockLimit = errors.New("over the limit of locked memory")

// Open maps a ring of size bytes, a power of two of at least a page.
func Open(cpu, size, watermark int) (*Ring, error) {
	attr := Dummy()
	attr.Options.Watermark, attr.Wakeup = true, uint32(watermark)
	owner, err := perf.Open(attr, os.Getpid(), cpu, nil)
	if err != nil {
		return nil, err
	}
	fd, _ := owner.FD()
	page := os.Getpagesize()
	mem, err := unix.Mmap(fd, 0, page+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		_ = owner.Close()
		if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOMEM) {
			return nil, ErrLockLimit
		}
		return nil, os.NewSyscallError("mmap", err)
	}
	return &Ring{
		CPU: cpu, Owner: owner, FD: fd,
		mem: mem, meta: (*unix.PerfEventMmapPage)(unsafe.Pointer(&mem[0])), data: mem[page:],
	}, nil
}

// Close unmaps the ring.
func (r *Ring) Close() error { return errors.Join(unix.Munmap(r.mem), r.Owner.Close()) }

// Peek returns the unread records in place. They stay valid until [Ring.Consume].
func (r *Ring) Peek() records.Span {
	size := uint64(len(r.data))
	tail := r.meta.Data_tail
	n := atomic.LoadUint64(&r.meta.Data_head) - tail
	start := tail % size
	first := min(n, size-start)
	return records.Span{r.data[start : start+first], r.data[:n-first]}
}

// Consume gives the space of what Peek returned back to the kernel.
func (r *Ring) Consume(s records.Span) {
	atomic.StoreUint64(&r.meta.Data_tail, r.meta.Data_tail+uint64(s.Len()))
}
