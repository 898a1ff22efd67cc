package stackwalk

import (
	"slices"
	"sort"

	"github.com/gouprobe/gouprobe/perfdata"
)

// Process is the executable memory of one process, as of the last record applied.
type Process struct {
	u        *Unwinder
	mappings []*Mapping // sorted and disjoint
	// version changes with mappings. Processes of one version have the same mappings.
	version uint64
}

// codeAddr is the address of an instruction, or a return address.
type codeAddr struct {
	addr uint64
	// isReturn marks a return address, which belongs to the instruction before it.
	isReturn bool
}

// recentLocation is an entry of the direct-mapped cache in front of the mappings.
type recentLocation struct {
	addr, version uint64 // the lowest bit of version is codeAddr.isReturn
	loc           *Location
}

const (
	// uprobesPath names the page that holds the uretprobe trampoline.
	uprobesPath = "[uprobes]"
	pageSize    = 4096
)

func (p *Process) replace(mappings []*Mapping) {
	p.u.versions += 2
	p.mappings, p.version = mappings, p.u.versions
}

func (p *Process) copyFrom(parent *Process) {
	if parent == nil {
		p.replace(nil)
		return
	}
	p.mappings, p.version = slices.Clone(parent.mappings), parent.version
}

// mmap adds a mapping in place of all that it overlaps. The kernel does not
// report munmap, so this is also how an unloaded library goes away.
func (p *Process) mmap(m *perfdata.Mmap) {
	start, end := m.Start, m.Start+m.Len
	if end <= start {
		return
	}
	first := p.search(start)
	last := first
	for last < len(p.mappings) && p.mappings[last].Start < end {
		last++
	}
	var parts []*Mapping
	if first < last && p.mappings[first].Start < start {
		parts = append(parts, p.mappings[first].part(p.mappings[first].Start, start))
	}
	if m.Prot&perfdata.ProtExec != 0 {
		parts = append(parts, &Mapping{Start: start, End: end, Offset: m.Offset, Path: m.Path, BuildID: m.BuildID, inode: m.Inode})
	}
	if first < last && p.mappings[last-1].End > end {
		parts = append(parts, p.mappings[last-1].part(end, p.mappings[last-1].End))
	}
	if first < last || len(parts) > 0 {
		p.replace(slices.Replace(p.mappings, first, last, parts...))
	}
}

func (m *Mapping) part(start, end uint64) *Mapping {
	return &Mapping{
		Start: start, End: end, Offset: m.Offset + (start - m.Start),
		Path: m.Path, BuildID: m.BuildID, inode: m.inode, object: m.object,
	}
}

// search returns the index of the first mapping that ends above address.
func (p *Process) search(address uint64) int {
	return sort.Search(len(p.mappings), func(i int) bool { return p.mappings[i].End > address })
}

func (p *Process) mapping(address uint64) *Mapping {
	if i := p.search(address); i < len(p.mappings) && p.mappings[i].Start <= address {
		return p.mappings[i]
	}
	return nil
}

// Trampoline reports whether address is what a uretprobe puts in place of a return address.
func (p *Process) Trampoline(address uint64) bool {
	return address%pageSize == 0 && p.trampolinePage(address)
}

func (p *Process) trampolinePage(address uint64) bool {
	if m := p.mapping(address); m != nil {
		return m.Path == uprobesPath
	}
	// The record of that page may be lost, or older than the recording. The page lies at the top of
	// user space (xol_add_vma), and real return addresses have a mapping.
	return address>>40 == 0x7f
}

// At returns the location of an instruction.
func (p *Process) At(address uint64) *Location { return p.locate(address, 0) }

// ReturnTo returns the location of a return address.
func (p *Process) ReturnTo(address uint64) *Location { return p.locate(address, 1) }

func (p *Process) locate(address, isReturn uint64) *Location {
	version := p.version | isReturn
	recent := &p.u.recent[mix(address+version<<40)%uint64(len(p.u.recent))]
	if recent.addr != address || recent.version != version {
		loc := p.u.location(p.mapping(address-isReturn), codeAddr{address, isReturn != 0})
		*recent = recentLocation{address, version, loc}
	}
	return recent.loc
}

// Unmapped returns the location of an instruction in memory that the recording does not describe.
func (u *Unwinder) Unmapped(address uint64) *Location {
	return u.location(nil, codeAddr{addr: address})
}

func (u *Unwinder) location(m *Mapping, at codeAddr) *Location {
	if m == nil {
		return &Location{Addr: at.addr, code: &code{isReturn: at.isReturn}, hash: mix(at.addr)}
	}
	loc := m.locations[at]
	if loc == nil {
		if m.locations == nil {
			m.locations = map[codeAddr]*Location{}
		}
		c := u.bind(m).code(codeAddr{at.addr - m.Start + m.Offset, at.isReturn})
		loc = &Location{Addr: at.addr, Mapping: m, code: c, hash: mix(at.addr)}
		m.locations[at] = loc
	}
	return loc
}

// FuncName returns the name of the function that starts at address, or "".
func (p *Process) FuncName(address uint64) string {
	if p.mapping(address) == nil {
		return ""
	}
	if f := p.At(address).Symbol(); f.Offset == 0 {
		return f.Func
	}
	return ""
}
