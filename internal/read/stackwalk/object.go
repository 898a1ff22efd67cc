package stackwalk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// Identity tells an object from a rebuilt one. Fields that are not known are zero.
type Identity struct {
	BuildID string
	// Size and ModTime, in Unix nanoseconds, count only where there is no build id.
	Size, ModTime int64
}

// Symbol is a range of a function's code, in link-time addresses.
type Symbol struct {
	Name       string // as in the ELF file
	Start, End uint64
}

// Expect says which file the recording means by path. Another file at that path is not used. After
// an upgrade or in containers, one path can mean different files to different processes. So if
// inode is not 0, id applies only to the mappings with that inode.
func (u *Unwinder) Expect(path string, inode uint64, id Identity) {
	u.expected[fileName{strings.TrimSuffix(path, deletedSuffix), inode}] = id
}

type fileName struct {
	path  string
	inode uint64
}

// Describe names the code around loc, whose link-time address is linked, in case its object cannot
// be opened. Giving the same slice again costs nothing.
func (u *Unwinder) Describe(loc *Location, linked uint64, symbols []Symbol) {
	if o := loc.object; o != nil && len(symbols) > 0 && !slices.Contains(o.describedFrom, &symbols[0]) {
		o.describedFrom = append(o.describedFrom, &symbols[0])
		o.described = append(o.described, symbols...)
		o.sorted = false
		o.linkShift = linked - loc.offset
	}
}

type objectKey struct {
	path string
	id   Identity
}

// object is an ELF file, shared by all its mappings. It is opened on first use.
type object struct {
	u *Unwinder
	objectKey
	codes map[codeAddr]*code // by file offset

	tried bool
	file  *objfile.File // nil if it is missing or not the recorded one
	info  *debuginfo.Info
	calls map[[2]addr.Virt][]addr.Virt // the results of callsIn

	described     []Symbol
	describedFrom []*Symbol // identify the slices that described came from
	sorted        bool
	linkShift     uint64 // from a file offset to an address in described
}

// bind returns the object of a mapping. It is chosen late, because the recorder may identify a file
// only after the kernel has reported its mapping.
func (u *Unwinder) bind(m *Mapping) *object {
	if m.object != nil {
		return m.object
	}
	path := strings.TrimSuffix(m.Path, deletedSuffix)
	id := cmp.Or(u.expected[fileName{path, m.inode}], u.expected[fileName{path: path}], Identity{BuildID: u.reader.BuildIDs()[m.Path]})
	if m.BuildID = cmp.Or(m.BuildID, id.BuildID); m.BuildID != "" {
		id = Identity{BuildID: m.BuildID}
	}
	key := objectKey{m.Path, id}
	if m.object = u.objects[key]; m.object == nil {
		m.object = &object{u: u, objectKey: key, codes: map[codeAddr]*code{}}
		u.objects[key] = m.object
	}
	return m.object
}

func (o *object) code(at codeAddr) *code {
	c := o.codes[at]
	if c == nil {
		c = &code{object: o, offset: at.addr, isReturn: at.isReturn}
		o.codes[at] = c
	}
	return c
}

const (
	deletedSuffix = " (deleted)"
	// maxMissing bounds the warnings for a recording from another machine.
	maxMissing = 3
)

// open returns the object's file, or nil if it is missing or not the recorded one.
func (o *object) open() *objfile.File {
	if !o.tried && !o.u.closed {
		o.tried = true
		switch {
		case !o.u.native():
		case o.path == vdsoPath:
			o.file = o.openVDSO()
		case filepath.IsAbs(o.path) && !strings.HasPrefix(o.path, "//") && !strings.HasPrefix(o.path, "/memfd:"):
			o.file = o.openFile()
		}
	}
	return o.file
}

func (o *object) openFile() *objfile.File {
	u, path := o.u, o.path
	if o.id != (Identity{}) {
		path = strings.TrimSuffix(path, deletedSuffix)
	}
	full := filepath.Join(u.opts.Symfs, filepath.Clean(path))
	if u.findFile != nil {
		full = cmp.Or(u.findFile(path, o.id.BuildID), full)
	}
	st, err := os.Stat(full)
	if err == nil && !st.Mode().IsRegular() {
		return nil
	}
	var f *objfile.File
	if err == nil {
		f, err = objfile.OpenWith(full, objfile.Options{Name: path, Root: u.opts.Symfs, DebugDirs: u.opts.DebugDirs, Debuginfod: true})
	}
	if err != nil {
		o.warnMissing(full, err)
		return nil
	}
	if !o.id.matches(f.BuildID(), st) {
		u.warnf("%s has changed since the recording, so it is not used for names or stacks; "+
			"give --symfs a folder that holds the old one", names.Escape(full))
		_ = f.Close()
		return nil
	}
	return f
}

func (o *object) warnMissing(path string, err error) {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	switch o.u.missing++; {
	case o.u.missing <= maxMissing:
		o.u.warnf("cannot read %s (%s), so names and frames in it may be missing; give --symfs a folder that holds it",
			names.Escape(path), names.Escape(err.Error()))
	case o.u.missing == maxMissing+1:
		o.u.warnf("more of the recorded binaries cannot be read")
	}
}

func (id Identity) matches(buildID string, st fs.FileInfo) bool {
	if id.BuildID != "" {
		return sameBuildID(id.BuildID, buildID)
	}
	return id == Identity{} || id.Size == st.Size() && id.ModTime == st.ModTime().UnixNano()
}

// sameBuildID allows for perf's table, which pads or cuts an id to 20 bytes.
func sameBuildID(recorded, actual string) bool {
	const digits = 40
	fit := func(id string) string { return (id + strings.Repeat("0", digits))[:digits] }
	return actual != "" && fit(recorded) == fit(actual)
}

func (o *object) debugInfo() *debuginfo.Info {
	if o.info == nil {
		o.info = debuginfo.Open(o.file)
	}
	return o.info
}

// describedAt returns the described symbol that holds a file offset, and where in it.
func (o *object) describedAt(offset uint64) (name string, into uint64) {
	if !o.sorted {
		slices.SortStableFunc(o.described, func(a, b Symbol) int { return cmp.Compare(a.Start, b.Start) })
		o.described = slices.CompactFunc(o.described, func(a, b Symbol) bool { return a.Start == b.Start })
		o.sorted = true
	}
	v := offset + o.linkShift
	i, found := slices.BinarySearchFunc(o.described, v, func(s Symbol, v uint64) int { return cmp.Compare(s.Start, v) })
	if !found {
		i--
	}
	if i < 0 || !found && v >= o.described[i].End {
		return "", 0
	}
	return o.described[i].Name, v - o.described[i].Start
}

func (o *object) virt(offset uint64) (addr.Virt, bool) {
	if o == nil || o.open() == nil {
		return 0, false
	}
	return o.file.Virt(addr.Off(offset))
}

func (o *object) close() error {
	f := o.file
	o.file, o.info = nil, nil
	if f == nil {
		return nil
	}
	return f.Close()
}
