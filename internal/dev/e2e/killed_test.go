package e2e_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestGuestKilledRecorderLeavesAReadableFile(t *testing.T) {
	app := puppet(t)
	testenv.Guest(t)
	bystander, bystanderPath := startRecord(t, "-f", "work", "--", app, "say", "ready", "wait", "call", "3")
	bystander.await("ready")
	j, path := startRecord(t, "-f", "work", "--", app, "call", "100", "say", "ready", "wait", "call", "5", "total")
	j.await("ready")
	group := groupOf(t, j.Process.Pid)
	time.Sleep(time.Second) // what is older than this is promised
	check(t, j.Process.Kill())
	if o := j.finish(); o.Stdout != "ready\ntotal 105\n" {
		t.Errorf("the target printed %q", o.Stdout)
	}
	if n := callCounts(readEvents(t, path))["work"]; n != 100 {
		t.Errorf("%d of 100 calls", n)
	}

	record(t, "--", app)
	if hasProbes(t, group) || !hasProbes(t, groupOf(t, bystander.Process.Pid)) {
		t.Error("the next run must remove the dead recorder's probes, and only those")
	}
	bystander.finish()
	expectWork(t, readEvents(t, bystanderPath), 3)
}

func TestGuestKilledRecordersFileCanBeMadeWholeForPerf(t *testing.T) {
	app := puppet(t)
	testenv.Guest(t)
	j, path := startRecord(t, "-z", "-f", "work", "--", app, "call", "100", "say", "ready", "wait")
	j.await("ready")
	time.Sleep(time.Second)
	check(t, j.Process.Kill())
	j.finish()
	gouprobe(t, "export", "--format", "perf", "-i", path, "-o", path+".whole")
	if listing := testenv.Output(t, "perf", "script", "-G", "-i", path+".whole"); strings.Count(listing, ":work:") != 100 {
		t.Errorf("perf shows:\n%s", listing)
	}
}

func TestGuestStressKillsNeverHarmTheTarget(t *testing.T) {
	app, alpha, beta := puppet(t, "-DLATE"), plugin(t, "alpha"), plugin(t, "beta")
	testenv.Guest(t)
	words := []string{"reload", "20", alpha, "threads", "2", "500", "load-blocked", beta, "children", "3", "reload", "20", beta, "total"}
	const want = "ready\ntotal 1000\n"
	begin := func(attach bool) (recorder, target *job) {
		if !attach {
			recorder, _ = startRecord(t, slices.Concat([]string{"--", app, "say", "ready"}, words)...)
			return recorder, recorder
		}
		target, pid := waitingPuppet(t, app, slices.Concat([]string{"tick", "100"}, words, []string{"exit", "0"})...)
		recorder, _ = startRecord(t, "-p", pid)
		_ = target.Input.Close()
		return recorder, target
	}
	began := time.Now()
	whole, _ := begin(false)
	whole.finish()
	lifetime := time.Since(began)

	random := rand.New(rand.NewPCG(1, 2))
	for run := range repeats(4, 100) {
		attach := run%2 == 1
		recorder, target := begin(attach)
		time.Sleep(time.Duration(random.Int64N(int64(lifetime))))
		_ = recorder.Process.Kill()
		// This waits for the target too, which has the same pipes.
		o := target.finish()
		recorder.finish()
		switch {
		case attach && (o.Stdout != "ready\ntotal 1100\n" || o.Status != 0):
			t.Fatalf("run %d: %+v", run, o)
		case !attach && o.Stdout != want && o.Stdout != "": // a command may not have been started yet
			t.Fatalf("run %d: %+v", run, o)
		}
	}
	expectOnlyListedLeftovers(t, mountTracefs(t))
}
