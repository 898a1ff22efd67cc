package stream

import (
	"fmt"
	"strings"

	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Field finds one argument, result or part of those, by a name such as a [Where] has.
type Field struct {
	name       string
	comparison comparison
	evidence   evidence
}

// ParseField reads a name such as len, req.verb, items[0] or ret.err.
func ParseField(name string) (*Field, error) {
	if name == "" || pathSyntax.FindString(name) != name {
		return nil, fmt.Errorf("%q is not the name of a value; names look like len, req.verb, items[0], ret and ret.err", name)
	}
	return &Field{name: name, comparison: comparison{path: strings.Split(pathMarks.Replace(name), ".")}}, nil
}

// String returns the name as it was given.
func (f *Field) String() string { return f.name }

// OfResult reports whether the field is among the results, and not the arguments.
func (f *Field) OfResult() bool { return f.comparison.path[0] == resultName }

// Find returns the field among an event's arguments or results, or nil.
func (f *Field) Find(values []value.Value) *value.Value {
	v := f.comparison.find(values)
	if v == nil {
		f.evidence.noteAbsent(&f.comparison, values)
	} else {
		f.evidence.present = true
	}
	return v
}

// FindInEvent is like Find for the fields of an event that is no call. There "ret" is a name like any other.
func (f *Field) FindInEvent(values []value.Value) *value.Value {
	if f.OfResult() {
		v := member(values, resultName)
		if v == nil {
			f.evidence.tested = true
			return nil
		}
		values = []value.Value{*v}
	}
	return f.Find(values)
}

// Doubt returns a sentence, with the names that may have been meant, if Find has only ever failed. Otherwise it returns "".
func (f *Field) Doubt() string {
	if f.evidence.present {
		return ""
	}
	return f.evidence.doubt(&f.comparison)
}
