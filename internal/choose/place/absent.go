package place

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

// Absent returns the error for a spec that has no place in any of the searched
// objects. It says what they have instead, or which of the others has it.
func Absent(s *spec.Spec, searched, others []*objfile.File) error {
	var paths []string
	for _, f := range searched {
		paths = append(paths, f.Path)
	}
	where := enumerate(paths)
	elsewhere := func(has func(*objfile.File) bool) string {
		if i := slices.IndexFunc(others, has); i >= 0 {
			return "; it is in another object: add -x " + names.Escape(others[i].Path)
		}
		return ""
	}
	switch s.Kind {
	case spec.Marker:
		hint := elsewhere(func(f *objfile.File) bool { return len(Markers(f, s)) > 0 })
		if hint == "" {
			hint = otherMarkers(s, searched)
		}
		return s.Errorf(s.Place, "no marker matches %q in %s%s", s.Place.Text, where, hint)
	case spec.Line:
		return s.Errorf(s.File, "no source file %q in %s%s", s.File.Text, where, otherSources(s.File.Text, searched))
	case spec.Address, spec.FileOffset:
		return s.Errorf(s.Offset.Part, "there is no code at %s in %s%s", s.Place.Text, where, codeRange(s, searched))
	}
	hint := elsewhere(func(f *objfile.File) bool { return !Finder{File: f}.matchGlob(s.Name.Text).empty() })
	if hint == "" && spec.IsSource(s.Name.Text) {
		hint = "; a source file needs a line, as in " + names.Escape(s.Name.Text) + ":25"
	}
	if hint == "" {
		hint = cmp.Or(NearFunctions(s.Name.Text, searched...), `; "gouprobe probe -x OBJECT -F" lists the functions`)
	}
	return s.Errorf(s.Name, "no function matches %q in %s%s", s.Name.Text, where, hint)
}

// NearFunctions returns the end of a message that offers the functions close to want, or "".
func NearFunctions(want string, files ...*objfile.File) string {
	var have []string
	for _, f := range files {
		for _, fn := range f.Funcs() {
			if fn.MadeUp {
				continue
			}
			// If the user's parameter list fits no overload, offer the overloads that exist.
			if short := names.Short(fn.Symbol); strings.HasPrefix(want, short+"(") {
				have = append(have, names.Full(fn.Symbol))
			} else {
				have = append(have, short)
			}
		}
	}
	return names.Suggest(want, slices.Values(have))
}

func otherMarkers(s *spec.Spec, files []*objfile.File) string {
	var have []string
	for _, f := range files {
		markers, err := f.Markers()
		if err != nil {
			return "; " + err.Error()
		}
		for _, m := range markers {
			have = append(have, MarkerSpec(m))
		}
	}
	if len(have) == 0 {
		return ", where there are none"
	}
	return Offer(strings.TrimPrefix(s.Place.Text, "%"), have)
}

// MarkerSpec returns the spec that names m.
func MarkerSpec(m objfile.Marker) string { return "sdt_" + m.Provider + ":" + m.Name }

func otherSources(want string, files []*objfile.File) string {
	var have []string
	for _, f := range files {
		for _, name := range debuginfo.Open(f).SourceFiles() {
			if path.Base(name) != path.Base(want) {
				name = path.Base(name)
			}
			have = append(have, name)
		}
	}
	if len(have) == 0 {
		return ": there is no debug data; build with -g or install the debug package"
	}
	if slices.ContainsFunc(have, func(name string) bool { return endsIn(name, want) }) {
		return " has any code"
	}
	return Offer(want, have)
}

func codeRange(s *spec.Spec, files []*objfile.File) string {
	if len(files) == 0 || len(files[0].Funcs()) == 0 {
		return ""
	}
	f := files[0]
	first, last := f.Funcs()[0].Entry(), f.Funcs()[len(f.Funcs())-1].Ranges[0].End-1
	if s.Kind == spec.FileOffset {
		from, _ := f.Offset(first)
		to, _ := f.Offset(last)
		return fmt.Sprintf("; the functions of %s are at offsets %#x to %#x", names.Escape(f.Path), from, to)
	}
	text := fmt.Sprintf("; the functions of %s are at %#x to %#x, as objdump prints them", names.Escape(f.Path), first, last)
	if v, ok := f.Virt(addr.Off(s.Offset.Value)); ok && f.Executable(v) {
		text += fmt.Sprintf("; for an offset in the file, write @+%#x", s.Offset.Value)
	}
	return text
}

// Offer returns the end of a message: the names that are close to want, or else those that there are.
func Offer(want string, have []string) string {
	if near := names.Suggest(want, slices.Values(have)); near != "" || len(have) == 0 {
		return near
	}
	return "; there are " + enumerate(have)
}

// enumerate returns the first of the distinct items, for a message.
func enumerate(items []string) string {
	const most = 24
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	text := names.Escape(strings.Join(items[:min(len(items), most)], ", "))
	switch {
	case len(items) == 0:
		return "any object"
	case len(items) > most:
		text += fmt.Sprintf(" and %d more", len(items)-most)
	}
	return text
}
