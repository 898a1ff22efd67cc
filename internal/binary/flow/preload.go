package flow

import (
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

const (
	// maxPreloaded bounds the bytes of code whose bodies are kept. A body is about 20 times as large as its code.
	maxPreloaded = 8 << 20
	// maxWorkers bounds the goroutines, each of which has tables of its own.
	maxWorkers = 8
)

// Preload analyses some functions on several processors, and then finds their arrivals while the caller
// goes on. The object answers from memory until [Object.Unload], which must follow. No answer changes.
func (o *Object) Preload(funcs []*objfile.Func) {
	o.Unload()
	bodies := o.walkAll(fitting(funcs, maxPreloaded))
	o.preloaded = make(map[*objfile.Func]*Body, len(bodies))
	for _, b := range bodies {
		o.preloaded[b.Func] = b
	}
	helper := o.fork()
	helper.uses = o.uses
	wait := background([]*Object{helper}, func(helper *Object) {
		m := helper.useMap()
		for _, b := range bodies {
			b.findArrivals(m, &b.arrivals)
		}
	})
	o.pendingUses = func() *useMap { wait(); return helper.uses }
}

// Unload ends the work of Preload, and frees its memory.
func (o *Object) Unload() {
	o.awaitUses()
	o.preloaded = nil
}

// awaitUses returns once the work that Preload has left running is done.
func (o *Object) awaitUses() {
	if pending := o.pendingUses; pending != nil {
		o.pendingUses = nil
		o.uses = pending()
	}
}

// fork returns an object with the same code, for another goroutine.
func (o *Object) fork() *Object {
	other := New(o.file)
	other.altered, other.spans = o.alterations(), o.codeSpans()
	return other
}

// walkAll returns the bodies of those functions that can be analysed.
func (o *Object) walkAll(funcs []*objfile.Func) []*Body {
	bodies := make([]*Body, len(funcs))
	workers := make([]*Object, min(runtime.GOMAXPROCS(0), maxWorkers))
	for i := range workers {
		workers[i] = o.fork()
	}
	var next atomic.Int64
	wait := background(workers, func(worker *Object) {
		for i := next.Add(1) - 1; i < int64(len(funcs)); i = next.Add(1) - 1 {
			if b, err := worker.scratch.walk(worker, funcs[i]); err == nil {
				b.object, bodies[i] = o, b
			}
		}
	})
	wait()
	for _, worker := range workers {
		maps.Copy(o.exits, worker.exits)
	}
	return slices.DeleteFunc(bodies, func(b *Body) bool { return b == nil })
}

// fitting returns the first functions that together have at most size bytes.
func fitting(funcs []*objfile.Func, size uint64) []*objfile.Func {
	for i, fn := range funcs {
		for _, r := range fn.Ranges {
			if uint64(r.End-r.Start) > size {
				return funcs[:i]
			}
			size -= uint64(r.End - r.Start)
		}
	}
	return funcs
}

// background runs work in a goroutine for each of some objects. A panic goes on in the caller of wait, as
// does the fault of reading a mapped file that has been cut short.
func background(workers []*Object, work func(*Object)) (wait func()) {
	var done sync.WaitGroup
	panics := make([]any, len(workers))
	for i, worker := range workers {
		done.Go(func() {
			defer func() { panics[i] = recover() }()
			debug.SetPanicOnFault(true)
			work(worker)
		})
	}
	return func() {
		done.Wait()
		for _, p := range panics {
			if p != nil {
				panic(p)
			}
		}
	}
}
