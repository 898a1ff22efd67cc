package capture

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file finds how a Rust function takes its arguments.
//
// It tries all the ways in which each may be passed, and keeps the combinations that fit the evidence: where
// the debug data has some bytes arrive, and which registers the code reads. A byte is located only if all of
// those combinations agree.

// maxRustParams bounds the parameters of which combinations are tried.
const maxRustParams = 32

// rustCall is the evidence of how one Rust function is called.
type rustCall struct {
	signature
	// asDeclared says that LLVM cannot have rewritten the signature.
	asDeclared bool
	// rdi tells what the code does with the pointer in rdi, if that is one.
	rdi func() *trail
}

func (p *Planner) rustCall(fn *objfile.Func, d *debuginfo.Function) rustCall {
	p = p.withVectors()
	s := p.signatureOf(fn, d)
	dropShared(s.located)
	// ThinLTO adds the suffix to a local function, which may have been rewritten, to call it from another module.
	asDeclared := p.hasUnknownCallers(fn) && !strings.Contains(fn.Symbol, ".llvm.") && d.Convention == debuginfo.CCNormal
	return rustCall{s, asDeclared, sync.OnceValue(func() *trail { return p.trail(fn, x86.DI, 0, 0) })}
}

// placesUsed counts the registers and the bytes of stack that have been handed out.
type placesUsed struct {
	ints, floats int
	stack        int64
}

// placed is a portion, and the first byte of its place.
type placed struct {
	portion
	at origin
}

// placement is a way whose portions have places.
type placement struct {
	before, after placesUsed
	portions      []placed
}

func (pl placement) with(p portion, at origin) placement {
	if p.kind == portionIndirect {
		at = at.pointee()
	}
	pl.portions = append(slices.Clip(pl.portions), placed{p, at})
	return pl
}

func (pl placement) onStack(p portion, size, align int64) placement {
	a := allocator{stack: pl.after.stack}
	pl = pl.with(p, a.push(size, align))
	pl.after.stack = a.stack
	return pl
}

func (pl placement) inWord(p portion) placement {
	switch n := pl.after; {
	case p.kind == portionFloat && n.floats < sysvVectorArgs:
		pl.after.floats++
		return pl.with(p, origin{kind: ofVector, reg: x86.Reg(n.floats)})
	case p.kind != portionFloat && n.ints < len(sysvArgs):
		pl.after.ints++
		return pl.with(p, origin{kind: ofRegister, reg: sysvArgs[n.ints]})
	}
	return pl.onStack(p, 8, 8)
}

// place returns all the placements that a way may have.
func place(w way, from placesUsed, align int64) []placement {
	all := []placement{{before: from, after: from}}
	for _, p := range w {
		var next []placement
		for _, pl := range all {
			switch {
			case p.kind == portionCopied:
				next = append(next, pl.onStack(p, p.size, align))
			case p.kind == portionIndirect || p.size <= 8:
				next = append(next, pl.inWord(p))
			default:
				next = append(next, pl.inWord(portion{p.offset, 8, p.kind, false}).inWord(portion{p.offset + 8, p.size - 8, p.kind, false}))
				// Since version 18, LLVM aligns a wide integer on the stack, and does not split it. That may leave r9 free.
				for ints := pl.after.ints; pl.after.ints >= len(sysvArgs)-1 && ints <= len(sysvArgs); ints++ {
					next = append(next, pl.onStack(p, 16, 16))
					next[len(next)-1].after.ints = ints
				}
			}
		}
		all = next
	}
	return all
}

// originOf returns where byte i of the value is.
func (pl placement) originOf(i int) origin {
	for _, p := range pl.portions {
		if within := int64(i) - p.offset; within >= 0 && within < p.size {
			return p.at.plus(int(within))
		}
	}
	return origin{}
}

// explains reports whether the placement has the bytes where the debug data has them. Where a value's
// address is passed on the stack, LLVM may describe that slot as the value.
func (pl placement) explains(located origins) bool {
	for i, o := range located {
		if have := pl.originOf(i); o.carrier() == (origin{}) || o == have || have.kind == ofPointee && o == have.carrier().plus(i) {
			continue
		}
		if !slices.ContainsFunc(pl.portions, func(p placed) bool { return p.offset == unknownBytes && o.inRegister() && p.at == o.carrier() }) {
			return false
		}
	}
	return true
}

// needed returns the places that the code's reads show to be taken.
func (c rustCall) needed() (n placesUsed) {
	for o := range c.code().read {
		switch o.kind {
		case ofRegister:
			n.ints = max(n.ints, slices.Index(sysvArgs, o.reg)+1)
		case ofVector:
			n.floats = max(n.floats, int(o.reg)+1)
		case ofMemory:
			n.stack = max(n.stack, int64(o.offset))
		}
	}
	return n
}

// suffices reports whether some places are all that the code reads. In Rust's convention, #[track_caller]
// adds a last argument that DWARF leaves out: a pointer, which the code only reads through or passes on.
func (c rustCall) suffices(have, need placesUsed, extern bool) bool {
	covers := func(n placesUsed) bool {
		return n.ints >= need.ints && n.floats >= need.floats && n.stack >= need.stack
	}
	if covers(have) || extern {
		return covers(have)
	}
	location := placement{after: have}.inWord(portion{})
	at := location.portions[0].at
	return covers(location.after) && c.code().read[at] == 8 && !slices.Contains(c.code().computed, at) && (have.ints > 0 || !c.rdi().writes())
}

// combinations returns for each parameter the placements that belong to a combination which fits the evidence.
// hidden says that rdi is the address of the result. It reports false if none fits.
func (c rustCall) combinations(extern, hidden bool) ([][]placement, bool) {
	var start placesUsed
	if hidden {
		start.ints = 1
	}
	if len(c.params) > maxRustParams || c.spreadsTuple() {
		return nil, false
	}
	used := start
	all, reached := make([][]placement, len(c.params)), map[placesUsed]bool{start: true}
	for i, v := range c.params {
		t, next := v.Type.Strip(), map[placesUsed]bool{}
		for _, w := range c.ways(t, extern, &used) {
			for from := range reached {
				for _, pl := range place(w, from, t.Align()) {
					if pl.explains(c.located[i]) && !c.storesThroughNumber(pl) && pl.after.stack < 1<<24 {
						all[i], next[pl.after] = append(all[i], pl), true
					}
				}
			}
		}
		if reached = next; len(reached) > maxNodes {
			return nil, false
		}
	}
	need := c.needed()
	for end := range reached {
		reached[end] = c.suffices(end, need, extern)
	}
	for i := len(all) - 1; i >= 0; i-- {
		all[i] = slices.DeleteFunc(all[i], func(pl placement) bool { return !reached[pl.after] })
		clear(reached)
		for _, pl := range all[i] {
			reached[pl.before] = true
		}
	}
	return all, reached[start]
}

// spreadsTuple reports whether the function is a method of Fn, FnMut or FnOnce that gets several arguments as
// its last parameter. They are passed one by one.
func (c rustCall) spreadsTuple() bool {
	if len(c.params) == 0 || !fnTraitMethod.MatchString(c.d.Name) {
		return false
	}
	last := c.params[len(c.params)-1].Type.Strip()
	return strings.HasPrefix(last.Name, "(") && len(last.Members()) > 1
}

var fnTraitMethod = regexp.MustCompile(`::call(_mut|_once)?(<|$)`)

// storesThroughNumber reports whether a placement has in rdi something other than the pointer that the code takes it for.
func (c rustCall) storesThroughNumber(pl placement) bool {
	return slices.ContainsFunc(pl.portions, func(p placed) bool {
		return p.at == origin{kind: ofRegister, reg: x86.DI} && p.size > 0 && p.size < 8 && c.rdi().writes()
	})
}

// ways returns how a parameter may be passed or, if used is nil, a result.
func (c rustCall) ways(t *debuginfo.Type, extern bool, used *placesUsed) []way {
	ways := rustWays(t, used == nil)
	if extern {
		ways = externWays(t, used)
	}
	switch {
	case c.asDeclared:
		return ways
	case used == nil:
		return rewritten(ways, 0)
	}
	return rewritten(ways, mostPromoted(t))
}

// rustParams returns where each parameter of a Rust function is at its entry.
func (p *Planner) rustParams(fn *objfile.Func, d *debuginfo.Function) []origins {
	c := p.rustCall(fn, d)
	located := make([]origins, len(c.params))
	for i := range located {
		if located[i] = slices.Clone(c.located[i]); mayBeAddressSlot(located[i]) {
			clear(located[i])
		}
	}
	if slices.ContainsFunc(located, func(os origins) bool { return slices.Contains(os, origin{}) }) {
		if conventions, ok := c.conventions(); ok {
			c.addAgreed(located, conventions)
		}
	}
	for _, os := range located {
		c.dropUnfilled(os)
		for i, o := range os {
			if o.kind == ofVector && !p.opts.Limits.Vectors {
				os[i] = origin{}
			}
		}
	}
	return located
}

// mayBeAddressSlot reports whether a value that seems to lie on the stack may only have its address there.
func mayBeAddressSlot(os origins) bool {
	return len(os) > 8 && slices.ContainsFunc(os, func(o origin) bool { return o.kind == ofMemory && o.reg == x86.SP })
}

// mayBeRustAddress is like mayBeAddressSlot, for a piece of a parameter's location within its function. base is where that starts.
func (ev *evaluator) mayBeRustAddress(p debuginfo.Piece, base expr, t *debuginfo.Type) bool {
	rule, ok := ev.file.CFI().Rule(ev.pc)
	if t.Language != debuginfo.LangRust || p.Kind != debuginfo.InMemory || len(p.Derefs) > 0 || !ok {
		return false
	}
	inCallersFrame := base.reg == x86.Reg(rule.CFAReg) && base.offset+p.Offset >= rule.CFAOffset
	return inCallersFrame && slices.ContainsFunc(rustWays(t.Strip(), false), func(w way) bool { return len(w) > 0 && w[0].kind == portionIndirect })
}

// addAgreed adds to located the bytes on which all conventions agree. LLVM lets callers pass garbage for what
// a function does not use, so that is left out.
func (c rustCall) addAgreed(located []origins, conventions []convention) {
	for i, os := range located {
		var all []placement
		for _, conv := range conventions {
			all = append(all, conv.params[i]...)
		}
		for j := 0; j < len(os) && len(all) > 0; j++ {
			o := all[0].originOf(j)
			if os[j].kind != nowhere || o.kind == nowhere || slices.ContainsFunc(all, func(pl placement) bool { return pl.originOf(j) != o }) {
				continue
			}
			if j > 0 && os[j-1].carrier() == o.carrier() || c.uses(i, o.carrier()) {
				os[j] = o
			}
		}
	}
}

// uses reports whether the function uses what a register or stack slot has of parameter i. It does so too if it
// hands that to a function which has a parameter of the same type, and reads the register.
func (c rustCall) uses(i int, carrier origin) bool {
	if c.code().read[carrier] > 0 || slices.ContainsFunc(c.located[i], func(o origin) bool { return o.carrier() == carrier }) {
		return true
	}
	return slices.ContainsFunc(c.code().handed, func(h handover) bool {
		if h.from != carrier {
			return false
		}
		fn := c.file.FuncAt(h.to)
		d := c.describe(fn)
		sameType := func(v *debuginfo.Variable) bool { return v.Type.String() == c.params[i].Type.String() }
		return d != nil && d.Entry == h.to && slices.ContainsFunc(d.Params, sameType) && c.usage(fn).read[origin{kind: ofRegister, reg: h.in}] > 0
	})
}

// dropUnfilled forgets the bytes behind a pointer that the caller need not have stored: those that the
// function never looks at, or overwrites first.
func (c rustCall) dropUnfilled(os origins) {
	at := slices.IndexFunc(os, origin.indirect)
	if at < 0 {
		return
	}
	pointer := os[at].carrier()
	if c.d.Optimized() && !c.code().incomplete && c.code().read[pointer] == 0 {
		clear(os)
		return
	}
	t := c.trail(c.fn, pointer.reg, int64(pointer.offset), 0)
	for i, o := range os {
		if o.indirect() && t.overwrites(int64(o.offset)) {
			os[i] = origin{}
		}
	}
}
