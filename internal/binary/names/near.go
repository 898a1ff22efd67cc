package names

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
)

const (
	maxNear     = 3
	maxCompared = 256 // bytes of a name, as the comparison is quadratic
)

// nearest returns up to three names that the user may have meant by want, the best
// first: those a few typing errors away, with or without their namespace, and
// then those that contain it.
func nearest(want string, have iter.Seq[string]) []string {
	want = strings.ToLower(strings.Trim(want, "*"))
	if want == "" || len(want) > maxCompared {
		return nil
	}
	type candidate struct {
		name  string
		score int
	}
	var best []candidate
	for name := range have {
		score, ok := nearness(want, strings.ToLower(name))
		if c := (candidate{name, score}); ok && !slices.Contains(best, c) {
			best = append(best, c)
			slices.SortFunc(best, func(a, b candidate) int {
				return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(len(a.name), len(b.name)), strings.Compare(a.name, b.name))
			})
			best = best[:min(len(best), maxNear)]
		}
	}
	var near []string
	for _, c := range best {
		near = append(near, c.name)
	}
	return near
}

// nearness is lower for a better match.
func nearness(want, name string) (score int, ok bool) {
	allowed := min((len(want)+2)/4, 3)
	for penalty, form := range [...]string{name, unqualified(name)} {
		if max(len(form)-len(want), len(want)-len(form)) > allowed {
			continue
		}
		if d := editDistance(want, form); d <= allowed {
			return 2*d + penalty, true
		}
	}
	return 2*allowed + 2, len(want) >= 3 && strings.Contains(name, want)
}

func unqualified(name string) string { return name[strings.LastIndexAny(name, ":.")+1:] }

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	n := len(b) + 1
	rows := make([]int, 3*n)
	older, previous, row := rows[:n], rows[n:2*n], rows[2*n:]
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			d := previous[j]
			if a[i] != b[j] {
				d = 1 + min(d, previous[j+1], row[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				d = min(d, older[j-1]+1)
			}
			row[j+1] = d
		}
	}
	return row[len(b)]
}

// Suggest returns the end of a message that offers the names near a mistyped one, or "".
func Suggest(typed string, have iter.Seq[string]) string {
	near := nearest(typed, have)
	if len(near) == 0 {
		return ""
	}
	for i, name := range near {
		near[i] = strconv.Quote(name)
	}
	return "; did you mean " + strings.Join(near, " or ") + "?"
}
