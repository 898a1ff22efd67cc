package report_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/report"
)

func TestPairing(t *testing.T) {
	const zeroFlag = 1 << 6
	for _, c := range []struct {
		name, want string
		play       func(p *tape)
	}{
		{"longjmp", "u0{ >u1{ >>i0{ }i0:unwound }u1:unwound >i1{ }i1 }u0", func(p *tape) {
			p.enter("u0", 100, outside)
			p.enter("u1", 200, in("u0"))
			p.enter("i0", 300, in("u1"))
			p.enter("i1", 200, in("u0"))
			p.leave("i1", 200)
			p.leave("u0", 100)
		}},
		{"tail calls under a uretprobe", "u0{ >i0{ >>u1{ }u1 }i0:tail }u0:tail", func(p *tape) {
			p.enter("u0", 100, outside)
			p.enter("i0", 100, trampoline)
			p.hit(siteTail, "i0", 100, 0, 0)
			p.enter("u1", 100, trampoline)
			p.leave("u1", 100)
			p.leave("u0", 100)
		}},
		{"jump into the middle of another function", "i0{ }i0:tail", func(p *tape) {
			p.enter("i0", 100, outside)
			p.hit(siteIndirect, "i0", 100, 0, in("i1"))
			p.leave("i1", 100)
		}},
		{"the same call site goes on to another function", "i0{ }i0:tail:untimed i1{ }i1", func(p *tape) {
			p.enter("i0", 100, outside)
			p.hit(siteIndirect, "i0", 100, 0, outside)
			p.enter("i1", 100, outside)
			p.leave("i1", 100)
		}},
		{"a jump of unknown target proves nothing", "i0{ }i0:tail:untimed i1{ }i1", func(p *tape) {
			p.enter("i0", 100, outside)
			p.hit(siteTail, "i0", 100, 0, 0)
			p.enter("i1", 100, outside)
			p.leave("i1", 100)
		}},
		{"a site at the return address", "i0{ >i1{ }i1:tail }i0", func(p *tape) {
			p.enter("i0", 100, outside)
			p.enter("i1", 200, in("i0"))
			p.hit(siteTail, "i1", 200, 0, 0)
			p.hit(siteResume, "i0", 192, 0, 0)
			p.leave("i0", 100)
		}},
		{"a landing times only calls that cannot have returned", "i0{ >i1{ >>i2{ >>>n0{ }n0:unseen }i2:tail:untimed }i1:unwound:timed }i0", func(p *tape) {
			p.enter("i0", 100, outside)
			p.enter("i1", 200, in("i0"))
			p.enter("i2", 300, in("i1")+1)
			p.hit(siteIndirect, "i2", 300, 0, entryOf("n0"))
			p.enter("n0", 300, in("i1")+1)
			p.hit(siteLanding, "i0", 192, 0, 0)
			p.leave("i0", 100)
		}},
		{"a child on a stack of its own", "i0{ i1{ }i1 }i0", func(p *tape) {
			p.enter("i0", 100, outside)
			p.spawn(11, 11)
			p.PID, p.TID = 11, 11
			p.enter("i1", 1<<30, outside)
			p.leave("i1", 1<<30)
			p.exit()
			p.PID, p.TID = 10, 10
			p.leave("i0", 100)
		}},
		{"conditional jump", "i0{ event@i0 }i0:tail:untimed", func(p *tape) {
			p.enter("i0", 100, outside)
			p.hit(siteCond, "i0", 100, 0, zeroFlag)
			p.hit(sitePoint, "i0", 108, 0, 0)
			p.hit(siteCond, "i0", 100, 0, 0)
		}},
		{"indirect jump", "i0{ event@i0 }i0:tail:untimed", func(p *tape) {
			p.enter("i0", 100, outside)
			p.hit(siteIndirect, "i0", 100, 0, in("i0"))
			p.hit(siteIndirect, "i0", 140, 0, outside)
			p.hit(sitePoint, "i0", 108, 0, 0)
			p.hit(siteIndirect, "i0", 100, 0, entryOf("i0"))
		}},
		{"loop at the entry", "i0{ }i0 i0{ }i0:open", func(p *tape) {
			p.enter("i0", 100, outside)
			p.hit(siteLoop, "i0", 100, 0, 0)
			p.enter("i0", 100, outside)
			p.leave("i0", 100)
			p.enter("i0", 100, outside)
		}},
		{"attach inside a loop", "}i0:headless", func(p *tape) {
			p.hit(siteLoop, "i0", 100, 0, 0)
			p.enter("i0", 100, outside)
			p.leave("i0", 100)
		}},
		{"returns not observed", "i0{ >n0{ >>i1{ }i1 }n0:unseen >i1{ }i1 }i0", func(p *tape) {
			p.enter("i0", 100, outside)
			p.enter("n0", 200, in("i0"))
			p.enter("i1", 300, in("n0"))
			p.leave("i1", 300)
			p.enter("i1", 200, in("i0"))
			p.leave("i1", 200)
			p.leave("i0", 100)
		}},
		{"fork", "u0{ >i0{ }i0 }u0:inherited }u0", func(p *tape) {
			p.enter("u0", 100, outside)
			p.spawn(11, 11)
			p.PID, p.TID = 11, 11
			p.enter("i0", 200, in("u0"))
			p.leave("i0", 200)
			p.leave("u0", 100)
			p.PID, p.TID = 10, 10
			p.leave("u0", 100)
		}},
		{"exec", "i0{ }i0:unwound i1{ }i1:open", func(p *tape) {
			p.enter("i0", 100, outside)
			p.exec()
			p.enter("i1", 200, outside)
		}},
		{"a thread exits", "i0{ }i0:unwound i1{ }i1", func(p *tape) {
			p.spawn(10, 12)
			p.TID = 12
			p.enter("i0", 1<<30, outside)
			p.exit()
			p.TID = 10
			p.enter("i1", 100, outside)
			p.leave("i1", 100)
		}},
		{"the process exits", "i0{ }i0:open", func(p *tape) {
			p.spawn(10, 12)
			p.TID = 12
			p.enter("i0", 1<<30, outside)
			p.exit()
			p.TID = 10
			p.exit()
		}},
		{"goroutines move", "g0{ g1{ >g1{ }g1 }g0 }g1", func(p *tape) {
			p.spawn(10, 12)
			p.g, p.top = 1, 0xc000_1000
			p.enter("g0", 100, outside)
			p.g, p.top = 2, 0xc000_2000
			p.enter("g1", 200, outside)
			p.g, p.top, p.TID = 1, 0xc000_8000, 12
			p.enter("g1", 200, in("g0"))
			p.leave("g1", 200)
			p.leave("g0", 100)
			p.g, p.top = 2, 0xc000_2000
			p.leave("g1", 200)
		}},
		{"loss", "i0{ lost2 }i0:unseen }i0:headless", func(p *tape) {
			p.enter("i0", 100, outside)
			p.lost(2)
			p.leave("i0", 100)
		}},
		{"loss reported after the thread has moved", "i0{ }i0:unseen }i0:headless lost2", func(p *tape) {
			p.enter("i0", 100, outside)
			p.CPU = 1
			p.leave("i0", 100)
			p.CPU = 0
			p.lost(2)
		}},
		{"a ring has room again once it is drained", "i0{ }i0:unseen i1{ }i1:unseen }i1:headless i2{ }i2 lost2", func(p *tape) {
			p.enter("i0", 100, outside)
			p.must(p.w.FinishRound())
			p.CPU = 1
			p.enter("i1", 100, outside)
			p.must(p.w.FinishRound())
			p.leave("i1", 100)
			p.enter("i2", 100, outside)
			p.leave("i2", 100)
			p.CPU = 0
			p.lost(2)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := newTape(t)
			c.play(p)
			if got := outline(t, p.open(report.Options{})); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestTimesAndOverhead(t *testing.T) {
	p := newTape(t)
	p.note(probetab.Note{Cost: &probetab.Cost{Emulated: 100, Stepped: 1000, Uretprobe: 10}})
	p.enter("u0", 100, outside)
	p.enter("n0", 200, in("u0"))
	p.enter("i0", 300, in("n0"))
	p.leave("i0", 300)
	p.leave("u0", 100)
	got := map[string][4]uint64{}
	p.must(each(t, p.open(report.Options{}), func(e *report.Event) {
		if c := e.Call; e.Type == report.TypeReturn {
			got[c.Func.Name] = [4]uint64{c.Dur, c.Self, c.Overhead, c.SelfOverhead}
		}
	}))
	// u0 holds its own entry, those of n0 and i0, and the stepped ret of i0.
	for name, want := range map[string][4]uint64{"i0": {tick, tick, 100, 100}, "n0": {}, "u0": {4 * tick, 3 * tick, 1300, 1200}} {
		if got[name] != want {
			t.Errorf("%s: duration, self and their overheads are %v, want %v", name, got[name], want)
		}
	}
}

func TestNotes(t *testing.T) {
	p := newTape(t)
	p.note(probetab.Note{Warning: "missed \x1b[2J"})
	p.note(probetab.Note{Warning: "missed \x1b[2J"})
	p.must(p.w.WriteNote([]byte("{")))
	p.must(p.w.WriteNote([]byte(`{"version": 1000}`)))
	var warnings []string
	r, err := report.NewReader(bytes.NewReader(p.bytes()), report.Options{Warn: func(s string) { warnings = append(warnings, s) }})
	p.must(err)
	if _, err := r.Next(); !errors.Is(err, probetab.ErrTooNew) {
		t.Errorf("a note from a later release gives %v", err)
	}
	if len(warnings) != 2 || warnings[0] != `missed \x1b[2J` || !strings.Contains(warnings[1], "damaged") {
		t.Errorf("the warnings are %q", warnings)
	}
	if !slices.Equal(r.Command(), []string{"app"}) {
		t.Errorf("the command is %q", r.Command())
	}
}

// A reader from before helper sites would take their hits for events and returns.
func TestOnlyTablesWithHelperSitesNeedVersion3(t *testing.T) {
	table := probeTable()
	for _, want := range []int{3, 1} {
		data, err := probetab.Encode(probetab.Note{Table: table})
		n, failed := probetab.Decode(data)
		if err = errors.Join(err, failed); err != nil || n.Version != want {
			t.Errorf("version %d, want %d: %v", n.Version, want, err)
		}
		table.Sites = slices.DeleteFunc(table.Sites, func(s probetab.Site) bool { return s.Helper })
	}
}

func TestOnlyAUserChainAddsItsCost(t *testing.T) {
	for _, c := range []struct{ fields, flags, want uint64 }{
		{0, 0, 100}, {perfdata.SampleCallchain, 0, 107}, {perfdata.SampleCallchain, perfdata.FlagExcludeCallchainUser, 100},
	} {
		p := newTapeWith(t, c.fields, c.flags)
		p.note(probetab.Note{Cost: &probetab.Cost{Emulated: 100, Chain: 7}})
		p.enter("u0", 100, outside)
		p.leave("u0", 100)
		var got uint64
		p.must(each(t, p.open(report.Options{}), func(e *report.Event) { got = e.Call.Overhead }))
		if got != c.want {
			t.Errorf("with fields %#x and flags %#x the overhead is %d, want %d", c.fields, c.flags, got, c.want)
		}
	}
}
