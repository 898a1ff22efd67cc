package process

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// unwinder tells the frames of running signal handlers from those that linger in a function's unused variables.
type unwinder struct {
	files map[procfs.FileID]*objfile.File // nil for what cannot be opened
}

func (u *unwinder) close() {
	for _, f := range u.files {
		if f != nil {
			_ = f.Close()
		}
	}
	u.files = nil
}

// isStale reports whether the CFI proves that a context's thread does not return through its frame.
func (u *unwinder) isStale(s *Stopped, c Context) bool {
	const deepest = 1 << 12
	var regs cfi.Regs
	r := &c.Thread.Regs
	for reg, value := range []uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip} {
		regs.Set(cfi.Reg(reg), value)
	}
	var called uint64 // 1 if the address is that of a return, and so lies after the call
	for range deepest {
		ip, _ := regs.Get(cfi.RIP)
		sp, _ := regs.Get(cfi.RSP)
		rule, ok := u.ruleAt(s, c.Thread.TID, ip-called)
		if !ok || sp == c.Frame {
			return false
		}
		switch _, status := rule.Step(&regs, s.Word); status {
		case cfi.Outermost:
			return true
		case cfi.OK:
		default:
			return false
		}
		if called = 1; rule.Signal {
			called = 0
		}
	}
	return false
}

func (u *unwinder) ruleAt(s *Stopped, tid int, ip uint64) (*cfi.Rule, bool) {
	i := s.Regions.Index(ip)
	if i < 0 {
		return nil, false
	}
	m := s.Regions[i].Mapping
	f, known := u.files[m.File]
	if !known {
		if path, ok := m.Locate(tid); ok {
			f, _ = objfile.Open(path)
		}
		if u.files == nil {
			u.files = map[procfs.FileID]*objfile.File{}
		}
		u.files[m.File] = f
	}
	if f == nil {
		return nil, false
	}
	v, ok := f.Virt(addr.Off(ip - m.Start + m.Offset))
	if !ok {
		return nil, false
	}
	return f.CFI().Rule(v)
}
