package output

import (
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/perfdata"
)

// piece is how many bytes of samples go to the sink at once. A block's slices can expand to many megabytes.
const piece = 256 << 10

// writeSamples writes an ordinary sample for each hit in a block.
func (w *writer) writeSamples(block *item) {
	if w.calls[block.tid] == nil {
		w.calls[block.tid] = new(openCalls)
	}
	calls, b, hits := w.calls[block.tid], w.buffer[:0], 0
	// The block is this program's own, so it decodes.
	for _, _ = w.decoder.Reset(block.bytes); w.decoder.Next(); {
		if len(w.kernel.byThread) > 0 {
			b, hits = w.appendKernel(b, hits, block.tid, w.decoder.Hit.Time)
		}
		b = w.appendSample(b, block, calls, &w.decoder.Hit)
		if hits++; len(b) >= piece {
			w.sink.Hits(b, hits)
			b, hits = b[:0], 0
		}
	}
	if w.buffer = b; hits > 0 {
		w.sink.Hits(b, hits)
	}
}

// appendSample appends the fields of a hit's event, in the order of perf_output_sample.
func (w *writer) appendSample(b []byte, thread *item, calls *openCalls, h *packed.Hit) []byte {
	s := w.tables.site(h.Site)
	kind := exitSample
	switch {
	case h.Entry && (s.Name != "" && !s.Entry || s.Return != 0):
		kind = w.stackOfPoint(h)
	case h.Entry:
		kind = w.chooseStack(s, calls, h)
	case w.stacks:
		calls.leave(s, h)
	}
	if s.events[kind] == 0 {
		s.events[kind] = w.events.forHits(kind, s.Site)
	}
	id, start := s.events[kind], len(b)
	b = beginSample(b, id, h.IP, thread, h.Time)
	switch kind {
	case sliceSample:
		b = appendWords(b, 0) // perf unwinds only samples that have a chain
	case walkedSample, inferredSample:
		leading := []uint64{perfdata.ContextUser, h.IP, h.Word}
		if h.Word == 0 {
			leading = leading[:2]
		}
		b = appendWords(appendWords(appendWords(b, uint64(len(leading)+len(w.chain))), leading...), w.chain...)
	}
	b, raw := beginRaw(b, id, thread.tid)
	b = appendWords(le.AppendUint32(appendWords(b, h.IP), h.Site), h.SP, h.Word, h.Waited)
	b = endRaw(append(b, h.Data...), raw)

	const abi64 = 2
	switch {
	case kind == exitSample:
	case kind != sliceSample:
		b = appendWords(b, abi64, h.BP, h.SP)
	default:
		if b = appendWords(b, abi64); w.opts.Values {
			b = appendWords(b, h.BX)
		}
		size := uint64(len(h.Stack))
		b = appendWords(append(appendWords(b, h.BP, h.SP, h.IP, size), h.Stack...), size)
	}
	return sealRecord(b, start)
}

// stackOfPoint is chooseStack for a site that has no return address on top of the stack.
func (w *writer) stackOfPoint(h *packed.Hit) sampleKind {
	switch w.chain = append(w.chain[:0], h.Chain...); {
	case len(h.Chain) > 0:
		return walkedSample
	case len(h.Stack) > 0:
		return sliceSample
	}
	return entrySample
}

// chooseStack returns the kind of an entry's sample. For one with a chain, it sets w.chain to what follows the caller.
func (w *writer) chooseStack(s *site, calls *openCalls, h *packed.Hit) sampleKind {
	var reach uint64
	if w.stacks {
		calls.enter(s, h)
		w.chain, reach = calls.appendCallers(w.chain[:0])
	}
	switch {
	case len(h.Chain) > 0:
		w.chain = append(w.chain[:0], h.Chain...)
		return walkedSample
	case len(h.Stack) > 0:
		// If the caller has turned out to be traced, gouprobe has no use for the slice, unless the caller's
		// entry may be dropped. perf has none if the open calls lead farther.
		if !w.opts.AutoStack || w.keepsLast || len(w.chain) == 0 || reach < h.SP+uint64(len(h.Stack)) {
			return sliceSample
		}
	case !w.stacks:
		return entrySample
	}
	return inferredSample
}
