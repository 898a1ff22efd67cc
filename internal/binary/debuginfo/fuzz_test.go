package debuginfo

import (
	"bytes"
	"debug/elf"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// specimen is the debug sections of a program and of the files beside it, by "role:section".
// The roles are main, pack (a .dwp file) and alt (the file that dwz shares).
type specimen map[string][]byte

func specimens(t testing.TB) []specimen {
	var all []specimen
	for _, c := range [][2]string{
		{"values.c", "gcc -O2"},
		{"values.c", "gcc -O2 -gdwarf-2"},
		{"values.c", "gcc -O2 | dwz -m common -M common prog twin"},
		{"values.c", "gcc -O2 -gdwarf-4 -gsplit-dwarf -fdebug-types-section | dwp -e prog"},
		{"values.c", "clang -O2 -gsplit-dwarf | llvm-dwp -e prog -o prog.dwp"},
		{"types.cc", "gcc -O2 -gdwarf-4 -fdebug-types-section"},
	} {
		path := compile(t, c[0], c[1]).file.Path
		s := specimen{}
		for role, path := range map[string]string{"main": path, "pack": path + ".dwp", "alt": filepath.Dir(path) + "/common"} {
			if err := s.add(role, path); err != nil && role == "main" { // only some builds have the other files
				t.Fatal(err)
			}
		}
		all = append(all, s)
	}
	return all
}

// add reads the debug sections of a file.
func (s specimen) add(role, path string) error {
	f, err := elf.Open(path)
	if err != nil {
		return err
	}
	for _, section := range f.Sections {
		if strings.HasPrefix(section.Name, ".debug_") {
			s[role+":"+section.Name], _ = section.Data()
		}
	}
	return f.Close()
}

func (s specimen) open() *Info {
	role := func(role string) func() dw.Sections {
		return func() dw.Sections {
			return func(name string, n uint64) []byte {
				data := s[role+":"+name]
				return data[:min(n, uint64(len(data)))] // no more than was asked for
			}
		}
	}
	return newInfo(func(addr.Virt) bool { return true }, func() dw.Inputs {
		return dw.Inputs{Sections: role("main")(), Alt: role("alt"), Package: role("pack")}
	})
}

// patched returns s with one section overwritten at an offset, or with no patch cut there.
func (s specimen) patched(section uint8, at uint32, patch []byte) specimen {
	names := slices.Sorted(maps.Keys(s))
	name := names[int(section)%len(names)]
	data := bytes.Clone(s[name])
	at %= uint32(len(data) + 1)
	if copy(data[at:], patch); len(patch) == 0 {
		data = data[:at]
	}
	s = maps.Clone(s)
	s[name] = data
	return s
}

// askEverything returns how many variables it saw.
func askEverything(t testing.TB, in *Info) (variables int) {
	seen := map[*Type]bool{}
	var visit func(*Type)
	visit = func(typ *Type) {
		if seen[typ] {
			return
		}
		seen[typ] = true
		_, _, _ = typ.String(), typ.Enumerators(), typ.Passing()
		if typ.Size() < -1 || typ.Align() < 1 {
			t.Errorf("%v has size %d and alignment %d", typ, typ.Size(), typ.Align())
		}
		visit(typ.Elem())
		for _, m := range typ.Members() {
			visit(m.Type)
		}
		visit(typ.TypeArgument("T"))
		if v := typ.Variants(); v != nil && !typ.uninhabitedAt(0) {
			for _, c := range v.Cases {
				visit(c.Type)
			}
		}
	}
	look := func(v *Variable, pc addr.Virt) {
		if v == nil {
			return
		}
		variables++
		visit(v.Type)
		if len(v.LocationAt(pc).Pieces) == 0 || len(v.EntryLocation().Pieces) == 0 {
			t.Errorf("%s has no pieces", v.Name)
		}
	}
	in.SourceFiles()
	for _, c := range in.InlinedCopies(func(_, _ string) bool { return true }) {
		c.Function().PrologueEnd()
	}
	for _, site := range append(in.FileLines("values.c"), in.FileLines("types.cc")...) {
		in.Frames(site.Addr)
		if f := in.FunctionAt(site.Addr); f != nil && f.Entry == site.Addr {
			f.PrologueEnd()
			f.Optimized()
			f.Lines()
			visit(f.Result)
		}
		for _, v := range in.InnermostAt(site.Addr).Scope(site.Addr) {
			look(v, site.Addr)
		}
	}
	look(in.Global("classes", 0), 0)
	return variables
}

func TestDamage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, s := range specimens(t) {
		for range 150 {
			damaged := s
			for range 1 + random.IntN(6) {
				patch := bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(5))
				damaged = damaged.patched(uint8(random.Uint32()), random.Uint32(), patch)
			}
			askEverything(t, damaged.open())
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	for _, s := range specimens(t) {
		want, in := askEverything(t, s.open()), s.open()
		if want < 50 {
			t.Errorf("only %d variables", want)
		}
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() { equal(t, "variables", askEverything(t, in), want) })
		}
		group.Wait()
	}
}

func FuzzSections(f *testing.F) {
	all := specimens(f)
	for i := range all {
		for section := range len(all[i]) {
			f.Add(uint8(i), uint8(section), uint32(40), []byte{0xff, 1})
		}
	}
	f.Fuzz(func(t *testing.T, which, section uint8, at uint32, patch []byte) {
		askEverything(t, all[int(which)%len(all)].patched(section, at, patch).open())
	})
}

func FuzzExpression(f *testing.F) {
	unit := compile(f, "values.c", "clang -O0").Info.file().Units()[0]
	f.Add([]byte{opFbreg, 0x78, opDeref, opPiece, 4, opAddrx, 0, opStackValue, opPiece, 8})
	f.Fuzz(func(t *testing.T, expr []byte) {
		e := evaluator{unit: unit}
		pieces := e.pieces(expr)
		for _, p := range pieces {
			if p.Size < 0 || p.Size == 0 && len(pieces) > 1 {
				t.Errorf("%+v", pieces)
			}
		}
	})
}
