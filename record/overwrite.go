package record

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// guard keeps probed files from being overwritten in place.
//
// A uprobe belongs to an inode and an offset. After "cp new.so live.so" the
// probes would sit inside the new file's instructions, and even their removal
// would write the old file's bytes there. A lease makes the writer wait in its
// open, until the file is closed here, which is after the probes are gone.
type guard struct {
	mu    sync.Mutex
	files []*objfile.File
	named map[string]*objfile.File // by the paths that the user gave
}

// add does what it can: a lease takes the file's owner or CAP_LEASE, and a file system that has them.
func (g *guard) add(f *objfile.File) {
	if _, err := unix.FcntlInt(f.OSFile().Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		// The lease has made this process the one to be sent SIGIO.
		_, _ = unix.FcntlInt(f.OSFile().Fd(), unix.F_SETOWN, 0)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.files = append(g.files, f)
	}
}

// wanted returns a file that someone waits to write to, once, or nil.
func (g *guard) wanted() *objfile.File {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.IndexFunc(g.files, func(f *objfile.File) bool {
		kind, err := unix.FcntlInt(f.OSFile().Fd(), unix.F_GETLEASE, 0)
		return err == nil && kind == unix.F_UNLCK
	})
	if i < 0 {
		return nil
	}
	f := g.files[i]
	g.files = nil
	return f
}

// replaced returns the user's paths that have come to name another file, each once.
func (g *guard) replaced() (paths []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for path, f := range g.named {
		if now, err := os.Stat(path); err == nil && !f.Is(now) {
			paths = append(paths, path)
			delete(g.named, path)
		}
	}
	return paths
}
