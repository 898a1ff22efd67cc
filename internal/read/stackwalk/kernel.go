package stackwalk

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/perfdata"
)

const (
	kernelPID  = 1<<32 - 1
	kernelPath = "[kernel.kallsyms]"
	// fixedText is where a kernel starts whose address is not randomized.
	fixedText = 0xffffffff81000000
)

// kernel is the recorded kernel's text and modules.
type kernel struct {
	mapping *Mapping // of all kernel addresses; its Offset is its Start
	// The recording says that the symbol anchor was at anchorAt.
	anchor   string
	anchorAt uint64
	buildID  string
}

func (u *Unwinder) mapKernel(m *perfdata.Mmap) {
	// perf appends the name of a symbol to the path, and gives the symbol's address as the offset
	// (__perf_event__synthesize_kernel_mmap).
	if anchor, ok := strings.CutPrefix(m.Path, kernelPath); ok {
		u.kernel.anchor, u.kernel.anchorAt, u.kernel.buildID = anchor, m.Offset, m.BuildID
	}
}

// InKernel returns the location of an instruction of the kernel.
func (u *Unwinder) InKernel(address uint64) *Location {
	return u.kernelLocation(codeAddr{addr: address})
}

func (u *Unwinder) kernelLocation(at codeAddr) *Location {
	k := &u.kernel
	if k.mapping == nil {
		k.buildID = cmp.Or(k.buildID, u.reader.BuildIDs()[kernelPath])
		k.mapping = &Mapping{Start: 1 << 63, End: 1<<64 - 1, Offset: 1 << 63, Path: kernelPath, BuildID: k.buildID}
		o := u.bind(k.mapping)
		if archived := o.archived(); archived != nil {
			o.described = archived.Symbols
		} else {
			o.described = u.kernelSymbols()
		}
	}
	return u.location(k.mapping, at)
}

// sameKernel reports whether the running kernel is the recorded build.
func (u *Unwinder) sameKernel() bool {
	if id := cmp.Or(u.kernel.buildID, u.reader.BuildIDs()[kernelPath]); id != "" {
		if notes, err := os.ReadFile("/sys/kernel/notes"); err == nil {
			return sameBuildID(id, buildIDInNotes(notes))
		}
	}
	var uts unix.Utsname
	info := u.reader.Info()
	return unix.Uname(&uts) == nil &&
		info.OSRelease == unix.ByteSliceToString(uts.Release[:]) && info.Hostname == unix.ByteSliceToString(uts.Nodename[:])
}

func buildIDInNotes(notes []byte) string {
	const header, gnuBuildID = 12, 3
	word := func(i int) uint64 { return uint64(binary.LittleEndian.Uint32(notes[4*i:])) }
	for len(notes) >= header {
		desc := header + (word(0)+3)&^3
		end := desc + word(1)
		if end > uint64(len(notes)) {
			break
		}
		if word(2) == gnuBuildID && string(notes[header:desc]) == "GNU\x00" {
			return hex.EncodeToString(notes[desc:end])
		}
		notes = notes[min((end+3)&^3, uint64(len(notes))):]
	}
	return ""
}

// kernelSymbols returns the running kernel's functions, if it is the recorded
// build at the recorded address.
func (u *Unwinder) kernelSymbols() []Symbol {
	k := &u.kernel
	if k.anchorAt == 0 {
		return nil
	}
	if !u.sameKernel() {
		if u.collection != nil {
			u.warnf("the archive lacks the names of kernel frames, because %v", errOtherKernel)
		}
		return nil
	}
	// Modules move at each boot, so their symbols are valid only in the recorded boot. A matching
	// address proves the same boot only if the kernel's address is randomized.
	symbols, anchorAt := runningFunctions(k.anchor, k.anchorAt != fixedText)
	switch anchorAt {
	case k.anchorAt:
		return symbols
	case 0:
		u.warnf("kernel frames have no names, because /proc/kallsyms hides its addresses from this user")
	default:
		u.warnf("kernel frames have no names, because the machine has restarted since the recording")
	}
	return nil
}

// runningFunctions returns the running kernel's functions in order, and the address of the symbol called anchor.
func runningFunctions(anchor string, modules bool) (symbols []Symbol, anchorAt uint64) {
	for s := range procfs.KernelSymbols {
		if s.Name == anchor {
			anchorAt = s.Addr
		}
		if s.Code && (modules || !s.InModule) {
			symbols = append(symbols, Symbol{Name: s.Name, Start: s.Addr})
		}
	}
	slices.SortStableFunc(symbols, func(a, b Symbol) int { return cmp.Compare(a.Start, b.Start) })
	// The list has no sizes. A function ends at the next, unless that is implausibly far.
	const maxSize = 1 << 16
	end := ^uint64(0)
	for i := len(symbols) - 1; i >= 0; i-- {
		if i+1 < len(symbols) && symbols[i+1].Start > symbols[i].Start {
			end = symbols[i+1].Start
		}
		symbols[i].End = symbols[i].Start + min(end-symbols[i].Start, maxSize)
	}
	return symbols, anchorAt
}
