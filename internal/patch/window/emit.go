package window

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// Hook is what a site does: it steps over the red zone, pushes Number and calls Routine, which must
// preserve all registers and flags. At an ExitIndirect it first pushes the jump's target.
type Hook struct {
	Number  int32
	Routine addr.Virt
}

// Patch is bytes to write over the object's code.
type Patch struct {
	Addr     addr.Virt
	Old, New []byte
	// Phase orders the writing. If the patches of one phase and one page are written at once, and
	// after all of the earlier phases, the code works at each step. They are removed in the opposite order.
	Phase uint8
	// Relay marks a jump that stands for no instruction. A thread must not be at it when it is removed.
	Relay bool
}

// link is a 32-bit displacement in the stubs that leads to an address in the object.
type link struct {
	to   addr.Virt
	at   int32
	tail uint8 // the bytes of its instruction that follow it
}

// edit is a change to the object's code. By its size it is a call, a long or a short jump, or the displacement
// of a long or a short branch.
type edit struct {
	at    addr.Virt
	stub  int32 // the offset that it leads to
	size  uint8
	relay int8 // the displacement, if it is short

	phase   uint8
	isRelay bool
}

// Size returns the length of the stubs, which does not depend on any address.
func (p *Plan) Size() int { return len(p.stubs) }

// Patches returns how many patches there are.
func (p *Plan) Patches() int { return len(p.edits) }

// Emit returns the stubs, and the patches that lead to them, sorted and disjoint. The stubs are for the
// link-time address at: the run-time address less the object's bias, which may wrap below zero. It
// fails if the object or a routine is out of their reach.
func (p *Plan) Emit(at addr.Virt, hook func(site int) Hook) (stubs []byte, patches []Patch, err error) {
	displace := func(field []byte, from, to addr.Virt) {
		distance := int64(to - from)
		if distance != int64(int32(distance)) && err == nil {
			err = fmt.Errorf("the stubs at %#x are too far away: %#x is more than 2 GiB from %#x", at, to, from)
		}
		binary.LittleEndian.PutUint32(field, uint32(distance))
	}
	stubs = slices.Clone(p.stubs)
	for _, l := range p.links {
		displace(stubs[l.at:], at+addr.Virt(l.at)+4+addr.Virt(l.tail), l.to)
	}
	for site, push := range p.hooks {
		h := hook(site)
		binary.LittleEndian.PutUint32(stubs[push+1:], uint32(h.Number))
		displace(stubs[push+6:], at+addr.Virt(push)+10, h.Routine)
	}

	patches = make([]Patch, len(p.edits))
	memory := make([]byte, 2*longCall*len(p.edits))
	for i, e := range sortedEdits(p.edits) {
		n := int(e.size)
		old, code := memory[:n:n], memory[n:2*n:2*n]
		memory = memory[2*n:]
		copy(old, p.file.Bytes(e.at, uint64(n)))
		if n <= shortJump {
			code[0] = opShortJump
			code[n-1] = byte(e.relay)
		} else {
			if code[0] = opJump; n == longCall {
				code[0], code[1] = idlePrefix, opCall
			}
			displace(code[n-4:], e.at+addr.Virt(n), at+addr.Virt(e.stub))
		}
		patches[i] = Patch{Addr: e.at, Old: old, New: code, Phase: e.phase, Relay: e.isRelay}
	}
	if err != nil {
		return nil, nil, err
	}
	return stubs, patches, nil
}

// sortedEdits returns a copy of some edits, in the order of their addresses.
func sortedEdits(edits []edit) []edit {
	edits = slices.Clone(edits)
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(a.at, b.at) })
	return edits
}
