package table

import (
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// times are the figures that include a call's callees, and so must count once in a recursion.
type times struct{ dur, overhead, blocked, preempted, unknown uint64 }

func (t *times) add(u times) {
	t.dur += u.dur
	t.overhead += u.overhead
	t.blocked += u.blocked
	t.preempted += u.preempted
	t.unknown += u.unknown
}

// sums are the figures of some calls that need no histogram. The exported members are the JSON.
type sums struct {
	Calls        uint64 `json:"calls"`
	Untimed      uint64 `json:"untimed"`
	Total        uint64 `json:"total_ns"`
	Self         uint64 `json:"self_ns"`
	Overhead     uint64 `json:"overhead_ns"`
	SelfOverhead uint64 `json:"self_overhead_ns"`
	*offCPU             // nil unless the recording has it; see [sums.exposeOffCPU]

	blocked, preempted, unknown uint64 // as in report.OffCPU
}

// offCPU is the part of a total in which the thread did not run.
type offCPU struct {
	OffCPU    uint64 `json:"off_cpu_ns"`
	Blocked   uint64 `json:"blocked_ns"`
	Preempted uint64 `json:"preempted_ns"`
	Unknown   uint64 `json:"off_cpu_unknown_ns"` // it may have run then, or not
}

// add counts a call that has ended. counted is what calls inside it have added to s already.
// Afterwards it includes what this call has added.
func (s *sums) add(c *stream.Call, counted *times) {
	if c.Timed {
		raise(&s.Total, &counted.dur, c.Dur)
		raise(&s.Overhead, &counted.overhead, c.Overhead)
		raise(&s.blocked, &counted.blocked, c.OffCPU.Blocked)
		raise(&s.preempted, &counted.preempted, c.OffCPU.Preempted)
		raise(&s.unknown, &counted.unknown, c.OffCPU.Unknown)
	}
	if c.Timed || c.Folded {
		s.Self += c.Self
		s.SelfOverhead += c.SelfOverhead
	}
	if c.Entered() { // the parent process counts and times an inherited call
		if s.Calls += c.Count(); !c.Timed {
			s.Untimed++
		}
	}
}

// raise adds to sum the part of n that is not counted yet.
func raise(sum, counted *uint64, n uint64) {
	if n > *counted {
		*sum += n - *counted
		*counted = n
	}
}

// merge adds the figures of calls that are neither inside nor around those of s.
func (s *sums) merge(other *sums) {
	s.Calls += other.Calls
	s.Untimed += other.Untimed
	s.Total += other.Total
	s.Self += other.Self
	s.Overhead += other.Overhead
	s.SelfOverhead += other.SelfOverhead
	s.blocked += other.blocked
	s.preempted += other.preempted
	s.unknown += other.unknown
}

func (s *sums) timed() uint64 { return s.Calls - s.Untimed }

func (s *sums) timeOffCPU() uint64 { return s.blocked + s.preempted }

// exposeOffCPU adds the time off the CPU to the JSON.
func (s *sums) exposeOffCPU() { s.offCPU = &offCPU{s.timeOffCPU(), s.blocked, s.preempted, s.unknown} }
