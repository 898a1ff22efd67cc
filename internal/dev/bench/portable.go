package main

import (
	"fmt"
	"slices"
	"strconv"
)

// archives measures what an archive adds to a recording with many stacks, and what it takes to make one of a long recording.
func (b *bench) archives() {
	archive := func(file string) usage {
		return b.exec(false, b.view("export", file, "--format", "archive", "-o", b.fresh("archive.data"))...)
	}
	b.patched("stacks.data", []string{"--call-graph", "dwarf"}, b.build("sql-lines", "gcc", "real/sql.c", "-g", "-O2", "-l:libsqlite3.a", "-lm"), "100", "time")
	archive("stacks.data")
	added := (b.size("archive.data") - b.size("stacks.data")) / 1e6
	b.row("size that an archive adds: SQLite, every function, with stacks", number(added)+" MB", "", "", "", "at most 5 MB", added <= 5)

	const calls = 20_000_000
	b.patched("long.data", nil, b.tiny(), strconv.Itoa(calls))
	u := archive("long.data")
	b.row("`export --format archive`, 20 million calls", fmt.Sprintf("%s s; %.0f MB resident", number(u.seconds), u.megabytes), "", "", "",
		"under 300 MB", u.megabytes < 300)
}

// merging reads a fleet's recordings. Each takes as long as it does alone, and gives its memory back.
func (b *bench) merging() {
	var files []string
	for i := range 100 {
		name := fmt.Sprintf("host%d.data", i)
		b.patched(name, nil, b.tiny(), "100000")
		files = append(files, b.path(name))
	}
	for _, view := range [][]string{{"report"}, {"pprof", "-o", "/dev/null"}} {
		of := func(n int) []string { return b.view(view[0], "host0.data", slices.Concat(view[1:], files[1:n])...) }
		r := b.read(3, of(100), of(10))
		work := fmt.Sprintf("`%s`, 100 recordings, ", view[0])
		b.compare(work+"time", " s", r[0].seconds, "itself, 10 of them", r[1].seconds, 11)
		b.compare(work+"memory", " MB", r[0].megabytes, "itself, 10 of them", r[1].megabytes, 1.5)
	}
}
