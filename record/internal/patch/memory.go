package patch

import (
	"slices"
	"sync"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/sites"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// program is what a process shares with its forked children until their execs. The drain's lock guards it.
type program struct {
	*arena.Arena // nil until its process has mapped it

	// These are by the numbers in records. chains says which have a chain, and not a slice.
	sites  []packed.Site
	chains []bool

	streams map[*arena.Thread]*stream // also closed ones, whose children have yet to take their own slots
	// announced holds the children that their parents have told of, and that have no stream yet. An id can be used again by then.
	announced map[int][]child
	broken    bool // it has overwritten its records
}

func newProgram() *program {
	return &program{
		sites: []packed.Site{stub.NoteNumber: {}}, chains: []bool{stub.NoteNumber: false},
		streams: map[*arena.Thread]*stream{}, announced: map[int][]child{},
	}
}

// memory is one address space.
type memory struct {
	program *program
	// serving is held by whoever changes the view. That is done on a copy, since it takes long.
	serving sync.Mutex

	mu   sync.Mutex
	view view
}

// view is what the recorder knows of an address space.
type view struct {
	code []procfs.Mapping // as last seen
	// areas stay mapped during the recording, since a thread may be in one at any time. An object that
	// is loaded again at the same address uses its old one.
	areas   []area
	filters seccomp.Filters
	// rights is what its threads' routines may do.
	rights stub.Inherited
}

func (m *memory) get() view {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.view
	v.areas, v.filters = slices.Clone(v.areas), slices.Clip(v.filters)
	return v
}

func (m *memory) set(v view) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.view = v
}

// forked returns the memory of a forked child.
func (m *memory) forked() *memory { return &memory{program: m.program, view: m.get()} }

// area is the memory for the routines and the stubs of one mapped object.
type area struct {
	sites.Placement
	set    *sites.Set
	object procfs.Mapping // the start of its code
	loaded bool
}

func (a *area) end() uint64 { return a.Area + a.set.AreaSize() }

// isIn reports whether some code covers all of the area.
func (a *area) isIn(code ...procfs.Mapping) bool {
	return slices.ContainsFunc(code, func(m procfs.Mapping) bool { return m.File.Inode == 0 && m.Start <= a.Area && a.end() <= m.End })
}

// hasSeen reports whether a mapping of a file shows code that was there when the memory was last seen.
// The bounds may differ, since mprotect splits mappings.
func (v *view) hasSeen(c procfs.Mapping) bool {
	return slices.ContainsFunc(v.code, func(old procfs.Mapping) bool { return sameCode(old, c) })
}

func sameCode(a, b procfs.Mapping) bool {
	return a.File == b.File && a.Start-a.Offset == b.Start-b.Offset && a.Start < b.End && b.Start < a.End
}

func (v *view) readsPointers() bool {
	return slices.ContainsFunc(v.areas, func(a area) bool { return a.set.ReadsPointers })
}
