package sites

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// chooseStacks decides how each entry samples its stack, which depends on all that is traced.
func (b *builder) chooseStacks() {
	var needs []plan.StackNeed
	if b.opts.AutoStack && len(b.traced) > 0 {
		needs = b.stackNeeds()
	}
	for i, fn := range b.traced {
		entry := b.entries[fn]
		stack := b.opts.Stack
		switch {
		case needs == nil:
		case needs[i].Chain:
			stack = fetch.Stack{Chain: true}
		default:
			stack = fetch.Stack{Bytes: needs[i].Bytes + int(b.set.Table.Sites[entry].Pushed)}
		}
		b.set.Probes[entry].Stack = stack
	}
}

// Where a traced caller's entry may be missing, a sample cannot count on it for
// the rest of the stack. A few functions then each get all that they need by
// themselves; many get what covers the outer frames of a usual program.
const midRunSlice = 2048

func (b *builder) stackNeeds() []plan.StackNeed {
	if b.opts.MidRun && len(b.traced) <= selection.Few {
		var needs []plan.StackNeed
		for alone := range slices.Chunk(b.traced, 1) {
			needs = append(needs, b.planner.StackNeeds(alone)...)
		}
		return needs
	}
	needs := b.planner.StackNeeds(b.traced)
	for i := range needs {
		if b.opts.MidRun {
			needs[i].Bytes = max(needs[i].Bytes, midRunSlice)
		}
	}
	return needs
}
