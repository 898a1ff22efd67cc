package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// node returns the path of Node.js, which is a large C++ program with symbols.
func (b *bench) node() string {
	path, err := exec.LookPath("node")
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	b.fail(err)
	return path
}

// withObject calls f with an open object.
func (b *bench) withObject(path string, f func(*objfile.File)) {
	object, err := objfile.Open(path)
	if b.fail(err); err == nil {
		f(object)
		_ = object.Close()
	}
}

const libraries = "/usr/lib/x86_64-linux-gnu/"

func (b *bench) emulatedSites() {
	for _, path := range []string{libraries + "libc.so.6", libraries + "libstdc++.so.6", b.node()} {
		b.withObject(path, func(f *objfile.File) {
			planner, work := plan.New(f), "entry sites on an emulated instruction, "+filepath.Base(path)
			c := planner.Census(plan.Request{Returns: probetab.ReturnsInsn, PastLoads: true})
			named := planner.Census(plan.Request{Returns: probetab.ReturnsInsn})
			share := func(n int) string { return fmt.Sprintf("%.1f%%", 100*float64(n)/float64(c.Funcs)) }
			b.row(work, share(c.Emulated)+" ("+share(named.Emulated)+" where few are traced)",
				"the first instruction", share(c.Unmoved), "", "≥ 75%", 4*c.Emulated >= 3*c.Funcs)
		})
	}
}

// generate writes and compiles a source, unless an earlier run has.
func (b *bench) generate(name string, source func(*strings.Builder), flags ...string) string {
	if _, err := os.Stat(b.path(name)); err != nil {
		var text strings.Builder
		source(&text)
		b.fail(os.WriteFile(b.path(name+".c"), []byte(text.String()), 0o644))
		b.output(append([]string{"gcc", "-g", "-o", name, name + ".c"}, flags...)...)
	}
	return b.path(name)
}

func (b *bench) wall(trace runner, flags []string, command ...string) func() float64 {
	return func() float64 { return trace("attach.data", flags, command...).seconds }
}

// manyFunctions returns a program that calls each of its n functions once, and their names.
func (b *bench) manyFunctions(n int) (program string, functions []string) {
	for i := range n {
		functions = append(functions, fmt.Sprintf("f%d", i))
	}
	return b.generate(fmt.Sprintf("many%d", n), func(c *strings.Builder) {
		for i, f := range functions {
			fmt.Fprintf(c, "int %s(int n) { return n + %d; }\n", f, i)
		}
		fmt.Fprintf(c, "int main(void) { %s(1); return 0; }\n", strings.Join(functions, "(1); "))
	}), functions
}

func (b *bench) attachTime() {
	many, functions := b.manyFunctions(2000)
	b.probe(many, functions[0])
	s := b.inTurn(5, b.wall(b.record, []string{"-f", functions[0]}, many), b.wall(b.perf, []string{"-g"}, many))
	b.compare("a whole recording, one function", " s", s[0], "`perf record -g`", s[1], 0)

	more, _ := b.manyFunctions(5000)
	b.probe(many, functions[:50]...)
	s = b.inTurn(3, b.wall(b.record, nil, many), b.wall(b.record, nil, more), b.wall(b.perf, []string{"-g"}, many))
	b.compare("the same, 2,000 functions", " s", s[0], "`perf record -g`, 50 functions", s[2], 0.25)
	b.compare("the same, 5,000 functions (10,000 probes)", " s", s[1], "the same", s[2], 0)
}

func (b *bench) nodeAttachTime() {
	// The functions of the optimising compiler are many, and "node --version" calls few of them.
	node := b.node()
	var symbols []string
	b.withObject(node, func(f *objfile.File) {
		planner := plan.New(f)
		for _, fn := range f.Funcs() {
			if strings.HasPrefix(fn.Symbol, "_ZN2v88internal8compiler") && len(symbols) < 100 && planner.Harmful(fn) == "" {
				symbols = append(symbols, fn.Symbol)
			}
		}
	})
	b.probe(node, symbols...)
	var traced float64
	ours := func(attach string) func() float64 {
		return func() float64 {
			u := b.record("attach.data", []string{"--attach", attach, "-f", "_ZN2v88internal[3-9]*", "-f", "_ZN2v88internal2[0-3]*"}, node, "--version")
			if traced = b.figure(u.stderr, `from (\d+) functions`); traced < 20_000 {
				b.fail(fmt.Errorf("the patterns match only %.0f functions of this node", traced))
			}
			return u.seconds
		}
	}
	peer := b.inTurn(3, b.wall(b.perf, []string{"-g"}, node, "--version"))[0]
	slow := b.inTurn(1, ours("tracefs"))[0] // it takes minutes
	b.compare(fmt.Sprintf("attach and detach, %.0f functions of node", traced), " s", slow, "`perf record -g`, 100 functions", peer, 1)
	if b.links {
		b.compare("the same, `--attach bpf`", " s", b.inTurn(3, ours("bpf"))[0], "the same", peer, 1)
	}
}

// hugeDWARF returns a program with over 100 MB of debug data: many copies of one unit, and then main's.
func (b *bench) hugeDWARF() string {
	unit := b.generate("unit.o", func(c *strings.Builder) {
		for i := range 2000 {
			fmt.Fprintf(c, "struct s%d {", i)
			for field := range 40 {
				fmt.Fprintf(c, " long m%d;", field)
			}
			fmt.Fprintf(c, " };\n__attribute__((used)) static long g%[1]d(struct s%[1]d *p, int n) { return p->m1 + n; }\n", i)
		}
	}, "-c")
	return b.generate("huge", func(c *strings.Builder) {
		c.WriteString("int wanted(const char *text, int n) { return text[n]; }\nint main(void) { return wanted(\"\", 0); }\n")
	}, slices.Repeat([]string{unit}, 100)...)
}

func (b *bench) startTime() {
	huge := b.hugeDWARF()
	var size int
	b.withObject(huge, func(f *objfile.File) {
		data, _ := f.Section(".debug_info")
		size = len(data)
	})
	// The command prints the time, which is when the probes were live.
	ours := func() float64 {
		script := `began=$(date +%s%N); "$0" record -o start.data -x "$1" -f wanted -- date +'started %s%N'; echo began $began`
		text := b.output("sh", "-c", script, b.gouprobe, huge).stdout
		return (b.figure(text, `started (\d+)`) - b.figure(text, `began (\d+)`)) / 1e6
	}
	theirs := func() float64 {
		event := b.peer.group + ":wanted"
		u := b.output("perf", "probe", "-x", huge, "--add", event+"=wanted $params")
		b.output("perf", "probe", "--del", event)
		return u.seconds * 1e3
	}
	s := b.inTurn(5, ours, theirs)
	b.compare(fmt.Sprintf("until one function is traced, %d MB of DWARF", size/1e6), " ms", s[0], "`perf probe` with `$params`", s[1], 1)
}
