package flow

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// This file has the checks that must pass before any engine changes a function's code.

// notCalled is code that is jumped or returned to, though its CFI may not say so.
var notCalled = strings.Fields(`_start _dl_start_user __start_context __restore_rt __restore thread_start`)

var errNotCalled = errors.New("it is not entered by a call: there is no return address on top of the stack")

// Callable returns an error for code that does not run as a function which is called and returns.
func (o *Object) Callable(fn *objfile.Func) error {
	if err := o.NotCopied(fn); err != nil {
		return err
	}
	switch {
	case fn.PLT:
		return errors.New("it is a PLT stub")
	case fn.Fragment, isColdName(fn.Symbol), o.Parent(fn) != nil:
		return errors.New("it is a cold part of another function")
	case fn.Entry() == o.file.Entry(), fn.Named(notCalled...):
		return errNotCalled
	case o.isThunk(fn):
		return errors.New("it is a retpoline thunk")
	case fn.Go:
		return nil
	}
	if rule, ok := o.file.CFI().Rule(fn.Entry()); ok && !rule.ReturnAddressAt(0) {
		return errNotCalled
	}
	return nil
}

// NotCopied returns an error for code that the program is known to copy.
func (o *Object) NotCopied(fn *objfile.Func) error {
	if len(fn.Ranges) == 0 {
		return errors.New("it has no code")
	}
	if strings.HasPrefix(fn.Symbol, "Builtins_") {
		if _, compiled := o.file.CFI().FDE(fn.Entry()); !compiled {
			return errors.New("it is a V8 builtin, which V8 may copy elsewhere, breakpoint and all")
		}
	}
	return nil
}

func isColdName(symbol string) bool {
	return strings.HasSuffix(symbol, ".cold") || strings.Contains(symbol, ".cold.")
}

// InstAt proves that an instruction starts at v, and returns it with the body of its function.
func (o *Object) InstAt(v addr.Virt) (b *Body, at *Inst, err error) {
	if !o.file.Executable(v) {
		return nil, nil, fmt.Errorf("%#x is not in executable code", v)
	}
	fn := o.file.FuncAt(v)
	if fn == nil {
		return nil, nil, fmt.Errorf("no symbol or unwind entry covers %#x, so it cannot be proved to start an instruction", v)
	}
	if err = o.NotCopied(fn); err == nil {
		b, err = o.Body(fn)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%#x is in a function that cannot be probed: %w", v, err)
	}
	var before, after *Inst
	for i := range b.Insts {
		switch in := &b.Insts[i]; {
		case in.Addr == v:
			return b, in, nil
		case in.Addr < v && (before == nil || in.Addr > before.Addr):
			before = in
		case in.Addr > v && (after == nil || in.Addr < after.Addr):
			after = in
		}
	}
	if before != nil && v < before.Next() {
		return nil, nil, fmt.Errorf("%#x is inside an instruction; the boundaries on either side are %#x and %#x",
			v, before.Addr, before.Next())
	}
	var near []string
	for _, in := range []*Inst{before, after} {
		if in != nil {
			near = append(near, fmt.Sprintf("%#x", in.Addr))
		}
	}
	return nil, nil, fmt.Errorf("no path through the function reaches %#x, so it may be padding or data; the nearest instructions are at %s",
		v, strings.Join(near, " and "))
}

// IsMarker reports whether a USDT marker is at v.
func (o *Object) IsMarker(v addr.Virt) bool {
	markers, _ := o.file.Markers() // those after a damaged note cannot be probed either
	return slices.ContainsFunc(markers, func(m objfile.Marker) bool { return m.Addr == v })
}
