package target

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// Newborn finds the processes that a running target forks while an engine attaches to it. They inherit
// whatever is attached by then, and no record tells of them. The methods of a nil Newborn do nothing.
type Newborn struct {
	target  *Target
	older   []int // all processes that ran at the start, sorted
	adopted []int
}

// WatchBirths returns a Newborn for the time from now on, or nil if no child can be born that is to be traced.
func (t *Target) WatchBirths() *Newborn {
	if !t.Inherits() || t.Launching() {
		return nil
	}
	return &Newborn{target: t, older: procfs.Processes()}
}

// Adopt adds the new children of the target's processes to the target.
func (n *Newborn) Adopt() {
	if n == nil {
		return
	}
	traced := n.target.Processes()
	for _, pid := range procfs.Processes() {
		if _, old := slices.BinarySearch(n.older, pid); old || slices.Contains(traced, pid) {
			continue
		}
		if slices.Contains(traced, procfs.ReadStatus(pid).Int("PPid")) {
			n.target.Adopt(pid)
			traced, n.adopted = append(traced, pid), append(n.adopted, pid)
		}
	}
}

// Adopted returns the processes that Adopt has added.
func (n *Newborn) Adopted() []int {
	if n == nil {
		return nil
	}
	return n.adopted
}
