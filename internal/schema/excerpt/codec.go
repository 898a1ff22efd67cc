package excerpt

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// codec either writes values or reads them, so that one function describes each layout for both.
// Its methods take a pointer to the value, and when writing leave that as it is.
type codec struct {
	reading bool
	data    []byte // written so far, or left to read
	failed  bool
	items   *int // how many more entries of lists and tables there may be

	texts   []string          // those read so far
	numbers map[string]uint64 // of those written so far, from 1
}

// require ends the reading unless a condition holds. It reports whether all is well so far.
func (c *codec) require(ok bool) bool {
	if !ok {
		c.failed, c.data = true, nil
	}
	return !c.failed
}

func unsigned[T ~uint8 | ~uint64](c *codec, v *T) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*v))
	} else if n, size := binary.Uvarint(c.data); c.require(size > 0 && uint64(T(n)) == n) {
		*v, c.data = T(n), c.data[size:]
	}
}

func signed[T ~int | ~int64](c *codec, v *T) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*v))
	} else if n, size := binary.Varint(c.data); c.require(size > 0) {
		*v, c.data = T(n), c.data[size:]
	}
}

// relative stores an address as its distance from another.
func relative[T ~uint64](c *codec, v *T, from T) {
	distance := int64(*v - from)
	if signed(c, &distance); c.reading {
		*v = from + T(distance)
	}
}

func (c *codec) flag(v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if unsigned(c, &n); c.reading && c.require(n <= 1) {
		*v = n == 1
	}
}

func (c *codec) bytes(v *[]byte) {
	n := uint64(len(*v))
	if unsigned(c, &n); !c.reading {
		c.data = append(c.data, *v...)
	} else if c.require(n <= uint64(len(c.data))) {
		*v, c.data = c.data[:n:n], c.data[n:]
	}
}

// text stores a string at its first use, and its number from then on.
func (c *codec) text(v *string) {
	number := c.numbers[*v]
	switch unsigned(c, &number); {
	case number == 0 && c.reading:
		var b []byte
		c.bytes(&b)
		*v = string(b)
		c.texts = append(c.texts, *v)
	case number == 0:
		c.bytes(new([]byte(*v)))
		c.numbers[*v] = uint64(len(c.numbers) + 1)
	case c.reading && c.require(number <= uint64(len(c.texts))):
		*v = c.texts[number-1]
	}
}

// count stores the length of a list or a table, each of whose entries takes a byte at least.
func (c *codec) count(length int) int {
	n := uint64(length)
	if unsigned(c, &n); !c.require(n <= uint64(*c.items) && (!c.reading || n <= uint64(len(c.data)))) {
		return 0
	}
	*c.items -= int(n)
	return int(n)
}

func list[T any](c *codec, v *[]T, each func(*T)) {
	if n := c.count(len(*v)); c.reading && n > 0 {
		*v = make([]T, n)
	}
	for i := range *v {
		each(&(*v)[i])
	}
}

func table[K ~uint64, V any](c *codec, a *answers[K, V], each func(K, *V)) {
	n, keys := c.count(len(*a)), slices.Sorted(maps.Keys(*a))
	if c.reading {
		*a, keys = make(answers[K, V], n), make([]K, n)
	}
	var previous K
	for _, at := range keys {
		step := at - previous
		unsigned(c, &step)
		previous += step
		answer := (*a)[previous]
		if each(previous, &answer); c.reading {
			(*a)[previous] = answer
		}
	}
}

// present stores whether a pointer is set, and reports it. When reading, it makes the value.
func present[T any](c *codec, p **T) bool {
	set := *p != nil
	if c.flag(&set); c.reading && set {
		*p = new(T)
	}
	return set
}

func (c *codec) excerpt(e *Excerpt) {
	flag := func(_ addr.Virt, v *bool) { c.flag(v) }
	c.flag(&e.isGo)
	table(c, &e.virts, func(o addr.Off, v *optional[addr.Virt]) {
		if c.flag(&v.ok); v.ok {
			relative(c, &v.value, addr.Virt(o))
		}
	})
	table(c, &e.executable, flag)
	table(c, &e.code, func(_ addr.Virt, v *code) {
		unsigned(c, &v.asked)
		c.bytes(&v.bytes)
	})
	table(c, &e.funcs, c.function)
	table(c, &e.imports, func(_ addr.Virt, v *optional[string]) {
		if c.flag(&v.ok); v.ok {
			c.text(&v.value)
		}
	})
	table(c, &e.goLines, func(_ addr.Virt, f *debuginfo.Frame) { c.frame(f) })
	table(c, &e.rules, c.rule)
	table(c, &e.fdeStarts, flag)
	table(c, &e.frames, func(_ addr.Virt, frames *[]debuginfo.Frame) { list(c, frames, c.frame) })
	list(c, &e.Symbols, func(s *Symbol) {
		c.text(&s.Name)
		unsigned(c, &s.Start)
		relative(c, &s.End, s.Start)
	})
}

func (c *codec) function(at addr.Virt, p **objfile.Func) {
	if !present(c, p) {
		return
	}
	fn := *p
	c.text(&fn.Symbol)
	c.flag(&fn.Go)
	list(c, &fn.Ranges, func(r *addr.Range) {
		relative(c, &r.Start, at)
		relative(c, &r.End, r.Start)
	})
	c.require(len(fn.Ranges) > 0)
}

func (c *codec) frame(f *debuginfo.Frame) {
	c.text(&f.Name)
	c.text(&f.File)
	signed(c, &f.Line)
	c.flag(&f.Inlined)
}

func (c *codec) rule(_ addr.Virt, p **cfi.Rule) {
	if !present(c, p) {
		return
	}
	r := *p
	unsigned(c, &r.CFAReg)
	signed(c, &r.CFAOffset)
	c.text(&r.CFAExpr)
	c.flag(&r.Signal)
	list(c, &r.Regs, func(rr *cfi.RegRule) {
		unsigned(c, &rr.Reg)
		unsigned(c, &rr.Kind)
		unsigned(c, &rr.From)
		signed(c, &rr.Offset)
		c.text(&rr.Expr)
	})
	if c.reading {
		var ok bool
		*p, ok = cfi.NewRule(*r)
		c.require(ok)
	}
}
