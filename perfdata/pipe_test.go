package perfdata

import (
	"bytes"
	"regexp"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestPerfReadsAPipeWhoseEventsComeBetweenOtherRecords(t *testing.T) {
	var f memFile
	w := modes[1].writer(t, &f)
	at := func(id, time uint64) Origin { return Origin{ID: id, PID: 42, TID: 42, Time: time} }
	addEvent(t, w, dummyEvent(1))
	addEvent(t, w, probeEvent("first", 700, 10))
	must(t, w.WriteComm(at(1, 1), Comm{PID: 42, TID: 42, Name: "app"}))
	must(t, w.FinishRound())
	addEvent(t, w, probeEvent("second", 701, 20))
	must(t, w.WriteSample(at(10, 2), ModeUser, probeSample(700, 1)))
	addEvent(t, w, probeEvent("unused", 702, 30))
	must(t, w.WriteSample(at(20, 3), ModeUser, probeSample(701, 2)))
	must(t, w.WriteSample(at(10, 4), ModeUser, probeSample(700, 3)))
	must(t, w.Close())
	if events := readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t).Events(); len(events) != 4 {
		t.Errorf("%d events", len(events))
	}
	testenv.OnBothPerfs(t, func(t *testing.T, perf testenv.Perf) {
		got := regexp.MustCompile(`probe_app:.*"`).FindAllString(perf.Output(t, bytes.NewReader(f.data), "script", "-i", "-"), -1)
		sameLines(t, got, []string{`probe_app:first: arg1=1 text="hi"`, `probe_app:second: arg1=2 text="hi"`, `probe_app:first: arg1=3 text="hi"`})
	})
}
