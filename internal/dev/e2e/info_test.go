package e2e_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// infoJSON is a line of "gouprobe info --json".
type infoJSON struct {
	Command                                 []string
	Host, Kernel, Engine, Selection, Filter string
	Start                                   time.Time
	Calls                                   int
	LeftOut                                 int `json:"left_out_calls"`
	Objects                                 []infoObject
}

type infoObject struct {
	Path, State string
	BuildID     string `json:"build_id"`
	NotArchived bool   `json:"not_archived"`
	Traced      int    `json:"traced_functions"`
}

func infoOf(t *testing.T, path string) infoJSON {
	return jsonLines[infoJSON](t, gouprobe(t, "info", "--json", "-i", path))[0]
}

func TestInfoTellsHowARecordingWasMade(t *testing.T) {
	usePatches(t)
	program, before := testenv.Build(t, "gcc", "demo/app.c", "-g", "-O0"), time.Now()
	path := record(t, "-f", "parse", "--where", "ret < 0", "--", program, "two words", "\x1b[2J").Path
	got := infoOf(t, path)
	host, _ := os.Hostname()
	if !slices.Equal(got.Command, []string{program, "two words", "\x1b[2J"}) || got.Host != host || got.Engine != "patch" ||
		got.Kernel != strings.TrimSpace(testenv.Output(t, "uname", "-r")) || !strings.Contains(got.Selection, "parse") ||
		got.Filter != "--where 'ret < 0'" || got.Calls != 1 || got.LeftOut != 2 || got.Start.Before(before) || got.Start.After(time.Now()) {
		t.Errorf("info says %+v", got)
	}
	if text := gouprobe(t, "info", "-i", path); !strings.Contains(text, program+" 'two words' ") || strings.Contains(text, "\x1b") {
		t.Errorf("info says %q", text)
	}
}
