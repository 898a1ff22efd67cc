package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

type description struct {
	Host, Kernel, Engine string
	Samples, Calls, Lost int
	Archive              bool
	Events               []struct {
		Event string
		Count int
	}
	Objects []struct {
		Path    string
		BuildID string `json:"build_id"`
	}
}

// The listings that were kept with the recordings are the judge.
func TestInfoOfKeptRecordings(t *testing.T) {
	for _, path := range keptRecordings(t) {
		listing, err := os.ReadFile(strings.TrimSuffix(path, ".data") + ".jsonl")
		if err != nil {
			t.Fatal(err)
		}
		want := map[string]int{"calls": 0, "lost": 0}
		for line := range strings.Lines(string(listing)) {
			var e struct {
				Type, Event string
				Count       int
			}
			switch err := json.Unmarshal([]byte(line), &e); {
			case err != nil:
				t.Fatal(err)
			case e.Type == "call":
				want["calls"]++
			case e.Type == "lost":
				want["lost"] += e.Count
			case e.Type == "event":
				want[e.Event]++
			}
		}
		d := jsonOf[description](t, "info --json -i "+path)
		got := map[string]int{"calls": d.Calls, "lost": d.Lost}
		for _, e := range d.Events {
			got[e.Event] = e.Count
		}
		if !maps.Equal(got, want) || d.Engine == "" || d.Host == "" || len(d.Objects) == 0 {
			t.Errorf("%s: info says %+v; want the counts %v", path, d, want)
		}
	}
}

func TestHeaderIsInfoBeforeTheListing(t *testing.T) {
	keptRecordings(t)
	const input = " -i v2/demo.data"
	var want strings.Builder
	for line := range strings.Lines(outputOf(t, "info"+input)) {
		want.WriteString(strings.TrimSpace("# "+line) + "\n")
	}
	for _, view := range []string{"script -f parse", "script --tree"} {
		if got := outputOf(t, view+" --header"+input); got != want.String()+outputOf(t, view+input) {
			t.Errorf("%s gives\n%s", view, got)
		}
	}
	if got := outputOf(t, "script --json --header"+input); got != outputOf(t, "info --json"+input)+outputOf(t, "script --json"+input) {
		t.Errorf("the JSON is\n%s", got)
	}
}

func TestInfoGoesOnAfterABadFile(t *testing.T) {
	keptRecordings(t)
	out, complaint, status := gouprobe("info --json -i v1/demo.jsonl v1/demo.data v2/demo.data")
	if status != 1 || strings.Count(out, "\n") != 2 || !strings.Contains(complaint, "cannot read v1/demo.jsonl") {
		t.Errorf("status %d, %q and %q", status, out, complaint)
	}
}

func TestInfoAndArchivesOfPublicRecordings(t *testing.T) {
	table, err := os.ReadFile(testenv.Shared(t, "perfdata/expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	archive := filepath.Join(t.TempDir(), "archive.data")
	for _, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		fields := strings.Split(line, "\t")
		path := testenv.Shared(t, "perfdata/"+fields[0])
		d := jsonOf[description](t, "info --json -i "+path)
		if strconv.Itoa(d.Samples) != fields[1] || d.Engine != "" || d.Archive {
			t.Errorf("%s: info says %+v; want %s samples", fields[0], d, fields[1])
		}
		outputOf(t, "export --format archive -o "+archive+" -i "+path)
		if outputOf(t, "report -i "+archive) != outputOf(t, "report -i "+path) {
			t.Errorf("%s: its archive has another report", fields[0])
		}
	}
}

func TestInfoAgreesWithPerf(t *testing.T) {
	path := testenv.Shared(t, "perfdata/perf_data_converter/perf.data.callgraph-3.8")
	d, perf := jsonOf[description](t, "info --json -i "+path), testenv.Tool(t, "perf")
	header := testenv.Output(t, perf, "report", "-f", "--header-only", "-i", path)
	if !strings.Contains(header, "hostname : "+d.Host+"\n") || !strings.Contains(header, "os release : "+d.Kernel+"\n") {
		t.Errorf("info says %q and %q, and perf\n%s", d.Host, d.Kernel, header)
	}
	ids, compared := map[string]string{}, 0
	for _, o := range d.Objects {
		ids[o.Path] = o.BuildID
	}
	for line := range strings.Lines(testenv.Output(t, perf, "buildid-list", "-f", "-i", path)) {
		if f := strings.Fields(line); len(f) == 2 && strings.HasPrefix(f[1], "/") && !strings.HasSuffix(f[1], ".ko") {
			if compared++; strings.TrimRight(ids[f[1]], "0") != strings.TrimRight(f[0], "0") {
				t.Errorf("the build id of %s is %q, and for perf %s", f[1], ids[f[1]], f[0])
			}
		}
	}
	if compared == 0 {
		t.Error("perf lists no build ids")
	}
}
