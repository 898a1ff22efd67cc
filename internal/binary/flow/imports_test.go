package flow_test

import (
	"fmt"
	"maps"
	"regexp"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

func TestCallsOfImportsEqualObjdumps(t *testing.T) {
	const startup = "__cxa_finalize" // its caller has no unwind entry
	for _, program := range []string{"ls", "sqlite3"} {
		path := testenv.Tool(t, program)
		want := map[string]string{}
		branch := regexp.MustCompile(`(?m)^ *(\w+):\t(?:call|j\w+) +\w+ <(\w+)@plt>$`)
		for _, m := range branch.FindAllStringSubmatch(testenv.Output(t, "objdump", "-d", "-j", ".text", "--no-show-raw-insn", path), -1) {
			if m[2] != startup {
				want[m[1]] = m[2]
			}
		}
		f := testobj.Open(t, path)
		got := map[string]string{}
		for _, im := range flow.New(f).Imports(func(name string) bool { return name != startup }) {
			for _, call := range im.Calls {
				if call.ByStub {
					got[fmt.Sprintf("%x", uint64(call.Addr))] = im.Name
				}
			}
		}
		if len(want) < 100 || !maps.Equal(got, want) {
			t.Errorf("%s: %d calls, and objdump has %d", program, len(got), len(want))
		}
	}
}
