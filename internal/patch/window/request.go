package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// grant is the part of a request for which there is room.
type grant struct {
	Request        // its Entries and Exits are 0 unless they are granted
	points   []int // for each of Points, the index of its instruction, or -1
	branches []int // the same for Branches
}

// plan chooses the windows of a function, and says in f what it has left out. It reports false if that is all.
func (l *layout) plan(req Request, f *Func) (g grant, any bool) {
	g = grant{Request: req, points: slices.Repeat([]int{-1}, len(req.Points))}
	f.PointErrs, f.BranchErrs = make([]error, len(req.Points)), make([]error, len(req.Branches))
	b, err := patchableBody(l.code, req.Func, req.Entries+req.Exits > 0 && len(req.Points)+len(req.Branches) == 0)
	if err != nil {
		f.Err, f.PointErrs, f.BranchErrs = err, slices.Repeat([]error{err}, len(req.Points)), slices.Repeat([]error{err}, len(req.Branches))
		return g, false
	}
	if req.Func.PLT {
		l.beginStub(b)
	} else {
		l.begin(b)
	}
	if g.Entries+g.Exits > 0 {
		if f.Err = l.findHead(req); f.Err != nil {
			g.Entries, g.Exits = 0, 0
		}
	}
	firstSpare := len(req.Points) - req.Spare
	for n, v := range req.Points[:firstSpare] {
		g.points[n], f.PointErrs[n] = l.findPoint(v)
	}
	spares := l.findSpares(req.Points[firstSpare:])
	var hard, exits []int
	g.branches, hard = l.findBranches(req.Branches)
	if g.Exits > 0 {
		if exits, f.Untimed = l.findExits(); f.Untimed != "" {
			g.Exits = 0
		}
	}

	// Each round gives up the least important of the hooks that may be in the way.
	for {
		sites := slices.DeleteFunc(slices.Clone(g.points), func(i int) bool { return i < 0 })
		if l.counted = g.Entries > 0; l.counted {
			sites = append(sites, l.head)
		}
		if g.Exits > 0 {
			sites = append(sites, exits...)
		}
		failed := l.coverWithSpares(sites, slices.Concat(hard, spares))
		if failed < 0 {
			some := l.grantSpares(spares, g.points[firstSpare:], f.PointErrs[firstSpare:])
			some = l.grantBranches(g.branches, f.BranchErrs) || some
			return g, some || len(sites) > 0
		}
		switch n := slices.Index(g.points, failed); {
		case g.Exits > 0 && (n < 0 && (failed != l.head || !l.counted) || l.fitsAlone(failed)):
			f.Untimed, g.Exits = l.obstacle(failed), 0
		case n >= 0 && (n >= g.Vital || !l.counted || !l.fitsAlone(failed)):
			f.PointErrs[n], g.points[n] = fmt.Errorf("%w there%s", selection.ErrNoRoom, l.because(failed)), -1
			l.state[failed].checked, l.state[failed].movable = true, false
		default:
			f.Err, f.Untimed, g.Entries, g.Exits = errors.New(l.obstacle(l.head)), "", 0, 0
		}
	}
}

// fitsAlone reports whether an instruction has a window if nothing else needs one.
func (l *layout) fitsAlone(i int) bool {
	defer func(counted bool) { l.counted = counted }(l.counted)
	defer l.undo(0)
	l.counted = l.counted && i == l.head
	return l.coverAll([]int{i}) < 0
}

// patchableBody returns a function's code. With called, the function must be one that is entered by calls.
func patchableBody(code *flow.Object, fn *objfile.Func, called bool) (*flow.Body, error) {
	check := code.NotCopied
	if called {
		check = code.Callable
	}
	if err := check(fn); err != nil {
		return nil, err
	}
	if isSafeFetch(fn.Symbol) || slices.ContainsFunc(fn.Aliases, isSafeFetch) {
		return nil, errors.New("the Java VM recognises a fault in it by the address")
	}
	return code.Body(fn)
}

func isSafeFetch(symbol string) bool {
	return strings.HasPrefix(strings.TrimPrefix(symbol, "_"), "SafeFetch")
}

// findHead finds the instruction that runs once for each call.
func (l *layout) findHead(req Request) error {
	b := l.body
	if len(req.Points)+len(req.Branches) > 0 {
		if err := l.code.Callable(b.Func); err != nil {
			return err
		}
	}
	switch head, err := b.Head(); {
	case req.Early: // its hook is no call's
	case err != nil:
		return err
	case head > 0:
		l.head = head
		for i := range head {
			l.state[i].checked = true // and it is not movable
		}
	}
	if l.head >= len(b.Insts) || l.head > 0 && !l.arrivals.At[l.head].FallsIn {
		return errors.New("it has no code after its endbr64")
	}
	if l.arrivals.At[l.head].Indirect {
		return errors.New("a jump table leads back to its first instruction, so its calls cannot be counted")
	}
	return nil
}

// findPoint returns the instruction before which a point's hook is to run.
func (l *layout) findPoint(v addr.Virt) (int, error) {
	i := slices.IndexFunc(l.insts, func(in flow.Inst) bool { return in.Addr == v })
	switch {
	case i < 0:
		return -1, fmt.Errorf("no instruction of its function starts at %#x", v)
	case l.arrivals.At[i].Dead:
		return -1, fmt.Errorf("%#x is padding, which never runs", v)
	case i == 0 && l.insts[0].Endbr() && len(l.insts) > 1:
		return 1, nil
	}
	l.state[i].wanted = true
	return i, nil
}

// findExits returns the instructions that may leave the function, or says why they cannot all have hooks.
func (l *layout) findExits() (exits []int, whyNot string) {
	if l.body.Doubt != "" {
		return nil, l.body.Doubt
	}
	for i := range l.insts {
		in := &l.insts[i]
		switch exit := ExitOf(in); {
		case exit == "":
		case !l.owns(in):
			return nil, fmt.Sprintf("it shares its exit at %#x with another function", in.Addr)
		case exit == probetab.ExitIndirect && !canPushTarget(in):
			return nil, fmt.Sprintf("a stub cannot read where the jump at %#x (%s) leads", in.Addr, l.body.Text(in))
		default:
			exits = append(exits, i)
		}
	}
	return exits, ""
}

// ExitOf returns the way in which in leaves its function, or "".
func ExitOf(in *flow.Inst) probetab.Exit {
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

// because returns what keeps insts[i] in its place, as the end of a sentence, or "".
func (l *layout) because(i int) string {
	if why := l.whyImmovable(i); why != "" {
		return fmt.Sprintf(", and its instruction (%s) cannot be moved: %s", l.body.Text(&l.insts[i]), why)
	}
	return ""
}
