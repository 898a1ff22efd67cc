package objfile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var layouts = map[string][]string{
	"pie":          {"-g"},
	"no-pie":       {"-no-pie", "-fno-pie"},
	"lld":          {"-fuse-ld=lld"},
	"gold":         {"-fuse-ld=gold"},
	"two segments": {"-no-pie", "-Wl,--section-start=.far=0x900000"},
	"ibt":          {"-fcf-protection", "-Wl,-z,ibtplt"},
	"no-plt":       {"-fno-plt"},
	"relr":         {"-Wl,-z,pack-relative-relocs"},
}

func eachLayout(t *testing.T, test func(t *testing.T, f *File)) {
	for name, flags := range layouts {
		t.Run(name, func(t *testing.T) { test(t, open(t, shapes(t, flags...), Options{})) })
	}
}

func TestOffsetsAgreeWithObjdump(t *testing.T) {
	label := regexp.MustCompile(`(?m)^([0-9a-f]+) <(\w+)> \(File Offset: (\w+)\):`)
	eachLayout(t, func(t *testing.T, f *File) {
		labels := label.FindAllStringSubmatch(testenv.Output(t, "objdump", "-dF", f.Path), -1)
		if len(labels) < 10 {
			t.Fatalf("objdump shows only %d functions", len(labels))
		}
		for _, m := range labels {
			v, want := parseHex(t, m[1]), addr.Off(parseHex(t, m[3]))
			got, _ := f.Offset(v)
			back, _ := f.Virt(want)
			if got != want || back != v || !f.Executable(v) {
				t.Errorf("%s at %#x: offset %#x, want %#x; back to %#x", m[2], v, got, want, back)
			}
			if !slices.Contains(named(f, m[2]), f.FuncAt(v)) {
				t.Errorf("%s at %#x: got %+v", m[2], v, f.FuncAt(v))
			}
		}
		bss, _ := f.Lookup("_end")
		if _, ok := f.Offset(bss.Addr - 1); ok || f.Bytes(bss.Addr-1, 1) != nil {
			t.Error("the end of .bss has bytes in the file")
		}
	})
}

func TestRefusals(t *testing.T) {
	dir, good := t.TempDir(), read(t, shapes(t, "-g"))
	changed := func(at int, b byte) []byte { c := slices.Clone(good); c[at] = b; return c }
	fifo := filepath.Join(dir, "fifo")
	must(t, unix.Mkfifo(fifo, 0o600))
	for path, want := range map[string]string{
		write(t, dir+"/script", []byte("#! /usr/bin/env python3\n")): `script, run by "/usr/bin/env python3"`,
		write(t, dir+"/text", []byte("hello")):                       "not an ELF file",
		write(t, dir+"/empty", nil):                                  "empty",
		write(t, dir+"/32", changed(4, 1)):                           "32-bit",
		write(t, dir+"/arm", changed(18, 183)):                       "AARCH64",
		write(t, dir+"/object", changed(16, 1)):                      "ET_REL",
		write(t, dir+"/cut", good[:100]):                             "cut short",
		fifo:                                                         "not a regular file",
		dir:                                                          "not a regular file",
		dir + "/absent":                                              "no such file",
	} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	_, err := Open(dir + "/script")
	if script, ok := errors.AsType[*ScriptError](err); !ok || script.Interpreter != "/usr/bin/env" {
		t.Errorf("got %#v", err)
	}
	object, err := OpenDebug(dir + "/object")
	must(t, err)
	if len(object.Sections(".debug_info")) != 1 {
		t.Error("OpenDebug finds no section in a relocatable file")
	}
	must(t, object.Close())
}

func TestHeadersAgreeWithReadelf(t *testing.T) {
	f := open(t, systemLibrary(t, "libc.so.6"), Options{})
	text := testenv.Output(t, "readelf", "-hldnW", f.Path)
	for _, want := range []string{
		"Build ID: " + f.BuildID() + "\n", "interpreter: " + f.Interp() + "]", "soname: [" + f.Soname() + "]",
		"Shared library: [" + strings.Join(f.Needed(), ",") + "]", fmt.Sprintf("  %#x\n  Start of program headers", f.Entry()),
	} {
		if !strings.Contains(text, want) {
			t.Errorf("readelf does not say %q", want)
		}
	}
	if got, want := len(f.Segments()), strings.Count(text, "\n  LOAD "); got != want {
		t.Errorf("%d segments, want %d", got, want)
	}
	for _, p := range f.Segments() {
		flags := map[elf.ProgFlag]string{elf.PF_R: "R  ", elf.PF_R | elf.PF_X: "R E", elf.PF_R | elf.PF_W: "RW "}[p.Flags]
		want := fmt.Sprintf(" %#06x %#016x %#016x %#06x %#06x %s %#x\n", p.Off, p.Vaddr, p.Paddr, p.Filesz, p.Memsz, flags, p.Align)
		if !strings.Contains(text, want) {
			t.Errorf("readelf does not say %q", want)
		}
	}
}

func TestWithoutSectionHeaders(t *testing.T) {
	whole := open(t, shapes(t, "-rdynamic"), Options{})
	data := read(t, whole.Path)
	clear(data[40:48])
	f, err := Parse(data, Options{})
	must(t, err)
	if !slices.Equal(f.Imports(), whole.Imports()) || f.BuildID() != whole.BuildID() {
		t.Errorf("imports %v, build id %q", f.Imports(), f.BuildID())
	}
	if !only(t, whole, "main").Exported {
		t.Fatal("-rdynamic has not exported main")
	}
	for _, want := range whole.Funcs() {
		if want.Exported && only(t, f, want.Symbol).Entry() != want.Entry() {
			t.Errorf("%s moved", want.Symbol)
		}
	}
	if fn := f.FuncAt(only(t, whole, "chosen").Entry()); fn == nil || !fn.MadeUp {
		t.Errorf("a static function is %+v", fn)
	}
}

func TestNamesOutliveTheFile(t *testing.T) {
	f, err := Open(shapes(t, "-g"))
	must(t, err)
	fn, imports := only(t, f, "natural"), f.Imports()
	rule, _ := f.CFI().Rule(fn.Entry())
	must(t, errors.Join(f.Close(), f.Close()))
	if fn.Symbol != "natural" || !slices.Contains(imports, "getenv") || !rule.AtEntry() || f.Bytes(fn.Entry(), 1) != nil {
		t.Errorf("after Close: %+v, %v", fn, imports)
	}
}

func TestMarkers(t *testing.T) {
	path := testenv.Build(t, "gcc", "objfile/markers.c", "-O2")
	note := regexp.MustCompile(`Name: sale\s+Location: (\w+), Base: \w+, Semaphore: (\w+)\s+Arguments: (.*)`)
	var want []Marker
	for _, m := range note.FindAllStringSubmatch(testenv.Output(t, "readelf", "-n", path), -1) {
		want = append(want, Marker{"shop", "sale", parseHex(t, m[1]), parseHex(t, m[2]), m[3]})
	}
	check := func(name, path string) {
		t.Helper()
		if got, err := open(t, path, Options{}).Markers(); err != nil || len(got) != 2 || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
	}
	check("as linked", path)
	check("without a base", objcopy(t, path, "--rename-section", ".stapsdt.base=.other"))

	// Make the notes what they would be had the file been moved up after linking.
	data := read(t, path)
	f, err := Parse(data, Options{})
	must(t, err)
	section, _ := f.Section(".note.stapsdt")
	notes, err := findNotes(section, 4, "stapsdt", noteMarker)
	must(t, err)
	for _, n := range notes {
		for at := 0; at < 24; at += 8 {
			le.PutUint64(n[at:], le.Uint64(n[at:])-0x100)
		}
	}
	check("moved", write(t, t.TempDir()+"/moved", data))

	le.PutUint32(section[4:], 1<<30)
	if _, err := f.Markers(); err == nil {
		t.Error("a damaged note gives no error")
	}
}

// exercise calls every method, and checks what must hold for any file.
func exercise(t *testing.T, f *File) {
	f.BuildID()
	f.Interp()
	f.Segments()
	f.Needed()
	f.Soname()
	f.Imports()
	f.ImportSlots()
	f.Stubs()
	f.Pointers()
	f.AltDebug()
	f.Lookup("main")
	_, _ = f.Markers()
	for _, s := range f.sections {
		f.Section(s.name)
	}
	var previous addr.Virt
	for i, fn := range f.Funcs() {
		if i > 0 && fn.Entry() <= previous {
			t.Errorf("%s is out of order", fn.Symbol)
		}
		previous = fn.Entry()
		for _, r := range fn.Ranges {
			if size := uint64(r.End - r.Start); size == 0 || uint64(len(f.Bytes(r.Start, size))) != size {
				t.Errorf("%s: the file does not hold %#x", fn.Symbol, r)
			}
		}
		f.FuncAt(fn.Entry())
		f.Versions(fn.Symbol, fn.Entry())
		f.ImportAt(fn.Entry())
		f.GoLine(fn.Entry())
		f.CFI().Rows(fn.Entry())
	}
}

func TestConcurrentUse(t *testing.T) {
	f := open(t, shapes(t, "-g", "-gz"), Options{})
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { exercise(t, f) })
	}
	wg.Wait()
}

func damageSeeds(t testing.TB) [][]byte {
	return [][]byte{
		read(t, shapes(t, "-g", "-gz")),
		read(t, shapes(t, "-s", "-no-pie")),
		read(t, shapes(t, layouts["relr"]...)),
		read(t, testenv.Build(t, "gcc", "objfile/markers.c", "-O2")),
		read(t, withMiniDebug(t, shapes(t, "-g"))),
	}
}

func TestDamage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, seed := range damageSeeds(t) {
		for range 500 {
			data := bytes.Clone(seed)
			for range 1 + random.IntN(40) {
				at := random.IntN(len(data) - 8)
				data[at] = byte(random.Uint32())
				if random.IntN(4) == 0 {
					le.PutUint64(data[at&^7:], []uint64{0, toEnd, 1 << 63, 1 << 31}[random.IntN(4)])
				}
			}
			if random.IntN(8) == 0 {
				data = data[:random.IntN(len(data))]
			}
			if f, err := Parse(data, Options{Name: os.DevNull}); err == nil {
				exercise(t, f)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range damageSeeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := Parse(data, Options{Name: os.DevNull}); err == nil {
			exercise(t, file)
		}
	})
}
