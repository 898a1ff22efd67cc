package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// duckDB runs a query in a folder. "make deps" puts DuckDB in the cache.
func duckDB[Row any](t *testing.T, dir, query string) []Row {
	t.Helper()
	program := filepath.Join(testenv.Root(), ".cache", "duckdb", "bin", "duckdb")
	if _, err := os.Stat(program); err != nil {
		program = testenv.Tool(t, "duckdb")
	}
	argv := []string{program, "-init", os.DevNull, "-batch", "-jsonlines", "-c", "SET autoinstall_known_extensions = false; " + query}
	o := startJob(t, argv, func(cmd *exec.Cmd) { cmd.Dir = dir }).finish()
	if o.Status != 0 {
		t.Fatalf("%s: %s", query, o.Stderr)
	}
	return jsonLines[Row](t, strings.TrimPrefix(o.Stdout, "{\n")) // DuckDB 1.5 prints that for no rows
}

// sumRow is a row of the manual's first query. DuckDB prints its sums as strings.
type sumRow struct {
	Func               string
	Calls              int
	Total, Self        json.Number
	Min, P50, P99, Max uint64
}

// judgeParquet compares each row with the listing, and the manual's first query with the table.
func (v viewed) judgeParquet(events []*exportedEvent) {
	v.Helper()
	dir := v.TempDir()
	check(v.T, os.Mkdir(dir+"/calls", 0o700))
	v.run("export", "--format", "parquet", "-o", dir+"/calls/host.parquet")
	type row struct {
		exportedEvent
		ID, Parent, Lost uint64
		Start            *uint64
		OffCPU           [3]*uint64
	}
	rows := duckDB[row](v.T, dir, `SELECT *, [blocked, preempted, off_cpu_unknown] AS offcpu FROM 'calls/host.parquet'`)
	returns := slices.DeleteFunc(slices.Clone(events), func(e *exportedEvent) bool { return e.Type != "return" })
	if len(rows) != len(returns) {
		v.Fatalf("%d rows for %d calls", len(rows), len(returns))
	}
	entries, lost := map[uint64]*exportedEvent{}, uint64(0)
	for i, r := range rows {
		entries[r.ID], lost = returns[i].entry, lost+r.Lost
	}
	for i, r := range rows {
		e := returns[i]
		entry, start, offCPU := cmp.Or(e.entry, e), (*uint64)(nil), [3]*uint64{}
		if e.entry != nil {
			start = &entry.Time
		}
		if e.Blocked != nil {
			offCPU = [...]*uint64{e.Blocked, e.Preempted, &e.Unknown}
		}
		got := []any{r.PID, r.TID, r.Track, r.Depth, r.Object, r.Source, r.Start, r.Dur, r.Waited, r.OffCPU, r.End, r.Args, r.Ret}
		want := []any{e.PID, entry.TID, e.Track, e.Depth, e.Object, e.Source, start, e.Dur, e.Waited, offCPU, e.End, entry.Args, e.Ret}
		got, want = append(got, r.ArgsPretty, r.RetPretty), append(want, entry.ArgsPretty, e.RetPretty)
		_, hasParent := entries[r.Parent]
		if !reflect.DeepEqual(got, want) || !sameName(r.Func, e.Func) || !sameName(r.Symbol, e.Symbol) || !sameName(r.Comm, entry.Comm) ||
			entries[r.Parent] != e.outer || hasParent != (r.Parent != 0) {
			v.Fatalf("row %d is\n%+v\nfor\n%+v\n%+v", i, r, entry, e)
		}
	}
	table := v.report()
	if len(entries) != len(rows) || lost != table.Lost {
		v.Errorf("%d ids for %d rows, and %d of %d lost samples", len(entries), len(rows), lost, table.Lost)
	}
	expectReportsFigures(v.T, duckDB[sumRow](v.T, dir, manualExamples(v.T, "sql")[0]), table.Functions)
}

func expectReportsFigures(t *testing.T, sums []sumRow, table []viewRow) {
	t.Helper()
	for _, want := range table {
		i := slices.IndexFunc(sums, func(r sumRow) bool { return sameName(r.Func, want.Func) })
		if i < 0 {
			t.Fatalf("the query has no row for %q", want.Func)
		}
		got := sums[i]
		near := func(exact, reported uint64) bool { // as docs/report.md promises
			return exact == reported || want.Calls > 256 && max(exact, reported)-min(exact, reported) <= exact*8/1000
		}
		if got.Calls != want.Calls || got.Min != want.Min || got.Max != want.Max || !near(got.P50, want.P50) || !near(got.P99, want.P99) ||
			string(cmp.Or(got.Total, "0")) != fmt.Sprint(want.Total) || string(cmp.Or(got.Self, "0")) != fmt.Sprint(want.Self) {
			t.Errorf("the query has %+v, and the table %+v", got, want)
		}
	}
	if len(sums) != len(table) {
		t.Errorf("the query has %d functions, and the table %d", len(sums), len(table))
	}
}

func TestParquetOfSeveralRowGroups(t *testing.T) {
	usePatches(t)
	app, dir := testenv.Build(t, "gcc", "exports/app.c", "-g", "-O0", "-pthread"), t.TempDir()
	v := viewed{T: t, path: recordUnharmed(t, nil, app, "350000").Path}
	check(t, os.Mkdir(dir+"/calls", 0o700))
	check(t, os.WriteFile(dir+"/calls/piped.parquet", []byte(v.run("export", "--format", "parquet")), 0o600))
	expectReportsFigures(t, duckDB[sumRow](t, dir, manualExamples(t, "sql")[0]), v.report().Functions)
	const query = `SELECT (SELECT num_row_groups FROM parquet_file_metadata('calls/*')) AS groups, count(*) AS strays
		FROM 'calls/*.parquet' a LEFT JOIN 'calls/*.parquet' b ON a.parent = b.id
		WHERE a.func = 'lookup' AND a.depth > 1 AND (a.args->>'key') IS DISTINCT FROM (b.args->>'size')`
	if got := fmt.Sprint(duckDB[map[string]any](t, dir, query)); got != "[map[groups:2 strays:0]]" {
		t.Errorf("got %s", got)
	}
}

func TestDuckDBRunsTheManualsQueries(t *testing.T) {
	overlap(t)
	queries, dir := manualExamples(t, "sql"), t.TempDir()
	if len(queries) != 3 {
		t.Fatalf("the page has %d queries", len(queries))
	}
	check(t, os.Mkdir(dir+"/calls", 0o700))
	type hostRow struct {
		Host  string
		Calls int
		Bytes json.Number
		P99   uint64
	}
	var hosts []hostRow
	calls, failed := 0, 0
	for host, requests := range map[string]int{"web1": 250, "web2": 100} {
		v := viewed{T: t, path: filepath.Join(dir, host+".data")}
		o := execute(t, testenv.Tool(t, "unshare"), "--user", "--map-root-user", "--uts", "sh", "-c", `hostname "$0" && exec "$@"`, host,
			gouprobePath, "record", "--engine=patch", "-o", v.path, testenv.Build(t, "gcc", "exports/app.c", "-g", "-O0", "-pthread"), fmt.Sprint(requests))
		if strings.HasPrefix(o.Stderr, "unshare") {
			testenv.Missing(t, "no other host name can be set: %s", o.Stderr)
		}
		v.run("export", "--format", "parquet", "-o", filepath.Join(dir, "calls", host+".parquet"))
		bytes := 0
		for _, n := range figures(t, o.Stdout, `(\d+)\n`) {
			bytes += n
		}
		hosts, calls = append(hosts, hostRow{host, requests, json.Number(fmt.Sprint(bytes)), rowsOf(t, v.path)["handle"].P99}), calls+requests
		failed += len(only(readEvents(t, v.path, "--under", "handle", "--where", "ret == -1"), "call", "lookup"))
	}

	if rows := duckDB[sumRow](t, dir, queries[0]); !slices.ContainsFunc(rows, func(r sumRow) bool { return r.Func == "handle" && r.Calls == calls }) {
		t.Errorf("want %d calls of handle in %+v", calls, rows)
	}
	if got, want := fmt.Sprint(duckDB[map[string]any](t, dir, queries[1])), fmt.Sprintf("[map[failed:%d verb:GET]]", failed); got != want || failed == 0 {
		t.Errorf("got %s, want %s", got, want)
	}
	got, byHost := duckDB[hostRow](t, dir, queries[2]), func(a, b hostRow) int { return strings.Compare(a.Host, b.Host) }
	if slices.SortFunc(hosts, byHost); !slices.Equal(slices.SortedFunc(slices.Values(got), byHost), hosts) || got[0].P99 < got[1].P99 {
		t.Errorf("got %+v, want %+v", got, hosts)
	}

	const texts = `SELECT args_text, ret_text, started_at BETWEEN now() - INTERVAL 1 HOUR AND now() AS recent FROM 'calls/web1.parquet' WHERE args->>'size' = '37' LIMIT 1`
	mentions(t, fmt.Sprint(duckDB[map[string]any](t, dir, texts)), `args_text:verb="GET", size=37 recent:true ret_text:0]`)
}
