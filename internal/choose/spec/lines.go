package spec

import (
	"math"
	"regexp"
	"strconv"
)

// Range is the lines that a listing shows, numbered as a spec would number them.
type Range struct{ First, Last int }

var lineRange = regexp.MustCompile(`:(\d{1,9})(?:([+-])(\d{1,9}))?$`)

// ParseLines parses the argument of perf probe -L: a function or a source
// file, then optionally :FIRST, :FIRST-LAST or :FIRST+COUNT.
func ParseLines(text string) (*Spec, Range, error) {
	r, head := Range{0, math.MaxInt32}, text
	if m := lineRange.FindStringSubmatch(text); m != nil {
		head = text[:len(text)-len(m[0])]
		r.First, _ = strconv.Atoi(m[1])
		if n, _ := strconv.Atoi(m[3]); m[2] == "-" {
			r.Last = n
		} else if m[2] == "+" {
			r.Last = r.First + n - 1
		}
	}
	p := parser{Spec: &Spec{Text: head}}
	name, err := p.name()
	if p.Name = name; err == nil && p.accept("@") {
		err = p.file()
	}
	if err != nil {
		return nil, r, err
	}
	s := p.Spec
	s.Place, s.Text = p.since(0), text
	if !s.File.Given() && IsSource(s.Name.Text) {
		s.Name, s.File = Part{}, s.Name
	}
	switch {
	case p.pos < len(head) || !s.Name.Given() && !s.File.Given():
		return nil, r, s.Errorf(Part{Start: p.pos, End: len(text)}, "expected FUNC or FILE, then perhaps :FIRST-LAST or :FIRST+COUNT")
	case r.Last < r.First:
		return nil, r, s.Errorf(Part{Start: len(head) + 1, End: len(text)}, "this range is empty")
	case !s.Name.Given():
		s.Kind = Line
	}
	return s, r, nil
}
