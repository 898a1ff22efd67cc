package stackwalk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// elfFile is an excerpt.Binary that is at hand.
type elfFile struct {
	*objfile.File
	info *debuginfo.Info // opened on first use
}

func (f *elfFile) Rule(pc addr.Virt) *cfi.Rule {
	rule, _ := f.CFI().Rule(pc)
	return rule
}

func (f *elfFile) StartsFDE(v addr.Virt) bool {
	fde, ok := f.CFI().FDE(v)
	return ok && fde.Start == v
}

func (f *elfFile) Frames(pc addr.Virt) []debuginfo.Frame {
	if f.info == nil {
		f.info = debuginfo.Open(f.File)
	}
	return f.info.Frames(pc)
}

// The reasons for not using a file, besides those of the system.
var (
	errChanged     = errors.New("it has changed since the recording")
	errNotRegular  = errors.New("it is not a regular file")
	errOtherKernel = errors.New("this machine runs another kernel")
)

// hasFile reports whether the object is a binary, unlike the memory of generated code.
func (o *object) hasFile() bool {
	return o.path == vdsoPath || filepath.IsAbs(o.path) && !strings.HasPrefix(o.path, "//") && !strings.HasPrefix(o.path, "/memfd:")
}

// openFile opens the recorded file on this machine. It also returns where it has looked.
func (o *object) openFile() (f *objfile.File, full string, err error) {
	u, path := o.u, o.path
	if path == vdsoPath {
		if f = o.openVDSO(); f == nil {
			err = errOtherKernel
		}
		return f, path, err
	}
	if o.id != (Identity{}) {
		path = strings.TrimSuffix(path, deletedSuffix)
	}
	full = filepath.Join(u.opts.Symfs, filepath.Clean(path))
	if u.findFile != nil {
		full = cmp.Or(u.findFile(path, o.id.BuildID), full)
	}
	st, err := os.Stat(full)
	if err == nil && !st.Mode().IsRegular() {
		err = errNotRegular
	}
	if err == nil {
		f, err = objfile.OpenWith(full, objfile.Options{Name: path, Root: u.opts.Symfs, DebugDirs: u.opts.DebugDirs, Debuginfod: true})
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err == nil && !o.id.matches(f.BuildID(), st) {
		_ = f.Close()
		f, err = nil, errChanged
	}
	return f, full, err
}

func (id Identity) matches(buildID string, st fs.FileInfo) bool {
	if id.BuildID != "" {
		return sameBuildID(id.BuildID, buildID)
	}
	return id == Identity{} || id.Size == st.Size() && id.ModTime == st.ModTime().UnixNano()
}

// sameBuildID allows for perf's table, which pads or cuts an id to 20 bytes.
func sameBuildID(recorded, actual string) bool {
	return actual != "" && fitBuildID(recorded) == fitBuildID(actual)
}

func fitBuildID(id string) string {
	const digits = 40
	return (id + strings.Repeat("0", digits))[:digits]
}
