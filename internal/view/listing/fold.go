package listing

import "slices"

const (
	// minRepeats is the shortest run that is folded. In a shorter one, the values are worth their lines.
	minRepeats = 4
	// maxPeriod is the most calls and runs in one round of a cycle.
	maxPeriod = 8

	// A call stays out of a fold if it took outlierFactor times as long as the others, or they as it, plus
	// outlierFloor ns. Interrupts and page faults make differences below that floor.
	outlierFactor = 3
	outlierFloor  = 100_000
)

// appendFolding appends a finished node to its siblings, or folds it into them. Its work is bounded by
// the size of that node and of the last few siblings.
func (p *nodePool) appendFolding(siblings []*node, n *node) []*node {
	n.setShape()
	if last := len(siblings) - 1; last >= 0 && siblings[last].repeats > 1 && alike(siblings[last], n) {
		siblings[last].repeats++
		p.merge(siblings[last], n)
		return siblings
	}
	siblings = append(p.foldCycle(siblings), n)
	start := len(siblings) - minRepeats
	if start < 0 || !repeating(siblings[start:], 1) {
		return siblings
	}
	for _, next := range siblings[start+1:] {
		p.merge(siblings[start], next)
	}
	siblings[start].repeats = minRepeats
	return siblings[:start+1]
}

// foldCycle folds the last siblings, if they are one more round of a cycle or enough rounds to start one.
// It is called once the last sibling can repeat no more.
func (p *nodePool) foldCycle(siblings []*node) []*node {
	n := len(siblings)
	for period := 2; period <= maxPeriod && period < n; period++ {
		if cycle := siblings[n-period-1]; cycle.kind == cycleNode && allAlike(cycle.children, siblings[n-period:]) {
			p.addRounds(cycle, siblings[n-period:])
			return siblings[:n-period]
		}
		if start := n - minRepeats*period; start >= 0 && repeating(siblings[start:], period) {
			cycle := p.get(cycleNode)
			cycle.children = append(cycle.children, siblings[start:start+period]...)
			cycle.setShape()
			p.addRounds(cycle, siblings[start+period:])
			return append(siblings[:start], cycle)
		}
	}
	return siblings
}

func (p *nodePool) addRounds(cycle *node, rounds []*node) {
	for i, n := range rounds {
		p.merge(cycle.children[i%len(cycle.children)], n)
	}
	cycle.repeats += uint64(len(rounds) / len(cycle.children))
}

// repeating reports whether nodes are rounds of the given length that can be folded into the first.
func repeating(nodes []*node, period int) bool {
	for i := len(nodes) - 1; i >= period; i-- {
		if nodes[i].shape != nodes[i-period].shape || nodes[i].kind == cycleNode {
			return false
		}
	}
	for round := range slices.Chunk(nodes[period:], period) {
		if !allAlike(nodes[:period], round) {
			return false
		}
	}
	return true
}

func (n *node) setShape() {
	const prime = 0x100000001b3 // FNV's
	h := uint64(n.kind) | uint64(n.end)<<8 | uint64(len(n.event))<<16
	if n.fn != nil {
		h |= uint64(n.fn.Index+1) << 32
	}
	for _, child := range n.children {
		h = ((h*prime)^child.shape)*prime ^ child.repeats
	}
	n.shape = h
}

// alike reports whether b can be folded into a: the same calls and events, which ended in the same
// ways and took about as long.
func alike(a, b *node) bool {
	if a.shape != b.shape || a.kind != b.kind || a.fn != b.fn || a.event != b.event || a.end != b.end || a.timed != b.timed ||
		!sameNames(a.args, b.args) || !sameNames(a.results, b.results) {
		return false
	}
	usual := a.total / a.count
	return !farAbove(b.longest, usual) && !farAbove(usual, b.total/b.count) && allAlike(a.children, b.children)
}

func farAbove(ns, usual uint64) bool {
	return ns > outlierFloor && (ns-outlierFloor)/outlierFactor > usual
}

func allAlike(a, b []*node) bool {
	return slices.EqualFunc(a, b, func(a, b *node) bool { return a.repeats == b.repeats && alike(a, b) })
}

func sameNames(a, b []field) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if a[i].name != b[i].name {
			return false
		}
	}
	return true
}

// merge folds b into a, which is alike, and takes b back.
func (p *nodePool) merge(a, b *node) {
	a.add(b)
	p.put(b)
}

func (n *node) add(other *node) {
	n.count += other.count
	n.total += other.total
	n.offCPU.Blocked += other.offCPU.Blocked
	n.offCPU.Preempted += other.offCPU.Preempted
	n.offCPU.Unknown += other.offCPU.Unknown
	n.longest, n.last = max(n.longest, other.longest), other.last
	for i := range n.args {
		n.args[i].merge(&other.args[i])
	}
	for i := range n.results {
		n.results[i].merge(&other.results[i])
	}
	for i, child := range n.children {
		child.add(other.children[i])
	}
}
