package place

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

// Values is what a probe fetches, and the name of each fetch if it has one.
type Values struct {
	capture.Capture
	Names []string
}

// Fields returns the fetches that mean something without the layout, as in a probe that perf reads.
func (v Values) Fields() []fetch.Field {
	var fields []fetch.Field
	for i, name := range v.Names {
		if !strings.HasPrefix(name, capture.HelperPrefix) {
			fields = append(fields, fetch.Field{Name: name, Arg: v.Args[i]})
		}
	}
	return fields
}

// Values plans the values that s names at p, or the operands of a marker.
// For a return they are in terms of the state just after the ret instruction.
func (f Finder) Values(s *spec.Spec, p Place) (Values, error) {
	return planValues(s, func(exprs []string) (capture.Capture, []string, error) {
		if p.Marker != nil {
			return f.Capture.Marker(*p.Marker, exprs)
		}
		return f.Capture.In(p.Source, p.lineVars...).At(p.Addr, p.point(s), exprs)
	})
}

// Vars lists the variables that s can name at p.
func (f Finder) Vars(s *spec.Spec, p Place) []capture.Var {
	return f.Capture.In(p.Source).Vars(p.Addr, p.point(s))
}

// shareVars lets each address of a line name the variables of the others. For example, part of a
// loop's head lies outside the scope of the loop's counter. Naming the counter must not make that
// address fail and lose its hits.
func (f Finder) shareVars(s *spec.Spec, places []Place) {
	byFunction := map[string][]string{}
	for _, p := range places {
		for _, v := range f.Vars(s, p) {
			if !slices.Contains(byFunction[p.Base], v.Name) {
				byFunction[p.Base] = append(byFunction[p.Base], v.Name)
			}
		}
	}
	for i := range places {
		places[i].lineVars = byFunction[places[i].Base]
	}
}

func (p Place) point(s *spec.Spec) capture.Point {
	switch {
	case s.Return:
		return capture.AtReturn
	case p.Entry():
		return capture.AtEntry
	}
	return capture.AtInsn
}

// KernelValues plans the values of a kprobe, which has registers and memory but no debug data.
func KernelValues(s *spec.Spec, limits fetch.Limits) ([]fetch.Field, error) {
	at := capture.AtEntry
	if s.Return {
		at = capture.AtReturn
	}
	planner := capture.New(nil, nil, capture.Options{Limits: limits, UnboundedStrings: true})
	values, err := planValues(s, func(exprs []string) (capture.Capture, []string, error) { return planner.At(0, at, exprs) })
	return values.Fields(), err
}

// planValues passes the values of s to plan. Its error points at the one that is at fault.
func planValues(s *spec.Spec, plan func(exprs []string) (capture.Capture, []string, error)) (Values, error) {
	var exprs []string
	for _, v := range s.Values {
		exprs = append(exprs, v.Text)
	}
	c, names, err := plan(exprs)
	if err == nil {
		return Values{c, names}, nil
	}
	for i, v := range s.Values {
		if _, _, err := plan(exprs[:i+1]); err != nil {
			return Values{}, s.Errorf(v, "%w", err)
		}
	}
	return Values{}, s.Errorf(s.Place, "%w", err)
}

// Failure returns the error for a spec that cannot have a probe at p, for the given reason.
func Failure(s *spec.Spec, p Place, why error) error {
	var pointed *spec.Error
	if errors.As(why, &pointed) {
		return s.Errorf(pointed.At, "at %s: %w", p, pointed.Err)
	}
	parts := []spec.Part{s.Offset.Part, s.Line.Part, s.Place}
	return s.Errorf(parts[slices.IndexFunc(parts, spec.Part.Given)], "cannot probe %s: %w", p, why)
}

// Reason formats why for a list of places that were left out. The result is one line, and includes
// the address unless the place is a function's entry.
func Reason(p Place, why error) error {
	var pointed *spec.Error
	if errors.As(why, &pointed) {
		why = pointed.Err
	}
	if p.Entry() {
		return why
	}
	return fmt.Errorf("at %#x: %w", p.Addr, why)
}
