// Package plan decides where a function's probes go. It reads object files and never touches the
// kernel. It refuses any site that it cannot prove to be correct.
package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Request says what is wanted of a function's probes.
type Request struct {
	Returns probetab.Returns
	// Need holds the registers whose values at the first instruction are wanted.
	Need x86.RegSet
	// NeedStack is set if arguments are read from the stack or through pointers.
	NeedStack bool
	// PastLoads lets the entry site move past reads through pointers. More sites
	// are then cheap, but a call that crashes on such a read is seen only by its fault.
	PastLoads bool
}

// Plan is the probes of one function.
type Plan struct {
	// Entry also takes the uretprobe, if Returns is ReturnsUretprobe.
	Entry Site
	// Exits holds the sites of the exits, with ReturnsInsn. It also holds the jumps back to the first
	// instruction, with ReturnsInsn and ReturnsNone. A site at Entry.Addr is merged into Entry instead.
	Exits []Site
	// Returns may be less than was asked for, and Why then gives the reason.
	Returns probetab.Returns
	Why     string
}

// Site is an instruction to probe. Its fields mean what they do in probetab.Site.
type Site struct {
	Addr    addr.Virt
	Pushed  int64
	Stepped bool
	Exit    probetab.Exit
	Cond    uint8
	Aux     *fetch.Arg // nil at an indirect jump whose target no probe can read
	// Holder[r] is the register that holds, at an entry site, what r held at
	// the function's first instruction. It is valid for Request.Need.
	Holder [16]x86.Reg
	// Faults are the instructions before an entry site that access memory through
	// a pointer. Each has the Addr, Pushed and Holder that an entry site would have there.
	Faults []Site
}

// Loops reports whether the site is a jump back to the first instruction.
func (s Site) Loops() bool { return s.Exit == probetab.ExitLoop || s.Exit == probetab.ExitCondLoop }

// MayStay reports whether the site is a jump that only sometimes leaves the function.
func (s Site) MayStay() bool {
	return s.Exit == probetab.ExitCondTail || s.Exit == probetab.ExitIndirect
}

// AllExits returns the sites besides the entry, with the uretprobe as one of them.
func (p Plan) AllExits() []Site {
	if p.Returns != probetab.ReturnsUretprobe {
		return p.Exits
	}
	return append(slices.Clip(p.Exits), Site{Addr: p.Entry.Addr, Exit: probetab.ExitUretprobe})
}

// Ends returns the sites where a call may end, of which there is at least one.
func (p Plan) Ends() ([]Site, error) {
	ends := slices.DeleteFunc(append(slices.Clone(p.AllExits()), p.Entry), func(s Site) bool { return s.Exit == "" || s.Loops() })
	switch {
	case p.Returns == probetab.ReturnsNone:
		return nil, fmt.Errorf("its returns cannot be observed: %s", p.Why)
	case len(ends) == 0:
		return nil, errors.New("it never returns")
	}
	return ends, nil
}

// AtEnds converts fetches that are meant for the state just after fn has returned into fetches for
// the sites from Ends.
func (p Plan) AtEnds(fn *objfile.Func, args []fetch.Arg) ([]fetch.Arg, error) {
	// Go never has a uretprobe, so its results on the stack are planned for the ret.
	if p.Returns == probetab.ReturnsUretprobe || fn.Go {
		return args, nil
	}
	// At a ret, the return address is still on the stack and not yet in rip.
	args, ok := fetch.Rebased(args, x86.SP, 8)
	if !ok || slices.ContainsFunc(args, func(arg fetch.Arg) bool { return arg.From == fetch.FromReg && arg.Reg == x86.IP }) {
		return nil, errors.New("%sp and %ip cannot be shown, because its returns are probed at its ret instructions")
	}
	return args, nil
}

// ErrValues means that a function can be traced only without Request.Need and Request.NeedStack.
var ErrValues = errors.New("its arguments have changed by the first instruction that can be probed")
