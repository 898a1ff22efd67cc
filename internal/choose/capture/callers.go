package capture

import (
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Bounds on the search for a caller that uses a result.
const (
	maxCallers    = 8
	maxAfterCalls = 32
)

// references says how the code of an object refers to its functions.
type references struct {
	calls map[addr.Virt][]addr.Virt // return addresses, by callee; a key for each function
	taken map[addr.Virt]bool        // the functions whose address is taken
}

// references scans for the bytes of "call rel32" and "lea rel32(%rip)". It does
// not decode: a chance match would have to name a function's very entry.
func (o *object) references() *references {
	if o.refs != nil {
		return o.refs
	}
	r := &references{calls: map[addr.Virt][]addr.Virt{}, taken: map[addr.Virt]bool{}}
	for _, fn := range o.file.Funcs() {
		r.calls[fn.Entry()] = nil
	}
	for _, v := range o.file.Pointers() {
		r.taken[v] = true
	}
	text, base := o.file.Section(".text")
	for i := 2; i+5 <= len(text); i++ {
		call := text[i] == 0xe8
		if !call && (text[i-1] != 0x8d || text[i]&0xc7 != 0x05 || text[i-2]&0xfb != 0x48) {
			continue
		}
		next := base + addr.Virt(i+5)
		target := next + addr.Virt(int32(binary.LittleEndian.Uint32(text[i+1:])))
		switch returns, isFunc := r.calls[target]; {
		case !isFunc:
		case !call:
			r.taken[target] = true
		case len(returns) < maxCallers:
			r.calls[target] = append(returns, next)
		}
	}
	o.refs = r
	return r
}

// hasUnknownCallers reports whether the compiler had to keep fn's signature for callers that it could not
// see. Link-time optimisation changes a function's signature only after it has made the symbol local.
func (o *object) hasUnknownCallers(fn *objfile.Func) bool {
	return fn.Exported || fn.Global || o.references().taken[fn.Entry()]
}

// resultUsed reports whether callers of fn read each of regs after the call.
func (o *object) resultUsed(fn *objfile.Func, regs x86.RegSet) bool {
	return slices.ContainsFunc(o.references().calls[fn.Entry()], func(after addr.Virt) bool {
		if caller := o.file.FuncAt(after); caller != nil {
			code := newMachine(after, sysvResults).explore(o.file, caller, maxAfterCalls)
			for _, r := range sysvResults {
				if code.read[origin{kind: ofRegister, reg: r}] > 0 {
					regs &^= x86.Regs(r)
				}
			}
		}
		return regs == 0
	})
}
