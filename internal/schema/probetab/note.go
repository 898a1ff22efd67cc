package probetab

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Version is the latest version of the schema. This program reads it and every earlier one.
// Version 2 adds the patch engine's samples. Version 3 adds helper sites, indirect jumps of unknown target,
// and the patch engine's points, Go functions and kernel samples, and recordings that were filtered as they were made.
// Version 4 adds library calls, and stores once what the sites of a large table share.
const Version = 4

// Note is the unit in which the schema is stored. One of its pointers is set.
type Note struct {
	Version int      `json:"version"`
	Session *Session `json:"session,omitempty"`
	Table   *Table   `json:"table,omitempty"`
	Cost    *Cost    `json:"cost,omitempty"`
	// ProbeCost is that of the uprobes in a recording of the patch engine.
	ProbeCost *Cost `json:"probe_cost,omitempty"`
	// Mapped identifies a file that the traced processes mapped, traced or not.
	Mapped *Object `json:"mapped,omitempty"`
	// Warning is something that the recorder knows to be missing from the file.
	Warning string `json:"warning,omitempty"`
	// LeftOut ends a recording that has a Session.Scope.
	LeftOut *LeftOut `json:"left_out,omitempty"`
}

// LeftOut counts the calls that the recorder's filter has left out, of all that it has seen.
type LeftOut struct {
	Calls uint64 `json:"calls"`
	Of    uint64 `json:"of"`
}

// Encode returns the note's stored form. It has the earliest version that will do, so that
// older releases read all that they can. A note comes before the samples that it explains.
func Encode(n Note) ([]byte, error) {
	if n.Version = 1; n.Session != nil && (n.Session.Engine != "" || n.Session.Scope != nil) {
		n.Version = 3
	}
	if n.Table != nil && slices.ContainsFunc(n.Table.Sites, func(s Site) bool { return s.Helper || s.NoTarget }) {
		n.Version = 3
	}
	if n.Table != nil && (n.Table.HasImports() || len(n.Table.Sites) >= manySites) {
		n.Version = 4
		return json.Marshal(storedNote{n, share(n.Table)})
	}
	return json.Marshal(n)
}

// Decode parses a stored note. The indexes in what it returns are in range.
func Decode(data []byte) (Note, error) {
	stored := storedNote{Table: roomForTable(data)}
	err := json.Unmarshal(data, &stored)
	n := stored.Note
	switch {
	case n.Version > Version:
		return Note{}, fmt.Errorf("%w: its format is version %d, and this program reads up to %d; upgrade gouprobe",
			ErrTooNew, n.Version, Version)
	case err == nil && n.Version < 1:
		err = errors.New("no version")
	case err == nil && stored.Table != nil:
		if n.Table, err = stored.Table.expand(); err == nil {
			err = n.Table.validate()
		}
	}
	if err != nil {
		return Note{}, fmt.Errorf("damaged probe table: %w", err)
	}
	return n, nil
}

// ErrTooNew is wrapped by the error for a note from a later release.
var ErrTooNew = errors.New("the recording is from a newer gouprobe")

func (t *Table) validate() error {
	for i, f := range t.Funcs {
		if len(f.Ranges) == 0 {
			return fmt.Errorf("function %d has no address", i)
		}
	}
	for i, s := range t.Sites {
		lowest := -1
		if s.Entry || s.Exit != "" || len(s.Faults) > 0 {
			lowest = 0
		}
		if s.Func < lowest || s.Func >= len(t.Funcs) {
			return fmt.Errorf("site %d is in function %d of %d", i, s.Func, len(t.Funcs))
		}
		for _, span := range s.Spans {
			if min(span.Offset, span.Size, s.DataSize) < 0 || span.Size > 0 && span.Size > s.DataSize-span.Offset {
				return fmt.Errorf("site %d has a fetch outside its %d bytes of data", i, s.DataSize)
			}
		}
	}
	return nil
}
