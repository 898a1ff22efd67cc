package flow

import (
	"bytes"
	"iter"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// FuncsWith yields, once each, the functions in whose code some bytes occur, and nil if they occur outside
// any. Most matches are inside other instructions, and only decoding from the function's start can tell.
func (o *Object) FuncsWith(pattern string) iter.Seq[*objfile.Func] {
	return func(yield func(*objfile.Func) bool) {
		seen := map[*objfile.Func]bool{}
		for _, r := range o.file.Text() {
			code := o.code(r)
			for at := 0; ; at++ {
				i := bytes.Index(code[at:], []byte(pattern))
				if i < 0 {
					break
				}
				at += i
				if fn := o.file.FuncAt(r.Start + addr.Virt(at)); !seen[fn] {
					if seen[fn] = true; !yield(fn) {
						return
					}
				}
			}
		}
	}
}

// MakesSyscalls reports whether the object's own instructions may enter the kernel.
func (o *Object) MakesSyscalls() bool {
	for _, opcode := range []string{"\x0f\x05", "\x0f\x34", "\xcd\x80"} {
		for fn := range o.FuncsWith(opcode) {
			if fn == nil || o.hasSyscall(fn) {
				return true
			}
		}
	}
	return false
}

func (o *Object) hasSyscall(fn *objfile.Func) (found bool) {
	for _, r := range fn.Ranges {
		o.sweep(r, func(_ addr.Virt, in *x86.Inst) { found = found || in.Syscall() })
	}
	return found
}
