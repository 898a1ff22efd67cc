package record

import "github.com/gouprobe/gouprobe/internal/recordextra"

func init() {
	recordextra.HintsOf = func(stats any) recordextra.Hints { return stats.(Stats).hints }
	recordextra.ListPatches = func(options any) { options.(*Options).listPatches = true }
}
