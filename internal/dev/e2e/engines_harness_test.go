package e2e_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// patching holds the names of the tests that record with the patch engine.
var patching sync.Map

// usePatches makes a test and its subtests record with the patch engine, as a
// user without privileges. They use no kernel probes, so the test runs in parallel.
func usePatches(t *testing.T) {
	patching.Store(t.Name(), true)
	overlap(t)
}

// overlap lets a test run beside others. A guest's CPUs share one thread of the emulator, so there it would only slow them.
func overlap(t *testing.T) {
	if !testenv.InGuest() {
		t.Parallel()
	}
}

// patched reports whether the test records with the patch engine.
func patched(t testing.TB) bool {
	for name := t.Name(); name != "."; name = path.Dir(name) {
		if _, ok := patching.Load(name); ok {
			return true
		}
	}
	return false
}

// onBothEngines runs a test once for each engine. The one with uprobes mostly waits, so the two overlap.
func onBothEngines(t *testing.T, test func(t *testing.T)) {
	t.Run("uprobe", func(t *testing.T) {
		testenv.Kernel(t)
		overlap(t)
		test(t)
	})
	t.Run("patch", func(t *testing.T) {
		usePatches(t)
		test(t)
	})
}

// leftToStress reports whether a case of a large matrix runs only in "make test-stress". Each recording with
// uprobes waits for the kernel for half a second, one at a time, so they get every third case otherwise.
func leftToStress(t testing.TB, number int) bool {
	return number%3 != 0 && !patched(t) && !stressed()
}

// stressed reports whether the tests are to run in full, as in "make test-stress".
func stressed() bool { return os.Getenv("GOUPROBE_TEST_STRESS") != "" }

// engineFlag returns the flag of "gouprobe record" for the test's engine.
func engineFlag(t testing.TB) string {
	if patched(t) {
		return "--engine=patch"
	}
	return "--engine=uprobe"
}

// asRecorder runs a command as the user who records in this test.
func asRecorder(t testing.TB) func(*exec.Cmd) {
	if patched(t) {
		return withoutPrivileges(t)
	}
	return func(*exec.Cmd) {}
}

// withoutPrivileges runs a command as nobody if the test is root's.
func withoutPrivileges(t testing.TB) func(*exec.Cmd) {
	switch {
	case os.Geteuid() != 0:
		return func(*exec.Cmd) {}
	case reachable(gouprobePath) && reachable(testenv.CacheDir(t)):
		return asNobody()
	}
	// The checkout is in a private folder. This capability is of no other use to either engine.
	return asNobody(unix.CAP_DAC_READ_SEARCH)
}

// reachable reports whether every user may follow a path.
func reachable(name string) bool {
	st, err := os.Stat(name)
	return err == nil && st.Mode()&0o001 != 0 && (name == filepath.Dir(name) || reachable(filepath.Dir(name)))
}

// openDir returns a new folder in which every user can write. It also lets them read the test's other folders.
func openDir(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.Chmod(dir, 0o777))
	check(t, os.Chmod(filepath.Dir(dir), 0o755))
	return dir
}

// lacksRoom reports whether the patch engine has warned that it found no room for a jump in a function.
func (r recording) lacksRoom(function string) bool {
	return regexp.MustCompile(`(?m)[ :]` + regexp.QuoteMeta(function) + `: there is no room for a jump`).MatchString(r.Stderr)
}

// withRoom adds the compiler's flag that pads each function, where the test's engine needs room for a jump.
func withRoom(t testing.TB, flags ...string) []string {
	if patched(t) && slices.Contains(flags, "-O1") { // higher levels pad anyway, and -O0 makes no tiny functions
		return append(flags, "-falign-functions=16")
	}
	return flags
}

// uretprobeOrInsn returns the value of --returns that asks for uretprobes, where the engine has them.
func uretprobeOrInsn(t testing.TB) string {
	if patched(t) {
		return "insn"
	}
	return "uretprobe"
}

// repeats returns how often a stress test repeats: in full only in a guest, and where that is asked for.
func repeats(quick, full int) int {
	if testenv.InGuest() && stressed() {
		return full
	}
	return quick
}

const nobody = 65534

func asNobody(capabilities ...uintptr) func(*exec.Cmd) {
	return func(c *exec.Cmd) {
		c.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		c.SysProcAttr.AmbientCaps = capabilities
	}
}
