package perfdata

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// stockPerf runs perf on a recording, and returns its output with single spaces.
func stockPerf(t *testing.T, data []byte, args ...string) []string {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, "perf"), append(args, "-i", "-")...)
	if le.Uint64(data[len(fileMagic):]) == pipeHeaderSize {
		cmd.Stdin = bytes.NewReader(data)
	} else {
		path := filepath.Join(t.TempDir(), "perf.data")
		must(t, os.WriteFile(path, data, 0o600))
		cmd.Args[len(cmd.Args)-1] = path
	}
	var stderr strings.Builder
	cmd.Stderr, cmd.Env = &stderr, append(os.Environ(), "HOME="+t.TempDir())
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	var lines []string
	for line := range strings.Lines(string(out)) {
		if line = strings.Join(strings.Fields(line), " "); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func wantLine(t *testing.T, lines []string, pattern string) {
	t.Helper()
	if !slices.ContainsFunc(lines, regexp.MustCompile(pattern).MatchString) {
		t.Errorf("no line matches %q in:\n%s", pattern, strings.Join(lines[:min(len(lines), 60)], "\n"))
	}
}

func sameLines(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("line %d is %q, want %q", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%d lines, want %d", len(got), len(want))
	}
}

func TestStockPerfReadsOurFiles(t *testing.T) {
	const perRound, total = 1000, 1000 * storyRounds
	script := filepath.Join(t.TempDir(), "handler.py")
	must(t, os.WriteFile(script, []byte("def trace_unhandled(name, context, fields):\n"+
		"    print(name, fields['arg1'], fields['text'])\n"), 0o600))
	var listing, handled []string
	for i := range total {
		name, tid := "early", 42
		if i >= 2*perRound {
			tid = 43
		}
		if i >= 4*perRound {
			name = "late"
		}
		listing = append(listing, fmt.Sprintf(`app %d [%03d] 1.%06d: probe_app:%s: arg1=%d text="hi"`, tid, i%2, i+1, name, i),
			"10 [unknown] (/srv/app)", "234 [unknown] (/srv/app)") // offsets in the file
		handled = append(handled, fmt.Sprintf("probe_app__%s %d hi", name, i))
	}
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			data := story(t, m, perRound, 150_000)
			report := stockPerf(t, data, "report", "--stdio", "--no-children", "-g", "none", "--sort", "comm,dso")
			wantLine(t, report, `^# Samples: 2K of event 'probe_app:late'`)
			wantLine(t, report, `^100.00% app app$`)
			sameLines(t, stockPerf(t, data, "script", "-F", "trace:comm,tid,cpu,time,event,trace,ip,sym,dso"), listing)
			sameLines(t, stockPerf(t, data, "script", "-s", script), handled)
			if !m.pipe { // these cannot skip the tracing data in a pipe, even in perf's own
				wantLine(t, stockPerf(t, data, "report", "--stats"), fmt.Sprintf(`^SAMPLE events: %d\b`, total))
				wantLine(t, stockPerf(t, data, "buildid-list"), "^"+storyBuildID+" /srv/app$")
				header := stockPerf(t, data, "report", "--header-only")
				for _, want := range []string{"hostname : box", "os release : 6.1.0", "arch : x86_64", "nrcpus online : 4",
					"cmdline : gouprobe record -- ./app", `clockid: monotonic \(1\)`} {
					wantLine(t, header, want)
				}
			}
		})
	}
}

func TestStockPerfReadsFileOfFullDisk(t *testing.T) {
	f := fillDisk(t, modes[0], 200_000)
	n := len(readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t).samples())
	wantLine(t, stockPerf(t, f.data, "report", "--stats"), fmt.Sprintf(`^SAMPLE events: %d\b`, n))
}

// sameSamples holds the order, origin, period and event of each sample against perf's.
func sameSamples(t *testing.T, data []byte) *contents {
	c := readAll(bytes.NewReader(data), ReaderOptions{}).clean(t)
	var got []string
	for _, r := range c.samples() {
		got = append(got, fmt.Sprintf("%d/%d %d.%09d: %d %s: %x",
			int32(r.PID), int32(r.TID), r.Time/1e9, r.Time%1e9, r.Sample.Period, r.Event.Name, r.Sample.IP))
	}
	sameLines(t, got, stockPerf(t, data, "script", "--ns", "-G", "-F", "pid,tid,time,period,event,ip"))
	return c
}

func TestPublicSamplesEqualPerfs(t *testing.T) {
	for _, name := range []string{"armv7.perf_3.14-3.8", "branch-4.14", "callgraph-3.8", "group_desc-4.14", "hybrid_topology",
		"i686-3.4", "lost_samples-4.4", "raw-3.4", "remmap-3.2", "singleprocess-3.4"} {
		t.Run(name, func(t *testing.T) {
			data := readFile(t, testenv.Shared(t, "perfdata/perf_data_converter/perf.data."+name))
			ids := sameSamples(t, data).BuildIDs()
			for _, line := range stockPerf(t, data, "buildid-list") {
				if id, path, _ := strings.Cut(line, " "); path != "" && (ids[path] == "" || !strings.HasPrefix(id, ids[path])) {
					t.Errorf("build id of %s is %q, want %s", path, ids[path], id)
				}
			}
		})
	}
}

func TestRecordingsOfStockPerf(t *testing.T) {
	testenv.Kernel(t)
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "perf.data")
			args := []string{"record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-e", "page-faults:u", "-c", "50000",
				"--call-graph", "dwarf,512", "--buildid-mmap", "-o", path}
			if m.pipe {
				args[len(args)-1] = "-"
			}
			if m.compress {
				args = append(args, "-z")
			}
			data := []byte(testenv.Output(t, "perf", append(args, "sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done")...))
			if !m.pipe {
				data = readFile(t, path)
			}
			c := sameSamples(t, data)
			if len(c.samples()) == 0 || !slices.Contains(c.Info().Cmdline, "record") {
				t.Fatalf("%d samples, command line %q", len(c.samples()), c.Info().Cmdline)
			}
			for _, r := range c.samples() {
				if ip, _ := r.Sample.Regs.Get(RegIP); ip != r.Sample.IP || len(r.Sample.Stack) > 512 || r.Mode() != ModeUser {
					t.Fatalf("sample at %#x has ip %#x, mode %d and %d bytes of stack", r.Sample.IP, ip, r.Mode(), len(r.Sample.Stack))
				}
			}
			shell := c.ofType(RecordMmap2)
			shell = slices.DeleteFunc(shell, func(r Record) bool { return !strings.HasSuffix(r.Mmap.Path, "sh") })
			if len(shell) == 0 {
				t.Fatal("the shell is not mapped")
			}
			if got := shell[0].Mmap; !strings.Contains(testenv.Output(t, "readelf", "-n", got.Path), "Build ID: "+got.BuildID+"\n") {
				t.Errorf("wrong build id in %+v", got)
			}
		})
	}
}

func TestTracepointsOfStockPerf(t *testing.T) {
	testenv.Kernel(t)
	const record = `mount -t tracefs none /sys/kernel/tracing; exec "$0" record -q -N --no-bpf-event -e 'sched:sched_process_*' -o "$1" /bin/true`
	path := filepath.Join(t.TempDir(), "perf.data")
	for _, output := range []string{path, "-"} {
		data := []byte(testenv.Output(t, "unshare", "-m", "sh", "-c", record, testenv.Tool(t, "perf"), output))
		if output == path {
			data = readFile(t, path)
		}
		samples := sameSamples(t, data).samples()
		i := slices.IndexFunc(samples, func(r Record) bool { return r.Event.Name == "sched:sched_process_exec" })
		if i < 0 {
			t.Fatalf("no exec among %d samples", len(samples))
		}
		r := samples[i]
		name, _ := r.Event.Format.Field("filename").Text(r.Sample.Raw)
		if pid, _ := r.Event.Format.Field("pid").Int(r.Sample.Raw); string(name) != "/bin/true" || pid != int64(r.PID) {
			t.Errorf("process %d ran %q as %d", r.PID, name, pid)
		}
	}
}

func TestNewestPerfTakesNotesOfAnySize(t *testing.T) {
	perf := testenv.NewestPerf(t)
	for _, m := range modes {
		var f memFile
		w := m.writer(t, &f)
		addEvent(t, w, probeEvent("only", 700, 10))
		for _, size := range []int{0, 1, 40, 48, noteChunkSize + 1} { // the last ends in a short piece
			must(t, w.WriteNote(noise(1, size)))
		}
		must(t, w.WriteSample(Origin{PID: 42, TID: 42, Time: 1, CPU: 3}, ModeUser, probeSample(700, 7)))
		w.MarkLossless()
		must(t, w.Close())
		path := "-"
		if !m.pipe {
			path = filepath.Join(t.TempDir(), "perf.data")
			must(t, os.WriteFile(path, f.data, 0o600))
		}
		wantLine(t, strings.Split(perf.Output(t, bytes.NewReader(f.data), "script", "-i", path), "\n"), `\[003\].*probe_app:only: arg1=7`)
	}
}
