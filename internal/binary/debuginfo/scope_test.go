package debuginfo

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func number(t testing.TB, s string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(s, 0, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// checkFrames compares the frames of every step'th byte of the functions with llvm-symbolizer's.
func checkFrames(t *testing.T, f fixture, step uint64) {
	t.Helper()
	file, err := elf.Open(f.plain)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	symbols, _ := file.Symbols()
	var input strings.Builder
	var n uint64
	for _, s := range symbols {
		for pc := s.Value; pc < s.Value+s.Size && elf.ST_TYPE(s.Info) == elf.STT_FUNC; pc++ {
			if n++; n%step == 0 {
				fmt.Fprintf(&input, "%#x\n", pc)
			}
		}
	}
	cmd := exec.Command(testenv.Tool(t, "llvm-symbolizer"), "--output-style=JSON", "--no-demangle", "-e", f.plain)
	cmd.Stdin = strings.NewReader(input.String())
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}

	var compared, wrong int
	for line := range strings.Lines(string(out)) {
		var want struct {
			Address string
			Symbol  []struct {
				FunctionName, FileName string
				Line                   int
			}
		}
		if err := json.Unmarshal([]byte(line), &want); err != nil {
			t.Fatal(err)
		}
		got := f.Frames(addr.Virt(number(t, want.Address)))
		if got == nil && want.Symbol[0].Line == 0 {
			continue
		}
		same := len(got) == len(want.Symbol)
		for i := 0; same && i < len(got); i++ {
			w, g := want.Symbol[i], got[i]
			// The judge names the outermost frame by its symbol, qualifies no name, and
			// joins folder 0 to itself if it is relative.
			same = g.Line == w.Line && g.Inlined == (i < len(got)-1) &&
				(w.Line == 0 || g.File != "" && strings.HasSuffix(path.Clean(w.FileName), g.File)) &&
				(!g.Inlined || g.Name == w.FunctionName || strings.HasSuffix(g.Name, "::"+w.FunctionName))
		}
		if compared++; !same {
			if wrong++; wrong <= 3 {
				t.Errorf("frames at %s:\n got %v\nwant %v", want.Address, got, want.Symbol)
			}
		}
	}
	if wrong > 0 || compared < 100 {
		t.Errorf("%d of %d addresses differ", wrong, compared)
	}
}

func TestLibc(t *testing.T) {
	f := open(t, strings.TrimSpace(testenv.Output(t, "gcc", "-print-file-name=libc.so.6")))
	if !f.Available() {
		testenv.Missing(t, "libc6-dbg is not installed")
	}
	f.plain = f.file.Debug().Path
	checkFrames(t, f, 101)
	getenv, _ := f.file.Lookup("getenv")
	fn := f.FunctionAt(getenv.Addr)
	equal(t, "signature", signature(fn), "char * getenv(const char * name)")
	equal(t, "name", fmt.Sprint(fn.Params[0].EntryLocation().Pieces), fmt.Sprint([]Piece{{Kind: InRegister, Reg: 5}}))
}

// A stack in the first unit of a library must not cost the inflating of all the others.
func TestFramesReadNoLaterUnit(t *testing.T) {
	f := compile(t, "values.c", "gcc -O2")
	asked := map[string]uint64{}
	in := newInfo(f.file.Executable, func() dw.Inputs {
		return dw.Inputs{Sections: func(name string, n uint64) []byte {
			data, _ := f.file.Section(name)
			asked[name] = max(asked[name], n)
			return data[:min(n, uint64(len(data)))]
		}}
	})
	pc := f.Info.file().Aranges()[0].Ranges[0].Start
	if got := in.Frames(pc); len(got) == 0 || !slices.Equal(got, f.Frames(pc)) || !in.Available() {
		t.Errorf("got %v, want %v", got, f.Frames(pc))
	}
	for _, name := range []string{".debug_info", ".debug_line"} {
		if data, _ := f.file.Section(name); asked[name] == 0 || asked[name] >= uint64(len(data)) {
			t.Errorf("%d of the %d bytes of %s were asked for", asked[name], len(data), name)
		}
	}
}

func TestWithoutDWARF(t *testing.T) {
	f := open(t, testenv.Build(t, "gcc", "dwarf/values.c", testenv.Testdata("dwarf/other.c")))
	pc := f.file.Entry()
	for _, in := range []*Info{nil, Open(nil), f.Info} {
		if in.Available() || in.Frames(pc) != nil || in.FunctionAt(pc) != nil || in.InnermostAt(pc) != nil ||
			in.Global("counter", pc) != nil || in.SourceFiles() != nil || in.FileLines("values.c") != nil ||
			in.InlinedCopies(func(_, _ string) bool { return true }) != nil || in.Close() != nil {
			t.Errorf("%v found something", in)
		}
	}
}
