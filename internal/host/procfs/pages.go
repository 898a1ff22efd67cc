package procfs

import (
	"encoding/binary"
	"os"
)

// OwnPages visits the pages of a file mapping that have been written to, so that the task has a
// private copy of them. It faults in no other page.
func (m Mapping) OwnPages(tid int, visit func(offset uint64, page []byte)) error {
	pagemap, err := os.Open(Path(tid, "pagemap"))
	if err != nil {
		return err
	}
	defer func() { _ = pagemap.Close() }()
	memory, err := os.Open(Path(tid, "mem"))
	if err != nil {
		return err
	}
	defer func() { _ = memory.Close() }()

	// The bits are those of Documentation/admin-guide/mm/pagemap.rst.
	const present, swapped, ofFile = 1 << 63, 1 << 62, 1 << 61
	size := uint64(os.Getpagesize())
	entries, page := make([]byte, (m.End-m.Start)/size*8), make([]byte, size)
	if _, err := pagemap.ReadAt(entries, int64(m.Start/size*8)); err != nil {
		return err
	}
	for i := range uint64(len(entries) / 8) {
		if entry := binary.LittleEndian.Uint64(entries[8*i:]); entry&(present|swapped) == 0 || entry&ofFile != 0 {
			continue
		}
		if _, err := memory.ReadAt(page, int64(m.Start+i*size)); err != nil {
			return err
		}
		visit(m.Offset+i*size, page)
	}
	return nil
}
