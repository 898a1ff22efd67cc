package uprobe

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/ring"
)

const (
	// A ring holds about a fifth of a second of samples at the highest rate,
	// within a budget for the whole machine.
	usualRingSize = 32 << 20
	bulkySlice    = 1024 // with copies of the stack this large, that takes a larger ring
	leastRingSize = 2 << 20
	ringBudget    = 256 << 20
	// maxWatermark keeps the rounds short, and with them a reader's memory.
	maxWatermark = 512 << 10
	sidebandSize = 512 << 10

	// A ring for switches alone holds about as long. Any user may lock the least for each CPU (kernel.perf_event_mlock_kb).
	switchRingSize      = 2 << 20
	leastSwitchRingSize = 256 << 10
)

// rings are the buffers of all CPUs.
type rings struct {
	cpus []*cpuRings
	size int // of a ring for samples
}

// ringKind says which of a CPU's rings an event writes to.
type ringKind int

const (
	sampleRing   ringKind = iota
	sidebandRing          // mappings, names, forks and exits
	codeRing              // samples for the code watch
)

type cpuRings struct {
	number                  int
	samples, sideband, code *ring.Ring
}

func (c *cpuRings) ring(kind ringKind) *ring.Ring {
	return [...]*ring.Ring{c.samples, c.sideband, c.code}[kind]
}

// openRings maps rings of the size that was asked for, or for 0 of one that suits the
// largest copy of the stack. It makes them smaller where less memory may be locked.
func openRings(asked, largestSlice int, warn func(string)) (*rings, error) {
	cpus, err := procfs.OnlineCPUs()
	if err != nil {
		return nil, err
	}
	wanted := asked
	if wanted == 0 {
		wanted = usualRingSize
		if largestSlice >= bulkySlice {
			wanted *= 4
		}
		wanted = max(min(wanted, ceilPow2(ringBudget/len(cpus))), leastRingSize)
	}
	r, err := mapLargestRings(cpus, wanted, wanted, warn, func(size int) int {
		if size < asked || asked == 0 {
			return min(sidebandSize, size) // memory may be short
		}
		return sidebandSize
	})
	if err == nil && largestSlice >= r.size {
		warn(fmt.Sprintf("samples with %d stack bytes do not fit a ring of %d bytes and will be lost; raise -m", largestSlice, r.size))
	}
	return r, err
}

// openRingsForSwitches is like openRings for a session without samples and sideband.
func openRingsForSwitches(asked int, warn func(string)) (*rings, error) {
	cpus, err := procfs.OnlineCPUs()
	if err != nil {
		return nil, err
	}
	wanted := cmp.Or(asked, switchRingSize)
	return mapLargestRings(cpus, wanted, min(wanted, leastSwitchRingSize), warn, func(int) int { return os.Getpagesize() })
}

// mapLargestRings maps rings of the wanted size, or of the largest that may be locked. It warns if that is less than enough.
func mapLargestRings(cpus []int, wanted, enough int, warn func(string), sideband func(size int) int) (r *rings, err error) {
	for size := max(ceilPow2(wanted), os.Getpagesize()); ; size /= 2 {
		if r, err = mapRings(cpus, size, sideband(size)); !errors.Is(err, ring.ErrLockLimit) || size == os.Getpagesize() {
			break
		}
	}
	switch {
	case errors.Is(err, ring.ErrLockLimit):
		return nil, fmt.Errorf("even the smallest rings are %w; %s", err, lockRemedy)
	case err != nil:
		return nil, explainOpen(fmt.Errorf("cannot open a ring: %w", err), 1, len(cpus))
	case r.size < enough:
		warn(fmt.Sprintf("the limit on locked memory allows rings of only %d KiB, so samples may be lost; %s", r.size>>10, lockRemedy))
	}
	return r, nil
}

func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }

func mapRings(cpus []int, size, sideband int) (*rings, error) {
	r := &rings{size: size}
	for _, cpu := range cpus {
		c := &cpuRings{number: cpu}
		r.cpus = append(r.cpus, c)
		var err error
		if c.samples, err = ring.Open(cpu, size, r.watermark()); err == nil {
			c.sideband, err = ring.Open(cpu, sideband, 1) // forks and new libraries must be acted on at once
		}
		if code := max(sideband/2, os.Getpagesize()); err == nil {
			c.code, err = ring.Open(cpu, code, code/4)
		}
		if err != nil {
			r.close()
			return nil, err
		}
	}
	return r, nil
}

// watermark returns how many bytes of samples wake the drainer.
func (r *rings) watermark() int { return min(r.size/4, maxWatermark) }

// all returns the rings that are open.
func (r *rings) all() (open []*ring.Ring) {
	for _, c := range r.cpus {
		open = append(open, c.samples, c.sideband, c.code)
	}
	return slices.DeleteFunc(open, func(r *ring.Ring) bool { return r == nil })
}

func (r *rings) close() {
	for _, open := range r.all() {
		_ = open.Close()
	}
}
