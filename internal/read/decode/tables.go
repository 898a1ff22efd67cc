package decode

import (
	"cmp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// tables are the probe tables of a recording.
type tables struct {
	all []*table // by their first site
	// recent and firstRecent are the sites and the first site of the latest sample's table.
	recent      []*site
	firstRecent uint32
	faults      map[addr.Off][]faultPlace
	// results has the results of the functions that make tail calls.
	results map[*pair.Func]tailResults
	haveGo  bool // some function is Go's
}

// table is a probe table in use.
type table struct {
	*probetab.Table
	sites   []*site // each made at its first hit
	ofFunc  [][]int // the sites of each function
	symbols []stackwalk.Symbol
	mapping *stackwalk.Mapping // the latest that symbols were given for
	cover   *pair.Cover
	// arrivals has the helper sites at which functions go on, by their addresses.
	arrivals map[addr.Virt]int
}

// site is a site that has been hit.
type site struct {
	*probetab.Site
	table           *table
	fn              *function // nil outside all functions
	addr, pushed    uint64    // as in Site, which would cost each hit another cache line
	entry           bool
	isGo, helper    bool
	exit            exitKind
	conditional     bool
	name            string // of a point
	event           *event
	values, results *valueSource // nil where it has none
	inData          *valueSource // takes their place in the patch engine's hits

	jump *pair.Jump // at a tail call, once it has been hit
	// arrival is the helper site at the same address that says how execution has got there, or nil.
	arrival *site
	// lent has the results of the functions whose tail calls have ended here.
	lent map[*pair.Func]*valueSource
}

type exitKind uint8

const (
	noExit exitKind = iota
	exitUretprobe
	exitRet
	exitTail
	exitIndirect
	exitLoop
	exitResume // this and the rest are for helper sites alone
	exitLanding
	exitSetjmp
)

var exitKinds = map[probetab.Exit]exitKind{
	probetab.ExitUretprobe: exitUretprobe, probetab.ExitRet: exitRet, probetab.ExitIndirect: exitIndirect,
	probetab.ExitTail: exitTail, probetab.ExitCondTail: exitTail,
	probetab.ExitLoop: exitLoop, probetab.ExitCondLoop: exitLoop,
	probetab.ExitResume: exitResume, probetab.ExitLanding: exitLanding, probetab.ExitSetjmp: exitSetjmp,
}

var returnKinds = map[probetab.Returns]pair.Returns{probetab.ReturnsUretprobe: pair.ReturnsUretprobe, probetab.ReturnsInsn: pair.ReturnsInsn}

func (d *Decoder) addTable(t *probetab.Table) {
	d.expect(&t.Object)
	d.warnOfGoroutines(t)
	added := &table{Table: t, sites: make([]*site, len(t.Sites)), ofFunc: make([][]int, len(t.Funcs)), arrivals: map[addr.Virt]int{}}
	for i, s := range t.Sites {
		if s.Func >= 0 {
			added.ofFunc[s.Func] = append(added.ofFunc[s.Func], i)
		}
		if s.Helper && s.Exit.Arrives() {
			added.arrivals[s.Addr] = i
		}
	}
	for _, fn := range t.Funcs {
		if d.tables.haveGo = d.tables.haveGo || fn.Go; fn.Import {
			continue
		}
		name := fn.Symbol
		for i, part := range fn.Ranges {
			if i == 1 {
				name += ".cold"
			}
			added.symbols = append(added.symbols, stackwalk.Symbol{Name: name, Start: uint64(part.Start), End: uint64(part.End)})
		}
	}
	added.cover = coverOf(t)
	d.tables.addFaults(added)
	d.tables.all = slices.Insert(d.tables.all, d.tables.upTo(t.FirstSite), added)
}

// upTo returns how many tables start at or before a site.
func (ts *tables) upTo(id uint32) int {
	i, _ := slices.BinarySearchFunc(ts.all, uint64(id)+1, func(t *table, id uint64) int {
		return cmp.Compare(uint64(t.FirstSite), id)
	})
	return i
}

func (d *Decoder) expect(o *probetab.Object) {
	d.unwinder.Expect(o.Path, o.Inode, stackwalk.Identity{BuildID: o.BuildID, Size: o.Size, ModTime: o.ModTime})
}

// site returns the site with an id, or nil.
func (d *Decoder) site(id uint32) *site {
	if s := d.tables.known(id); s != nil {
		return s
	}
	i := d.tables.upTo(id) - 1
	if i < 0 || id-d.tables.all[i].FirstSite >= uint32(len(d.tables.all[i].sites)) {
		return nil
	}
	t := d.tables.all[i]
	d.tables.recent, d.tables.firstRecent = t.sites, t.FirstSite
	return d.siteOf(t, int(id-t.FirstSite))
}

// known returns a site of the latest table that has been hit before, or nil. It is small enough to be inlined.
func (ts *tables) known(id uint32) *site {
	if i := int(id - ts.firstRecent); i < len(ts.recent) {
		return ts.recent[i]
	}
	return nil
}

func (d *Decoder) siteOf(t *table, i int) *site {
	if t.sites[i] == nil {
		t.sites[i] = d.newSite(t, &t.Sites[i])
	}
	return t.sites[i]
}

func (d *Decoder) newSite(t *table, s *probetab.Site) *site {
	made := &site{
		Site: s, addr: uint64(s.Addr), pushed: uint64(s.Pushed), entry: s.Entry, table: t, name: s.Name, exit: exitKinds[s.Exit],
		conditional: s.Exit == probetab.ExitCondTail || s.Exit == probetab.ExitCondLoop,
	}
	if d.patched && s.Values != nil {
		made.inData = (&valueSource{layout: s.Values, types: &t.Types, spans: s.Spans}).withIntegers()
	}
	if s.Func < 0 {
		return made
	}
	info := &t.Funcs[s.Func]
	if s.Helper { // its function is in no event
		made.fn = &function{traced: pair.Func{Start: uint64(info.Ranges[0].Start), Ranges: info.Ranges, Symbol: info.Symbol, Cover: t.cover}}
		made.isGo, made.helper = info.Go, true
		return made
	}
	fn := d.funcs.get(funcKey{t.Object.Path, t.Object.BuildID, info.Symbol, uint64(info.Ranges[0].Start)})
	made.fn, made.isGo = fn, info.Go
	if fn.traced.Ranges == nil {
		fn.traced.Ranges, fn.Func.Source = info.Ranges, info.Source
		name := names.Event(fn.Func.Object, fn.Func.Name)
		d.funcs.name(fn, name, name+returnSuffix)
	}
	if i, ok := t.arrivals[s.Addr]; ok && s.Exit != probetab.ExitUretprobe {
		made.arrival = d.siteOf(t, i)
	}
	label := d.funcs.label(fn)
	made.name = cmp.Or(s.Name, label.Call)
	if !s.Entry && s.Exit == "" {
		return made
	}
	fn.traced.Returns, fn.traced.Cover, fn.traced.Library = returnKinds[info.Returns], t.cover, info.Import
	if info.Results != nil {
		d.tables.results[&fn.traced] = tailResults{info, &t.Types}
	}
	for _, i := range t.ofFunc[s.Func] {
		other := &t.Sites[i]
		fn.traced.Loops = fn.traced.Loops || exitKinds[other.Exit] == exitLoop
		switch {
		case other.Name == "":
		case other.Entry:
			label.Call, label.Return = other.Name, other.Name+returnSuffix
		case other.Exit != "":
			label.Return = other.Name
		}
	}
	d.funcs.name(fn, label.Call, label.Return)
	return made
}

// bind finds the site's fields in the event that it belongs to.
func (s *site) bind(e *event) {
	resolve := func(layout *value.Layout, names []string) *valueSource {
		if layout == nil {
			return nil
		}
		v := &valueSource{format: e.Format, layout: layout, types: &s.table.Types}
		for _, name := range names {
			v.fields = append(v.fields, e.Format.Field(name))
		}
		return v
	}
	s.event, s.values, s.results = e, resolve(s.Values, s.Fields), resolve(s.Results, s.ResultFields)
}
