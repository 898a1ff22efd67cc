// Package place finds the instructions that a spec names in an object file.
package place

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

// Place is an address that a spec names.
type Place struct {
	Addr addr.Virt
	Func *objfile.Func // the function around it, or nil
	// Symbol is the name by which the spec chose Func, or else Func's own.
	Symbol string
	// Source is the function or inlined copy whose variables the user means, if the spec says.
	Source *debuginfo.Function
	// Inlined marks the start of an inlined copy.
	Inlined bool
	Marker  *objfile.Marker
	// Base is what the event is named after: a function, or a marker.
	Base string
	// lineVars names the variables at any address of the same line.
	lineVars []string

	Refused error // why no engine may put a site here, or nil
}

// Entry reports whether p is a function's first instruction.
func (p Place) Entry() bool {
	return p.Func != nil && !p.Func.Fragment && p.Addr == p.Func.Entry() && !p.Inlined && p.Marker == nil
}

// String returns the place as in "parse+0x1c".
func (p Place) String() string {
	switch {
	case p.Func == nil || p.Addr < p.Func.Entry() || !p.Func.Ranges[0].Contains(p.Addr):
		return fmt.Sprintf("%#x", p.Addr)
	case p.Addr == p.Func.Entry():
		return names.Escape(names.Short(p.Symbol))
	}
	return fmt.Sprintf("%s+%#x", names.Escape(names.Short(p.Symbol)), p.Addr-p.Func.Entry())
}

// Finder searches one object.
type Finder struct {
	File    *objfile.File
	Info    *debuginfo.Info
	Code    *flow.Object
	Capture *capture.Planner
}

// NewFinder returns the finder for an object's code.
func NewFinder(code *flow.Object, values capture.Options) Finder {
	f := code.File()
	info := debuginfo.Open(f)
	return Finder{File: f, Info: info, Code: code, Capture: capture.New(f, info, values)}
}

// Find returns the places of a user-space spec, by address. If the object lacks what the spec
// names, it returns no places and no error; [Absent] makes the message for that. An error means
// that the object has the name, but the rest of the spec does not fit it.
func (f Finder) Find(s *spec.Spec) (places []Place, err error) {
	switch s.Kind {
	case spec.Function:
		places, err = f.inFunctions(s)
	case spec.Line:
		places, err = f.fileLine(s, s.File)
	case spec.Address, spec.FileOffset:
		places, err = f.absolute(s)
	case spec.Marker:
		places = f.markers(s)
	}
	// Stable, so that a function comes before a copy inlined at its start.
	slices.SortStableFunc(places, func(a, b Place) int { return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.Base, b.Base)) })
	places = slices.CompactFunc(places, func(a, b Place) bool { return a.Addr == b.Addr && a.Base == b.Base })
	for i := range places {
		if p := &places[i]; p.Refused == nil {
			_, _, p.Refused = f.Code.InstAt(p.Addr)
		}
	}
	if s.Line.Value > 0 && len(s.Values) > 0 {
		f.shareVars(s, places)
	}
	return places, err
}

// At returns the place at v, without checking that an instruction starts there.
func (f Finder) At(v addr.Virt) Place { return f.at(v, "") }

func (f Finder) at(v addr.Virt, base string) Place {
	p := Place{Addr: v, Func: f.File.FuncAt(v), Base: base}
	if p.Func != nil {
		p.Symbol = p.Func.Symbol
	}
	return p
}

func (f Finder) absolute(s *spec.Spec) ([]Place, error) {
	v, ok := addr.Virt(s.Offset.Value), true
	if s.Kind == spec.FileOffset {
		v, ok = f.File.Virt(addr.Off(s.Offset.Value))
	}
	if !ok || !f.File.Executable(v) {
		return nil, nil
	}
	p := f.at(v, fmt.Sprintf("abs_%x", s.Offset.Value))
	if s.Return && !p.Entry() {
		hint := ""
		if p.Func != nil && !p.Func.Fragment {
			hint = fmt.Sprintf("; the function around it starts at %#x", p.Func.Entry())
		}
		return nil, s.Errorf(s.Offset.Part, "%%return needs a function's first instruction%s", hint)
	}
	return []Place{p}, nil
}

// Markers returns the sites of the markers that a spec names.
func Markers(f *objfile.File, s *spec.Spec) []objfile.Marker {
	provider, name := names.Glob(cmp.Or(s.Provider.Text, "*")), names.Glob(s.Name.Text)
	all, _ := f.Markers() // Absent reports damage
	var found []objfile.Marker
	for _, m := range all {
		// A note outlives code that the linker discarded.
		if provider.Match(m.Provider) && name.Match(m.Name) && f.Executable(m.Addr) {
			found = append(found, m)
		}
	}
	return found
}

func (f Finder) markers(s *spec.Spec) []Place {
	var places []Place
	for _, m := range Markers(f.File, s) {
		p := f.at(m.Addr, m.Name)
		p.Marker = &m
		if _, ok := f.File.Offset(m.Semaphore); m.Semaphore != 0 && !ok {
			p.Refused = errors.New("its semaphore is not in the file, where the kernel needs it")
		}
		places = append(places, p)
	}
	return places
}
