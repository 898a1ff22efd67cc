package place

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

// Lines is a stretch of source code, and the lines of it that can be probed.
type Lines struct {
	Function string // empty for a whole file
	File     string
	Origin   int   // the line that a spec calls 0
	Numbers  []int // in the file; sorted
}

// Last returns the last line that can be probed.
func (l Lines) Last() int { return l.Numbers[len(l.Numbers)-1] }

// Lines returns what can be probed in the functions or the source files of a spec.
func (f Finder) Lines(s *spec.Spec) ([]Lines, error) {
	var list []Lines
	add := func(head Lines, line int) {
		i := slices.IndexFunc(list, func(l Lines) bool { return l.File == head.File && l.Origin == head.Origin })
		if i < 0 {
			i, list = len(list), append(list, head)
		}
		if at, found := slices.BinarySearch(list[i].Numbers, line); !found {
			list[i].Numbers = slices.Insert(list[i].Numbers, at, line)
		}
	}
	if s.Kind == spec.Line {
		for _, start := range f.Info.FileLines(s.File.Text) {
			add(Lines{File: start.File}, start.Line)
		}
		return list, nil
	}
	m, err := f.match(s)
	if err != nil || m.empty() {
		return nil, err
	}
	for _, d := range f.described(m) {
		head := Lines{Function: d.Name, File: d.DeclFile, Origin: d.DeclLine}
		add(head, d.DeclLine)
		for _, start := range d.Lines() {
			add(head, start.Line)
		}
	}
	if len(list) == 0 {
		return nil, f.noLines(s)
	}
	return list, nil
}

// described returns what the debug data says of the matches.
func (f Finder) described(m matches) []*debuginfo.Function {
	var list []*debuginfo.Function
	symbols := map[string]bool{}
	for _, p := range m.funcs {
		symbols[p.Func.Symbol] = true
		list = append(list, f.Info.FunctionAt(p.Addr))
	}
	for _, c := range m.copies {
		symbols[copyName(c)] = true
		list = append(list, c.Function())
	}
	// A part that gcc split off is not traced as a function, but its lines can be probed.
	for _, fn := range f.File.Funcs() {
		if whole, _, split := strings.Cut(fn.Symbol, ".part."); split && symbols[whole] {
			list = append(list, f.Info.FunctionAt(fn.Entry()))
		}
	}
	return slices.DeleteFunc(list, func(d *debuginfo.Function) bool { return d == nil || d.DeclLine == 0 })
}

func (f Finder) functionLine(s *spec.Spec, m matches) ([]Place, error) {
	described := f.described(m)
	if len(described) == 0 {
		return nil, f.noLines(s)
	}
	var places []Place
	have := []int{0}
	for _, d := range described {
		for _, start := range d.Lines() {
			have = append(have, start.Line-d.DeclLine)
			if start.Line-d.DeclLine == int(s.Line.Value) {
				p := f.at(start.Addr, sourceName(d))
				p.Source = d
				places = append(places, p)
			}
		}
	}
	if len(places) == 0 {
		d := described[0]
		return nil, s.Errorf(s.Line.Part, "no code starts at line %d of %s, counting from 0 at %s:%d; %s",
			s.Line.Value, names.Escape(d.Name), names.Escape(d.DeclFile), d.DeclLine, nearLines(int(s.Line.Value), have))
	}
	return places, nil
}

func sourceName(d *debuginfo.Function) string { return cmp.Or(d.LinkageName, d.Name) }

func (f Finder) fileLine(s *spec.Spec, file spec.Part) ([]Place, error) {
	files := []string{file.Text}
	if Wild(file.Text) {
		files = slices.DeleteFunc(slices.Clone(f.Info.SourceFiles()), func(name string) bool { return !endsIn(name, file.Text) })
	}
	var places []Place
	for _, name := range files {
		for _, start := range f.Info.LineStarts(name, int(s.Line.Value)) {
			p := f.at(start.Addr, "")
			if p.Base, p.Source = p.Symbol, start.Function(); p.Source != nil {
				p.Base = sourceName(p.Source)
			}
			places = append(places, p)
		}
	}
	if len(places) > 0 {
		return places, nil
	}
	var have []int
	for _, name := range files {
		for _, start := range f.Info.FileLines(name) {
			have = append(have, start.Line)
		}
	}
	if len(have) == 0 {
		return nil, nil
	}
	return nil, s.Errorf(s.Line.Part, "no code starts at line %d of %s; %s",
		s.Line.Value, names.Escape(file.Text), nearLines(int(s.Line.Value), have))
}

// nearLines lists the lines of have that are closest to want, on either side.
func nearLines(want int, have []int) string {
	const side = 8
	have = slices.Compact(slices.Sorted(slices.Values(have)))
	at, _ := slices.BinarySearch(have, want)
	var words []string
	for _, line := range have[max(0, at-side):min(len(have), at+side)] {
		words = append(words, strconv.Itoa(line))
	}
	return "the nearest lines with code are " + strings.Join(words, ", ")
}

func (f Finder) noLines(s *spec.Spec) error {
	if f.Info.Available() {
		return s.Errorf(s.Name, "the debug data of %s does not describe %s; build its file with -g, or use +OFFSET",
			names.Escape(f.File.Path), names.Escape(s.Name.Text))
	}
	return s.Errorf(s.Place, "lines are unknown: %s", f.NoDebugData())
}

// NoDebugData says that the object has none, and what to do about it.
func (f Finder) NoDebugData() string {
	return fmt.Sprintf("%s has no debug data; build it with -g or install its debug package", names.Escape(f.File.Path))
}
