package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

const uftracePeer = "`uftrace record -P . --no-libcall`"

// patched runs the patch engine, which must lose nothing.
func (b *bench) patched(file string, flags []string, command ...string) usage {
	return b.record(file, append([]string{"--engine", "patch"}, flags...), command...)
}

// uftrace patches every function that it can, and must lose nothing either. Its recording is a folder.
func (b *bench) uftrace(folder string, _ []string, command ...string) usage {
	_ = os.RemoveAll(b.path(folder))
	u := b.output(slices.Concat([]string{"uftrace", "record", "-P", ".", "--no-libcall", "-d", b.fresh(folder)}, command)...)
	if strings.Contains(u.stderr, "LOST") {
		b.fail(fmt.Errorf("uftrace lost records: %s", u.stderr))
	}
	return u
}

// size returns the bytes in the files of the work folder that match a pattern.
func (b *bench) size(pattern string) (bytes float64) {
	paths, _ := filepath.Glob(b.path(pattern))
	for _, path := range paths {
		info, err := os.Stat(path)
		if b.fail(err); err == nil {
			bytes += float64(info.Size())
		}
	}
	return bytes
}

// uftraceCalls counts the calls in a recording of uftrace's, which has 16 bytes for each entry and exit.
func (b *bench) uftraceCalls(folder string) float64 { return b.size(folder+"/[0-9]*.dat") / 32 }

// callsIn counts the calls in a recording of gouprobe's. The recorder's summary would not do, since it counts helper sites too.
func (b *bench) callsIn(file string) float64 { return b.info(file).Calls }

type recordingInfo struct {
	Calls    float64 `json:"calls"`
	Duration float64 `json:"duration_ns"`
}

func (b *bench) info(file string) (info recordingInfo) {
	if text := b.output(b.view("info", file, "--json")...).stdout; b.err == nil {
		b.fail(json.Unmarshal([]byte(text), &info))
	}
	return info
}

func (b *bench) wantCalls(tracer string, got, want float64) {
	if got < want {
		b.fail(fmt.Errorf("%s traced %.0f of %.0f calls", tracer, got, want))
	}
}

func (b *bench) tiny() string { return b.build("tiny", "gcc", "bench/tiny.c", "-g", "-O2") }

func (b *bench) patchCost() {
	const calls = 4_000_000
	command := []string{b.tiny(), strconv.Itoa(calls)}
	bare := b.inTurn(5, func() float64 { return b.elapsed(b.output(command...)) })[0].median()
	added := func(u usage) float64 { return (b.elapsed(u) - bare) / calls }
	ours := func(file string, flags ...string) func() float64 {
		return func() float64 {
			u := b.patched(file, flags, command...)
			b.wantCalls("gouprobe", b.callsIn(file), calls)
			return added(u)
		}
	}
	theirs := func() float64 {
		u := b.uftrace("uftrace.data", nil, command...)
		b.wantCalls("uftrace", b.uftraceCalls("uftrace.data"), calls)
		return added(u)
	}
	floor := func() float64 { return added(b.output(command[0], command[1], "floor")) }
	s := b.inTurn(9, theirs, ours("none.data", "--args", "none"), ours("args.data"), floor)
	b.compare("patch engine: a tiny function's call and return, `--args none`", " ns", s[1], uftracePeer, s[0], 0.2)
	b.compare("the same, with four integer arguments and the result", " ns", s[2], "the same, without values", s[0], 0.3)
	b.compare("the floor: two `rdtsc` and no tracer", " ns", s[3], "the same", s[0], 0)
	untraced := b.inTurn(3, ours("alone.data", "--args", "none", "-f", "tiny"))[0]
	b.compare("`--args none`, from a caller that is not traced, whose stack is copied", " ns", untraced, "the same", s[0], 0)

	size, peerSize := b.size("none.data")/calls, b.size("uftrace.data/*")/calls
	b.row("a call in the file, `--args none`", number(size)+" bytes", "the same", number(peerSize)+" bytes",
		number(size/peerSize), "≤ 10 bytes", size <= 10)
}

func (b *bench) sqlite() string {
	return b.build("sql", "gcc", "real/sql.c", "-O2", "-l:libsqlite3.a", "-lm")
}

func (b *bench) patchedSQLite() {
	command := []string{b.sqlite(), "20000", "time"}
	bare := b.inTurn(5, func() float64 { return b.elapsed(b.output(command...)) })[0].median()
	added := func(u usage) float64 { return (b.elapsed(u) - bare) / 1e6 }
	s := b.inTurn(7,
		func() float64 { return added(b.patched("real.data", nil, command...)) },
		func() float64 { return added(b.uftrace("uftrace.data", nil, command...)) })
	b.compare(fmt.Sprintf("patch engine: time added to SQLite, every function (%.1f million calls)", b.callsIn("real.data")/1e6), " ms", s[0],
		fmt.Sprintf("%s (%.1f million calls)", uftracePeer, b.uftraceCalls("uftrace.data")/1e6), s[1], 0.3)
}

func (b *bench) patchMemory() {
	const calls = 100_000_000
	const ring = 4 // MB, for the only thread
	u := b.patched("long.data", []string{"--args", "none"}, b.tiny(), strconv.Itoa(calls))
	b.wantCalls("gouprobe", b.callsIn("long.data"), calls)
	b.row("patch engine: 100 million calls", fmt.Sprintf("0 lost; %.0f MB resident", u.megabytes), "", "", "",
		fmt.Sprintf("under 100 MB plus the ring of %d MB", ring), u.megabytes < 100+ring)
}

func (b *bench) patchedShare() {
	for _, object := range []struct {
		name, path string
		percent    int
	}{
		{"SQLite", b.sqlite(), 99},
		{"libc", libraries + "libc.so.6", 99},
		{"libstdc++", libraries + "libstdc++.so.6", 99},
		{"python3", "/usr/bin/python3", 97},
	} {
		b.withObject(object.path, func(f *objfile.File) {
			funcs, whole := window.Census(f)
			b.row("functions with their entry and all exits patched, "+object.name,
				fmt.Sprintf("%.2f%% (%d of %d)", 100*float64(whole)/float64(funcs), whole, funcs), "", "", "",
				fmt.Sprintf("≥ %d%%", object.percent), funcs > 0 && 100*whole >= object.percent*funcs)
		})
	}
}

func (b *bench) patchedNode() {
	command := []string{b.node(), "-e", "0"}
	var traced float64
	whole := func(flags ...string) func() float64 {
		return func() float64 {
			u := b.record("node.data", append(flags, "-f", "*"), command...)
			traced = b.figure(u.stderr, `from (\d+) functions`)
			return u.seconds
		}
	}
	ours := b.inTurn(3, whole("--engine", "patch"))[0]
	work := fmt.Sprintf("patch engine: a whole recording of `node -e 0`, %.0f functions, %.1f million calls", traced, b.callsIn("node.data")/1e6)
	if !b.links {
		b.row(work, ours.text(" s"), "", "", "", "", true)
		return
	}
	theirs := b.inTurn(1, whole("--engine", "uprobe", "--attach", "bpf"))[0]
	b.compare(work, " s", ours, fmt.Sprintf("the uprobe engine with `--attach bpf`, %.0f functions", traced), theirs, 1)
}
