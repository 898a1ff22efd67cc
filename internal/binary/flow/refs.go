package flow

import (
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// The questions here concern a whole object. They are answered by looking at every byte as if an
// instruction began there, which is many times faster than decoding and misses nothing. It also
// finds a few false references, which only make the answers more cautious.

// RefKind is a way for code to name an address.
type RefKind uint8

// The ways.
const (
	ByCall RefKind = iota + 1
	ByJump
	ByAddress // it puts the address in a register or in memory
)

// Ref is an instruction that refers to a function.
type Ref struct {
	From *objfile.Func // nil in code of no known function
	Kind RefKind
}

// codeSpans returns the ranges that hold the object's code, in order.
func (o *Object) codeSpans() []addr.Range {
	if o.spans != nil {
		return o.spans
	}
	var all []addr.Range
	text, at := o.file.Section(".text")
	if len(text) > 0 {
		all = append(all, addr.Range{Start: at, End: at + addr.Virt(len(text))})
	}
	for _, fn := range slices.Concat(o.file.Funcs(), o.file.Fragments()) {
		for _, r := range fn.Ranges {
			if !fn.PLT && r.Start < r.End && (r.Start < at || r.End > at+addr.Virt(len(text))) {
				all = append(all, r)
			}
		}
	}
	for i, r := range all {
		all[i].End = r.Start + addr.Virt(len(o.code(r)))
	}
	o.spans = append([]addr.Range{}, addr.Union(all)...)
	return o.spans
}

// TextSize returns the number of bytes of code.
func (o *Object) TextSize() int {
	size := 0
	for _, r := range o.codeSpans() {
		size += int(r.End - r.Start)
	}
	return size
}

// bitmap is a set of addresses. In a very large object several addresses share a bit, so it may
// report addresses that were never added.
type bitmap struct {
	bounds addr.Range
	words  []uint64 // a power of two of them
}

func (o *Object) newBitmap() *bitmap {
	b := &bitmap{}
	if spans := o.codeSpans(); len(spans) > 0 {
		b.bounds = addr.Range{Start: spans[0].Start, End: spans[len(spans)-1].End}
	}
	size := 1
	for size < 1<<23 && uint64(size)*64 < uint64(b.bounds.End-b.bounds.Start) {
		size *= 2
	}
	b.words = make([]uint64, size)
	return b
}

func (b *bitmap) add(v addr.Virt) {
	if b.bounds.Contains(v) {
		b.words[int(v>>6)&(len(b.words)-1)] |= 1 << (v & 63)
	}
}

func (b *bitmap) has(v addr.Virt) bool {
	return b.bounds.Contains(v) && b.words[int(v>>6)&(len(b.words)-1)]&(1<<(v&63)) != 0
}

// refKinds says, for the two bytes before a 32-bit displacement, how the instruction uses it.
var refKinds = func() *[1 << 16]RefKind {
	var kinds [1 << 16]RefKind
	for b := range 256 {
		kinds[b|0xe8<<8], kinds[b|0xe9<<8] = ByCall, ByJump
		if b&0xf0 == 0x80 {
			kinds[0x0f|b<<8] = ByJump
		}
		if b&0xc7 == 5 { // rip-relative lea, and mov from the GOT
			kinds[0x8d|b<<8], kinds[0x8b|b<<8] = ByAddress, ByAddress
		}
	}
	kinds[0xff|0x15<<8], kinds[0xff|0x25<<8] = ByCall, ByJump // through the GOT
	return &kinds
}()

// scan visits everything that looks like a relative reference.
func (o *Object) scan(visit func(from, to addr.Virt, kind RefKind)) {
	for _, r := range o.codeSpans() {
		code := o.code(r)
		if len(code) >= 5 && refKinds[int(code[0])<<8] != 0 {
			visit(r.Start, r.Start+5+addr.Virt(int32(binary.LittleEndian.Uint32(code[1:]))), refKinds[int(code[0])<<8])
		}
		kinds := refKinds
		for i := 0; i+6 <= len(code); i++ {
			if kind := kinds[binary.LittleEndian.Uint16(code[i:])]; kind != 0 {
				at := r.Start + addr.Virt(i)
				visit(at+1, at+6+addr.Virt(int32(binary.LittleEndian.Uint32(code[i+2:]))), kind)
			}
		}
	}
}

// Entered reports whether other code may jump to, call or point to v, which lies in fn.
func (o *Object) Entered(fn *objfile.Func, v addr.Virt) bool {
	if o.refTargets == nil {
		o.refTargets = o.newBitmap()
		o.scan(func(_, to addr.Virt, _ RefKind) { o.refTargets.add(to) })
	}
	return o.refTargets.has(v) || len(o.shortJumps(fn, v)) > 0
}

// shortJumps returns the jumps with an 8-bit displacement that lead from fn's neighbours to v.
func (o *Object) shortJumps(fn *objfile.Func, v addr.Virt) (refs []Ref) {
	start := v - min(v, 129)
	for start < v && !o.file.Executable(start) {
		start++
	}
	code := o.file.Bytes(start, uint64(v-start)+128)
	for i := 0; i+1 < len(code); i++ {
		pc, op := start+addr.Virt(i), code[i]
		if pc+2+addr.Virt(int8(code[i+1])) != v || !isShortJump(op) || fn.Contains(pc) {
			continue
		}
		if from := o.file.FuncAt(pc); from == nil || slices.Contains(o.exitsOf(from).jumps, v) {
			refs = append(refs, Ref{from, ByJump})
		}
	}
	return refs
}

// refIndex holds the references to function entries, PLT stubs and GOT slots as linked lists.
type refIndex struct {
	heads   map[addr.Virt]int32 // 1 + an index in links
	links   []refLink
	imports map[string][]addr.Virt
	byFunc  map[*objfile.Func][]Ref // what Refs has answered
}

type refLink struct {
	from addr.Virt
	next int32
	kind RefKind
}

func (x *refIndex) add(from, to addr.Virt, kind RefKind) {
	x.links = append(x.links, refLink{from, x.heads[to], kind})
	x.heads[to] = int32(len(x.links))
}

func (o *Object) refIndex() *refIndex {
	if o.refs != nil {
		return o.refs
	}
	x := &refIndex{heads: map[addr.Virt]int32{}, imports: map[string][]addr.Virt{}, byFunc: map[*objfile.Func][]Ref{}}
	const usualDistance = 32 // in bytes, from one reference to the next
	x.links = make([]refLink, 0, o.TextSize()/usualDistance)
	entries := o.newBitmap()
	for _, fn := range o.file.Funcs() {
		entries.add(fn.Entry())
	}
	var linkage []addr.Range
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".got", ".got.plt"} {
		data, at := o.file.Section(name)
		linkage = append(linkage, addr.Range{Start: at, End: at + addr.Virt(len(data))})
	}
	o.scan(func(from, to addr.Virt, kind RefKind) {
		if !entries.has(to) {
			if !slices.ContainsFunc(linkage, func(r addr.Range) bool { return r.Contains(to) }) {
				return
			}
			if to = o.linkageTarget(x, to); to == 0 {
				return
			}
		}
		x.add(from, to, kind)
	})
	if o.absolute() {
		o.scanImmediates(x, entries)
	}
	o.refs = x
	return x
}

// linkageTarget returns the address under which to file a reference to a PLT stub or a GOT slot, or 0.
func (o *Object) linkageTarget(x *refIndex, to addr.Virt) addr.Virt {
	if x.heads[to] != 0 {
		return to
	}
	if name, ok := o.file.ImportAt(to); ok {
		x.imports[name] = append(x.imports[name], to)
		return to
	}
	if c := o.calleeInSlot(to); c != nil {
		return c.Addr
	}
	return 0
}

// scanImmediates finds the addresses that code which is not position-independent holds as numbers.
func (o *Object) scanImmediates(x *refIndex, entries *bitmap) {
	for _, r := range o.codeSpans() {
		code := o.code(r)
		for i := 1; i+4 <= len(code); i++ {
			to := addr.Virt(binary.LittleEndian.Uint32(code[i:]))
			if entries.has(to) && refKinds[int(code[i-1])<<8] == 0 {
				x.add(r.Start+addr.Virt(i), to, ByAddress)
			}
		}
	}
}

func (o *Object) refsTo(v addr.Virt, refs []Ref) []Ref {
	x := o.refIndex()
	for i := x.heads[v]; i != 0; i = x.links[i-1].next {
		link := &x.links[i-1]
		refs = append(refs, Ref{o.file.FuncAt(link.from), link.kind})
	}
	return refs
}

// Refs returns the references to fn's entry. The caller must not change them.
func (o *Object) Refs(fn *objfile.Func) []Ref {
	x := o.refIndex()
	refs, known := x.byFunc[fn]
	if !known {
		refs = slices.Clip(o.refsTo(fn.Entry(), o.shortJumps(fn, fn.Entry())))
		x.byFunc[fn] = refs
	}
	return refs
}

// ImportRefs returns the references to an import.
func (o *Object) ImportRefs(name string) []Ref {
	var refs []Ref
	for _, v := range o.refIndex().imports[name] {
		refs = o.refsTo(v, refs)
	}
	return refs
}
