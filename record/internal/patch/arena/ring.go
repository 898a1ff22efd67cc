package arena

import (
	"sync/atomic"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

// Ring is the recorder's side of a thread's ring. The program can write to
// all of it, so nothing that is read there is trusted to be in bounds.
type Ring struct {
	// Base is the base of the thread's gs.
	Base uint64

	control    *stub.Control
	data       []byte
	remoteData uint64
	noOwner    uint64
	size, tail uint64
	tier       int
	shut       bool
}

// Pending returns how many bytes of records there are to read.
func (r *Ring) Pending() uint64 { return atomic.LoadUint64(&r.control.Head) - r.tail }

// Size returns how many bytes can be pending.
func (r *Ring) Size() uint64 { return r.size }

// Peek returns the memory from the next record on. The records that follow it lie
// there too, as long as they start within the first count bytes.
func (r *Ring) Peek() (memory []byte, count uint64) {
	at := r.tail & (r.size - 1)
	return r.data[at:], r.size - at
}

// Consume gives the room of some records back to the thread.
func (r *Ring) Consume(bytes uint64) {
	r.tail += bytes
	if !r.shut {
		atomic.StoreUint64(&r.control.Limit, r.tail+r.size)
	}
}

// Shut makes the thread store no more records, and never wait.
func (r *Ring) Shut() {
	r.shut = true
	atomic.StoreUint64(&r.control.Owner, r.noOwner)
	atomic.StoreUint64(&r.control.Limit, 0)
}

// ForbidSyscalls keeps the thread's routines from making system calls.
func (r *Ring) ForbidSyscalls() { atomic.StoreUint64(&r.control.TID, 0) }

// DistrustStack makes the thread's routines read even its own stack through the kernel.
func (r *Ring) DistrustStack() { atomic.StoreUint64(&r.control.ReadableTop, 0) }

// Held reports whether the thread waits in its loader's routine.
func (r *Ring) Held() bool { return atomic.LoadUint64(&r.control.Hold) == stub.HoldWaiting }

// Ask has a thread that is held make a system call. It is held again once it has.
func (r *Ring) Ask(number uint64, args ...uint64) {
	r.control.Call[0] = number
	copy(r.control.Call[1:], args)
	atomic.StoreUint64(&r.control.Hold, stub.HoldCalling)
}

// Answer returns the result of that call.
func (r *Ring) Answer() uint64 { return r.control.Result }

// Release lets a thread that is held go on.
func (r *Ring) Release() { atomic.StoreUint64(&r.control.Hold, stub.HoldNone) }
