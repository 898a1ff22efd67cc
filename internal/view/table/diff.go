package table

import (
	"cmp"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/view/stream"
)

const inOld = "in the old recording, "

// change is one function in two recordings. One side is nil where it was not called.
type change struct {
	Old *row `json:"old"`
	New *row `json:"new"`
}

// Diff compares each function with the same one in an older recording. The greatest changes come first.
func Diff(w io.Writer, src stream.Source, oldPath string, o Options) error {
	src.Options.NoStacks = true
	oldSrc := src
	oldSrc.Path = oldPath
	if warn := src.Options.Warn; warn != nil {
		oldSrc.Options.Warn = func(text string) { warn(inOld + text) }
	}
	before, after := newTally(), newTally()
	if err := before.read(oldSrc, before.funcRow, nil); err != nil {
		return err
	}
	if err := after.read(src, after.funcRow, nil); err != nil {
		return err
	}
	if len(before.Functions)+len(after.Functions) == 0 && len(after.Events) > 0 {
		return errOnlyEvents
	}
	before.arrange(o)
	after.arrange(o)
	changes, key := pair(before.Functions, after.Functions), o.sortFigure()
	slices.SortStableFunc(changes, func(a, b change) int {
		sizeA, _ := a.difference(key)
		sizeB, _ := b.difference(key)
		return cmp.Or(cmp.Compare(sizeB, sizeA), cmp.Compare(a.name(), b.name()))
	})
	data := struct {
		Lost       uint64   `json:"lost"`
		Dropped    uint64   `json:"dropped_returns"`
		OldLost    uint64   `json:"old_lost"`
		OldDropped uint64   `json:"old_dropped_returns"`
		Functions  []change `json:"functions"`
	}{after.Lost, after.Dropped, before.Lost, before.Dropped, changes}
	return write(w, o, data, func(p *page) {
		p.changes(changes, o)
		p.notes(after)
		p.gaps(inOld, before)
	})
}

// pair matches the rows of two recordings, by less and less exact keys: a new build may have
// another path, and its Rust symbols another hash.
func pair(before, after []*row) []change {
	changes := make([]change, len(after))
	taken := map[*row]bool{}
	for _, key := range []func(*row) [2]string{
		func(r *row) [2]string {
			file, _, _ := strings.Cut(path.Base(r.Source), ":")
			return [2]string{r.Symbol, path.Base(r.Object) + "/" + file}
		},
		func(r *row) [2]string { return [2]string{r.Symbol, path.Base(r.Object)} },
		func(r *row) [2]string { return [2]string{r.Symbol} },
		func(r *row) [2]string { return [2]string{r.Func} },
	} {
		free := map[[2]string][]*row{}
		for _, r := range before {
			if !taken[r] {
				free[key(r)] = append(free[key(r)], r)
			}
		}
		for i, r := range after {
			changes[i].New = r
			if candidates := free[key(r)]; changes[i].Old == nil && len(candidates) > 0 {
				changes[i].Old, free[key(r)], taken[candidates[0]] = candidates[0], candidates[1:], true
			}
		}
	}
	for _, r := range before {
		if !taken[r] {
			changes = append(changes, change{Old: r})
		}
	}
	return changes
}

func (c change) name() string { return cmp.Or(c.New, c.Old).name() }

// difference returns how much a figure has changed. The sign is "" if one side lacks the figure.
func (c change) difference(f figure) (size uint64, sign string) {
	before, after := f.of(cmp.Or(c.Old, &row{})), f.of(cmp.Or(c.New, &row{}))
	switch {
	case c.Old != nil && c.New != nil && (!f.known(c.Old) || !f.known(c.New)):
		return 0, ""
	case after < before:
		return before - after, "-"
	}
	return after - before, "+"
}

func (c change) text(f figure) string {
	size, sign := c.difference(f)
	switch {
	case c.Old == nil:
		return "new"
	case c.New == nil:
		return "gone"
	case sign == "":
		return "-"
	case size == 0:
		return "="
	}
	return sign + f.format(size)
}

func (p *page) changes(changes []change, o Options) {
	rows := make([]*row, len(changes))
	for i, c := range changes {
		rows[i] = cmp.Or(c.New, &row{})
	}
	var columns []column
	for _, f := range figures {
		if f.name == o.Sort || f.name != "min" && f.name != "max" {
			now := f.column(rows, o)
			columns = append(columns, now, column{"+/-", cells(changes, func(c change) string { return c.text(f) }), now.dropRank})
		}
	}
	p.grid(columns, "function", cells(changes, change.name))
}
