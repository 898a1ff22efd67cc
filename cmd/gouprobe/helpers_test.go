package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// gouprobe runs a command line in this process. It is split at spaces before the pairs of replacements apply.
func gouprobe(line string, replacements ...string) (stdout, stderr string, status int) {
	var out, complaint strings.Builder
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.NewReplacer(replacements...).Replace(args[i])
	}
	status = run(newRootCommand(), args, &out, &complaint)
	return out.String(), complaint.String(), status
}

// keptRecordings changes to testdata/recordings, and returns those in its v* folders. None is a copy of another.
func keptRecordings(t *testing.T) []string {
	t.Chdir(testenv.Testdata("recordings"))
	paths, _ := filepath.Glob("v*/*.data")
	if len(paths) < 10 {
		t.Fatalf("the recordings are %q", paths)
	}
	return paths
}

func outputOf(t *testing.T, line string) string {
	t.Helper()
	out, complaint, status := gouprobe(line)
	if status != 0 {
		t.Fatalf("%s: %s", line, complaint)
	}
	return out
}

func jsonOf[T any](t *testing.T, line string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(outputOf(t, line)), &v); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return v
}
