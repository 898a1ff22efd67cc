package capture

import (
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// LibraryParams is like Params for a call of an imported symbol, which has no version.
func (p *Planner) LibraryParams(symbol string) Capture {
	if p.opts.Mode == ModeNone {
		return Capture{}
	}
	return p.rawParams(nil)
}

// LibraryResults is like Results for such a call. Its fetches may be fetch.FromErrno and fetch.FromEntry.
func (p *Planner) LibraryResults(symbol string) Capture {
	if p.opts.Mode == ModeNone {
		return Capture{}
	}
	return p.fit(p.opts.Limits.Results, func(b *builder) []value.Node {
		b.add(fetch.Register(x86.AX))
		return []value.Node{b.scalar(resultName, value.FormHex, inRegister(x86.AX), 0, 64)}
	})
}
