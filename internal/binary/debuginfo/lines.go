package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Function returns the function or inlined copy whose line this is, or nil. It need not be the
// innermost function at the address, because several lines can start at one address.
func (s LineStart) Function() *Function { return s.owner.describe() }

// SourceFiles returns the sorted paths of all source files, headers included.
func (in *Info) SourceFiles() []string {
	files := map[string]bool{}
	for u := range in.compileUnits() {
		table := u.raw.Lines()
		for n := range int64(table.NumFiles()) {
			files[table.File(n)] = true
		}
	}
	delete(files, "")
	return slices.Sorted(maps.Keys(files))
}

// LineStarts returns where to probe a line of the files whose paths end in file, by address:
// the start of each stretch of the line's code, in each function, clone and inlined copy.
func (in *Info) LineStarts(file string, line int) []LineStart {
	return in.findLineStarts(file, func(l int) bool { return l == line })
}

// FileLines is like LineStarts for every line. It sorts by file and line.
func (in *Info) FileLines(file string) []LineStart {
	return in.findLineStarts(file, func(int) bool { return true })
}

func (in *Info) findLineStarts(file string, wantLine func(int) bool) []LineStart {
	file = path.Clean(file)
	wantFile := func(p string) bool { return p == file || !path.IsAbs(file) && strings.HasSuffix(p, "/"+file) }
	var found []LineStart
	for u := range in.compileUnits() {
		table := u.raw.Lines()
		mentioned := false
		for n := int64(0); n < int64(table.NumFiles()) && !mentioned; n++ {
			mentioned = wantFile(table.File(n))
		}
		if !mentioned {
			continue
		}
		f := u.newLineStartFinder(wantFile, wantLine)
		f.searchUnit()
		found = append(found, f.starts...)
	}
	return sortLineStarts(found)
}

// Lines returns the starts of the function's own lines, sorted by line.
func (f *Function) Lines() []LineStart {
	b := f.scope.body
	finder := b.unit.newLineStartFinder(func(file string) bool { return file == f.DeclFile }, func(line int) bool { return line >= f.DeclLine })
	finder.searchBody(b)
	return sortLineStarts(slices.DeleteFunc(finder.starts, func(s LineStart) bool { return s.owner != f.scope }))
}

func sortLineStarts(starts []LineStart) []LineStart {
	slices.SortStableFunc(starts, func(a, b LineStart) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Addr, b.Addr))
	})
	return slices.CompactFunc(starts, func(a, b LineStart) bool { return a.Addr == b.Addr && a.Line == b.Line && a.File == b.File })
}

func (u *unit) rowsIn(r addr.Range) dw.Sequence {
	rows := u.raw.Lines().SequenceAt(r.Start).From(r.Start)
	return rows[:len(rows)-len(rows.From(r.End))]
}

// lineStartFinder picks the starts of lines from the rows of one unit.
type lineStartFinder struct {
	unit     *unit
	wantFile func(string) bool
	wantLine func(int) bool
	paths    map[int64]string
	searched map[*body]bool
	starts   []LineStart
}

func (u *unit) newLineStartFinder(wantFile func(string) bool, wantLine func(int) bool) *lineStartFinder {
	return &lineStartFinder{unit: u, wantFile: wantFile, wantLine: wantLine, paths: map[int64]string{}, searched: map[*body]bool{}}
}

func (f *lineStartFinder) path(file int64) string {
	p, ok := f.paths[file]
	if !ok {
		p = f.unit.raw.Lines().File(file)
		f.paths[file] = p
	}
	return p
}

func (f *lineStartFinder) wants(file, line int64) bool {
	return line != 0 && f.wantLine(int(line)) && f.wantFile(f.path(file))
}

// searchUnit reads the scopes of only those functions that have a wanted row or call.
func (f *lineStartFinder) searchUnit() {
	for _, rows := range f.unit.raw.Lines().Sequences() {
		for i, row := range rows {
			// The unit whose copy of an inline function was dropped may still have rows for it.
			if !row.Stmt || !f.wants(int64(row.File), int64(row.Line)) || f.unit.info.unitAt(row.Addr) != f.unit {
				continue
			}
			if b := f.unit.bodyAt(row.Addr); b != nil {
				f.searchBody(b)
			} else if i == 0 || rows[i-1].Line != row.Line || rows[i-1].File != row.File {
				f.starts = append(f.starts, LineStart{Addr: row.Addr, File: f.path(int64(row.File)), Line: int(row.Line)})
			}
		}
	}
	for d := range f.unit.raw.Full().All() {
		if d.Tag() != dwarf.TagInlinedSubroutine {
			continue
		}
		if line := d.Attr(dwarf.AttrCallLine).Int(); f.wantLine(int(line)) && f.wants(d.Attr(dwarf.AttrCallFile).Int(), line) {
			f.searchBody(f.unit.bodyAround(d))
		}
	}
}

// searchBody adds a start wherever a function or an inlined copy moves on to a wanted line. Code that
// is inlined in the middle of a line belongs to another instance, and so does not split the line.
func (f *lineStartFinder) searchBody(b *body) {
	if b == nil || f.searched[b] {
		return
	}
	f.searched[b] = true
	have := map[LineStart]bool{} // without their addresses
	add := func(start LineStart, at addr.Virt) {
		if start.Line != 0 && f.wantLine(start.Line) && f.wantFile(start.File) {
			have[start] = true
			start.Addr = at
			f.starts = append(f.starts, start)
		}
	}
	for _, r := range b.scopes[0].ranges {
		current := map[*scope]LineStart{}
		for _, row := range f.unit.rowsIn(r) {
			if !row.Stmt || row.Line == 0 {
				continue
			}
			start := LineStart{File: f.path(int64(row.File)), Line: int(row.Line)}
			if start.owner = b.owner(row.Addr, start.File, start.Line); current[start.owner] != start {
				current[start.owner] = start
				add(start, row.Addr)
			}
		}
	}
	// A line may have no code but that of an inlined call.
	for _, s := range b.scopes {
		if s.inlined() && b.scopes[0].contains(s.start) {
			if start := (LineStart{File: s.where().callFile, Line: s.where().callLine, owner: s.caller()}); !have[start] {
				add(start, s.start)
			}
		}
	}
}

// owner returns the instance that a row belongs to. Rows of a caller and of its inlined callees
// often share an address, and a callee's may lie just outside its ranges. So of the instances
// that touch the address, take the one that is declared nearest before the line.
func (b *body) owner(pc addr.Virt, file string, line int) *scope {
	var best *scope
	bestLine, bestRank := 0, 0
	for _, s := range b.scopes {
		if s.parent != nil && !s.inlined() {
			continue
		}
		rank := 0
		switch {
		case s.contains(pc):
			rank = 1 + s.depth
		case !s.contains(pc-1) && s.start != pc:
			continue
		}
		w := s.where()
		if w.declFile != file || w.declLine > line {
			continue
		}
		if best == nil || w.declLine > bestLine || w.declLine == bestLine && rank > bestRank {
			best, bestLine, bestRank = s, w.declLine, rank
		}
	}
	if best == nil {
		return b.scopes[0].innermost(pc, false).instance()
	}
	return best
}
