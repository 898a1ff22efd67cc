package procfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// MappedFile recognises the mappings of a file. On overlayfs and btrfs, stat and /proc/PID/maps
// give different devices for one file.
type MappedFile struct {
	FileID
	Path string
}

// Identify describes an open file. path is the name that its mappings would show.
func Identify(f *os.File, path string) MappedFile {
	var st unix.Stat_t
	_ = unix.Fstat(int(f.Fd()), &st) // it is open
	return MappedFile{FileID{Major: unix.Major(st.Dev), Minor: unix.Minor(st.Dev), Inode: st.Ino}, path}
}

// Is reports whether m maps the file.
func (f MappedFile) Is(m Mapping) bool {
	return m.File == f.FileID || m.File.Inode == f.Inode && m.Name() == f.Path
}
