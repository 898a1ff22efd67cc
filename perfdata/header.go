package perfdata

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	fileMagic      = "PERFILE2"
	pipeHeaderSize = 16
	oldHeaderSize  = 72 // without the feature bits
	fileHeaderSize = 104
	sectionSize    = 16
	maxSectionSize = 64 << 20
)

type section struct{ Offset, Size uint64 }

// fileHeader is struct perf_file_header. A pipe has only the first two fields.
type fileHeader struct {
	Magic       [8]byte
	Size        uint64
	AttrSize    uint64 // of an attr and the section of its ids
	Attrs, Data section
	_           section
	Features    [4]uint64
}

func newFileHeader(dataSize int64) *fileHeader {
	return &fileHeader{
		Magic: [8]byte([]byte(fileMagic)), Size: fileHeaderSize, AttrSize: attrSize + sectionSize,
		Data: section{fileHeaderSize, uint64(dataSize)},
	}
}

func (h *fileHeader) hasFeature(id uint64) bool { return h.Features[id/64]&(1<<(id%64)) != 0 }

func (h *fileHeader) bytes() []byte {
	b, _ := binary.Append(nil, le, h) // cannot fail: the size is fixed
	return b
}

// trailer returns the bytes that follow the data, and stores their offsets in the header. perf
// finds the attrs at any offset (perf_session__read_header), so they go last, and events can be
// added until the file is closed.
func (h *fileHeader) trailer(features []feature, events []*Event) []byte {
	slices.SortFunc(features, func(a, b feature) int { return cmp.Compare(a.id, b.id) })
	start := h.Data.Offset + h.Data.Size
	b := make([]byte, sectionSize*len(features))
	add := func(data []byte) section {
		s := section{start + uint64(len(b)), uint64(len(data))}
		b = append(b, data...)
		return s
	}
	for i, f := range features {
		h.Features[f.id/64] |= 1 << (f.id % 64)
		s := add(f.data)
		appendWords(b[:i*sectionSize], s.Offset, s.Size)
	}
	var attrs []byte
	for _, e := range events {
		ids := add(appendWords(nil, e.IDs...))
		attrs = appendWords(e.Attr.append(attrs), ids.Offset, ids.Size)
	}
	h.Attrs = add(attrs)
	return b
}

func readSection(f *io.SectionReader, s section) ([]byte, error) {
	switch size := uint64(f.Size()); {
	case s.Offset > size || s.Size > size-s.Offset:
		return nil, errors.New("it lies beyond the end of the file")
	case s.Size > maxSectionSize:
		return nil, fmt.Errorf("its size of %d bytes is over the limit", s.Size)
	}
	b := make([]byte, s.Size)
	if n, err := f.ReadAt(b, int64(s.Offset)); n < len(b) {
		return nil, err
	}
	return b, nil
}

// readHeader reads everything in a file except its records, and returns where the records are.
func (c *catalog) readHeader(f *io.SectionReader) (start, end int64, err error) {
	size := uint64(f.Size())
	b, err := readSection(f, section{0, min(size, fileHeaderSize)})
	if err != nil {
		return 0, 0, err
	}
	var h fileHeader
	if _, err := binary.Decode(b, le, &h); err != nil {
		return 0, 0, errCutHeader(len(b))
	}
	if h.Size == oldHeaderSize {
		h.Features = [4]uint64{}
	}
	switch {
	case h.Size < oldHeaderSize || h.Data.Offset < h.Size:
		return 0, 0, fmt.Errorf("its header is damaged: it has size %d and puts the data at offset %d", h.Size, h.Data.Offset)
	case h.Data.Offset > size:
		return 0, 0, fmt.Errorf("it is cut short at offset %d, before its data", size)
	case h.hasFeature(featDirectory):
		return 0, 0, errDirectory
	}

	attrErr := c.readAttrs(f, &h)
	dataEnd := h.Data.Offset + h.Data.Size
	switch {
	case h.Data.Size == 0:
		dataEnd = size
		c.warnUnfinished(f.Size())
	case h.Data.Size > size-h.Data.Offset:
		dataEnd = size
		c.warnf("the file is cut short at offset %d: it has %d of %d bytes of records", size, size-h.Data.Offset, h.Data.Size)
	default:
		if attrErr != nil {
			c.warnf("cannot read the list of events at offset %d: %v", h.Attrs.Offset, attrErr)
		}
		c.readFeatures(f, &h)
	}
	return int64(h.Data.Offset), int64(dataEnd), c.err
}

func (c *catalog) readAttrs(f *io.SectionReader, h *fileHeader) error {
	b, err := readSection(f, h.Attrs)
	if err != nil {
		return err
	}
	if h.AttrSize < minAttrSize+sectionSize || h.Attrs.Size%h.AttrSize != 0 {
		return fmt.Errorf("%d bytes do not hold entries of %d", h.Attrs.Size, h.AttrSize)
	}
	for ; len(b) > 0 && c.err == nil; b = b[h.AttrSize:] {
		attr, where := b[:h.AttrSize-sectionSize], asWords(b[h.AttrSize-sectionSize:h.AttrSize])
		ids, idErr := readSection(f, section{where[0], where[1]})
		err = cmp.Or(err, idErr)
		e := c.addEvent(decodeAttr(attr))
		c.numbered[uint32(e.Index)] = e
		c.addIDs(e, ids)
	}
	return err
}

func (c *catalog) readFeatures(f *io.SectionReader, h *fileHeader) {
	at := h.Data.Offset + h.Data.Size
	for id := range uint64(64 * len(h.Features)) {
		if !h.hasFeature(id) {
			continue
		}
		entry, err := readSection(f, section{at, sectionSize})
		var data []byte
		if err == nil {
			s := section{le.Uint64(entry), le.Uint64(entry[8:])}
			if !usedFeature(id) { // only check that its end is in the file
				s = section{s.Offset + s.Size, 0}
			}
			data, err = readSection(f, s)
		}
		if err != nil {
			c.warnf("cannot read feature %d, listed at offset %d, or those after it: %v", id, at, err)
			return
		}
		c.addFeature(feature{id, data}, int64(at))
		at += sectionSize
	}
}
