package pair

import "github.com/gouprobe/gouprobe/internal/binary/addr"

// Cover says where an object has helper sites, so that the lack of a hit means something too.
// Its addresses are link-time ones.
type Cover struct {
	Resumes  map[uint64]bool // the return addresses that have a site, or that nothing returns to
	Filtered map[uint64]bool // those whose site may miss a return
	// Followed is untraced code with a site at each exit, and Blind is code whose landing has
	// none. Each is sorted, and has no overlaps.
	Followed, Blind []addr.Range
}

func (c *Cover) follows(v uint64) bool { return c != nil && addr.Within(c.Followed, addr.Virt(v)) }
func (c *Cover) blindAt(v uint64) bool { return c != nil && addr.Within(c.Blind, addr.Virt(v)) }

// resumesAt reports whether each return to an address has a hit.
func (c *Cover) resumesAt(v uint64) bool { return c != nil && c.Resumes[v] && !c.blindAt(v-1) }

// anyCover reports whether something holds for one of the objects that c is likely to return to. h may be nil.
func (c *call) anyCover(h *Hit, holds func(cover *Cover, bias uint64) bool) bool {
	if h != nil && holds(h.Func.Cover, h.Bias) || holds(c.fn.Cover, c.bias) {
		return true
	}
	for c.links > 0 {
		c = c.parent
	}
	return c.parent != nil && holds(c.parent.fn.Cover, c.parent.bias)
}

// returnIsSeen reports whether there is a site at c's return address.
func (c *call) returnIsSeen(h *Hit) bool {
	return c.anyCover(h, func(cover *Cover, bias uint64) bool { return cover.resumesAt(c.ret - bias) })
}

// endIsSeen reports whether c, which has jumped, cannot return without a hit.
func (c *call) endIsSeen(h *Hit) bool {
	return c.returnIsSeen(h) || c.jump.Import == "" && c.fn.Cover.follows(c.target-c.bias)
}
