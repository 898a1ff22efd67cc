package flow

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// Tables at 0x9000 for a function at 0x1000. One that cannot be read has no pads.
var exceptionTables = []struct {
	name, table string
	pads        []string
}{
	{"gcc", "\xff\xff\x01\x08" + "\x04\x05\x20\x00" + "\x10\x05\x00\x00", []string{"1020 for 1004-1009"}},
	{"with types", "\xff\x9b\x91\x01\x01\x05" + "\x04\x05\x80\x01\x01" + "\x01\x00", []string{"1080 for 1004-1009"}},
	{"words", "\xff\xff\x03\x0d" + "\x04\x00\x00\x00\x05\x00\x00\x00\x20\x00\x00\x00\x00", []string{"1020 for 1004-1009"}},
	{"pads elsewhere", "\x1b\xff\xef\xff\xff\xff\x01\x04" + "\x04\x05\x01\x00", []string{"8001 for 1004-1009"}},
	{"pads left to a relocation", "\x03\x00\x00\x00\x00\xff\x01\x04" + "\x04\x05\x01\x00", nil},
	{"too short", "\xff\xff\x01\x08" + "\x04\x05\x20\x00", nil},
	{"cut in an entry", "\xff\xff\x01\x02" + "\x04\x05\x20\x00", nil},
	{"unknown encoding", "\xff\xff\x07\x04" + "\x04\x05\x20\x00", nil},
	{"empty", "", nil},
}

func TestLandingPads(t *testing.T) {
	for _, c := range exceptionTables {
		var pads []string
		ok := landingPads([]byte(c.table), 0x9000, 0x1000, func(pad addr.Virt, from addr.Range) {
			pads = append(pads, fmt.Sprintf("%x for %x-%x", pad, from.Start, from.End))
		})
		if ok != (c.pads != nil) || !slices.Equal(pads, c.pads) {
			t.Errorf("%s: got %v %q, want %q", c.name, ok, pads, c.pads)
		}
	}
}

func FuzzLandingPads(f *testing.F) {
	for _, c := range exceptionTables {
		f.Add([]byte(c.table))
	}
	f.Fuzz(func(t *testing.T, table []byte) {
		const smallestEntry = 4
		pads := 0
		landingPads(table, 0x9000, 0x1000, func(addr.Virt, addr.Range) { pads++ })
		if pads > len(table)/smallestEntry {
			t.Errorf("%d bytes hold %d pads", len(table), pads)
		}
	})
}
