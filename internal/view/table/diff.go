package table

import (
	"cmp"
	"io"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/view/stream"
)

const inOld = "in the old recording, "

// change is one function in two recordings. One side is nil where it was not called.
type change struct {
	Old *row `json:"old"`
	New *row `json:"new"`
	// Changes has the figures that both sides have, by their names in the JSON.
	Changes map[string]difference `json:"change,omitempty"`
}

// difference is how one figure has changed.
type difference struct {
	Percent *float64 `json:"percent"` // nil if the old figure is 0 and the new one is not
	Verdict verdict  `json:"verdict"`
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
	if err := before.read(oldSrc, before.rowWithSpread, nil); err != nil {
		return err
	}
	if err := after.read(src, after.rowWithSpread, nil); err != nil {
		return err
	}
	if len(before.Functions)+len(after.Functions) == 0 && len(after.Events) > 0 {
		return errOnlyEvents
	}
	if err := cmp.Or(after.arrange(o), before.arrange(o)); err != nil {
		return err
	}
	changes, key := pair(before.Functions, after.Functions), o.sortFigure()
	label(shownRows(changes), o) // together, since a function that is gone may look like a new one
	shared := figuresOf(before.hasOffCPU && after.hasOffCPU)
	for i := range changes {
		changes[i].compare(shared)
	}
	slices.SortStableFunc(changes, func(a, b change) int {
		sizeA, _ := a.distance(key)
		sizeB, _ := b.distance(key)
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
		p.changes(changes, shared, o)
		p.notes(after, "~ marks a change that is within the noise, and ? one with too few calls to tell.")
		p.gaps(inOld, before)
	})
}

func (t *tally) rowWithSpread(c *stream.Call) *row {
	r := t.funcRow(c)
	if r.spread == nil {
		r.spread = &spread{}
	}
	return r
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

func shownRows(changes []change) (rows []*row) {
	for _, c := range changes {
		rows = append(rows, cmp.Or(c.New, c.Old))
	}
	return rows
}

func (c change) name() string { return cmp.Or(c.New, c.Old).name() }

// comparable reports whether both sides, which must exist, have a figure whole.
func (c change) comparable(f figure) bool {
	return f.known(c.Old) && f.known(c.New) && !f.partial(c.Old) && !f.partial(c.New)
}

// distance returns how much a figure has changed. The sign is "" if one side lacks the figure.
func (c change) distance(f figure) (size uint64, sign string) {
	before, after := f.of(cmp.Or(c.Old, &row{})), f.of(cmp.Or(c.New, &row{}))
	switch {
	case c.Old != nil && c.New != nil && !c.comparable(f):
		return 0, ""
	case after < before:
		return before - after, "-"
	}
	return after - before, "+"
}

// amount returns the change of a figure in its own unit.
func (c change) amount(f figure) string {
	size, sign := c.distance(f)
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

func (f figure) jsonName() string {
	if f.kind == kindCount {
		return f.name
	}
	return strings.ReplaceAll(f.name, "-", "_") + "_ns"
}

// compare fills in c.Changes.
func (c *change) compare(list []figure) {
	if c.Old == nil || c.New == nil {
		return
	}
	c.Changes = map[string]difference{}
	for _, f := range list {
		if !c.comparable(f) {
			continue
		}
		d := difference{Verdict: judge(f, c.Old, c.New)}
		if before, after := float64(f.of(c.Old)), float64(f.of(c.New)); before > 0 || after == 0 {
			d.Percent = new(math.Round(1e4*(after-before)/max(before, 1)) / 100)
		}
		c.Changes[f.jsonName()] = d
	}
}

// marks follow a percentage. Each is one column wide, so that the digits line up.
var marks = map[verdict]string{verdictChanged: " ", verdictNoise: "~", verdictTooFew: "?"}

// share returns the change of a figure as a marked percentage. It is false where only the amount can be shown.
func (c change) share(f figure) (string, bool) {
	d, ok := c.Changes[f.jsonName()]
	size, sign := c.distance(f)
	if !ok || size == 0 {
		return "", false
	}
	if d.Percent == nil {
		return sign + f.format(size) + marks[d.Verdict], true
	}
	n, decimals := 100*float64(size)/float64(f.of(c.Old)), 0
	if n < 9.95 || sign == "-" && n >= 99.5 && n < 100 {
		decimals = 1
	}
	return sign + strconv.FormatFloat(n, 'f', decimals, 64) + "%" + marks[d.Verdict], true
}

func (p *page) changes(changes []change, list []figure, o Options) {
	rows := make([]*row, len(changes))
	for i, c := range changes {
		rows[i] = cmp.Or(c.New, &row{})
	}
	var columns []column
	for _, f := range list {
		sorted := f.name == o.Sort
		if !sorted && (f.kind == kindExtreme || f.dropRank == spare) {
			continue
		}
		now := f.column(rows, o)
		if columns = append(columns, now); sorted {
			columns = append(columns, column{"+/-", cells(changes, func(c change) string { return c.amount(f) }), 0})
		}
		columns = append(columns, column{"% ", cells(changes, func(c change) string {
			text, ok := c.share(f)
			if !ok && !sorted {
				return c.amount(f) + " "
			}
			return text
		}), now.dropRank})
	}
	p.grid(columns, labels{title: "function", texts: cells(changes, change.name)})
}
