package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func requestsProgram(t *testing.T) string {
	return testenv.Build(t, "gcc", "views/requests.c", "-g", "-O0")
}

// viewRequests records so many requests, and returns the program's own account of them too.
func viewRequests(t *testing.T, count string) (viewed, map[string]int) {
	r := record(t, "--string-len", "16", "--", requestsProgram(t), count)
	told := map[string]int{}
	for pair := range slices.Chunk(strings.Fields(r.Stdout), 2) {
		told[pair[0]] = parseJSON[int](t, pair[1])
	}
	return viewed{T: t, path: r.Path}, told
}

type valueRow struct {
	viewRow
	By   map[string]any
	Rest *struct{ Values int }
}

func (v viewed) by(flags ...string) []valueRow {
	v.Helper()
	return parseJSON[struct{ Functions []valueRow }](v.T, v.run(append([]string{"report", "--json"}, flags...)...)).Functions
}

type graphRow struct {
	viewRow
	Recursive, Rest bool
	Children        []graphRow
}

func TestReportByValue(t *testing.T) {
	usePatches(t)
	v, told := viewRequests(t, "1000")
	got := map[string]int{}
	for _, r := range v.by("--by", "req.verb, ret", "-f", "handle") {
		if got[r.By["req.verb"].(string)] += r.Calls; r.By["ret"] != 0.0 {
			got["failed"] += r.Calls
		}
	}
	if !maps.Equal(got, told) {
		t.Errorf("got %v, want %v", got, told)
	}

	rows, whole := v.by("--by", "id", "--rows", "5"), rowsOf(t, v.path)["handle"]
	var total uint64
	for _, r := range rows {
		total += r.Total
	}
	slow := slices.IndexFunc(rows, func(r valueRow) bool { return r.By["id"] == 750.0 && r.Calls == 1 && r.Max >= 200e6 })
	if len(rows) != 6 || slow < 0 || rows[5].Rest == nil || rows[5].Rest.Values != 995 || rows[5].Calls != 995 || total != whole.Total {
		t.Errorf("the rows of a thousand ids: %+v", rows)
	}
	file, err := os.Open(v.path)
	check(t, err)
	defer func() { _ = file.Close() }()
	piped := startJob(t, []string{gouprobePath, "report", "-i", "-", "--by", "id"}, func(c *exec.Cmd) { c.Stdin = file }).finish()
	if want := v.run("report", "--by", "id"); piped.Stdout != want || !strings.Contains(want, "(970 other values)") {
		t.Errorf("from the standard input:\n%s\nfrom the file:\n%s", piped.Stdout, want)
	}

	expectMatches(t, v.run("report", "--by", "path"), `^ *500 .*  "/\\x1b\[2J"$`, `^ *500 .*  "/a/path/that/is/"\.\.\.$`, `was cut`)
	mentions(t, tryGouprobe(t, "report", "-i", v.path, "--by", "req.vreb").Stderr, `did you mean "req.verb"?`)
	mentions(t, tryGouprobe(t, "report", "-i", v.path, "--by", "id>1").Stderr, "is not the name of a value")

	events := viewed{T: t, path: record(t, "-e", "requests.c:30 req.verb", "--", requestsProgram(t), "1000").Path}
	expectMatches(t, events.run("report", "--by", "verb"), fmt.Sprintf(`^ *%d +\S+%% +GET$`, told["GET"]), `^ *1 +0.1% +SCAN$`)
}

func TestReportAsTrees(t *testing.T) {
	usePatches(t)
	v, _ := viewRequests(t, "1000")
	graph := func(flags ...string) map[string]graphRow {
		paths := map[string]graphRow{}
		var add func(string, []graphRow) uint64
		add = func(path string, rows []graphRow) (total uint64) {
			for _, r := range rows {
				paths[path+r.Func], total = r, total+r.Total
				if inside := add(path+r.Func+" ", r.Children); flags == nil && !r.Rest && r.Total != r.Self+inside {
					t.Errorf("%s%s takes %d, of which %d are its own and %d its callees'", path, r.Func, r.Total, r.Self, inside)
				}
			}
			return total
		}
		add("", parseJSON[struct{ Graph []graphRow }](t, v.run(append([]string{"report", "--graph", "--json"}, flags...)...)).Graph)
		return paths
	}
	paths := graph()
	for path, calls := range map[string]int{"main serve handle": 1000, "main serve handle lookup": 999, "main serve handle walk": 4, "main serve handle walk lookup": 1} {
		if paths[path].Calls != calls || paths[path].Recursive != (calls == 4) {
			t.Errorf("%s: %+v", path, paths[path])
		}
	}
	if paths := graph("--under", "handle", "--exclude", "walk"); len(paths) != 3 || paths["handle lookup"].Calls != 1000 {
		t.Errorf("with filters: %+v", paths)
	}
	expectMatches(t, v.run("report", "--graph", "--under", "serve"), `serve\n *1000 .* └ handle\n(.*\n)* *4 .* walk \(recursive\)\n *1 .* └ lookup$`)
	expectMatches(t, v.run("report", "--slowest", "1", "--tree", "-f", "handle", "--where", "id == 750"),
		`\A# \S+s in requests, pid .*\n.*\| handle\(id=750, .*\n.*\|   nap\(ms=200\)\n(.*\n)*.*\|           lookup\(key=0\) = 0$`)
	if calls := v.report("--slowest", "3", "--root", "handle", "--where", "id == 750").Slowest; len(calls) != 1 || calls[0].Func != "handle" {
		t.Errorf("with --root, the slowest are %+v", calls)
	}
}

func TestReportOfChanges(t *testing.T) {
	usePatches(t)
	before, _ := viewRequests(t, "1000")
	after, _ := viewRequests(t, "1500")
	expectMatches(t, after.run("report", "--diff", before.path), `^ *1500 +\+50% .* handle$`, `^ *1 += .*%\? .* main$`, "within the noise")
	type change struct {
		Percent float64
		Verdict string
	}
	type table struct {
		Functions []struct{ Change map[string]change }
	}
	got := parseJSON[table](t, after.run("report", "--json", "-f", "handle", "--diff", before.path)).Functions[0].Change
	// One call of 200 ms makes up most of the total, so that has a wide spread.
	if got["calls"] != (change{50, "changed"}) || got["total_ns"].Verdict != "noise" || got["max_ns"].Verdict != "too_few" {
		t.Errorf("got %+v", got)
	}
}
