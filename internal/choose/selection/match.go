package selection

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
)

// everything is the one glob that leaves out start-up code and runtimes.
const everything = "*"

// match returns the functions that the globs select.
func (s *Selector) match(code *flow.Object) (chosen []*Func, skipped []Skip) {
	if len(s.patternsFor(code.File())) == 0 {
		return nil, nil
	}
	var resolvers []*Func
	have := map[*objfile.Func]*Func{}
	add := func(fn *objfile.Func, name string) {
		have[fn] = &Func{Func: fn, Name: name}
		chosen = append(chosen, have[fn])
	}
	for _, fn := range code.File().Funcs() {
		name, ok := s.choose(code.File(), fn)
		switch {
		case !ok:
		case fn.IFunc:
			resolvers = append(resolvers, &Func{Func: fn, Name: name})
		default:
			add(fn, name)
		}
	}
	// An IFUNC symbol is the resolver; calls go to one of the functions it can return.
	for _, resolver := range resolvers {
		implementations := code.Implementations(resolver.Func)
		if len(implementations) == 0 {
			skipped = append(skipped, Skip{resolver.Name, errors.New("it is an IFUNC whose implementations cannot be found")})
		}
		for _, fn := range implementations {
			if known := have[fn]; known == nil && !s.excluded(fn) {
				add(fn, resolver.Name)
			} else if known != nil && fn.MadeUp && known.Name == fn.Symbol {
				known.Name = resolver.Name
			}
		}
	}
	return chosen, skipped
}

func (s *Selector) choose(f *objfile.File, fn *objfile.Func) (symbol string, ok bool) {
	for _, p := range s.patternsFor(f) {
		name, matched := p.name(fn)
		if !matched || p.text == everything && survey.Boilerplate(f, fn) {
			continue
		}
		if s.notOwn(name) {
			p.standard = name
			continue
		}
		p.matched, p.atHome = true, p.atHome || !s.events.markersOnly[f]
		if !ok {
			symbol, ok = name, true
		}
	}
	return symbol, ok && !s.excluded(fn)
}

// notOwn reports whether Options.Own leaves a function out.
func (s *Selector) notOwn(symbol string) bool { return s.opts.Own && names.Standard(symbol) }

func (s *Selector) excluded(fn *objfile.Func) bool {
	return slices.ContainsFunc(s.exclude, func(p *pattern) bool {
		_, matched := p.name(fn)
		return matched
	})
}

// name returns the first of fn's names that p matches.
func (p *pattern) name(fn *objfile.Func) (string, bool) {
	if p.text == everything || p.MatchFunc(fn.Symbol) {
		return fn.Symbol, true
	}
	if i := slices.IndexFunc(fn.Aliases, p.MatchFunc); i >= 0 {
		return fn.Aliases[i], true
	}
	return "", false
}

// Unmatched returns an error for each part of the selection that has matched
// nothing so far. The objects are all that the target is known to have mapped.
func (s *Selector) Unmatched(mapped []*objfile.File) []error {
	var errs []error
	for _, p := range s.objects {
		if !p.matched {
			errs = append(errs, fmt.Errorf("no object matches %q; there are %s", p.text, listPaths(mapped)))
		}
	}
	if len(s.seen) == 0 && len(errs) > 0 {
		return errs
	}
	for _, p := range s.funcs {
		if !p.matched {
			errs = append(errs, s.noFunction(p, mapped))
		}
	}
	for _, p := range s.imports {
		if !p.matched {
			errs = append(errs, s.noImport(p))
		}
	}
	return append(errs, s.events.unmatched(s, mapped)...)
}

// noFunction says that p matches nothing, and what the user may have meant.
func (s *Selector) noFunction(p *pattern, mapped []*objfile.File) error {
	if p.standard != "" {
		const width = 60
		return fmt.Errorf("%q matches only functions of a standard library, such as %s, and --own leaves those out; drop --own to trace them",
			p.text, names.Fit(names.Escape(names.Brief(names.Short(p.standard))), width))
	}
	if p.text == everything {
		return fmt.Errorf("no functions to trace in %s; choose another object with -x", listPaths(s.seen))
	}
	searched := slices.DeleteFunc(slices.Clone(s.seen), func(f *objfile.File) bool { return s.events.markersOnly[f] })
	text := fmt.Sprintf("no function matches %q in %s", p.text, listPaths(searched))
	for _, f := range mapped {
		if !slices.Contains(searched, f) && p.matchesIn(f) {
			return fmt.Errorf("%s; it is in another object: add -x %s", text, names.Escape(f.Path))
		}
	}
	if hint := names.Suggest(p.text, s.functionNames()); hint != "" {
		return errors.New(text + hint)
	}
	return fmt.Errorf("%s; it may be inlined or stripped, and \"gouprobe probe -x OBJECT -F\" lists what is there", text)
}

func (s *Selector) functionNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, f := range s.seen {
			for _, fn := range f.Funcs() {
				if !fn.MadeUp && !yield(names.Short(fn.Symbol)) {
					return
				}
			}
		}
	}
}

func listPaths(files []*objfile.File) string {
	const most = 12
	var paths []string
	for _, f := range files[:min(len(files), most)] {
		paths = append(paths, names.Escape(f.Path))
	}
	if len(files) > most {
		paths = append(paths, fmt.Sprintf("and %d more", len(files)-most))
	} else if len(files) == 0 {
		return "none"
	}
	return strings.Join(paths, ", ")
}
