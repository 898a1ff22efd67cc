package testenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// building holds a lock for each result, so that parallel tests compile it once.
var building sync.Map

// Build compiles a program and returns its path. The source is a path in the
// project's testdata folder, or an absolute one. The compiler is gcc, g++,
// clang, clang++, rustc or go, and the flags follow the source on its command
// line. The result is named like the source, without the extension; with
// -shared it is libNAME.so.
//
// Results are cached by the contents of the source's folder and the command, so
// a test must copy one before it changes it.
func Build(t testing.TB, compiler, source string, flags ...string) string {
	t.Helper()
	key := sha256.New()
	_, _ = fmt.Fprintf(key, "%q %q %q", compiler, source, flags)
	if !filepath.IsAbs(source) {
		source = Testdata(source)
	}
	if err := hashSources(key, filepath.Dir(source)); err != nil {
		t.Fatal(err)
	}
	name := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source))
	if slices.Contains(flags, "-shared") {
		name = "lib" + name + ".so"
	}
	dir := filepath.Join(CacheDir(t), fmt.Sprintf("%x", key.Sum(nil)[:8]))
	out := filepath.Join(dir, name)
	listFixture(t, out)
	lock, _ := building.LoadOrStore(out, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if _, err := os.Stat(out); err == nil {
		return out
	}

	Tool(t, compiler)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	// Other test processes may be building the same file.
	scratch, err := os.MkdirTemp(dir, "build")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	built := filepath.Join(scratch, name)
	args := slices.Concat([]string{"-o", built, source}, flags)
	if compiler == "go" {
		args = slices.Concat([]string{"build", "-o", built}, flags, []string{source})
	}
	cmd := exec.Command(compiler, args...)
	cmd.Dir = filepath.Dir(source)
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, text)
	}
	if err := os.Link(built, out); err != nil && !os.IsExist(err) {
		t.Fatal(err)
	}
	return out
}

// listFixture adds the test's name and its fixture to the file that GOUPROBE_TEST_FIXTURE_LIST
// names. A guest has no compiler, so .ci/kernels gives it the fixtures of its tests.
func listFixture(t testing.TB, fixture string) {
	t.Helper()
	path := os.Getenv("GOUPROBE_TEST_FIXTURE_LIST")
	if path == "" {
		return
	}
	list, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = fmt.Fprintf(list, "%s\t%s\n", t.Name(), fixture)
		err = errors.Join(err, list.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func hashSources(key io.Writer, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Type()&fs.ModeType != 0 {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, e.Name()))
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(key, "%q %d %s", e.Name(), len(data), data)
	}
	return nil
}
