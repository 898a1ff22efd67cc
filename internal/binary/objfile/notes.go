package objfile

import (
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

const (
	noteBuildID = 3 // NT_GNU_BUILD_ID, owner "GNU"
	noteMarker  = 3 // NT_STAPSDT, owner "stapsdt"
	maxBuildID  = 64
)

// findNotes returns the contents of the notes of one owner and type. On damage
// it returns those before it, too.
func findNotes(b []byte, align uint64, owner string, kind uint32) (found [][]byte, err error) {
	if align != 8 {
		align = 4
	}
	pad := func(n uint64) uint64 { return (n + align - 1) &^ (align - 1) }
	for len(b) >= 12 {
		nameSize, size := uint64(le.Uint32(b)), uint64(le.Uint32(b[4:]))
		start := pad(12 + nameSize)
		if start+size > uint64(len(b)) {
			return found, errors.New("a note runs past the end of its section")
		}
		if le.Uint32(b[8:]) == kind && string(cstring(b[12:12+nameSize], 0)) == owner {
			found = append(found, b[start:start+size])
		}
		b = clip(b, pad(start+size), toEnd)
	}
	return found, nil
}

// BuildID returns the GNU build id in hexadecimal, or "".
func (f *File) BuildID() string {
	return f.buildID.get(func() string {
		find := func(b []byte, align uint64) string {
			ids, _ := findNotes(clip(b, 0, 1<<14), align, "GNU", noteBuildID)
			if len(ids) == 0 || len(ids[0]) > maxBuildID {
				return ""
			}
			return hex.EncodeToString(ids[0])
		}
		// Sections come first, as a debug file's segments describe another file.
		for _, s := range f.sections {
			if s.is(elf.SHT_NOTE) {
				if id := find(f.raw(s), s.Addralign); id != "" {
					return id
				}
			}
		}
		for _, p := range f.segments {
			if elf.ProgType(p.Type) == elf.PT_NOTE {
				if id := find(clip(f.data, p.Off, p.Filesz), p.Align); id != "" {
					return id
				}
			}
		}
		return ""
	})
}

// Marker is one site of a USDT marker.
type Marker struct {
	Provider, Name string
	Addr           addr.Virt
	Semaphore      addr.Virt // 0 if it has none
	Args           string    // the operands, as in "-4@%edi 8@16(%rbp)"
}

// Markers returns the sites of all USDT markers. If the notes are damaged, it
// returns those before the damage and an error.
func (f *File) Markers() ([]Marker, error) {
	notes, err := findNotes(f.raw(f.section(".note.stapsdt")), 4, "stapsdt", noteMarker)
	base := f.section(".stapsdt.base")
	var markers []Marker
	for _, n := range notes {
		text := strings.SplitN(string(clip(n, 24, toEnd)), "\x00", 4)
		if len(text) < 3 {
			err = errors.New("a note is too short")
			break
		}
		m := Marker{
			Provider: text[0], Name: text[1], Args: text[2],
			Addr: addr.Virt(le.Uint64(n)), Semaphore: addr.Virt(le.Uint64(n[16:])),
		}
		// Tools that move a linked file leave the notes alone. Each note says
		// where .stapsdt.base was, which gives the distance.
		if was := le.Uint64(n[8:]); base != nil && was != 0 {
			m.Addr += addr.Virt(base.Addr - was)
			if m.Semaphore != 0 {
				m.Semaphore += addr.Virt(base.Addr - was)
			}
		}
		// The note of discarded code holds 0, -1 or an offset in the lost section.
		if f.inText(m.Addr) {
			markers = append(markers, m)
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: damaged USDT notes: %w", f.Path, err)
	}
	return markers, err
}
