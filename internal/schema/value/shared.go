package value

import "math"

// A std::shared_ptr or weak_ptr that has owners is shown as a struct, but compares with NULL as a pointer does.
// So its value is marked, to tell it from a struct of the program's that has similar members.

// ownerCounts are the values of use_count with which it is shown so. No other case of a FormChoice has
// this range, so it also identifies the node in a layout.
var ownerCounts = [2]uint64{1, math.MaxInt32}

// sharedMembers are the names of its fields.
var sharedMembers = [...]string{"get", "use_count", "weak_count"}

// SharedPointer returns its node, as a case of a FormChoice by the number of owners.
func SharedPointer(get, owners, weak Node) Node {
	n := Node{Form: FormStruct, When: new(ownerCounts), Nodes: []Node{get, owners, weak}}
	for i, name := range sharedMembers {
		n.Nodes[i].Name = name
	}
	return n
}

// markShared sets the mark of v, which was decoded from the FormStruct n, if that is from [SharedPointer].
func (v *Value) markShared(n *Node) {
	if n.When != nil && *n.When == ownerCounts {
		v.high = 1
	}
}

// hasSharedMembers recognises one among stored values, since those of older recordings lack the mark.
func (v *Value) hasSharedMembers() bool {
	f := v.fields
	return v.kind == KindStruct && len(f) == len(sharedMembers) && [...]string{f[0].Name, f[1].Name, f[2].Name} == sharedMembers
}

// PlainPointer returns the result of get() if v is a std::shared_ptr or weak_ptr that has owners, and otherwise v.
func PlainPointer(v *Value) *Value {
	if v.kind == KindStruct && v.high == 1 && len(v.fields) > 0 {
		return &v.fields[0]
	}
	return v
}
