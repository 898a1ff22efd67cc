package main

import (
	"fmt"
	"strconv"
)

// reading is the time and the memory of a program that reads a recording.
type reading struct{ seconds, megabytes series }

// read runs the programs in turn, with their output thrown away.
func (b *bench) read(rounds int, programs ...[]string) []reading {
	all := make([]reading, len(programs))
	for range min(rounds, b.rounds) {
		for i, argv := range programs {
			u := b.exec(false, argv...)
			all[i].seconds, all[i].megabytes = append(all[i].seconds, u.seconds), append(all[i].megabytes, u.megabytes)
		}
	}
	return all
}

func (b *bench) view(name, file string, flags ...string) []string {
	return append([]string{b.gouprobe, name, "-i", b.path(file)}, flags...)
}

func (b *bench) views() {
	// With a chain at each call, both tools print the same stacks, and perf has none to unwind.
	b.record("views.data", []string{"-f", "leaf", "--call-graph", "fp"}, b.pushLoop(), "1000000")
	file := b.path("views.data")
	r := b.read(5, b.view("script", "views.data"), []string{"perf", "script", "-i", file},
		b.view("report", "views.data"), b.view("pprof", "views.data", "-o", "/dev/null"), []string{"perf", "report", "--stdio", "-i", file})
	b.compare("`script` with stacks, a million calls", " s", r[0].seconds, "`perf script`", r[1].seconds, 0.25)
	for i, name := range []string{"`report`", "`pprof`"} {
		b.compare(name+", time", " s", r[2+i].seconds, "`perf report --stdio`", r[4].seconds, 0.1)
		b.compare(name+", memory", " MB", r[2+i].megabytes, "`perf report --stdio`", r[4].megabytes, 0.1)
	}
}

func (b *bench) unwinding() {
	program := b.framelessLoop()
	b.probe(program, "leaf")
	b.perf("dwarf.data", []string{"--call-graph", "dwarf"}, program, "20000")
	r := b.read(shortRounds, b.view("script", "dwarf.data", "--no-inline"), []string{"perf", "script", "--no-inline", "-i", b.path("dwarf.data")})
	b.compare("unwinding a DWARF recording of perf's, `--no-inline`", " s", r[0].seconds, "`perf script --no-inline`", r[1].seconds, 0.25)
}

func (b *bench) scaling() {
	const calls = 300_000
	program := b.framelessLoop()
	b.record("small.data", leaf, program, strconv.Itoa(calls))
	b.record("large.data", leaf, program, strconv.Itoa(10*calls))
	for _, name := range []string{"script", "report"} {
		r := b.read(5, b.view(name, "large.data"), b.view(name, "small.data"))
		work := fmt.Sprintf("`%s`, 3 million calls, ", name)
		b.compare(work+"time", " s", r[0].seconds, "itself, a tenth of them", r[1].seconds, 11)
		b.compare(work+"memory", " MB", r[0].megabytes, "itself, a tenth of them", r[1].megabytes, 1.5)
	}
}
