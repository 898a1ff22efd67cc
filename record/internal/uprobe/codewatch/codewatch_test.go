package codewatch

import (
	"math"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

const (
	pid, child = 10, 11
	text       = 0x7000_0000 // where the library's four pages of code are mapped
	site       = text + 0x1010
)

// watching returns a watch of a library with one site, and its mapping, which it has been told of at time 1.
func watching(t *testing.T) (*Watch, procfs.Mapping) {
	t.Helper()
	self, _ := os.Executable()
	f := testobj.Open(t, self)
	w := New()
	w.Probed(f, false, []addr.Off{0x2000 + site - text})
	m := procfs.Mapping{Start: text, End: text + 0x4000, Offset: 0x2000, File: procfs.Identify(f.OSFile(), f.Path).FileID, Path: self}
	w.Mapped(1, pid, m)
	return w, m
}

func discard(w *Watch, time uint64, pid int, start uint64) {
	w.Called(time, pid, unix.SYS_MADVISE, [6]uint64{start, 0x1000, unix.MADV_DONTNEED})
}

func TestWarnings(t *testing.T) {
	anonymous := procfs.Mapping{Start: text + 0x1000, End: text + 0x2000}
	other := procfs.Mapping{Start: text, End: text + 0x4000, File: procfs.FileID{Inode: 1}, Path: "/other.so"}
	unmap := func(w *Watch, start, size uint64) { w.Called(2, pid, unix.SYS_MUNMAP, [6]uint64{start, size}) }
	for name, c := range map[string]struct {
		do   func(*Watch, procfs.Mapping)
		want string
	}{
		"discards twice":         {func(w *Watch, _ procfs.Mapping) { discard(w, 2, pid, text+0x1000); discard(w, 3, pid, text+0x1000) }, discarded},
		"discards no site":       {func(w *Watch, _ procfs.Mapping) { discard(w, 2, pid, text); discard(w, 2, pid, text+0x2000) }, ""},
		"discards before":        {func(w *Watch, _ procfs.Mapping) { discard(w, 0, pid, text+0x1000) }, ""},
		"a child, told too soon": {func(w *Watch, _ procfs.Mapping) { discard(w, 3, child, text+0x1000); w.Forked(2, pid, child) }, discarded},
		"after an exec":          {func(w *Watch, _ procfs.Mapping) { w.Execed(2, pid); discard(w, 3, pid, text+0x1000) }, ""},
		"after unloading":        {func(w *Watch, _ procfs.Mapping) { unmap(w, text-0x2000, 0x9000); discard(w, 3, pid, text+0x1000) }, ""},
		"another library":        {func(w *Watch, _ procfs.Mapping) { w.Mapped(2, pid, other); discard(w, 3, pid, text+0x1000) }, ""},
		"loaded again":           {func(w *Watch, m procfs.Mapping) { w.Mapped(2, pid, m) }, ""},
		"unmapped and copied":    {func(w *Watch, _ procfs.Mapping) { unmap(w, text, 0x4000); w.Mapped(3, pid, anonymous) }, replaced},
		"a trap at the site":     {func(w *Watch, _ procfs.Mapping) { w.Trapped(2, pid, site) }, "from a probe's breakpoint"},
		"a trap of its own":      {func(w *Watch, _ procfs.Mapping) { w.Trapped(2, pid, site+1) }, ""},
		"a trap in a copy":       {func(w *Watch, _ procfs.Mapping) { w.Trapped(2, pid, 0x1010) }, "probably copied"},
		"an unknown pid's trap":  {func(w *Watch, _ procfs.Mapping) { w.Trapped(2, child, 0x1010) }, ""},
	} {
		w, m := watching(t)
		c.do(w, m)
		got := w.Judge(math.MaxUint64, nil)
		if len(got) != min(len(c.want), 1) || c.want != "" && !strings.Contains(got[0], c.want) {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestLaterChangesWaitAndEndedProcessesAreForgotten(t *testing.T) {
	w, _ := watching(t)
	w.Exited(6, pid)
	discard(w, 5, pid, text+0x1000)
	gone := func(int) bool { return true }
	if early, due := w.Judge(5, gone), w.Judge(7, gone); len(early) != 0 || len(due) != 1 || len(w.processes)+len(w.queue) != 0 {
		t.Errorf("first %q, then %q; it remembers %v", early, due, w.processes)
	}
}
