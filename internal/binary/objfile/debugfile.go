package objfile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ulikunitz/xz"
)

const (
	systemDebugDir = "/usr/lib/debug"
	maxMiniDebug   = 256 << 20
)

// Debug returns the file that holds f's DWARF: f itself, a separate debug file,
// or nil. Closing f closes it. A separate file is good for its sections only:
// it has no code, and no offsets.
func (f *File) Debug() *File {
	if f.hasDWARF() {
		return f
	}
	if d := f.separateDebug(); d != nil && d.hasDWARF() {
		return d
	}
	return nil
}

// MissingDebugFile returns the name of the debug file, or of dwz's shared file, that f refers to and
// that was not found. It returns "" if there is none.
func (f *File) MissingDebugFile() string {
	if d := f.Debug(); d != nil {
		if name, _ := d.altLink(); name != "" && f.AltDebug() == nil {
			return name
		}
		return ""
	}
	if link, _ := f.Section(".gnu_debuglink"); f.separateDebug() == nil {
		return string(cstring(link, 0))
	}
	return ""
}

func (f *File) hasDWARF() bool {
	return f.section(".debug_info") != nil || f.section(".debug_info.dwo") != nil
}

// DebugPaths returns the places where a file that debug data names, such as a
// .dwo file, may be: under the root, then in the debug folders, then beside f.
func (f *File) DebugPaths(path string) []string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(f.Path), path)
	}
	paths := []string{f.rooted(path)}
	for _, dir := range f.options.DebugDirs {
		paths = append(paths, filepath.Join(dir, path), filepath.Join(dir, filepath.Base(path)))
	}
	return append(paths, f.rooted(filepath.Join(filepath.Dir(f.Path), filepath.Base(path))))
}

func (f *File) rooted(path string) string { return filepath.Join(f.options.Root, path) }

// debugDirs includes this machine's own folder even under another root: a
// container's debug data is often installed outside it, and a match is verified.
func (f *File) debugDirs() []string {
	return slices.Compact(append(slices.Clone(f.options.DebugDirs), f.rooted(systemDebugDir), systemDebugDir))
}

func (f *File) buildIDPaths(id string) (paths []string) {
	if len(id) > 2 {
		for _, dir := range f.debugDirs() {
			paths = append(paths, filepath.Join(dir, ".build-id", id[:2], id[2:]+".debug"))
		}
	}
	return paths
}

// folders returns the folder of the file as it was named, and with links resolved.
func (f *File) folders() []string {
	path := f.Path
	if f.options.Root == "" {
		if abs, err := filepath.Abs(path); err == nil {
			path = abs
		}
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return slices.Compact([]string{filepath.Dir(path), filepath.Dir(target)})
		}
	}
	return []string{filepath.Dir(path)}
}

// linkPaths returns the places for a debug file of the given name, in gdb's order.
func (f *File) linkPaths(name string) (paths []string) {
	for _, folder := range f.folders() {
		paths = append(paths, f.rooted(filepath.Join(folder, name)), f.rooted(filepath.Join(folder, ".debug", name)))
		for _, dir := range f.debugDirs() {
			// Packages still say /lib for what is found in /usr/lib.
			paths = append(paths, filepath.Join(dir, folder, name), filepath.Join(dir, strings.TrimPrefix(folder, "/usr"), name))
		}
	}
	for _, dir := range f.options.DebugDirs {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// separateDebug finds the debug file of a file without DWARF. If no file with DWARF is found, it
// accepts one that has only symbols.
func (f *File) separateDebug() *File {
	return f.separate.get(func() *File {
		if f.hasDWARF() {
			return nil
		}
		id := f.BuildID()
		paths := f.buildIDPaths(id)
		link, _ := f.Section(".gnu_debuglink")
		name := string(cstring(link, 0))
		crc := clip(link, uint64(len(name)+4)&^3, 4)
		if name != "" {
			paths = append(paths, f.linkPaths(filepath.Base(name))...)
		}
		for _, dir := range f.options.DebugDirs {
			base := filepath.Join(dir, filepath.Base(f.Path))
			paths = append(paths, base+".debug", base)
		}
		// If both files have a build id, the CRC is ignored: dwz rewrites a debug file after its
		// CRC was taken.
		matches := func(d *File) bool {
			if id != "" && d.BuildID() != "" {
				return d.BuildID() == id
			}
			return len(crc) == 4 && crc32.ChecksumIEEE(d.data) == le.Uint32(crc)
		}
		if d := f.findDebug(paths, id, func(d *File) bool { return d.hasDWARF() && matches(d) }); d != nil {
			return d
		}
		return f.findDebug(paths, "", func(d *File) bool { return d.section(".symtab") != nil && matches(d) })
	})
}

// findDebug opens the first of the paths that fits, or else downloads the file
// with the build id, if that is given and allowed.
func (f *File) findDebug(paths []string, id string, fits func(*File) bool) *File {
	try := func(path string) *File {
		o := f.options
		o.Name = ""
		d, err := openELF(path, o)
		if err != nil {
			return nil
		}
		if f.sameFile(d) || !fits(d) {
			_ = d.Close()
			return nil
		}
		d.loads = nil // they are the stripped file's, with offsets that mean nothing
		f.mu.Lock()
		defer f.mu.Unlock()
		f.children = append(f.children, d)
		return d
	}
	for _, path := range paths {
		if d := try(path); d != nil {
			return d
		}
	}
	if id != "" && f.options.Debuginfod {
		if path := fetchDebug(f.Path, id); path != "" {
			return try(path)
		}
	}
	return nil
}

func (f *File) sameFile(other *File) bool {
	if f.osFile == nil {
		return false
	}
	a, errA := f.osFile.Stat()
	b, errB := other.osFile.Stat()
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// AltDebug returns the file to which dwz moved the DWARF that several files
// share, or nil. Closing f closes it.
func (f *File) AltDebug() *File {
	d := f.Debug()
	if d == nil {
		return nil
	}
	return d.alt.get(func() *File {
		name, id := d.altLink()
		if name == "" || id == "" {
			return nil
		}
		var paths []string
		if filepath.IsAbs(name) {
			paths = append(paths, d.rooted(name), name)
		} else {
			for _, folder := range d.openedFolders() {
				paths = append(paths, filepath.Join(folder, name))
			}
		}
		paths = append(paths, d.buildIDPaths(id)...)
		_, shared, _ := strings.Cut(name, "/.dwz/")
		for _, dir := range d.debugDirs() {
			paths = append(paths, filepath.Join(dir, ".dwz", shared), filepath.Join(dir, filepath.Base(name)))
		}
		return d.findDebug(paths, id, func(alt *File) bool {
			supplementary, _, checksum := alt.debugSup()
			return alt.BuildID() == id || supplementary && checksum == id
		})
	})
}

// openedFolders returns the results of folders as paths that this process can open.
func (f *File) openedFolders() (folders []string) {
	for _, folder := range f.folders() {
		folders = append(folders, f.rooted(folder), folder)
	}
	// The entries of .build-id are often links to the real file.
	if target, err := filepath.EvalSymlinks(f.Path); err == nil {
		folders = append(folders, filepath.Dir(target))
	}
	return slices.Compact(folders)
}

func (f *File) altLink() (name, id string) {
	if link, _ := f.Section(".gnu_debugaltlink"); link != nil {
		name = string(cstring(link, 0))
		return name, hex.EncodeToString(clip(link, uint64(len(name))+1, maxBuildID))
	}
	_, name, id = f.debugSup()
	return name, id
}

// debugSup reads .debug_sup, DWARF 5's link to a supplementary file. Both files have the section.
func (f *File) debugSup() (supplementary bool, name, checksum string) {
	b, _ := f.Section(".debug_sup")
	if len(b) < 4 {
		return false, "", ""
	}
	name = string(cstring(b, 3))
	rest := clip(b, uint64(len(name))+4, toEnd)
	size, n := binary.Uvarint(rest)
	if n <= 0 || size > maxBuildID {
		return false, "", ""
	}
	return b[2] != 0, name, hex.EncodeToString(clip(rest, uint64(n), size))
}

// miniDebug returns the MiniDebugInfo: an xz-compressed ELF file with the
// symbols that .dynsym lacks.
func (f *File) miniDebug() (mini *File) {
	packed, _ := f.Section(".gnu_debugdata")
	if packed == nil || !dictionaryWithinLimit(packed) {
		return nil
	}
	defer func() {
		if recover() != nil { // the decoder has panicked on damaged input before
			mini = nil
		}
	}()
	r, err := xz.ReaderConfig{SingleStream: true}.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(r, min(maxMiniDebug, int64(len(packed))*maxRatio)))
	if err != nil {
		return nil
	}
	mini, _ = Parse(data, Options{Name: f.Path}) // nil on failure
	return mini
}

// dictionaryWithinLimit reports whether no block of an xz stream asks for more than
// the 64 MiB of xz -9, since the decoder allocates whatever is asked. A block
// header starts at a multiple of 4, and ends in its CRC.
func dictionaryWithinLimit(stream []byte) bool {
	const lzma2Filter, code64MiB = "\x21\x01", 28
	for at := 12; at < len(stream); at += 4 {
		size := 4 * int(stream[at])
		if size == 0 || at+size+4 > len(stream) || stream[at+1]&0x3c != 0 {
			continue
		}
		header := stream[at : at+size]
		if crc32.ChecksumIEEE(header) != le.Uint32(stream[at+size:]) {
			continue
		}
		if i := bytes.LastIndex(header, []byte(lzma2Filter)); i < 0 || i+2 >= size || header[i+2] > code64MiB {
			return false
		}
	}
	return true
}
