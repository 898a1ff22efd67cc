package window

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

func TestLibraries(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"libc.so.6", "libstdc++.so.6", "libm.so.6", "libgcc_s.so.1"} {
		f := testobj.Open(t, library(t, name))
		p, _ := planAll(f, Options{})
		patchedCopy(t, p, 0, dir)
		t.Run(name, func(t *testing.T) {
			compareOnCPU(t, p)
			if name == "libc.so.6" || name == "libstdc++.so.6" {
				checkBranches(t, p)
			}
		})
	}
	t.Run("run", func(t *testing.T) {
		program := testenv.Build(t, "g++", "window/uses_libraries.cc", "-O1", "-pthread")
		want := testenv.Output(t, program)
		t.Setenv("LD_LIBRARY_PATH", dir)
		if got := testenv.Output(t, program, dir); got != want {
			t.Errorf("with patched libraries it prints\n%s\nand not\n%s", got, want)
		}
	})
}

func TestCensus(t *testing.T) {
	for _, name := range []string{"libc.so.6", "libstdc++.so.6"} {
		// The share varies with the distribution. The benchmarks have the target.
		if funcs, whole := Census(testobj.Open(t, library(t, name))); funcs < 1000 || whole < funcs*97/100 || whole > funcs {
			t.Errorf("%s: %d of %d functions can be wholly patched", name, whole, funcs)
		}
	}
}

// compareOnCPU runs each window and its stub from the same states.
func compareOnCPU(t *testing.T, p *Plan) {
	at := stubAddress(p.file)
	stubs, patches, err := p.Emit(at, func(site int) Hook { return Hook{Number: int32(site), Routine: at - 16} })
	check(t, err)
	path := filepath.Join(t.TempDir(), "stubs")
	check(t, os.WriteFile(path, stubs, 0o644))
	sections := p.file.Text()
	text := addr.Range{Start: sections[0].Start, End: sections[len(sections)-1].End}

	var script bytes.Buffer
	for i := range p.Funcs {
		script.WriteString(commands(p, &p.Funcs[i], patches, text))
	}
	hex := func(v addr.Virt) string { return fmt.Sprintf("%x", v) }
	cmd := exec.Command(testenv.Build(t, "gcc", "window/compare.c", "-O1", "-pie", "-fPIE"), path, hex(at), hex(text.Start), hex(text.End))
	cmd.Stdin = &script
	out, err := cmd.CombinedOutput()
	var compared, completed int
	if _, bad := fmt.Sscanf(string(out), "compared %d, completed %d", &compared, &completed); err != nil || bad != nil {
		t.Fatalf("%v\n%.2000s", err, out)
	}
	if t.Logf("%s", out); compared < 2*len(p.Sites) || completed < compared/2 {
		t.Errorf("too few of the %d sites were run", len(p.Sites))
	}
}

// commands describes a function to compare.c. It returns "" for one that cannot be compared.
func commands(p *Plan, f *Func, patches []Patch, text addr.Range) string {
	var out strings.Builder
	var pages []addr.Virt
	moved := p.moved[f.moved.start:f.moved.end]
	for _, r := range moved {
		code := p.file.Bytes(r.Start, uint64(r.End-r.Start))
		fmt.Fprintf(&out, "o %x %x\n", r.Start, code)
		var in x86.Inst
		for pc := r.Start; pc < r.End && in.Decode(code[pc-r.Start:]); pc = in.End(pc) {
			if !repeatable(&in, code[pc-r.Start:]) {
				return ""
			}
			if in.Calls() {
				out.WriteString("c 0 -\n")
			}
			v, fixed := in.Fixed(pc)
			if page := v &^ 0xfff; fixed && (page+0x1000 <= text.Start || page >= text.End) && !slices.Contains(pages, page) {
				pages = append(pages, page)
				fmt.Fprintf(&out, "d %x -\n", page)
			}
		}
	}
	var starts []addr.Virt
	for _, e := range p.edits[f.edits.start:f.edits.end] {
		if e.size != longJump && e.size != shortJump {
			continue // the rest of the branch is not there
		}
		i, _ := slices.BinarySearchFunc(patches, e.at, func(p Patch, v addr.Virt) int { return int(p.Addr - v) })
		fmt.Fprintf(&out, "p %x %x\n", e.at, patches[i].New)
		if !isRelay(p, f, e.at) {
			starts = append(starts, e.at)
		}
	}
	for _, v := range starts {
		fmt.Fprintf(&out, "r %x -\n", v)
	}
	return out.String() + "x 0 -\n"
}

func isRelay(p *Plan, f *Func, v addr.Virt) bool {
	return slices.ContainsFunc(p.edits[f.edits.start:f.edits.end], func(e edit) bool {
		return e.size <= shortJump && e.at+addr.Virt(e.size)+addr.Virt(e.relay) == v
	})
}

// repeatable reports whether an instruction does the same each time, and leaves compare.c itself alone.
func repeatable(in *x86.Inst, code []byte) bool {
	switch {
	case in.Map == 1 && in.Encoding == x86.Legacy && slices.Contains([]byte{0x01, 0x31, 0xa2, 0xae, 0xc7}, in.Op):
		return false // rdtsc, cpuid, rdrand, and saving the processor's state
	case in.Map == 0 && in.Op >= 0xa4 && in.Op <= 0xaf && in.Prefixes != 0:
		return false // a string instruction may stop anywhere before a fault
	case in.Is(0xd9) && in.Mem && in.Digit == 6:
		return false // fnstenv stores the address of an instruction
	}
	return in.Prefixes&x86.PrefixFS == 0 || !in.Effects(code).Stores
}

// checkBranches asks objdump whether any branch that stays in place, or any return, leads to bytes that
// have moved or been overwritten, other than to a jump that stands for them.
func checkBranches(t *testing.T, p *Plan) {
	gone, changed := map[addr.Virt]bool{}, map[addr.Virt]bool{}
	for _, r := range p.moved {
		for v := r.Start; v < r.End; v++ {
			gone[v], changed[v] = true, true
		}
	}
	for _, e := range p.edits {
		for v := e.at; v < e.at+addr.Virt(e.size); v++ {
			gone[v], changed[v] = true, true
		}
	}
	for i := range p.Funcs {
		f := &p.Funcs[i]
		for _, e := range p.edits[f.edits.start:f.edits.end] {
			gone[e.at] = e.size != longJump && e.size != shortJump || isRelay(p, f, e.at)
		}
	}
	branches := 0
	for line := range strings.Lines(testenv.Output(t, testenv.Tool(t, "objdump"), "-dw", p.file.Path)) {
		columns := strings.Split(line, "\t")
		if len(columns) < 3 {
			continue
		}
		from, _ := strconv.ParseUint(strings.Trim(columns[0], " :"), 16, 64)
		next := addr.Virt(from) + addr.Virt(len(strings.Fields(columns[1])))
		words := strings.Fields(strings.TrimPrefix(columns[2], "bnd "))
		isCall := strings.HasPrefix(words[0], "call")
		if isCall && gone[next] {
			t.Errorf("a call returns into a window: %s", line)
		}
		if words[0] == "syscall" && (changed[next-1] || gone[next]) {
			t.Errorf("a system call has moved, or returns into a window: %s", line)
		}
		if len(words) < 2 || !isCall && words[0][0] != 'j' && !strings.HasPrefix(words[0], "loop") && words[0] != "xbegin" {
			continue
		}
		if to, err := strconv.ParseUint(words[1], 16, 64); err == nil {
			if branches++; gone[addr.Virt(to)] && (isCall || !changed[next-1]) {
				t.Errorf("a branch leads into a window: %s", line)
			}
		}
	}
	if branches < 10000 {
		t.Errorf("objdump shows only %d branches", branches)
	}
}
