package patch

import (
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/sites"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
)

// program is what a process shares with its forked children until their execs.
type program struct {
	*arena.Arena
	threads int // that use the arena

	// The drain's lock guards these.
	sites  []packed.Site // by the numbers in records
	broken bool          // the program has overwritten a ring
}

func newProgram(a *arena.Arena) *program {
	return &program{Arena: a, sites: []packed.Site{stub.WaitNumber: {}}}
}

// memory is what the tracer knows of one address space.
type memory struct {
	program *program
	code    []procfs.Mapping // as last seen
	// areas are never unmapped, since a thread may be in one at any time. An object that
	// is loaded again at the same address uses its old one.
	areas  []area
	listed []area // those that the tables of callers show

	sandboxed bool // the routines must make no system call
	protects  bool // parts of a thread's stack may be unreadable
	unwatched bool // some thread can load code without waiting, so new code may be running already
	givenUp   bool // nothing in it is recorded any more
}

// area is the memory for the routines and the stubs of one mapped object.
type area struct {
	sites.Placement
	set    *sites.Set
	object procfs.Mapping // the start of its code
	loaded bool
}

func (a *area) size() uint64 {
	page := uint64(os.Getpagesize())
	return (uint64(a.set.AreaSize()) + page - 1) &^ (page - 1)
}

func (a *area) end() uint64 { return a.Area + a.size() }

// forked returns the memory of a forked child.
func (m *memory) forked() *memory {
	child := *m
	child.areas = slices.Clone(m.areas)
	return &child
}

// isIn reports whether some code covers all of the area.
func (a *area) isIn(code []procfs.Mapping) bool {
	return slices.ContainsFunc(code, func(m procfs.Mapping) bool { return m.File.Inode == 0 && m.Start <= a.Area && a.end() <= m.End })
}

// hasSeen reports whether a mapping of a file shows code that was there when the memory was last seen.
// The bounds may differ, since mprotect splits mappings.
func (m *memory) hasSeen(c procfs.Mapping) bool {
	return slices.ContainsFunc(m.code, func(old procfs.Mapping) bool { return sameCode(old, c) })
}

func sameCode(a, b procfs.Mapping) bool {
	return a.File == b.File && a.Start-a.Offset == b.Start-b.Offset && a.Start < b.End && b.Start < a.End
}
