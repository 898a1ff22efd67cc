package stackwalk_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
)

const (
	pid        = 10
	inode      = 5
	loadAt     = 0x400000
	sp         = 0x7ffc_0000_1000
	trampoline = 0x7fff_ffff_e000
)

// world is a process that has testdata/flow/entries.c mapped, and what objdump says of that.
type world struct {
	*stackwalk.Unwinder
	path     string
	address  map[string]uint64 // of each function, and after each call, as "caller>callee"
	warnings []string
}

func newWorld(t testing.TB, o stackwalk.Options) *world {
	t.Helper()
	w := &world{path: testenv.Build(t, "gcc", "flow/entries.c", "-O0", "-g", "-no-pie"), address: map[string]uint64{}}
	var function string
	listing := regexp.MustCompile(`(?m)^0+([0-9a-f]+) <(\w+)>:|^ +([0-9a-f]+):.*call .*<(\w+)>$`)
	for _, m := range listing.FindAllStringSubmatch(testenv.Output(t, "objdump", "-d", w.path), -1) {
		at, _ := strconv.ParseUint(m[1]+m[3], 16, 64)
		if m[2] != "" {
			function, w.address[m[2]] = m[2], at
		} else {
			w.address[function+">"+m[4]] = at + 5
		}
	}

	var empty bytes.Buffer
	writer, _ := perfdata.NewPipeWriter(&empty, perfdata.WriterOptions{})
	_ = writer.Close()
	src, err := perfdata.NewReader(&empty, perfdata.ReaderOptions{})
	if err != nil {
		t.Fatal(err)
	}
	o.Warn = func(s string) { w.warnings = append(w.warnings, s) }
	w.Unwinder = stackwalk.New(src, o)
	t.Cleanup(func() { _ = w.Close() })
	w.mmap(pid, loadAt, 0x10000, 0, w.path)
	w.mmap(pid, 0x10000, 0x1000, 0, "//anon")
	w.mmap(pid, trampoline, 0x1000, 0, "[uprobes]")
	return w
}

func (w *world) mmap(pid uint32, start, size, offset uint64, path string) {
	w.Apply(&perfdata.Record{Type: perfdata.RecordMmap2, Mmap: perfdata.Mmap{
		PID: pid, Start: start, Len: size, Offset: offset, Path: path, Inode: inode, Prot: perfdata.ProtExec,
	}})
}

// at resolves a name of w.address, perhaps with "+N", or a number.
func (w *world) at(name string) uint64 {
	if n, err := strconv.ParseUint(name, 0, 64); err == nil {
		return n
	}
	name, plus, _ := strings.Cut(name, "+")
	offset, _ := strconv.ParseUint(plus, 10, 64)
	return w.address[name] + offset
}

// sample returns a sample with a call chain, whose first address is its IP.
func (w *world) sample(chain string) *perfdata.Record {
	rec := &perfdata.Record{Type: perfdata.RecordSample, Misc: uint16(perfdata.ModeUser), Origin: perfdata.Origin{PID: pid}}
	rec.Sample.Callchain = append(make([]uint64, 0, 8), perfdata.ContextUser)
	for name := range strings.FieldsSeq(chain) {
		rec.Sample.Callchain = append(rec.Sample.Callchain, w.at(name))
	}
	rec.Sample.IP = rec.Sample.Callchain[1]
	return rec
}

func withRegs(rec *perfdata.Record, bp uint64) *perfdata.Record {
	rec.Sample.Regs = perfdata.Regs{ABI: 2, Mask: 1<<perfdata.RegBP | 1<<perfdata.RegSP, Values: []uint64{bp, sp}}
	return rec
}

func spell(s *stackwalk.Stack) string {
	var names []string
	for at := s; at != nil; at = at.Caller {
		names = append(names, at.Loc.Symbol().Func)
	}
	if s.Truncated {
		names = append(names, "...")
	}
	return strings.Join(names, " ")
}

func (w *world) walk(rec *perfdata.Record, probe stackwalk.Probe) string {
	walker := w.Process(pid).Walk(rec, &probe)
	for walker.Next() {
	}
	return spell(walker.Stack())
}

func TestEntryIsRepairedOnAnyKernel(t *testing.T) {
	const outer, whole = " again>inner outer>again main>outer 0x10004", " inner again outer main "
	for _, c := range []struct {
		name, function, caller, chain, want string
		pushed, bp                          uint64
	}{
		{"the kernel leaves the caller out", "at_push", "inner>at_push", "at_push" + outer, "at_push" + whole, 0, sp + 8},
		{"the kernel adds it", "at_push", "inner>at_push", "at_push inner>at_push" + outer, "at_push" + whole, 0, sp + 8},
		{"endbr64, left out", "at_endbr", "inner>at_endbr", "at_endbr" + outer, "at_endbr" + whole, 0, sp + 8},
		{"endbr64, added", "at_endbr", "inner>at_endbr", "at_endbr inner>at_endbr" + outer, "at_endbr" + whole, 0, sp + 8},
		{"another instruction", "at_other", "inner>at_other", "at_other" + outer, "at_other" + whole, 0, sp + 8},
		{"a later push", "at_second_push", "inner>at_second_push", "at_second_push+1" + outer, "at_second_push" + whole, 8, sp + 16},
		{"a later push with its register", "at_second_push", "inner>at_second_push", "at_second_push+1 7" + outer, "at_second_push" + whole, 8, sp + 16},
		{"past the frame's set-up", "at_push", "inner>at_push", "at_push+4 inner>at_push" + outer, "at_push" + whole, 8, sp},
		{"a trampoline", "at_other", "inner>at_other", "at_other again>inner 0x7fffffffe000 main>outer", "at_other inner again ...", 0, sp + 8},
		{"recursion hides what the kernel does", "again", "again>again", "again again>again outer>again", "again again ...", 0, sp + 40},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, stackwalk.Options{})
			probe := stackwalk.Probe{Hit: true, SP: sp, Slot: sp + c.pushed, Caller: w.at(c.caller), Entry: w.Process(pid).At(w.at(c.function))}
			if got := w.walk(withRegs(w.sample(c.chain), c.bp), probe); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestEarlierSamplesShowWhatTheKernelDoes(t *testing.T) {
	for first, want := range map[string]string{
		"again main>outer":             "again again again outer ...",
		"again outer>again main>outer": "again again outer ...",
	} {
		w := newWorld(t, stackwalk.Options{})
		probe := stackwalk.Probe{Hit: true, SP: sp, Slot: sp, Caller: w.at("outer>again"), Entry: w.Process(pid).At(w.at("again"))}
		w.walk(withRegs(w.sample(first), sp+8), probe)
		probe.Caller = w.at("again>again")
		if got := w.walk(withRegs(w.sample("again again>again outer>again"), sp+40), probe); got != want {
			t.Errorf("after the chain %q: got %q, want %q", first, got, want)
		}
	}
}

func TestChainsWithoutRegisters(t *testing.T) {
	for _, c := range []struct {
		chain, want string
		hit         bool
	}{
		{"at_push again>inner outer>again", "at_push inner again outer ...", true},
		{"at_push inner>at_push again>inner outer>again", "at_push inner again outer ...", true},
		{"at_other outer>again", "at_other ...", true}, // again does not call it
		{"inner+4 again>inner outer>again", "inner again outer ...", false},
		{"at_other+2 again>inner outer>again", "at_other ...", false}, // it has no frame pointer
		{"inner+4 again+1 outer>again", "inner ...", false},           // no call ends there
	} {
		w := newWorld(t, stackwalk.Options{})
		if got := w.walk(w.sample(c.chain), stackwalk.Probe{Hit: c.hit}); got != c.want {
			t.Errorf("%s: got %q, want %q", c.chain, got, c.want)
		}
	}
}

func TestGuestsGetNoNamesFromTheHost(t *testing.T) {
	const guestKernel, guestUser = 4, 5
	w := newWorld(t, stackwalk.Options{})
	for mode, ip := range map[uint16]string{guestKernel: "0xffffffff81000010", guestUser: "inner+4"} {
		rec := w.sample(ip + " again>inner")
		rec.Misc = mode
		if s := w.Stack(rec); s.Len != 1 || !s.Truncated || s.Loc.Addr != w.at(ip) || s.Loc.Mapping != nil {
			t.Errorf("mode %d: %q, starting in %+v", mode, spell(s), s.Loc.Mapping)
		}
	}
}

func TestSlices(t *testing.T) {
	w := newWorld(t, stackwalk.Options{})
	var stack []byte
	for _, word := range []uint64{w.at("inner>at_other"), sp + 40, w.at("again>inner"), 0, 0, sp + 56, w.at("outer>again")} {
		stack = binary.LittleEndian.AppendUint64(stack, word)
	}
	for size, want := range map[int]string{
		0: "at_other ...", 8: "at_other inner ...", 23: "at_other inner ...", 24: "at_other inner again ...", 56: "at_other inner again outer ...",
	} {
		rec := withRegs(w.sample("at_other"), sp+8)
		rec.Sample.Stack = stack[:size]
		got := w.Stack(rec)
		if spell(got) != want || got.Len != strings.Count(want, " ") || w.Stack(rec) != got {
			t.Errorf("with %d bytes: got %q of length %d, want %q, and the same pointer twice", size, spell(got), got.Len, want)
		}
	}
	if f := w.Process(pid).ReturnTo(w.at("main>outer")).Frames(); len(f) != 1 || sourceLine(t, f[0]) != "outer();" {
		t.Errorf("a return address has the frames %+v", f)
	}
}

func sourceLine(t *testing.T, f stackwalk.Frame) string {
	text, err := os.ReadFile(f.File)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(strings.Split(string(text), "\n")[f.Line-1])
}

func TestRandomStacksEnd(t *testing.T) {
	w, random := newWorld(t, stackwalk.Options{}), rand.New(rand.NewPCG(1, 2))
	words := []uint64{0, trampoline, sp, sp + 8, sp + 16, sp + 64, 1<<64 - 8, w.at("again>again"), w.at("again>inner"), w.at("main>outer")}
	for range 5000 {
		rec := withRegs(w.sample(fmt.Sprint(loadAt+0x1000+random.IntN(0x200))), words[random.IntN(len(words))])
		for range random.IntN(40) {
			rec.Sample.Stack = binary.LittleEndian.AppendUint64(rec.Sample.Stack, words[random.IntN(len(words))])
		}
		if s := w.Stack(rec); s.Len > 2+len(rec.Sample.Stack)/8 {
			t.Fatalf("%d bytes give %d frames", len(rec.Sample.Stack), s.Len)
		}
	}
}

// Each sample differs from the last in one thing, which a kept walk must either notice or not need.
func TestKeptWalksAreExact(t *testing.T) {
	w, random := newWorld(t, stackwalk.Options{}), rand.New(rand.NewPCG(5, 6))
	p := w.Process(pid)
	pick := func(from ...uint64) uint64 { return from[random.IntN(len(from))] }
	frame := func() uint64 { return sp + 8*random.Uint64N(8) }
	caller := func() uint64 {
		return pick(w.at("again>again"), w.at("again>inner"), w.at("outer>again"), w.at("main>outer"), w.at("inner>at_other"), trampoline)
	}
	sites := []uint64{w.at("at_other"), w.at("at_push"), w.at("at_push+1"), w.at("at_push+4"), w.at("inner+4"), w.at("at_second_push+1")}
	rec, probe := withRegs(w.sample("at_other again>inner outer>again main>outer"), sp), stackwalk.Probe{}
	s := &rec.Sample
	s.Stack = make([]byte, 80)
	deep := 0
	for step := range 300_000 {
		switch random.IntN(16) {
		case 0:
			s.IP = pick(sites...)
			s.Callchain[:2][1] = s.IP
		case 1:
			s.Callchain[:5][2+random.IntN(3)] = caller()
		case 2:
			s.Callchain = s.Callchain[:pick(0, 0, 3, 5)]
		case 3:
			s.Stack = s.Stack[:pick(0, 24, 80, 80)]
		case 4:
			probe = stackwalk.Probe{Hit: random.IntN(2) == 0}
			if probe.Hit && random.IntN(2) == 0 {
				probe.SP, probe.Slot, probe.Caller, probe.Entry = sp, pick(sp, sp+8), caller(), p.At(s.IP)
			}
		case 5, 6, 7:
			s.Regs.Values[0] = frame()
		default:
			binary.LittleEndian.PutUint64(s.Stack[:80][8*random.IntN(10):], pick(frame(), caller()))
		}
		got := *p.Whole(rec, &probe)
		walker, reach := p.Walk(rec, &probe), uint64(0)
		for walker.Next() {
			reach = max(walker.SP, walker.CFA)
		}
		if want := walker.Stack(); got.Stack != want || got.Ending != walker.Ending() || got.Reach != reach {
			t.Fatalf("step %d: got %q up to %#x, want %q up to %#x", step, spell(got.Stack), got.Reach, spell(want), reach)
		}
		if got.Stack.Len > 2 {
			deep++
		}
	}
	if deep < 10_000 {
		t.Errorf("only %d walks got past a caller", deep)
	}
}

func TestAddressSpaces(t *testing.T) {
	type page struct {
		path   string
		offset uint64
	}
	const pages, base = 16, 1 << 32
	w, random := newWorld(t, stackwalk.Options{}), rand.New(rand.NewPCG(3, 4))
	var model [3][pages]page
	for step := range 2000 {
		p := uint32(random.IntN(len(model)))
		switch random.IntN(10) {
		case 0:
			w.Apply(&perfdata.Record{Type: perfdata.RecordComm, Comm: perfdata.Comm{PID: p, Exec: true}})
			model[p] = [pages]page{}
		case 1:
			parent := (p + 1) % uint32(len(model))
			w.Apply(&perfdata.Record{Type: perfdata.RecordFork, Task: perfdata.Task{PID: p, ParentPID: parent}})
			model[p] = model[parent]
		default:
			first := uint64(random.IntN(pages))
			count, path := 1+random.Uint64N(pages-first), fmt.Sprintf("[%d]", step)
			w.mmap(p, base+first<<12, count<<12, 1<<20, path)
			for i := range count {
				model[p][first+i] = page{path, 1<<20 + i<<12}
			}
		}
		for p := range model {
			for i, want := range model[p] {
				var got page
				if loc := w.Process(uint32(p)).At(base + uint64(i)<<12); loc.Mapping != nil {
					got = page{loc.Mapping.Path, loc.Addr - loc.Mapping.Start + loc.Mapping.Offset}
				}
				if got != want {
					t.Fatalf("step %d: page %d of process %d is %v, want %v", step, i, p, got, want)
				}
			}
		}
	}
}

func TestOnlyTheRecordedBinaryIsUsed(t *testing.T) {
	path := newWorld(t, stackwalk.Options{}).path
	id := regexp.MustCompile(`Build ID: (\w+)`).FindStringSubmatch(testenv.Output(t, "readelf", "-n", path))[1]
	st, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	for identity, same := range map[stackwalk.Identity]bool{
		{}:                     true,
		{BuildID: id, Size: 1}: true,
		{BuildID: id[:20]}:     false,
		{Size: st.Size(), ModTime: st.ModTime().UnixNano()}: true,
		{Size: st.Size(), ModTime: 1}:                       false,
	} {
		w := newWorld(t, stackwalk.Options{})
		w.Expect(path, inode, identity)
		w.Expect(path, inode+1, stackwalk.Identity{BuildID: "ff"})
		names := w.Process(pid).FuncName(w.at("inner")) + w.Process(pid).FuncName(w.at("outer"))
		if same && (names != "innerouter" || w.warnings != nil) || !same && (names != "" || len(w.warnings) != 1) {
			t.Errorf("expecting %+v gives the names %q and the warnings %q", identity, names, w.warnings)
		}
	}
}

func TestDescribedNames(t *testing.T) {
	w := newWorld(t, stackwalk.Options{Symfs: t.TempDir()})
	p := w.Process(pid)
	w.Describe(p.At(loadAt+0x100), 0x5100, []stackwalk.Symbol{{Name: "_Z1fv", Start: 0x5100, End: 0x5110}})
	got := []stackwalk.Frame{p.At(loadAt + 0x104).Symbol(), p.At(loadAt + 0x110).Symbol(), p.ReturnTo(loadAt + 0x110).Symbol()}
	if want := []stackwalk.Frame{{Func: "f", Symbol: "_Z1fv", Offset: 4}, {}, {Func: "f", Symbol: "_Z1fv", Offset: 16}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
