// Package outfile creates the files that gouprobe writes. They can hold
// secrets, and root often writes them in folders that others can write to.
package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Create opens path for writing. A regular file is replaced by a new one with
// mode 0600, which under sudo belongs to the calling user. A device or a FIFO
// is opened as it is. A symbolic link is followed only if root or the calling
// user made it.
func Create(path string) (*os.File, error) { return create(path, false) }

// Rotate is like [Create], but keeps a file that has contents as path.old.
func Rotate(path string) (*os.File, error) { return create(path, true) }

// Fill is like [Create], but keeps an empty file of the user's own:
// pprof makes one for its converter, and reads it by the descriptor that it holds.
func Fill(path string) (*os.File, error) {
	if info, err := os.Lstat(path); err != nil || !ownAndEmpty(info) {
		return Create(path)
	}
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !ownAndEmpty(info) || f.Chmod(0o600) != nil {
		_ = f.Close()
		return Create(path)
	}
	return f, nil
}

func ownAndEmpty(info os.FileInfo) bool {
	st, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode().IsRegular() && st.Size == 0 && st.Nlink == 1 && int(st.Uid) == os.Geteuid()
}

func create(path string, keep bool) (*os.File, error) {
	fd, err := (&walker{keep: keep}).create(unix.AT_FDCWD, path)
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w; choose another file with -o", strconv.Quote(path), err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

// caller returns the user on whose behalf the program runs.
func caller() (uid, gid int) {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Geteuid() != 0 || uidErr != nil || gidErr != nil {
		return os.Geteuid(), os.Getegid()
	}
	return uid, gid
}

func trusted(owner uint32) bool {
	uid, _ := caller()
	return owner == 0 || int(owner) == uid
}

// walker resolves a path one name at a time, by descriptors, so that nothing
// can be swapped between a check and its use.
type walker struct {
	keep  bool
	links int
}

const maxLinks = 40 // the kernel's MAXSYMLINKS

func (w *walker) create(base int, path string) (int, error) {
	folder, name := filepath.Split(path)
	if name == "" {
		return -1, unix.EISDIR
	}
	dir, err := w.openDir(base, folder)
	if err != nil {
		return -1, err
	}
	defer closeFD(dir)

	entry, st, err := openEntry(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return createNew(dir, name)
	} else if err != nil {
		return -1, err
	}
	defer closeFD(entry)

	switch st.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		if onProc(dir) { // /dev/stdout ends here, at a link that only the kernel can follow
			return unix.Openat(dir, name, unix.O_WRONLY|unix.O_TRUNC|unix.O_CLOEXEC, 0)
		}
		target, err := w.follow(entry, name, &st)
		if err != nil {
			return -1, err
		}
		return w.create(dir, target)
	case unix.S_IFREG:
		if w.keep && st.Size > 0 {
			err = unix.Renameat(dir, name, dir, name+".old")
		} else {
			err = unix.Unlinkat(dir, name, 0)
		}
		if err != nil {
			return -1, fmt.Errorf("replacing the existing file: %w", err)
		}
		return createNew(dir, name)
	case unix.S_IFDIR:
		return -1, unix.EISDIR
	}
	if !trusted(st.Uid) {
		return -1, fmt.Errorf("it is a special file that belongs to user %d", st.Uid)
	}
	return unix.Open("/proc/self/fd/"+strconv.Itoa(entry), unix.O_WRONLY|unix.O_CLOEXEC, 0)
}

func (w *walker) openDir(base int, path string) (int, error) {
	start := "."
	if filepath.IsAbs(path) {
		start = "/"
	}
	dir, err := unix.Openat(base, start, unix.O_PATH|unix.O_CLOEXEC, 0)
	for name := range strings.SplitSeq(path, "/") {
		if err == nil && name != "" {
			parent := dir
			dir, err = w.descend(parent, name)
			closeFD(parent)
		}
	}
	return dir, err
}

func (w *walker) descend(dir int, name string) (int, error) {
	entry, st, err := openEntry(dir, name)
	if err != nil || st.Mode&unix.S_IFMT != unix.S_IFLNK {
		return entry, err
	}
	defer closeFD(entry)
	if onProc(dir) {
		return unix.Openat(dir, name, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	target, err := w.follow(entry, name, &st)
	if err != nil {
		return -1, err
	}
	return w.openDir(dir, target)
}

// follow returns the target of a link from openEntry, if it may be followed.
func (w *walker) follow(link int, name string, st *unix.Stat_t) (string, error) {
	if !trusted(st.Uid) {
		return "", fmt.Errorf("%s is a symbolic link that belongs to user %d", strconv.Quote(name), st.Uid)
	}
	if w.links++; w.links > maxLinks {
		return "", unix.ELOOP
	}
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(link, "", buf)
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

// openEntry opens a folder's entry itself, without following it.
func openEntry(dir int, name string) (fd int, st unix.Stat_t, err error) {
	fd, err = unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, st, err
	}
	if err := unix.Fstat(fd, &st); err != nil {
		closeFD(fd)
		return -1, st, err
	}
	return fd, st, nil
}

func createNew(dir int, name string) (int, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return -1, err
	}
	if uid, gid := caller(); uid != os.Geteuid() {
		_ = unix.Fchown(fd, uid, gid) // some file systems have no owners, and the file is still usable
	}
	return fd, nil
}

func onProc(dir int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(dir, &st) == nil && st.Type == unix.PROC_SUPER_MAGIC
}

func closeFD(fd int) { _ = unix.Close(fd) }
