package perfdata

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
)

// With "perf record --call-graph fp,defer", a sample's chain ends in contextUserDeferred and a cookie.
// The user's frames follow in a record with that cookie, when the thread next leaves the kernel.
const (
	flagDeferCallchain             = 1 << 38
	recordDeferredChain RecordType = 22
	contextUserDeferred uint64     = 1<<64 - 640

	// maxHeld bounds the memory of the records that wait behind a sample of a sleeping thread.
	maxHeld = 128 << 20
	// maxThreadChains bounds the chains that are kept for samples which come after them.
	maxThreadChains = 1 << 14
)

// chainJoiner completes the chains of such samples. To keep the order of time, it holds back all
// records from the first incomplete sample on.
type chainJoiner struct {
	off    bool
	active bool // a sample with a cookie has been seen
	limit  int
	warn   func(string) // or nil

	queue   []*heldRecord
	size    int
	waiting map[uint32][]*heldRecord // by thread, oldest first; those of a thread have one cookie
	latest  map[uint32]userChain     // by thread
	givenUp int
	err     error // to return after the queue
}

type heldRecord struct {
	Record
	size   int
	waits  bool
	cookie uint64
	frames []uint64 // the user's, shared with the other samples of the cookie
}

type userChain struct {
	cookie uint64
	frames []uint64
}

func hasCookie(r *Record) bool {
	if r.Type != RecordSample || r.Event.Attr.Flags&flagDeferCallchain == 0 {
		return false
	}
	chain := r.Sample.Callchain
	return len(chain) >= 2 && chain[len(chain)-2] == contextUserDeferred
}

// startsAt takes the first sample that has a cookie, and reports whether r is that.
func (j *chainJoiner) startsAt(r *Record) bool {
	if j.off || !hasCookie(r) {
		return false
	}
	j.active, j.waiting, j.latest = true, map[uint32][]*heldRecord{}, map[uint32]userChain{}
	j.add(r)
	return true
}

// next returns the next of the records that read gives.
func (j *chainJoiner) next(read func() (*Record, error)) (*Record, error) {
	for j.err == nil && (len(j.queue) == 0 || j.queue[0].waits && j.size <= j.limit) {
		var r *Record
		if r, j.err = read(); j.err == nil {
			j.add(r)
		}
	}
	if len(j.queue) == 0 {
		if j.givenUp > 0 && j.warn != nil {
			j.warn(fmt.Sprintf("%d samples lack their user frames, which were deferred past %d MiB of other records; "+
				"record with --call-graph fp, without defer", j.givenUp, j.limit>>20))
		}
		j.givenUp = 0
		return nil, j.err
	}
	h := j.queue[0]
	j.queue[0], j.queue, j.size = nil, j.queue[1:], j.size-h.size
	if h.waits && j.err == nil {
		j.givenUp++
		others := j.waiting[h.TID]
		if others[0], j.waiting[h.TID] = nil, others[1:]; len(others) == 1 {
			delete(j.waiting, h.TID)
		}
	}
	if len(h.frames) > 0 {
		h.Sample.Callchain = slices.Concat(h.Sample.Callchain, []uint64{ContextUser}, h.frames)
	}
	return &h.Record, nil
}

func (j *chainJoiner) add(r *Record) {
	h := hold(r)
	j.queue, j.size = append(j.queue, h), j.size+h.size
	switch {
	case hasCookie(r):
		j.addSample(h)
	case r.Type == recordDeferredChain:
		c := wire.Cursor{Rest: h.Bytes[headerSize:]}
		chain := userChain{cookie: c.U64()}
		if chain.frames = asWords(c.Words(c.U64())); c.Short {
			return
		}
		if len(j.latest) == maxThreadChains {
			clear(j.latest)
		}
		j.latest[r.TID] = chain
		j.release(r.TID, chain)
	case r.Type == RecordExit:
		delete(j.latest, r.Task.TID)
		j.release(r.Task.TID, userChain{})
	}
}

func (j *chainJoiner) addSample(h *heldRecord) {
	s := &h.Sample
	end := len(s.Callchain) - 2
	s.Callchain, h.cookie = s.Callchain[:end:end], s.Callchain[end+1]
	// A thread can be sampled again between the writing of its chain and its return from the kernel.
	if chain, ok := j.latest[h.TID]; ok && chain.cookie == h.cookie {
		h.frames = chain.frames
		return
	}
	if earlier := j.waiting[h.TID]; len(earlier) > 0 && earlier[0].cookie != h.cookie {
		j.release(h.TID, userChain{}) // their chain was lost
	}
	h.waits, j.waiting[h.TID] = true, append(j.waiting[h.TID], h)
}

// release ends the wait of a thread's samples.
func (j *chainJoiner) release(tid uint32, chain userChain) {
	for _, h := range j.waiting[tid] {
		if h.waits = false; h.cookie == chain.cookie {
			h.frames = chain.frames
		}
	}
	delete(j.waiting, tid)
}

// hold returns a copy that shares no reused memory with r.
func hold(r *Record) *heldRecord {
	h := &heldRecord{Record: *r}
	h.Bytes, h.Sample, h.Note = slices.Clone(r.Bytes), Sample{}, nil
	switch r.Type {
	case RecordSample:
		r.Event.decodeSample(h.Bytes, &h.Record)
	case RecordNote:
		h.Note = slices.Clone(r.Note)
	}
	h.size = int(unsafe.Sizeof(*h)) + len(h.Bytes) + len(h.Note)
	return h
}
