package stackwalk

import (
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

const vdsoPath = "[vdso]"

// openVDSO returns this process's vDSO, if it is the recorded one.
func (o *object) openVDSO() *objfile.File {
	f, err := objfile.Parse(ownVDSO(), objfile.Options{Name: vdsoPath})
	if err != nil {
		return nil
	}
	if o.id.BuildID != "" && sameBuildID(o.id.BuildID, f.BuildID()) || o.id.BuildID == "" && o.u.sameKernel() {
		return f
	}
	_ = f.Close()
	return nil
}

func ownVDSO() []byte {
	code, _ := procfs.Code(os.Getpid())
	i := slices.IndexFunc(code, func(m procfs.Mapping) bool { return m.Path == vdsoPath })
	if i < 0 {
		return nil
	}
	mem, err := os.Open("/proc/self/mem")
	if err != nil {
		return nil
	}
	defer func() { _ = mem.Close() }()
	image := make([]byte, code[i].End-code[i].Start)
	n, _ := mem.ReadAt(image, int64(code[i].Start))
	return image[:n]
}
