package report

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/unwind"
)

// function is a Func and how it is traced.
type function struct {
	Func
	start  uint64       // its link-time entry
	ranges []addr.Range // nil in a file from perf

	returns              returnsKind
	loops                bool // an entry hit may be a round of a loop
	callName, returnName string
}

type returnsKind uint8

const (
	returnsUnseen returnsKind = iota
	returnsUretprobe
	returnsInsn
)

// returnSuffix ends the name of a return's event, as in perf.
const returnSuffix = "__return"

type funcKey struct {
	object, buildID, symbol string
	start                   uint64
}

func (fn *function) contains(linked uint64) bool {
	for _, r := range fn.ranges {
		if r.Contains(addr.Virt(linked)) {
			return true
		}
	}
	return false
}

// function returns the one function of a key.
func (r *Reader) function(key funcKey) *function {
	fn := r.funcs[key]
	if fn == nil {
		fn = &function{Func: Func{Index: len(r.funcs), Name: key.symbol, Symbol: key.symbol, Object: key.object}, start: key.start}
		if !r.opts.NoDemangle {
			fn.Name = names.Short(key.symbol)
		}
		r.funcs[key] = fn
	}
	return fn
}

// table is a probe table in use.
type table struct {
	*probetab.Table
	sites   []*site // each made at its first hit
	ofFunc  [][]int // the sites of each function
	symbols []stackwalk.Symbol
	mapping *unwind.Mapping // the latest that symbols were given for
}

// site is a probe that has been hit.
type site struct {
	*probetab.Site
	table           *table
	fn              *function // nil outside all functions
	isGo            bool
	exit            exitKind
	conditional     bool
	name            string // of a point
	source          *source
	values, results valueSource
}

type exitKind uint8

const (
	noExit exitKind = iota
	exitUretprobe
	exitRet
	exitTail
	exitIndirect
	exitLoop
)

var exitKinds = map[probetab.Exit]exitKind{
	probetab.ExitUretprobe: exitUretprobe, probetab.ExitRet: exitRet, probetab.ExitIndirect: exitIndirect,
	probetab.ExitTail: exitTail, probetab.ExitCondTail: exitTail,
	probetab.ExitLoop: exitLoop, probetab.ExitCondLoop: exitLoop,
}

func (r *Reader) addTable(t *probetab.Table) {
	r.expect(&t.Object)
	added := &table{Table: t, sites: make([]*site, len(t.Sites)), ofFunc: make([][]int, len(t.Funcs))}
	for i, s := range t.Sites {
		if s.Func >= 0 {
			added.ofFunc[s.Func] = append(added.ofFunc[s.Func], i)
		}
	}
	for _, fn := range t.Funcs {
		name := fn.Symbol
		for i, part := range fn.Ranges {
			if i == 1 {
				name += ".cold"
			}
			added.symbols = append(added.symbols, stackwalk.Symbol{Name: name, Start: uint64(part.Start), End: uint64(part.End)})
		}
	}
	r.addFaults(added)
	r.tables = slices.Insert(r.tables, r.tablesUpTo(t.FirstSite), added)
}

// tablesUpTo returns how many tables start at or before a site.
func (r *Reader) tablesUpTo(id uint32) int {
	i, _ := slices.BinarySearchFunc(r.tables, uint64(id)+1, func(t *table, id uint64) int {
		return cmp.Compare(uint64(t.FirstSite), id)
	})
	return i
}

func (r *Reader) expect(o *probetab.Object) {
	r.unwinder.Expect(o.Path, o.Inode, stackwalk.Identity{BuildID: o.BuildID, Size: o.Size, ModTime: o.ModTime})
}

// site returns the site with an id, or nil.
func (r *Reader) site(id uint32) *site {
	t := r.last
	if t == nil || id-t.FirstSite >= uint32(len(t.sites)) {
		i := r.tablesUpTo(id) - 1
		if i < 0 || id-r.tables[i].FirstSite >= uint32(len(r.tables[i].sites)) {
			return nil
		}
		t = r.tables[i]
		r.last = t
	}
	return r.siteOf(t, int(id-t.FirstSite))
}

func (r *Reader) siteOf(t *table, i int) *site {
	if t.sites[i] == nil {
		t.sites[i] = r.newSite(t, &t.Sites[i])
	}
	return t.sites[i]
}

func (r *Reader) newSite(t *table, s *probetab.Site) *site {
	made := &site{
		Site: s, table: t, name: s.Name, exit: exitKinds[s.Exit],
		conditional: s.Exit == probetab.ExitCondTail || s.Exit == probetab.ExitCondLoop,
	}
	if s.Func < 0 {
		return made
	}
	info := &t.Funcs[s.Func]
	fn := r.function(funcKey{t.Object.Path, t.Object.BuildID, info.Symbol, uint64(info.Ranges[0].Start)})
	made.fn, made.isGo = fn, info.Go
	if fn.ranges == nil {
		fn.ranges = info.Ranges
		fn.callName = names.Event(fn.Object, fn.Name)
		fn.returnName = fn.callName + returnSuffix
	}
	made.name = cmp.Or(s.Name, fn.callName)
	if !s.Entry && s.Exit == "" {
		return made
	}
	switch info.Returns {
	case probetab.ReturnsUretprobe:
		fn.returns = returnsUretprobe
	case probetab.ReturnsInsn:
		fn.returns = returnsInsn
	default:
		fn.returns = returnsUnseen
	}
	for _, i := range t.ofFunc[s.Func] {
		other := &t.Sites[i]
		fn.loops = fn.loops || exitKinds[other.Exit] == exitLoop
		switch {
		case other.Name == "":
		case other.Entry:
			fn.callName, fn.returnName = other.Name, other.Name+returnSuffix
		case other.Exit != "":
			fn.returnName = other.Name
		}
	}
	return made
}

// source is one of the recording's events, with the fields that pairing needs.
// A field that it lacks is nil.
type source struct {
	event                              *perfdata.Event
	site, sp, caller, aux, g, stackTop *tracepoint.Field
	// The kernel's own fields: ip of a probe; function and returnIP of a return probe.
	ip, function, returnIP *tracepoint.Field
	handler                *tracepoint.Field // of probetab.FaultEvent
	hasStack               bool
	hasChain               bool // the kernel walks the user's frame pointers
	stock
}

func (r *Reader) source(e *perfdata.Event) *source {
	if e.Index < len(r.sources) && r.sources[e.Index] != nil {
		return r.sources[e.Index]
	}
	return r.newSource(e)
}

func (r *Reader) newSource(e *perfdata.Event) *source {
	s := &source{event: e, hasStack: e.Attr.SampleType&(perfdata.SampleCallchain|perfdata.SampleStackUser) != 0}
	s.hasChain = e.Attr.SampleType&perfdata.SampleCallchain != 0 && e.Attr.Flags&perfdata.FlagExcludeCallchainUser == 0
	if f := e.Format; f != nil {
		s.ip, s.function, s.returnIP = f.Field("__probe_ip"), f.Field("__probe_func"), f.Field("__probe_ret_ip")
		s.sp, s.caller, s.aux = f.Field(probetab.FieldSP), f.Field(probetab.FieldCaller), f.Field(probetab.FieldAux)
		s.g, s.stackTop = f.Field(probetab.FieldG), f.Field(probetab.FieldStackTop)
		if s.sp != nil && (s.ip != nil || s.function != nil) {
			s.site = f.Field(probetab.FieldSite)
		}
		if e.Name == probetab.FaultEvent {
			s.handler = f.Field("sa_handler")
		}
		s.fields = valueSource{format: f}
	}
	if more := e.Index + 1 - len(r.sources); more > 0 {
		r.sources = append(r.sources, make([]*source, more)...)
	}
	r.sources[e.Index] = s
	return s
}

// word returns a field of eight bytes, or 0.
func word(f *tracepoint.Field, raw []byte) uint64 {
	if f == nil || f.Offset < 0 || f.Offset > len(raw)-8 {
		return 0
	}
	return binary.LittleEndian.Uint64(raw[f.Offset : f.Offset+8])
}
