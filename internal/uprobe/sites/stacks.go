package sites

import (
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/stacksize"
)

// chooseStacks decides how each entry samples its stack, which depends on all that is traced.
func (b *builder) chooseStacks() {
	var needs []stacksize.Need
	if b.opts.AutoStack && len(b.traced) > 0 {
		needs = stacksize.Needs(b.choice.Code, b.traced, stacksize.Options{HostTraced: b.choice.WholeProgram, MidRun: b.opts.MidRun})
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
