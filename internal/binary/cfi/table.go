package cfi

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// Sections is where a file's call frame information is. Any part may be absent.
type Sections struct {
	EHFrame     []byte
	EHFrameAddr addr.Virt
	Header      []byte // .eh_frame_hdr
	HeaderAddr  addr.Virt
	// DebugFrame returns .debug_frame. It is called at most once, and only
	// when .eh_frame does not suffice.
	DebugFrame func() []byte
}

// Table is the call frame information of one file. It is safe for concurrent use.
type Table struct {
	sections [2]func() *indexedSection // .eh_frame, then .debug_frame
}

// indexedSection is a section with an index of its FDEs by address.
type indexedSection struct {
	frameSection
	sorted  []byte // the table of .eh_frame_hdr: pairs of int32, relative to origin
	origin  addr.Virt
	indexed func() []indexEntry // built where there is no such table
}

type indexEntry struct {
	start  addr.Virt
	offset uint64
}

// New returns the table of the given sections. It reads nothing yet.
func New(s Sections) *Table {
	eh := func() *indexedSection {
		src := newIndexedSection(s.EHFrame, s.EHFrameAddr, false)
		if at, sorted := parseHeader(s.Header, s.HeaderAddr); at == s.EHFrameAddr {
			src.sorted, src.origin = sorted, s.HeaderAddr
		}
		return src
	}
	debug := func() *indexedSection {
		if s.DebugFrame == nil {
			return newIndexedSection(nil, 0, true)
		}
		return newIndexedSection(s.DebugFrame(), 0, true)
	}
	return &Table{sections: [2]func() *indexedSection{sync.OnceValue(eh), sync.OnceValue(debug)}}
}

func newIndexedSection(data []byte, base addr.Virt, debug bool) *indexedSection {
	s := &indexedSection{frameSection: frameSection{data: data, base: base, debug: debug}}
	s.indexed = sync.OnceValue(func() (index []indexEntry) {
		s.each(func(offset uint64, f FDE) { index = append(index, indexEntry{f.Start, offset}) })
		slices.SortStableFunc(index, func(a, b indexEntry) int { return cmp.Compare(a.start, b.start) })
		return index
	})
	return s
}

// EHFrameAddr returns where .eh_frame is, according to .eh_frame_hdr.
func EHFrameAddr(header []byte, at addr.Virt) (addr.Virt, bool) {
	frames, _ := parseHeader(header, at)
	return frames, frames != 0
}

func parseHeader(header []byte, at addr.Virt) (frames addr.Virt, sorted []byte) {
	c := cursor{data: header, base: at}
	version, framesEncoding, countEncoding, tableEncoding := c.byte(), c.byte(), c.byte(), c.byte()
	if version != 1 {
		return 0, nil
	}
	frames = c.pointer(framesEncoding)
	count := uint64(c.pointer(countEncoding))
	// Every linker uses this encoding, as libgcc searches no other.
	if tableEncoding != peDatarel|peSdata4 || count > uint64(len(header)) {
		return frames, nil
	}
	return frames, c.take(8 * count)
}

// index gives access to the FDEs in the order of their addresses.
func (s *indexedSection) index() (count int, at func(int) indexEntry) {
	if len(s.sorted) > 0 {
		return len(s.sorted) / 8, s.sortedEntry
	}
	index := s.indexed()
	return len(index), func(i int) indexEntry { return index[i] }
}

func (s *indexedSection) find(pc addr.Virt) (FDE, bool) {
	count, at := s.index()
	after := sort.Search(count, func(i int) bool { return at(i).start > pc })
	// An empty FDE can share its address with a real one.
	for i := after - 1; i >= max(after-4, 0); i-- {
		if f, ok := s.fde(at(i).offset); ok {
			return f, f.Contains(pc)
		}
	}
	return FDE{}, false
}

func (s *indexedSection) sortedEntry(i int) indexEntry {
	field := func(at int) addr.Virt { return s.origin + addr.Virt(int32(binary.LittleEndian.Uint32(s.sorted[at:]))) }
	return indexEntry{start: field(8 * i), offset: uint64(field(8*i+4) - s.base)}
}

// FDE returns the FDE that covers pc.
func (t *Table) FDE(pc addr.Virt) (FDE, bool) {
	for _, s := range t.sections {
		if f, ok := s().find(pc); ok {
			return f, true
		}
	}
	return FDE{}, false
}

// FDEs returns all FDEs in the order of the file: those of .eh_frame, then those
// of .debug_frame that describe other code.
func (t *Table) FDEs() []FDE {
	eh := t.sections[0]()
	all := make([]FDE, 0, len(eh.sorted)/8)
	eh.each(func(_ uint64, f FDE) { all = append(all, f) })
	t.sections[1]().each(func(_ uint64, f FDE) {
		if _, both := eh.find(f.Start); !both {
			all = append(all, f)
		}
	})
	return all
}

// Rule returns the rule in force before the instruction at pc runs; for a
// return address, pass that address minus one. It is false if no FDE covers pc.
// Each call runs the FDE's instructions, so keep the result.
func (t *Table) Rule(pc addr.Virt) (*Rule, bool) {
	f, ok := t.FDE(pc)
	if !ok {
		return nil, false
	}
	return f.Rule(pc), true
}

// Rule returns the rule at pc. If the FDE is damaged or does not cover pc, it returns a rule whose
// Step gives BadCFI.
func (f *FDE) Rule(pc addr.Virt) *Rule {
	m := f.start()
	for r, ok := m.nextRow(); ok && r.Start <= pc; r, ok = m.nextRow() {
		if pc < r.End {
			return m.rule(f.Signal)
		}
	}
	return badRule
}

var badRule = &Rule{CFAReg: NumRegs}

// Row is a rule and the code that it holds for.
type Row struct {
	addr.Range
	Rule *Rule
}

// Rows returns the rows of the FDE that covers pc, in order and without gaps.
// It returns nil if there is no such FDE or it is damaged.
func (t *Table) Rows(pc addr.Virt) []Row {
	f, ok := t.FDE(pc)
	if !ok {
		return nil
	}
	var rows []Row
	m := f.start()
	for r, ok := m.nextRow(); ok && len(rows) <= maxRows; r, ok = m.nextRow() {
		rows = append(rows, Row{r, m.rule(f.Signal)})
	}
	if m.code.failed || len(rows) > maxRows {
		return nil
	}
	return rows
}

// CFARow is the part of a Row that says where the CFA is from Start on.
type CFARow struct {
	Start  addr.Virt
	Reg    Reg // as Rule.CFAReg
	Offset int64
}

// AppendCFARows is a quicker form of [Table.Rows]. It appends nothing if the FDE is damaged.
func (f *FDE) AppendCFARows(rows []CFARow) []CFARow {
	m, first := f.start(), len(rows)
	for r, ok := m.nextRow(); ok && len(rows)-first <= maxRows; r, ok = m.nextRow() {
		reg, offset := m.cfa()
		rows = append(rows, CFARow{r.Start, reg, offset})
	}
	if m.code.failed || len(rows)-first > maxRows {
		return rows[:first]
	}
	return rows
}

const maxRows = 1 << 18

// Next returns the start of the first FDE that starts after pc.
func (t *Table) Next(pc addr.Virt) (next addr.Virt, ok bool) {
	for _, s := range t.sections {
		count, at := s().index()
		if i := sort.Search(count, func(i int) bool { return at(i).start > pc }); i < count && (!ok || at(i).start < next) {
			next, ok = at(i).start, true
		}
	}
	return next, ok
}
