package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// A value's raw form follows the debug data, member by member, and scripts rely on its shape. Where that is not
// what a programmer means by the value, it gets a pretty form too: see value.Node.Pretty.

// extents says how far pretty forms go at each detail.prettyLevel. The second number of a pair is for within a list.
var extents = [...]struct {
	items   [2]int64 // of a list that does not hold plain numbers
	goReads [2]int   // behind a Go interface
}{
	1: {[2]int64{1, 0}, [2]int{4, 4}},
	2: {[2]int64{4, 1}, [2]int{9, 4}},
	3: {[2]int64{4, 4}, [2]int{9, 4}},
	4: {[2]int64{4, 4}, [2]int{24, 13}},
	5: {[2]int64{4, 4}, [2]int{48, 24}},
	6: {[2]int64{8, 4}, [2]int{48, 24}},
}

const maxPrettyLevel = len(extents) - 1

// forms says which forms a nodeBuilder plans.
type forms uint8

const (
	bothForms  forms = iota
	rawOnly          // within a raw form that has a pretty one beside it
	prettyOnly       // within a pretty form
)

// prettifier plans the pretty form of the value at an offset. It returns an unknown node if it cannot.
type prettifier func(nb nodeBuilder, offset int64) value.Node

// known reports whether a node has anything to show.
func known(n value.Node) bool { return n.Form != value.FormUnknown }

// prettifier returns nil for a type whose raw form is all that is shown here.
func (nb nodeBuilder) prettifier(declared *debuginfo.Type) prettifier {
	if nb.forms == rawOnly || nb.inUnion || nb.prettyLevel == 0 {
		return nil
	}
	if isPointer(declared.Strip()) {
		return nb.pointerPrettifier(declared)
	}
	return nb.libraryPrettifier(declared)
}

// libraryPrettifier knows the types of the languages and their standard libraries.
func (nb nodeBuilder) libraryPrettifier(declared *debuginfo.Type) prettifier {
	switch t := declared.Strip(); t.Language {
	case debuginfo.LangCPlusPlus:
		return cxxPrettifier(t)
	case debuginfo.LangRust:
		return rustPrettifier(t)
	case debuginfo.LangGo:
		return nb.goPrettifier(declared)
	}
	return nil
}

func (nb nodeBuilder) withPretty(t *debuginfo.Type, offset int64, prettify prettifier) value.Node {
	if nb.hasPretty = true; nb.forms == prettyOnly {
		if n := prettify(nb, offset); known(n) {
			return n
		}
		return nb.raw(t, offset)
	}
	nb.forms = rawOnly
	n := nb.raw(t, offset)
	nb.forms, nb.nodesLeft = prettyOnly, new(2*maxNodes)
	switch pretty := prettify(nb, offset); {
	case !known(n):
		return pretty
	case known(pretty):
		n.Pretty = &pretty
	}
	return n
}

// memberNamed finds the member with one of some names that is nested least deeply in t, and returns its offset in t.
// The members of the standard libraries' types keep their names from release to release, but not their nesting.
func memberNamed(t *debuginfo.Type, names ...string) (found debuginfo.Member, ok bool) {
	const maxVisited = 64
	queue := []debuginfo.Member{{Type: t}}
	for i := 0; i < min(len(queue), maxVisited); i++ {
		for _, m := range queue[i].Type.Members() {
			if m.Offset < 0 || m.BitSize > 0 || m.Opaque {
				continue
			}
			if m.Offset += queue[i].Offset; slices.Contains(names, m.Name) {
				return m, true
			}
			if isAggregate(m.Type.Strip()) {
				queue = append(queue, m)
			}
		}
	}
	return found, false
}

// variant returns the node of a case that has no contents.
func variant(label string) value.Node { return value.Node{Form: value.FormVariant, Label: label} }

// choice returns the node of the first of some cases that has the value of a number. It is unknown if the number is.
func choice(number value.Node, cases ...value.Node) value.Node {
	if !known(number) {
		return value.Node{}
	}
	return value.Node{Form: value.FormChoice, Bits: number.Bits, Via: number.Via, Nodes: cases}
}

// when returns n as the case of a choice for the numbers from low to high.
func when(low, high uint64, n value.Node) value.Node {
	n.When = &[2]uint64{low, high}
	return n
}
