package packed

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// key is all that the hits of a template have in common.
type key struct {
	kind     uint64 // the site, with isEntry, hasStack and hasChain from bit 32, and the size of the data from bit 40
	ip, word uint64
	spChange uint64 // since the previous hit
	frame    uint64 // bp less sp, or 0
}

type encoderTemplate struct {
	key
	data uint32 // where in Encoder.data that of its latest hit is
	next uint16 // the template that followed it last
}

// indexBits makes the index at most half full.
const indexBits = 13

// Encoder builds one block at a time. Call Reset first.
type Encoder struct {
	size, limit   int
	hits, entries int
	first, time   uint64
	sp            uint64
	last          uint16 // the template of the previous hit
	predicted     uint16 // its next

	templates []encoderTemplate // by their numbers; the first matches no hit
	data      []byte
	bx        uint64
	chain     []uint64
	image     *image // nil until there is a slice
	imageUsed bool

	index [1 << indexBits]uint16 // the templates by their hash, with linear probing
	block [1 << 16]byte
}

// Reset starts a block of about limit bytes. A hit that is earlier than notBefore gets that time.
func (e *Encoder) Reset(limit int, notBefore uint64) {
	e.size, e.limit = HeaderSize, min(limit, MaxBlock)
	e.hits, e.entries, e.time, e.sp, e.last, e.predicted, e.bx = 0, 0, notBefore, 0, 0, 0, 0
	e.templates = append(e.templates[:0], encoderTemplate{key: key{kind: 1 << 63}})
	e.data, e.chain = e.data[:0], e.chain[:0]
	clear(e.index[:])
	if e.imageUsed {
		*e.image, e.imageUsed = image{}, false
	}
}

// Finish returns the block, which is valid until Reset.
func (e *Encoder) Finish() ([]byte, Header) {
	h := Header{Size: e.size, Hits: e.hits, Entries: e.entries, First: e.first, Last: e.time}
	if h.Hits == 0 {
		h.First = h.Last
	}
	seal(e.block[:e.size], h)
	return e.block[:e.size], h
}

// Add appends a hit, or reports that the block is full. An empty block takes any hit.
func (e *Encoder) Add(h *Hit) bool {
	elapsed, size := h.Time-e.time, e.size
	if h.Waited|uint64(len(h.Stack)|len(h.Chain))|elapsed/mediumTimes != 0 || size+2*len(h.Data)+4 > e.limit {
		return e.addAny(h)
	}
	entry, frame := entryAndFrame(h)
	kind, spChange := uint64(h.Site)|entry<<32|uint64(len(h.Data))<<40, h.SP-e.sp
	t, number := &e.templates[e.predicted], e.predicted
	var code uint64
	if (t.kind^kind)|(t.ip^h.IP)|(t.word^h.Word)|(t.spChange^spChange)|(t.frame^frame) == 0 {
		if code, e.size = elapsed<<1, size+1; elapsed >= shortTimes {
			code, e.size = elapsed<<2|mediumCode, size+2
		}
	} else {
		if number = *e.find(kind, h.IP, h.Word, spChange, frame); number == newTemplate || elapsed >= longTimes {
			return e.addAny(h)
		}
		e.templates[e.last].next, t = number, &e.templates[number]
		code, e.size = elapsed<<14|uint64(number)<<2|longCode, size+3
	}
	le.PutUint32(e.block[size:size+4], uint32(code))
	e.time, e.sp, e.last, e.predicted = h.Time, h.SP, number, t.next
	e.hits, e.entries = e.hits+1, e.entries+int(entry)
	if len(h.Data) > 0 {
		e.putWords(h.Data, e.data[t.data:])
	}
	return true
}

// entryAndFrame returns a hit's isEntry flag and its key.frame.
func entryAndFrame(h *Hit) (entry, frame uint64) {
	if h.Entry {
		entry = isEntry
	}
	if frame = h.BP - h.SP; frame >= maxFrame {
		frame = 0
	}
	return entry, frame & -entry
}

// find returns the place in the index that has a key's template, or that is free for it.
func (e *Encoder) find(kind, ip, word, spChange, frame uint64) *uint16 {
	hash := (kind + ip<<13 + word<<24 + spChange<<7 + frame<<37) * 0x9e3779b97f4a7c15
	for i := hash >> (64 - indexBits); ; i++ {
		place := &e.index[i%(1<<indexBits)]
		t := &e.templates[*place]
		if *place == newTemplate || (t.kind^kind)|(t.ip^ip)|(t.word^word)|(t.spChange^spChange)|(t.frame^frame) == 0 {
			return place
		}
	}
}

// addAny is Add for all but the most usual hits.
func (e *Encoder) addAny(h *Hit) bool {
	data, stack := h.Data[:min(len(h.Data), MaxData)&^7], h.Stack[:min(len(h.Stack), MaxStack)&^7]
	chain := h.Chain[:min(len(h.Chain), MaxChain)]
	flags, frame := entryAndFrame(h)
	if len(stack) > 0 {
		flags, chain = flags|hasStack, nil
	} else if len(chain) > 0 {
		flags |= hasChain
	}
	const mostForTheRest = 128
	most := (len(data)+len(stack))/8*9 + len(chain)*binary.MaxVarintLen64 + mostForTheRest
	if e.hits > 0 && (e.size >= e.limit || e.size+most > MaxBlock || len(e.templates) > maxTemplates) {
		return false
	}
	time := max(h.Time, e.time)
	if e.hits == 0 {
		e.first, e.time = time, time
	}
	if h.Waited != 0 {
		var scratch [binary.MaxVarintLen64]byte
		value := binary.AppendUvarint(scratch[:0], h.Waited)
		e.putLong(extra, tagWaited)
		e.putUint(uint64(len(value)))
		e.size += copy(e.block[e.size:], value)
	}
	t := e.putCode(key{uint64(h.Site) | flags<<32 | uint64(len(data))<<40, h.IP, h.Word, h.SP - e.sp, frame}, time-e.time)
	e.time, e.sp, e.hits, e.entries = time, h.SP, e.hits+1, e.entries+int(flags&isEntry)
	e.putWords(data, e.data[t.data:])
	if len(stack) > 0 {
		e.putStack(h, stack)
	} else if len(chain) > 0 {
		e.putChain(h.IP, chain)
	}
	return true
}

// putCode writes the code of a hit and, if its template is new, the definition.
func (e *Encoder) putCode(k key, elapsed uint64) *encoderTemplate {
	place := e.find(k.kind, k.ip, k.word, k.spChange, k.frame)
	switch predicted := *place == e.predicted && *place != newTemplate; {
	case predicted && elapsed < shortTimes:
		e.putFixed(elapsed<<1, 1)
	case predicted && elapsed < mediumTimes:
		e.putFixed(elapsed<<2|mediumCode, 2)
	case elapsed < longTimes:
		e.putLong(*place, elapsed)
	default:
		e.putLong(*place, longTimes|elapsed%longTimes)
		e.putUint(elapsed / longTimes)
	}
	if *place == newTemplate {
		*place = uint16(len(e.templates))
		e.define(k)
	}
	t := &e.templates[*place]
	e.templates[e.last].next = *place
	e.last, e.predicted = *place, t.next
	return t
}

func (e *Encoder) define(k key) {
	previous, dataSize := e.templates[e.last].key, int(k.kind>>40)
	flagsAt, flags := e.size, byte(k.kind>>32)
	e.size++
	e.putInt(uint64(int32(k.kind - previous.kind)))
	e.putInt(k.ip - previous.ip)
	e.putInt(k.spChange)
	if k.word != 0 {
		flags |= hasWord
		e.putInt(k.word - k.ip)
	}
	if k.frame != 0 {
		flags |= hasBP
		e.putUint(k.frame)
	}
	if dataSize != 0 {
		flags |= hasData
		e.putUint(uint64(dataSize / 8))
	}
	e.block[flagsAt] = flags
	e.templates = append(e.templates, encoderTemplate{key: k, data: uint32(len(e.data))})
	e.data = append(e.data, make([]byte, dataSize)...)
}

// putWords writes how words differ from old, and then overwrites old with them. Each two words take a
// byte for their lengths, and the low bytes of their exclusive ors.
func (e *Encoder) putWords(words, old []byte) {
	size := e.size
	for old = old[:len(words)]; len(words) >= 16 && len(old) >= 16; words, old = words[16:], old[16:] {
		a, b := le.Uint64(words), le.Uint64(words[8:])
		x, y := a^le.Uint64(old), b^le.Uint64(old[8:])
		le.PutUint64(old, a)
		le.PutUint64(old[8:], b)
		m, n := uint(bits.Len64(x)+7)/8&15, uint(bits.Len64(y)+7)/8&15
		out := (*[32]byte)(e.block[size:])
		out[0] = byte(m | n<<4)
		le.PutUint64(out[1:], x)
		le.PutUint64(out[1+m:], y)
		size += int(1 + m + n)
	}
	if len(words) >= 8 && len(old) >= 8 {
		x := le.Uint64(words) ^ le.Uint64(old)
		le.PutUint64(old, le.Uint64(words))
		out, m := (*[16]byte)(e.block[size:]), (bits.Len64(x)+7)/8
		out[0] = byte(m)
		le.PutUint64(out[1:], x)
		size += 1 + m
	}
	e.size = size
}

// putStack writes a slice as runs of words that are as in the image, and of words that are not.
func (e *Encoder) putStack(h *Hit, stack []byte) {
	if e.imageUsed = true; e.image == nil {
		e.image = new(image)
	}
	e.putInt(h.BX - e.bx)
	e.putUint(uint64(len(stack) / 8))
	e.bx = h.BX
	for address := h.SP; len(stack) > 0; {
		old := e.image.part(address, len(stack))
		same := equalPrefix(stack, old)
		end := same
		for end < len(old) && le.Uint64(stack[end:]) != le.Uint64(old[end:]) {
			end += 8
		}
		e.putUint(uint64(same / 8))
		e.putUint(uint64(end-same) / 8)
		e.putWords(stack[same:end], old[same:])
		address, stack = address+uint64(end), stack[end:]
	}
}

// equalPrefix returns the size of the whole words that a and b start with alike. b is not the longer one.
func equalPrefix(a, b []byte) (n int) {
	if bytes.Equal(a[:len(b)], b) {
		return len(b)
	}
	const stride = 128
	for n+stride <= len(b) && bytes.Equal(a[n:n+stride], b[n:n+stride]) {
		n += stride
	}
	for le.Uint64(a[n:]) == le.Uint64(b[n:]) {
		n += 8
	}
	return n
}

// putChain writes the inner addresses of a chain, up to where it goes on like the previous one.
func (e *Encoder) putChain(ip uint64, chain []uint64) {
	shared := 0
	for shared < min(len(chain), len(e.chain)) && chain[len(chain)-1-shared] == e.chain[len(e.chain)-1-shared] {
		shared++
	}
	e.putUint(uint64(len(chain) - shared))
	e.putUint(uint64(shared))
	for _, address := range chain[:len(chain)-shared] {
		e.putInt(address - ip)
		ip = address
	}
	e.chain = append(e.chain[:0], chain...)
}

func (e *Encoder) putFixed(code uint64, size int) {
	le.PutUint32(e.block[e.size:], uint32(code))
	e.size += size
}

func (e *Encoder) putLong(number uint16, time uint64) {
	e.putFixed(time<<14|uint64(number)<<2|longCode, 3)
}

func (e *Encoder) putUint(n uint64) { e.size += binary.PutUvarint(e.block[e.size:], n) }

// putInt writes a difference, which may have wrapped below zero.
func (e *Encoder) putInt(n uint64) { e.size += binary.PutVarint(e.block[e.size:], int64(n)) }
