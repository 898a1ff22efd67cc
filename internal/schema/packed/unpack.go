package packed

import "slices"

// Brief is a hit of an [Unpacked] block: its time since the block's first, and the number of its template.
type Brief uint64

// TimeShift is where a Brief has the time. The bits below could also count the hits of any block.
const TimeShift = 16

// Templates is more than the number of any template.
const Templates = extra + 1

// Template returns the number of the hit's template.
func (b Brief) Template() int { return int(b % Templates) }

// Since returns the ns since the block's first hit.
func (b Brief) Since() uint64 { return uint64(b >> TimeShift) }

// Unpacked is a block that is decoded all at once, which is several times faster than hit by hit
// and can be left to another goroutine.
type Unpacked struct {
	// Decoder reads the block if Unpack has failed. Its Reset starts on a block.
	Decoder
	Hits []Brief
	// Waits has the index of each hit that has waited, in order.
	Waits []int

	hasData bool
	dataAt  []uint32 // for each hit, where in allData its own is
	allData []byte
	rare    []rareParts
	stacks  []byte
	chains  []uint64
	links   [Templates]link
}

// rareParts are those of a hit that few have.
type rareParts struct {
	index      int
	waited, bx uint64
	stack      []byte
	chain      []uint64
}

// link is what the loop of Unpack needs of a template.
type link struct {
	spChange uint64
	next     uint16 // the template that followed it last
	pairs    uint16 // of words in its data, counting a last single one
	usual    bool   // it is defined, and has no slice or chain
}

// maxRare bounds the bytes of a block's slices and chains, which can unpack to thousands of times their size.
const maxRare = 256 << 10

// Unpack decodes the block, and with withData also what its hits have fetched. It reports false if the
// block is damaged or would take too much memory. The Decoder is then at its start.
func (u *Unpacked) Unpack(withData bool) bool {
	u.rewind()
	u.block = slices.Grow(u.block, len(anyBlock{})-len(u.block))
	u.Hits, u.dataAt, u.hasData = slices.Grow(u.Hits[:0], u.left)[:u.left], slices.Grow(u.dataAt[:0], u.left)[:u.left], withData
	u.Waits, u.rare, u.stacks, u.chains, u.allData = u.Waits[:0], u.rare[:0], u.stacks[:0], u.chains[:0], u.allData[:0]
	clear(u.links[:])
	ok := u.header.Last-u.header.First < 1<<(63-TimeShift)
	for i := 0; ok && i < len(u.Hits); i++ {
		from, at := i, u.at
		i = u.unpackUsual(i)
		if ok = u.at <= u.end && u.Hit.Time-u.header.First <= u.header.Last-u.header.First; ok && withData {
			u.unpackData(from, i, uint16(at))
		}
		ok = ok && (i == len(u.Hits) || u.unpackOne(i))
	}
	if !ok {
		u.rewind()
	}
	return ok
}

// anyBlock has room for a pair of words at any offset of 16 bits, which spares the bounds checks.
type anyBlock [1<<16 + padding]byte

// pairSizes has the bytes of a pair of words, by the first of them. Where that is damaged, it has more than a block.
var pairSizes = func() (sizes [256]int32) {
	for b := range sizes {
		if sizes[b] = int32(1 + b&15 + b>>4); b&15 > 8 || b>>4 > 8 {
			sizes[b] = 1 << 16
		}
	}
	return sizes
}()

// unpackUsual decodes hits from an index on, and returns that of the first which it leaves to unpackOne. That has
// a definition, a long pause or rare parts. After damage, u.at is past the end. The loop is kept to few variables,
// so that they all stay in registers.
func (u *Unpacked) unpackUsual(i int) int {
	block, hits := (*anyBlock)(u.block[:len(anyBlock{})]), u.Hits
	at, last, sp, time := u.at, &u.links[u.last], u.Hit.SP, (u.Hit.Time-u.header.First)<<TimeShift
	for ; uint(i) < uint(len(hits)); i++ {
		code, number := uint64(le.Uint32(block[uint16(at):])), uint64(last.next)%Templates
		if code&longCode == longCode {
			if number = code >> 2 & extra; code&(longTimes<<14) != 0 || !u.links[number].usual {
				break
			}
			at, time, last.next = at+3, time+code&((longTimes-1)<<14)<<(TimeShift-14), uint16(number)
		} else if !u.links[number].usual {
			break
		} else if code&mediumCode != 0 {
			at, time = at+2, time+code&((mediumTimes-1)<<2)<<(TimeShift-2)
		} else {
			at, time = at+1, time+code&((shortTimes-1)<<1)<<(TimeShift-1)
		}
		hits[i], last = Brief(time|number), &u.links[number]
		sp += last.spChange
		for pairs := last.pairs; pairs != 0; pairs-- {
			at += int(pairSizes[block[uint16(at)]])
		}
	}
	if u.at, u.Hit.SP, u.Hit.Time = at, sp, u.header.First+time>>TimeShift; i > 0 {
		u.last = uint16(hits[i-1].Template())
	}
	return i
}

// codeSizes has the bytes of a code by its two lowest bits.
var codeSizes = [4]uint16{1, mediumCode: 2, 1, longCode: maxCode}

// unpackData decodes the data of hits that unpackUsual has found to be sound. The first begins at an offset.
func (u *Unpacked) unpackData(from, to int, at uint16) {
	block, all := (*anyBlock)(u.block[:len(anyBlock{})]), u.allData
	for i, hit := range u.Hits[from:to] {
		t := &u.templates[hit.Template()]
		at += codeSizes[block[at]%4]
		u.dataAt[from+i] = uint32(len(all))
		for latest := u.data[t.data:t.dataEnd]; len(latest) >= 8; latest = latest[16:] {
			m, n := uint16(block[at]&15), uint16(block[at]>>4)
			first, second := le.Uint64(block[at+1:])&lowBytes[m], le.Uint64(block[at+1+m:])&lowBytes[n]
			at += 1 + m + n
			first ^= le.Uint64(latest)
			le.PutUint64(latest, first)
			if all = le.AppendUint64(all, first); len(latest) < 16 {
				break
			}
			second ^= le.Uint64(latest[8:])
			le.PutUint64(latest[8:], second)
			all = le.AppendUint64(all, second)
		}
	}
	u.allData = all
}

// unpackOne has the Decoder read a hit, and reports whether that is sound and there is room for it.
func (u *Unpacked) unpackOne(i int) bool {
	last := u.last
	u.templates[last].next, u.left = u.links[last].next, len(u.Hits)-i
	defined := len(u.templates)
	if !u.Next() {
		return false
	}
	h, t := &u.Hit, &u.templates[u.last]
	if len(u.templates) > defined {
		u.links[u.last] = link{spChange: t.spChange, pairs: uint16((t.dataEnd - t.data + 8) / 16), usual: t.flags&(hasStack|hasChain) == 0}
	}
	u.links[last].next, u.Hits[i] = u.last, Brief((h.Time-u.header.First)<<TimeShift|uint64(u.last))
	if u.hasData {
		u.dataAt[i], u.allData = uint32(len(u.allData)), append(u.allData, h.Data...)
	}
	if h.Waited != 0 {
		u.Waits = append(u.Waits, i)
	}
	if h.Waited != 0 || !u.links[u.last].usual {
		stacks, chains := len(u.stacks), len(u.chains)
		u.stacks, u.chains = append(u.stacks, h.Stack...), append(u.chains, h.Chain...)
		u.rare = append(u.rare, rareParts{i, h.Waited, h.BX, u.stacks[stacks:], u.chains[chains:]})
	}
	const eachRare = 72
	return len(u.stacks)+8*len(u.chains)+eachRare*len(u.rare) <= maxRare
}

// Template sets what the hits of a template have in common, and adds to h.SP what each adds to that of the hit before.
// It returns the size of their data.
func (u *Unpacked) Template(number int, h *Hit) (dataSize int) {
	t := &u.templates[number]
	t.fill(h)
	return int(t.dataEnd - t.data)
}

// Load sets h to the hit at an index, but for its Data. h.SP must be that of the hit before, or 0 for the first.
func (u *Unpacked) Load(i int, h *Hit) {
	number := u.Hits[i].Template()
	u.templates[number].fill(h)
	h.Time, h.Waited, h.BX, h.Data, h.Stack, h.Chain = u.header.First+u.Hits[i].Since(), 0, 0, nil, nil, nil
	if !u.links[number].usual || len(u.Waits) > 0 {
		if at, found := slices.BinarySearchFunc(u.rare, i, func(r rareParts, i int) int { return r.index - i }); found {
			r := &u.rare[at]
			h.Waited, h.BX, h.Stack, h.Chain = r.waited, r.bx, r.stack, r.chain
		}
	}
}

// Data returns what the hit at an index has fetched. It unpacks the block again if that was done without data.
func (u *Unpacked) Data(i int) []byte {
	t := &u.templates[u.Hits[i].Template()]
	return u.DataOfSize(i, int(t.dataEnd-t.data))
}

// DataOfSize is Data for a caller that knows the size, or needs only so much of it.
func (u *Unpacked) DataOfSize(i, size int) []byte {
	if size == 0 {
		return nil
	}
	if !u.hasData {
		u.Unpack(true)
	}
	return u.allData[u.dataAt[i]:][:size:size]
}
