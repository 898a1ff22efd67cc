package spec

import (
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

var (
	chosenName = regexp.MustCompile(`^(?:([\w-]+):)?([\w.*?-]*)=`)
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// Only a pair of plain words is a tracepoint. That tells it from ns::f and file.c:12.
	pair      = regexp.MustCompile(`^([\w*?\[\]!-]+):([\w*?\[\]!-]+)(?:[\s,]|$)`)
	lineLike  = regexp.MustCompile(`^[-\d]+$`)
	kprobe    = regexp.MustCompile(`^k(ret)?probe:([^\s,:]*)`)
	marker    = regexp.MustCompile(`^(?:%(?:(?:sdt_)?([^\s:]*):)?|sdt_([^\s:.]*):)([^\s:]*)`)
	address   = regexp.MustCompile(`^(?:0[xX]\w*|\d[[:xdigit:]]*\b)`)
	digitsEtc = regexp.MustCompile(`^[^\s@%:+;]*`)
)

// sourceExtensions tell file.c:12 from main.parse:12, which is a Go function.
var sourceExtensions = strings.Fields(`.c .h .cc .cp .cpp .cxx .c++ .C .hh .hpp .hxx .tcc .ipp .inc .inl .def
	.go .rs .s .S .asm .zig .d .m .mm .f .f90 .adb .cu .y .l`)

// parser reads one spec, from pos on.
type parser struct {
	*Spec
	pos int
}

// Parse parses the argument of one -e. That is one spec, or kernel events with commas between them.
func Parse(text string) ([]*Spec, error) {
	var list []*Spec
	for pos := 0; ; pos++ {
		p := parser{&Spec{Text: text}, pos}
		if err := p.spec(); err != nil {
			return nil, err
		}
		if len(list) > 0 && !p.Kernel() {
			return nil, p.Errorf(p.Place, "only kernel events can share one -e; give this its own")
		}
		list = append(list, p.Spec)
		if pos = p.pos; pos == len(text) {
			return list, nil
		}
	}
}

func (p *parser) rest() string { return p.Text[p.pos:] }

func (p *parser) skipSpace() {
	for p.pos < len(p.Text) && isSpace(p.Text[p.pos]) {
		p.pos++
	}
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

func (p *parser) accept(prefix string) bool {
	ok := strings.HasPrefix(p.rest(), prefix)
	if ok {
		p.pos += len(prefix)
	}
	return ok
}

// match returns the whole match of re at the position, then its groups; or nil.
func (p *parser) match(re *regexp.Regexp) []Part {
	var parts []Part
	for span := range slices.Chunk(re.FindStringSubmatchIndex(p.rest()), 2) {
		start, end := p.pos+max(span[0], 0), p.pos+max(span[1], 0)
		parts = append(parts, Part{p.Text[start:end], start, end})
	}
	return parts
}

func (p *parser) here() Part { return charAt(p.Text, p.pos) }

func (p *parser) since(start int) Part { return Part{p.Text[start:p.pos], start, p.pos} }

// spec reads up to the end of the text, or to the comma after a kernel event.
func (p *parser) spec() error {
	p.skipSpace()
	if err := p.chosenName(); err != nil {
		return err
	}
	start := p.pos
	if err := p.place(); err != nil {
		return err
	}
	p.Place = p.since(start)
	if !p.atEnd() && !isSpace(p.Text[p.pos]) {
		return p.Errorf(p.here(), "expected a space or the end here")
	}
	for p.skipSpace(); !p.atEnd(); p.skipSpace() {
		start := p.pos
		for !p.atEnd() && !isSpace(p.Text[p.pos]) {
			p.pos++
		}
		p.Values = append(p.Values, p.since(start))
	}
	switch {
	case p.Kernel() && p.Event.Given():
		return p.Errorf(p.Event, "a kernel event keeps its own name")
	case p.Kind == Tracepoint && len(p.Values) > 0:
		return p.Errorf(p.Values[0], "a tracepoint takes no values: all its fields are recorded")
	}
	return nil
}

func (p *parser) atEnd() bool { return p.pos == len(p.Text) || p.Kernel() && p.Text[p.pos] == ',' }

func (p *parser) chosenName() error {
	m := p.match(chosenName)
	if m == nil || strings.HasPrefix(m[2].Text, "operator") && operator.MatchString(p.Text[m[2].Start:]) &&
		!identifier.MatchString(m[2].Text[len("operator"):]) {
		return nil
	}
	p.Group, p.Event, p.pos = m[1], m[2], m[0].End
	if !p.Event.Given() {
		return p.Errorf(p.Event, "expected the event's name before the =")
	}
	for _, name := range m[1:] {
		if name.Given() && (!identifier.MatchString(name.Text) || len(name.Text) > names.MaxEventName) {
			return p.Errorf(name, "an event's name takes up to %d letters, digits and underscores, and no digit first", names.MaxEventName)
		}
	}
	return nil
}

func (p *parser) place() error {
	if m := p.match(kprobe); m != nil && !lineLike.MatchString(m[2].Text) && !strings.HasPrefix(p.Text[m[0].End:], ":") {
		p.Kind, p.Return, p.Name, p.pos = Kprobe, m[1].Given(), m[2], m[0].End
		if i := strings.IndexAny(p.Name.Text, "%+@"); i >= 0 {
			return p.Errorf(charAt(p.Text, p.Name.Start+i), "a kprobe goes on a function's entry, or with kretprobe: on its return")
		}
		return p.need(p.Name, "a kernel function")
	}
	if m := p.match(marker); m != nil && !lineLike.MatchString(m[3].Text) && !strings.HasPrefix(p.Text[m[0].End:], ":") {
		p.Kind, p.Provider, p.Name, p.pos = Marker, m[1], m[3], m[0].End
		if m[2].Given() {
			p.Provider = m[2]
		}
		return p.need(p.Name, "a marker's name")
	}
	if m := p.match(pair); m != nil && !lineLike.MatchString(m[2].Text) && balanced(m[1].Text) {
		p.Kind, p.Provider, p.Name, p.pos = Tracepoint, m[1], m[2], m[2].End
		return nil
	}
	if p.accept("@+") {
		p.Kind = FileOffset
		return p.absolute(0)
	}
	if m := p.match(address); m != nil && !strings.HasPrefix(p.Text[m[0].End:], ".") {
		p.Kind = Address
		return p.absolute(16)
	}
	return p.symbolic()
}

// balanced keeps f[abi:cxx11] from being read as a pair.
func balanced(glob string) bool { return strings.Count(glob, "[") == strings.Count(glob, "]") }

func (p *parser) need(part Part, what string) error {
	if !part.Given() {
		return p.Errorf(charAt(p.Text, part.Start), "expected %s", what)
	}
	return nil
}

func (p *parser) absolute(base int) (err error) {
	if p.Offset, err = p.number(base, "an address such as 0x401136"); err == nil && p.accept("%") {
		err = p.returnSuffix()
	}
	return err
}

// number reads a number in the given base, or with base 0 as C spells it.
func (p *parser) number(base int, what string) (Number, error) {
	part := p.match(digitsEtc)[0]
	digits := part.Text
	if base == 16 {
		digits = strings.TrimPrefix(strings.ToLower(digits), "0x")
	}
	value, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		return Number{}, p.Errorf(part, "expected %s", what)
	}
	p.pos = part.End
	return Number{part, value}, nil
}

// returnSuffix reads what follows a percent sign.
func (p *parser) returnSuffix() error {
	word := p.match(digitsEtc)[0]
	if word.Text != "return" {
		return p.Errorf(Part{Start: word.Start - 1, End: word.End}, "expected %%return; a register needs a space before it")
	}
	p.Return, p.pos = true, word.End
	return nil
}

// symbolic reads a function or a source file, and its suffixes in any order.
func (p *parser) symbolic() (err error) {
	if p.Name, err = p.name(); err != nil {
		return err
	}
	for placed := false; p.pos < len(p.Text) && !isSpace(p.Text[p.pos]); {
		sign := p.here()
		p.pos = sign.End
		switch {
		case sign.Text == "@" && !p.File.Given():
			err = p.file()
		case sign.Text == ";":
			err = p.Errorf(sign, `lines cannot be chosen by a pattern; "gouprobe probe -L" shows their numbers`)
		case placed || sign.Text == "@":
			err = p.Errorf(sign, "a place takes one @FILE, and one of :LINE, +OFFSET and %%return")
		case sign.Text == ":":
			p.Line, err = p.line()
		case sign.Text == "+":
			p.Offset, err = p.number(0, "an offset in bytes, such as 16 or 0x10")
		default:
			err = p.returnSuffix()
		}
		if err != nil {
			return err
		}
		placed = placed || sign.Text != "@"
	}
	return p.classify()
}

func (p *parser) file() (err error) {
	p.accept("@") // as in the default version of a symbol: memcpy@@GLIBC_2.14
	if p.File, err = p.name(); err != nil {
		return err
	}
	return p.need(p.File, "a source file or a symbol version")
}

func (p *parser) line() (Number, error) {
	n, err := p.number(10, "a line number")
	if err == nil && n.Value > math.MaxInt32 {
		err = p.Errorf(n.Part, "no file has that many lines")
	}
	return n, err
}

func (p *parser) classify() error {
	if !p.File.Given() && p.Line.Given() && IsSource(p.Name.Text) {
		p.Name, p.File = Part{}, p.Name
	}
	switch {
	case p.Name.Given():
		return nil
	case !p.File.Given():
		return p.need(p.Name, "a function, FILE:LINE, an address, a marker or a kernel event")
	case p.Line.Value == 0:
		return p.Errorf(p.File, "a source file needs a line number from 1 up, as in main.c:25")
	}
	p.Kind = Line
	return nil
}

// IsSource reports whether name looks like that of a source file and not of a function.
func IsSource(name string) bool { return slices.Contains(sourceExtensions, path.Ext(name)) }
