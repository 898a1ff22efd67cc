package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These helpers serve tests of any subject. They know nothing of gouprobe.

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// mentions checks that a text has each of the parts.
func mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// expectMatches checks that a text has a match for each pattern. In those, ^ and $ match at each line.
func expectMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no match for %s in\n%.3000s", pattern, text)
		}
	}
}

func parseJSON[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

// firstGroups returns the first group of each match of a pattern.
func firstGroups(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

// figures returns the numbers that the first group of a pattern finds, of which there must be one at least.
func figures(t *testing.T, text, pattern string) (numbers []int) {
	t.Helper()
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(strings.ReplaceAll(text, ",", ""), -1) {
		numbers = append(numbers, parseJSON[int](t, m[1]))
	}
	if numbers == nil {
		t.Fatalf("no %q in:\n%s", pattern, text)
	}
	return numbers
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience / 4); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// copyOf copies a file into a new folder that every user can enter.
func copyOf(t testing.TB, path, name string) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "gouprobe-test")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	check(t, os.Chmod(dir, 0o777))
	data, err := os.ReadFile(path)
	check(t, err)
	// A fork while the file is open for writing would make its exec fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(t, os.WriteFile(filepath.Join(dir, name), data, 0o755))
	return filepath.Join(dir, name)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func readAt(t *testing.T, path string, offset, size int64) []byte {
	t.Helper()
	f, err := os.Open(path)
	check(t, err)
	defer func() { _ = f.Close() }()
	data := make([]byte, size)
	_, err = f.ReadAt(data, offset)
	check(t, err)
	return data
}

func sizeOf(t *testing.T, path string) int64 {
	t.Helper()
	st, err := os.Stat(path)
	check(t, err)
	return st.Size()
}

// stateOf returns a process's state letter, or "" if it is gone.
func stateOf(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	return rest[:min(len(rest), 1)]
}

func kernelIsAtLeast(t *testing.T, major, minor int) bool {
	t.Helper()
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	check(t, err)
	have := make([]int, 2)
	_, err = fmt.Sscanf(string(release), "%d.%d", &have[0], &have[1])
	check(t, err)
	return slices.Compare(have, []int{major, minor}) >= 0
}

func oneTo(last int) (numbers []int) {
	for n := range last {
		numbers = append(numbers, n+1)
	}
	return numbers
}
