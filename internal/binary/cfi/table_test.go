package cfi

import (
	"cmp"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func libc(t testing.TB) string {
	return strings.TrimSpace(testenv.Output(t, "gcc", "-print-file-name=libc.so.6"))
}

func frames(t testing.TB, flags ...string) string {
	return testenv.Build(t, "gcc", "cfi/frames.c", append(flags, "-O2")...)
}

func sectionsOf(t testing.TB, path string) (s Sections) {
	t.Helper()
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	section := func(name string) ([]byte, addr.Virt) {
		sec := f.Section(name)
		if sec == nil {
			return nil, 0
		}
		data, err := sec.Data()
		if err != nil {
			t.Fatal(err)
		}
		return data, addr.Virt(sec.Addr)
	}
	s.EHFrame, s.EHFrameAddr = section(".eh_frame")
	s.Header, s.HeaderAddr = section(".eh_frame_hdr")
	debug, _ := section(".debug_frame")
	s.DebugFrame = func() []byte { return debug }
	return s
}

var columnNames = strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 ra")

// cell spells a column of a rule as readelf does.
func cell(r *Rule, column string) string {
	if column == "CFA" {
		if r.CFAExpr != "" {
			return "exp"
		}
		return fmt.Sprintf("%s%+d", append(columnNames, "bad")[r.CFAReg], r.CFAOffset)
	}
	switch rr := r.Reg(Reg(slices.Index(columnNames, column))); rr.Kind {
	case Offset:
		return fmt.Sprintf("c%+d", rr.Offset)
	case ValOffset:
		return fmt.Sprintf("v%+d", rr.Offset)
	case Register:
		return fmt.Sprintf("r%d", rr.From)
	default:
		return map[Kind]string{Unspecified: "u", Undefined: "u", SameValue: "s", Expression: "exp", ValExpression: "vexp"}[rr.Kind]
	}
}

func TestRulesAgreeWithReadelf(t *testing.T) {
	for name, path := range map[string]string{
		"libc":        libc(t),
		"eh_frame":    frames(t),
		"no header":   frames(t, "-Wl,--no-eh-frame-hdr"),
		"debug_frame": frames(t, "-g", "-fno-asynchronous-unwind-tables"),
		"dwarf64":     frames(t, "-g", "-gdwarf64", "-fno-asynchronous-unwind-tables", "-fno-dwarf2-cfi-asm"),
		"clang":       testenv.Build(t, "clang", "objfile/shapes.c", "twin.c", "-O2", "-g", "-fno-asynchronous-unwind-tables", "-fuse-ld=lld"),
	} {
		t.Run(name, func(t *testing.T) { compareWithReadelf(t, path) })
	}
}

func compareWithReadelf(t *testing.T, path string) {
	table := New(sectionsOf(t, path))
	text := testenv.Output(t, "readelf", "--debug-dump=frames-interp,no-follow-links", path)
	text = regexp.MustCompile(` \(\w+\)`).ReplaceAllString(text, "")
	hex := func(s string) addr.Virt {
		v, err := strconv.ParseUint(s, 16, 64)
		if err != nil {
			t.Fatal(err)
		}
		return addr.Virt(v)
	}
	var ranges []addr.Range
	count := 0
	for block := range strings.SplitSeq(text, "\n\n") {
		lines := strings.Split(strings.TrimSpace(block), "\n")
		_, span, isFDE := strings.Cut(lines[0], " pc=")
		if !isFDE {
			continue
		}
		start, end, _ := strings.Cut(span, "..")
		fde := addr.Range{Start: hex(start), End: hex(end)}
		ranges = append(ranges, fde)
		rows := table.Rows(fde.Start)
		if len(rows) == 0 || rows[0].Start != fde.Start || rows[len(rows)-1].End != fde.End {
			t.Fatalf("%#x has the rows %v", fde, rows)
		}
		entry, _ := table.FDE(fde.Start)
		same := func(a CFARow, b Row) bool { return a == CFARow{b.Start, b.Rule.CFAReg, b.Rule.CFAOffset} }
		if brief := entry.AppendCFARows(nil); !slices.EqualFunc(brief, rows, same) {
			t.Fatalf("%#x has the rows %v, and for its CFA %v", fde, rows, brief)
		}
		for i := 2; i < len(lines); i++ {
			want, until := strings.Fields(lines[i]), fde.End
			if i+1 < len(lines) {
				until = hex(lines[i+1][:16])
			}
			from := hex(want[0])
			if from >= until {
				continue
			}
			first, _ := table.Rule(from)
			last, _ := table.Rule(until - 1)
			row := rows[slices.IndexFunc(rows, func(r Row) bool { return r.Contains(from) })]
			for j, column := range strings.Fields(lines[1]) {
				for _, rule := range []*Rule{first, last, row.Rule} {
					if (column == "CFA" || slices.Contains(columnNames, column)) && cell(rule, column) != want[j] {
						t.Fatalf("%#x: %s is %s, want %s", from, column, cell(rule, column), want[j])
					}
				}
			}
			count++
		}
	}
	slices.SortFunc(ranges, func(a, b addr.Range) int { return int(a.Start) - int(b.Start) })
	if count < 10 || !slices.Equal(rangesOf(table), ranges) {
		t.Errorf("%d rows compared; %d FDEs, want %d", count, len(rangesOf(table)), len(ranges))
	}
	for i, r := range ranges[:len(ranges)-1] {
		_, covered := table.Rule(r.End)
		if next, _ := table.Next(r.Start); next != ranges[i+1].Start || covered != (next == r.End) {
			t.Fatalf("after %#x: next %#x, covered %v", r, next, covered)
		}
	}
}

// rangesOf returns the code that each FDE covers, sorted.
func rangesOf(table *Table) (ranges []addr.Range) {
	for _, f := range table.FDEs() {
		ranges = append(ranges, f.Range)
	}
	slices.SortFunc(ranges, func(a, b addr.Range) int { return cmp.Compare(a.Start, b.Start) })
	return ranges
}

func TestHandlersAgreeWithReadelf(t *testing.T) {
	path := libc(t)
	text := testenv.Output(t, "readelf", "--debug-dump=frames,no-follow-links", path)
	want := len(regexp.MustCompile(`pc=.*\n +Augmentation data: +(00 )*([1-9a-f].|0[^0])`).FindAllString(text, -1))
	got := 0
	for _, f := range New(sectionsOf(t, path)).FDEs() {
		if f.LSDA != 0 {
			got++
		}
	}
	if got != want || want == 0 {
		t.Errorf("%d FDEs have handlers, want %d", got, want)
	}
}

// exercise runs all that the sections describe.
func exercise(t *testing.T, eh, header, debug []byte) {
	table := New(Sections{EHFrame: eh, EHFrameAddr: 0x2000, Header: header, HeaderAddr: 0x1000, DebugFrame: func() []byte { return debug }})
	for _, r := range rangesOf(table) {
		table.Rule(r.End - 1)
		table.Next(r.Start)
		for _, row := range table.Rows(r.Start) {
			before := allKnown()
			regs := before
			if _, status := row.Rule.Step(&regs, func(a uint64) (uint64, bool) { return a, a%3 != 0 }); status != OK && regs != before {
				t.Errorf("a step that ended in status %d changed the registers", status)
			}
		}
	}
}

func TestDamage(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	s := sectionsOf(t, frames(t))
	debug := sectionsOf(t, frames(t, "-g", "-fno-asynchronous-unwind-tables")).DebugFrame()
	damaged := func(b []byte) []byte {
		b = slices.Clone(b)
		for range random.IntN(6) {
			b[random.IntN(len(b))] = byte(random.Uint32())
		}
		return b[:len(b)-random.IntN(4)]
	}
	for range 3000 {
		exercise(t, damaged(s.EHFrame), damaged(s.Header), damaged(debug))
	}
}

func FuzzTable(f *testing.F) {
	s := sectionsOf(f, frames(f, "-g", "-fno-asynchronous-unwind-tables"))
	f.Add(s.EHFrame, s.Header, s.DebugFrame())
	f.Add(sectionsOf(f, frames(f)).EHFrame, []byte("\x01\x03\x03\x3b\x00\x20\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x18\x10\x00\x00"), []byte{})
	f.Fuzz(exercise)
}
