package pair

// cursor goes through the entries and the ends of a stretch's calls, in the order of time.
type cursor struct {
	calls []nested // up to the stretch's last
	// next is the first call that has not been entered, innermost the latest that is open, and around the one around them all.
	next, innermost, around int32
}

func newCursor(r *Run, s *Stretch) cursor {
	return cursor{calls: r.calls[:s.to], next: s.from, innermost: s.parent, around: s.parent}
}

// advance returns the call that is entered or left next, or nil at the end.
func (w *cursor) advance() (c *nested, leaves bool) {
	if int(w.next) < len(w.calls) && w.calls[w.next].parent == w.innermost {
		w.innermost = w.next
		w.next++
		return &w.calls[w.innermost], false
	}
	if w.innermost == w.around {
		return nil, false
	}
	c = &w.calls[w.innermost]
	w.innermost = c.parent
	return c, true
}

func (w *cursor) atEnd() bool { return w.innermost == w.around && int(w.next) == len(w.calls) }

// Walker stands at the entry or the end of one call in a stretch. That costs a fraction of a step and its event.
// All such calls are timed, and none has waited or been off the CPU.
type Walker struct {
	Time uint64
	// These are known at the entry too.
	Dur    uint64
	Label  int32
	End    End
	IsLeaf bool // the call has none inside it

	Leaves bool // it is the call's end
	Hit    int  // its index in the block

	run    *Run
	cursor cursor
}

// Walk takes a stretch, and makes one step of KindStretch for it. The Walker is valid until the next scan.
func (p *Pairer) Walk(r *Run, s *Stretch, t *Thread, cost uint64) Walker {
	around := p.take(r, s, t, cost)
	p.emit(KindStretch, t).Call = around.slot
	return Walker{run: r, cursor: newCursor(r, s)}
}

// Next moves to the first or the next entry or end, and reports whether there is one.
func (w *Walker) Next() bool {
	c, leaves := w.cursor.advance()
	if c == nil {
		return false
	}
	at := c.start
	if leaves {
		at = c.end
	}
	w.Time, w.Hit, w.Leaves = w.run.first+at.ns(), at.hits(), leaves
	w.Dur, w.Label, w.End, w.IsLeaf = (c.end - c.start).ns(), w.run.rules[c.template%uint16(len(w.run.rules))].label, c.ending(), c.inside == 0
	return true
}

func (c *nested) ending() End {
	if c.returned {
		return EndReturn
	}
	return EndTail
}
