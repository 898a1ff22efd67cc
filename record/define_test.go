package record

import (
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/choose/selection"
)

func TestManySitesStayWithTracefsAndWarnOnce(t *testing.T) {
	var warnings []string
	p := &probes{opts: &Options{Command: []string{"app"}, Warn: func(text string) { warnings = append(warnings, text) }}}
	if err := p.opts.normalize(); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ sites, warnings int }{{manySites, 0}, {1, 1}, {manySites, 1}} {
		links, err := p.wantsLinks([]*selection.Set{{Probes: make([]selection.Probe, step.sites)}})
		p.sites += uint32(step.sites)
		if links || err != nil || len(warnings) != step.warnings {
			t.Fatalf("at %d sites: links %v, error %v, warnings %q", p.sites, links, err, warnings)
		}
	}
	if !strings.Contains(warnings[0], "20001 probes") || !strings.Contains(warnings[0], "--attach bpf") {
		t.Errorf("the warning is %q", warnings[0])
	}
}
