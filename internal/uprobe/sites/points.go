package sites

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
)

// PlacePoints gives some of a choice's requests a plain uprobe each, at its very address, and sets or
// clears their Failure. The choice may have been made for another engine, so fetches beyond the limits are left out.
func PlacePoints(choice *selection.Choice, requests []*selection.Request, limits fetch.Limits, o Options) *Set {
	b := newBuilder(choice, o)
	for _, r := range requests {
		r.Failure = b.addPoint(r)
	}
	for i := range b.set.Probes {
		b.set.Probes[i].Values = within(limits, b.set.Probes[i].Values)
	}
	b.set.Table.Types = choice.Capture.Types()
	return &b.set
}

// within replaces the fetches that an engine cannot make by the zero Arg.
func within(limits fetch.Limits, args []fetch.Arg) []fetch.Arg {
	args, left := slices.Clone(args), limits.Params
	for i, arg := range args {
		if arg.From == fetch.FromVector && !limits.Vectors || limits.Check(arg) != nil || left.Fetches == 0 || left.Bytes < arg.Type.Room() {
			args[i] = fetch.Arg{}
			continue
		}
		left.Fetches, left.Bytes = left.Fetches-1, left.Bytes-arg.Type.Room()
	}
	return args
}
