package patch

import (
	"errors"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
)

// Go preempts a goroutine by a signal, whose handler makes it call runtime.asyncPreempt from wherever it
// is. That return address cannot be changed to a stub's, which the runtime would not know. So a
// running process is patched only at a moment when none leads into a window.

// goroutines finds those of a running process.
type goroutines struct {
	*draft
	all     uint64     // the address of the slice runtime.allgs
	preempt addr.Range // runtime.asyncPreempt
}

// findGoroutines returns nil if none of the objects has Go's runtime.
func findGoroutines(drafts []*draft) (*goroutines, error) {
	i := slices.IndexFunc(drafts, func(d *draft) bool { return d.set.File.IsGo() })
	if i < 0 {
		return nil, nil
	}
	g, f := &goroutines{draft: drafts[i]}, drafts[i].set.File
	for _, fn := range f.Funcs() {
		switch {
		case fn.Named("runtime.asyncPreempt", "runtime.asyncPreempt.abi0") && fn.Ranges[0].End-fn.Entry() > g.preempt.End-g.preempt.Start:
			g.preempt = fn.Ranges[0] // and not its wrapper
		case fn.Named("runtime.forEachG"):
			g.all = sliceIn(f, fn)
		}
	}
	if g.all == 0 || g.preempt.Start == 0 {
		return nil, errors.New("the goroutines of this version of Go cannot be found")
	}
	g.all += g.Bias
	return g, nil
}

// sliceIn returns the address of a global slice whose pointer and length a function loads, or 0. That also works in a stripped program.
func sliceIn(f *objfile.File, fn *objfile.Func) uint64 {
	b, err := flow.New(f).Body(fn)
	if err != nil {
		return 0
	}
	var loaded []addr.Virt
	for i := range b.Insts {
		in := &b.Insts[i]
		if v, fixed := in.Fixed(in.Addr); fixed && in.Load() && in.Base == x86.IP {
			loaded = append(loaded, v)
		}
	}
	if i := slices.IndexFunc(loaded, func(v addr.Virt) bool { return slices.Contains(loaded, v+8) }); i >= 0 {
		return uint64(loaded[i])
	}
	return 0
}

// inWindow reports whether a goroutine will go on among the moved instructions, or a signal handler may be about to make it so.
func (g *goroutines) inWindow(s *process.Stopped, contexts []process.Context) bool {
	const savedSP, mostGoroutines = 56, 1 << 26 // the first is the offset of g.sched.sp
	for _, c := range contexts {
		if c.Frame != 0 && g.moves(c.IP) || g.preemptedInWindow(s, c.IP, c.SP) {
			return true
		}
	}
	list, _ := s.Word(g.all)
	count, _ := s.Word(g.all + 8)
	pointers := make([]byte, 8*min(count, mostGoroutines))
	n, _ := s.Memory.ReadAt(pointers, int64(list))
	for pointer := range slices.Chunk(pointers[:n&^7], 8) {
		if sp, _ := s.Word(le.Uint64(pointer) + savedSP); sp != 0 && g.preemptedInWindow(s, 0, sp) {
			return true
		}
	}
	return false
}

func (g *goroutines) moves(ip uint64) bool {
	_, moves := g.set.CopyOf(g.Placement, ip)
	return moves
}

// preemptedInWindow looks at the top of a stack: the small frames that asyncPreempt calls, and then its own.
func (g *goroutines) preemptedInWindow(s *process.Stopped, ip, sp uint64) bool {
	const calledFrames = 128
	var top [1024]byte
	n, _ := s.Memory.ReadAt(top[:], int64(sp))
	preempted := g.preempt.Contains(addr.Virt(ip - g.Bias))
	for at := 0; at+8 <= n && (preempted || at < calledFrames); at += 8 {
		word := le.Uint64(top[at:])
		if preempted && g.moves(word) {
			return true
		}
		preempted = preempted || g.preempt.Contains(addr.Virt(word-g.Bias))
	}
	return false
}
