package tracefs

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
)

// The kernel's limits on a definition (kernel/trace/trace_probe.h).
const (
	MaxName      = names.MaxEventName // bytes in a group's or an event's name
	MaxFieldName = 32                 // bytes in a field's name
	MaxFields    = 128                // fields of one probe
	MaxLine      = 4094               // bytes in one definition

	maxFetchText = 63 // MAX_ARGSTR_LEN
	maxDerefs    = 12 // what FETCH_INSN_MAX leaves
)

// Limits are what the values of one probe may take. They leave the recorder a few of MaxFields and some
// of MaxLine, and keep a sample within PERF_MAX_TRACE_SIZE, which is 2048 on older kernels.
var Limits = fetch.Limits{
	Params:  fetch.Budget{Fetches: 96, Bytes: 1408},
	Results: fetch.Budget{Fetches: 24, Bytes: 1216},
	Derefs:  maxDerefs,
	Check:   checkFetch,
}

var errLongFetch = errors.New("it is too long for the kernel, which takes 63 characters and offsets of 32 bits")

// checkFetch refuses what traceprobe_parse_probe_arg_body would.
func checkFetch(a fetch.Arg) error {
	if a.From == fetch.FromErrno || a.From == fetch.FromEntry || a.From == fetch.FromHidden || a.Type.Kind == fetch.Outcome {
		return errors.New("a uprobe has no such fetch")
	}
	if len(a.Derefs) > maxDerefs || len(a.String()) > maxFetchText ||
		slices.ContainsFunc(a.Derefs, func(d int64) bool { return d < math.MinInt32 || d > math.MaxInt32 }) {
		return errLongFetch
	}
	return nil
}

// Probe is one line of uprobe_events or kprobe_events. Probes of one Event are
// hit as one; they must agree in Return and in the names and types of their fields.
type Probe struct {
	Event  Event
	Return bool
	// Place is the file of a uprobe or the function of a kprobe.
	Place     string
	Kernel    bool
	Offset    addr.Off
	Semaphore addr.Off // the USDT reference counter, or 0
	Fields    []fetch.Field
}

// String returns the definition.
func (p Probe) String() string {
	var b strings.Builder
	kind := "p"
	if p.Return {
		kind = "r"
	}
	fmt.Fprintf(&b, "%s:%s/%s %s", kind, p.Event.Group, p.Event.Name, p.Place)
	if !p.Kernel {
		fmt.Fprintf(&b, ":%#x", p.Offset)
	}
	if p.Semaphore != 0 {
		fmt.Fprintf(&b, "(%#x)", p.Semaphore)
	}
	for _, f := range p.Fields {
		b.WriteString(" " + f.Name + "=" + f.Arg.String())
	}
	return b.String()
}

// Unbounded reports whether the probe fetches a string of the kernel's own type.
func (p Probe) Unbounded() bool {
	return slices.ContainsFunc(p.Fields, func(f fetch.Field) bool { return f.Arg.Type.Unbounded() })
}

// UnboundedWarning tells of the risk in such a uprobe. Its fields share one page
// (uprobe_buffer_init), though fetch_store_strlen allows each string as much.
const UnboundedWarning = "the kernel does not bound a :string, and about 4,000 bytes of them in one hit overflow its buffer, " +
	`which corrupts memory on older kernels; "gouprobe record -e" with the same spec is safe`

// Spellable reports whether a path can stand in a definition. For one that
// cannot, open the file and use [Through].
func Spellable(path string) bool {
	// The kernel splits at what its isspace matches, which includes byte 0xa0.
	return path != "" && !strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII || r == '#' })
}

// Through returns a Place that names an open file, whatever its name, its
// mount namespace, and whether or not it has been deleted.
func Through(f *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", f.Fd()) }

func (e Event) check() error {
	if e.Group != names.Identifier(e.Group, MaxName) || e.Name != names.Identifier(e.Name, MaxName) {
		return fmt.Errorf("%q is no valid event name: use up to %d letters, digits and underscores", e.String(), MaxName)
	}
	return nil
}

// check keeps text from binaries and users from becoming a second command.
func (p Probe) check() error {
	if !Spellable(p.Place) {
		return fmt.Errorf("%q cannot be written to tracefs", p.Place)
	}
	for _, f := range p.Fields {
		if f.Name != names.Identifier(f.Name, MaxFieldName) {
			return fmt.Errorf("%q is no valid name for a field", f.Name)
		}
	}
	return p.Event.check()
}
