package excerpt

import (
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"
)

const (
	// magic tells an entry from what another program may have attached to a recording.
	magic   = "excerpt\x00"
	version = 1

	// All excerpts of an archive together stay within these.
	maxSize  = 256 << 20 // before compression
	maxItems = 8 << 20
)

// Entry is one binary in an archive.
type Entry struct {
	Path string // as the recording's mappings have it
	// These are what the recording says of the file. Those that it does not give are zero.
	BuildID       string
	Size, ModTime int64
	// Missing says why the archive has no excerpt of it, or is empty.
	Missing string

	frame []byte // the compressed excerpt
}

var (
	// ErrForeign is the error for an attachment that is no entry at all.
	ErrForeign = errors.New("not an entry of an archive")

	errDamaged = errors.New("it is damaged")
	errTooBig  = fmt.Errorf("an archive holds at most %d MiB or %d million items of symbols, rules and lines", maxSize>>20, maxItems>>20)
)

func (c *codec) entry(e *Entry) {
	c.text(&e.Path)
	c.text(&e.BuildID)
	signed(c, &e.Size)
	signed(c, &e.ModTime)
	c.text(&e.Missing)
	c.bytes(&e.frame)
}

// Parse reads an attachment, as far as is needed to tell which binary it is for. The Entry refers to data.
func Parse(data []byte) (*Entry, error) {
	if len(data) <= len(magic) || string(data[:len(magic)]) != magic {
		return nil, ErrForeign
	}
	if v := data[len(magic)]; v > version {
		return nil, fmt.Errorf("its format is version %d, and this program reads up to %d; upgrade gouprobe", v, version)
	}
	c, e := &codec{reading: true, data: data[len(magic)+1:]}, &Entry{}
	if c.entry(e); c.failed {
		return nil, errDamaged
	}
	return e, nil
}

// Budget keeps the excerpts of one archive within the limits. The zero value is ready for use.
type Budget struct{ size, items int }

// run has a codec do its work on an excerpt, and counts the items.
func (b *Budget) run(c *codec, x *Excerpt) {
	c.items = new(maxItems - b.items)
	c.excerpt(x)
	b.items = maxItems - *c.items
}

// Encode returns the attachment for an entry and its excerpt, which is nil if the binary is missing.
func (b *Budget) Encode(e Entry, x *Excerpt) ([]byte, error) {
	if e.frame = nil; x != nil {
		body := &codec{numbers: map[string]uint64{}}
		b.run(body, x)
		if b.size += len(body.data); body.failed || b.size > maxSize {
			return nil, errTooBig
		}
		// Only options can make it fail.
		packer, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
		e.frame = packer.EncodeAll(body.data, nil)
	}
	c := &codec{data: append([]byte(magic), version), numbers: map[string]uint64{}}
	c.entry(&e)
	return c.data, nil
}

// Decode returns the excerpt of an entry that is not Missing.
func (b *Budget) Decode(e *Entry) (*Excerpt, error) {
	unpacker, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(max(maxSize-b.size, 1))))
	defer unpacker.Close()
	body, err := unpacker.DecodeAll(e.frame, nil)
	switch b.size += len(body); {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded):
		b.size = maxSize // or each of many such entries would take as long
		return nil, errTooBig
	case err != nil:
		return nil, errDamaged
	}
	return b.decodeBody(body)
}

func (b *Budget) decodeBody(body []byte) (*Excerpt, error) {
	c, x := &codec{reading: true, data: body}, &Excerpt{}
	if b.run(c, x); c.failed {
		return nil, errDamaged
	}
	return x, nil
}
