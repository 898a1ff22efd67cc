package uprobe

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// writeLeases keeps probed files from being overwritten in place.
//
// A uprobe belongs to an inode and an offset. After "cp new.so live.so" the
// probes would sit inside the new file's instructions, and even their removal
// would write the old file's bytes there. So each file gets a lease (F_SETLEASE).
// A writer then waits in break_lease until the file is closed here, which is after the probes are gone.
type writeLeases struct {
	mu    sync.Mutex
	files []*objfile.File
}

// add does what it can: a lease takes the file's owner or CAP_LEASE, and a file system that has them.
func (l *writeLeases) add(f *objfile.File) {
	if _, err := unix.FcntlInt(f.OSFile().Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		// The lease has made this process the one to be sent SIGIO.
		_, _ = unix.FcntlInt(f.OSFile().Fd(), unix.F_SETOWN, 0)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.files = append(l.files, f)
	}
}

// broken returns a file that someone waits to write to, once, or nil.
func (l *writeLeases) broken() *objfile.File {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.files, func(f *objfile.File) bool {
		kind, err := unix.FcntlInt(f.OSFile().Fd(), unix.F_GETLEASE, 0)
		return err == nil && kind == unix.F_UNLCK
	})
	if i < 0 {
		return nil
	}
	f := l.files[i]
	l.files = nil
	return f
}
