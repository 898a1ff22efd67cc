package window

import "github.com/gouprobe/gouprobe/internal/binary/addr"

// byteSet is a set of addresses.
type byteSet struct {
	pages      map[addr.Virt]*bytePage
	last       *bytePage
	lastNumber addr.Virt
}

const setPage = 1 << 14

type bytePage [setPage / 64]uint64

func (s *byteSet) word(v addr.Virt) *uint64 {
	if number := v / setPage; s.last == nil || s.lastNumber != number {
		if s.pages == nil {
			s.pages = map[addr.Virt]*bytePage{}
		}
		if s.pages[number] == nil {
			s.pages[number] = new(bytePage)
		}
		s.last, s.lastNumber = s.pages[number], number
	}
	return &s.last[v%setPage/64]
}

func (s *byteSet) has(v addr.Virt) bool { return *s.word(v)&(1<<(v%64)) != 0 }

func (s *byteSet) hasAny(r addr.Range) bool {
	for v := r.Start; v < r.End; v++ {
		if s.has(v) {
			return true
		}
	}
	return false
}

// runEnd returns the first address from v on that is not in the set, or else limit.
func (s *byteSet) runEnd(v, limit addr.Virt) addr.Virt {
	for v < limit && s.has(v) {
		v++
	}
	return v
}

func (s *byteSet) set(r addr.Range, member bool) {
	for v := r.Start; v < r.End; v++ {
		if member {
			*s.word(v) |= 1 << (v % 64)
		} else {
			*s.word(v) &^= 1 << (v % 64)
		}
	}
}
