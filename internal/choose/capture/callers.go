package capture

import (
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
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

// resultUsed reports whether callers of fn read each register of its result after the call.
func (p *Planner) resultUsed(fn *objfile.Func, result storage) bool {
	unread := slices.Clone(result)
	return slices.ContainsFunc(p.references().calls[fn.Entry()], func(after addr.Virt) bool {
		if caller := p.file.FuncAt(after); caller != nil {
			code := p.machineAt(after, sysvResults, sysvVectorResults).explore(p.file, caller, maxAfterCalls)
			unread = slices.DeleteFunc(unread, func(part piece) bool { return code.read[part.at.register()] > 0 })
		}
		return len(unread) == 0
	})
}
