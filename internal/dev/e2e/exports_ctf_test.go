package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var (
	ctfLine  = regexp.MustCompile(`^\[(\d+)\] (?:\S+ )??(\S+): \{ (vpid = .*?, cpu = -?\d+) \}, \{ (.*) \}\n$`)
	ctfField = regexp.MustCompile(`(\w+) = ("(?:[^"\\]|\\.)*"|[^,]+)`)
	// ctfEscapes turns babeltrace2's escapes into Go's.
	ctfEscapes = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `\?`, `?`)
)

func ctfFields(t *testing.T, text string) map[string]any {
	fields := map[string]any{}
	for _, m := range ctfField.FindAllStringSubmatch(text, -1) {
		if fields[m[1]] = json.Number(m[2]); m[2][0] == '"' {
			s, err := strconv.Unquote(ctfEscapes.Replace(m[2]))
			check(t, err)
			fields[m[1]] = s
		}
	}
	return fields
}

// babeltrace exports a CTF trace and returns what babeltrace2 lists, and the folder. The only
// warnings must be those of the samples that were lost.
func (v viewed) babeltrace() (text, folder string) {
	v.Helper()
	folder = v.file("trace", "export", "--format", "ctf")
	o := execute(v, testenv.Tool(v, "babeltrace2"), "--clock-cycles", "--no-delta", folder)
	lost := uint64(0)
	for line := range strings.Lines(o.Stderr) {
		var n uint64
		if _, err := fmt.Sscanf(line, "WARNING: Tracer discarded %d event", &n); err != nil {
			v.Fatalf("babeltrace2: %s", o.Stderr)
		}
		lost += n
	}
	if want := v.report().Lost; o.Status != 0 || lost != want {
		v.Fatalf("babeltrace2: status %d and %d discarded events, want %d", o.Status, lost, want)
	}
	return o.Stdout, folder
}

// judgeCTF compares what babeltrace2 reads with the listing. It also builds call stacks as Trace Compass
// does, which has one for each vpid, vtid and procname, and looks up addr in the file of names.
func (v viewed) judgeCTF(events []*exportedEvent) {
	v.Helper()
	text, folder := v.babeltrace()
	symbols, err := os.ReadFile(filepath.Join(folder, "names", "functions.txt"))
	check(v.T, err)
	lines := strings.SplitAfter(text, "\n")
	stacks := map[string][]*exportedEvent{}
	for _, e := range events {
		if e.Type == "lost" {
			continue
		}
		m := ctfLine.FindStringSubmatch(lines[0])
		if m == nil {
			v.Fatalf("babeltrace2 has %q for %+v", lines[0], e)
		}
		context, fields := ctfFields(v.T, m[3]), newTypedFields(ctfFields(v.T, m[4]), false)
		lane, name := fmt.Sprint(context["vpid"], " ", context["vtid"], " ", context["procname"]), e.Event
		switch stack := stacks[lane]; {
		case e.Type == "call":
			name, stacks[lane] = "lttng_ust_cyg_profile_fast:func_entry", append(stack, e)
		case e.Type == "return" && e.entry == nil:
			name = "gouprobe:exit_without_entry"
		case e.Type == "return":
			if len(stack) == 0 || stack[len(stack)-1] != e.entry {
				v.Fatalf("a viewer would end another call at %s", lines[0])
			}
			name, stacks[lane] = "lttng_ust_cyg_profile_fast:func_exit", stack[:len(stack)-1]
		}
		fn, _ := fields.take("func")
		if e.Type == "event" {
			fields.take("ip")
			if e.Period > 0 {
				fields.expectTime("period", &e.Period)
			}
		} else {
			addr, _ := fields.take("addr")
			n, _ := strconv.ParseUint(fmt.Sprint(addr), 0, 64)
			_, listed, _ := strings.Cut(string(symbols), fmt.Sprintf("%016x T ", n))
			if listed, _, _ = strings.Cut(listed, "\n"); !sameName(listed, e.Func) || !sameName(fn, e.Func) {
				v.Fatalf("%s is not named %q in\n%s", lines[0], e.Func, symbols)
			}
		}
		got := fmt.Sprint(strings.TrimLeft(m[1], "0"), " ", m[2], " ", context["vpid"], " ", context["tid"], " ", context["cpu"])
		want := fmt.Sprint(e.Time, " ", name, " ", e.PID, " ", e.TID, " ", e.CPU)
		if faults := fields.expectEvent(e); got != want || len(faults) > 0 {
			v.Fatalf("babeltrace2 has %swant %s; %q", lines[0], want, faults)
		}
		lines = lines[1:]
	}
	for lane, stack := range stacks {
		if len(stack) > 0 {
			v.Errorf("%d calls of %s never end", len(stack), lane)
		}
	}
	if len(lines) > 1 {
		v.Errorf("babeltrace2 has further events: %q", lines)
	}
}

// sameName reports whether an exported name, which may be escaped, is one of the listing's JSON.
func sameName(exported any, want string) bool {
	got, _ := exported.(string)
	if unescaped, err := strconv.Unquote(`"` + got + `"`); err == nil && strings.ToValidUTF8(unescaped, "\ufffd") == want {
		return true
	}
	return regexp.MustCompile(`\\x[89a-f].`).ReplaceAllString(got, "\ufffd") == strings.ReplaceAll(names.Escape(want), `\ufffd`, "\ufffd")
}

func TestCTFNeedsAFolderOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "metadata"), []byte("another tracer's"), 0o600))
	for path, want := range map[string]string{
		"-": "name one with -o", dir: `it holds "metadata"`, dir + "/metadata": "not a directory", dir + "/a/b": "no such file",
	} {
		o := tryGouprobe(t, "export", "--format", "ctf", "-i", testenv.Testdata("recordings/v1/demo.data"), "-o", path)
		if mentions(t, o.Stderr, want); o.Status != 1 {
			t.Errorf("%s: status %d", path, o.Status)
		}
	}
	mentions(t, tryGouprobe(t, "export", "--format", "ctf", "-i", dir+"/metadata", "-o", dir).Stderr, "is the recording itself")
	o := tryGouprobe(t, "export", "--format", "ctf", "-i", dir+"/absent.data", "-o", dir+"/trace")
	if entries, _ := os.ReadDir(dir); o.Status != 1 || len(entries) != 1 || filesIn(t, dir)[dir+"/metadata"] != "another tracer's" {
		t.Errorf("%+v; the folder has %v", o, entries)
	}
}
