package outfile

import (
	"crypto/rand"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Draft is an output that takes the place of an earlier file only when it is complete.
type Draft struct {
	File *os.File

	filled    bool   // File is the empty file that was there
	dir       int    // valid if name is set
	name      string // "" if File is written in place
	temporary string // the name that File has meanwhile, or ""
}

// Replace is like [Rotate], but leaves a regular file as it is until [Draft.Commit], and then keeps no copy of it.
func Replace(path string) (d *Draft, err error) {
	d = &Draft{}
	if d.File, err = create(path, d.begin); err != nil {
		d.Discard()
		return nil, err
	}
	return d, nil
}

// Fill is like [Replace], but writes into an empty file of the user's own:
// pprof makes one for its converter, and reads it by the descriptor that it holds.
func Fill(path string) (*Draft, error) {
	if info, err := os.Lstat(path); err != nil || !ownAndEmpty(info) {
		return Replace(path)
	}
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !ownAndEmpty(info) || f.Chmod(0o600) != nil {
		_ = f.Close()
		return Replace(path)
	}
	return &Draft{File: f, filled: true}, nil
}

func ownAndEmpty(info os.FileInfo) bool {
	st, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode().IsRegular() && st.Size == 0 && st.Nlink == 1 && int(st.Uid) == os.Geteuid()
}

func temporaryName() string { return ".gouprobe-" + rand.Text() }

// begin is a [maker]. Where the file system allows it, the file has no name yet, so that nothing is
// left of it if this process is interrupted.
func (d *Draft) begin(dir int, name string, _ int64) (fd int, err error) {
	if d.dir, err = unix.FcntlInt(uintptr(dir), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return -1, err
	}
	d.name = name
	if unix.Access("/proc/self/fd", unix.X_OK) == nil { // only there can it be given a name
		if fd, err = createNew(dir, ".", unix.O_TMPFILE); err == nil {
			return fd, nil
		}
	}
	temporary := temporaryName()
	if fd, err = createNew(dir, temporary, unix.O_CREAT|unix.O_EXCL); err == nil {
		d.temporary = temporary
	}
	return fd, err
}

// Commit closes the file and puts it in its place.
func (d *Draft) Commit() error {
	defer d.Discard()
	if d.name != "" && d.temporary == "" {
		temporary := temporaryName() // a link cannot replace a file
		self := "/proc/self/fd/" + strconv.Itoa(int(d.File.Fd()))
		if err := unix.Linkat(unix.AT_FDCWD, self, d.dir, temporary, unix.AT_SYMLINK_FOLLOW); err != nil {
			return cannotWrite(d.File.Name(), err)
		}
		d.temporary = temporary
	}
	if err := d.File.Close(); err != nil || d.name == "" {
		return err
	}
	if err := unix.Renameat(d.dir, d.temporary, d.dir, d.name); err != nil {
		return cannotWrite(d.File.Name(), err)
	}
	d.temporary = ""
	return nil
}

// Discard drops what has been written, if it can. After Commit it does nothing.
func (d *Draft) Discard() {
	if d.filled {
		_ = d.File.Truncate(0) // fails once the file is closed
	}
	_ = d.File.Close()
	if d.temporary != "" {
		_ = unix.Unlinkat(d.dir, d.temporary, 0)
	}
	if d.name != "" {
		closeFD(d.dir)
	}
	d.name, d.temporary = "", ""
}
