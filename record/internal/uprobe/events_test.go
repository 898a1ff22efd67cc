package uprobe

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/records"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The test shares one CPU with a thread that spends its time in inherit_event, and
// preempts it there to start the events, unless the kernel runs with preempt=none. Page faults stand in for probes.
func TestThreadsBornWhileEventsStartHaveThemAll(t *testing.T) {
	testenv.Kernel(t)
	program := testenv.Build(t, "gcc", "births/births.c", "-pthread")
	runtime.LockOSThread() // for good, so that the thread ends with the test
	var allowed, one unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	one.Set(cpu)
	must(t, unix.SchedSetaffinity(0, &one))
	// Without the right to this priority, the test hits the moment less often.
	_ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1, Flags: unix.SCHED_FLAG_RESET_ON_FORK}, 0)
	for round := range 10 {
		startEventsDuringBirths(t, program, cpu, round)
	}
}

// sleep has the kernel wake the calling thread, which Go's timers would not.
func sleep(d time.Duration) {
	pause := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&pause, nil)
}

func startEventsDuringBirths(t *testing.T, program string, cpu, round int) {
	cmd := exec.Command(program)
	in, err := cmd.StdinPipe()
	must(t, err)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	pipe.(*os.File).Fd() // makes it block, so that the kernel wakes this very thread
	out := bufio.NewReader(pipe)
	must(t, cmd.Start())
	defer func() { _, _ = in.Close(), cmd.Wait() }()
	traced, err := target.New(target.Options{PIDs: []int{cmd.Process.Pid}}, new(cleanup.Stack))
	must(t, err)
	rings, err := mapRings([]int{cpu}, 8<<20, 4096)
	must(t, err)
	defer rings.close()
	set := &eventSet{env: engine.Env{Target: traced}, rings: rings, linker: newLinker(nil)}
	defer set.close()
	batch := new(eventBatch)
	for range 64 {
		batch.events = append(batch.events, &perfEvent{name: "faults", attr: baseAttr(perf.SoftwareEvent, unix.PERF_COUNT_SW_PAGE_FAULTS)})
	}
	forbidContextSwap(&batch.events[0].attr) // or a thread would use the events of several others in turn
	must(t, set.open(batch, func() {}))

	_, _ = fmt.Fprintln(in)
	_, err = out.ReadString('\n')
	must(t, err)
	began := time.Now()
	for len(procfs.Threads(cmd.Process.Pid)) < 4 {
		sleep(200 * time.Microsecond)
	}
	sleep(time.Since(began) * time.Duration(round) / 10) // each round finds the birth at another point
	must(t, batch.start())
	started := records.Now()
	_, _ = fmt.Fprintln(in)
	var threads int
	_, err = fmt.Fscan(out, &threads)
	must(t, err)
	must(t, cmd.Wait())

	sampled, samples := map[[2]uint64]bool{}, uint64(0) // by event and thread
	span := rings.cpus[0].samples.Peek()
	for at := 0; at < span.Len(); samples++ {
		if span.Word(at+32) > started {
			sampled[[2]uint64{span.Word(at + 8), span.Word(at + 24)}] = true
		}
		_, size := span.Header(at)
		at += size
	}
	if want := threads * len(batch.events); len(sampled) != want {
		t.Errorf("%d threads have %d events, want %d", threads, len(sampled), want)
	}
	if hits := set.hits()[0]; hits == 0 || hits > samples {
		t.Errorf("%d hits are counted for %d samples, though none is lost", hits, samples)
	}
}
