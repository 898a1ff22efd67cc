// Package testenv gives tests their fixtures, their judges and the kernel.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Root returns the project's top folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "../../../..")
}

// Testdata returns the path of a file in the project's testdata folder.
func Testdata(name string) string { return filepath.Join(Root(), "testdata", name) }

// Shared returns the path of a public test file, which is kept beside the
// project and not in it. It skips the test where that folder is absent.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("no public test files: %v", err)
	}
	return path
}

// CacheDir returns the folder of compiled fixtures. Every user can read it.
func CacheDir(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("GOUPROBE_TEST_CACHE")
	if dir == "" {
		dir = filepath.Join(Root(), ".cache", "fixtures")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Missing skips the test for want of something, or fails it in CI, which must have everything.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must not skip: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Tool returns the path of a program that the test needs.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not installed", name)
	}
	return path
}

// Kernel must be called by each test that attaches probes.
func Kernel(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "attaching probes needs root")
	}
}

// InGuest reports whether this is the throw-away machine that .ci/kernels boots.
// It goes by the kernel's command line, which no stray variable can set.
func InGuest() bool {
	line, _ := os.ReadFile("/proc/cmdline")
	return slices.Contains(strings.Fields(string(line)), "gouprobe_guest")
}

// Guest must be called by each test that could crash or hang the kernel: those
// of BPF links, of killed recorders and of the kernel's known faults. Anywhere but
// in a guest it skips the test, which must have built its fixtures by then.
func Guest(t testing.TB) {
	t.Helper()
	if !strings.HasPrefix(t.Name(), "TestGuest") {
		t.Fatal("no guest would run this test: its name must begin with TestGuest")
	}
	if !InGuest() {
		t.Skip(`it could harm the kernel, so only "make test-kernels" runs it`)
	}
}

// Output runs a program that must succeed and returns its standard output.
func Output(t testing.TB, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(Tool(t, name), args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, stderr.String())
	}
	return string(out)
}
