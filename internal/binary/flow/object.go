// Package flow follows control flow and the stack pointer through an object's code.
package flow

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Object is the code of one file. It is not safe for concurrent use.
type Object struct {
	file      *objfile.File
	callees   map[addr.Virt]*Callee
	exits     map[*objfile.Func]*exits
	named     map[string]*objfile.Func // what Lookup has answered, since it reads all symbols
	scratch   walker
	last      *Body
	preloaded map[*objfile.Func]*Body

	spans       []addr.Range
	refTargets  *bitmap
	refs        *refIndex
	uses        *useMap
	pendingUses func() *useMap // waits for the goroutine of Preload, which has the useMap until then
	goRoom      map[*objfile.Func]int

	initializers []addr.Virt
	altered      []objfile.Alteration // nil until first use
}

// New returns the code of f. It reads nothing yet.
func New(f *objfile.File) *Object {
	return &Object{file: f, callees: map[addr.Virt]*Callee{}, exits: map[*objfile.Func]*exits{}, named: map[string]*objfile.Func{}}
}

// File returns the file whose code this is.
func (o *Object) File() *objfile.File { return o.file }

// Alter marks more code as differing from the file at run time. Functions in that code cannot be analysed.
func (o *Object) Alter(more ...objfile.Alteration) {
	o.altered, o.last, o.preloaded = append(o.alterations(), more...), nil, nil
}

func (o *Object) alterations() []objfile.Alteration {
	if o.altered == nil {
		o.altered = o.file.Alterations()
	}
	return o.altered
}

func (o *Object) code(r addr.Range) []byte { return o.file.Bytes(r.Start, uint64(r.End-r.Start)) }

func (o *Object) decode(pc addr.Virt) (in x86.Inst, ok bool) {
	ok = in.Decode(o.file.Bytes(pc, x86.MaxLen))
	return in, ok
}

// word returns the pointer at v as the loader leaves it, less the load address.
func (o *Object) word(v addr.Virt) (addr.Virt, bool) {
	data := o.file.Bytes(v, 8)
	if len(data) < 8 {
		return 0, false
	}
	if w := binary.LittleEndian.Uint64(data); w != 0 {
		return addr.Virt(w), true
	}
	// lld leaves the value in the relocation alone. Linkers put the relative ones first, sorted.
	const size, relative = 24, 8
	relocs, _ := o.file.Section(".rela.dyn")
	field := func(i, n int) uint64 { return binary.LittleEndian.Uint64(relocs[i*size+n*8:]) }
	n := len(relocs) / size
	i := sort.Search(n, func(i int) bool { return field(i, 1) != relative || field(i, 0) >= uint64(v) })
	if i < n && field(i, 1) == relative && field(i, 0) == uint64(v) {
		return addr.Virt(field(i, 2)), true
	}
	return 0, false
}

// sweep decodes r from start to end without following branches, and skips bytes that do not decode.
// It may take data for code, so use it only where that mistake is harmless.
func (o *Object) sweep(r addr.Range, visit func(pc addr.Virt, in *x86.Inst)) {
	var in x86.Inst
	code := o.code(r)
	for off := 0; off < len(code); {
		if !in.Decode(code[off:]) {
			off++
			continue
		}
		visit(r.Start+addr.Virt(off), &in)
		off += int(in.Len)
	}
}

// exits are the ways out of a function that a sweep finds.
type exits struct {
	jumps []addr.Virt // direct
	other bool        // rets and indirect jumps
}

func (o *Object) exitsOf(fn *objfile.Func) *exits {
	out := o.exits[fn]
	if out != nil {
		return out
	}
	out = &exits{}
	for _, r := range fn.Ranges {
		o.sweep(r, func(pc addr.Virt, in *x86.Inst) {
			if in.Jumps() && !fn.Contains(in.Target(pc)) {
				out.jumps = append(out.jumps, in.Target(pc))
			}
			out.other = out.other || in.Flow == x86.Return || in.Flow == x86.IndirectJump
		})
	}
	o.exits[fn] = out
	return out
}

// Parent returns the function that fn is a cold part of, or nil. It applies to code that is known
// only by its FDE. The parent jumps to fn's start, and fn jumps back into the parent.
func (o *Object) Parent(fn *objfile.Func) *objfile.Func {
	if !fn.MadeUp {
		return nil
	}
	for _, to := range o.exitsOf(fn).jumps {
		parent := o.file.FuncAt(to)
		if parent != nil && !parent.Fragment && to != parent.Entry() &&
			slices.Contains(o.exitsOf(parent).jumps, fn.Entry()) {
			return parent
		}
	}
	return nil
}

// Initializers returns the addresses of the object's constructors and destructors.
func (o *Object) Initializers() []addr.Virt {
	if o.initializers == nil {
		o.initializers = []addr.Virt{}
		for _, name := range []string{".preinit_array", ".init_array", ".fini_array"} {
			data, at := o.file.Section(name)
			for off := 0; off < len(data); off += 8 {
				if v, ok := o.word(at + addr.Virt(off)); ok {
					o.initializers = append(o.initializers, v)
				}
			}
		}
	}
	return o.initializers
}
