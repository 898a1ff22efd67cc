package perfdata

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

const kernelIP = 1<<64 - 1<<20

// deferredFile writes a record for each two bytes of a script: its kind and thread, and its cookie.
// The kinds are s for a sample, c for a chain and x for an exit; a capital is the second thread.
// The chain of a cookie is the cookie itself.
func deferredFile(t fataler, script string) []byte {
	var f memFile
	w := modes[0].writer(t, &f)
	addEvent(t, w, Event{IDs: []uint64{1}, Attr: Attr{
		Type: TypeSoftware, SampleType: baseFields | SampleCallchain, Flags: FlagSampleIDAll | flagDeferCallchain,
	}})
	for i := 0; i+1 < len(script); i += 2 {
		o, cookie := Origin{PID: 1, TID: 2 - uint32(script[i]>>5&1), Time: uint64(i + 1)}, uint64(script[i+1]&15)
		switch script[i] | 1<<5 {
		case 's':
			must(t, w.WriteSample(o, ModeKernel, &Sample{Callchain: []uint64{ContextKernel, kernelIP, contextUserDeferred, cookie}}))
		case 'c':
			must(t, w.writeWithOrigin(appendWords(beginRecord(nil, recordDeferredChain, 0), cookie, 1, cookie), o))
		case 'x':
			must(t, w.WriteExit(o, Task{PID: 1, TID: o.TID}))
		default: // a chain with a false length
			must(t, w.writeWithOrigin(appendWords(beginRecord(nil, recordDeferredChain, 0), cookie, 1<<script[i+1]+100), o))
		}
	}
	must(t, w.Close())
	return f.data
}

// userFrames returns the user frame of each sample, or a dash, and the warnings.
func userFrames(t *testing.T, script string, limit int) (frames, warnings string) {
	r, err := NewReader(bytes.NewReader(deferredFile(t, script)), ReaderOptions{Warn: func(s string) { warnings += s }})
	must(t, err)
	defer func() { _ = r.Close() }()
	r.deferred.limit = limit
	for i := 0; i+1 < len(script); i += 2 {
		record, err := r.Next()
		if must(t, err); record.Time != uint64(i+1) {
			t.Fatalf("record %d has the time %d", i/2, record.Time)
		}
		switch chain := record.Sample.Callchain; {
		case record.Type != RecordSample:
		case slices.Equal(chain, []uint64{ContextKernel, kernelIP}):
			frames += "-"
		case slices.Equal(chain, []uint64{ContextKernel, kernelIP, ContextUser, uint64(script[i+1] & 15)}):
			frames += fmt.Sprint(chain[3])
		default:
			t.Fatalf("record %d has the chain %x", i/2, chain)
		}
	}
	if _, err := r.Next(); err != io.EOF { //nolint:errorlint // Next promises this very value
		t.Fatal(err)
	}
	return frames, warnings
}

func TestDeferredChainsAreJoinedInTimeOrder(t *testing.T) {
	for script, want := range map[string]string{
		"s1c1": "1", "s1s1S2C2c1": "112", "s1c1s1": "11", "s1s2c2": "-2", "s1C1": "-", "s1x0c1": "-", "s1?9c1": "1", "s1": "-",
	} {
		if got, warnings := userFrames(t, script, maxHeld); got != want || warnings != "" {
			t.Errorf("%s: %s and %q, want %s", script, got, warnings, want)
		}
	}
}

func TestASleeperHoldsUpOnlySoMuch(t *testing.T) {
	got, warnings := userFrames(t, "s1"+strings.Repeat("S2C2", 100)+"s1c1", 10_000)
	if got != "-"+strings.Repeat("2", 100)+"1" || !strings.HasPrefix(warnings, "1 samples lack their user frames") {
		t.Errorf("%s and %q", got, warnings)
	}
}

func FuzzDeferredChains(f *testing.F) {
	f.Add("s1S2s1?1C2x0c1s1", uint16(1000))
	f.Fuzz(func(t *testing.T, script string, limit uint16) { userFrames(t, script, int(limit)) })
}

func TestDeferredChainsEqualPerfs(t *testing.T) {
	testenv.Kernel(t)
	perf, path := testenv.NewestPerf(t), filepath.Join(t.TempDir(), "perf.data")
	perf.Output(t, nil, "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-c", "200000", "--call-graph", "fp,defer", "-o", path,
		"dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=200", "status=none")
	c := readAll(bytes.NewReader(readFile(t, path)), ReaderOptions{}).clean(t)
	if len(c.ofType(recordDeferredChain)) == 0 {
		t.Skip("this kernel defers no chains")
	}
	// perf lists a sample when its chain comes, and user frames by their offsets in their files.
	const inPage = 0xfff
	want := map[string][]uint64{}
	for sample := range strings.SplitSeq(strings.TrimSpace(perf.Output(t, nil, "script", "-i", path, "--ns", "--no-inline", "-F", "time,ip")), "\n\n") {
		words := strings.Fields(sample)
		for _, word := range words[1:] {
			var address uint64
			_, err := fmt.Sscanf(word, "%x", &address)
			must(t, err)
			want[words[0]] = append(want[words[0]], address&inPage)
		}
	}
	complete := 0
	for _, r := range c.samples() {
		var got []uint64
		for _, address := range r.Sample.Callchain {
			if address < ContextMax {
				got = append(got, address&inPage)
			}
		}
		// perf does not join a sample that comes after its chain.
		perfs := want[fmt.Sprintf("%d.%09d:", r.Time/1e9, r.Time%1e9)]
		if slices.Equal(got, perfs) && slices.Contains(r.Sample.Callchain, ContextUser) {
			complete++
		} else if kernel := slices.Index(append(r.Sample.Callchain, ContextUser), ContextUser) - 1; len(perfs) > kernel+1 {
			t.Errorf("at %d: %x, and perf has %x", r.Time, got, perfs)
		}
	}
	if complete <= len(c.samples())/2 {
		t.Errorf("%d of %d samples have perf's user frames", complete, len(c.samples()))
	}
}
