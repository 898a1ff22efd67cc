package place

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

// matches are the functions that a name stands for.
type matches struct {
	funcs  []Place // at their entries
	copies []debuginfo.InlinedCopy
}

func (m matches) empty() bool { return len(m.funcs)+len(m.copies) == 0 }

func (f Finder) inFunctions(s *spec.Spec) ([]Place, error) {
	m, err := f.match(s)
	switch {
	case err != nil:
		return nil, err
	case m.empty() && s.Line.Value > 0 && !s.File.Given():
		return f.fileLine(s, s.Name) // a source file whose name the parser took for a function
	case m.empty():
		return nil, nil
	case s.Line.Value > 0:
		return f.functionLine(s, m)
	case len(m.funcs) == 0 && (s.Return || s.Offset.Value > 0):
		return nil, s.Errorf(s.Place, "%s exists only as inlined copies, which have neither returns nor offsets; probe its entry or a line",
			names.Escape(s.Name.Text))
	case s.Offset.Value > 0:
		return f.offsets(s, m.funcs)
	}
	places := f.implementations(m.funcs)
	for _, c := range m.copies {
		p := f.at(c.Entry, copyName(c))
		p.Inlined, p.Source = true, c.Function()
		if s.Return {
			p.Refused = errors.New("an inlined copy has no return")
		}
		places = append(places, p)
	}
	return places, nil
}

func copyName(c debuginfo.InlinedCopy) string {
	if c.LinkageName != "" {
		return c.LinkageName
	}
	return c.Name
}

func (f Finder) offsets(s *spec.Spec, entries []Place) ([]Place, error) {
	var places []Place
	for _, entry := range entries {
		v := entry.Addr + addr.Virt(s.Offset.Value)
		if v < entry.Addr || !f.File.Executable(v) {
			return nil, s.Errorf(s.Offset.Part, "this leads outside the code; %s is %d bytes long", entry, entry.Func.Ranges[0].End-entry.Addr)
		}
		p := f.at(v, entry.Base)
		if p.Func == entry.Func {
			p.Symbol = entry.Symbol
		}
		places = append(places, p)
	}
	return places, nil
}

// implementations replaces each IFUNC's resolver by the functions that it can choose.
func (f Finder) implementations(entries []Place) []Place {
	var places []Place
	for _, p := range entries {
		if !p.Func.IFunc {
			places = append(places, p)
			continue
		}
		chosen := f.Code.Implementations(p.Func)
		if len(chosen) == 0 {
			p.Refused = errors.New("it is an IFUNC whose implementations cannot be found")
			places = append(places, p)
		}
		for _, fn := range chosen {
			places = append(places, Place{Addr: fn.Entry(), Func: fn, Symbol: p.Symbol, Base: p.Base})
		}
	}
	return places
}

var literally = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`)

// matchName tries the ways to interpret a name, the likeliest first.
func (f Finder) matchName(name string) matches {
	// The special characters of globs are common in names: main.(*T).Get, f(char*), operator[].
	m := f.matchGlob(literally.Replace(name))
	if !m.empty() {
		return m
	}
	if Wild(name) {
		return f.matchGlob(name)
	}
	// As in perf, a name may lack its scope. But "add" or "size" then also matches countless
	// inlined copies from the standard library. So if any function matches, only its own inlined
	// copies are kept.
	m = f.matchGlob("*::" + name)
	if len(m.funcs) > 0 {
		m.copies = slices.DeleteFunc(m.copies, func(c debuginfo.InlinedCopy) bool {
			return !slices.ContainsFunc(m.funcs, func(p Place) bool { return p.Symbol == copyName(c) })
		})
	}
	return m
}

// Wild reports whether a name has any of the special characters of globs.
func Wild(name string) bool { return strings.ContainsAny(name, "*?[") }

// match returns the functions of the spec's name, narrowed by its @FILE or @VERSION.
func (f Finder) match(s *spec.Spec) (matches, error) {
	name, qualifier := s.Name.Text, s.File
	if symbol, version, ok := strings.Cut(name, "@"); ok && !qualifier.Given() {
		name, qualifier = symbol, s.Name // perf's spelling: memcpy\@GLIBC_2.2.5
		qualifier.Text = strings.TrimPrefix(version, "@")
	}
	m := f.matchName(name)
	if m.empty() || !qualifier.Given() {
		return m, nil
	}

	var have []string
	differs := func(candidates ...string) bool {
		have = append(have, candidates...)
		return !slices.ContainsFunc(candidates, func(c string) bool { return endsIn(c, qualifier.Text) })
	}
	m.funcs = slices.DeleteFunc(m.funcs, func(p Place) bool {
		candidates := f.File.Versions(p.Symbol, p.Addr)
		if d := f.Info.FunctionAt(p.Addr); d != nil && d.DeclFile != "" {
			candidates = append(candidates, d.DeclFile)
		}
		return differs(candidates...)
	})
	m.copies = slices.DeleteFunc(m.copies, func(c debuginfo.InlinedCopy) bool { return differs(c.DeclFile) })
	switch {
	case !m.empty():
		return m, nil
	case len(have) == 0:
		return m, s.Errorf(qualifier, "%s has no symbol version, and %s", names.Escape(name), f.NoDebugData())
	}
	return m, s.Errorf(qualifier, "%s is not in %q but in %s", names.Escape(name), qualifier.Text, enumerate(have))
}

func (f Finder) matchGlob(glob string) matches {
	var m matches
	pattern := names.Glob(glob)
	for _, fn := range f.File.Funcs() {
		symbol := fn.Symbol
		if !pattern.MatchFunc(symbol) {
			i := slices.IndexFunc(fn.Aliases, pattern.MatchFunc)
			if i < 0 {
				continue
			}
			symbol = fn.Aliases[i]
		}
		if glob != "*" || !survey.Boilerplate(f.File, fn) {
			m.funcs = append(m.funcs, Place{Addr: fn.Entry(), Func: fn, Symbol: symbol, Base: symbol})
		}
	}
	m.copies = slices.Clone(f.Info.InlinedCopies(func(name, linkageName string) bool {
		return pattern.Match(name) || linkageName != "" && pattern.MatchFunc(linkageName)
	}))
	return m
}

// endsIn reports whether the last parts of a path match those of a glob.
func endsIn(file, glob string) bool {
	glob = path.Clean(glob)
	parts := strings.Split(file, "/")
	tail := strings.Join(parts[max(0, len(parts)-1-strings.Count(glob, "/")):], "/")
	return tail == glob || names.Glob(glob).Match(tail)
}
