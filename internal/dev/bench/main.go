// Bench measures gouprobe beside its peers and prints a table in Markdown. Run
// it through "make bench", as root, on a machine that does nothing else.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

// bench is one run of the benchmarks. Its first error sticks until the end of a
// section, whose rows are then not printed.
type bench struct {
	gouprobe, testdata, work string
	rounds                   int
	links                    bool
	peer                     *peerProbes
	err                      error
	missed                   int
}

var sections = []struct {
	name string
	run  func(*bench)
}{
	{"call", (*bench).callCost},
	{"dwarf", (*bench).framelessCost},
	{"others", (*bench).otherTracers},
	{"real", (*bench).realPrograms},
	{"sites", (*bench).emulatedSites},
	{"attach", (*bench).attachTime},
	{"node", (*bench).nodeAttachTime},
	{"start", (*bench).startTime},
	{"loss", (*bench).fullRate},
	{"views", (*bench).views},
	{"unwind", (*bench).unwinding},
	{"scale", (*bench).scaling},
	{"read-tiny", (*bench).readingTiny},
	{"read-sqlite", (*bench).readingSQLite},
	{"archive", (*bench).archives},
	{"merge", (*bench).merging},
	{"export-memory", (*bench).exportMemory},
	{"patch", (*bench).patchCost},
	{"patch-values", (*bench).valueCost},
	{"patch-real", (*bench).patchedSQLite},
	{"patch-filter", (*bench).filterCost},
	{"patch-libcalls", (*bench).libraryCalls},
	{"patch-memory", (*bench).patchMemory},
	{"patch-sites", (*bench).patchedShare},
	{"patch-python", (*bench).patchedPython},
	{"patch-node", (*bench).patchedNode},
	{"patch-redis-stop", (*bench).redisStop},
	{"patch-redis-rate", (*bench).redisThroughput},
}

func main() {
	only := flag.String("only", "", "run the sections that match this `regexp`")
	rounds := flag.Int("rounds", shortRounds, "how often each side runs at most")
	links := flag.Bool("links", false, "also measure BPF links, on a machine that may crash")
	flag.Parse()
	if err := run(*only, *rounds, *links); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(only string, rounds int, links bool) error {
	chosen, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	b := &bench{
		gouprobe: filepath.Join(root, "bin/gouprobe"), testdata: filepath.Join(root, "testdata"),
		work: filepath.Join(root, ".cache/bench"), rounds: rounds, links: links, peer: newPeerProbes(),
	}
	defer b.peer.close()
	// Ctrl-C then ends only the program that runs, and its error ends the rest in good order.
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT)

	fmt.Println("| work | gouprobe | peer | peer's figure | ratio | target | holds |\n|---|---|---|---|---|---|---|")
	failed := 0
	for _, s := range sections {
		if !chosen.MatchString(s.name) || len(interrupted) > 0 {
			continue
		}
		if s.run(b); b.err != nil {
			fmt.Fprintf(os.Stderr, "bench: section %s: %v\n", s.name, b.err)
			b.err = nil
			failed++
		}
		recordings, _ := filepath.Glob(b.path("*.data*"))
		for _, path := range recordings {
			_ = os.RemoveAll(path)
		}
	}
	if failed+b.missed > 0 {
		return fmt.Errorf("%d targets missed, %d sections failed", b.missed, failed)
	}
	return nil
}

func (b *bench) path(name string) string { return filepath.Join(b.work, name) }

// series is one figure from each round.
type series []float64

func (s series) median() float64 {
	if len(s) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(s))[len(s)/2]
}

func (s series) text(unit string) string {
	if len(s) == 1 {
		return number(s[0]) + unit
	}
	return fmt.Sprintf("%s%s (%s–%s)", number(s.median()), unit, number(slices.Min(s)), number(slices.Max(s)))
}

func number(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

// inTurn runs the sides one after the other, round after round.
func (b *bench) inTurn(rounds int, sides ...func() float64) []series {
	all := make([]series, len(sides))
	for range min(rounds, b.rounds) {
		for i, side := range sides {
			all[i] = append(all[i], side())
		}
	}
	return all
}

// compare prints a row whose target is a ratio of medians. A limit of 0 is no target.
func (b *bench) compare(work, unit string, ours series, peer string, theirs series, limit float64) {
	if b.err != nil {
		return
	}
	ratio, target := ours.median()/theirs.median(), ""
	if limit > 0 {
		target = fmt.Sprintf("≤ %g", limit)
	}
	b.row(work, ours.text(unit), peer, theirs.text(unit), number(ratio), target, ratio <= limit)
}

func (b *bench) row(work, ours, peer, theirs, ratio, target string, holds bool) {
	if b.err != nil {
		return
	}
	verdict := ""
	switch {
	case target == "":
	case holds:
		verdict = "yes"
	default:
		verdict = "**no**"
		b.missed++
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s | %s |\n", work, ours, peer, theirs, ratio, target, verdict)
}
