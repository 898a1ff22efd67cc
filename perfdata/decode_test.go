package perfdata

import (
	"bytes"
	"testing"
)

func TestMmap2WithoutProt(t *testing.T) {
	for _, path := range []string{"[vdso]", "//anon", "/bin/sh", "/usr/lib64/libc-2.17.so"} {
		for misc, prot := range map[uint16]uint32{0: ProtRead | ProtExec, miscMmapData: ProtRead} {
			var f memFile
			w := modes[0].writer(t, &f)
			addEvent(t, w, dummyEvent(1))
			b := appendWords(beginRecord(nil, RecordMmap2, uint16(ModeUser)|misc), pair(5, 6), 0x1000, 0x2000, 0x3000, pair(8, 1), 99, 2)
			must(t, w.writeWithOrigin(appendName(b, path), Origin{PID: 5, TID: 6, Time: 7}))
			must(t, w.Close())
			got := readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t).ofType(RecordMmap2)
			want := Mmap{PID: 5, TID: 6, Start: 0x1000, Len: 0x2000, Offset: 0x3000, Major: 8, Minor: 1, Inode: 99, Generation: 2, Prot: prot, Path: path}
			if len(got) != 1 || got[0].Mmap != want || got[0].Time != 7 {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	}
}
