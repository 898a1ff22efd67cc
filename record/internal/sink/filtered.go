package sink

import (
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// A filter passes on calls and sideband records. What describes those goes to Options.Filtered directly.

// shareNote gives the filtered recording what it needs of a note. It reports whether this one needs the note too.
func (s *Sink) shareNote(n probetab.Note) bool {
	switch to := s.opts.Filtered; {
	case to == nil:
	case n.Warning != "":
		to.Note(n)
		return false
	case n.Table != nil:
		// Only the names are left to be of use, in case the object is gone.
		names := &probetab.Table{Object: n.Table.Object, FirstSite: n.Table.FirstSite}
		for _, f := range n.Table.Funcs {
			names.Funcs = append(names.Funcs, probetab.Func{Symbol: f.Symbol, Ranges: f.Ranges, Source: f.Source, Import: f.Import})
		}
		to.Note(probetab.Note{Table: names})
	}
	return true
}

// shareEvent declares an event of the sideband in the filtered recording too.
func (s *Sink) shareEvent(e perfdata.Event) {
	if s.opts.Filtered != nil && e.Attr.Type == perfdata.TypeSoftware && e.Attr.Config == perfdata.ConfigDummy {
		s.opts.Filtered.AddEvent(e)
	}
}
