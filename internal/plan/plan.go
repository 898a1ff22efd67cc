// Package plan decides where a function's probes go. It reads object files and
// never touches the kernel. Where it cannot prove a site right, it refuses.
package plan

import (
	"errors"

	"github.com/gouprobe/gouprobe/internal/addr"
	"github.com/gouprobe/gouprobe/internal/fetch"
	"github.com/gouprobe/gouprobe/internal/probetab"
)

// Request says what is wanted of a function's probes.
type Request struct {
	Returns probetab.Returns
	// Need holds the registers whose values at the first instruction are wanted.
	Need fetch.RegSet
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
	// Exits holds the exits for ReturnsInsn, and jumps back to the first
	// instruction for that and ReturnsNone. One at Entry.Addr is merged into Entry.
	Exits []Site
	// Returns may be less than was asked for, and Why then gives the reason.
	Returns probetab.Returns
	Why     string
}

// Site is one probe. Its fields mean what they do in probetab.Site.
type Site struct {
	Addr    addr.Virt
	Pushed  int64
	Stepped bool
	Exit    probetab.Exit
	Cond    uint8
	Aux     *fetch.Arg
	// Holder[r] is the register that holds, at an entry site, what r held at
	// the function's first instruction. It is valid for Request.Need.
	Holder [16]fetch.Reg
	// Faults are the instructions before an entry site that access memory through
	// a pointer. Each has the Addr, Pushed and Holder that an entry site would have there.
	Faults []Site
}

// ErrValues means that a function can be traced only without Request.Need and Request.NeedStack.
var ErrValues = errors.New("its arguments have changed by the first instruction that can be probed")
