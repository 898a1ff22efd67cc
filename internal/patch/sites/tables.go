package sites

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

// Table is one of the tables in an area, which have a row for each area of the process.
type Table struct {
	// At returns the table's address in an area, or 0 if that has none.
	At func(*Set, Placement) uint64
	// Row returns an area's row. Its Length is 0 if there is none.
	Row  func(*Set, Placement) stub.Row
	Most int
}

// Tables are the tables of callers, of areas and of C libraries.
var Tables = []Table{
	{(*Set).callersAt, (*Set).callersRow, stub.MaxCallers},
	{(*Set).areasAt, (*Set).areasRow, stub.MaxAreas},
	{(*Set).errnosAt, (*Set).errnoRow, stub.MaxErrnos},
}

func (s *Set) callersAt(at Placement) uint64 {
	if len(s.callers.bitmap) == 0 {
		return 0
	}
	return at.Area + s.offsets.routines + uint64(stub.CallersAt)
}

func (s *Set) callersRow(at Placement) stub.Row {
	return stub.Row{Start: uint64(s.callers.start) + at.Bias, Data: at.Area + s.offsets.bitmap, Length: 8 * uint64(len(s.callers.bitmap))}
}

func (s *Set) areasAt(at Placement) uint64 {
	if s.routines.AreasAt == 0 {
		return 0
	}
	return at.Area + s.offsets.routines + uint64(s.routines.AreasAt)
}

func (s *Set) areasRow(at Placement) stub.Row {
	start, end := s.Extent(at.Bias)
	bounds := []uint64{start, end, at.Area, at.Area + s.offsets.end}
	return stub.Row{Start: slices.Min(bounds), Data: at.Area + s.offsets.index, Length: slices.Max(bounds) - slices.Min(bounds)}
}
