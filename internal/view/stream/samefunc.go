package stream

import (
	"path"
	"regexp"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/report"
)

// funcIdentity is what a function keeps from one recording to the next, whatever the address, the folder and the build.
type funcIdentity struct{ object, symbol, source string }

func identityOf(fn *report.Func) funcIdentity {
	id := funcIdentity{objectName(fn.Object), names.Lasting(fn.Symbol), fn.Source}
	if at := sourceLine.FindStringIndex(fn.Source); at != nil {
		id.source = fn.Source[:at[0]]
	}
	return id
}

var (
	// sourceLine does not match a Source that ends in an address. Nothing else tells that function from its namesakes.
	sourceLine = regexp.MustCompile(`:\d+$`)
	// versions are those of libssl.so.3, libc-2.31.so and app-1.4.2.
	soVersion   = regexp.MustCompile(`\.so(\.\d+)+$`)
	nameVersion = regexp.MustCompile(`[-_]v?\d+(\.\d+)+`)
)

// objectName returns the name of a program or a library without its folder and its version.
func objectName(object string) string {
	name := path.Base(strings.TrimSuffix(object, " (deleted)"))
	return nameVersion.ReplaceAllString(soVersion.ReplaceAllString(name, ".so"), "")
}

// sharedFuncs gives the functions of several recordings one report.Func for each identity.
type sharedFuncs struct {
	byIdentity map[funcIdentity]*report.Func
	byIndex    []*report.Func // by the present recording's own Func.Index
}

// of returns the shared function for one of the present recording, which may be nil.
func (s *sharedFuncs) of(fn *report.Func) *report.Func {
	if fn == nil {
		return nil
	}
	for fn.Index >= len(s.byIndex) {
		s.byIndex = append(s.byIndex, nil)
	}
	if s.byIndex[fn.Index] == nil {
		id := identityOf(fn)
		if s.byIdentity[id] == nil {
			shared := *fn
			shared.Index = len(s.byIdentity)
			s.byIdentity[id] = &shared
		}
		s.byIndex[fn.Index] = s.byIdentity[id]
	}
	return s.byIndex[fn.Index]
}

// Object returns the path of the program or library that an event with a stack is in, or "". Of several
// recordings, that is its path in the first that has it.
func (e *Event) Object() string {
	if e.Stack == nil || e.Stack.Loc.Mapping == nil {
		return ""
	}
	object, m := e.Stack.Loc.Mapping.Path, e.merger
	if m == nil {
		return object
	}
	first, known := m.firstPaths[object]
	if !known {
		name := objectName(object)
		if first, known = m.objects[name]; !known {
			first, m.objects[name] = object, object
		}
		m.firstPaths[object] = first
	}
	return first
}
