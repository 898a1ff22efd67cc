package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// The rows here have gouprobe and uftrace each read its own recording of one program.

func (b *bench) readingTiny() {
	const calls = 20_000_000
	b.readBoth("a tiny function", []string{b.tiny(), strconv.Itoa(calls)}, []string{b.tiny(), strconv.Itoa(calls / 10)})
}

func (b *bench) readingSQLite() {
	b.readBoth("SQLite", []string{b.sqlite(), "59500", "time"}, []string{b.sqlite(), "7600", "time"})
}

// readBoth measures the views on the recordings of a command. tenth makes about a tenth of its calls.
func (b *bench) readBoth(program string, command, tenth []string) {
	b.patched("read.data", nil, command...)
	b.patched("tenth.data", nil, tenth...)
	calls, fewer := b.callsIn("read.data"), b.callsIn("tenth.data")
	b.patched("bare.data", []string{"--args", "none"}, command...) // uftrace's has no values either
	b.uftrace("uftrace.data", nil, command...)
	b.row(fmt.Sprintf("**reading %s**", program), fmt.Sprintf("%.1f million calls", calls/1e6),
		"uftrace", fmt.Sprintf("%.1f million calls", b.uftraceCalls("uftrace.data")/1e6), "", "", true)

	uftrace := func(args ...string) []string {
		return slices.Concat([]string{"uftrace"}, args, []string{"--no-pager", "-d", b.path("uftrace.data")})
	}
	type view struct {
		work string
		args []string
	}
	var wholeTree series
	for _, row := range []struct {
		ours       []view
		peer       []string
		faster     float64
		showValues bool
	}{
		{[]view{{"`report`", []string{"report"}}}, []string{"report"}, 8, false},
		{[]view{{"`report --graph`", []string{"report", "--graph"}}}, []string{"graph"}, 8, false},
		{[]view{
			{"`pprof`", []string{"pprof", "-o", os.DevNull}},
			{"the flame graph", []string{"export", "--format", "flamegraph", "-o", os.DevNull}},
		}, []string{"dump", "--flame-graph"}, 8, false},
		{[]view{{"`script --tree`", []string{"script", "--tree", "--no-fold"}}}, []string{"replay"}, 4, true},
		{[]view{{"the Perfetto timeline", []string{"export", "--format", "perfetto", "-o", os.DevNull}}}, []string{"dump", "--chrome"}, 4, true},
	} {
		const rounds = 3
		programs := [][]string{uftrace(row.peer...)}
		for _, v := range row.ours {
			programs = append(programs, b.view(v.args[0], "read.data", v.args[1:]...), b.view(v.args[0], "tenth.data", v.args[1:]...))
		}
		r, peer := b.read(rounds, programs...), "`uftrace "+strings.Join(row.peer, " ")+"`"
		for i, v := range row.ours {
			whole, tenth := r[1+2*i], r[2+2*i]
			b.compare(v.work, " s", whole.seconds, peer, r[0].seconds, 1/row.faster)
			b.scales(v.work, whole, tenth, calls/fewer)
			if v.args[0] == "script" {
				wholeTree = whole.seconds
			}
			if row.showValues {
				bare := b.read(rounds, b.view(v.args[0], "bare.data", v.args[1:]...))[0]
				b.compare(v.work+", recorded with `--args none`", " s", bare.seconds, "the same", r[0].seconds, 1/row.faster)
			}
		}
	}
	size := func(file string) series { return b.printed(b.view("export", file, "--format", "perfetto", "-o", "-")) }
	chrome := b.printed(uftrace("dump", "--chrome"))
	b.compare("the Perfetto timeline's size", " MB", size("read.data"), "`uftrace dump --chrome`", chrome, 0.25)
	b.compare("the same, recorded with `--args none`", " MB", size("bare.data"), "the same", chrome, 0.25)
	b.readHundredths(wholeTree)
}

// scales prints how a view grows from a small recording to one with factor times the calls. That is near to ten.
func (b *bench) scales(work string, large, small reading, factor float64) {
	time, memory := large.seconds.median()/small.seconds.median(), large.megabytes.median()/small.megabytes.median()
	b.row(fmt.Sprintf("%s, %.1f times the calls", work, factor), fmt.Sprintf("%.1f× the time; %.2f× the memory, %.0f MB", time, memory, slices.Max(large.megabytes)),
		"", "", "", "≤ 11× for ten; ≤ 1.5×; under 100 MB", time <= 1.1*factor && memory <= 1.5 && slices.Max(large.megabytes) < 100)
}

// readHundredths measures the views of a hundredth of the recording's time, at its start, its middle and its end.
func (b *bench) readHundredths(wholeTree series) {
	duration := b.info("read.data").Duration
	for _, at := range []float64{1, 50, 98} {
		span := fmt.Sprintf("%.0fns,%.0fns", duration*at/100, duration*(at+1)/100)
		r := b.read(5, b.view("script", "read.data", "--tree", "--no-fold", "--time", span), b.view("report", "read.data", "--slowest", "3", "--tree", "--time", span))
		for i, work := range []string{"`script --tree --time`", "`report --slowest 3 --tree --time`"} {
			b.compare(fmt.Sprintf("%s, from %.0f%% to %.0f%%", work, at, at+1), " s", r[i].seconds, "the whole `script --tree`", wholeTree, 0.1)
		}
	}
}

// printed returns how many MB a program prints.
func (b *bench) printed(argv []string) series {
	var size byteCounter
	cmd := exec.Command(argv[0], argv[1:]...)
	if cmd.Stdout = &size; b.err == nil {
		b.fail(cmd.Run())
	}
	return series{float64(size) / 1e6}
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

func (b *bench) patchedPython() {
	command := []string{"/usr/bin/python3", "-c", "pass"}
	var functions float64
	s := b.inTurn(shortRounds, func() float64 {
		u := b.patched("python.data", nil, command...)
		functions = b.figure(u.stderr, `from (\d+) functions`)
		return u.seconds
	}, func() float64 { return b.uftrace("uftrace.data", nil, command...).seconds })
	b.compare(fmt.Sprintf("patch engine: a whole recording of `python3 -c pass`, %.0f functions, %.0f calls", functions, b.callsIn("python.data")), " s", s[0],
		fmt.Sprintf("%s (%.0f calls)", uftracePeer, b.uftraceCalls("uftrace.data")), s[1], 1)
}
