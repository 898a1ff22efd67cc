package table

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

// brief returns a function's name as tables show it, where there is room.
func (o Options) brief(name string) string {
	if o.FullNames || o.JSON { // the order of the JSON must not depend on how names are shown
		return name
	}
	return names.Brief(name)
}

// briefNames returns what to show for each of some names: the brief one, unless others have that too.
func (o Options) briefNames(full []string) map[string]string {
	return names.Distinct(full, o.brief)
}

func labelEvents(rows []*eventRow, o Options) {
	shown := o.briefNames(cells(rows, func(r *eventRow) string { return r.Func }))
	for _, r := range rows {
		r.label = shown[r.Func]
	}
}

// label gives each function the shortest name that tells it from the others.
func label(rows []*row, o Options) {
	shown := o.briefNames(cells(rows, func(r *row) string { return r.Func }))
	for _, r := range rows {
		r.label = shown[r.Func]
	}
	relabel(rows, func(r *row) string { return o.brief(names.Full(r.Symbol)) })
	relabel(rows, func(r *row) string { return names.Full(r.Symbol) })
	relabel(rows, func(r *row) string { return r.label + " (" + path.Base(r.Object) + ")" })
	relabel(rows, func(r *row) string { return r.label + " (" + path.Base(r.Source) + ")" })
	relabel(rows, func(r *row) string { return shown[r.Func] + " (" + r.Source + ")" })
}

// relabel gives a longer label to rows that share theirs, where that tells some of them apart.
func relabel(rows []*row, longer func(*row) string) {
	for _, group := range groupBy(rows, func(r *row) string { return r.label }) {
		if len(group) == 1 {
			continue
		}
		if labels := cells(group, longer); slices.Min(labels) != slices.Max(labels) {
			for i, r := range group {
				r.label = labels[i]
			}
		}
	}
}

func (r *row) name() string { return names.Escape(r.label) }

// groupBy returns the items that have the same key together, in the order of their first.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, ok := index[k]
		if !ok {
			i, index[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// labels are the last column of a table. The texts are escaped already.
type labels struct {
	title string
	texts []string
	// If they are set, each text stands between its prefix and its suffix, which are never shortened.
	prefixes, suffixes []string
	values             bool // the texts are not names of functions
	least              int  // the width for which columns are dropped, if it is more than usual
}

func (l labels) around(i int) (prefix, suffix string) {
	if l.prefixes == nil {
		return "", ""
	}
	return l.prefixes[i], l.suffixes[i]
}

func (l labels) whole() []string {
	list := make([]string, len(l.texts))
	for i, text := range l.texts {
		prefix, suffix := l.around(i)
		list[i] = prefix + text + suffix
	}
	return list
}

// fitted returns the labels in at most width columns each. Texts that differ still do.
func (l labels) fitted(width int) []string {
	shorten := names.Fit
	if l.values {
		shorten = cutMiddle
	}
	room, short := make([]int, len(l.texts)), make([]string, len(l.texts))
	alike := map[string]map[string]bool{}
	for i, text := range l.texts {
		prefix, suffix := l.around(i)
		room[i] = max(width-names.Width(prefix)-names.Width(suffix), 1)
		if short[i] = shorten(text, room[i]); alike[short[i]] == nil {
			alike[short[i]] = map[string]bool{}
		}
		alike[short[i]][text] = true
	}
	tags, taken, numbers := map[string]string{}, map[string]string{}, map[string]int{}
	for _, texts := range alike {
		tagDifferences(slices.Sorted(maps.Keys(texts)), "", tags)
	}
	for i, text := range l.texts {
		if len(alike[short[i]]) > 1 && short[i] != text {
			tagged := func(tag string) string { return shorten(text, max(room[i]-names.Width(tag), 1)) + tag }
			tag := " [" + tags[text] + "]"
			short[i] = tagged(tag)
			if owner := taken[short[i]]; tags[text] == "" || 2*names.Width(tag) > room[i] || owner != "" && owner != text {
				if numbers[text] == 0 {
					numbers[text] = len(numbers) + 1
				}
				short[i] = tagged(" #" + strconv.Itoa(numbers[text]))
			}
			taken[short[i]] = text
		}
	}
	l.texts = short
	return l.whole()
}

// tagDifferences gives each of some sorted, distinct texts the words in which it differs from the others.
func tagDifferences(texts []string, tag string, tags map[string]string) {
	if len(texts) == 1 {
		if tag != "" {
			tags[texts[0]] = tag[1:]
		}
		return
	}
	first, last, start := texts[0], texts[len(texts)-1], 0
	for i := 0; i < len(first) && i < len(last) && first[i] == last[i]; i++ {
		if !inWord(first[i]) {
			start = i + 1
		}
	}
	word := func(text string) string {
		end := start
		for end < len(text) && inWord(text[end]) {
			end++
		}
		if end == start { // a sign, such as the * of a pointer
			end = min(end+1, len(text))
		}
		return text[start:end]
	}
	groups := groupBy(texts, word)
	if len(groups) == 1 { // they differ in the sign after the word
		start += len(word(first))
		groups = groupBy(texts, word)
	}
	for _, group := range groups {
		if len(group) < len(texts) {
			tagDifferences(group, tag+" "+word(group[0]), tags)
		}
	}
}

func inWord(c byte) bool {
	return c >= utf8.RuneSelf || c == '_' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}

// cutMiddle shortens a text that has no structure. Its end often says as much as its start.
func cutMiddle(text string, width int) string {
	return names.CutMiddle(text, width/2, width)
}
