package uprobe

import (
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

func TestManySitesStayWithTracefsAndWarnOnce(t *testing.T) {
	var warnings []string
	out := sink.New(sink.Options{Warn: func(text string) { warnings = append(warnings, text) }}, new(cleanup.Stack))
	p := &definer{env: engine.Env{Options: engine.Options{Attach: engine.AttachTracefs}, Sink: out}}
	for _, step := range []struct{ sites, warnings int }{{manySites, 0}, {1, 1}, {manySites, 1}} {
		links, err := p.wantsLinks([]*sites.Set{{Probes: make([]sites.Probe, step.sites)}})
		p.sites += uint32(step.sites)
		if links || err != nil || len(warnings) != step.warnings {
			t.Fatalf("at %d sites: links %v, error %v, warnings %q", p.sites, links, err, warnings)
		}
	}
	if !strings.Contains(warnings[0], "20001 probes") || !strings.Contains(warnings[0], "--attach bpf") {
		t.Errorf("the warning is %q", warnings[0])
	}
}
