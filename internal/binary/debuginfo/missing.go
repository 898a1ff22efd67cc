package debuginfo

import (
	"path/filepath"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// MissingSplitFile returns the path of the .dwo file that should describe pc, if that was not found
// or is from another build. Otherwise it returns "".
func (in *Info) MissingSplitFile(pc addr.Virt) string {
	u := in.unitAt(pc)
	if u == nil {
		return ""
	}
	name, compDir := u.raw.SplitName()
	switch {
	case name == "" || u.raw.Full() != u.raw:
		return ""
	case filepath.IsAbs(name):
		return name
	}
	return filepath.Join(compDir, name)
}
