package place

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

const returnSuffix = "__return"

var (
	word        = regexp.MustCompile(`^\w*`)
	nonWords    = regexp.MustCompile(`\W+`)
	cloneSuffix = regexp.MustCompile(`(\.(isra|constprop|part|cold|lto_priv|localalias|llvm|specialized)\b|@).*`)
)

// EventName is the name under which perf shows an event.
type EventName struct{ Group, Name string }

// String returns GROUP:NAME.
func (e EventName) String() string { return e.Group + ":" + e.Name }

// Group returns the group of an object's probes.
func Group(object string) string { return strings.TrimSuffix(names.Event(object, ""), ":") }

// Event returns the name that perf probe gives to a place of s in an object, or one in its style
// where perf has none. A serial above 0 makes it differ from those with a lower one, as perf probe
// -f does (get_new_event_name).
func Event(s *spec.Spec, object string, p Place, serial int) EventName {
	group := Group(object)
	if p.Marker != nil {
		group = "sdt_" + p.Marker.Provider
	}
	name, suffix := s.Event.Text, ""
	if name == "" {
		name = baseName(s, p)
		if s.Kind == spec.Function && s.Line.Value > 0 && p.Source != nil && !endsIn(p.Source.DeclFile, s.Name.Text) {
			suffix = "_L" + strconv.FormatUint(s.Line.Value, 10)
		}
	}
	if s.Return && !strings.HasSuffix(name, returnSuffix) {
		suffix += returnSuffix
	}
	if serial > 0 {
		suffix += "_" + strconv.Itoa(serial)
	}
	// Keep the end of a long name, because its start holds only the scopes.
	room := names.MaxEventName - len(suffix)
	if len(name) > room && !s.Event.Given() {
		name = name[len(name)-room+1:]
	}
	return EventName{
		Group: names.Identifier(cmp.Or(s.Group.Text, group), names.MaxEventName),
		Name:  names.Identifier(name, room) + suffix,
	}
}

func baseName(s *spec.Spec, p Place) string {
	base := cloneSuffix.ReplaceAllString(p.Base, "")
	if plain := word.FindString(base) == base; p.Marker != nil || plain && base == s.Name.Text && len(base) <= names.MaxEventName-len(returnSuffix) {
		return base
	}
	short := names.Short(base)
	short = strings.TrimPrefix(short, "(anonymous namespace)::")
	if plain := withoutArguments(short); strings.ContainsFunc(plain, func(r rune) bool { return r >= 'A' }) {
		short = plain
	}
	if i := strings.LastIndexByte(short, '/'); i >= 0 && !strings.Contains(short, "operator/") {
		short = short[i+1:] // a Go package's path
	}
	return nonWords.ReplaceAllString(strings.TrimFunc(short, func(r rune) bool { return nonWords.MatchString(string(r)) }), "_")
}

// withoutArguments drops the arguments of templates and generics.
func withoutArguments(name string) string {
	var b strings.Builder
	depth := 0
	for i, r := range name {
		switch {
		case (r == '<' || r == '[') && i > 0:
			depth++
		case (r == '>' || r == ']') && depth > 0:
			depth--
		case depth == 0:
			b.WriteRune(r)
		}
	}
	return b.String()
}
