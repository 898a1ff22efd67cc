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
	frame    uint64 // bp less sp, or 0 for none and maxFrame for 0
}

type encoderTemplate struct {
	key
	counts uint64  // what each of its hits adds to Encoder.counts
	data   uint32  // where in Encoder.data that of its latest hit is
	next   uint16  // the template that followed it last
	_      [8]byte // one to a cache line
}

// indexBits makes the index at most half full.
const indexBits = 13

// Encoder builds one block at a time. Call Reset first.
//
// What [Encoder.AddRecords] uses is in arrays that any index of its type fits, which spares it the bounds checks.
type Encoder struct {
	size, limit int
	counts      uint64 // the hits, and from bit 32 the entries
	first, time uint64
	sp          uint64
	last        uint16 // the template of the previous hit
	predicted   uint16 // its next, which is one load nearer here
	defined     uint16 // the latest template

	data      []byte
	bx        uint64
	chain     []uint64
	image     *image // nil until there is a slice
	imageUsed bool

	templates [maxTemplates + 2]encoderTemplate // by their numbers; the first matches no hit
	index     [1 << indexBits]uint16            // the templates by their hash, with linear probing
	block     [1<<16 + padding]byte
}

// Reset starts a block of about limit bytes. A hit that is earlier than notBefore gets that time.
func (e *Encoder) Reset(limit int, notBefore uint64) {
	e.size, e.limit = HeaderSize, min(limit, MaxBlock)-maxCode
	e.counts, e.time, e.sp, e.last, e.predicted, e.defined, e.bx = 0, notBefore, 0, 0, 0, 0, 0
	e.templates[0] = encoderTemplate{key: key{kind: 1 << 63}}
	e.data, e.chain = e.data[:0], e.chain[:0]
	clear(e.index[:])
	if e.imageUsed {
		*e.image, e.imageUsed = image{}, false
	}
}

// Finish returns the block, which is valid until Reset.
func (e *Encoder) Finish() ([]byte, Header) {
	h := Header{Size: e.size, Hits: int(uint32(e.counts)), Entries: int(e.counts >> 32), First: e.first, Last: e.time}
	if h.Hits == 0 {
		h.First = h.Last
	}
	seal(e.block[:e.size], h)
	return e.block[:e.size], h
}

func (e *Encoder) template(number uint16) *encoderTemplate { return &e.templates[number&extra] }

// frameOf returns a hit's key.frame.
func frameOf(h *Hit) uint64 {
	if frame := h.BP - h.SP; frame < maxFrame && h.Entry {
		if frame == 0 && len(h.Stack) >= 8 {
			return maxFrame // as at a point in a function without variables on the stack
		}
		return frame
	}
	return 0
}

// find returns the place in the index that has a key's template, or that is free for it.
func (e *Encoder) find(kind, ip, word, spChange, frame uint64) *uint16 {
	hash := (kind + ip<<13 + word<<24 + spChange<<7 + frame<<37) * 0x9e3779b97f4a7c15
	for i := hash >> (64 - indexBits); ; i++ {
		place := &e.index[i%(1<<indexBits)]
		t := e.template(*place)
		if *place == newTemplate || (t.kind^kind)|(t.ip^ip)|(t.word^word)|(t.spChange^spChange)|(t.frame^frame) == 0 {
			return place
		}
	}
}

// Add appends a hit, or reports that the block is full. An empty block takes any hit.
func (e *Encoder) Add(h *Hit) bool {
	data, stack := h.Data[:min(len(h.Data), MaxData)&^7], h.Stack[:min(len(h.Stack), MaxStack)&^7]
	chain := h.Chain[:min(len(h.Chain), MaxChain)]
	var flags uint64
	if h.Entry {
		flags = isEntry
	}
	if len(stack) > 0 {
		flags, chain = flags|hasStack, nil
	} else if len(chain) > 0 {
		flags |= hasChain
	}
	const mostForTheRest = 128
	most := (len(data)+len(stack))/8*9 + len(chain)*binary.MaxVarintLen64 + mostForTheRest
	if e.counts > 0 && (e.size >= e.limit || e.size+most > MaxBlock || e.defined == maxTemplates) {
		return false
	}
	time := max(h.Time, e.time)
	if e.counts == 0 {
		e.first, e.time = time, time
	}
	if h.Waited != 0 {
		var scratch [binary.MaxVarintLen64]byte
		value := binary.AppendUvarint(scratch[:0], h.Waited)
		e.putLong(extra, tagWaited)
		e.putUint(uint64(len(value)))
		e.size += copy(e.block[e.size:], value)
	}
	t := e.putCode(key{uint64(h.Site) | flags<<32 | uint64(len(data))<<40, h.IP, h.Word, h.SP - e.sp, frameOf(h)}, time-e.time)
	e.time, e.sp, e.counts = time, h.SP, e.counts+t.counts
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
		*place = e.define(k)
	}
	t := e.template(*place)
	e.template(e.last).next = *place
	e.last, e.predicted = *place, t.next
	return t
}

// define writes a definition, and returns the number of its template.
func (e *Encoder) define(k key) uint16 {
	previous, dataSize := e.template(e.last).key, int(k.kind>>40)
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
		e.putUint(k.frame % maxFrame)
	}
	if dataSize != 0 {
		flags |= hasData
		e.putUint(uint64(dataSize / 8))
	}
	e.block[flagsAt] = flags
	e.defined++
	*e.template(e.defined) = encoderTemplate{key: k, counts: 1 | uint64(flags&isEntry)<<32, data: uint32(len(e.data))}
	e.data = append(e.data, make([]byte, dataSize)...)
	return e.defined
}

// putWords writes how words differ from old, and then overwrites old with them. Each two words take a
// byte for their lengths, and the low bytes of their exclusive ors.
func (e *Encoder) putWords(words, old []byte) {
	size, at := uint16(e.size), 0
	old = old[:len(words):len(words)]
	for words = words[:len(old):len(old)]; at < len(old)-15; at += 16 {
		now, before := (*[16]byte)(words[at:at+16]), (*[16]byte)(old[at:at+16])
		x, y := le.Uint64(now[:])^le.Uint64(before[:]), le.Uint64(now[8:])^le.Uint64(before[8:])
		if x|y == 0 {
			e.block[size] = 0
			size++
			continue
		}
		*before = *now
		m, n := lengthOf(x), lengthOf(y)
		e.block[size] = byte(m | n<<4)
		e.putAt(size+1, x)
		e.putAt(size+1+m, y)
		size += 1 + m + n
	}
	if e.size = int(size); at < len(old) {
		e.putLastWord(replace((*[8]byte)(old[at:at+8]), le.Uint64(words[at:at+8])))
	}
}

// replace overwrites a word, and returns the bits that have changed.
func replace(old *[8]byte, word uint64) uint64 {
	changed := word ^ le.Uint64(old[:])
	le.PutUint64(old[:], word)
	return changed
}

// putLastWord writes the exclusive or of a word that has no second.
func (e *Encoder) putLastWord(x uint64) {
	n := lengthOf(x)
	e.block[uint16(e.size)] = byte(n)
	e.putAt(uint16(e.size)+1, x)
	e.size += 1 + int(n)
}

// lengthOf returns how many of a word's low bytes hold all its ones.
func lengthOf(word uint64) uint16 {
	if word < 256 { // most are, and counting bits is slow on some CPUs
		return uint16(word+255) >> 8
	}
	return uint16(bits.Len64(word)+7) / 8
}

// putAt writes a whole word, of which the next write may replace a part.
func (e *Encoder) putAt(at uint16, word uint64) { le.PutUint64(e.block[int(at):int(at)+8], word) }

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
	e.putAt(uint16(e.size), code)
	e.size += size
}

func (e *Encoder) putLong(number uint16, time uint64) {
	e.putFixed(time<<14|uint64(number)<<2|longCode, 3)
}

func (e *Encoder) putUint(n uint64) { e.size += binary.PutUvarint(e.block[e.size:], n) }

// putInt writes a difference, which may have wrapped below zero.
func (e *Encoder) putInt(n uint64) { e.size += binary.PutVarint(e.block[e.size:], int64(n)) }
