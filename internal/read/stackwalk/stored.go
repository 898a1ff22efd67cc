package stackwalk

import "github.com/gouprobe/gouprobe/internal/schema/kept"

// Store returns the innermost frame of a stack as a recording holds it. caller is the number of the next.
func Store(s *Stack, caller uint64) kept.Frame {
	f := kept.Frame{Caller: caller, Addr: s.Loc.Addr}
	if s.Loc.isReturn {
		f.Flags |= kept.ReturnAddress
	}
	if s.Truncated {
		f.Flags |= kept.Truncated
	}
	if m := s.Loc.Mapping; s.Loc.imported {
		f.Flags, f.Syscall = f.Flags|kept.Imported, s.Loc.symbol.Symbol
	} else if m == nil {
		f.Flags |= kept.Unmapped
	} else if m.Path == kernelPath {
		f.Flags |= kept.InKernel
	} else if m.Path == KernelObject {
		f.Syscall = s.Loc.symbol.Symbol
	} else if o := s.Loc.object; o != nil && len(o.describedFrom) > 0 {
		f.Linked = s.Loc.offset + o.linkShift
	}
	return f
}

// Restore undoes [Store]. caller may be nil.
func (p *Process) Restore(f kept.Frame, caller *Stack) *Stack {
	var loc *Location
	switch at := (codeAddr{f.Addr, f.Flags&kept.ReturnAddress != 0}); {
	case f.Flags&kept.Imported != 0:
		loc = p.Imported(f.Addr, f.Syscall)
	case f.Syscall != "":
		key := kept.Frame{Addr: f.Addr, Syscall: f.Syscall}
		if loc = p.u.syscalls[key]; loc == nil {
			loc = Syscall(f.Syscall, f.Addr)
			p.u.syscalls[key] = loc
		}
	case f.Flags&kept.Unmapped != 0:
		loc = p.u.location(nil, at)
	case f.Flags&kept.InKernel != 0:
		loc = p.u.kernelLocation(at)
	case at.isReturn:
		loc = p.ReturnTo(f.Addr)
	default:
		loc = p.At(f.Addr)
	}
	if caller != nil {
		return p.u.stacks.push(loc, caller, caller.Truncated)
	}
	return p.u.stacks.push(loc, nil, f.Flags&kept.Truncated != 0)
}
