package objfile

import (
	"iter"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

type branchKinds uint8

const (
	call branchKinds = 1 << iota
	jump
	conditional
	takeAddress
)

// branchesTo returns the kinds of branch from one range into another.
func (f *File) branchesTo(from, to addr.Range) (kinds branchKinds) {
	for kind, target := range f.branches(from) {
		if to.Contains(target) {
			kinds |= kind
		}
	}
	return kinds
}

// branches lists whatever looks like a branch or a lea with a 32-bit displacement, which every
// reference between sections has. It tries every byte, so it misses none. A false match hardly ever
// points into the small range that a caller asks about.
func (f *File) branches(r addr.Range) iter.Seq2[branchKinds, addr.Virt] {
	return func(yield func(branchKinds, addr.Virt) bool) {
		code := f.code(r)
		var previous byte
		for i := 0; i+5 <= len(code); i, previous = i+1, code[i] {
			var kind branchKinds
			switch b := code[i]; {
			case b == 0xe8:
				kind = call
			case b == 0xe9:
				kind = jump
			case previous == 0x0f && b&0xf0 == 0x80:
				kind = conditional
			case previous == 0x8d && b&0xc7 == 0x05:
				kind = takeAddress
			default:
				continue
			}
			if !yield(kind, relativeTarget(r.Start+addr.Virt(i+1), code[i+1:])) {
				return
			}
		}
	}
}
