package flow

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// Lookup returns the function that the object itself defines under a name, or nil.
func (o *Object) Lookup(name string) *objfile.Func {
	if fn, known := o.named[name]; known {
		return fn
	}
	o.named[name] = nil
	if symbol, ok := o.file.Lookup(name); ok {
		if fn := o.file.FuncAt(symbol.Addr); fn != nil && !fn.PLT {
			o.named[name] = fn
		}
	}
	return o.named[name]
}

// Definition returns the function of this object that c names, directly or through the PLT, or nil.
func (o *Object) Definition(c *Callee) *objfile.Func {
	if c.Import == "" {
		return c.Func
	}
	return o.Lookup(c.Import)
}

// RefsByName returns the references to a library function, whether it is imported or linked in.
func (o *Object) RefsByName(name string) []Ref {
	if slices.Contains(o.file.Imports(), name) {
		if refs := o.ImportRefs(name); len(refs) > 0 {
			return refs
		}
		return []Ref{{Kind: ByAddress}} // from data
	}
	if o.file.IsStatic() {
		if fn := o.Lookup(name); fn != nil {
			return o.Refs(fn)
		}
	}
	return nil
}

// Implementations returns the functions among which an IFUNC's resolver chooses.
func (o *Object) Implementations(ifunc *objfile.Func) []*objfile.Func {
	found := o.addressesIn(ifunc, nil)
	if len(found) == 0 { // the choice is left to a helper
		for _, helper := range o.calledBy(ifunc) {
			found = o.addressesIn(helper, found)
		}
	}
	return slices.DeleteFunc(found, func(fn *objfile.Func) bool { return fn.IFunc })
}

// calledBy returns the functions of this object that fn calls or ends in.
func (o *Object) calledBy(fn *objfile.Func) (callees []*objfile.Func) {
	b, err := o.Body(fn)
	for i := 0; err == nil && i < len(b.Insts); i++ {
		in := &b.Insts[i]
		if in.Callee != nil && in.Callee.AtEntry() && (in.Role == Calls || in.Role == Leaves || in.Role == MayLeave) {
			callees = append(callees, in.Callee.Func)
		}
	}
	return callees
}

// addressesIn adds to found the functions whose addresses fn takes.
func (o *Object) addressesIn(fn *objfile.Func, found []*objfile.Func) []*objfile.Func {
	b, err := o.Body(fn)
	if err != nil {
		return found
	}
	for _, c := range b.Addresses() {
		if target := o.Definition(c.Callee); target != nil && !slices.Contains(found, target) {
			found = append(found, target)
		}
	}
	return found
}
