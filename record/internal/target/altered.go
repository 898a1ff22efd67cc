package target

import (
	"fmt"
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// AlteredCode returns where a running process no longer runs a file's own code.
func AlteredCode(f *objfile.File, pid int) []objfile.Alteration {
	tid, _ := procfs.LiveThread(pid)
	mappings, err := procfs.Code(tid)
	if err != nil || len(mappings) == 0 {
		return nil
	}
	id := procfs.Identify(f.OSFile(), f.Path)
	mappings = slices.DeleteFunc(mappings, func(m procfs.Mapping) bool { return !id.Is(m) })
	if exe, err := os.Stat(procfs.Path(tid, "exe")); len(mappings) == 0 && (err != nil || !f.Is(exe)) {
		return nil
	}
	mappings = slices.DeleteFunc(mappings, func(m procfs.Mapping) bool { return m.Writable })
	return []objfile.Alteration{
		{Ranges: unmapped(f, mappings), Why: fmt.Sprintf(
			"in process %d its code is no longer the file's, but a copy (as for huge pages) or writable, and such code cannot be traced", pid)},
		{Ranges: rewritten(f, tid, mappings, false), Why: fmt.Sprintf("process %d has rewritten its code, which is no longer the file's", pid)},
	}
}

// Breakpoints returns where other tracers have theirs in a running process's copy of a file's code.
func Breakpoints(f *objfile.File, pid int) objfile.Alteration {
	tid, _ := procfs.LiveThread(pid)
	mappings, _ := procfs.Code(tid)
	id := procfs.Identify(f.OSFile(), f.Path)
	mappings = slices.DeleteFunc(mappings, func(m procfs.Mapping) bool { return !id.Is(m) })
	return objfile.Alteration{Ranges: rewritten(f, tid, mappings, true), Why: fmt.Sprintf("another tracer has a breakpoint in it, in process %d", pid)}
}

// unmapped returns the file's instructions that none of the mappings holds.
func unmapped(f *objfile.File, mappings []procfs.Mapping) (ranges []addr.Range) {
	page := addr.Virt(os.Getpagesize())
	for _, text := range f.Text() {
		for v := text.Start; v < text.End; v = v&^(page-1) + page {
			offset, inFile := f.Offset(v)
			if !inFile {
				break
			}
			if !slices.ContainsFunc(mappings, func(m procfs.Mapping) bool { return uint64(offset)-m.Offset < m.End-m.Start }) {
				ranges = append(ranges, addr.Range{Start: v, End: min(v&^(page-1)+page, text.End)})
			}
		}
	}
	return addr.Union(ranges)
}

// rewritten returns the bytes that differ from the file's: either other tracers' breakpoints, or all others.
// It finds none in a process whose memory may not be read.
func rewritten(f *objfile.File, tid int, mappings []procfs.Mapping, breakpoints bool) (ranges []addr.Range) {
	const breakpoint = 0xcc
	original := make([]byte, os.Getpagesize())
	for _, m := range mappings {
		_ = m.OwnPages(tid, func(offset uint64, page []byte) {
			n, _ := f.OSFile().ReadAt(original, int64(offset))
			for i, b := range page[:n] {
				if b == original[i] || (b == breakpoint) != breakpoints {
					continue
				}
				if v, ok := f.Virt(addr.Off(offset) + addr.Off(i)); ok {
					ranges = append(ranges, addr.Range{Start: v, End: v + 1})
				}
			}
		})
	}
	return addr.Union(ranges)
}
