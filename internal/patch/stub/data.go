package stub

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Limits are what a routine can fetch. The budgets keep each read below the size of a page.
var Limits = fetch.Limits{
	Params:  fetch.Budget{Fetches: 320, Bytes: 4032},
	Results: fetch.Budget{Fetches: 256, Bytes: 3072},
	Derefs:  maxDerefs,
	Vectors: true,
	Check:   check,
}

const (
	maxDerefs = 12
	maxOffset = 1 << 30
)

func check(a fetch.Arg) error {
	switch {
	case a.From == fetch.FromReg && a.Reg > x86.IP, a.Type.Unbounded(),
		a.From == fetch.FromErrno && len(a.Derefs) > 0, a.From == fetch.FromEntry && !slices.Contains(argumentRegs[:], a.Reg):
		return errors.New("the patch engine has no such fetch")
	case len(a.Derefs) > maxDerefs || slices.ContainsFunc(a.Derefs, func(d int64) bool { return d < -maxOffset || d > maxOffset }):
		return errors.New("it lies too far behind its pointer")
	}
	return nil
}

// Data is the layout of what a site fetches.
type Data struct {
	Size  int
	Spans []probetab.Span // one for each fetch

	copies []piece // of what is sure to be there
	reads  []piece // through pointers
	key    string  // tells layouts apart
	Source
}

// ReadsPointers reports whether some of the data lies behind a pointer.
func (d Data) ReadsPointers() bool { return len(d.reads) > 0 }

func (d Data) readsErrno() bool {
	return !d.NoErrno && slices.ContainsFunc(d.copies, func(p piece) bool { return p.From == fetch.FromErrno })
}

func (d Data) readsEntry() bool {
	return slices.ContainsFunc(slices.Concat(d.copies, d.reads), func(p piece) bool { return p.From == fetch.FromEntry })
}

// piece is a fetch, or several neighbours in one, and its place in the data.
type piece struct {
	fetch.Arg
	at, size int
	outcome  int // where in the data it says what could be read, or 0
}

func (p piece) offset() int { return int(p.Derefs[len(p.Derefs)-1]) }

// Source says where some fetches come from, and how they may be made.
type Source struct {
	// ByABI says that what they read on the stack is arguments or results, so that this memory is there.
	ByABI bool
	// NoPointers leaves out those that may take a system call.
	NoPointers bool
	// NoErrno makes errno unknown. Reading it takes rdfsbase, and a system call once in each thread.
	NoErrno bool
	// Goroutine adds probetab.GoContextSize bytes to the end of the data.
	Goroutine bool
	// Returned says that the site is just after a call, and not at its ret.
	Returned bool
	// Site is the link-time address that x86.IP stands for.
	Site addr.Virt
}

// Layouts remembers what [Lay] has returned, since thousands of sites fetch the same. The zero value is ready for use.
type Layouts struct {
	known map[layoutKey]Data
	args  []byte
}

type layoutKey struct {
	from Source
	args string
}

// Lay is like the function of that name. Its results share their memory.
func (l *Layouts) Lay(args []fetch.Arg, from Source) Data {
	l.args = l.args[:0]
	for _, arg := range args {
		l.args = arg.AppendKey(l.args)
	}
	d, ok := l.known[layoutKey{from, string(l.args)}]
	if !ok {
		if l.known == nil {
			l.known = map[layoutKey]Data{}
		}
		d = Lay(args, from)
		l.known[layoutKey{from, string(l.args)}] = d
	}
	return d
}

// Lay gives each fetch its place.
func Lay(args []fetch.Arg, from Source) Data {
	if !slices.ContainsFunc(args, func(a fetch.Arg) bool { return a.From == fetch.FromReg && a.Reg == x86.IP }) {
		from.Site = 0 // so that sites can share a routine
	}
	d := Data{Spans: make([]probetab.Span, len(args)), Source: from, key: fmt.Sprint(from)}
	var indirect, outcomes []int
	for i, arg := range args {
		switch direct := len(arg.Derefs) == 0 || len(arg.Derefs) == 1 && arg.Reg == x86.SP && from.ByABI && !arg.Guessed; {
		case check(arg) != nil:
		case arg.Type.Kind == fetch.Outcome:
			outcomes = append(outcomes, i)
		case direct:
			d.Spans[i] = probetab.Span{Offset: d.Size, Size: bytesOf(arg)}
			d.copies = append(d.copies, piece{Arg: arg, at: d.Size, size: wholeWords(bytesOf(arg))})
			d.Size += wholeWords(bytesOf(arg))
		case !from.NoPointers:
			indirect = append(indirect, i)
		}
	}

	// Each read may take a system call, so the fetches that touch each other behind one pointer make one read.
	slices.SortStableFunc(indirect, func(i, j int) int {
		return cmp.Or(comparePointers(args[i], args[j]), slices.Compare(args[i].Derefs, args[j].Derefs))
	})
	for _, i := range indirect {
		next := piece{Arg: args[i], at: d.Size}
		if n := len(d.reads) - 1; n < 0 || d.reads[n].Type.Width+next.Type.Width > 0 || comparePointers(d.reads[n].Arg, next.Arg) != 0 || next.offset() > d.reads[n].offset()+d.reads[n].size {
			d.reads = append(d.reads, next)
		}
		read := &d.reads[len(d.reads)-1]
		within := next.offset() - read.offset()
		read.size = max(read.size, wholeWords(within+bytesOf(next.Arg)))
		d.Spans[i], d.Size = probetab.Span{Offset: read.at + within, Size: bytesOf(next.Arg)}, read.at+read.size
	}
	for _, i := range outcomes {
		read := d.readOf(args[i], 1)
		if read == nil {
			continue
		}
		if read.outcome == 0 {
			read.outcome, d.Size = d.Size, d.Size+8
		}
		d.Spans[i] = probetab.Span{Offset: read.outcome, Size: 8}
	}
	if from.Goroutine {
		d.Size += probetab.GoContextSize
	}
	key := []byte(d.key)
	for _, p := range slices.Concat(d.copies, d.reads) {
		p.Type = fetch.Type{Size: int64(p.size), Shift: p.Type.Shift, Width: p.Type.Width}
		key = binary.AppendVarint(p.AppendKey(key), int64(p.outcome))
	}
	d.key = string(key)
	return d
}

// readOf returns the read that has the first bytes of a fetch, or nil.
func (d Data) readOf(a fetch.Arg, bytes int) *piece {
	for i := range d.reads {
		p := &d.reads[i]
		if len(a.Derefs) > 0 && p.Type.Width == 0 && comparePointers(p.Arg, a) == 0 {
			if within := (piece{Arg: a}).offset() - p.offset(); within >= 0 && within+bytes <= p.size {
				return p
			}
		}
	}
	return nil
}

// pointerOf finds the last of a read's pointers that an earlier read has stored. It returns that
// pointer's place in the data and how many of the Derefs lead to it, or 0.
func (d Data) pointerOf(p piece) (at, followed int) {
	for followed = len(p.Derefs) - 1; followed > 0; followed-- {
		pointer := piece{Arg: p.Arg}
		pointer.Derefs = p.Derefs[:followed]
		if read := d.readOf(pointer.Arg, 8); read != nil {
			return read.at + pointer.offset() - read.offset(), followed
		}
	}
	return 0, 0
}

// comparePointers orders fetches of memory by the last pointer that they follow.
func comparePointers(a, b fetch.Arg) int {
	return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.Const, b.Const), cmp.Compare(a.Reg, b.Reg), slices.Compare(a.Derefs[:len(a.Derefs)-1], b.Derefs[:len(b.Derefs)-1]))
}

func bytesOf(a fetch.Arg) int { return int(a.Type.Size * max(a.Type.Count, 1)) }

func wholeWords(n int) int { return (n + 7) &^ 7 }
