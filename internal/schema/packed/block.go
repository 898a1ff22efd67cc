package packed

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

var le = binary.LittleEndian

// Version is the layout of the blocks that this program writes.
const Version = 1

// MaxBlock is the size of the largest block. It leaves room for the sample around it, whose size has 16 bits.
const MaxBlock = 65000

// The offsets of the header's fields.
const (
	atChecksum   = 0 // u32: CRC-32C of the rest of the block
	atSize       = 4 // u16
	AtVersion    = 6 // u8
	atHeaderSize = 7 // u8
	AtHits       = 8 // u32
	AtEntries    = 12
	atFirst      = 16 // u64
	AtLast       = 24
	HeaderSize   = 32
)

// A hit starts with a code of one to three bytes. Its lowest bits tell which.
const (
	shortTimes  = 1 << 7  // time<<1: the predicted template
	mediumTimes = 1 << 14 // time<<2 | mediumCode: the same
	longTimes   = 1 << 9  // time<<14 | number<<2 | longCode: the template with that number
	mediumCode  = 1
	longCode    = 3
	maxCode     = 3 // bytes

	// Two numbers in a long code stand for no template.
	newTemplate  = 0         // a definition follows
	extra        = 1<<12 - 1 // no hit yet, but something more about the next one. The time is its tag
	maxTemplates = extra - 1
)

// tagWaited marks Hit.Waited. A reader may skip an unknown tag if it is even.
const tagWaited = 1

// The flags of a template say what its hits have.
const (
	isEntry = 1 << iota
	hasWord
	hasBP
	hasData
	hasStack
	hasChain
	knownFlags = 1<<iota - 1
)

// maxFrame is the farthest above rsp that rbp is taken for a frame pointer. Code without frame
// pointers keeps anything in rbp, and each value would need a template of its own.
const maxFrame = 16 << 20

// The errors for a block that cannot be read.
var (
	ErrDamaged = errors.New("a block of packed hits is damaged")
	ErrTooNew  = errors.New("a block of packed hits has a later format than this program reads")
)

// Header is what is known of a block without decoding it.
type Header struct {
	Size          int
	Hits, Entries int
	First, Last   uint64 // the times of its first hit and its last
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal fills in the header of a block.
func seal(block []byte, h Header) {
	le.PutUint16(block[atSize:], uint16(len(block)))
	block[AtVersion], block[atHeaderSize] = Version, HeaderSize
	le.PutUint32(block[AtHits:], uint32(h.Hits))
	le.PutUint32(block[AtEntries:], uint32(h.Entries))
	le.PutUint64(block[atFirst:], h.First)
	le.PutUint64(block[AtLast:], h.Last)
	le.PutUint32(block[atChecksum:], crc32.Checksum(block[atSize:], castagnoli))
}

// Empty returns a block without hits. It only tells a reader that a time has come.
func Empty(time uint64) ([]byte, Header) {
	block, h := make([]byte, HeaderSize), Header{Size: HeaderSize, First: time, Last: time}
	seal(block, h)
	return block, h
}

// ReadHeader checks the block that b starts with, and returns its header.
func ReadHeader(b []byte) (Header, error) {
	if len(b) < HeaderSize {
		return Header{}, ErrDamaged
	}
	h := Header{
		Size: int(le.Uint16(b[atSize:])), Hits: int(le.Uint32(b[AtHits:])), Entries: int(le.Uint32(b[AtEntries:])),
		First: le.Uint64(b[atFirst:]), Last: le.Uint64(b[AtLast:]),
	}
	switch start := int(b[atHeaderSize]); {
	case h.Size < HeaderSize || h.Size > len(b) || le.Uint32(b[atChecksum:]) != crc32.Checksum(b[atSize:h.Size], castagnoli):
		return Header{}, ErrDamaged
	case b[AtVersion] > Version:
		return Header{}, ErrTooNew
	case start < HeaderSize || h.Hits > h.Size-start || h.Last < h.First:
		return Header{}, ErrDamaged
	}
	return h, nil
}

// imageWords is the size of the image that the slices in a block are compared with. A word of the
// stack has its place there by its address, so the outer frames recur at any depth.
const imageWords = MaxStack / 8

type image [8 * imageWords]byte

// part returns the image from the place of an address on: size bytes, or fewer where it wraps.
func (m *image) part(address uint64, size int) []byte {
	at := int(address / 8 % imageWords * 8)
	return m[at:min(at+size, len(m))]
}
