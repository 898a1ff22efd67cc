package probecmd

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

// Funcs lists the functions and the markers that match a glob, as a spec would name them.
func (c Command) Funcs(glob string) error {
	return c.withFinder(func(f place.Finder) error {
		pattern := names.Glob(glob)
		var funcs, markers []string
		for _, fn := range f.File.Funcs() {
			for _, symbol := range append([]string{fn.Symbol}, fn.Aliases...) {
				switch {
				case !pattern.MatchFunc(symbol):
				case c.NoDemangle:
					funcs = append(funcs, symbol)
				default:
					funcs = append(funcs, names.Full(symbol))
				}
			}
		}
		all, damage := f.File.Markers()
		for _, m := range all {
			if name := place.MarkerSpec(m); f.File.Executable(m.Addr) && (pattern.Match(name) || pattern.Match(m.Name)) {
				markers = append(markers, name)
			}
		}
		if len(funcs)+len(markers) == 0 && damage == nil {
			return fmt.Errorf("no function or marker matches %q in %s%s", glob, names.Escape(f.File.Path), place.NearFunctions(glob, f.File))
		}
		w := bufio.NewWriter(c.Out)
		for _, list := range [][]string{funcs, markers} {
			slices.Sort(list)
			for _, name := range slices.Compact(list) {
				_, _ = fmt.Fprintln(w, names.Escape(name))
			}
		}
		if err := w.Flush(); err != nil {
			return err
		}
		return damage
	})
}

// Lines shows the source of a function or a file, with numbers on the lines that can be probed.
func (c Command) Lines(text string) error {
	s, shown, err := spec.ParseLines(text)
	if err != nil {
		return err
	}
	return c.withFinder(func(f place.Finder) error {
		list, err := f.Lines(s)
		if err != nil {
			return err
		}
		if len(list) == 0 {
			return place.Absent(s, []*objfile.File{f.File}, nil)
		}
		var last int
		for _, l := range list {
			last = max(last, l.Last()-l.Origin)
		}
		if shown.First > last {
			return s.Errorf(spec.Part{Start: s.Place.End + 1, End: len(text)}, "the last line with code is %d", last)
		}
		w := bufio.NewWriter(c.Out)
		for _, lines := range list {
			printLines(w, lines, shown)
		}
		return w.Flush()
	})
}

func printLines(w io.Writer, l place.Lines, shown spec.Range) {
	head := l.File
	if l.Function != "" {
		head = l.Function + "@" + l.File
	}
	_, _ = fmt.Fprintf(w, "<%s:%d>\n", names.Escape(head), shown.First)
	source := readSource(l.File)
	first, last := max(1, l.Origin+shown.First), min(l.Origin+shown.Last, l.Last())
	for n := first; n <= min(last, len(source)); n++ {
		pieces := strings.Split(strings.TrimSuffix(source[n-1], "\r"), "\t")
		for i := range pieces {
			pieces[i] = names.Escape(pieces[i])
		}
		number := ""
		if _, ok := slices.BinarySearch(l.Numbers, n); ok {
			number = fmt.Sprint(n - l.Origin)
		}
		_, _ = fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%7s  %s", number, strings.Join(pieces, "\t")), " "))
	}
	for _, n := range l.Numbers {
		if first <= n && n <= last && n > len(source) {
			_, _ = fmt.Fprintf(w, "%7d  (no source)\n", n-l.Origin)
		}
	}
}

// readSource returns the lines of a file, or none. The debug data may name a device or a pipe.
func readSource(path string) []string {
	const largest = 256 << 20
	if st, err := os.Stat(path); err != nil || !st.Mode().IsRegular() || st.Size() == 0 || st.Size() > largest {
		return nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	return strings.Split(string(data), "\n")
}

// Vars lists the variables at each place of a spec.
func (c Command) Vars(text string) error {
	return c.withFinder(func(f place.Finder) error {
		s, places, err := find(f, text)
		if err != nil {
			return err
		}
		if !f.Info.Available() {
			return s.Errorf(s.Place, "variables are unknown: %s", f.NoDebugData())
		}
		w := bufio.NewWriter(c.Out)
		_, _ = fmt.Fprintf(w, "Available variables at %s\n", names.Escape(s.Place.Text))
		for _, p := range places {
			_, _ = fmt.Fprintf(w, "\t@<%s>\n", p)
			if p.Refused != nil {
				_, _ = fmt.Fprintf(w, "\t\t(cannot be probed: %s)\n", names.Escape(p.Refused.Error()))
			}
			vars := f.Vars(s, p)
			for _, v := range vars {
				note := ""
				if !v.Available {
					note = "\t(not available here)"
				}
				_, _ = fmt.Fprintf(w, "\t\t%s\t%s%s\n", names.Escape(v.Type), names.Escape(v.Name), note)
			}
			if len(vars) == 0 {
				_, _ = fmt.Fprintln(w, "\t\t(none)")
			}
		}
		return w.Flush()
	})
}
