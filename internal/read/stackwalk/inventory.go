package stackwalk

import (
	"errors"
	"slices"

	"github.com/gouprobe/gouprobe/internal/schema/excerpt"
	"github.com/gouprobe/gouprobe/perfdata"
)

// State says where a recorded binary can be read.
type State string

// The states.
const (
	Found    State = "found"    // it is on this machine
	Archived State = "archived" // the recording is an archive that has an excerpt of it
	Unused   State = "unused"   // the recording is an archive, and no view needs it
	Changed  State = "changed"  // another file has taken its place
	Missing  State = "missing"
)

// Binary describes a program or a library that a recorded process has mapped.
type Binary struct {
	Path, BuildID string
	State         State
	Reason        string // why it is Missing
	// MissingFromArchive says that it could not be read when the recording was archived.
	MissingFromArchive bool
}

// mappedFile is what tells the files of two mappings apart.
type mappedFile struct {
	fileName
	buildID string
}

// TakeInventory makes the Unwinder remember the files that are mapped, for [Unwinder.Inventory], in place of
// warning of those that are missing. It must come before the first record.
func (u *Unwinder) TakeInventory() { u.mapped = map[mappedFile]bool{} }

func (u *Unwinder) noteMapped(m *perfdata.Mmap) {
	if u.mapped != nil && m.Prot&perfdata.ProtExec != 0 {
		u.mapped[mappedFile{fileName{m.Path, m.Inode}, m.BuildID}] = true
	}
}

// IsArchive reports whether the recording brings excerpts of its binaries.
func (u *Unwinder) IsArchive() bool { return len(u.entries()) > 0 }

// Inventory looks for each binary that has been mapped so far, and returns them by path.
func (u *Unwinder) Inventory() (list []Binary) {
	for m := range u.mapped {
		u.bind(&Mapping{Path: m.path, BuildID: m.buildID, inode: m.inode})
	}
	// A stack ends at a missing binary, so an archive that lacks one cannot tell what lies beyond.
	complete := u.IsArchive()
	for _, entries := range u.entries() {
		complete = complete && !slices.ContainsFunc(entries, func(e *excerpt.Entry) bool { return e.Missing != "" })
	}
	for _, o := range u.sortedObjects() {
		if !o.hasFile() {
			continue
		}
		b, entry := Binary{Path: o.path, BuildID: o.id.BuildID}, o.entry()
		b.MissingFromArchive = entry != nil && entry.Missing != ""
		switch usable := o.open() != nil; {
		case o.fromArchive:
			b.State = Archived
		case usable:
			b.State = Found
		case !u.native():
			b.State, b.Reason = Missing, "only x86-64 binaries can be read"
		case errors.Is(o.err, errChanged):
			b.State = Changed
		default:
			b.State, b.Reason = Missing, o.err.Error()
		}
		if complete && entry == nil && len(o.codes) == 0 {
			b.State, b.Reason = Unused, ""
		}
		list = append(list, b)
	}
	return list
}
