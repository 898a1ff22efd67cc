package stackwalk

// Stack is a call stack: a location and the stack of its caller. Stacks are
// immutable and share their outer parts. Equal stacks are nearly always the
// same pointer, so a pointer serves as the key of a cache, but not as proof
// that two stacks differ.
type Stack struct {
	Loc    *Location
	Caller *Stack // nil at the outermost location known
	Len    int    // the number of locations, this one included
	// Truncated says that there are more callers than the stack holds.
	Truncated bool

	hash uint64
	leaf *Stack // the last stack that [Unwinder.Call] put on top of this one
}

// Location is one machine frame's address in the code.
type Location struct {
	// Addr is the run-time address: the instruction itself in the innermost
	// frame and below a signal frame, the return address in the others.
	Addr    uint64
	Mapping *Mapping // nil where nothing is known to be mapped there

	*code
	hash       uint64
	lastImport *Location // what [Process.Imported] has made of it
}

// Frame is a source-level frame. A Location has more than one where calls were inlined.
type Frame struct {
	Func    string // demangled, without parameters; "" where it is not known
	Symbol  string // as in the ELF file or the debug data
	Offset  uint64 // of the Location from the start of the symbol that holds it
	File    string
	Line    int
	Inlined bool // its code was inlined into the next frame
}

// Mapping is an executable part of a file in a process's memory.
type Mapping struct {
	Start, End uint64 // run-time addresses
	Offset     uint64 // of Start in the file
	Path       string
	BuildID    string

	inode     uint64
	object    *object // bound at the first location
	locations map[codeAddr]*Location
}

// stackTable interns stacks. Recursion can make millions of distinct ones, so it
// starts afresh when it is full.
type stackTable struct {
	slots []stackSlot // open addressing; the length is a power of two
	used  int
}

type stackSlot struct {
	hash  uint64
	stack *Stack
}

const (
	minStackSlots = 1 << 10
	maxStackSlots = 1 << 16
)

// mix scatters the bits of x by Fibonacci hashing.
func mix(x uint64) uint64 {
	x *= 0x9e3779b97f4a7c15
	return x ^ x>>32
}

// push returns the stack of loc called from caller. If caller is not nil, truncated must equal
// caller.Truncated.
func (t *stackTable) push(loc *Location, caller *Stack, truncated bool) *Stack {
	hash, length := loc.hash, 1
	if caller != nil {
		hash, length = hash+caller.hash, caller.Len+1
	}
	hash = mix(hash)
	if t.used*2 >= len(t.slots) {
		t.makeRoom()
	}
	for i, mask := hash, uint64(len(t.slots)-1); ; i++ {
		slot := &t.slots[i&mask]
		s := slot.stack
		if s == nil {
			s = &Stack{Loc: loc, Caller: caller, Len: length, Truncated: truncated, hash: hash}
			*slot = stackSlot{hash, s}
			t.used++
			return s
		}
		if slot.hash == hash && s.Loc == loc && s.Caller == caller && s.Truncated == truncated {
			return s
		}
	}
}

func (t *stackTable) makeRoom() {
	old := t.slots
	if len(old) == maxStackSlots {
		clear(old)
		t.used = 0
		return
	}
	t.slots = make([]stackSlot, max(2*len(old), minStackSlots))
	mask := uint64(len(t.slots) - 1)
	for _, slot := range old {
		if slot.stack == nil {
			continue
		}
		i := slot.hash
		for t.slots[i&mask].stack != nil {
			i++
		}
		t.slots[i&mask] = slot
	}
}

// Alone returns the truncated stack that has only loc.
func (u *Unwinder) Alone(loc *Location) *Stack { return u.stacks.push(loc, nil, true) }

// Call returns the stack of a function that was entered at entry and will return
// to from, which lies in the innermost frame of outer.
func (u *Unwinder) Call(entry, from *Location, outer *Stack) *Stack {
	rest := u.stacks.push(from, outer.Caller, outer.Truncated)
	if rest.leaf == nil || rest.leaf.Loc != entry {
		rest.leaf = u.stacks.push(entry, rest, rest.Truncated)
	}
	return rest.leaf
}
