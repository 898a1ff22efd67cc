package main

// filterCost measures a program that makes calls faster than the recorder can judge them, and so waits for it.
func (b *bench) filterCost() {
	command := []string{b.sqlite(), "20000", "time"}
	bare := b.inTurn(5, func() float64 { return b.elapsed(b.output(command...)) })[0].median()
	b.patched("whole.data", nil, command...)
	calls := b.callsIn("whole.data")
	added := func(file string, flags ...string) func() float64 {
		return func() float64 { return (b.elapsed(b.patched(file, flags, command...)) - bare) / calls }
	}
	s := b.inTurn(3, added("whole.data"), added("few.data", "--min-duration", "1ms"), added("all.data", "--depth", "1000"))
	b.compare("patch engine: time added to each of SQLite's calls, `--min-duration 1ms`", " ns", s[1], "no filter", s[0], 0)
	b.compare("the same with a filter that keeps all, or with a trigger", " ns", s[2], "the same", s[0], 0)
	for _, c := range [][2]string{{"`--min-duration 1ms`", "few.data"}, {"a filter that keeps all", "all.data"}} {
		size, whole := b.size(c[1])/1e6, b.size("whole.data")/1e6
		b.row("the file, "+c[0], number(size)+" MB", "no filter", number(whole)+" MB", number(size/whole), "", true)
	}
}
