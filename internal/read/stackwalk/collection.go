package stackwalk

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gouprobe/gouprobe/internal/schema/excerpt"
)

// Collection gathers what passes over a recording need of its binaries. The zero value is ready for use.
type Collection struct {
	excerpts map[objectKey]*excerpt.Excerpt
	missing  map[objectKey]error
}

// Collect makes the Unwinder note in c all that it learns from binaries. It must come before the first record.
func (u *Unwinder) Collect(c *Collection) {
	if u.collection = c; c.excerpts == nil {
		c.excerpts, c.missing = map[objectKey]*excerpt.Excerpt{}, map[objectKey]error{}
	}
}

// through returns what a pass is to use in place of a binary.
func (c *Collection) through(key objectKey, b excerpt.Binary) excerpt.Binary {
	x := c.excerpts[key]
	if x == nil {
		x = &excerpt.Excerpt{}
		c.excerpts[key] = x
	}
	x.Source, x.FindSource = b, nil
	return x
}

// Complete asks, for the Collection, all that any view can ask of the locations so far.
func (u *Unwinder) Complete() {
	for _, o := range u.sortedObjects() {
		var symbols []Symbol
		for _, c := range o.codes {
			c.analyze()
			(&Location{code: c}).Frames()
			if o.path != kernelPath {
				continue
			}
			if s := o.describedAt(c.offset - c.pcAdjustment()); s != nil {
				symbols = append(symbols, *s)
			}
		}
		if symbols != nil {
			x := cmp.Or(u.collection.excerpts[o.objectKey], &excerpt.Excerpt{})
			x.Symbols = append(x.Symbols, symbols...)
			slices.SortFunc(x.Symbols, func(a, b Symbol) int { return cmp.Compare(a.Start, b.Start) })
			x.Symbols, u.collection.excerpts[o.objectKey] = slices.Compact(x.Symbols), x
		}
	}
}

func (u *Unwinder) sortedObjects() []*object {
	return slices.SortedFunc(maps.Values(u.objects), func(a, b *object) int { return a.compare(b.objectKey) })
}

func (k objectKey) compare(other objectKey) int {
	return cmp.Or(cmp.Compare(k.path, other.path), cmp.Compare(k.id.BuildID, other.id.BuildID),
		cmp.Compare(k.id.Size, other.id.Size), cmp.Compare(k.id.ModTime, other.id.ModTime))
}

// Attachments returns the collection as an archive holds it.
func (c *Collection) Attachments() ([][]byte, error) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(c.excerpts)), maps.Keys(c.missing))
	slices.SortFunc(keys, objectKey.compare)
	var list [][]byte
	var budget excerpt.Budget
	for _, key := range slices.Compact(keys) {
		e, x := excerpt.Entry{Path: key.path, BuildID: key.id.BuildID, Size: key.id.Size, ModTime: key.id.ModTime}, c.excerpts[key]
		if x == nil {
			e.Missing = c.missing[key].Error()
		}
		data, err := budget.Encode(e, x)
		if err != nil {
			return nil, err
		}
		list = append(list, data)
	}
	return list, nil
}
