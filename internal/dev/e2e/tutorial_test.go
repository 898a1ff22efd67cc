package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// tutorialVaries matches what differs between runs and compilers: a sample's process,
// CPU and time, addresses, offsets and durations.
var tutorialVaries = regexp.MustCompile(` +\d+ \[\d+\] +[\d.]+:|\b[0-9a-f]{12}\b|0x[0-9a-f]+|dur=\S+`)

// tutorialPattern returns what an output must match to be as printed.
func tutorialPattern(printed string) *regexp.Regexp {
	var pattern strings.Builder
	for line := range strings.Lines(tutorialVaries.ReplaceAllString(printed, "#")) {
		if strings.TrimSpace(line) == "…" {
			pattern.WriteString(`(?:.*\n)*?`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".+"))
		}
	}
	return regexp.MustCompile("^" + pattern.String() + `\n?$`)
}

func TestTutorial(t *testing.T) {
	t.Parallel()
	testenv.Kernel(t)
	testenv.Tool(t, "gcc")
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "tutorial.md"))
	check(t, err)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)

	const separator = "\n-- status "
	script := "exec 2>&1; sudo() { \"$@\"; }; gouprobe() { \"$GOUPROBE\" \"$@\"; }\n"
	var commands, outputs []string
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "c" {
			check(t, os.WriteFile(filepath.Join(dir, "test.c"), []byte(block[2]), 0o644))
			continue
		}
		for line := range strings.Lines(block[2]) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				commands, outputs = append(commands, command), append(outputs, "")
				script += fmt.Sprintf("%sprintf '%s%%d' $(($? != 0))\n", command, separator)
			} else {
				outputs[len(outputs)-1] += line
			}
		}
	}
	if len(commands) == 0 {
		t.Fatal("the page has no commands")
	}

	shell := startJob(t, []string{testenv.Tool(t, "bash"), "-c", script}, func(c *exec.Cmd) {
		c.Dir, c.Env = dir, append(os.Environ(), "GOUPROBE="+gouprobePath)
	})
	t.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
		tryGouprobe(t, "probe", "-x", filepath.Join(dir, "test"), "--del", "probe_test:*")
	})
	rest := strings.ReplaceAll(shell.finish().Stdout, dir, "/srv/demo")
	for i, command := range commands {
		got, after, ran := strings.Cut(rest, separator)
		if !ran {
			t.Fatalf("the shell ended in %s%s", command, got)
		}
		// The one command that is meant to fail prints an error.
		failed, meant := after[0] == '1', strings.HasPrefix(outputs[i], "gouprobe: ")
		if rest = after[1:]; failed != meant || !tutorialPattern(outputs[i]).MatchString(tutorialVaries.ReplaceAllString(got, "#")) {
			t.Errorf("$ %s(failed: %v)\n%s\nthe page has:\n%s", command, failed, got, outputs[i])
		}
	}
}
