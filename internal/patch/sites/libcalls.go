package sites

import (
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/ends"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// addImports wishes for the entries of the library calls. It returns what marks those that have got no site.
func (s *Set) addImports(choice *selection.Choice, helpers *ends.Plan) (conclude func()) {
	s.hasImports = len(choice.Imports) > 0
	outcomes := map[*selection.ImportEntry]outcome{}
	for _, im := range choice.Imports {
		index, params := -1, values{Capture: choice.Capture.LibraryParams(im.Name), byABI: true}
		for _, e := range im.Entries {
			if e.Failure == nil {
				e.Failure = s.checkStack(e.In)
			}
			if e.Failure != nil {
				continue
			}
			w := s.wishFor(e.In)
			n := w.addBranch(e.Addr, func(window.Site) hook {
				if index < 0 {
					index, s.Table.Funcs = len(s.Table.Funcs), append(s.Table.Funcs, helpers.DescribeImport(im))
				}
				site, shape, v := e.Site(), s.importStack(w, e), params
				site.Func, shape.NotesCall = index, helpers.NeedsEntry(im)
				v.Args, _ = fetch.Rebased(v.Args, x86.SP, site.Pushed)
				return s.addRecord(site, shape, v, false)
			})
			outcomes[e] = func() error { return w.Result.BranchErrs[n] }
		}
	}
	return func() {
		for e, outcome := range outcomes {
			e.Failure = outcome()
		}
	}
}

// importStack returns how an entry in a function takes the stack.
func (s *Set) importStack(w *wish, e *selection.ImportEntry) stub.Shape {
	kind := stub.Entry
	if e.Return != 0 {
		kind = stub.Call
	}
	if !s.opts.AutoStack {
		return fixedStack(kind, s.opts.Stack)
	}
	shape := stub.Shape{Kind: kind, Slice: fetch.DefaultSlice}
	switch {
	case s.opts.MidRun || s.opts.DropsOld:
	case kind == stub.Entry:
		shape.When = stub.CallerUntraced
	case w.traced():
		shape.Slice = 0
	}
	return shape
}

// errnoRow returns the object's row in the table of C libraries.
func (s *Set) errnoRow(at Placement) stub.Row {
	switch e := s.errno; {
	case e.Slot != 0:
		return stub.ErrnoRow(uint64(e.Slot)+at.Bias, 0)
	case e.Offset != 0:
		return stub.ErrnoRow(0, e.Offset)
	}
	return stub.Row{}
}

func (s *Set) errnosAt(at Placement) uint64 {
	if !s.hasImports {
		return 0
	}
	return at.Area + s.offsets.routines + uint64(stub.ErrnosAt)
}
