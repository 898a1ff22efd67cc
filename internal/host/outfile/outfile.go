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

	"golang.org/x/sys/unix"
)

// Rotate opens path for writing. A regular file is replaced by a new one with mode 0600, which under
// sudo belongs to the calling user. If the old one has contents, it is kept as path.old. A device or a
// FIFO is opened as it is. A symbolic link is followed only if root or the calling user made it.
func Rotate(path string) (*os.File, error) { return create(path, rotate) }

func rotate(dir int, name string, size int64) (_ int, err error) {
	switch {
	case size > 0:
		err = unix.Renameat(dir, name, dir, name+".old")
	case size == 0:
		err = unix.Unlinkat(dir, name, 0)
	}
	if err != nil {
		return -1, fmt.Errorf("replacing the existing file: %w", err)
	}
	return createNew(dir, name, unix.O_CREAT|unix.O_EXCL)
}

// A maker opens the regular file for a name in a folder. size is that of the file which has the name now, or -1.
type maker func(dir int, name string, size int64) (fd int, err error)

func create(path string, regular maker) (*os.File, error) {
	fd, err := (&walker{regular: regular}).create(unix.AT_FDCWD, path)
	if err != nil {
		return nil, cannotWrite(path, err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

func cannotWrite(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w; choose another file with -o", strconv.Quote(path), err)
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
	regular maker
	links   int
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
		return w.regular(dir, name, -1)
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
		return w.regular(dir, name, st.Size)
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

func createNew(dir int, name string, how int) (int, error) {
	fd, err := unix.Openat(dir, name, how|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return -1, err
	}
	giveToCaller(fd)
	return fd, nil
}

func giveToCaller(fd int) {
	if uid, gid := caller(); uid != os.Geteuid() {
		_ = unix.Fchown(fd, uid, gid) // some file systems have no owners, and the file is still usable
	}
}

func onProc(dir int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(dir, &st) == nil && st.Type == unix.PROC_SUPER_MAGIC
}

func closeFD(fd int) { _ = unix.Close(fd) }
