package value

import (
	"slices"
	"strconv"
	"strings"
)

// This file finds the arguments of a call of printf by its format, as glibc reads that.

// maxPrintfArgs bounds the positions in a format. No site fetches as many.
const maxPrintfArgs = 64

// printfArg is what a format says of one argument.
type printfArg struct {
	form  Form // FormUnknown if no conversion has taken it
	width int
	// A string has at most precision bytes, or as many as the argument at precisionAt less one says.
	precision   uint64
	precisionAt int
}

type printfParser struct {
	rest       string
	args       []printfArg
	next       int  // the index of the argument for a conversion without a position
	positional bool // a conversion has had a position
}

// parsePrintf returns the arguments of a format, up to the first that it does not determine, and whether those are all.
func parsePrintf(format string) (args []printfArg, whole bool) {
	p := printfParser{rest: format}
	for understood := true; understood && !whole; {
		_, rest, found := strings.Cut(p.rest, "%")
		p.rest, whole = rest, !found
		understood = found && p.conversion()
	}
	if p.positional && p.next > 0 { // which C leaves undefined
		return nil, false
	}
	if gap := slices.IndexFunc(p.args, func(a printfArg) bool { return a.form == FormUnknown }); gap >= 0 {
		return p.args[:gap], false
	}
	return p.args, whole
}

func (p *printfParser) accept(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

func (p *printfParser) digits() uint64 {
	rest := strings.TrimLeft(p.rest, "0123456789")
	n, _ := strconv.ParseUint(p.rest[:len(p.rest)-len(rest)], 10, 31)
	p.rest = rest
	return n
}

// position reads "N$", or else returns 0.
func (p *printfParser) position() int {
	before := p.rest
	if n := p.digits(); n > 0 && p.accept("$") {
		p.positional = true
		return int(n)
	}
	p.rest = before
	return 0
}

// take notes the argument at a position, or else the next one. It returns that position, or 0 if the argument cannot be.
func (p *printfParser) take(position int, arg printfArg) int {
	if position == 0 {
		p.next++
		position = p.next
	}
	if position > maxPrintfArgs {
		return 0
	}
	for len(p.args) < position {
		p.args = append(p.args, printfArg{})
	}
	switch had := &p.args[position-1]; {
	case had.form == FormUnknown:
		*had = arg
	case (had.form == FormFloat) != (arg.form == FormFloat) || had.form == FormFloat && had.width != arg.width:
		p.args = p.args[:position-1]
		return 0
	}
	return position
}

// conversion reads what follows a percent sign, and reports whether it is understood.
func (p *printfParser) conversion() bool {
	position, star := p.position(), printfArg{form: FormInt, width: 32}
	p.rest = strings.TrimLeft(p.rest, "-+ #0'I")
	if !p.accept("*") {
		p.digits()
	} else if p.take(p.position(), star) == 0 {
		return false
	}
	arg := printfArg{width: 32, precision: noBound}
	if p.accept(".*") {
		if arg.precisionAt = p.take(p.position(), star); arg.precisionAt == 0 {
			return false
		}
	} else if p.accept(".") {
		arg.precision = p.digits()
	}
	size := ""
	for _, s := range [...]string{"hh", "h", "ll", "l", "L", "q", "j", "z", "Z", "t"} {
		if p.accept(s) {
			if size, arg.width = s, 64; s[0] == 'h' {
				arg.width = 32 >> len(s)
			}
			break
		}
	}
	if p.rest == "" {
		return false
	}
	verb := p.rest[0]
	switch p.rest = p.rest[1:]; {
	case verb == '%' || verb == 'm':
		return true
	case verb == 'd' || verb == 'i':
		arg.form = FormInt
	case verb == 'u' || verb == 'b' || verb == 'B':
		arg.form = FormUint
	case verb == 'o':
		arg.form = FormOctal
	case verb == 'x' || verb == 'X':
		arg.form = FormHex
	case verb == 'c' && size == "":
		arg.form, arg.width = FormChar, 8
	case verb == 'c' || verb == 'C':
		arg.form, arg.width = FormUint, 32
	case verb == 's' && size == "":
		arg.form, arg.width = FormCString, 64
	case strings.IndexByte("sSpn", verb) >= 0:
		arg.form, arg.width = FormPointer, 64
	case strings.IndexByte("aAeEfFgG", verb) < 0:
		return false
	case size == "L" || size == "ll" || size == "q":
		arg.form, arg.width = FormFloat, ExtendedBits
	default:
		arg.form, arg.width = FormFloat, 64
	}
	return p.take(position, arg) > 0
}

// printfPlaces hands out the places of arguments as va_arg does.
type printfPlaces struct {
	ints, vectors, stack []Node
	taken, before        int // words of stack, and those before them
}

// word returns the node of the next word on the stack.
func (p *printfPlaces) word(d *decoder) *Node {
	if p.taken++; p.taken <= len(p.stack) {
		if n := d.branch(&p.stack[p.taken-1]); n != nil {
			return n
		}
	}
	return &Node{}
}

// next returns the node of an argument, and its bits.
func (p *printfPlaces) next(d *decoder, arg printfArg) (n *Node, num number, ok bool) {
	registers := &p.ints
	if arg.form == FormFloat {
		registers = &p.vectors
	}
	switch {
	case arg.width == ExtendedBits:
		p.taken += (p.before + p.taken) & 1 // it is aligned to 16 bytes
		low, ok1 := d.number(p.word(d).Bits)
		high, ok2 := d.number(p.word(d).Bits)
		return nil, number{low.low, high.low & 0xffff, ExtendedBits}, ok1 && ok2
	case len(*registers) > 0:
		n, *registers = &(*registers)[0], (*registers)[1:]
	default:
		n = p.word(d)
	}
	num, ok = d.number(n.Bits)
	return n, number{low: num.low << (64 - arg.width) >> (64 - arg.width), width: arg.width}, ok
}

func (d *decoder) printfArgs(n *Node, depth int) Value {
	var format Value
	if d.decode(&format, &n.Nodes[0], depth+1); format.kind != KindString {
		return Value{}
	}
	args, whole := parsePrintf(format.text)
	places := printfPlaces{ints: n.Nodes[1].Nodes, vectors: n.Nodes[2].Nodes, stack: n.Nodes[3].Nodes, before: n.Size}
	v, texts := List("", make([]Value, len(args))), make([]*Node, len(args))
	for i, arg := range args {
		switch place, num, ok := places.next(d, arg); {
		case !ok:
		case arg.form == FormCString:
			v.fields[i], texts[i] = Pointer("", num.low, ""), place
		case arg.form == FormOctal:
			v.fields[i] = Uint("", num.low)
			v.fields[i].pretty = new(Enum("", int64(num.low), d.flagNames(&Node{Form: FormOctal}, num.low)))
		default:
			d.scalar(&v.fields[i], &Node{Form: arg.form}, num)
		}
	}
	// A precision may come after its string.
	for i, arg := range args {
		limit, known := arg.precision, arg.precisionAt <= len(args)
		if known && arg.precisionAt > 0 {
			var precision int64
			if precision, known = v.fields[arg.precisionAt-1].Int64(); precision >= 0 {
				limit = uint64(precision)
			}
		}
		if text := texts[i]; known && text != nil && text.Form == FormCString {
			if s := d.boundedString(text, v.fields[i].num, limit); s.kind != KindUnknown {
				v.fields[i] = s
			}
		}
	}
	if !whole || format.Cut() {
		v.flags = flagCut
	}
	return v
}
