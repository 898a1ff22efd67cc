// Package window plans where jumps go in an object's code, and makes the stubs that they lead to.
//
// A window is a run of instructions that move to a stub. A jump takes the place of the first, so
// nothing may arrive at the others, except by branches that are redirected to the stub too. The stub
// runs a hook before a function's first instruction and before each of its exits.
//
// The patches must be written before the object's code first runs.
package window

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Request asks for one function to be patched.
type Request struct {
	Func  *objfile.Func
	Exits bool // as well as its entry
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
}

// Func is the outcome of a Request.
type Func struct {
	// Err says why it is not patched at all. It then has no sites.
	Err error
	// Untimed says why its exits are not patched although they were wanted. All are, or none.
	Untimed string
	// Its sites are Sites[First:First+Count], the entry first.
	First, Count int

	stubs, links, edits, moved span // its parts of the plan's slices
}

type span struct{ start, end int32 }

// Site is a place where a hook runs.
type Site struct {
	// Addr is the original instruction before which the hook runs. For an entry that is the function's
	// first, or the one after endbr64.
	Addr addr.Virt
	Func int
	// Exit is "" for the entry, and else ExitRet, ExitTail or ExitIndirect. A conditional exit runs its
	// hook only when it is taken. A jump back to the first instruction is led past the entry's hook, and
	// so needs no site.
	Exit probetab.Exit
}

// New plans the patches for some functions of an object.
func New(code *flow.Object, funcs []Request, o Options) *Plan {
	p := &Plan{Funcs: make([]Func, len(funcs)), file: code.File()}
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
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(entry(a), entry(b)) })
	w := &stubWriter{Plan: p, layout: l}
	for _, i := range order {
		f := &p.Funcs[i]
		if f.Untimed, f.Err = l.plan(funcs[i]); f.Err == nil {
			w.write(i, funcs[i].Exits && f.Untimed == "")
			l.commit()
		}
	}
	return p
}

// plan chooses the windows of a function.
func (l *layout) plan(req Request) (untimed string, err error) {
	b, err := patchableBody(l.code, req.Func)
	if err != nil {
		return "", err
	}
	l.begin(b)
	if l.head >= len(b.Insts) || l.head > 0 && !l.arrivals.At[l.head].FallsIn {
		return "", errors.New("it has no code after its endbr64")
	}
	if b.Reentered || l.arrivals.At[l.head].Indirect {
		return "", errors.New("a jump table leads back to its first instruction, so its calls cannot be counted")
	}
	if req.Exits {
		if untimed = l.coverWithExits(); untimed == "" {
			return "", nil
		}
	}
	if l.coverAll([]int{l.head}) >= 0 {
		return "", errors.New(l.obstacle(l.head))
	}
	return untimed, nil
}

func patchableBody(code *flow.Object, fn *objfile.Func) (*flow.Body, error) {
	if err := code.Callable(fn); err != nil {
		return nil, err
	}
	switch {
	case fn.Go:
		return nil, errors.New("it is Go code, whose runtime must know every address that runs")
	case isSafeFetch(fn.Symbol) || slices.ContainsFunc(fn.Aliases, isSafeFetch):
		return nil, errors.New("the Java VM recognises a fault in it by the address")
	}
	return code.Body(fn)
}

func isSafeFetch(symbol string) bool {
	return strings.HasPrefix(strings.TrimPrefix(symbol, "_"), "SafeFetch")
}

// coverWithExits puts the entry and all the exits in windows, or says why that cannot be done.
func (l *layout) coverWithExits() (whyNot string) {
	if l.body.Doubt != "" {
		return l.body.Doubt
	}
	sites := []int{l.head}
	for i := range l.insts {
		in := &l.insts[i]
		switch exit := exitOf(in); {
		case exit == "":
		case !l.owns(in):
			return fmt.Sprintf("it shares its exit at %#x with another function", in.Addr)
		case exit == probetab.ExitIndirect && !canPushTarget(in):
			return fmt.Sprintf("a stub cannot read where the jump at %#x (%s) leads", in.Addr, l.body.Text(in))
		case i != l.head:
			sites = append(sites, i)
		}
	}
	if failed := l.coverAll(sites); failed >= 0 {
		return l.obstacle(failed)
	}
	return ""
}

// exitOf returns the way in which in leaves its function, or "".
func exitOf(in *flow.Inst) probetab.Exit {
	switch {
	case in.Role == flow.Returns:
		return probetab.ExitRet
	case in.Role != flow.Leaves && in.Role != flow.MayLeave:
		return ""
	case in.Callee == nil:
		return probetab.ExitIndirect
	}
	return probetab.ExitTail
}

// obstacle says why no window could be found for insts[i].
func (l *layout) obstacle(i int) string {
	in := &l.insts[i]
	what := "exit"
	if i == l.head {
		what = "first instruction"
	}
	if why := l.whyImmovable(i); why != "" {
		return fmt.Sprintf("its %s at %#x (%s) cannot be moved: %s", what, in.Addr, l.body.Text(in), why)
	}
	if i == l.head && l.state[i].firstJump >= 0 {
		return fmt.Sprintf("there is no room for a jump at its first instruction, at %#x, or in the loop that starts there", in.Addr)
	}
	return fmt.Sprintf("there is no room for a jump at its %s, at %#x", what, in.Addr)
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
			all = append(all, Request{Func: fn, Exits: true})
		}
	}
	return all
}
