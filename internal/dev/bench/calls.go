package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// loop builds the program that calls leaf again and again.
func (b *bench) loop(name string, flags ...string) string {
	return b.build(name, "gcc", "bench/loop.c", append([]string{"-g", "-O2", "-pthread"}, flags...)...)
}

func (b *bench) pushLoop() string {
	return b.loop("push", "-fno-omit-frame-pointer", "-fcf-protection=none")
}

func (b *bench) framelessLoop() string { return b.loop("frameless", "-fcf-protection=none") }

var leaf = []string{"-f", "leaf"}

// runner runs a command under some tracer.
type runner func(file string, flags []string, command ...string) usage

// perCall returns a side that gives the ns for one call of leaf and its return.
func (b *bench) perCall(trace runner, program string, calls int, flags ...string) func() float64 {
	return func() float64 {
		return b.elapsed(trace("call.data", flags, program, strconv.Itoa(calls))) / float64(calls)
	}
}

// A machine's speed drifts over seconds, so many short rounds are fairer than few long ones.
const shortRounds = 15

func (b *bench) callCost() {
	const calls = 200_000
	push := b.pushLoop()
	b.probe(push, "leaf")
	s := b.inTurn(shortRounds,
		b.perCall(b.record, push, calls, leaf...),
		b.perCall(b.perf, push, calls, "-g"),
		b.perCall(b.record, push, calls, "-f", "leaf", "--args", "none"),
		b.perCall(b.record, push, calls, "-f", "leaf", "--call-graph", "none"),
		b.perCall(b.perf, push, calls),
		b.perCall(b.record, push, calls, "-f", "leaf", "--call-graph", "none", "--args", "none"))
	b.compare("call and return with stacks, `push` entry", " ns", s[0], "`perf record -g`", s[1], 0.8)
	b.compare("the same, without stacks", " ns", s[3], "`perf record`", s[4], 1)
	b.compare("the same, without stacks or arguments", " ns", s[5], "the same", s[4], 0)
	b.compare("the same, with stacks: four integer arguments", " ns", s[0], "`--args none`", s[2], 1.1)

	endbr := b.loop("endbr", "-fno-omit-frame-pointer", "-fcf-protection=full")
	b.probe(endbr, "leaf")
	s = b.inTurn(shortRounds, b.perCall(b.record, endbr, calls/5, leaf...), b.perCall(b.perf, endbr, calls/5, "-g"))
	b.compare("call and return with stacks, `endbr64` entry", " ns", s[0], "`perf record -g`", s[1], 0.4)
}

func (b *bench) framelessCost() {
	const calls = 200_000
	program := b.framelessLoop()
	b.probe(program, "leaf")
	var lost series
	perf := func(file string, flags []string, command ...string) usage {
		u := b.perf(file, flags, command...)
		lost = append(lost, 100-100*b.figure(u.stderr, `\((\d+) samples\)`)/(2*calls))
		return u
	}
	s := b.inTurn(5, b.perCall(b.record, program, calls, leaf...), b.perCall(perf, program, calls, "--call-graph", "dwarf"))
	peer := fmt.Sprintf("`perf record --call-graph dwarf`, which loses %.0f%% of its samples", lost.median())
	b.compare("call and return with stacks, no frame pointers", " ns", s[0], peer, s[1], 0.7)
}

func (b *bench) otherTracers() {
	const calls = 300_000
	push := b.pushLoop()
	bpftrace := func(_ string, _ []string, command ...string) usage {
		script := fmt.Sprintf("uprobe:%[1]s:leaf { @began[tid] = nsecs; @stacks[ustack] = count(); } "+
			"uretprobe:%[1]s:leaf { @ns = hist(nsecs - @began[tid]); }", command[0])
		return b.output("bpftrace", "-e", script, "-c", strings.Join(command, " "))
	}
	uftrace := func(file string, _ []string, command ...string) usage {
		return b.output(append([]string{"uftrace", "record", "--no-libcall", "-d", b.path("uftrace." + file), "-P", "leaf"}, command...)...)
	}
	s := b.inTurn(5, b.perCall(b.record, push, calls, leaf...), b.perCall(bpftrace, push, calls), b.perCall(uftrace, push, calls))
	if b.figure(b.output("uftrace", "report", "-d", b.path("uftrace.call.data")).stdout, `(\d+)\s+leaf`) != calls {
		b.fail(fmt.Errorf("uftrace did not trace %d calls", calls))
	}
	b.compare("call and return with stacks, `push` entry", " ns", s[0], "bpftrace, summing up in the kernel", s[1], 0)
	b.compare("the same", " ns", s[0], "uftrace, patching the process, no stacks", s[2], 0)
}

func (b *bench) realPrograms() {
	b.realProgram("SQLite (C)", 0.5, b.sqlite(), "3000", "time")
	b.realProgram("RE2 (C++)", 0, b.build("regex", "g++", "real/regex.cc", "-O2", "-l:libre2.a", "-pthread"), "150")
}

// tableRow is a row of "gouprobe report --json".
type tableRow struct {
	Func, Symbol string
	Calls        float64
}

func (b *bench) realProgram(name string, limit float64, command ...string) {
	explained := b.record("real.data", []string{"-v"}, command...).stderr
	var table struct{ Functions []tableRow }
	if text := b.output(b.gouprobe, "report", "--json", "-i", b.path("real.data")).stdout; b.err == nil {
		b.fail(json.Unmarshal([]byte(text), &table))
	}
	slices.SortFunc(table.Functions, func(x, y tableRow) int { return cmp.Compare(y.Calls, x.Calls) })
	byRet := map[string]bool{}
	for line := range strings.Lines(explained) {
		if function, how, ok := strings.Cut(strings.TrimPrefix(line, "gouprobe: "), ": entry at "); ok {
			byRet[function] = strings.Contains(how, "returns: insn")
		}
	}
	var hottest, flags []string
	var calls, hotCalls, retCalls float64
	for _, f := range table.Functions {
		if calls += f.Calls; byRet[f.Func] {
			retCalls += f.Calls
		}
		if len(hottest) < 50 {
			hottest, flags, hotCalls = append(hottest, f.Symbol), append(flags, "-f", f.Symbol), hotCalls+f.Calls
		}
	}
	b.probe(command[0], hottest...)
	bare := b.inTurn(5, func() float64 { return b.elapsed(b.output(command...)) })[0].median()
	added := func(trace runner, flags ...string) func() float64 {
		return func() float64 { return (b.elapsed(trace("real.data", flags, command...)) - bare) / 1e6 }
	}
	s := b.inTurn(5, added(b.record), added(b.record, flags...), added(b.perf, "-g"), added(b.record, "--returns", "uretprobe"))
	peer := fmt.Sprintf("`perf record -g`, hottest 50 (%.0f%% of the calls)", 100*hotCalls/calls)
	b.compare(fmt.Sprintf("time added to %s, every function (%.0f%% of the calls by `ret` probes)", name, 100*retCalls/calls),
		" ms", s[0], peer, s[2], limit)
	b.compare("the same, only the hottest 50", " ms", s[1], "the same", s[2], limit)
	b.compare("the same, every function, `--returns uretprobe`", " ms", s[3], "the same", s[2], 0)
}

func (b *bench) fullRate() {
	const calls = 10_000_000
	const ringBudget = 256 // MB; older kernels count the rings as resident
	program := b.pushLoop()
	for _, threads := range []string{"1", "8"} {
		u := b.output(b.gouprobe, "record", "-o", b.fresh("rate.data"), "-f", "leaf", "--", program, strconv.Itoa(calls), threads)
		written, lost := b.figure(u.stderr, `wrote (\d+)`), b.lost(u)
		b.row("10 million calls at full rate, threads: "+threads,
			fmt.Sprintf("%.0f lost; %.0f MB resident", lost, u.megabytes), "", "", "",
			"none lost; under 100 MB plus the rings", lost == 0 && written == 2*calls && u.megabytes < 100+ringBudget)
	}
}
