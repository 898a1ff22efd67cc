package table

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/gouprobe/gouprobe/internal/view/output"
)

// figure is a number that each row has.
type figure struct {
	name     string
	of       func(*row) uint64
	dropRank int // as in column
	kind     figureKind
}

type figureKind uint8

const (
	kindCount      figureKind = iota
	kindSum                   // of times
	kindOffCPU                // a sum that only some recordings have
	kindPercentile            // of the durations
	kindExtreme               // of the durations
)

const (
	keyCalls     = "calls"
	keyTotal     = "total"
	keySelf      = "self"
	keyOffCPU    = "off-cpu"
	keyBlocked   = "blocked"
	keyPreempted = "preempted"
	keyMin       = "min"
	keyP50       = "p50"
	keyP99       = "p99"
	keyMax       = "max"
	keyName      = "name"
)

var figures = []figure{
	{keyCalls, func(r *row) uint64 { return r.Calls }, 0, kindCount},
	{keyTotal, func(r *row) uint64 { return r.Total }, 0, kindSum},
	{keySelf, func(r *row) uint64 { return r.Self }, 1, kindSum},
	{keyOffCPU, (*row).timeOffCPU, 1, kindOffCPU},
	{keyBlocked, func(r *row) uint64 { return r.blocked }, spare, kindOffCPU},
	{keyPreempted, func(r *row) uint64 { return r.preempted }, spare, kindOffCPU},
	{keyMin, func(r *row) uint64 { return r.Min }, 6, kindExtreme},
	{keyP50, func(r *row) uint64 { return r.P50 }, 3, kindPercentile},
	{keyP99, func(r *row) uint64 { return r.P99 }, 4, kindPercentile},
	{keyMax, func(r *row) uint64 { return r.Max }, 5, kindExtreme},
}

// SortKeys returns what a table can be sorted by.
func SortKeys() []string {
	return append(cells(figures, func(f figure) string { return f.name }), keyName)
}

// NeedsOffCPU reports whether a sort key is one that only a recording with --off-cpu has.
func NeedsOffCPU(key string) bool { return Options{Sort: key}.sortFigure().kind == kindOffCPU }

// sortFigure returns what rows are sorted by, the greatest first. When sorting by name, it returns
// a figure that is 0 for every row.
func (o Options) sortFigure() figure {
	if i := slices.Index(SortKeys(), o.Sort); i >= 0 && i < len(figures) {
		return figures[i]
	}
	return figure{of: func(*row) uint64 { return 0 }}
}

// checkSort refuses a sort key that a recording does not have.
func (o Options) checkSort(hasOffCPU bool) error {
	if NeedsOffCPU(o.Sort) && !hasOffCPU {
		return fmt.Errorf("--sort %s needs the time off the CPU, which was not recorded; record with --off-cpu", o.Sort)
	}
	return nil
}

// figuresOf returns the figures that a recording has.
func figuresOf(hasOffCPU bool) []figure {
	return slices.DeleteFunc(slices.Clone(figures), func(f figure) bool { return f.kind == kindOffCPU && !hasOffCPU })
}

// ofSpread reports whether the figure comes from the histogram of the durations.
func (f figure) ofSpread() bool { return f.kind == kindPercentile || f.kind == kindExtreme }

// known reports whether r has the figure: a row of untimed calls has no times.
func (f figure) known(r *row) bool { return f.kind == kindCount || r.timed() > 0 }

func (f figure) format(n uint64) string {
	if f.kind == kindCount {
		return strconv.FormatUint(n, 10)
	}
	return output.Duration(n)
}

func (f figure) text(r *row) string {
	if !f.known(r) {
		return "-"
	}
	switch n := f.of(r); {
	case !f.partial(r):
		return f.format(n)
	case n == 0:
		return "?"
	default:
		return ">" + f.format(n)
	}
}

// partial reports whether the figure may be too low by enough to show, since some of the time could not be split.
func (f figure) partial(r *row) bool { return f.kind == kindOffCPU && r.unknown > r.timeOffCPU()/1000 }

func (f figure) column(rows []*row, o Options) column {
	c := column{title: f.name, dropRank: f.dropRank, cells: cells(rows, f.text)}
	if f.name == o.Sort {
		c.dropRank = 0
	}
	return c
}

// columnsOf returns a column for each figure, and one for the probes' share if that is known.
func columnsOf(rows []*row, list []figure, o Options) (columns []column) {
	for _, f := range list {
		columns = append(columns, f.column(rows, o))
	}
	if slices.ContainsFunc(rows, func(r *row) bool { return r.Overhead > 0 }) {
		columns = append(columns, column{title: "probe", dropRank: 2, cells: cells(rows, func(r *row) string {
			if r.Total == 0 {
				return "-"
			}
			return percent(r.Overhead, r.Total, 0)
		})})
	}
	return columns
}

func percent(part, whole uint64, decimals int) string {
	return strconv.FormatFloat(100*float64(min(part, whole))/float64(max(whole, 1)), 'f', decimals, 64) + "%"
}

func cells[T any](rows []T, text func(T) string) []string {
	list := make([]string, len(rows))
	for i, r := range rows {
		list[i] = text(r)
	}
	return list
}
