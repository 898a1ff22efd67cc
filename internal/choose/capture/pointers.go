package capture

import (
	"reflect"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file decides which pointers and references are followed.
//
// A reference or an owning pointer stands for its target, so that is shown if it is a number, a string
// or a type of the standard library. Other structs are shown as deep as Options.Deref says.

func isPointer(t *debuginfo.Type) bool {
	return t.Kind == debuginfo.Pointer || t.Kind == debuginfo.Reference || t.Kind == debuginfo.RvalueReference
}

func isReference(t *debuginfo.Type) bool {
	return isPointer(t) && (t.Kind != debuginfo.Pointer || t.Language == debuginfo.LangRust && strings.HasPrefix(t.Name, "&") || isRustBox(t))
}

// referent returns the raw form of a C++ reference to a number, a pointer or a string, which is that value.
func (nb nodeBuilder) referent(t *debuginfo.Type, offset int64) value.Node {
	_, isSequence := sequenceOf(t)
	if !nb.followsPointers() || !isSequence && !isScalar(t) {
		return value.Node{}
	}
	size := t.Size()
	if isSequence {
		size = sequenceBytes
	}
	return nb.builder.referent(nb.storage, offset, size, isSequence, func(target storage) value.Node {
		nb.storage = target
		if n := nb.build(t, 0); n.Form != value.FormStruct {
			return n
		}
		return value.Node{}
	})
}

// sequenceBytes is the size of the pointer and the length with which a C++ string starts.
const sequenceBytes = 16

// referent returns the node that plan makes of the size bytes behind the reference at byte i of st.
// A uprobe often cannot tell the number 0 from unreadable memory, so for a number it checks only the address.
func (b *builder) referent(st storage, i, size int64, isSequence bool, plan func(storage) value.Node) value.Node {
	address, ok := st.word(i)
	if !ok {
		return value.Node{}
	}
	n := plan(inMemory(address.markUntrusted()))
	if !known(n) || !isSequence && !b.tellsOutcomes() {
		return n
	}
	checked, _, ok := b.behind(value.FormTarget, st, i, size)
	if !ok {
		return value.Node{}
	}
	checked.Via, checked.Nodes = n.Via, []value.Node{n}
	return checked
}

func (nb nodeBuilder) pointerPrettifier(declared *debuginfo.Type) prettifier {
	t := declared.Strip()
	target := t.Elem()
	_, isSequence := sequenceOf(target.Strip())
	form := value.FormFollowed
	switch {
	case t.Kind != debuginfo.Pointer && (isSequence || isScalar(target.Strip())):
		return nil // the raw form has it
	case slices.ContainsFunc(aliases(declared), func(t *debuginfo.Type) bool { return t.GoKind == reflect.Map || t.GoKind == reflect.Chan }):
		return nil // the struct is the runtime's own
	case isReference(t) && nb.isSimple(target):
		form = value.FormTarget
	case !nb.derefs(target):
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		return nb.target(form, target, offset, form == value.FormTarget)
	}
}

// aliases returns a type and all that it stands for.
func aliases(t *debuginfo.Type) []*debuginfo.Type {
	all := []*debuginfo.Type{t}
	for ; t.IsAlias() && len(all) <= maxNesting; t = t.Elem() {
		all = append(all, t.Elem())
	}
	return all
}

// isSimple reports whether a reference to a type is followed whatever Options.Deref says.
func (nb nodeBuilder) isSimple(declared *debuginfo.Type) bool {
	t := declared.Strip()
	_, isSequence := sequenceOf(t)
	return isSequence || isScalar(t) || isStdAggregate(t) || nb.followsRustEnum(t) || nb.libraryPrettifier(declared) != nil
}

// derefs reports whether Options.Deref asks for the target of a pointer here.
func (nb nodeBuilder) derefs(target *debuginfo.Type) bool {
	t := target.Strip()
	return isAggregate(t) && sizeOf(t) > 0 && nb.followed < min(nb.opts.Deref, nb.prettyLevel)
}

// owned returns the node of an owning pointer, such as a std::unique_ptr's.
func (nb nodeBuilder) owned(target *debuginfo.Type, offset int64) value.Node {
	if simple := nb.isSimple(target); simple || nb.derefs(target) {
		if n := nb.target(value.FormFollowed, target, offset, simple); known(n) {
			return n
		}
	}
	return nb.scalar("", value.FormPointer, nb.storage, 8*offset, 64)
}

// target returns a node of FormTarget or FormFollowed for the pointer at an offset. Unless the
// target is simple, it counts as a level of Options.Deref.
func (nb nodeBuilder) target(form value.Form, t *debuginfo.Type, offset int64, simple bool) value.Node {
	size := min(sizeOf(t), maxValueBytes)
	if size <= 0 {
		return value.Node{}
	}
	n, st, ok := nb.behind(form, nb.storage, offset, size)
	if !ok {
		return value.Node{}
	}
	if nb.storage, nb.depth = st, nb.depth+1; !simple {
		nb.followed++
	}
	if n.Nodes = []value.Node{nb.build(t, 0)}; !known(n.Nodes[0]) {
		return value.Node{}
	}
	return n
}
