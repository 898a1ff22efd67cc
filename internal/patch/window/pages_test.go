package window

import (
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

// Whichever page of whichever phase is the last to be written, no way through a function meets a torn instruction.
func TestPatchesWorkAfterEachPage(t *testing.T) {
	f := testobj.Open(t, library(t, "libc.so.6"))
	p, requests := planAll(f, Options{})
	at := stubAddress(f)
	_, patches, err := p.Emit(at, func(int) Hook { return Hook{Routine: at} })
	check(t, err)
	byByte := map[addr.Virt]*Patch{}
	for i := range patches {
		for n := range patches[i].New {
			byByte[patches[i].Addr+addr.Virt(n)] = &patches[i]
		}
		if !samePage(patches[i].Addr, patches[i].Addr+addr.Virt(len(patches[i].New))-1) {
			t.Errorf("%+v crosses a page", patches[i])
		}
	}
	code, spread := flow.New(f), 0
	for i, r := range requests {
		var steps []uint64
		moved := p.moved[p.Funcs[i].moved.start:p.Funcs[i].moved.end]
		for _, e := range p.edits[p.Funcs[i].edits.start:p.Funcs[i].edits.end] {
			steps = append(steps, stepOf(byByte[e.at]))
		}
		slices.Sort(steps)
		if steps = slices.Compact(steps); len(steps) > 1 {
			spread++
		}
		for _, last := range steps {
			b, err := code.Body(r.Func)
			check(t, err)
			written := func(v addr.Virt) *Patch {
				if patch := byByte[v]; patch != nil && stepOf(patch) <= last {
					return patch
				}
				return nil
			}
			if torn := findTorn(b, moved, written); torn != 0 {
				t.Fatalf("%s: after the step %#x, the instruction at %#x can run but is overwritten", r.Func.Symbol, last, torn)
			}
		}
	}
	if spread < 100 {
		t.Errorf("only %d functions are written in several steps", spread)
	}
}

func stepOf(p *Patch) uint64 { return uint64(p.Phase)<<48 | uint64(p.Addr/PageSize) }

// findTorn follows a body from all places where execution may arrive. It returns the address of
// an instruction that a patch has damaged, or whose short jump has no relay yet, or else 0.
func findTorn(b *flow.Body, moved []addr.Range, written func(addr.Virt) *Patch) addr.Virt {
	var arrivals flow.Arrivals
	b.FindArrivals(&arrivals)
	var work []int
	for i, at := range arrivals.At {
		// A stub may come back to any instruction that stays in place.
		if at.Pinned || !at.Dead && !slices.ContainsFunc(moved, func(r addr.Range) bool { return r.Contains(b.Insts[i].Addr) }) {
			work = append(work, i)
		}
	}
	for seen := map[int]bool{}; len(work) > 0; {
		i := work[len(work)-1]
		if work = work[:len(work)-1]; seen[i] {
			continue
		}
		seen[i] = true
		in := &b.Insts[i]
		var patch *Patch
		for v := in.Addr; v < in.Next() && patch == nil; v++ {
			patch = written(v)
		}
		replaced := patch != nil && patch.Addr == in.Addr && !patch.Relay
		if patch != nil {
			end := patch.Addr + addr.Virt(len(patch.New))
			if !replaced && (!in.Jumps() || end != in.Next() || patch.Relay) ||
				len(patch.New) <= shortJump && written(end+addr.Virt(int8(patch.New[len(patch.New)-1]))) == nil {
				return in.Addr
			}
		}
		if patch == nil && in.To >= 0 {
			work = append(work, int(in.To))
		}
		if next := i + 1; !replaced && next < len(b.Insts) && arrivals.At[next].FallsIn {
			work = append(work, next)
		}
	}
	return 0
}
