package flow

import (
	"maps"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

const (
	// maxPreloaded bounds the bytes of code whose bodies are kept. A body is about 18 times as large as its code.
	maxPreloaded = 8 << 20
	// maxWorkers bounds the goroutines, each of which has tables of its own.
	maxWorkers = 8
)

// Preload analyses some functions, and all that [Body.FindArrivals] needs, on several processors.
// [Object.Body] then answers from memory, until [Object.Unload]. No answer changes.
func (o *Object) Preload(funcs []*objfile.Func) {
	funcs = fitting(funcs, maxPreloaded)
	bodies := make([]*Body, len(funcs))
	altered, spans := o.alterations(), o.codeSpans()
	var next atomic.Int64
	workers := make([]*Object, min(runtime.GOMAXPROCS(0), maxWorkers))
	inParallel(len(workers), func(worker int) {
		if worker == 0 { // the only one that uses o
			o.useMap()
		}
		own := New(o.file)
		own.altered, own.spans, workers[worker] = altered, spans, own
		for i := next.Add(1) - 1; i < int64(len(funcs)); i = next.Add(1) - 1 {
			if b, err := own.scratch.walk(own, funcs[i]); err == nil {
				b.object, bodies[i] = o, b
			}
		}
	})
	for _, own := range workers {
		maps.Copy(o.exits, own.exits)
	}
	o.preloaded = make(map[*objfile.Func]*Body, len(funcs))
	for i, fn := range funcs {
		o.preloaded[fn] = bodies[i]
	}
}

// Unload frees the memory that Preload has taken.
func (o *Object) Unload() { o.preloaded = nil }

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

// inParallel runs work in some goroutines, and waits for them. A panic goes on in the caller, as does
// the fault of reading a mapped file that has been cut short.
func inParallel(workers int, work func(worker int)) {
	var done sync.WaitGroup
	panics := make([]any, workers)
	for i := range workers {
		done.Go(func() {
			defer func() { panics[i] = recover() }()
			debug.SetPanicOnFault(true)
			work(i)
		})
	}
	done.Wait()
	for _, p := range panics {
		if p != nil {
			panic(p)
		}
	}
}
