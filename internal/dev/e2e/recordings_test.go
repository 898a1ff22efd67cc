package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// Every later release must read these recordings as the one that made them did,
// without their binaries. It may add fields. Never record them anew: add others.
func TestKeptRecordingsStillRead(t *testing.T) {
	paths, _ := filepath.Glob(testenv.Testdata("recordings/v*/*.data"))
	if len(paths) == 0 {
		t.Fatal("no recordings")
	}
	for _, path := range paths {
		kept, err := os.ReadFile(strings.TrimSuffix(path, ".data") + ".jsonl")
		check(t, err)
		got := gouprobe(t, "script", "--json", "--symfs", t.TempDir(), "-i", path)
		if err := includes(jsonLines[any](t, got), jsonLines[any](t, string(kept))); err != nil {
			t.Errorf("%s: event%v", path, err)
		}
	}
}

// includes returns where got differs from want, other than by further members of objects.
func includes(got, want any) error {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for name, value := range want {
			if _, ok := object[name]; !ok {
				return fmt.Errorf(".%s is missing", name)
			} else if err := includes(object[name], value); err != nil {
				return fmt.Errorf(".%s%w", name, err)
			}
		}
	case []any:
		list, _ := got.([]any)
		if len(list) != len(want) {
			return fmt.Errorf(" has %d items, not %d", len(list), len(want))
		}
		for i := range want {
			if err := includes(list[i], want[i]); err != nil {
				return fmt.Errorf("[%d]%w", i, err)
			}
		}
	default:
		if got != want {
			return fmt.Errorf(" is %v, not %v", got, want)
		}
	}
	return nil
}
