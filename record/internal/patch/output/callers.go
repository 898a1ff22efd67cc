package output

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// An entry whose caller is traced has no stack of its own: gouprobe's reader takes it from the open
// calls. Stock perf cannot, so the same is done for it here.

// openCalls are the calls that a thread is in, the innermost last. After longjmp or a switch of
// stacks, some may be over.
type openCalls struct{ calls []openCall }

type openCall struct {
	site      *site
	bias      uint64 // run-time less link-time addresses
	pos, ret  uint64 // where its return address is, and that address
	fromOuter bool   // the call before it in the list has made it
}

// maxCallers is as many frames as perf shows by default (PERF_MAX_STACK_DEPTH).
const maxCallers = 127

func (c *openCalls) clone() *openCalls {
	if c == nil {
		return nil
	}
	return &openCalls{slices.Clone(c.calls)}
}

// endAt ends the calls whose return addresses are not above a position.
func (c *openCalls) endAt(pos uint64) {
	for len(c.calls) > 0 && c.calls[len(c.calls)-1].pos <= pos {
		c.calls = c.calls[:len(c.calls)-1]
	}
}

func (c *openCalls) enter(s *site, h *packed.Hit) {
	c.endAt(h.SP)
	call := openCall{site: s, bias: h.IP - uint64(s.Addr), pos: h.SP, ret: h.Word}
	if n := len(c.calls); n > 0 {
		call.fromOuter = c.calls[n-1].made(h)
	}
	c.calls = append(c.calls, call)
}

func (c *openCalls) leave(s *site, h *packed.Hit) {
	if s.Exit == probetab.ExitRet || s.Exit == probetab.ExitTail {
		c.endAt(h.SP)
	}
}

// made reports whether an entry's caller is this very call. It is not enough that the return address
// is in its function: the function may be running on another stack too.
func (c *openCall) made(h *packed.Hit) bool {
	t, from := c.site.table, addr.Virt(h.Word-1-c.bias)
	if t == nil || !slices.ContainsFunc(t.Funcs[c.site.Func].Ranges, func(r addr.Range) bool { return r.Contains(from) }) {
		return false
	}
	return t.frameEnd(from, h.SP+8, h.BP) == c.pos+8
}

// appendCallers appends the return addresses that are known beyond the innermost call's own.
// reach is the end of the last of them on the stack.
func (c *openCalls) appendCallers(chain []uint64) (_ []uint64, reach uint64) {
	i := len(c.calls) - 1
	for ; c.calls[i].fromOuter && len(chain) < maxCallers; i-- {
		chain = append(chain, c.calls[i-1].ret)
	}
	return chain, c.calls[i].pos + 8
}
