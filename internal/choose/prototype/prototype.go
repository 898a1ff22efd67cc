// Package prototype describes the functions of libraries by their C declarations.
//
// It reads them as they stand in headers and manual pages. What it cannot know for certain, such as a
// type from a header that it has not seen, has the kind [Unknown]. docs/prototypes.md has the rules.
package prototype

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

// shipped has the declarations of the C library. They are read in the order of their names, as one file.
//
//go:embed libc/*.h
var shipped embed.FS

// Set holds declarations by the names of their functions. It is safe for concurrent use.
type Set struct {
	scope func() *scope // most recordings never need it
	files bool
	// Warnings has a sentence for each file with functions whose values cannot all be shown.
	Warnings []string
}

// Load returns the declarations that gouprobe ships, and those in some files, which take precedence.
// Each file can use the types and the macros of those before it.
func Load(paths []string) (*Set, error) {
	s, p := &Set{scope: sync.OnceValue(readShipped), files: len(paths) > 0}, newPreprocessor()
	for _, path := range paths {
		p.bytes, p.work = 0, 0
		text, err := p.read(path)
		if err == nil {
			err = s.scope().add(p, path, text, false)
		}
		if err != nil {
			return nil, fmt.Errorf("--prototypes: %w", err)
		}
		if text := s.scope().warning(path); text != "" {
			s.Warnings = append(s.Warnings, names.Escape(text))
		}
	}
	return s, nil
}

// Lookup returns the prototype of a function, or nil. The set may be nil.
func (s *Set) Lookup(symbol string) *Function {
	if s == nil {
		return nil
	}
	return s.scope().functions[symbol]
}

// HasFiles reports whether the set has more than the shipped declarations. It may be nil.
func (s *Set) HasFiles() bool { return s != nil && s.files }

// Errors holds the names of the values of errno.
var Errors = sync.OnceValue(func() *Enum {
	return namesOf(func(n int) string { return unix.ErrnoName(syscall.Errno(n)) })
})

func namesOf(name func(int) string) *Enum {
	e := &Enum{}
	for n := range 256 {
		if name(n) != "" {
			e.Constants = append(e.Constants, Constant{name(n), int64(n)})
		}
	}
	return e
}

func readShipped() *scope {
	s := &scope{functions: map[string]*Function{}, typedefs: map[string]*Type{}, tags: map[string]*Type{}, constants: map[string]number{}, doubtful: map[string]bool{}}
	for tag, enum := range map[string]*Enum{"enum errors": Errors(), "enum signals": namesOf(func(n int) string { return unix.SignalName(syscall.Signal(n)) })} {
		s.tags[tag] = &Type{Kind: Int, Size: 4, Align: 4, Look: Look{Names: enum}, defined: true}
		for _, c := range enum.Constants {
			s.constants[c.Name] = number{c.Value, true}
		}
	}
	s.typedefs["__builtin_va_list"] = arrayOf(&Type{}, 1)
	p := newPreprocessor()
	paths, _ := fs.Glob(shipped, "libc/*.h")
	for _, path := range paths {
		text, _ := shipped.ReadFile(path)
		if err := s.add(p, path, string(text), true); err != nil {
			panic(err) // the tests read the same text
		}
	}
	return s
}

// add reads the declarations in the text of a file.
func (s *scope) add(p *preprocessor, path, text string, shipped bool) (err error) {
	defer func() {
		if r := recover(); r != nil {
			refused, ok := r.(refusal)
			if !ok {
				panic(r)
			}
			err = refused.error
		}
	}()
	p.out, s.declared = p.out[:0], nil
	p.file(path, text)
	end := token{file: &path, line: 1}
	if len(p.out) > 0 {
		end.file, end.line = p.out[len(p.out)-1].file, p.out[len(p.out)-1].line
	}
	(&parser{scope: s, tokens: append(p.out, end), shipped: shipped}).file()
	return nil
}

// warning says what is missing from the file that was read last, or returns "".
func (s *scope) warning(path string) string {
	unknown := func(v Value) bool { return v.Type.Kind == Unknown }
	seen, count := map[string]bool{}, 0
	var first token
	for _, name := range s.declared {
		if f := s.functions[name.text]; !seen[name.text] && (f == nil || unknown(f.Result) || slices.ContainsFunc(f.Params, unknown)) {
			count, first = count+1, cmp.Or(first, name)
		}
		seen[name.text] = true
	}
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("%d of the %d functions in %s have a type that is not known for certain, such as %s (%s:%d), and show ? for some values; "+
		"define such types in an earlier file of prototypes, or pass the header through cc -E first", count, len(seen), path, first.text, *first.file, first.line)
}
