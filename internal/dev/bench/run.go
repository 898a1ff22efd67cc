package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// usage is what a program took and printed.
type usage struct {
	seconds, megabytes float64
	stdout, stderr     string
}

func (b *bench) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// exec runs a program. Its output goes to /dev/null unless it is to be kept.
func (b *bench) exec(keep bool, argv ...string) (u usage) {
	if b.err != nil {
		return u
	}
	// A child of this process would count this process's memory as its own.
	peak := b.path("peak")
	cmd := exec.Command("/usr/bin/time", append([]string{"-f", "%M", "-o", peak}, argv...)...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Stderr = b.work, &stderr
	if keep {
		cmd.Stdout = &stdout
	}
	began := time.Now()
	if err := cmd.Run(); err != nil {
		b.fail(fmt.Errorf("%.200s: %w\n%s", strings.Join(argv, " "), err, stderr.String()))
		return u
	}
	u = usage{seconds: time.Since(began).Seconds(), stdout: stdout.String(), stderr: stderr.String()}
	text, _ := os.ReadFile(peak)
	u.megabytes = b.figure(string(text), `(\d+)`) / 1024
	return u
}

func (b *bench) output(argv ...string) usage { return b.exec(true, argv...) }

// figure returns the number that a pattern's group finds.
func (b *bench) figure(text, pattern string) float64 {
	m := regexp.MustCompile(pattern).FindStringSubmatch(strings.ReplaceAll(text, ",", ""))
	if m == nil {
		b.fail(fmt.Errorf("no %q in %q", pattern, text))
		return 0
	}
	n, _ := strconv.ParseFloat(m[1], 64)
	return n
}

// elapsed returns the ns that a program says its work took.
func (b *bench) elapsed(u usage) float64 { return b.figure(u.stdout, `elapsed (\d+)`) }

func (b *bench) lost(u usage) float64 { return b.figure(u.stderr, `(\d+) lost\)`) }

// build compiles a source in testdata.
func (b *bench) build(name, compiler, source string, flags ...string) string {
	b.output(append([]string{compiler, "-o", b.path(name), filepath.Join(b.testdata, source)}, flags...)...)
	return b.path(name)
}

// fresh returns a path for a recording, without an old one that would have to be moved.
func (b *bench) fresh(name string) string {
	_ = os.Remove(b.path(name))
	syscall.Sync() // so that no side pays for the other's writes
	return b.path(name)
}

// record runs gouprobe, which must lose nothing: a lost sample costs less than a written one.
func (b *bench) record(file string, flags []string, command ...string) usage {
	u := b.output(slices.Concat([]string{b.gouprobe, "record", "-o", b.fresh(file)}, flags, []string{"--"}, command)...)
	if lost := b.lost(u); lost > 0 {
		b.fail(fmt.Errorf("gouprobe record %.200q lost %.0f samples", flags, lost))
	}
	return u
}

// perf runs perf record on the peer's probes, with rings of gouprobe's usual size.
func (b *bench) perf(file string, flags []string, command ...string) usage {
	return b.output(slices.Concat(
		[]string{"perf", "record", "-m", "32M", "--no-buildid-cache", "--no-bpf-event", "-o", b.fresh(file), "-e", b.peer.group + ":*"},
		flags, []string{"--"}, command)...)
}
