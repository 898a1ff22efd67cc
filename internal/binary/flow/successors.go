package flow

import "github.com/gouprobe/gouprobe/internal/binary/x86"

// Successors returns the indexes of the instructions that can run just after Insts[i], where nothing is
// unwound. It reports false if there may be others in the body.
func (b *Body) Successors(i int) (next []int, all bool) {
	in := &b.Insts[i]
	if in.To >= 0 && in.Role == Stays {
		next = append(next, int(in.To))
	}
	for j := 0; in.dispatches && j < len(b.Insts); j++ {
		if b.Insts[j].inTable {
			next = append(next, j)
		}
	}
	goesOn := in.Flow == x86.Next && in.Role == Stays || in.Flow == x86.CondJump || in.Flow == x86.OtherJump ||
		in.Calls() && (in.Callee == nil || !in.Callee.noReturn)
	if goesOn && i+1 < len(b.Insts) && b.Insts[i+1].Addr == in.Next() {
		next = append(next, i+1)
	}
	return next, in.Role != MayLeave
}
