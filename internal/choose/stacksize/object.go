package stacksize

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// object keeps what has been found out about one file's code, whichever functions are traced.
type object struct {
	file       *objfile.File
	code       *flow.Object
	hostTraced bool
	frames     map[*objfile.Func]*frame
	signals    *signalHandlers
}

// frame is what the search needs to know of a caller.
type frame struct {
	size         int  // -1 if unbounded or unknown
	hasPointer   bool // it keeps a frame pointer
	startsThread bool
}

func (o *object) frame(fn *objfile.Func) *frame {
	if f := o.frames[fn]; f != nil {
		return f
	}
	f := &frame{size: -1}
	o.frames[fn] = f
	b, err := o.code.Body(fn)
	if err != nil {
		return f
	}
	if !b.DynamicFrame {
		f.size = b.FrameSize
	}
	f.hasPointer = b.FramePointer
	f.startsThread = slices.ContainsFunc(b.Insts, func(in flow.Inst) bool {
		return (in.Role == flow.Calls || in.Role == flow.Leaves || in.Role == flow.MayLeave) && createsThread(in.Callee)
	})
	return f
}

func createsThread(c *flow.Callee) bool { return c != nil && c.Is("pthread_create") }
