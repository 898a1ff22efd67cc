package pair

// maxPending is the kernel's MAX_URETPROBE_DEPTH.
const maxPending = 64

// pendingReturns mirrors the kernel's list of a thread's replaced return
// addresses (prepare_uretprobe). It differs from the open calls: the kernel
// notices a longjmp only later (cleanup_return_instances).
type pendingReturns struct {
	slots []pendingReturn // the innermost last
	// unsure says that the kernel may have more, whose entries are not in the recording.
	unsure bool
}

type pendingReturn struct{ pos, ret uint64 }

// add notes the entry of a function with a uretprobe, and reports whether the
// kernel has room for it. chained says that the slot holds the trampoline already.
func (p *pendingReturns) add(pos, ret uint64, chained bool) bool {
	if len(p.slots) >= maxPending {
		return false // before it looks for stale ones
	}
	if chained {
		p.dropBelow(pos)
	} else {
		p.dropBelow(pos + 1)
	}
	p.slots = append(p.slots, pendingReturn{pos: pos, ret: ret})
	return true
}

func (p *pendingReturns) dropBelow(pos uint64) {
	n := len(p.slots)
	for n > 0 && p.slots[n-1].pos < pos {
		n--
	}
	p.slots = p.slots[:n]
}

// at returns the innermost pending return at pos, or nil.
func (p *pendingReturns) at(pos uint64) *pendingReturn {
	for i := len(p.slots) - 1; i >= 0 && p.slots[i].pos <= pos; i-- {
		if p.slots[i].pos == pos {
			return &p.slots[i]
		}
	}
	return nil
}

// take notes the hit of a uretprobe.
func (p *pendingReturns) take(pos uint64) {
	p.dropBelow(pos)
	if n := len(p.slots) - 1; n >= 0 && p.slots[n].pos == pos {
		p.slots = p.slots[:n]
	}
}

// TrueReturn returns the return address at pos, given the word that is there.
func (t *Thread) TrueReturn(pos, word uint64) uint64 {
	if pending := t.pending.at(pos); pending != nil && t.process.space.Trampoline(word) {
		return pending.ret
	}
	return word
}
