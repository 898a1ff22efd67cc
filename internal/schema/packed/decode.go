package packed

import (
	"encoding/binary"
	"slices"
)

type decoderTemplate struct {
	ip, word        uint64
	spChange, frame uint64
	site            uint32
	data, dataEnd   uint32 // where in Decoder.data that of its latest hit is
	next            uint16 // the template that followed it last
	flags           uint8
}

// fill sets what a hit has from its template. h.SP must be that of the hit before.
func (t *decoderTemplate) fill(h *Hit) {
	h.Site, h.Entry, h.IP, h.Word, h.SP = t.site, t.flags&isEntry != 0, t.ip, t.word, h.SP+t.spChange
	if h.BP = h.SP + t.frame; t.flags&hasBP == 0 {
		h.BP = 0
	}
}

// Decoder reads the hits of one block at a time.
type Decoder struct {
	// Hit is the result of Next. It and its slices are valid until the next call, and must not be changed.
	Hit Hit

	header  Header
	block   []byte // a copy, with padding
	at, end int
	left    int    // hits
	last    uint16 // the template of the previous hit
	err     error

	templates []decoderTemplate // by their numbers; the first is blank
	data      []byte
	bx        uint64
	chain     []uint64
	image     *image // nil until there is a slice
	imageUsed bool
	joined    []byte // a slice that wraps around the image's end
}

// padding lets a code, or a pair of words, be read before its end is checked.
const padding = 32

// MaxMemory bounds the bytes that a Decoder needs for a block of a size.
func MaxMemory(size int) int { return 20*size + 2*MaxStack + 8*MaxChain }

// Reset starts on the block that b starts with. It keeps no reference to b.
func (d *Decoder) Reset(b []byte) (Header, error) {
	h, err := ReadHeader(b)
	if d.left, d.at, d.end, d.err = 0, 0, 0, err; err != nil {
		return h, err
	}
	d.block = append(append(d.block[:0], b[:h.Size]...), make([]byte, padding)...)
	d.header = h
	d.rewind()
	return h, nil
}

// rewind goes back to the start of a block whose header is sound.
func (d *Decoder) rewind() {
	d.at, d.end, d.left, d.err = int(d.block[atHeaderSize]), d.header.Size, d.header.Hits, nil
	d.Hit, d.last, d.bx = Hit{Time: d.header.First}, 0, 0
	d.templates, d.data, d.chain = append(d.templates[:0], decoderTemplate{}), d.data[:0], d.chain[:0]
	if d.imageUsed {
		*d.image, d.imageUsed = image{}, false
	}
}

// Err returns why Next has stopped before the block's end, or nil.
func (d *Decoder) Err() error { return d.err }

// Next decodes the next hit, and reports whether there is one.
func (d *Decoder) Next() bool {
	if d.left == 0 {
		return false
	}
	h := &d.Hit
	h.Waited = 0
	number, elapsed := d.code()
	if number == newTemplate {
		return d.fail(ErrDamaged)
	}
	d.templates[d.last].next, d.last = number, number
	t := &d.templates[number]
	t.fill(h)
	if t.flags&(hasData|hasStack|hasChain) != 0 || len(h.Data)|len(h.Stack)|len(h.Chain) != 0 || h.BX != 0 {
		d.readParts(t)
	}
	if d.at > d.end || elapsed > d.header.Last-h.Time || d.err != nil {
		return d.fail(ErrDamaged)
	}
	h.Time += elapsed
	d.left--
	return true
}

// fail ends the block. The first error is the one that counts.
func (d *Decoder) fail(err error) bool {
	if d.left, d.at = 0, d.end; d.err == nil {
		d.err = err
	}
	return false
}

// code reads up to the end of a hit's code and definition. The number is newTemplate if there is no such template.
func (d *Decoder) code() (number uint16, elapsed uint64) {
	for d.at < d.end && d.err == nil {
		code := uint64(le.Uint32(d.block[d.at:]))
		if code&longCode != longCode {
			medium := code & mediumCode
			d.at += int(1 + medium)
			return d.templates[d.last].next, code & (0xff | -medium&0xff00) >> (1 + medium)
		}
		d.at += 3
		number, elapsed = uint16(code>>2&extra), code>>14&(2*longTimes-1)
		if number == extra {
			d.readExtra(elapsed)
			continue
		}
		if elapsed >= longTimes {
			elapsed = elapsed%longTimes + d.uint()*longTimes
		}
		if number == newTemplate {
			return d.define(), elapsed
		}
		if int(number) < len(d.templates) {
			return number, elapsed
		}
		break
	}
	return newTemplate, 0
}

func (d *Decoder) readExtra(tag uint64) {
	size := d.count(d.end)
	end := d.at + size
	if tag == tagWaited {
		d.Hit.Waited = d.uint()
	} else if tag%2 != 0 {
		d.fail(ErrTooNew)
	}
	if d.at > end || end > d.end {
		d.fail(ErrDamaged)
		return
	}
	d.at = end
}

// define reads a definition, and returns the number of its template.
func (d *Decoder) define() uint16 {
	if d.at >= d.end || len(d.templates) > maxTemplates {
		return newTemplate
	}
	previous := &d.templates[d.last]
	t := decoderTemplate{flags: d.block[d.at], data: uint32(len(d.data))}
	if d.at++; t.flags&^knownFlags != 0 {
		d.fail(ErrTooNew)
		return newTemplate
	}
	t.site, t.ip, t.spChange = previous.site+uint32(d.int()), previous.ip+d.int(), d.int()
	if t.flags&hasWord != 0 {
		t.word = t.ip + d.int()
	}
	if t.flags&hasBP != 0 {
		t.frame = d.uint()
	}
	if t.flags&hasData != 0 {
		d.data = append(d.data, make([]byte, 8*d.count(MaxData/8))...)
	}
	t.dataEnd = uint32(len(d.data))
	d.templates = append(d.templates, t)
	return uint16(len(d.templates) - 1)
}

// readParts reads the parts of a hit that vary in size.
func (d *Decoder) readParts(t *decoderTemplate) {
	h := &d.Hit
	h.Data, h.Stack, h.BX, h.Chain = d.data[t.data:t.dataEnd], nil, 0, nil
	d.readWords(h.Data)
	if t.flags&hasStack != 0 {
		d.readStack()
	}
	if t.flags&hasChain != 0 {
		d.readChain()
	}
}

// lowBytes has the mask for each length of a word.
var lowBytes = [16]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

// readWords is the reverse of Encoder.putWords.
func (d *Decoder) readWords(words []byte) {
	at := d.at
	for i := 0; i < len(words)-7; i += 16 {
		if at >= d.end {
			d.fail(ErrDamaged)
			return
		}
		in := (*[padding]byte)(d.block[at : at+padding])
		m, n := int(in[0]&15), int(in[0]>>4)
		if m > 8 || n > 8 {
			d.fail(ErrDamaged)
			return
		}
		first := words[i : i+8]
		le.PutUint64(first, le.Uint64(first)^le.Uint64(in[1:9])&lowBytes[m])
		if i < len(words)-15 {
			second := words[i+8 : i+16]
			le.PutUint64(second, le.Uint64(second)^le.Uint64(in[1+m:9+m])&lowBytes[n])
		}
		at += 1 + m + n
	}
	d.at = at
}

func (d *Decoder) readStack() {
	if d.imageUsed = true; d.image == nil {
		d.image = new(image)
	}
	h := &d.Hit
	d.bx += d.int()
	size := 8 * d.count(imageWords)
	for done := 0; done < size && d.err == nil; {
		old := d.image.part(h.SP+uint64(done), size-done)
		same := 8 * d.count(len(old)/8)
		end := same + 8*d.count((len(old)-same)/8)
		d.readWords(old[same:end])
		done += end
	}
	if h.Stack, h.BX = d.image.part(h.SP, size), d.bx; len(h.Stack) < size {
		d.joined = append(append(d.joined[:0], h.Stack...), d.image[:size-len(h.Stack)]...)
		h.Stack = d.joined
	}
}

func (d *Decoder) readChain() {
	inner := d.count(MaxChain)
	shared, had := d.count(min(len(d.chain), MaxChain-inner)), len(d.chain)
	d.chain = slices.Grow(d.chain, max(inner+shared-had, 0))
	copy(d.chain[inner:inner+shared], d.chain[had-shared:had])
	d.chain = d.chain[:inner+shared]
	address := d.Hit.IP
	for i := range inner {
		address += d.int()
		d.chain[i] = address
	}
	d.Hit.Chain = d.chain
}

// uint reads a varint. After damage, it returns 0.
func (d *Decoder) uint() uint64 {
	n, size := binary.Uvarint(d.block[min(d.at, d.end):d.end])
	if size <= 0 {
		d.fail(ErrDamaged)
		return 0
	}
	d.at += size
	return n
}

func (d *Decoder) int() uint64 {
	n := d.uint()
	return n>>1 ^ -(n & 1)
}

// count reads a varint that must not exceed most.
func (d *Decoder) count(most int) int {
	n := d.uint()
	if n > uint64(most) {
		d.fail(ErrDamaged)
		return 0
	}
	return int(n)
}
