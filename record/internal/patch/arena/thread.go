package arena

import (
	"cmp"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

// Thread is the recorder's side of a thread's slot.
type Thread struct {
	// Base is the base of the thread's gs.
	Base uint64
	// Birth is what the thread has said of itself when it took the slot.
	Birth

	arena  *Arena
	shared *stub.Thread
	slot   int
	reader
}

// Birth has fields of stub.Thread.
type Birth struct {
	PID, TID       int
	Time           uint64
	Parent         *Thread // nil if it is not known
	Foreign, Stray bool
}

func load(word *uint64) uint64 { return atomic.LoadUint64(word) }

func (a *Arena) adopt(slot int) *Thread {
	at := a.threadsAt() + slot*stub.ThreadSize
	t := &Thread{Base: a.Remote + uint64(at), arena: a, shared: (*stub.Thread)(unsafe.Pointer(&a.memory[at])), slot: slot}
	t.at, a.threads[slot] = stub.FirstPosition(slot), t
	return t
}

// NewThread gives a slot to a stopped thread, with the id that it knows. It returns nil if there is none left.
func (a *Arena) NewThread(tid int, from stub.Inherited) *Thread {
	for slot := range a.slots {
		if a.slots[slot].CompareAndSwap(stub.SlotFree, stub.SlotReady) {
			t := a.adopt(slot)
			from.Arena, from.Owner = a.Remote, a.Remote+uint64(unsafe.Offsetof(a.header.Owner))
			*t.shared = stub.Thread{Position: t.at, Inherited: from, Self: t.Base, TID: uint64(tid)}
			return t
		}
	}
	return nil
}

// Newborn returns the threads that have taken a slot since the last call, parents before their children.
func (a *Arena) Newborn() (born []*Thread) {
	births := load(&a.header.Births)
	if births == a.births {
		return nil
	}
	a.births = births
	// A parent that was not ready at its own turn may have had a child since.
	var notice func(slot int) *Thread
	notice = func(slot int) *Thread {
		if slot < 0 || slot >= a.Threads || a.slots[slot].Load() != stub.SlotReady {
			return nil
		} else if a.threads[slot] != nil {
			return a.threads[slot]
		}
		t := a.adopt(slot)
		s := t.shared
		t.Birth = Birth{PID: int(int32(s.PID)), TID: int(int32(s.TID)), Time: s.Born, Foreign: s.Foreign != 0, Stray: s.Stray != 0}
		t.Parent = notice(int(int64(s.Parent-a.Remote)-int64(a.threadsAt())) / stub.ThreadSize)
		born = append(born, t)
		return t
	}
	for slot := range a.slots {
		notice(slot)
	}
	slices.SortStableFunc(born, func(a, b *Thread) int { return cmp.Compare(a.Time, b.Time) })
	return born
}

// Free gives up the slot and the chunks of a thread that has ended, and whose children have their own.
func (t *Thread) Free() {
	a := t.arena
	t.freeAll()
	if t.Ended() != 0 {
		atomic.AddUint64(&a.header.Ending, ^uint64(0))
	}
	if t.IsShut() {
		return // its children go on using it
	}
	*t.shared, a.threads[t.slot] = stub.Thread{}, nil
	a.slots[t.slot].Store(stub.SlotFree)
}

func (t *Thread) nobody() uint64 {
	return t.arena.Remote + uint64(unsafe.Offsetof(stub.Header{}.Nobody))
}

// Shut makes the thread store no more records, and never wait.
func (t *Thread) Shut() {
	atomic.StoreUint64(&t.shared.Owner, t.nobody())
	atomic.StoreUint64(&t.shared.Room, 0)
}

// IsShut reports whether that has happened. A thread that may not make system calls does it when it has a child.
func (t *Thread) IsShut() bool { return load(&t.shared.Owner) == t.nobody() }

// Restrict takes away from the routines what the given fields do not allow.
func (t *Thread) Restrict(to stub.Inherited) {
	atomic.AndUint64(&t.shared.MayCall, to.MayCall)
	atomic.AndUint64(&t.shared.MayRead, to.MayRead)
	atomic.AndUint64(&t.shared.StackTrusted, to.StackTrusted)
	atomic.AndUint64(&t.shared.CrashHandler, to.CrashHandler)
}

// Cloning reports whether a child has yet to take its own slot.
func (t *Thread) Cloning() bool { return load(&t.shared.Cloning) != 0 }

// LastClone returns the flags and the time of the thread's latest clone.
func (t *Thread) LastClone() (flags, time uint64) {
	return load(&t.shared.CloneFlags), load(&t.shared.CloneTime)
}

// Ended returns the time at which the thread was about to exit, or 0.
func (t *Thread) Ended() uint64 { return load(&t.shared.Ended) }

// Name returns the name that it had then, or at an exec. It is "" if that is not known.
func (t *Thread) Name() string {
	name := t.shared.Name
	return unix.ByteSliceToString(name[:])
}

// Lost returns the number of hits that it has dropped.
func (t *Thread) Lost() uint64 { return load(&t.shared.Lost) }

// Request is a thread's wish to be served.
type Request struct {
	ticket uint64
	// Reason is a stub.Hold… value, and Asked is as in stub.Thread.
	Reason int
	Asked  [4]uint64
}

// Request returns what the thread waits for, if it does.
func (t *Thread) Request() (Request, bool) {
	ticket := load(&t.shared.Request)
	if ticket == load(&t.shared.Released) {
		return Request{}, false
	}
	return Request{ticket, int(uint8(ticket)), t.shared.Asked}, true
}

// Release lets the thread go on.
func (t *Thread) Release(r Request) { atomic.StoreUint64(&t.shared.Released, r.ticket) }

// Buffer returns the address of some room for the system calls that it is asked for.
func (t *Thread) Buffer() uint64 { return t.Base + uint64(unsafe.Offsetof(t.shared.Buffer)) }

// Ask has a thread that waits make a system call.
func (t *Thread) Ask(number uint64, args ...uint64) {
	t.shared.Call[0] = number
	copy(t.shared.Call[1:], args)
	atomic.StoreUint64(&t.shared.Calling, 1)
}

// Answer returns the result of that call, once there is one.
func (t *Thread) Answer() (uint64, bool) {
	if load(&t.shared.Calling) != 0 {
		return 0, false
	}
	return load(&t.shared.Result), true
}

// Withdraw takes back a call that the thread has not made.
func (t *Thread) Withdraw() { atomic.StoreUint64(&t.shared.Calling, 0) }
