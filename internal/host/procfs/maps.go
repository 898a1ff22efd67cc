package procfs

import (
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
	"syscall"
)

// Mapping is a piece of memory, which is executable unless it is part of a [Region].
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

// Region is a mapping of any kind.
type Region struct {
	Mapping
	Readable, Executable bool
}

// Regions is all the mappings of a task, in order.
type Regions []Region

// Memory returns a task's mappings; none if it has ended.
func Memory(tid int) (Regions, error) {
	data, err := os.ReadFile(Path(tid, "maps"))
	var regions Regions
	for line := range strings.Lines(string(data)) {
		if r, ok := parseRegion(strings.TrimSuffix(line, "\n")); ok {
			regions = append(regions, r)
		}
	}
	return regions, err
}

// Code returns a task's executable mappings; none if it has ended.
func Code(tid int) ([]Mapping, error) {
	regions, err := Memory(tid)
	return regions.Code(), err
}

// Code returns the executable ones.
func (regions Regions) Code() (code []Mapping) {
	for _, r := range regions {
		if r.Executable {
			code = append(code, r.Mapping)
		}
	}
	return code
}

// Index returns the index of the region that holds an address, or -1.
func (regions Regions) Index(at uint64) int {
	i := sort.Search(len(regions), func(i int) bool { return regions[i].End > at })
	if i == len(regions) || regions[i].Start > at {
		return -1
	}
	return i
}

func parseRegion(line string) (r Region, ok bool) {
	f := strings.SplitN(line, " ", 6)
	if len(f) < 5 || len(f[1]) != 4 {
		return r, false
	}
	ok = true
	number := func(text string, base, bits int) uint64 {
		n, err := strconv.ParseUint(text, base, bits)
		ok = ok && err == nil
		return n
	}
	start, end, _ := strings.Cut(f[0], "-")
	major, minor, _ := strings.Cut(f[3], ":")
	r.Start, r.End, r.Offset = number(start, 16, 64), number(end, 16, 64), number(f[2], 16, 64)
	r.File = FileID{uint32(number(major, 16, 32)), uint32(number(minor, 16, 32)), number(f[4], 10, 64)}
	if r.Readable, r.Writable, r.Executable = f[1][0] == 'r', f[1][1] == 'w', f[1][2] == 'x'; len(f) == 6 {
		r.Path = strings.ReplaceAll(strings.TrimLeft(f[5], " "), `\012`, "\n")
	}
	return r, ok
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
func (regions Regions) Gaps() (gaps []Gap) {
	var free uint64
	for _, r := range regions {
		if r.Path == "[stack]" {
			break
		}
		if r.Start > free {
			gaps = append(gaps, Gap{free, r.Start})
		}
		free = r.End
	}
	return gaps
}
