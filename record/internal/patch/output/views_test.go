package output

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/profile"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	figures "github.com/gouprobe/gouprobe/internal/view/table"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

// The same run must have the same durations in each view, however long it has waited for the recorder.
func TestNoViewCountsAWait(t *testing.T) {
	type source = stream.Source
	views := map[string]func(io.Writer, source) error{
		"tree":      func(w io.Writer, s source) error { return listing.Tree(w, s, listing.Options{}) },
		"report":    func(w io.Writer, s source) error { return figures.Functions(w, s, figures.Options{JSON: true}) },
		"histogram": func(w io.Writer, s source) error { return figures.Histogram(w, s, "*", figures.Options{}) },
		"callers":   func(w io.Writer, s source) error { return figures.Callers(w, s, "*", figures.Options{}) },
		"min-duration": func(w io.Writer, s source) error {
			s.Filter.MinDuration = time.Microsecond
			return listing.Tree(w, s, listing.Options{})
		},
		"profile": func(w io.Writer, s source) error {
			s.Filter.Exclude = []string{"beta"}
			events, err := stream.Open(s)
			check(t, err)
			defer events.Close()
			return profile.Folded(w, events, "wall")
		},
	}
	eachForm(t, stackModes["auto"], func(t *testing.T, o Options) {
		var paths []string
		for _, waits := range []bool{false, true} {
			p := newRun(t, 0, o, sink.Options{})
			p.waits = waits
			p.wander(1000, 1)
			if waited := p.threads[0].waited; waits != (waited > 0) {
				t.Fatalf("the thread has waited for %d ns", waited)
			}
			p.finish()
			paths = append(paths, p.path)
		}
		for name, view := range views {
			var without, with bytes.Buffer
			check(t, view(&without, source{Path: paths[0]}))
			check(t, view(&with, source{Path: paths[1]}))
			if with.String() != without.String() || !strings.Contains(with.String(), "gamma") {
				t.Errorf("%s with waits:\n%.1000s\nwithout:\n%.1000s", name, &with, &without)
			}
		}
	})
}

func TestLossIsBlamedOnTheBound(t *testing.T) {
	p := newRun(t, 0, Options{}, sink.Options{MaxSize: 32 << 10})
	p.loop(1000)
	p.finish()
	var text bytes.Buffer
	check(t, figures.Functions(&text, stream.Source{Path: p.path}, figures.Options{}))
	if !strings.Contains(text.String(), "--max-size") {
		t.Errorf("%s", &text)
	}
}

func TestListingsShowAWait(t *testing.T) {
	p := newRun(t, 0, Options{}, sink.Options{})
	p.call(p.threads[0], alpha)
	p.wait(p.threads[0], 5e6)
	p.finish()
	var fields listing.Fields
	check(t, fields.Set("trace"))
	var text, json bytes.Buffer
	check(t, listing.Text(&text, stream.Source{Path: p.path}, listing.Options{Fields: fields}))
	check(t, listing.JSON(&json, stream.Source{Path: p.path}, listing.Options{}))
	if !strings.Contains(text.String(), "ns waited=5.000ms") || !strings.Contains(json.String(), `"waited":5000000`) {
		t.Errorf("%s%s", &text, &json)
	}
}
