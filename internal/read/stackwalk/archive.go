package stackwalk

import (
	"cmp"
	"errors"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/attachment"
	"github.com/gouprobe/gouprobe/internal/schema/excerpt"
)

// archive is the excerpts of binaries that a recording brings with it.
type archive struct {
	read    int                         // how many of the recording's attachments are parsed
	entries map[string][]*excerpt.Entry // by path
	budget  excerpt.Budget
}

// entries returns the archive's binaries by path. They come before the recording's first record.
func (u *Unwinder) entries() map[string][]*excerpt.Entry {
	a := &u.archive
	for _, data := range attachment.Of(u.reader)[a.read:] {
		a.read++
		switch e, err := excerpt.Parse(data); {
		case errors.Is(err, excerpt.ErrForeign):
		case err != nil:
			u.warnf("cannot read a binary's part of the archive: %v", err)
		case a.entries == nil:
			a.entries = map[string][]*excerpt.Entry{e.Path: {e}}
		default:
			a.entries[e.Path] = append(a.entries[e.Path], e)
		}
	}
	return a.entries
}

// entry returns what the archive says of an object, or nil.
func (o *object) entry() *excerpt.Entry {
	list := o.u.entries()[o.path]
	for _, e := range list {
		if o.id == (Identity{e.BuildID, e.Size, e.ModTime}) || o.id.BuildID != "" && sameBuildID(o.id.BuildID, e.BuildID) {
			return e
		}
	}
	if len(list) == 1 && o.id == (Identity{}) { // package unwind does not read the notes that identify files
		return list[0]
	}
	return nil
}

// archived returns the archive's excerpt of an object, or nil.
func (o *object) archived() *excerpt.Excerpt {
	e := o.entry()
	if e == nil || e.Missing != "" {
		return nil
	}
	x, err := o.u.archive.budget.Decode(e)
	if err != nil {
		o.u.warnf("cannot read what the archive holds of %s: %v", names.Escape(o.path), err)
		return nil
	}
	return x
}

// useArchived makes an excerpt stand for the object. Another release may ask more of it than the one that made the
// archive has. Then the file itself answers, if it is at hand.
func (o *object) useArchived(x *excerpt.Excerpt) {
	if c := o.u.collection; c != nil {
		x = cmp.Or(c.excerpts[o.objectKey], x)
		c.excerpts[o.objectKey] = x
	}
	o.file, o.fromArchive, x.Source = x, true, nil
	x.FindSource = func() excerpt.Binary {
		if o.id != (Identity{}) {
			if o.elf, _, o.err = o.openFile(); o.elf != nil {
				return &elfFile{File: o.elf}
			}
		}
		o.u.warnf("the archive lacks a part of %s that this view needs, so names and frames in it may be missing; "+
			"give --symfs a folder that holds it", names.Escape(o.path))
		return nil
	}
}
