package capture

import (
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file fetches the memory behind the program's pointers, which may be bad.
//
// A fetch of type string cannot be used: it has no bound, and so could exceed any budget. Words have a fixed
// size, but read as zeros where the memory is not readable. A patch also says what it could read.
// For a uprobe, the words on either side help to tell a failure from real zeros.

// maxByWords is the most bytes that are fetched word by word, and not in blocks.
const maxByWords = 24

var outcomeType = fetch.Type{Kind: fetch.Outcome, Size: 8}

// pointerNode returns a node of a form that has Data, so far with only the pointer at byte i of st, and that pointer.
func (b *builder) pointerNode(form value.Form, st storage, i int64) (n value.Node, pointer expr, ok bool) {
	pointer, ok = st.word(i)
	n = b.scalar("", form, st, 8*i, 64)
	return n, pointer, ok && known(n)
}

// contents returns the node of the string or the numbers that the pointer at byte i of st leads to. It is for
// raw forms. Unlike behind, it spends no fetches on proving a pointer that the language guarantees.
func (b *builder) contents(form value.Form, st storage, i int64) (value.Node, bool) {
	n, pointer, ok := b.pointerNode(form, st, i)
	if !ok || b.stringLen == 0 {
		return n, false
	}
	ok = b.addData(&n, pointer, b.stringLen, blockType)
	if form == value.FormCString || form == value.FormString && n.Outcome == 0 {
		ok = b.addAround(&n, pointer) && ok
	}
	return n, ok
}

// behind returns a node of a form that has Data, for size bytes behind the pointer at byte i of st, and the
// storage of those bytes. Whatever the engine, its value shows if they cannot be read.
func (b *builder) behind(form value.Form, st storage, i, size int64) (n value.Node, target storage, ok bool) {
	n, pointer, ok := b.pointerNode(form, st, i)
	if !ok {
		return value.Node{}, nil, false
	}
	unit := blockType
	if size <= maxByWords {
		unit = fetch.Word
	}
	if size > 0 && (!b.addData(&n, pointer, int(size), unit) || n.Outcome == 0 && !b.addAround(&n, pointer)) {
		return value.Node{}, nil, false
	}
	return n, storage{{size: size, memory: true, at: pointer}}, true
}

// addData adds to n the fetches of size bytes at pointer, and of their outcome if the engine tells that.
func (b *builder) addData(n *value.Node, pointer expr, size int, unit fetch.Type) bool {
	ok := true
	for offset := 0; offset < size; offset += unit.Room() {
		index, fits := b.add(pointer.plus(int64(offset)).load().arg(unit))
		n.Data, ok = append(n.Data, index), ok && fits
	}
	n.Len, n.Outcome = size, b.outcome(pointer)+1
	return ok
}

// outcome returns the index of the fetch that says what could be read at pointer, or -1.
func (b *builder) outcome(pointer expr) int {
	if i, ok := b.add(pointer.load().arg(outcomeType)); ok {
		return i
	}
	return -1
}

// tellsOutcomes reports whether the engine says what it could read.
func (o *object) tellsOutcomes() bool {
	return o.opts.Limits.Check(expr{}.load().arg(outcomeType)) == nil
}

// addAround adds the words on either side of the n.Len bytes at pointer.
func (b *builder) addAround(n *value.Node, pointer expr) bool {
	before, ok1 := b.add(pointer.plus(-8).load().arg(fetch.Word))
	after, ok2 := b.add(pointer.plus(int64(n.Len)).load().arg(fetch.Word))
	n.Around = []int{before, after}
	return ok1 && ok2
}
