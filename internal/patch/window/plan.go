// Package window plans where jumps go in an object's code, and makes the stubs that they lead to.
//
// A window is a run of instructions that move to a stub. A jump takes the place of the first, so
// nothing may arrive at the others, except by branches that are redirected to the stub too. The stub
// runs a hook before a function's first instruction, before each of its exits, and at any other point.
//
// No thread may run the code while the patches are written. But the writing may be cut short
// after any page: see [Patch.Phase].
package window

import (
	"cmp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// MaxExits bounds Request.Exits, since a short branch must reach past the hooks of a conditional exit.
const MaxExits = 5

// Request asks for one function to be patched. No two may name the same.
type Request struct {
	Func *objfile.Func
	// Entries and Exits are the numbers of hooks that run, one after the other, at its entry and at each exit.
	Entries, Exits int
	// Points are further instructions before which a hook runs. Where room is short, the first have it first.
	Points []addr.Virt
	// Vital is how many of Points matter more than the entry.
	Vital int
	// Spare is how many of Points, the last ones, matter less than all else.
	Spare int
	// Branches are calls and jumps before which a hook runs, after those of Points. Func may be a PLT stub if there is nothing else.
	Branches []addr.Virt
	// Last says that the function gets only the room that the others leave.
	Last bool
	// Answers lets the first hook at the entry return from the function, by setting the carry flag.
	Answers bool
	// Early says that other stubs rely on this function's, so its patches are written first and removed last.
	Early bool
}

// Options describe the process that is to run the code.
type Options struct {
	// ShadowStacks forbids moving a call, which then becomes a push and a jump.
	ShadowStacks bool
}

// Plan is the patches and stubs of one object. The object's file must stay open while it is used.
type Plan struct {
	Funcs []Func // one for each Request
	Sites []Site

	file  *objfile.File
	stubs []byte // complete but for the links and the hooks
	links []link
	hooks []int32 // for each site, the offset in stubs of its hook's push of the number
	edits []edit
	moved []addr.Range
	rows  []Row

	copies []Detour
	faults []Detour
}

// Func is the outcome of a Request.
type Func struct {
	// Err says why its entry is not patched. Then its exits are not either.
	Err error
	// Untimed says why its exits are not patched although they were wanted. All are, or none.
	Untimed string
	// PointErrs says for each of the points why it has no site, or is nil. If that wraps
	// selection.ErrNoRoom, the instruction stays as it is.
	PointErrs []error
	// BranchErrs says the same for the branches.
	BranchErrs []error
	// Its sites are Sites[First:First+Count], those at the entry first.
	First, Count int

	stubs, links, edits, moved, rows span // its parts of the plan's slices
}

type span struct{ start, end int32 }

// Site is a place where a hook runs.
type Site struct {
	// Addr is the original instruction before which the hook runs. For an entry that is the function's
	// first, or the one after endbr64 or after Go's check of the stack.
	Addr addr.Virt
	Func int
	// Index says which of the request's entries, exits, points or branches it is.
	Index         int
	Point, Branch bool
	// Exit is "" for an entry, a point or a branch, and else ExitRet, ExitTail or ExitIndirect. A conditional exit runs its
	// hook only when it is taken. A jump back to the first instruction is led past the entry's hook, and
	// so needs no site.
	Exit probetab.Exit
}

// New plans the patches for some functions of an object.
func New(code *flow.Object, funcs []Request, o Options) *Plan {
	p := &Plan{Funcs: make([]Func, len(funcs)), file: code.File()}
	p.reserve(funcs)
	l := &layout{code: code, options: o}
	// In the order of addresses, a function has the first claim to the padding that follows it.
	order := make([]int, len(funcs))
	for i := range order {
		order[i] = i
	}
	entry := func(i int) addr.Virt {
		if len(funcs[i].Func.Ranges) == 0 {
			return 0
		}
		return funcs[i].Func.Entry()
	}
	turn := func(i int) int {
		if funcs[i].Last {
			return 1
		}
		return 0
	}
	// The early ones come before all, so that no other patch makes the room for their relays.
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(firstPhase(funcs[a]), firstPhase(funcs[b])), cmp.Compare(turn(a), turn(b)), cmp.Compare(entry(a), entry(b)))
	})
	w := &stubWriter{Plan: p, layout: l}
	for _, i := range order {
		if granted, any := l.plan(funcs[i], &p.Funcs[i]); any {
			w.write(i, granted)
			l.commit()
		}
	}
	slices.SortFunc(p.copies, byAddress)
	return p
}

// reserve makes room for what the requests usually come to, so that the slices need not grow in many steps.
func (p *Plan) reserve(funcs []Request) {
	sites := 0
	for i := range funcs {
		r := &funcs[i]
		sites += r.Entries + 2*r.Exits + len(r.Points) + len(r.Branches)
	}
	p.Sites, p.hooks, p.moved = make([]Site, 0, sites), make([]int32, 0, sites), make([]addr.Range, 0, sites)
	p.links, p.edits, p.copies = make([]link, 0, 3*sites/2), make([]edit, 0, sites), make([]Detour, 0, sites)
	p.stubs, p.rows = make([]byte, 0, 40*sites), make([]Row, 0, 7*sites)
}

// Census returns how many functions of an object can be called, and how many of those can have their
// entry and all their exits patched at the same time.
func Census(f *objfile.File) (funcs, whole int) {
	code := flow.New(f)
	all := everyFunc(code)
	for _, fn := range New(code, all, Options{}).Funcs {
		if fn.Err == nil && fn.Untimed == "" {
			whole++
		}
	}
	return len(all), whole
}

func everyFunc(code *flow.Object) (all []Request) {
	for _, fn := range code.File().Funcs() {
		if code.Callable(fn) == nil {
			all = append(all, Request{Func: fn, Entries: 1, Exits: 1})
		}
	}
	return all
}
