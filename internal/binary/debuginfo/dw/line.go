package dw

import (
	"debug/dwarf"
	"path"
	"sort"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile/spans"
)

// LineTable maps a unit's addresses to lines. Its program runs only when rows are asked for.
type LineTable struct {
	files []sourceFile

	program      Buf
	minLength    uint64
	defaultStmt  bool
	lineBase     int8
	lineRange    byte
	operandCount []byte // of the standard opcodes, from 1 up

	rows lazy[*lineRows]
}

// sourceFile keeps the parts of a path apart, since few of a unit's paths are ever needed.
type sourceFile struct {
	dir  string
	name Value
}

type lineRows struct {
	sequences []Sequence
	byAddress spans.Map[Sequence]
}

// Row is a row of a line table.
type Row struct {
	Addr        addr.Virt
	Line        uint32
	File        uint32
	Stmt        bool // a recommended place for a breakpoint
	PrologueEnd bool
}

// Sequence is the rows of one stretch of code, by address.
type Sequence []Row

// From returns the rows at or after pc.
func (s Sequence) From(pc addr.Virt) Sequence {
	return s[sort.Search(len(s), func(i int) bool { return s[i].Addr >= pc }):]
}

// Lines returns the unit's line table, which is empty if there is none.
func (u *Unit) Lines() *LineTable {
	u = u.linked()
	return u.lines.get(func() *LineTable {
		if v := u.Attr(dwarf.AttrStmtList); v.OK() {
			if t := u.readLineHeader(v.num); t != nil {
				return t
			}
		}
		return new(LineTable)
	})
}

func (u *Unit) readLineHeader(off uint64) *LineTable {
	all := u.file.unitReader(secLine, off)
	b, offsetSize := all.unit()
	f := format{int(b.Uint(2)), offsetSize}
	if f.version >= 5 {
		b.Skip(2) // sizes of addresses and segments
	}
	headerLength := b.Uint(offsetSize)
	t := &LineTable{program: b}
	t.program.Skip(headerLength)
	t.minLength = b.Uint(1)
	if f.version >= 4 {
		b.Skip(1) // operations per instruction
	}
	t.defaultStmt, t.lineBase, t.lineRange = b.Byte() != 0, int8(b.Byte()), b.Byte()
	t.operandCount = b.Bytes(b.Uint(1) - 1)
	if b.bad || f.version < 2 || f.version > 5 || t.lineRange == 0 {
		return nil
	}

	var dirs []string
	addDir := func(name Value, _ uint64) {
		dir := name.Text()
		if len(dirs) > 0 {
			dir = joinPath(dirs[0], dir)
		}
		dirs = append(dirs, dir)
	}
	addFile := func(name Value, dir uint64) {
		file := sourceFile{name: name}
		if dir < uint64(len(dirs)) {
			file.dir = dirs[dir]
		}
		t.files = append(t.files, file)
	}
	if f.version >= 5 {
		u.readPaths(&b, f, addDir)
		u.readPaths(&b, f, addFile)
		return t
	}
	addDir(u.Attr(dwarf.AttrCompDir), 0)
	for name := f.read(&b, formString); len(name.data) > 0; name = f.read(&b, formString) {
		addDir(name, 0)
	}
	addFile(Value{}, 0) // files count from 1
	for name := f.read(&b, formString); len(name.data) > 0; name = f.read(&b, formString) {
		addFile(name, b.ULEB())
		b.ULEB() // time
		b.ULEB() // size
	}
	return t
}

// readPaths reads a table of folders or files in the self-describing form of version 5.
func (u *Unit) readPaths(b *Buf, f format, add func(name Value, dir uint64)) {
	const contentPath, contentDir = 1, 2 // DW_LNCT_*
	columns := make([][2]uint64, b.Byte())
	for i := range columns {
		columns[i] = [2]uint64{b.ULEB(), b.ULEB()}
	}
	for range b.ULEB() {
		var name Value
		var dir uint64
		start := b.pos
		for _, c := range columns {
			switch v := f.read(b, form(c[1])); c[0] {
			case contentPath:
				name = v
			case contentDir:
				dir = v.num
			}
		}
		if b.bad || b.pos == start {
			return
		}
		name.unit = u
		add(name, dir)
	}
}

func joinPath(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// NumFiles returns one more than the highest file number.
func (t *LineTable) NumFiles() int { return len(t.files) }

// File returns the path of a file by its number, or "".
func (t *LineTable) File(n int64) string {
	if n < 0 || n >= int64(len(t.files)) {
		return ""
	}
	name := t.files[n].name.Text()
	if name == "" {
		return ""
	}
	return joinPath(t.files[n].dir, name)
}

// Sequences returns all rows but those of discarded code.
func (t *LineTable) Sequences() []Sequence { return t.rows.get(t.run).sequences }

// SequenceAt returns the sequence that covers pc, or nil.
func (t *LineTable) SequenceAt(pc addr.Virt) Sequence { return t.rows.get(t.run).byAddress.Find(pc) }

// RowAt returns the row that the instruction at pc belongs to.
func (t *LineTable) RowAt(pc addr.Virt) (Row, bool) {
	s := t.SequenceAt(pc)
	if s == nil {
		return Row{}, false
	}
	return s[len(s)-len(s.From(pc+1))-1], true
}

// DW_LNS_* and DW_LNE_*.
const (
	lineExtended       = 0
	lineCopy           = 1
	lineAdvancePC      = 2
	lineAdvanceLine    = 3
	lineSetFile        = 4
	lineNegateStmt     = 6
	lineConstAddPC     = 8
	lineFixedAdvancePC = 9
	lineSetPrologueEnd = 10

	lineEndSequence = 1
	lineSetAddress  = 2
)

func (t *LineTable) run() *lineRows {
	out := new(lineRows)
	initial := Row{Line: 1, File: 1, Stmt: t.defaultStmt}
	row, live := initial, false
	var rows Sequence
	emit := func() {
		if live && (len(rows) == 0 || rows[len(rows)-1].Addr <= row.Addr) {
			rows = append(rows, row)
		}
		row.PrologueEnd = false
	}
	advance := func(n uint64) { row.Addr += addr.Virt(n * t.minLength) }
	firstSpecial := byte(len(t.operandCount) + 1)

	for b := t.program; b.Len() > 0; {
		op := b.Byte()
		if op >= firstSpecial {
			op -= firstSpecial
			advance(uint64(op / t.lineRange))
			row.Line += uint32(int32(t.lineBase) + int32(op%t.lineRange))
			emit()
			continue
		}
		switch op {
		case lineExtended:
			switch args := NewBuf(b.Bytes(b.ULEB()), 0); args.Byte() {
			case lineSetAddress:
				row.Addr = addr.Virt(args.Uint(addressSize))
				live = !Discarded(uint64(row.Addr))
			case lineEndSequence:
				// Rows at the end address describe no instruction.
				if rows = rows[:len(rows)-len(rows.From(row.Addr))]; len(rows) > 0 {
					out.sequences = append(out.sequences, rows)
					out.byAddress.Add(rows, addr.Range{Start: rows[0].Addr, End: row.Addr})
				}
				row, rows, live = initial, nil, false
			}
		case lineCopy:
			emit()
		case lineAdvancePC:
			advance(b.ULEB())
		case lineAdvanceLine:
			row.Line += uint32(b.SLEB())
		case lineSetFile:
			row.File = uint32(b.ULEB())
		case lineNegateStmt:
			row.Stmt = !row.Stmt
		case lineConstAddPC:
			advance(uint64((255 - firstSpecial) / t.lineRange))
		case lineFixedAdvancePC:
			row.Addr += addr.Virt(b.Uint(2))
		case lineSetPrologueEnd:
			row.PrologueEnd = true
		default:
			for range t.operandCount[op-1] {
				b.ULEB()
			}
		}
	}
	out.byAddress.Sort()
	return out
}
