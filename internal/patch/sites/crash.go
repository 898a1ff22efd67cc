package sites

import (
	"sort"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// watchCrashes gives the object a handler for crashes, and hides that from its calls of rt_sigaction.
// Go has handlers of its own.
func (s *Set) watchCrashes(all []survey.Syscall) {
	if s.File.IsGo() {
		return
	}
	s.crashHandler = s.routines.ForCrashes()
	for _, call := range all {
		if len(call.Numbers) == 1 && call.Makes(unix.SYS_RT_SIGACTION) {
			s.wishFor(call.Func).addPoint(call.Addr+syscallSize, func(window.Site) hook { return hook{routine: s.routines.AfterSigaction()} })
		}
	}
}

// CrashHandler returns the address of the routine for crashes, or 0.
func (s *Set) CrashHandler(at Placement) uint64 {
	if s.crashHandler == 0 {
		return 0
	}
	return at.Area + s.offsets.routines + uint64(s.crashHandler)
}

// Original returns the program's own rip and rsp that a position in the area stands for. word reads the process's memory.
func (s *Set) Original(at Placement, ip, sp uint64, word func(uint64) uint64) (_, _ uint64, ok bool) {
	rows := s.routines.FrameRows()
	for range 2 { // a routine and its subroutine
		offset := int(ip - at.Area - s.offsets.routines)
		if offset < rows[0].Offset || offset >= len(s.routines.Code()) {
			break
		}
		sp += uint64(rows[sort.Search(len(rows), func(i int) bool { return rows[i].Offset > offset })-1].Depth)
		ip, sp = word(sp), sp+8
	}
	offset := ip - s.inStubs(at, 0)
	if offset >= uint64(s.plan.Size()) {
		return 0, 0, false
	}
	row := s.plan.RowAt(int32(offset))
	return uint64(row.PC) + at.Bias, sp + uint64(row.Depth), true
}
