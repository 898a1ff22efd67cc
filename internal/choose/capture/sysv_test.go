package capture

import (
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// gcc's own location lists judge the ABI rules, on every function of libc that has both.
func TestABIAgreesWithLibc(t *testing.T) {
	p := open(t, "/lib/x86_64-linux-gnu/libc.so.6", Options{})
	if !p.info.Available() {
		testenv.Missing(t, "libc6-dbg is not installed")
	}
	judged, unknown, total := 0, 0, 0
	for _, fn := range p.file.Funcs() {
		d := p.describe(fn)
		if d == nil || cloned(fn, d) {
			continue
		}
		located := p.locate(d, d.Params)
		for i, s := range p.sysvParams(d, d.Params, classify(d.Result)) {
			if judged++; contradicts(located[i], s.origins) {
				t.Errorf("%s: %s is at %v, not %v", fn.Symbol, d.Params[i].Name, located[i][0], s.origins[0])
			}
		}
		c := p.Params(fn)
		if checkLimits(t, c); c.Layout != nil {
			for _, n := range c.Layout.Nodes {
				total++
				if !known(n) {
					unknown++
				}
			}
		}
	}
	if t.Logf("%d parameters judged; %d of %d unknown", judged, unknown, total); judged < 5000 || unknown*50 > total {
		t.Fail()
	}
}
