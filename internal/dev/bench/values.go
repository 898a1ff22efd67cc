package main

import (
	"path/filepath"
	"strconv"
)

// valueCost measures what the values behind pointers add to a call.
func (b *bench) valueCost() {
	const calls = 300_000
	program := b.path("values")
	b.output("go", "build", "-o", program, filepath.Join(b.testdata, "bench/values/main.go"))
	cost := func(function string, flags ...string) func() float64 {
		return func() float64 {
			u := b.patched("values.data", append(flags, "--call-graph", "none", "-f", "main."+function), program, function, strconv.Itoa(calls))
			b.wantCalls("gouprobe", b.callsIn("values.data"), calls)
			return b.elapsed(u) / calls
		}
	}
	s := b.inTurn(5, cost("succeed", "--args", "none"), cost("succeed"), cost("fail"), cost("text"), cost("texts"))
	for i, work := range []string{"returns a nil error", "returns an `*fs.PathError`", "takes a string", "takes a slice of three strings"} {
		b.compare("patch engine: a Go function that "+work, " ns", s[i+1], "itself, `--args none`", s[0], 0)
	}
}
