// Package layout packs sites into few kernel events.
//
// Closing an event takes the kernel tens of milliseconds, however many sites
// it has. But all sites of an event have the same fields and sample the same
// stack, so each hit costs as much as that of the event's most demanding site.
package layout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/bpfprobe"
)

// Event is one kernel event and its sites.
type Event struct {
	// Name is as the user's spec gives it, or "" for an event of calls or of returns.
	Name      string
	Uretprobe bool
	Exits     bool // it has no entry and no point
	Linked    bool // it is to be attached as a BPF program
	Stack     fetch.Stack
	Probes    []tracefs.Probe // complete but for Event
}

// Arrange numbers the sites of the sets from firstSite on, completes their
// tables, and returns the events that hold them. With links, those of calls and
// returns are Linked, but for the few whose fields are too many.
func Arrange(sets []*sites.Set, firstSite uint32, links bool) []*Event {
	var groups []*group
	byShape := map[string]*group{}
	for _, set := range sets {
		set.Table.FirstSite = firstSite
		place := tracefs.Through(set.File.OSFile())
		for i := range set.Probes {
			m := newMember(&set.Table.Sites[i], &set.Probes[i], firstSite, place)
			firstSite++
			s := m.shape()
			s.linked = links && s.name == "" && s.fitsProgram()
			key := s.key()
			if g := byShape[key]; g != nil {
				g.members = append(g.members, m)
				continue
			}
			byShape[key] = &group{shape: s, members: []member{m}}
			groups = append(groups, byShape[key])
		}
	}
	var events []*Event
	for _, g := range merge(groups) {
		most := maxSites
		if g.linked {
			most = len(g.members)
		}
		for members := range slices.Chunk(g.members, most) {
			events = append(events, g.event(members))
		}
	}
	return events
}

// maxSites bounds an event in tracefs, because trace_uprobe_has_same_uprobe compares each new site with all that the event has.
const maxSites = 4096

// member is a site with its fields named.
type member struct {
	site   *probetab.Site
	probe  *sites.Probe
	place  string
	fields []fetch.Field
}

func newMember(site *probetab.Site, probe *sites.Probe, id uint32, place string) member {
	m := member{site: site, probe: probe, place: place}
	m.fields = append(m.fields, fetch.Field{
		Name: probetab.FieldSite, Arg: fetch.Arg{From: fetch.FromConst, Const: uint64(id), Type: fetch.Type{Kind: fetch.Unsigned, Size: 4}},
	})
	m.fields = append(m.fields, probe.Context...)
	counts := map[fetch.Type]int{}
	name := func(args []fetch.Arg, wanted []string) (given []string) {
		for i, arg := range args {
			if arg.Type == (fetch.Type{}) {
				given = append(given, "") // a reader finds no such field, and shows the value as unknown
				continue
			}
			var name string
			if i < len(wanted) && wanted[i] != "" {
				name = m.unused(wanted[i])
			} else {
				counts[arg.Type]++
				name = m.unused(prefix(arg.Type) + strconv.Itoa(counts[arg.Type]))
			}
			given = append(given, name)
			m.fields = append(m.fields, fetch.Field{Name: name, Arg: arg})
		}
		return given
	}
	site.Fields = name(probe.Values, probe.Names)
	site.ResultFields = name(probe.Results, nil)
	return m
}

// prefix starts the names of the unnamed fields of a type. Words are named as by perf.
func prefix(kind fetch.Type) string {
	if kind == fetch.Word {
		return "arg"
	}
	return names.Identifier(kind.String(), tracefs.MaxFieldName-4)
}

// reserved are the names that the probe table or the kernel has taken.
var reserved = []string{
	probetab.FieldSite, probetab.FieldSP, probetab.FieldCaller, probetab.FieldAux, probetab.FieldG, probetab.FieldStackTop,
	"common_type", "common_flags", "common_preempt_count", "common_pid", "common_tgid",
	"__probe_ip", "__probe_ret_ip", "__probe_func",
}

func (m *member) unused(wanted string) string {
	name := names.Identifier(wanted, tracefs.MaxFieldName)
	taken := func(f fetch.Field) bool { return f.Name == name }
	for n := 1; slices.Contains(reserved, name) || slices.ContainsFunc(m.fields, taken); n++ {
		name = names.Identifier(wanted, tracefs.MaxFieldName-4) + "_" + strconv.Itoa(n)
	}
	return name
}

// class is what sites must have in common to share an event.
type class struct {
	name             string
	uretprobe, exits bool
	chain, slice     bool
	linked           bool
}

// shape is what an event samples.
type shape struct {
	class
	stack  int
	fields map[string]fetch.Type // the types, by name
}

func (m *member) shape() shape {
	s := shape{
		class: class{
			name: m.site.Name, uretprobe: m.probe.Uretprobe, exits: m.site.Exit != "" && !m.site.Entry,
			chain: m.probe.Stack.Chain, slice: m.probe.Stack.Bytes > 0,
		},
		stack:  roundStack(m.probe.Stack.Bytes),
		fields: make(map[string]fetch.Type, len(m.fields)),
	}
	for _, f := range m.fields {
		s.fields[f.Name] = f.Arg.Type
	}
	return s
}

// roundStack rounds up by at most a quarter, and to the word that the kernel demands.
func roundStack(n int) int {
	step := 8
	for n > 8*step {
		step *= 2
	}
	return min((n+step-1)/step*step, fetch.MaxSlice)
}

// rawSize bounds the bytes of the fields.
func (s shape) rawSize() (size int) {
	for _, kind := range s.fields {
		size += 8 * elements(kind)
	}
	return size
}

func (s shape) fitsProgram() bool {
	for _, kind := range s.fields {
		if 8*elements(kind) > bpfprobe.MaxField {
			return false
		}
	}
	return s.rawSize() <= bpfprobe.MaxData
}

func (s shape) key() string {
	fields := make([]string, 0, len(s.fields))
	for name, kind := range s.fields {
		fields = append(fields, name+":"+kind.String())
	}
	slices.Sort(fields)
	return fmt.Sprint(s.class, s.stack, strings.Join(fields, " "))
}

// group is the sites of one shape.
type group struct {
	shape
	members []member
	text    int // bounds the length of a member's definition
}

func (g *group) event(members []member) *Event {
	e := &Event{
		Name: g.name, Uretprobe: g.uretprobe, Exits: g.exits, Linked: g.linked,
		Stack: fetch.Stack{Chain: g.chain, Bytes: g.stack},
	}
	// Fields keep the order that the sites give them, so perf shows a spec's values as typed.
	order := map[string]int{}
	for _, m := range g.members {
		for i, f := range m.fields {
			order[f.Name] = max(order[f.Name], i)
		}
	}
	sorted := slices.SortedFunc(maps.Keys(g.fields), func(a, b string) int {
		return cmp.Or(order[a]-order[b], strings.Compare(a, b))
	})
	padded := make([]fetch.Field, len(sorted))
	for i, name := range sorted {
		order[name] = i
		padded[i] = fetch.Field{Name: name, Arg: padding(g.fields[name])}
	}
	for _, m := range members {
		fields := slices.Clone(padded)
		for _, f := range m.fields {
			fields[order[f.Name]] = f
		}
		e.Probes = append(e.Probes, tracefs.Probe{
			Return: g.uretprobe, Place: m.place, Offset: m.probe.Offset, Semaphore: m.probe.Semaphore, Fields: fields,
		})
	}
	return e
}

// padding fills a field that a site has no use for. An array must
// be read from memory, so it reads the probed code, which is always mapped and is no secret.
func padding(kind fetch.Type) fetch.Arg {
	if kind.Count > 0 {
		return fetch.Arg{Reg: x86.IP, Derefs: []int64{0}, Type: kind}
	}
	return fetch.Arg{From: fetch.FromConst, Type: kind}
}

// elements returns how many reads a field of a type takes.
func elements(kind fetch.Type) int { return int(max(kind.Count, 1)) }
