package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// A fetch cannot depend on an interface's dynamic type. So a site reads what each of the likely types
// would need, and the reader picks from that.

// goPlanKey is all that decides the reads behind an interface, and so the key of a goPlan.
type goPlanKey struct {
	empty, isError bool
	reads          int // at most
	textLen        int
}

// goPlan is a value.GoPlan in the making.
type goPlan struct {
	goPlanKey
	types *goTypes
	index int // in the types' Plans
	reads []goRead
}

// goRead is a read of a block or of a word.
type goRead struct {
	value.GoRead
	word bool
}

// goPointer is where a pointer is: at a byte of a read, or of the interface itself.
type goPointer struct{ from, at int }

// noRead stands for a read that the plan has no room for.
const noRead = value.GoInterface - 1

// plan returns the reads behind an interface. The most useful come first.
func (g *goTypes) plan(key goPlanKey) *goPlan {
	if p := g.plans[key]; p != nil {
		return p
	}
	p := &goPlan{goPlanKey: key, types: g, index: len(g.Plans)}
	first, data := goPointer{value.GoInterface, 0}, goPointer{value.GoInterface, 8}
	p.dynamicType(first, key.empty)
	if contents := p.member(data, 0); key.empty || key.isError { // other interfaces hardly ever hold strings
		p.text(contents)
	}
	if key.isError {
		for _, e := range goErrors {
			p.message(e.name, data)
		}
	}
	stored := value.GoPlan{Empty: key.empty, Error: key.isError}
	for _, r := range p.reads {
		stored.Reads = append(stored.Reads, r.GoRead)
	}
	g.Plans, g.plans[key] = append(g.Plans, stored), p
	return p
}

func (p *goPlan) read(pointer goPointer, skip, limit int, word bool) int {
	r := goRead{value.GoRead{From: pointer.from, At: pointer.at, Skip: skip, Limit: limit}, word}
	if i := slices.Index(p.reads, r); i >= 0 {
		return i
	}
	if pointer.from == noRead || len(p.reads) == p.goPlanKey.reads {
		return noRead
	}
	p.reads = append(p.reads, r)
	return len(p.reads) - 1
}

// member reads the word at an offset from a pointer, along with its neighbours, and returns where it is.
func (p *goPlan) member(pointer goPointer, offset int) goPointer {
	return goPointer{p.read(pointer, offset/blockBytes*blockBytes, 0, false), offset % blockBytes}
}

func (p *goPlan) text(pointer goPointer) {
	for skip := 0; skip < p.textLen; skip += blockBytes {
		p.read(pointer, skip, min(p.textLen-skip, blockBytes)%blockBytes, false)
	}
}

func (p *goPlan) dynamicType(first goPointer, empty bool) {
	if !empty {
		first = goPointer{from: p.read(first, value.GoItabType, 0, true)}
	}
	p.read(first, value.GoTypeHash, 0, true)
}

// message reads what the message of a type needs, if the program has that type.
func (p *goPlan) message(name string, data goPointer) {
	for _, part := range p.types.messages[name] {
		if part.Field == "" {
			continue
		}
		word := p.member(data, part.Offset)
		switch part.Field {
		case value.GoString, value.GoQuoted:
			p.member(data, part.Offset+8)
			p.text(word)
		case value.GoError:
			p.inner(data, part.Offset, goErrorNamed(name).wraps)
		case value.GoAddress:
			p.inner(data, part.Offset, goAddresses)
		case value.GoErrors:
			p.inner(word, 0, goErrorNamed(name).wraps)
			p.inner(word, 16, goErrorNamed(name).wraps)
		case value.GoEndpoint:
			p.member(word, 0)
		}
	}
}

// inner reads the interface at an offset from a pointer, and what the messages of some types need.
func (p *goPlan) inner(pointer goPointer, offset int, types []string) {
	p.dynamicType(p.member(pointer, offset), false)
	for _, name := range types {
		p.message(name, p.member(pointer, offset+8))
	}
}
