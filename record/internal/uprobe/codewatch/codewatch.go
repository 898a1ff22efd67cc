// Package codewatch notices where a process does not run the code that was probed.
//
// A uprobe is a breakpoint in the process's own copy of a page of the file. It is
// lost if that page is discarded or replaced. And it is fatal in a copy of the page
// elsewhere, since the kernel knows a breakpoint only by its file (find_active_uprobe).
package codewatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// Watch follows the code mappings of the traced processes. It may be told of
// what they do in any order, and judges it in the order of time.
type Watch struct {
	mu        sync.Mutex
	files     []*probedFile
	processes map[int][]procfs.Mapping // of files; a slice is shared after a fork, and never changed
	queue     []change
	ending    map[int]bool // processes whose main thread has exited
	warnings  []string
}

type change struct {
	time  uint64
	judge func()
}

type probedFile struct {
	procfs.MappedFile
	sites     []addr.Off // sorted
	program   bool       // so it is never unloaded
	relocated bool       // the loader makes its code writable for a moment
	told      map[string]bool
}

// New returns a watch that knows of no probes yet.
func New() *Watch { return &Watch{processes: map[int][]procfs.Mapping{}, ending: map[int]bool{}} }

// Probed tells of the sites in a file, which is a program or else a library.
func (w *Watch) Probed(f *objfile.File, program bool, sites []addr.Off) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.files = append(w.files, &probedFile{
		MappedFile: procfs.Identify(f.OSFile(), f.Path), sites: slices.Sorted(slices.Values(sites)),
		program: program, relocated: len(f.RelocatedCode()) > 0, told: map[string]bool{},
	})
}

func (w *Watch) at(time uint64, judge func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, change{time, judge})
}

// Judge deals with all that happened before a time, and returns the new warnings.
// gone says whether a process is no more.
func (w *Watch) Judge(before uint64, gone func(pid int) bool) (warnings []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortStableFunc(w.queue, func(a, b change) int { return cmp.Compare(a.time, b.time) })
	due := 0
	for ; due < len(w.queue) && w.queue[due].time < before; due++ {
		w.queue[due].judge()
	}
	w.queue = slices.Delete(w.queue, 0, due)
	for pid := range w.ending {
		if gone(pid) {
			delete(w.ending, pid)
			delete(w.processes, pid)
		}
	}
	warnings, w.warnings = w.warnings, nil
	return warnings
}

// Forked tells of a new process.
func (w *Watch) Forked(time uint64, parent, child int) {
	w.at(time, func() { w.processes[child] = w.processes[parent] })
}

// Execed tells that a process has dropped all its mappings.
func (w *Watch) Execed(time uint64, pid int) { w.at(time, func() { delete(w.processes, pid) }) }

// Exited tells that a process's main thread has ended.
func (w *Watch) Exited(time uint64, pid int) { w.at(time, func() { w.ending[pid] = true }) }

// What a process may do to probed code.
const (
	discarded = "has discarded pages of its code"
	replaced  = "has replaced pages of its code"
	unlocked  = "has made its code writable"
)

// Mapped tells of memory that has become executable, by mmap or by mprotect.
func (w *Watch) Mapped(time uint64, pid int, m procfs.Mapping) {
	w.at(time, func() {
		w.probedIn(pid, m.Start, m.End, func(f *probedFile, old procfs.Mapping) {
			same := f.Is(m) && m.Start-m.Offset == old.Start-old.Offset
			switch {
			case same && m.Writable && !f.relocated:
				w.warn(f, unlocked, fmt.Sprintf("process %d %s in %s. If it changes traced instructions, calls are missed or run the old ones; "+
					"leave such functions out with --exclude", pid, unlocked, names.Escape(f.Path)))
			case !same && (f.program || !f.Is(m) && isCopy(m)): // a library may take the place of one that was unloaded
				w.lost(pid, f, replaced)
			}
		})
		if !isCopy(m) || w.probed(m) != nil {
			w.processes[pid] = append(w.without(pid, m.Start, m.End), m)
		}
	})
}

// isCopy reports whether a mapping is of no lasting file: anonymous, a memfd, or huge pages.
func isCopy(m procfs.Mapping) bool {
	return m.File.Inode == 0 || strings.HasSuffix(m.Path, " (deleted)")
}

// Syscalls are the numbers of the calls for [Watch.Called].
var Syscalls = []int{unix.SYS_MADVISE, unix.SYS_MREMAP, unix.SYS_MUNMAP}

// Called tells of a system call that may take pages away without any other record.
func (w *Watch) Called(time uint64, pid int, number uint64, args [6]uint64) {
	start, end := args[0], args[0]+args[1]
	switch advice := int32(args[2]); {
	case number == unix.SYS_MADVISE && (advice == unix.MADV_DONTNEED || advice == unix.MADV_DONTNEED_LOCKED):
		w.at(time, func() {
			w.probedIn(pid, start, end, func(f *probedFile, _ procfs.Mapping) { w.lost(pid, f, discarded) })
		})
	case number == unix.SYS_MREMAP && args[3]&unix.MREMAP_FIXED != 0:
		start, end = args[4], args[4]+args[2]
		w.at(time, func() {
			w.probedIn(pid, start, end, func(f *probedFile, _ procfs.Mapping) { w.lost(pid, f, replaced) })
		})
	case number == unix.SYS_MUNMAP:
		w.at(time, func() {
			// Unloading takes a library's data along. Code alone is unmapped to be replaced, which shows later.
			if slices.ContainsFunc(w.processes[pid], func(m procfs.Mapping) bool { return start <= m.Start && m.End <= end && m.End-m.Start < end-start }) {
				w.processes[pid] = w.without(pid, start, end)
			}
		})
	}
}

// Trapped tells that a process gets SIGTRAP for a breakpoint instruction at an address.
func (w *Watch) Trapped(time uint64, pid int, address uint64) {
	w.at(time, func() {
		const remedy = "; leave out what it copies with --exclude, or keep it from moving its code"
		w.probedIn(pid, address, address+1, func(f *probedFile, _ procfs.Mapping) {
			w.warn(f, remedy, fmt.Sprintf("process %d got SIGTRAP from a probe's breakpoint at %#x: it has replaced the code of %s by a copy, "+
				"breakpoints and all%s", pid, address, names.Escape(f.Path), remedy))
		})
		if slices.ContainsFunc(w.processes[pid], func(m procfs.Mapping) bool { return m.Start <= address && address < m.End }) {
			return
		}
		w.probedIn(pid, 0, ^uint64(0), func(f *probedFile, _ procfs.Mapping) {
			w.warn(f, remedy, fmt.Sprintf("process %d got SIGTRAP from a breakpoint at %#x, in code that it has made itself: "+
				"it has probably copied traced code of %s, breakpoints and all%s", pid, address, names.Escape(f.Path), remedy))
		})
	})
}

func (w *Watch) lost(pid int, f *probedFile, how string) {
	w.warn(f, how, fmt.Sprintf("process %d %s in %s, and the probes there no longer work, so calls are missing from then on; "+
		"to trace them, keep it from doing that", pid, how, names.Escape(f.Path)))
}

// warn says each kind of thing once for a file.
func (w *Watch) warn(f *probedFile, kind, text string) {
	if !f.told[kind] {
		f.told[kind] = true
		w.warnings = append(w.warnings, text)
	}
}

// probedIn visits the mappings of a process that have a site between two addresses.
func (w *Watch) probedIn(pid int, start, end uint64, visit func(*probedFile, procfs.Mapping)) {
	for _, m := range w.processes[pid] {
		from, to := max(start, m.Start), min(end, m.End)
		if from >= to {
			continue
		}
		if f := w.probed(m); f != nil {
			i, _ := slices.BinarySearch(f.sites, addr.Off(from-m.Start+m.Offset))
			if i < len(f.sites) && f.sites[i] < addr.Off(to-m.Start+m.Offset) {
				visit(f, m)
			}
		}
	}
}

func (w *Watch) probed(m procfs.Mapping) *probedFile {
	if i := slices.IndexFunc(w.files, func(f *probedFile) bool { return f.Is(m) }); i >= 0 {
		return w.files[i]
	}
	return nil
}

// without returns a new list of a process's mappings, less what lies between two addresses.
func (w *Watch) without(pid int, start, end uint64) (rest []procfs.Mapping) {
	for _, m := range w.processes[pid] {
		if below := m; m.Start < start {
			below.End = min(m.End, start)
			rest = append(rest, below)
		}
		if above := m; m.End > end {
			above.Start = max(m.Start, end)
			above.Offset += above.Start - m.Start
			rest = append(rest, above)
		}
	}
	return rest
}
