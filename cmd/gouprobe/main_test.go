package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestMistakesAreExplained(t *testing.T) {
	app := testenv.Build(t, "gcc", "demo/app.c", "-g", "-O0")
	t.Chdir(testenv.Testdata("recordings/v1"))
	for line, want := range map[string]string{
		"doktor":                           `no command "doktor"; did you mean "doctor"?`,
		"zebra":                            `no command "zebra"; "gouprobe --help" lists them`,
		"doctor now":                       `unexpected argument "now"`,
		"record -p x":                      `--pid "x": want whole numbers`,
		"record --duration 5x":             `--duration "5x": want seconds, or a time with its unit`,
		"record --duration -1 APP":         "--duration must be positive",
		"record --pid= APP":                "the list is empty",
		"record -t 4194305 4194306":        `"4194306" looks like one more id`,
		"report --pid 1 2":                 `"2" looks like one more id`,
		"record --call-graph dwarf,1M APP": "bytes, as in dwarf,8k",
		"record --engine patch -f parse,serve APP":      "for several, write -f parse -f serve",
		"record --engine fast APP":                      `choose from auto, uprobe, patch`,
		"record --pack yes APP":                         `choose from auto, always, never`,
		"record --engine patch -a -x APP":               "-a needs uprobes; use --engine uprobe",
		"record --engine patch --attach bpf APP":        "--attach bpf needs uprobes; use --engine uprobe",
		"record --engine patch --returns uretprobe APP": "--returns uretprobe needs uprobes; use --engine uprobe",
		"record --engine uprobe --pack always APP":      "add --engine patch",
		"script":                                   `there is no recording "perf.data"`,
		"script --depth x":                         `--depth "x": want a whole number; see "gouprobe script --help"`,
		"script --tree --json":                     "--tree and --json do not go together",
		"script --tree --fold --no-fold":           "--fold and --no-fold do not go together",
		"script --calls":                           "--calls needs --json",
		"script -F sym":                            "so add ip",
		"report --slowest 1 --sort min":            "--slowest and --sort do not go together",
		"report -i - --diff -":                     "only one of the two",
		"report -i demo.data --diff absent":        `there is no recording "absent"`,
		"report -i events.data --slowest 1":        "only single events",
		"report -i events.data --hist parse":       "only single events",
		"report -i events.data --diff events.data": "only single events",
		"pprof --http=8080":                        "want HOST:PORT",
		"pprof --http -o x":                        "--output and --http do not go together",
		"export --format perf --weight calls":      "--weight applies to",
		"probe -F --del x":                         "--funcs and --del do not go together",
		"probe -x demo.data/x -F":                  "not a directory; give a path",
		"probe -x APP -F prase":                    `did you mean "parse"?`,
		"probe -x APP -L parse:900":                "the last line with code is",
		"probe -x APP -V one -V two":               "\ngouprobe: no function matches \"two\"",
		"probe -x APP -D app.c":                    "a source file needs a line, as in app.c:25",
	} {
		out, complaint, status := gouprobe(line, "APP", app)
		if status != 1 || out != "" || !strings.Contains(complaint, want) {
			t.Errorf("%s: status %d, %q and %q; want %q", line, status, out, complaint, want)
		}
	}
}

func TestDoubtsAreWarnedOf(t *testing.T) {
	t.Chdir(testenv.Testdata("recordings/v1"))
	for line, want := range map[string]string{
		"report -i demo.data -f prase":                  `nothing matches the filters; did you mean "parse"?`,
		"report -i demo.data --under sevre":             `nothing matches the filters; did you mean "serve"?`,
		"report -i demo.data -f parse --tid 1":          "nothing matches the filters\n",
		"report -i demo.data -f parse --diff late.data": "in the old recording, nothing matches",
		"report -i demo.data --exclude parse,serve":     `--exclude takes no list, so "parse,serve" is one name; for several, write --exclude parse --exclude serve`,
		"report -i demo.data --where lne>1":             `nothing matches the filters; no value named "lne" was seen; did you mean "len"?`,
		"report -i demo.data --where mode!=STRCT":       `in --where, "mode" was never "STRCT"; did you mean "STRICT"?`,
		"report -i demo.data --where ret==OK||len>0":    `in --where, "ret" is a number`,
		"report -i demo.data --debug-dir absent":        `--debug-dir "absent" is not a folder`,
	} {
		if _, complaint, status := gouprobe(line); status != 0 || !strings.Contains(complaint, "gouprobe: warning: "+want) {
			t.Errorf("%s: status %d and %q; want %q", line, status, complaint, want)
		}
	}
}

func TestExportsAreReproducible(t *testing.T) {
	t.Chdir(testenv.Testdata("recordings/v1"))
	for _, view := range []string{"pprof", "export --format perf", "export --format perfetto", "export --format flamegraph"} {
		path, files := filepath.Join(t.TempDir(), "out"), map[string]bool{}
		for range 8 {
			if _, complaint, status := gouprobe(view+" -i late.data --symfs . -o OUT", "OUT", path); status != 0 {
				t.Fatalf("%s: %s", view, complaint)
			}
			data, err := os.ReadFile(path)
			must(t, err)
			files[string(data)] = true
		}
		if len(files) != 1 {
			t.Errorf("%s wrote %d different files", view, len(files))
		}
	}
}

func TestEveryReportInJSONCountsWhatIsMissing(t *testing.T) {
	t.Chdir(testenv.Testdata("recordings/v1"))
	for _, flags := range []string{"", "--hist parse", "--callers parse", "--slowest 1", "--diff demo.data"} {
		out, _, _ := gouprobe("report --json -i demo.data " + flags)
		var fields map[string]any
		if err := json.Unmarshal([]byte(out), &fields); err != nil || fields["lost"] != 0.0 || fields["dropped_returns"] != 0.0 {
			t.Errorf("%s: %v in %s", flags, err, out)
		}
	}
}

func TestVerboseIsASwitchThatCounts(t *testing.T) {
	for line, want := range map[string]levelFlag{"": 0, "-v": 1, "-vv": 2, "--verbose=true": 1, "-v --verbose=false": 0, "-v -v=1": 2} {
		flags := newRecordCommand().Flags()
		if err := flags.Parse(strings.Fields(line)); err != nil {
			t.Errorf("%q: %v", line, err)
		} else if got := *flags.Lookup("verbose").Value.(*levelFlag); got != want {
			t.Errorf("%q gives the level %d", line, got)
		}
	}
}
