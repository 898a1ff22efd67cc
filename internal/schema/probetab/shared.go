package probetab

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Thousands of sites may have the same values, and a Go error alone takes kilobytes to describe. So a large
// table stores each layout, each list of spans and each list of keys once, and refers to it by its number from 1.

// manySites is the size from which a table is always stored so. Earlier releases can read most smaller ones.
const manySites = 1000

// The members of these types hide those of the same names in the types that they embed.
type (
	storedNote struct {
		Note
		Table *storedTable `json:"table,omitempty"`
	}
	storedTable struct {
		Table
		Sites     []storedSite    `json:"sites"`
		Funcs     []storedFunc    `json:"funcs"`
		Layouts   []*value.Layout `json:"layouts,omitempty"`
		SpanLists [][]Span        `json:"span_lists,omitempty"`
		KeyLists  [][]string      `json:"key_lists,omitempty"`
	}
	storedSite struct {
		Site
		ValuesAt  int `json:"values_at,omitempty"`
		SpansAt   int `json:"spans_at,omitempty"`
		FetchesAt int `json:"fetches_at,omitempty"`
	}
	storedFunc struct {
		Func
		FetchesAt int `json:"fetches_at,omitempty"`
	}
)

// pool numbers the distinct items that it is given.
type pool[K comparable, T any] struct {
	items   []T
	numbers map[K]int
}

func (p *pool[K, T]) add(key K, item T) int {
	if p.numbers == nil {
		p.numbers = map[K]int{}
	}
	if p.numbers[key] == 0 {
		p.items = append(p.items, item)
		p.numbers[key] = len(p.items)
	}
	return p.numbers[key]
}

// layoutPool numbers layouts by their contents. Those of different functions are often equal.
type layoutPool struct {
	pool[string, *value.Layout]
	seen map[*value.Layout]int
}

func (p *layoutPool) number(l *value.Layout) int {
	if p.seen == nil {
		p.seen = map[*value.Layout]int{}
	}
	if p.seen[l] == 0 {
		text, _ := json.Marshal(l) // an error recurs when the table is encoded
		p.seen[l] = p.add(string(text), l)
	}
	return p.seen[l]
}

func share(t *Table) *storedTable {
	var layouts layoutPool
	var spans pool[string, []Span]
	var keys pool[string, []string]
	moveKeys := func(list *[]string) (number int) {
		if len(*list) > 0 {
			number, *list = keys.add(strings.Join(*list, "\n"), *list), nil
		}
		return number
	}
	stored := &storedTable{Table: *t, Sites: make([]storedSite, len(t.Sites)), Funcs: make([]storedFunc, len(t.Funcs))}
	for i := range t.Sites {
		s := &stored.Sites[i]
		if s.Site = t.Sites[i]; s.Values != nil {
			s.ValuesAt, s.Values = layouts.number(s.Values), nil
		}
		if len(s.Spans) > 0 {
			var key []byte
			for _, span := range s.Spans {
				key = binary.AppendVarint(binary.AppendVarint(key, int64(span.Offset)), int64(span.Size))
			}
			s.SpansAt, s.Spans = spans.add(string(key), s.Spans), nil
		}
		s.FetchesAt = moveKeys(&s.Fetches)
	}
	for i := range t.Funcs {
		f := &stored.Funcs[i]
		f.Func = t.Funcs[i]
		f.FetchesAt = moveKeys(&f.Fetches)
	}
	stored.Layouts, stored.SpanLists, stored.KeyLists = layouts.items, spans.items, keys.items
	return stored
}

// roomForTable returns a table to decode a note into, or nil unless the note has a large one. Slices that
// grow as they are decoded would take five times the memory.
func roomForTable(note []byte) *storedTable {
	sites := bytes.Count(note, []byte(`{"addr":`))
	if sites < manySites {
		return nil
	}
	return &storedTable{Sites: make([]storedSite, 0, sites), Funcs: make([]storedFunc, 0, bytes.Count(note, []byte(`{"symbol":`)))}
}

// expand returns the table with what its sites share in its place.
func (stored *storedTable) expand() (*Table, error) {
	t, found := stored.Table, true
	t.Sites, t.Funcs = slices.Grow(t.Sites, len(stored.Sites)), slices.Grow(t.Funcs, len(stored.Funcs))
	for _, s := range stored.Sites {
		found = found && take(&s.Values, stored.Layouts, s.ValuesAt) && take(&s.Spans, stored.SpanLists, s.SpansAt) &&
			take(&s.Fetches, stored.KeyLists, s.FetchesAt)
		t.Sites = append(t.Sites, s.Site)
	}
	for _, f := range stored.Funcs {
		found = found && take(&f.Fetches, stored.KeyLists, f.FetchesAt)
		t.Funcs = append(t.Funcs, f.Func)
	}
	if !found {
		return nil, errors.New("a site refers to a list that is not there")
	}
	return &t, nil
}

// take sets *to to the item with a number, unless that is 0. It reports whether the number is in range.
func take[T any](to *T, items []T, number int) bool {
	if number > 0 && number <= len(items) {
		*to = items[number-1]
	}
	return number >= 0 && number <= len(items)
}
