package procfs

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// Mapping is a piece of executable memory.
type Mapping struct {
	Start, End, Offset uint64
	File               FileID
	Path               string // "" for anonymous memory; "[vdso]" and the like
	Writable           bool
}

// FileID tells the files of mappings apart.
type FileID struct {
	Major, Minor uint32
	Inode        uint64
}

// Code returns a task's executable mappings; none if it has ended.
func Code(tid int) ([]Mapping, error) {
	data, err := os.ReadFile(Path(tid, "maps"))
	var maps []Mapping
	for line := range strings.Lines(string(data)) {
		if m, ok := parseMapping(strings.TrimSuffix(line, "\n")); ok {
			maps = append(maps, m)
		}
	}
	return maps, err
}

func parseMapping(line string) (m Mapping, executable bool) {
	f := strings.SplitN(line, " ", 6)
	if len(f) < 5 || len(f[1]) != 4 || f[1][2] != 'x' {
		return m, false
	}
	_, err := fmt.Sscanf(strings.Join([]string{f[0], f[2], f[3], f[4]}, " "), "%x-%x %x %x:%x %d",
		&m.Start, &m.End, &m.Offset, &m.File.Major, &m.File.Minor, &m.File.Inode)
	if m.Writable = f[1][1] == 'w'; len(f) == 6 {
		m.Path = strings.ReplaceAll(strings.TrimLeft(f[5], " "), `\012`, "\n")
	}
	return m, err == nil
}

// Name returns the path without the suffix that the kernel's d_path gives a deleted file.
func (m Mapping) Name() string { return strings.TrimSuffix(m.Path, " (deleted)") }

// Locate returns a path by which this process can open the mapping's file,
// which may have been replaced, or lie in another mount namespace.
func (m Mapping) Locate(tid int) (string, bool) {
	if m.File.Inode == 0 {
		return "", false
	}
	for _, path := range []string{
		m.Path,
		Path(tid, "root") + m.Path,
		Path(tid, fmt.Sprintf("map_files/%x-%x", m.Start, m.End)), // needs CAP_SYS_ADMIN
		Path(tid, "exe"),
	} {
		// The device is not compared: on overlayfs and btrfs, stat gives another.
		var st syscall.Stat_t
		if syscall.Stat(path, &st) == nil && st.Ino == m.File.Inode && (path != m.Path || !Foreign(tid)) {
			return path, true
		}
	}
	return "", false
}

// Foreign reports whether paths mean something else to a task than to this process.
func Foreign(tid int) bool {
	theirs, err := os.Readlink(Path(tid, "ns/mnt"))
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	return err == nil && theirs != ours
}

// Gap is addresses that nothing is mapped at.
type Gap struct{ Start, End uint64 }

// Gaps returns the gaps below a task's first stack, in order, but for the one into which that stack grows.
func Gaps(tid int) (gaps []Gap) {
	data, _ := os.ReadFile(Path(tid, "maps"))
	var free uint64
	for line := range strings.Lines(string(data)) {
		var start, end uint64
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err != nil || strings.HasSuffix(line, " [stack]\n") {
			break
		}
		if start > free {
			gaps = append(gaps, Gap{free, start})
		}
		free = end
	}
	return gaps
}

// Auxiliary returns a value of the vector that the kernel gives a new program, or 0.
func Auxiliary(pid int, key uint64) uint64 {
	for data, _ := os.ReadFile(Path(pid, "auxv")); len(data) >= 16; data = data[16:] {
		if binary.LittleEndian.Uint64(data) == key {
			return binary.LittleEndian.Uint64(data[8:])
		}
	}
	return 0
}
