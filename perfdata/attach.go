package perfdata

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/gouprobe/gouprobe/internal/schema/attachment"
)

// featAuxtrace is perf's index of hardware trace records, the one feature that holds offsets in the file.
const featAuxtrace = 18

func init() {
	attachment.Copy = attach
	attachment.Of = func(reader any) [][]byte { return reader.(*Reader).catalog.attachments }
}

// attach implements [attachment.Copy].
func attach(out io.Writer, recording *io.SectionReader, attachments [][]byte) error {
	head, err := readSection(recording, section{0, uint64(min(recording.Size(), fileHeaderSize))})
	if err = cmp.Or(err, checkMagic(head)); err != nil {
		return err
	}
	var h fileHeader // stays zero for a pipe
	start := int64(pipeHeaderSize)
	if le.Uint64(head[len(fileMagic):]) != pipeHeaderSize {
		if start, _, err = newCatalog(func(string) {}).readHeader(recording); err != nil {
			return err
		}
		_, _ = binary.Decode(head, le, &h) // readHeader has done the same
	}
	var added []byte
	for _, a := range attachments {
		if len(a) > maxNoteSize {
			return fmt.Errorf("an attachment of %d bytes is over the limit of %d MiB", len(a), maxNoteSize>>20)
		}
		added = append(added, noteRecords(noteAttachment, a)...)
	}
	rest := skipAttachments(recording, start)
	c := shiftingCopy{out: out, in: recording, by: uint64(int64(len(added)) - (rest - start)), words: h.wordsToShift(recording, uint64(rest))}
	if err := c.copy(0, start); err != nil {
		return err
	}
	if _, err := out.Write(added); err != nil {
		return err
	}
	return c.copy(rest, recording.Size())
}

// skipAttachments returns the offset of the first record from at onwards that is no part of an attachment.
func skipAttachments(f *io.SectionReader, at int64) int64 {
	b := make([]byte, noteHeaderSize)
	for {
		if n, _ := f.ReadAt(b, at); n < len(b) || recordType(b) != RecordNote || !hasNoteMagic(b) || kindOfNote(b) != noteAttachment ||
			recordSize(b) < len(b) || int64(recordSize(b)) > f.Size()-at {
			return at
		}
		at += int64(recordSize(b))
	}
}

// wordsToShift returns, by their own offsets, the words that change when all from an offset in the data onwards
// moves: the size of the data, and the offsets of what follows it.
func (h *fileHeader) wordsToShift(f *io.SectionReader, moved uint64) map[int64]uint64 {
	const attrsAt, dataSizeAt, eventTypesAt = 24, 48, 56
	words := map[int64]uint64{}
	word := func(at uint64) (uint64, bool) {
		b, err := readSection(f, section{at, 8})
		if err != nil {
			return 0, false
		}
		return le.Uint64(b), true
	}
	// offsets takes a list of n offsets, as far as the file has it.
	offsets := func(at, n, stride uint64) {
		for ; n > 0; n, at = n-1, at+stride {
			offset, ok := word(at)
			if !ok {
				return
			}
			if offset >= moved {
				words[int64(at)] = offset
			}
		}
	}
	if h.Size == 0 {
		return words
	}
	offsets(attrsAt, 2, eventTypesAt-attrsAt)
	if h.AttrSize >= minAttrSize+sectionSize && h.Attrs.Size <= maxSectionSize {
		offsets(h.Attrs.Offset+h.AttrSize-sectionSize, h.Attrs.Size/h.AttrSize, h.AttrSize)
	}
	if h.Data.Size == 0 { // that marks it as unfinished
		return words
	}
	words[dataSizeAt] = h.Data.Size
	at := h.Data.Offset + h.Data.Size
	for id := uint64(0); id < uint64(64*len(h.Features)) && h.Size != oldHeaderSize; id++ {
		if !h.hasFeature(id) {
			continue
		}
		if offsets(at, 1, 0); id == featAuxtrace {
			index, _ := word(at)
			size, _ := word(at + 8)
			offsets(index+8, min(size, maxSectionSize)/sectionSize, sectionSize) // after their count
		}
		at += sectionSize
	}
	return words
}

// shiftingCopy copies parts of a file, and adds to some of its words.
type shiftingCopy struct {
	out   io.Writer
	in    io.ReaderAt
	words map[int64]uint64
	by    uint64
}

func (c *shiftingCopy) copy(from, to int64) error {
	buffer, places := make([]byte, writeBufferSize), slices.Sorted(maps.Keys(c.words))
	for from < to {
		b := buffer[:min(to-from, int64(len(buffer)))]
		if n, err := c.in.ReadAt(b, from); n < len(b) {
			return fmt.Errorf("at offset %d: %w", from+int64(n), err)
		}
		// A word may lie across two buffers.
		first, _ := slices.BinarySearch(places, from-7)
		for _, at := range places[first:] {
			if at-from >= int64(len(b)) {
				break
			}
			copy(b[max(at-from, 0):], appendWords(nil, c.words[at]+c.by)[max(from-at, 0):])
		}
		if _, err := c.out.Write(b); err != nil {
			return err
		}
		from += int64(len(b))
	}
	return nil
}
