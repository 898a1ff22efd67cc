package report_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/report"
)

// The made-up program is in a binary that does not exist. Its functions are
// funcSize apart, and the first letter of a name says how its returns are observed:
// u by a uretprobe, i and g (Go) at instructions, n not at all.
var funcNames = []string{"u0", "u1", "u2", "i0", "i1", "i2", "n0", "g0", "g1"}

const (
	binaryPath = "/nowhere/app"
	loadAt     = 0x5500_0000_0000
	funcSize   = 0x100
	outside    = loadAt + 0x9000 // untraced code
	trampoline = 0x7fff_ffff_e000
	stackTop   = 0x7ffc_0000_0000
)

// Each function has these sites, in this order.
const (
	siteEntry = iota
	siteUretprobe
	siteRet
	siteTail
	siteCond // jne
	siteIndirect
	siteLoop
	sitePoint
	siteResume // at the return address that in(name) gives
	siteLanding
	sitesPerFunc
)

// The ids of the recording's events.
const (
	idProbe = iota + 1
	idUretprobe
)

func funcIndex(name string) int {
	for i, n := range funcNames {
		if n == name {
			return i
		}
	}
	panic("no function " + name)
}

func entryOf(name string) uint64 { return loadAt + 0x1000 + funcSize*uint64(funcIndex(name)) }

// in returns a return address in a function.
func in(name string) uint64 { return entryOf(name) + returnOffset }

const returnOffset = 0x40

func probeTable() *probetab.Table {
	t := &probetab.Table{Object: probetab.Object{Path: binaryPath}, FirstSite: 1}
	ways := map[byte]probetab.Returns{'u': probetab.ReturnsUretprobe, 'i': probetab.ReturnsInsn, 'g': probetab.ReturnsInsn}
	exits := []probetab.Exit{
		"", probetab.ExitUretprobe, probetab.ExitRet, probetab.ExitTail, probetab.ExitCondTail, probetab.ExitIndirect, probetab.ExitLoop, "",
		probetab.ExitResume, probetab.ExitLanding,
	}
	for i, name := range funcNames {
		start := addr.Virt(entryOf(name) - loadAt)
		t.Funcs = append(t.Funcs, probetab.Func{
			Symbol: name, Ranges: []addr.Range{{Start: start, End: start + funcSize}}, Returns: ways[name[0]], Go: name[0] == 'g',
		})
		for kind, exit := range exits {
			t.Sites = append(t.Sites, probetab.Site{
				Addr: start + addr.Virt(siteOffset(kind)), Func: i, Entry: kind == siteEntry, Exit: exit, Cond: 5, Stepped: kind == siteRet,
				Helper: kind >= siteResume,
			})
		}
	}
	return t
}

func siteOffset(kind int) uint64 {
	if kind == siteResume {
		return returnOffset
	}
	return uint64(kind/2*(0x80+kind)) % funcSize
}

// tape writes a recording of the made-up program. Each record takes 100 µs.
type tape struct {
	t    testing.TB
	data bytes.Buffer
	w    *perfdata.Writer
	perfdata.Origin
	g, top uint64 // of Go samples
	// dropping makes samples vanish, as from a full ring.
	dropping bool
}

const tick = 100_000

func (p *tape) must(err error) {
	if err != nil {
		p.t.Helper()
		p.t.Fatal(err)
	}
}

func newTape(t testing.TB) *tape { return newTapeWith(t, 0, 0) }

// newTapeWith adds to the sample type and the flags of the events.
func newTapeWith(t testing.TB, fields, flags uint64) *tape {
	p := &tape{t: t, Origin: perfdata.Origin{ID: idProbe, PID: 10, TID: 10}}
	var err error
	p.w, err = perfdata.NewPipeWriter(&p.data, perfdata.WriterOptions{})
	p.must(err)
	for id, first := range [][2]string{{"__probe_ip", "caller"}, {"__probe_func", "__probe_ret_ip"}} {
		format := &tracepoint.Format{System: "test", Name: fmt.Sprint("event", id), ID: uint64(id + 1), Fields: tracepoint.CommonFields(), Print: `""`}
		for i, name := range []string{first[0], first[1], "site", "sp", "aux", "g", "stack_top"} {
			format.Fields = append(format.Fields, tracepoint.Field{Name: name, Type: "u64", Offset: 8 + 8*i, Size: 8})
		}
		_, err = p.w.AddEvent(perfdata.Event{Name: "test:" + format.Name, IDs: []uint64{format.ID}, Format: format, Attr: perfdata.Attr{
			Type: perfdata.TypeTracepoint, Config: format.ID, SamplePeriod: 1, Flags: perfdata.FlagSampleIDAll | flags,
			SampleType: perfdata.SampleIdentifier | perfdata.SampleIP | perfdata.SampleTID | perfdata.SampleTime |
				perfdata.SampleCPU | perfdata.SampleRaw | fields,
		}})
		p.must(err)
	}
	p.note(probetab.Note{Session: &probetab.Session{Command: []string{"app"}}})
	p.note(probetab.Note{Table: probeTable()})
	p.exec()
	return p
}

func (p *tape) note(n probetab.Note) {
	data, err := probetab.Encode(n)
	p.must(errors.Join(err, p.w.WriteNote(data)))
}

func (p *tape) next() perfdata.Origin {
	p.Time += tick
	return p.Origin
}

func (p *tape) exec() {
	p.must(p.w.WriteComm(p.next(), perfdata.Comm{PID: p.PID, TID: p.TID, Name: "app", Exec: true}))
	for _, m := range []perfdata.Mmap{{Start: loadAt, Len: 0x10000, Path: binaryPath}, {Start: trampoline, Len: 0x1000, Path: "[uprobes]"}} {
		m.PID, m.TID, m.Prot = p.PID, p.TID, perfdata.ProtExec
		p.must(p.w.WriteMmap(p.Origin, m))
	}
}

func (p *tape) spawn(pid, tid uint32) {
	p.must(p.w.WriteFork(p.next(), perfdata.Task{PID: pid, TID: tid, ParentPID: p.PID, ParentTID: p.TID}))
}

func (p *tape) exit() { p.must(p.w.WriteExit(p.next(), perfdata.Task{PID: p.PID, TID: p.TID})) }

func (p *tape) lost(count uint64) { p.must(p.w.WriteLost(p.next(), count)) }

// hit samples a site of a function whose return address is caller, below bytes under the top of the stack.
func (p *tape) hit(kind int, name string, below, caller, aux uint64) {
	origin, sp := p.next(), stackTop-below
	if name[0] == 'g' {
		sp = p.top - below
	}
	at := entryOf(name) + siteOffset(kind)
	ip := at
	if kind == siteUretprobe {
		origin.ID, ip, sp = idUretprobe, caller, sp+8
	}
	var raw []byte
	for _, v := range []uint64{origin.ID, at, caller, uint64(1 + funcIndex(name)*sitesPerFunc + kind), sp, aux, p.g, p.top} {
		raw = binary.LittleEndian.AppendUint64(raw, v)
	}
	if !p.dropping {
		p.must(p.w.WriteSample(origin, perfdata.ModeUser, &perfdata.Sample{IP: ip, Raw: raw}))
	}
}

func (p *tape) enter(name string, below, caller uint64) { p.hit(siteEntry, name, below, caller, 0) }

func (p *tape) leave(name string, below uint64) {
	if name[0] == 'u' {
		p.hit(siteUretprobe, name, below, outside, 0)
	} else {
		p.hit(siteRet, name, below, 0, 0)
	}
}

func (p *tape) bytes() []byte {
	p.must(p.w.Close())
	return p.data.Bytes()
}

// open finishes the recording and opens it as a file.
func (p *tape) open(o report.Options) *report.Reader {
	path := filepath.Join(p.t.TempDir(), "perf.data")
	p.must(os.WriteFile(path, p.bytes(), 0o600))
	r, err := report.Open(path, o)
	p.must(err)
	p.t.Cleanup(func() { p.must(r.Close()) })
	return r
}

// each reads all events, and checks what the package promises of any recording.
func each(t testing.TB, r *report.Reader, visit func(*report.Event)) error {
	t.Helper()
	open := map[*report.Call]int{} // how many open calls each has directly inside it
	var now uint64
	for {
		e, err := r.Next()
		if err != nil {
			if len(open) > 0 {
				t.Fatalf("%d calls never ended", len(open))
			}
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		if e.Time < now {
			t.Fatalf("time goes back from %d to %d", now, e.Time)
		}
		now = e.Time
		c := e.Call
		inside, isOpen := open[c]
		switch e.Type {
		case report.TypeCall:
			// A filter may have left out calls between the two.
			session := decode.OfReader(r).Session
			filtered := session != nil && session.Scope != nil
			if isOpen || c.Parent != nil && (c.Depth <= c.Parent.Depth || c.Depth > c.Parent.Depth+1 && !filtered) {
				t.Fatalf("a call is reused while open, or has the wrong depth: %+v", c)
			}
			open[c] = 0
			if _, ok := open[c.Parent]; ok {
				open[c.Parent]++
			}
		case report.TypeReturn:
			if isOpen == (c.Headless || c.Inherited) || inside > 0 || c.Timed && (!isOpen || c.Self > c.Dur || c.Dur+c.Waited != e.Time-c.Start) {
				t.Fatalf("a return out of turn, or with a false time: %+v", c)
			}
			if _, ok := open[c.Parent]; ok && isOpen {
				open[c.Parent]--
			}
			delete(open, c)
		}
		visit(e)
	}
}

// outline spells the events: "f{" is a call, with a ">" before it for each level of depth.
// "}f" is a timed return, and other ends have their name after a colon.
func outline(t testing.TB, r *report.Reader) string {
	t.Helper()
	var words []string
	err := each(t, r, func(e *report.Event) {
		var word string
		switch c := e.Call; e.Type {
		case report.TypeCall:
			word = strings.Repeat(">", c.Depth) + c.Func.Name + "{"
		case report.TypeReturn:
			word = "}" + c.Func.Name
			if c.End != report.EndReturn {
				word += ":" + c.End.String()
			}
			if c.End == report.EndTail && !c.Timed {
				word += ":untimed"
			}
			if c.End == report.EndUnwound && c.Timed {
				word += ":timed"
			}
			if c.Headless {
				word += ":headless"
			}
			if c.Inherited {
				word += ":inherited"
			}
		case report.TypeEvent:
			if word = "event"; c != nil {
				word += "@" + c.Func.Name
			}
		case report.TypeLost:
			word = fmt.Sprint("lost", e.Count)
		}
		words = append(words, word)
	})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(words, " ")
}
