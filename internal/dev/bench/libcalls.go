package main

import (
	"bytes"
	"os"
	"strconv"
)

// libraryCalls compares whole runs, each with the calls' arguments and results in a file.
func (b *bench) libraryCalls() {
	const calls = 1_000_000
	command := []string{b.build("libcalls", "gcc", "bench/libcalls.c", "-O2", "-fno-builtin"), strconv.Itoa(calls)}
	ours := b.inTurn(5, func() float64 {
		u := b.patched("libcalls.data", []string{"--libcalls"}, command...)
		b.wantCalls("gouprobe", b.callsIn("libcalls.data"), calls)
		return u.seconds
	})[0]
	theirs := b.inTurn(1, func() float64 {
		u := b.output(append([]string{"ltrace", "-o", b.fresh("ltrace.data")}, command...)...)
		listing, err := os.ReadFile(b.path("ltrace.data"))
		b.fail(err)
		b.wantCalls("ltrace", float64(bytes.Count(listing, []byte("\n"))), calls)
		return u.seconds
	})[0]
	b.compare("patch engine: a whole recording of a million library calls, `--libcalls`", " s", ours, "`ltrace -o FILE`", theirs, 0.02)
}
