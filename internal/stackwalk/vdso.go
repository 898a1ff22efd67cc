package stackwalk

import (
	"os"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/objfile"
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
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil
	}
	for line := range strings.Lines(string(maps)) {
		if !strings.HasSuffix(line, " "+vdsoPath+"\n") {
			continue
		}
		from, to, _ := strings.Cut(strings.Fields(line)[0], "-")
		start, _ := strconv.ParseInt(from, 16, 64)
		end, _ := strconv.ParseInt(to, 16, 64)
		mem, err := os.Open("/proc/self/mem")
		if err != nil {
			return nil
		}
		image := make([]byte, max(end-start, 0))
		n, _ := mem.ReadAt(image, start)
		_ = mem.Close()
		return image[:n]
	}
	return nil
}
