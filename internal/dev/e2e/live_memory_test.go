package e2e_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// mapping is a line of /proc/PID/maps.
type mapping struct {
	start, end, offset uint64
	permissions, path  string
}

func mappingsOf(t *testing.T, pid int) (all []mapping) {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	check(t, err)
	for line := range strings.Lines(string(text)) {
		var m mapping
		_, err := fmt.Sscanf(line, "%x-%x %s %x", &m.start, &m.end, &m.permissions, &m.offset)
		check(t, err)
		m.path = strings.Join(strings.Fields(line)[5:], " ")
		all = append(all, m)
	}
	return all
}

func (m mapping) executable() bool { return strings.Contains(m.permissions, "x") }

// isRecorders reports whether a recorder has made the mapping. No program in these tests generates code.
func (m mapping) isRecorders() bool {
	return strings.Contains(m.path, "/memfd:gouprobe") || m.executable() && (m.path == "" || strings.HasPrefix(m.path, "[anon"))
}

func (m mapping) read(t *testing.T, pid int) []byte {
	t.Helper()
	return readAt(t, fmt.Sprintf("/proc/%d/mem", pid), int64(m.start), int64(m.end-m.start))
}

// programCode returns the mapping of a process's own code, as opposed to its libraries'.
func programCode(t *testing.T, pid int) mapping {
	t.Helper()
	path, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	check(t, err)
	all := mappingsOf(t, pid)
	i := slices.IndexFunc(all, func(m mapping) bool { return m.executable() && m.path == path })
	if i < 0 {
		t.Fatalf("process %d has no code of %s: %x", pid, path, all)
	}
	return all[i]
}

// changesIn lists a recorder's mappings in a process, and each mapping of code that differs from its file.
func changesIn(t *testing.T, pid int) (changes []string) {
	t.Helper()
	for _, m := range mappingsOf(t, pid) {
		if m.isRecorders() {
			changes = append(changes, fmt.Sprintf("a mapping at %#x: %s %s", m.start, m.permissions, m.path))
		} else if m.executable() && filepath.IsAbs(m.path) {
			file := readAt(t, m.path, int64(m.offset), min(int64(m.end-m.start), sizeOf(t, m.path)-int64(m.offset)))
			if memory, i := m.read(t, pid), 0; !bytes.HasPrefix(memory, file) {
				for memory[i] == file[i] {
					i++
				}
				changes = append(changes, fmt.Sprintf("the code of %s, first at offset %#x", m.path, m.offset+uint64(i)))
			}
		}
	}
	return changes
}

// expectRestored checks that no recorder has left anything in a process.
func expectRestored(t *testing.T, pid int) {
	t.Helper()
	if changes := changesIn(t, pid); len(changes) > 0 {
		t.Fatalf("process %d is left with:\n%s", pid, strings.Join(changes, "\n"))
	}
}

func hasTracer(statusPath string) bool {
	status, err := os.ReadFile(statusPath)
	return err == nil && !bytes.Contains(status, []byte("TracerPid:\t0\n"))
}

// underPtrace reports whether any thread of a process has a tracer.
func underPtrace(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	return slices.ContainsFunc(threads, hasTracer)
}
