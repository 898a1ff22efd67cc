package output

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// tables finds the sites of hits, for their ordinary samples.
type tables struct {
	all         []*table
	sites       map[uint32]*site // those that have been hit
	haveImports bool
}

type table struct {
	*probetab.Table
	file  *objfile.File           // nil if the object is no longer at its path
	rules map[addr.Virt]*cfi.Rule // nil until the file has been looked for
}

type site struct {
	*probetab.Site
	table  *table              // nil if the site is in no known function
	events [sampleKinds]uint64 // the ids, or 0
}

func (ts *tables) add(t *probetab.Table) {
	ts.all, ts.haveImports = append(ts.all, &table{Table: t}), ts.haveImports || t.HasImports()
}

// site returns the site with a number. One that no table has is blank; a reader warns of its hits.
func (ts *tables) site(number uint32) *site {
	if s := ts.sites[number]; s != nil {
		return s
	}
	s := &site{Site: new(probetab.Site)}
	for _, t := range ts.all {
		if i := number - t.FirstSite; i < uint32(len(t.Sites)) {
			if s.Site = &t.Sites[i]; s.Func >= 0 {
				s.table = t
			}
		}
	}
	if ts.sites == nil {
		ts.sites = map[uint32]*site{}
	}
	ts.sites[number] = s
	return s
}

// frameEnd returns the address just above the return address of the frame at pc, or 0 if that is not known.
func (t *table) frameEnd(pc addr.Virt, sp, bp uint64) uint64 {
	if t.rules == nil {
		t.open()
	}
	rule, known := t.rules[pc]
	if !known && t.file != nil {
		rule, _ = t.file.CFI().Rule(pc)
		t.rules[pc] = rule
	}
	switch {
	case rule == nil:
	case rule.CFAReg == cfi.RSP:
		return sp + uint64(rule.CFAOffset)
	case rule.CFAReg == cfi.RBP && bp != 0 && rule.CFAOffset == 16:
		return bp + 16
	}
	return 0
}

func (t *table) open() {
	t.rules = map[addr.Virt]*cfi.Rule{}
	f, err := objfile.Open(t.Object.Path)
	if err != nil {
		return
	}
	if selection.Identify(f) != t.Object {
		_ = f.Close()
		return
	}
	t.file = f
}

func (ts *tables) close() {
	for _, t := range ts.all {
		if t.file != nil {
			_ = t.file.Close()
		}
		t.file, t.rules = nil, map[addr.Virt]*cfi.Rule{}
	}
}
