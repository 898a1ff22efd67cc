package flow

import (
	"errors"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Head returns the index of the instruction at which a call's own work begins. In Go that is
// after the stack check, because the function starts over after its stack has grown.
func (b *Body) Head() (int, error) {
	switch {
	case b.Reentered:
		return 0, errors.New("a jump table leads back to its first instruction, so its calls cannot be counted")
	case !b.Func.Go:
		return 0, nil
	case b.Func.GoAsm:
		return 0, b.checkGoAssembly()
	}
	head := b.afterStackCheck()
	growsStack := func(in Inst) bool {
		return in.Callee != nil && strings.HasPrefix(in.Callee.Name(), "runtime.morestack")
	}
	if head == 0 && slices.ContainsFunc(b.Insts, growsStack) {
		return 0, errors.New("its check for stack growth has an unknown form")
	}
	return head, nil
}

// afterStackCheck returns the index of the instruction after Go's check of the stack, or 0 if there is none.
func (b *Body) afterStackCheck() int {
	// The longest check is: mov %rsp,%r12; sub $n,%r12; jb; cmp 16(%r14),%r12; jbe.
	for i := 1; i < min(len(b.Insts)-1, 6); i++ {
		if compare := &b.Insts[i-1]; b.Insts[i].Flow == x86.CondJump && compare.Is(0x3b) && compare.Based(x86.R14) &&
			(compare.Reg == x86.SP || compare.Reg == x86.R12) {
			return i + 1
		}
	}
	return 0
}

// checkGoAssembly accepts only leaf functions. Assembly has no g in r14 by which to pair a call with
// its return. But a leaf is never preempted, so it ends on the thread and the stack where it began.
func (b *Body) checkGoAssembly() error {
	leaf := !b.SwitchesStack && b.Doubt == ""
	for i := range b.Insts {
		role := b.Insts[i].Role
		leaf = leaf && (role == Stays || role == Returns)
	}
	if !leaf {
		return errors.New("it is Go assembly or uses Go's stack-based ABI, so its goroutine is not known")
	}
	return nil
}

// goStackReserve is what a check of the stack leaves free below the function's frame (abi.StackNosplitBase).
const goStackReserve = 800

// GoStackRoom returns how many bytes of a goroutine's stack are sure to be free below the frame of
// a Go function. One without a check of its own has what its callers have left, as Go's linker reckons it.
func (o *Object) GoStackRoom(fn *objfile.Func) int {
	if room, known := o.goRoom[fn]; known {
		return room
	}
	if o.goRoom == nil {
		o.goRoom = map[*objfile.Func]int{}
	}
	o.goRoom[fn] = goStackReserve // the linker allows no recursion without a check
	b, err := o.Body(fn)
	if err != nil || b.afterStackCheck() > 0 {
		return goStackReserve
	}
	frame := b.FrameSize
	o.goRoom[fn] = o.GoRoomOfCallers(fn) - frame
	return o.goRoom[fn]
}

// GoRoomOfCallers is like GoStackRoom, for the function's first instruction.
func (o *Object) GoRoomOfCallers(fn *objfile.Func) int {
	room := goStackReserve
	for _, ref := range o.Refs(fn) {
		if ref.From != nil && ref.From.Go && ref.Kind != ByAddress {
			room = min(room, o.GoStackRoom(ref.From))
		}
	}
	return room - 8
}
