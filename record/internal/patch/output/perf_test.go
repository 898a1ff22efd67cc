package output

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/view/export"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

// perf runs stock perf, which must have nothing to complain of.
func perf(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, "perf"), args...)
	var stderr strings.Builder
	cmd.Stderr, cmd.Env = &stderr, append(os.Environ(), "HOME="+t.TempDir(), "DEBUGINFOD_URLS=")
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%v: %v\n%s", cmd, err, stderr.String())
	}
	return string(out)
}

// listed is a sample as perf script lists it.
type listed struct {
	head  string // its thread's name and id, and its time
	text  string
	stack string // the names, each after a space
}

var (
	sampleHead = regexp.MustCompile(`(?m)^ *(app) +(\d+) +(\d+\.\d+): `)
	frameName  = regexp.MustCompile(`\s[0-9a-f]+ ([\w\[\]]+) \(`)
)

func perfScript(t *testing.T, path string) (samples []listed) {
	out := perf(t, "script", "-i", path, "--ns", "--no-inline", "-F", "trace:comm,tid,time,event,trace,ip,sym,dso")
	texts := sampleHead.Split(out, -1)[1:]
	for i, head := range sampleHead.FindAllStringSubmatch(out, -1) {
		s := listed{head: strings.Join(head[1:], " "), text: texts[i]}
		for _, frame := range frameName.FindAllStringSubmatch(s.text, -1) {
			s.stack += " " + frame[1]
		}
		samples = append(samples, s)
	}
	return samples
}

var offsets = regexp.MustCompile(`\+\d+`)

// compareListed checks the threads, times and functions of samples, and leaves the rest to a function.
func compareListed(t *testing.T, got []listed, want []event, rest func(got listed, want event, stack string) bool) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("perf lists %d samples, want %d", len(got), len(want))
	}
	for i, e := range want {
		head, stack := fmt.Sprintf("app %d %d.%09d", e.tid, e.time/1e9, e.time%1e9), " "+e.name+offsets.ReplaceAllString(e.stack, "")
		if got[i].head != head || !strings.HasPrefix(got[i].stack, " "+e.name) || !rest(got[i], e, stack) {
			t.Fatalf("perf lists %s: %s\nwant %+v", got[i].head, got[i].text, e)
		}
	}
}

var (
	argument      = regexp.MustCompile(`arg\d=(0x\w+)`)
	tracedCallers = regexp.MustCompile(`^( alpha| beta| gamma)+ \w+`)
)

func TestPerfListsOrdinarySamples(t *testing.T) {
	for name, o := range stackModes {
		t.Run(name, func(t *testing.T) {
			p := newRun(t, 1, o, sink.Options{Compress: name == "fp"})
			p.wander(600, 4)
			p.finish()
			compareListed(t, perfScript(t, p.path), p.sampled(), func(got listed, want event, stack string) bool {
				var values []string
				for _, m := range argument.FindAllStringSubmatch(got.text, -1) {
					var n uint64
					_, _ = fmt.Sscan(m[1], &n)
					values = append(values, fmt.Sprint(n))
				}
				// Without a slice, a stack is known only as far as the first caller that is not traced.
				known := got.stack == stack || o.AutoStack && strings.Count(got.stack, " ") > 2 && got.stack == tracedCallers.FindString(stack)
				return known && strings.Join(values, " ") == want.values && strings.Contains(got.text, "gouprobe:call") == (want.what == "call")
			})
		})
	}
}

func TestPerfOpensAPackedFileAndListsItsExport(t *testing.T) {
	o := stackModes["auto"]
	o.Pack = "always"
	p := newRun(t, 1, o, sink.Options{})
	p.wander(600, 4)
	p.finish()

	var hits uint64
	for _, s := range perfScript(t, p.path) {
		var n, calls uint64
		if _, err := fmt.Sscanf(strings.TrimSpace(s.text), "gouprobe:packed: hits=%d calls=%d (gouprobe export --format perf unpacks them)", &n, &calls); err != nil {
			t.Fatalf("%s: %v", s.text, err)
		}
		hits += n
	}
	if hits != p.hits {
		t.Errorf("perf counts %d hits, want %d", hits, p.hits)
	}
	if text := perf(t, "report", "--stdio", "-i", p.path); !strings.Contains(text, "gouprobe:packed") {
		t.Errorf("perf report prints:\n%s", text)
	}

	events, err := stream.Open(stream.Source{Path: p.path, Reread: true})
	check(t, err)
	defer events.Close()
	unpacked, err := os.Create(filepath.Join(t.TempDir(), "unpacked.data"))
	check(t, err)
	check(t, export.Perf(unpacked, events))
	check(t, unpacked.Close())
	compareListed(t, perfScript(t, unpacked.Name()), p.want, func(got listed, want event, stack string) bool {
		if want.what != "call" {
			return strings.Contains(got.text, "_return: ") && (want.values == "" || strings.Contains(got.text, " ret="+want.values))
		}
		return got.stack == stack && strings.Contains(got.text, " a="+strings.Fields(want.values)[0]+" ")
	})
}
