package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// addFigures adds the counts and times anywhere in a report's JSON to sums, by the functions and values that lead there.
func addFigures(sums map[string]float64, path string, node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			addFigures(sums, path, item)
		}
	case map[string]any:
		path += fmt.Sprint("/", node["func"], node["event"], node["by"], node["caller"], node["from_ns"])
		for name, v := range node {
			switch n, _ := v.(float64); name {
			case "calls", "untimed", "total_ns", "self_ns", "count", "lost", "dropped_returns":
				if n > 0 {
					sums[path+name] += n
				}
			case "functions", "events", "graph", "children", "histogram":
				addFigures(sums, path, v)
			}
		}
	}
}

func TestSeveralRecordingsAddUp(t *testing.T) {
	paths := keptRecordings(t)
	views := []string{"export --format folded --weight calls", "export --format folded --weight wall --min-duration 1us"}
	for _, flags := range []string{"", "--graph", "--hist *", "--callers *", "--by len --rows 1000 -f parse", "--min-duration 5us --time 1us,", "--own --under main"} {
		views = append(views, "report --json "+flags)
	}
	for _, view := range views {
		add := func(sums map[string]float64, inputs string) {
			out, _, _ := gouprobe(view + " --symfs . -i " + inputs) // some recordings have nothing for a view
			var data any
			if json.Unmarshal([]byte(out), &data) == nil {
				addFigures(sums, "", data)
				return
			}
			for line := range strings.Lines(out) {
				at := strings.LastIndexByte(line, ' ')
				n, _ := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
				sums[line[:at]] += n
			}
		}
		got, want := map[string]float64{}, map[string]float64{}
		add(got, strings.Join(paths, " "))
		for _, path := range paths {
			add(want, path)
		}
		if strings.Contains(view, "--by") || strings.Contains(view, "--hist") || strings.Contains(view, "--callers") {
			// These fail on a recording without such calls, and so do not tell its losses.
			for _, sums := range []map[string]float64{got, want} {
				maps.DeleteFunc(sums, func(key string, _ float64) bool { return strings.Count(key, "/") == 1 })
			}
		}
		if len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("%s: together\n%v\none by one\n%v", view, got, want)
		}
	}
}

func TestSlowestOfSeveralRecordings(t *testing.T) {
	keptRecordings(t)
	const inputs = " -f lookup -i v1/demo.data v2/demo.data"
	text := outputOf(t, "report --slowest 2 --tree"+inputs)
	for _, path := range []string{"v1/demo.data", "v2/demo.data"} {
		_, tree, _ := strings.Cut(outputOf(t, "report --slowest 1 --tree -f lookup -i "+path), "\n")
		if !strings.Contains(text, "in "+path) || !strings.Contains(tree, "lookup(") || !strings.Contains(text, tree) {
			t.Errorf("no call of %s, which is\n%s\nin\n%s", path, tree, text)
		}
	}
}

func TestWhatSeveralRecordingsAreWarnedOf(t *testing.T) {
	keptRecordings(t)
	for line, want := range map[string]string{
		"report -i v1/demo.data ./v1/demo.data":               "./v1/demo.data is a file that has been named already, and counts once",
		"report -i v1/demo.data v1/killed.data":               "in v1/killed.data, the recording was not finished",
		"report -i v1/demo.data v2/demo.data":                 "v2/demo.data was recorded with patches and v1/demo.data with uprobes",
		"report -i v3/waits.data v2/demo.data":                "the time off the CPU is left out",
		"report -i v2/demo.data v1/demo.data --func prase":    `nothing matches the filters; did you mean "parse"?`,
		"pprof -o - -i v3/filtered.data v2/demo.data --own=1": "in v3/filtered.data, this was recorded with --root handle",
	} {
		if _, complaint, status := gouprobe(line); status != 0 || !strings.Contains(complaint, "gouprobe: warning: "+want) {
			t.Errorf("%s: status %d and %q; want %q", line, status, complaint, want)
		}
	}
	if twice := outputOf(t, "report -i v1/demo.data -i v1/demo.data"); twice != outputOf(t, "report -i v1/demo.data") {
		t.Errorf("a file that is named twice gives\n%s", twice)
	}
	// Time off the CPU that only some recordings have would look like that of all.
	for _, inputs := range []string{"v3/waits.data v2/demo.data", "v2/demo.data v3/waits.data"} {
		if out := outputOf(t, "report --json -i "+inputs) + outputOf(t, "export --format folded --weight off-cpu -i "+inputs); strings.Contains(out, "off_cpu") || strings.Count(out, "\n") != 1 {
			t.Errorf("%s give\n%s", inputs, out)
		}
	}
}

func TestWhatSeveralRecordingsAreRefusedFor(t *testing.T) {
	keptRecordings(t)
	archive, profile := filepath.Join(t.TempDir(), "archive.data"), filepath.Join(t.TempDir(), "profile.pb.gz")
	outputOf(t, "export --format archive -i v1/demo.data -o "+archive)
	const two = " -i v1/demo.data -i v2/demo.data"
	for line, want := range map[string]string{
		"script" + two:                                "this reads one recording, and -i names 2",
		"script --header" + two:                       "this reads one recording",
		"script -i v1/demo.data v2/demo.data":         "this reads one recording",
		"export --format perfetto" + two:              "this reads one recording",
		"export --format perf" + two:                  "this reads one recording",
		"export --format archive" + two:               "this reads one recording",
		"report --diff v1/late.data" + two:            "give -i once",
		"report --pid 1" + two:                        "choose by name with --comm",
		"pprof -o - --tid 1" + two:                    "choose by name with --comm",
		"pprof -o PROFILE --tid 1" + two:              "choose by name with --comm",
		"report --time 5.5," + two:                    "each has its own clock",
		"report -i absent" + two:                      `there is no recording "absent"`,
		"report -i v1/demo.data absent":               `unexpected argument "absent"`,
		"report v1/demo.data":                         "name a recording with -i FILE",
		"report -i v1/demo.data v1/demo.jsonl":        "cannot read v1/demo.jsonl: it is not a perf.data",
		"report -i ARCHIVE" + two:                     "one is a copy or an archive of the other",
		"pprof -o ARCHIVE -i v2/demo.data ARCHIVE":    "is the recording itself",
		"export --format archive -i ARCHIVE -f parse": "filters do not apply",
	} {
		out, complaint, status := gouprobe(line, "ARCHIVE", archive, "PROFILE", profile)
		if status != 1 || out != "" || !strings.Contains(complaint, want) {
			t.Errorf("%s: status %d, %q and %q; want %q", line, status, out, complaint, want)
		}
	}
	if _, err := os.Stat(profile); err == nil {
		t.Error("a refusal has left a profile")
	}
}
