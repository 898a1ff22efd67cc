package testenv

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Perf is the path of a perf.
type Perf string

// NewestPerf returns Debian's newest perf, which "make deps" unpacks. It cannot run Python scripts.
func NewestPerf(t testing.TB) Perf {
	t.Helper()
	path := filepath.Join(Root(), ".cache", "newest-perf", "perf")
	if _, err := os.Stat(path); err != nil {
		Missing(t, "Debian's newest perf is not unpacked; run .ci/newest-perf")
	}
	return Perf(path)
}

// OnBothPerfs runs a test with the system's perf and with the newest.
func OnBothPerfs(t *testing.T, test func(*testing.T, Perf)) {
	t.Run("system", func(t *testing.T) { test(t, Perf(Tool(t, "perf"))) })
	t.Run("newest", func(t *testing.T) { test(t, NewestPerf(t)) })
}

// Output runs perf, which must succeed and have nothing to complain of. stdin may be nil.
func (p Perf) Output(t testing.TB, stdin io.Reader, args ...string) string {
	t.Helper()
	cmd := exec.Command(string(p), args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	// glibc then overwrites what is freed, so that perf's use of it shows.
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(), "DEBUGINFOD_URLS=", "MALLOC_PERTURB_=165")
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}
