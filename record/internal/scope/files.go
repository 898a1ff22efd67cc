package scope

import (
	"fmt"
	"os"
	"sync"
)

// files holds the mapped files that are not at the paths by which their processes know them, as in a
// container or after an upgrade. Stacks are walked only once, so a later --symfs would not help.
type files struct {
	mu   sync.Mutex
	open map[fileName]*os.File
}

type fileName struct{ path, buildID string }

// Found says that the file which processes know by path is at actual for now. Any goroutine may call it.
func (s *Scope) Found(path, buildID, actual string) {
	f := &s.files
	f.mu.Lock()
	defer f.mu.Unlock()
	name := fileName{path, buildID}
	if path == actual || f.open[name] != nil {
		return
	}
	if file, err := os.Open(actual); err == nil {
		if f.open == nil {
			f.open = map[fileName]*os.File{}
		}
		f.open[name] = file
	}
}

func (f *files) find(path, buildID string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if file := f.open[fileName{path, buildID}]; file != nil {
		return fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	}
	return ""
}

func (f *files) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, file := range f.open {
		_ = file.Close()
	}
	clear(f.open)
}
