package decode

import (
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

// Func names a function. It has the fields of report.Func, so that a pointer to one converts to the other.
type Func struct {
	Index  int
	Name   string
	Symbol string
	Object string
	Source string
}

// Label is a function with the names of its events.
type Label struct {
	Func         *Func
	Call, Return string
}

// returnSuffix ends the name of a return's event, as in perf.
const returnSuffix = "__return"

// function is a Func and how it is traced.
type function struct {
	Func   Func
	traced pair.Func
}

type funcKey struct {
	object, buildID, symbol string
	start                   uint64
}

// funcs holds each function once.
type funcs struct {
	demangle bool
	byKey    map[funcKey]*function
	byIndex  []*function
	labels   *[]Label // the batch's
	labelOf  map[Label]int32
}

func (f *funcs) get(key funcKey) *function {
	fn := f.byKey[key]
	if fn == nil {
		fn = &function{
			Func:   Func{Index: len(f.byKey), Name: key.symbol, Symbol: key.symbol, Object: key.object},
			traced: pair.Func{Start: key.start, Symbol: key.symbol, Object: key.object},
		}
		if f.demangle {
			fn.Func.Name = names.Short(key.symbol)
		}
		f.byKey[key], f.byIndex = fn, append(f.byIndex, fn)
	}
	return fn
}

// at returns the function that holds a location, or nil.
func (f *funcs) at(loc *stackwalk.Location) *function {
	if symbol := loc.Symbol().Symbol; symbol != "" {
		return f.get(funcKey{object: loc.Mapping.Path, buildID: loc.Mapping.BuildID, symbol: symbol})
	}
	return nil
}

// name sets the names of a function's events from now on. Earlier steps keep theirs.
func (f *funcs) name(fn *function, call, ret string) {
	fn.traced.Label = f.labelFor(Label{&fn.Func, call, ret})
}

// labelFor returns the index of a label in the batch's.
func (f *funcs) labelFor(label Label) int32 {
	n, known := f.labelOf[label]
	if !known {
		n = int32(len(*f.labels))
		f.labelOf[label], *f.labels = n, append(*f.labels, label)
	}
	return n
}

// label returns the present names of a function that has been given some.
func (f *funcs) label(fn *function) Label { return (*f.labels)[fn.traced.Label] }
