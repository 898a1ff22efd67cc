package sites

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/ends"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// addImports adds the entries of the library calls.
func (b *builder) addImports(helpers *ends.Plan) {
	stack, table := b.opts.Stack, &b.set.Table
	if b.opts.AutoStack {
		stack = fetch.Stack{Bytes: fetch.DefaultSlice}
	}
	resumes := map[addr.Virt]int{}
	for i := range table.Sites {
		if table.Sites[i].Exit.Arrives() {
			resumes[table.Sites[i].Addr] = i
		}
	}
	for _, im := range b.choice.Imports {
		index, params := -1, b.choice.Capture.LibraryParams(im.Name)
		for _, e := range im.Entries {
			site := e.Site()
			if e.Failure == nil {
				site.Stepped, e.Failure = b.planner.Branch(e.In, e.Addr)
			}
			if e.Failure != nil {
				continue
			}
			if index < 0 {
				index = len(table.Funcs)
				table.Funcs, b.set.reasons = append(table.Funcs, helpers.DescribeImport(im)), append(b.set.reasons, "")
			}
			probe := Probe{Stack: stack, Context: []fetch.Field{{Name: probetab.FieldSP, Arg: fetch.Register(x86.SP)}}}
			if e.Return == 0 {
				probe.Context = append(probe.Context, callerField(0))
			}
			site.Func, site.Values = index, params.Layout
			probe.Values, _ = fetch.Rebased(params.Args, x86.SP, site.Pushed)
			// The kernel may run this probe before the one for the previous call's return.
			if i, ok := resumes[e.Addr]; ok && size(probe.Values)+size(b.set.Probes[i].Values) <= maxValueBytes {
				site.Fetches, probe.Results = table.Sites[i].Fetches, b.set.Probes[i].Values
			}
			b.add(site, probe)
		}
	}
}
