package selection

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Set is the sites chosen in one object.
type Set struct {
	File *objfile.File
	// Table lacks what only attaching decides: FirstSite, and the sites' field names.
	Table  probetab.Table
	Probes []Probe // one for each of Table.Sites
	// Reasons says for each of Table.Funcs why its returns are observed as they are.
	Reasons []string
	Skipped []Skip
	// Caveats say why the count of a function that was chosen by name may surprise.
	Caveats []string
	// Risky counts the uretprobes that the user forced where they may do harm.
	Risky int
	// MovesPages says that the program may discard or replace pages of the file's code.
	MovesPages bool
}

// Skip is a selected function that cannot be traced.
type Skip struct {
	Symbol string
	Why    error
}

// Probe is what must be sampled at one site. Its fetches are in terms of the
// state at that site.
type Probe struct {
	Offset    addr.Off
	Semaphore addr.Off // the USDT reference counter, or 0
	Uretprobe bool
	Stack     Stack
	Context   []Field     // the fields of probetab that the site needs, but for FieldSite
	Values    []fetch.Arg // for Site.Values
	Results   []fetch.Arg // for Site.Results
	// Names are the field names for Values where the site has a Name. All sites
	// of one Name and kind make one event, for perf to show as it would its own.
	Names []string
}

// Field is a fetch with a name.
type Field struct {
	Name string
	Arg  fetch.Arg
}

// Stack is a way to sample the stack. The zero value samples none.
type Stack struct {
	Chain bool // the kernel's walk along the frame pointers
	Bytes int  // otherwise a copy of this many bytes from rsp upwards
}

// DefaultSlice is the number of stack bytes to copy where no bound is known.
const DefaultSlice = 8192

// MaxSlice is the most that the kernel copies: a sample's size has 16 bits.
const MaxSlice = 65528
