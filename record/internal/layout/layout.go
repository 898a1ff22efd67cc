// Package layout packs sites into few kernel events.
//
// Closing an event takes the kernel tens of milliseconds, however many sites
// it has. But all sites of an event have the same fields and sample the same
// stack, so a site pays for the greediest of its neighbours at each hit.
package layout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/bpfprobe"
)

// Event is one kernel event and its sites.
type Event struct {
	// Name is as the user's spec gives it, or "" for an event of calls or of returns.
	Name      string
	Uretprobe bool
	Exits     bool // it has no entry and no point
	Linked    bool // it is to be attached as a BPF program
	Stack     selection.Stack
	Probes    []tracefs.Probe // complete but for Event
}

// Arrange numbers the sites of the sets from firstSite on, completes their
// tables, and returns the events that hold them. With links, those of calls and
// returns are Linked, but for the few whose fields are too many.
func Arrange(sets []*selection.Set, firstSite uint32, links bool) []*Event {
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

// maxSites bounds an event in tracefs, because the kernel compares each new site with all that it has.
const maxSites = 4096

// member is a site with its fields named.
type member struct {
	site   *probetab.Site
	probe  *selection.Probe
	place  string
	fields []tracefs.Field
}

func newMember(site *probetab.Site, probe *selection.Probe, id uint32, place string) member {
	m := member{site: site, probe: probe, place: place}
	m.fields = append(m.fields, tracefs.Field{
		Name: probetab.FieldSite, Arg: fetch.Arg{Source: fetch.FromConst, Const: uint64(id), Type: "u32"},
	})
	for _, f := range probe.Context {
		m.fields = append(m.fields, tracefs.Field(f))
	}
	counts := map[string]int{}
	name := func(args []fetch.Arg, wanted []string) (names []string) {
		for i, arg := range args {
			var name string
			if i < len(wanted) && wanted[i] != "" {
				name = m.unused(wanted[i])
			} else {
				counts[arg.Type]++
				name = m.unused(prefix(arg.Type) + strconv.Itoa(counts[arg.Type]))
			}
			names = append(names, name)
			m.fields = append(m.fields, tracefs.Field{Name: name, Arg: arg})
		}
		return names
	}
	site.Fields = name(probe.Values, probe.Names)
	site.ResultFields = name(probe.Results, nil)
	return m
}

// prefix starts the names of the unnamed fields of a type. Words are named as by perf.
func prefix(kind string) string {
	if kind == fetch.Word {
		return "arg"
	}
	return tracefs.Identifier(kind, tracefs.MaxFieldName-4)
}

// reserved are the names that the probe table or the kernel has taken.
var reserved = []string{
	probetab.FieldSite, probetab.FieldSP, probetab.FieldCaller, probetab.FieldAux, probetab.FieldG, probetab.FieldStackTop,
	"common_type", "common_flags", "common_preempt_count", "common_pid", "common_tgid",
	"__probe_ip", "__probe_ret_ip", "__probe_func",
}

func (m *member) unused(wanted string) string {
	name := tracefs.Identifier(wanted, tracefs.MaxFieldName)
	taken := func(f tracefs.Field) bool { return f.Name == name }
	for n := 1; slices.Contains(reserved, name) || slices.ContainsFunc(m.fields, taken); n++ {
		name = tracefs.Identifier(wanted, tracefs.MaxFieldName-4) + "_" + strconv.Itoa(n)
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
	fields map[string]string // the types, by name
}

func (m *member) shape() shape {
	s := shape{
		class: class{
			name: m.site.Name, uretprobe: m.probe.Uretprobe, exits: m.site.Exit != "" && !m.site.Entry,
			chain: m.probe.Stack.Chain, slice: m.probe.Stack.Bytes > 0,
		},
		stack:  roundStack(m.probe.Stack.Bytes),
		fields: make(map[string]string, len(m.fields)),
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
	return min((n+step-1)/step*step, selection.MaxSlice)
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
		fields = append(fields, name+":"+kind)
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
		Stack: selection.Stack{Chain: g.chain, Bytes: g.stack},
	}
	// Fields keep the order that the sites give them, so perf shows a spec's values as typed.
	order := map[string]int{}
	for _, m := range g.members {
		for i, f := range m.fields {
			order[f.Name] = max(order[f.Name], i)
		}
	}
	names := slices.SortedFunc(maps.Keys(g.fields), func(a, b string) int {
		return cmp.Or(order[a]-order[b], strings.Compare(a, b))
	})
	padded := make([]tracefs.Field, len(names))
	for i, name := range names {
		order[name] = i
		padded[i] = tracefs.Field{Name: name, Arg: padding(g.fields[name])}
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

// padding fills a field that a site has no use for. Arrays must
// come from memory, and the probed code is memory that is there and no secret.
func padding(kind string) fetch.Arg {
	if strings.HasSuffix(kind, "]") {
		return fetch.Arg{Reg: fetch.IP, Derefs: []int64{0}, Type: kind}
	}
	return fetch.Arg{Source: fetch.FromConst, Type: kind}
}

// elements returns how many reads a field of a type takes.
func elements(kind string) int {
	_, count, _ := strings.Cut(strings.TrimSuffix(kind, "]"), "[")
	n, _ := strconv.Atoi(count)
	return max(n, 1)
}
