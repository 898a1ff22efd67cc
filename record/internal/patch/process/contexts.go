package process

import (
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
)

var le = binary.LittleEndian

// Context is a place at which a thread will go on: where it has stopped, or where a signal has interrupted it.
type Context struct {
	IP, SP uint64
	Thread *ptrace.Thread
	// Frame is the address of the signal's ucontext_t, or 0. Its handler may have returned long ago.
	Frame uint64
}

// The offsets in a ucontext_t.
const (
	contextLink      = 8
	contextStack     = 16
	contextStackSize = 32
	contextSP        = 160
	contextIP        = 168
	contextSegments  = 184
	contextFPU       = 224
	contextSize      = 232
)

// MainStack is half of the gap that the kernel keeps free below the first stack (mmap_base).
const MainStack = 64 << 20

// StackOf returns the bounds of a thread's own stack, if it is on that, and it is the first stack or
// of the kind that the C library makes. Otherwise low is above top.
func (s *Stopped) StackOf(t *ptrace.Thread) (low, top uint64) { return s.stackAt(t, t.Regs.Rsp) }

func (s *Stopped) stackAt(t *ptrace.Thread, sp uint64) (low, top uint64) {
	if i := s.Regions.Index(sp); i > 0 {
		switch below, r, control := s.Regions[i-1], s.Regions[i], t.Regs.Fs_base; {
		case r.Path == "[stack]":
			if top = procfs.StackBottom(t.TID); top <= sp || top > r.End { // above it are only the arguments and the environment
				top = r.End
			}
			return max(min(r.Start, r.End-MainStack), below.End), top
		case sp < control && control < r.End && !below.Readable && below.End == r.Start:
			return r.Start, control // between its guard and its thread control block
		}
	}
	return ^uint64(0), 0
}

// reach is how much of a stack without known bounds is searched for signals.
const reach = 256 << 10

// Contexts returns those of all threads. It finds signals by what they have left on the stacks.
func (s *Stopped) Contexts() (all []Context) {
	var stack []byte
	for _, t := range s.Threads {
		first := len(all)
		all = append(all, Context{IP: t.Regs.Rip, SP: t.Regs.Rsp, Thread: t})
		// A handler may run on another stack than what it has interrupted.
		seen, scanned := map[uint64]bool{}, [2]uint64{}
		for i := first; i < len(all); i++ {
			from := all[i].SP &^ 15
			region := s.Regions.Index(from)
			if region < 0 || all[i].Frame != 0 && scanned[0] <= from && from < scanned[1] && all[i].Frame < from {
				continue
			}
			_, top := s.stackAt(t, from)
			scanned = [2]uint64{from, min(s.Regions[region].End, max(top, from+reach))}
			stack = append(stack[:0], make([]byte, scanned[1]-from)...)
			n, _ := s.Memory.ReadAt(stack, int64(from))
			for at := 0; at+contextSize <= n; at += 16 {
				if frame, c := from+uint64(at), stack[at:]; isContext(c, frame, all[i].SP) && !seen[frame] {
					seen[frame] = true
					all = append(all, Context{IP: le.Uint64(c[contextIP:]), SP: le.Uint64(c[contextSP:]), Thread: t, Frame: frame})
				}
			}
		}
	}
	return all
}

// isContext reports whether the bytes at an address look like what the kernel saves for a handler, which may be running at sp.
func isContext(c []byte, at, sp uint64) bool {
	const userCS, nearby = 0x33, 4096
	if le.Uint16(c[contextSegments:]) != userCS || le.Uint64(c[contextLink:]) != 0 || le.Uint64(c[contextFPU:])-at > nearby {
		return false
	}
	other, size := le.Uint64(c[contextStack:]), le.Uint64(c[contextStackSize:])
	return at-other >= size || sp-other < size
}

// Move makes a context go on at another address.
func (s *Stopped) Move(c *Context, to uint64) error {
	if c.IP = to; c.Frame != 0 {
		_, err := s.Memory.WriteAt(le.AppendUint64(nil, to), int64(c.Frame+contextIP))
		return err
	}
	c.Thread.Regs.Rip = to
	return c.Thread.Store()
}

// Word reads eight bytes.
func (s *Stopped) Word(at uint64) (uint64, bool) {
	var word [8]byte
	_, err := s.Memory.ReadAt(word[:], int64(at))
	return le.Uint64(word[:]), err == nil
}
