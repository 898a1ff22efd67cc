package capture

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
)

// This file lists the ways in which a Rust value may be passed.
//
// Rust promises no convention, and DWARF marks neither extern "C" nor repr(C), which both change it. So
// the list has all that releases of rustc are known to do, and rustcall.go finds which a function has.

// portion is what takes one register, or one place on the stack.
type portion struct {
	// offset and size say which bytes of the value it has. Without a size, the offset is unknownBytes or noBytes.
	offset, size int64
	kind         portionKind
	// flag says that it is 0 or 1. In a result, LLVM then leaves all bits but the lowest undefined.
	flag bool
}

const unknownBytes, noBytes = -1, -2

type portionKind uint8

const (
	portionInteger portionKind = iota // 16 bytes take two registers
	portionPointer                    // LLVM may pass what is behind it instead
	portionFloat
	portionIndirect // the address of the bytes
	portionCopied   // the bytes themselves, on the stack
)

// way is the portions of one value, in the order in which they get their places.
type way []portion

// rustScalars returns the numbers of a type that rustc may treat as at most two of them.
func rustScalars(declared *debuginfo.Type, offset int64, depth int) (w way, ok bool) {
	t := declared.Strip()
	switch size := t.Size(); {
	case size == 0:
		return nil, true
	case size < 0 || size > 32 || depth > 4*maxNesting:
		return nil, false
	case isScalar(t):
		return way{rustScalar(t, offset)}, true
	case t.Variant:
		w, ok = rustEnumScalars(t, offset, depth)
	case isAggregate(t):
		w, ok = rustFieldScalars(t, offset, depth)
	}
	return w, ok && w.fills(offset, t.Size())
}

func rustScalar(t *debuginfo.Type, offset int64) portion {
	p := portion{offset: offset, size: t.Size()}
	switch {
	case t.Encoding == debuginfo.EncFloat:
		p.kind = portionFloat
	case isPointer(t):
		p.kind = portionPointer
	case t.Kind == debuginfo.Enum:
		p.flag = p.size == 1 && !slices.ContainsFunc(t.Enumerators(), func(e debuginfo.Enumerator) bool { return uint64(e.Value) > 1 })
	default:
		p.flag = t.Encoding == debuginfo.EncBoolean
	}
	return p
}

// fills reports whether one or two numbers, each aligned to its size, are all of a value.
func (w way) fills(offset, size int64) bool {
	if len(w) == 0 || len(w) > 2 || w[0].offset != offset {
		return false
	}
	if len(w) == 1 {
		return w[0].size == size
	}
	// An integer of 16 bytes was once aligned to 8.
	return w[1].offset >= offset+w[0].size && w[1].offset+w[1].size <= offset+size && size <= 2*max(w[0].size, w[1].size)
}

func rustFieldScalars(t *debuginfo.Type, offset int64, depth int) (w way, ok bool) {
	for _, m := range t.Members() {
		field, ok := rustScalars(m.Type, offset+m.Offset, depth+1)
		if !ok || len(w)+len(field) > 2 && t.Kind != debuginfo.Union {
			return nil, false
		}
		if t.Kind != debuginfo.Union || len(w) == 0 {
			w = append(w, field...)
		}
	}
	for i := 0; t.Kind == debuginfo.Union && i < len(w); i++ {
		w[i].flag = false
	}
	slices.SortFunc(w, func(a, b portion) int { return cmp.Compare(a.offset, b.offset) })
	return w, true
}

// rustEnumScalars lays the tag and the fields of all cases over each other.
func rustEnumScalars(t *debuginfo.Type, offset int64, depth int) (w way, ok bool) {
	v := t.Variants()
	if v == nil {
		return nil, false
	}
	add := func(p portion) bool {
		i := slices.IndexFunc(w, func(have portion) bool { return have.offset == p.offset })
		if i < 0 {
			w = append(w, p)
			return len(w) <= 2
		}
		same := w[i].size == p.size && (w[i].kind == portionFloat) == (p.kind == portionFloat)
		w[i].kind, w[i].flag = max(w[i].kind, p.kind), w[i].flag && p.flag
		return same
	}
	if v.Tag.Type != nil {
		size := v.Tag.Type.Size()
		add(portion{offset + v.Tag.Offset, size, portionInteger, size == 1 && !slices.ContainsFunc(v.Cases, func(c debuginfo.Case) bool { return c.Low > 1 })})
	}
	for _, c := range v.Cases {
		fields, ok := rustFieldScalars(c.Type, offset+c.Offset, depth+1)
		if !ok || slices.ContainsFunc(fields, func(p portion) bool { return !add(p) }) {
			return nil, false
		}
	}
	slices.SortFunc(w, func(a, b portion) int { return cmp.Compare(a.offset, b.offset) })
	return w, true
}

// rustWays returns the ways in which Rust's own convention may pass a type. It returns none for a type
// that it does not know.
func rustWays(t *debuginfo.Type, result bool) (ways []way) {
	size := t.Size()
	scalars, ok := rustScalars(t, 0, 0)
	switch {
	case size == 0, isScalar(t), isRustFatPointer(t) && ok:
		return []way{scalars}
	case size < 0 || t.Opaque || !isAggregate(t) && t.Kind != debuginfo.Array || hasOddScalar(t):
		return nil
	case ok && alwaysScalars(t, 0) && (size <= 16 || !result):
		return []way{scalars}
	case ok:
		ways = append(ways, scalars)
	}
	if size <= 16 {
		ways = append(ways, way{{size: size}})
	}
	if size > 8 {
		ways = append(ways, way{{size: size, kind: portionIndirect}})
	}
	return ways
}

// alwaysScalars reports whether no attribute and no release makes rustc treat as mere bytes a type that is
// one or two numbers. repr(C) does that to a struct of one field, and old releases to most enums.
func alwaysScalars(declared *debuginfo.Type, depth int) bool {
	t := declared.Strip()
	if isScalar(t) || t.Size() == 0 {
		return true
	}
	fields, withData := t.Members(), 0
	for _, c := range casesOf(t) {
		if slices.ContainsFunc(c.Type.Members(), hasBytes) {
			fields, withData = c.Type.Members(), withData+1
		}
	}
	fields = slices.DeleteFunc(slices.Clone(fields), func(m debuginfo.Member) bool { return !hasBytes(m) })
	isStd := strings.HasPrefix(t.Name, "core::") || strings.HasPrefix(t.Name, "alloc::") || strings.HasPrefix(t.Name, "(")
	if t.Kind != debuginfo.Struct || withData > 1 || depth > maxNesting || !isStd && (t.Variant || len(fields) != 2) {
		return false
	}
	return !slices.ContainsFunc(fields, func(m debuginfo.Member) bool { return !alwaysScalars(m.Type, depth+1) || m.Type.Align() > t.Align() })
}

func hasBytes(m debuginfo.Member) bool { return m.Type.Size() != 0 }

// eachScalar calls f with the parts of a small type that have no parts of their own, in all cases of its enums.
func eachScalar(declared *debuginfo.Type, f func(t *debuginfo.Type, offset int64)) (all bool) {
	queue := []debuginfo.Member{{Type: declared}}
	for i := 0; i < len(queue); i++ {
		t, offset := queue[i].Type.Strip(), queue[i].Offset
		members := slices.Clone(t.Members())
		switch v := t.Variants(); {
		case len(queue) > 4*maxNodes, t.Variant && v == nil:
			return false
		case t.Size() == 0:
			continue
		case v != nil:
			for _, c := range v.Cases {
				members = append(members, c.Member)
			}
			if v.Tag.Type != nil {
				members = append(members, v.Tag)
			}
		case t.Kind == debuginfo.Array && !t.Vector:
			for n := range min(t.Count, 32) {
				members = append(members, debuginfo.Member{Type: t.Elem(), Offset: n * t.Elem().Size()})
			}
		case !isAggregate(t):
			f(t, offset)
		}
		for _, m := range members {
			m.Offset += offset
			queue = append(queue, m)
		}
	}
	return true
}

// hasOddScalar reports whether a type that may be in registers has a part such as an f16, which is not modelled.
func hasOddScalar(t *debuginfo.Type) (odd bool) {
	return t.Size() <= 32 && (!eachScalar(t, func(t *debuginfo.Type, _ int64) { odd = odd || !isScalar(t) }) || odd)
}

// externWays returns the ways in which extern "C" may pass a type, and counts the registers that it takes.
// A result has no such count.
func externWays(t *debuginfo.Type, used *placesUsed) []way {
	size, native := t.Size(), rustWays(t, used == nil)
	inMemory := way{{size: size, kind: portionCopied}}
	if used == nil {
		inMemory[0].kind, used = portionIndirect, new(placesUsed)
	}
	switch {
	case size == 0 || native == nil:
		return native
	case size > 16:
		return []way{inMemory}
	}
	w := way{{0, min(size, 8), portionFloat, false}, {8, size - 8, portionFloat, false}}[:(size+7)/8]
	aligned := true
	eachScalar(t, func(t *debuginfo.Type, offset int64) {
		aligned = aligned && offset%max(1, min(8, t.Size())) == 0
		for i := range w {
			if t.Encoding != debuginfo.EncFloat && offset < w[i].offset+8 && w[i].offset < offset+t.Size() {
				w[i].kind = portionInteger
			}
		}
	})
	after := *used
	for _, p := range w {
		if p.kind == portionFloat {
			after.floats++
		} else {
			after.ints++
		}
	}
	ways := []way{w}
	if aligned && after.ints <= len(sysvArgs) && after.floats <= sysvVectorArgs {
		*used = after
	} else {
		ways = []way{inMemory}
	}
	// rustc passes a number as it is, also one that is wrapped, and leaves its place to LLVM.
	if scalars, ok := rustScalars(t, 0, 0); isScalar(t) {
		return native
	} else if ok && len(scalars) == 1 {
		ways = append(ways, scalars)
	}
	return ways
}

// maxPromoted is the most values by which LLVM replaces a pointer to them.
const maxPromoted = 3

// mostPromoted returns how many registers those values may take for one pointer in a parameter.
func mostPromoted(t *debuginfo.Type) int {
	wide := false
	look := func(t *debuginfo.Type, _ int64) { wide = wide || t.Size() > 8 }
	all := eachScalar(t, func(t *debuginfo.Type, _ int64) {
		if look(t, 0); isPointer(t) && !eachScalar(t.Elem(), look) {
			wide = true
		}
	})
	if wide || !all {
		return 2 * maxPromoted
	}
	return maxPromoted
}

// rewritten returns some ways, and all that LLVM may make of them in a function whose callers it knows. It
// drops portions that are unused or constant. It may also pass what is behind a pointer, in up to most registers.
func rewritten(ways []way, most int) (all []way) {
	add := func(w way) {
		if !slices.ContainsFunc(all, func(have way) bool { return slices.Equal(have, w) }) {
			all = append(all, w)
		}
	}
	for _, w := range ways {
		made := []way{nil}
		for _, p := range w {
			for _, start := range made {
				made = append(made, append(slices.Clip(start), p))
				if p.kind >= portionIndirect || p.kind == portionPointer {
					made = append(made, promoted(start, p.kind, most)...)
				}
			}
		}
		for _, w := range made {
			add(w)
		}
	}
	return all
}

// promoted returns start followed by each choice of values from behind a portion of some kind.
func promoted(start way, from portionKind, most int) (all []way) {
	offset := int64(unknownBytes)
	if from == portionPointer {
		offset = noBytes
	}
	for n := 1; n <= most; n++ {
		for floats := 0; floats <= min(n, maxPromoted); floats++ {
			all = append(all, slices.Concat(start, slices.Repeat(way{{offset: offset}}, n-floats),
				slices.Repeat(way{{offset: offset, kind: portionFloat}}, floats)))
		}
	}
	return all
}
