package output

import "github.com/gouprobe/gouprobe/internal/schema/probetab"

// maxAhead bounds the events that are declared before they are needed.
const maxAhead = 4096

// declareAhead declares, in a pipe, every event that the tables so far may need. perf 7.3 may crash
// on a pipe that declares a tracepoint after the first sample.
func (w *writer) declareAhead() {
	if !w.opts.Live || w.declared == len(w.tables.all) {
		return
	}
	tables := w.tables.all[w.declared:]
	w.declared = len(w.tables.all)
	if maxSize, _ := w.sink.Bounds(); maxSize > 0 {
		return // the events would take the room of samples
	}
	w.events.ahead = true
	w.events.forCrashes()
	if w.opts.Pack != "never" {
		w.events.forBlocks()
	}
	if w.packs {
		return
	}
	for _, t := range tables {
		for i := 0; i < len(t.Sites) && w.events.last < maxAhead; i++ {
			for _, kind := range w.kindsOf(&t.Sites[i]) {
				w.events.forHits(kind, &t.Sites[i])
			}
		}
	}
}

// kindsOf returns the kinds that appendSample may choose for a site.
func (w *writer) kindsOf(s *probetab.Site) (kinds []sampleKind) {
	if !s.Entry && s.Name == "" {
		return []sampleKind{exitSample}
	}
	if w.opts.AutoStack || w.opts.Stack.Bytes > 0 {
		kinds = append(kinds, sliceSample)
	}
	if w.opts.AutoStack || w.opts.Stack.Chain {
		kinds = append(kinds, walkedSample)
	}
	switch {
	case !s.Entry || s.Return != 0:
		return append(kinds, entrySample, exitSample)
	case w.stacks:
		return append(kinds, inferredSample)
	}
	return append(kinds, entrySample)
}
