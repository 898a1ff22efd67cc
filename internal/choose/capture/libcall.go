package capture

import (
	"regexp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/prototype"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file plans the calls of functions that a prototype describes.

// LibraryParams is like Params for a call of an imported symbol, which has no version.
func (p *Planner) LibraryParams(symbol string) Capture {
	switch p.opts.Mode {
	case ModeNone:
		return Capture{}
	case ModeRegs:
		return p.rawParams(nil)
	}
	if f := p.opts.Prototypes.Lookup(symbol); f != nil {
		return p.prototypeParams(f)
	}
	// A caller in another object cannot know what the function ignores, and so passes all that its name has.
	if sig := parseMangled(symbol); sig != nil && sig.minHidden == sig.maxHidden {
		for r := x86.Reg(0); p.opts.Limits.Vectors && r < sysvVectorArgs; r++ {
			sig.passed |= x86.Regs(r)
		}
		return p.fit(p.opts.Limits.Params, sig.nodes)
	}
	return Capture{}
}

// LibraryResults is like Results for such a call. Its fetches may be fetch.FromErrno and fetch.FromEntry.
func (p *Planner) LibraryResults(symbol string) Capture {
	if p.opts.Mode == ModeNone {
		return Capture{}
	}
	if f := p.opts.Prototypes.Lookup(symbol); f != nil && p.opts.Mode != ModeRegs {
		return p.prototypeResults(f, true)
	}
	return p.rawResult()
}

// cLibrary matches the sonames of the files whose functions the shipped prototypes describe. Any program may have an "error" of its own.
var cLibrary = regexp.MustCompile(`^lib(c|c\.musl-x86_64|m|pthread|dl|rt|util|stdc\+\+|c\+\+|c\+\+abi)\.so\b`)

// prototypeOf returns the prototype of a function that has no debug data, or nil. A compiler
// may change the signature of one that other files cannot call.
func (p *Planner) prototypeOf(fn *objfile.Func) *prototype.Function {
	if fn == nil || fn.Go || fn.IFunc || !fn.Global && !fn.Exported || p.opts.Mode == ModeRegs {
		return nil
	}
	inCLibrary := cLibrary.MatchString(p.file.Soname())
	if !inCLibrary && !p.opts.Prototypes.HasFiles() {
		return nil
	}
	for _, symbol := range slices.Concat([]string{fn.Symbol}, fn.Aliases) {
		if f := p.opts.Prototypes.Lookup(symbol); f != nil && (inCLibrary || !f.Shipped) {
			return f
		}
	}
	return nil
}

func (p *Planner) prototypeParams(f *prototype.Function) Capture {
	c := p.fit(p.opts.Limits.Params, func(b *builder) (nodes []value.Node) {
		call := newPrototypeCall(b, f)
		for i := range f.Params {
			if f.Params[i].Style != prototype.Hidden {
				nodes = append(nodes, call.argument(&f.Params[i], call.params[i]))
			}
		}
		for i := range f.Next {
			rest := call.rest
			nodes = append(nodes, call.argument(&f.Next[i], rest.place(f.Next[i].Type)))
		}
		if f.Variadic && f.Format > 0 {
			nodes = append(nodes, call.printfArgs())
		}
		return nodes
	})
	for i := range c.Args {
		c.Args[i].Guessed = c.Args[i].From == fetch.FromReg && c.Args[i].Reg == x86.SP
	}
	return c
}

// prototypeResults plans a result. Where the caller is seen, errno and the outputs are added.
func (p *Planner) prototypeResults(f *prototype.Function, atCaller bool) Capture {
	return p.fitResults(func(b *builder) (nodes []value.Node) {
		call := newPrototypeCall(b, f)
		call.returned(atCaller)
		if f.Result.Type.Kind != prototype.Void && f.Result.Style != prototype.Hidden {
			nodes = append(nodes, call.resultNode(atCaller))
		}
		for i := range f.Params {
			if n := call.output(&f.Params[i], call.params[i]); known(n) {
				nodes = append(nodes, n)
			}
		}
		return nodes
	})
}

// argument returns the node of an argument at the call's entry.
func (c *prototypeCall) argument(v *prototype.Value, st storage) value.Node {
	atEntry := *v
	if v.Out && !v.In {
		atEntry = prototype.Value{Type: v.Type, Look: prototype.Look{Style: prototype.Address}}
	}
	c.guards = nil
	n := c.guarded(c.shown(&atEntry, c.guard(st, v.Type.Size), v.In))
	if atEntry.If != nil {
		c.guards = nil
		n = c.guarded(c.where(atEntry.If, n))
	}
	n.Name = v.Name
	return n
}

// output returns the node of what a call has stored behind an argument. It is unknown if there is nothing to show.
func (c *prototypeCall) output(v *prototype.Value, st storage) value.Node {
	if !v.Out || v.Type.Kind != prototype.Pointer {
		return value.Node{}
	}
	c.guards = nil
	pointer := c.scalar("", value.FormPointer, c.guard(st, 8), 0, 64)
	if !known(pointer) {
		return pointer
	}
	n := c.shown(v, st, true)
	if n.Form == value.FormPointer {
		return value.Node{}
	}
	if v.If != nil {
		n = c.where(v.If, n)
	}
	n = c.guarded(onlyIf(value.Test{Bits: pointer.Bits[0], Ranges: [][2]uint64{{1, maxWord}}}, n))
	if c.f.Fails != nil {
		n = c.where(c.f.Fails.Not(), n)
	}
	n.Name = value.OutputPrefix + v.Name
	return n
}

func (c *prototypeCall) resultNode(withErrno bool) value.Node {
	v := c.f.Result
	if c.f.ReturnsErrno {
		v.Names = prototype.Errors()
	}
	c.guards = nil
	n := c.shown(&v, c.result, false)
	if v.Out {
		n = c.scalar("", value.FormPointer, c.result, 0, 64)
		if target := c.shown(&v, c.result, true); target.Form == value.FormTarget {
			target.Form = value.FormFollowed
			n.Pretty = &target
		} else {
			n = target
		}
	}
	if withErrno && c.f.SetsErrno && known(n) {
		c.addErrno(&n)
	}
	if n = c.guarded(n); n.Form == value.FormIf { // what it points to is bounded by an argument
		n.Nodes[1] = c.scalar("", value.FormPointer, c.result, 0, 64)
	}
	n.Name = resultName
	return n
}

// addErrno gives a result the pretty form -1(ENOENT) for when it means failure.
func (c *prototypeCall) addErrno(n *value.Node) {
	errno, ok := c.add(fetch.Arg{From: fetch.FromErrno, Type: fetch.Word})
	if !ok {
		return
	}
	result, t := *n, c.f.Result.Type
	switch {
	case c.f.Fails.Ranges[0] == [2]int64{-1, -1} && !t.Signed(): // as MAP_FAILED and (size_t)-1
		result = c.scalar("", value.FormInt, c.result, 0, 8*t.Size)
	case t.Kind == prototype.Pointer:
		result = c.scalar("", value.FormPointer, c.result, 0, 64)
	}
	cause := value.Node{Form: value.FormInt, Bits: []value.Bits{{Fetch: errno, Width: 32}}, Enum: c.namesOf(prototype.Errors(), 32)}
	pretty := c.where(c.f.Fails, value.Node{Form: value.FormErrno, Nodes: []value.Node{result, cause}})
	if n.Pretty != nil {
		pretty.Nodes = append(pretty.Nodes, *n.Pretty)
	}
	n.Pretty = &pretty
}
