package capture

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// expression is "[NAME=]BODY[:TYPE]" in perf probe's syntax.
type expression struct {
	name string
	body string
	cast cast
}

// cast is a type of perf probe's syntax, and the way to show it. The zero cast stands
// for none, and one with a form alone takes its size from the variable.
type cast struct {
	fetch.Type
	form value.Form
}

// The bounds of perf probe's syntax, from MAX_ARG_NAME_LEN and MAX_ARRAY_LEN in kernel/trace/trace_probe.h.
const (
	maxFieldName = 32
	maxArrayLen  = 64
)

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	numberCast = regexp.MustCompile(`^([usx])(8|16|32|64)(?:\[(\d{1,2})\])?$`)
	bitsCast   = regexp.MustCompile(`^b(\d{1,2})@(\d{1,2})/(8|16|32|64)$`)
	castForms  = map[string]value.Form{"u": value.FormUint, "s": value.FormInt, "x": value.FormHex}
)

func parseExpression(text string) (e expression, err error) {
	e = expression{body: text}
	if name, body, ok := strings.Cut(text, "="); ok {
		if !identifier.MatchString(name) || len(name) > maxFieldName || strings.HasPrefix(name, HelperPrefix) {
			return e, fmt.Errorf("%q is no name: use at most %d letters, digits and underscores, and no two underscores first",
				name, maxFieldName)
		}
		e.name, e.body = name, body
	}
	if i := strings.LastIndexByte(e.body, ':'); i >= 0 && (i == 0 || e.body[i-1] != ':') {
		e.cast, err = parseCast(e.body[i+1:])
		e.body = e.body[:i]
	}
	e.body = strings.TrimSuffix(e.body, "@user")
	if err == nil && e.body == "" {
		err = errors.New("it names no value")
	}
	return e, err
}

func parseCast(text string) (cast, error) {
	number := func(s string) int64 {
		n, _ := strconv.ParseInt(s, 10, 64)
		return n
	}
	switch text {
	case "string":
		return cast{fetch.Type{Kind: fetch.String}, value.FormKString}, nil
	case "ustring":
		return cast{fetch.Type{Kind: fetch.UserString}, value.FormKString}, nil
	case "u", "s", "x": // the size is the variable's
		return cast{form: castForms[text]}, nil
	}
	if m := numberCast.FindStringSubmatch(text); m != nil {
		c := integerCast(castForms[m[1]], number(m[2])/8)
		if c.Count = number(m[3]); m[3] == "" || c.Count > 0 && c.Count <= maxArrayLen {
			return c, nil
		}
	}
	if m := bitsCast.FindStringSubmatch(text); m != nil {
		c := integerCast(value.FormUint, number(m[3])/8)
		if c.Width, c.Shift = number(m[1]), number(m[2]); c.Width > 0 && c.Shift+c.Width <= 8*c.Size {
			return c, nil
		}
	}
	return cast{}, fmt.Errorf("unknown type %q; there are u8 to u64, s8 to s64, x8 to x64, arrays of up to %d of them as in x8[16], "+
		"string, ustring and bit-fields as in b4@2/32", text, maxArrayLen)
}

// isIntegerSize reports whether one register, and one of perf probe's types, holds exactly so many bytes.
func isIntegerSize(n int64) bool { return n == 1 || n == 2 || n == 4 || n == 8 }

// integerCast returns the type for an integer, as perf probe's convert_variable_type chooses it.
func integerCast(form value.Form, size int64) cast {
	kind := fetch.Hex
	switch form {
	case value.FormInt, value.FormChar:
		kind = fetch.Signed
	case value.FormUint:
		kind = fetch.Unsigned
	}
	return cast{fetch.Type{Kind: kind, Size: size}, form}
}

// register is some bytes of a general register.
type register struct {
	reg         x86.Reg
	start, size int64
}

// registers holds the assembler's names of the registers and their parts.
var registers = func() map[string]register {
	m := map[string]register{"rip": {x86.IP, 0, 8}}
	for r := range x86.IP {
		name := r.String()
		names := [...]string{name + "b", name + "w", name + "d", name}
		if r < x86.R8 {
			names = [...]string{strings.TrimSuffix(name, "x") + "l", name, "e" + name, "r" + name}
		}
		for i, name := range names {
			m[name] = register{r, 0, 1 << i}
		}
		if r <= x86.BX {
			m[name[:1]+"h"] = register{r, 1, 1}
		}
	}
	return m
}()

// parseRegister reads a register of a fetch, in which %ax is all of rax.
func parseRegister(name string) (register, error) {
	for r := range x86.Flags + 1 {
		if name == r.String() {
			return register{r, 0, 8}, nil
		}
	}
	if r, ok := registers[name]; ok && r.start == 0 {
		return r, nil
	}
	return register{}, fmt.Errorf("no register %%%s; there are %%ax, %%bx, %%cx, %%dx, %%si, %%di, %%bp, %%sp, %%r8 to %%r15, %%ip and %%flags", name)
}

// step is one of ".member", "->member" and "[index]".
type step struct {
	member string
	arrow  bool
	index  int64
}

// path is a variable and the way to a part of it.
type path struct {
	address bool // it starts with &
	root    string
	steps   []step
}

var (
	pathRoot = regexp.MustCompile(`^(\$retval|~?[\pL_][\pL\pN_]*(?:::[\pL_][\pL\pN_]*)*)`)
	pathStep = regexp.MustCompile(`^(?:(\.|->)([\pL_][\pL\pN_]*)|\[(-?\w+)\])`)
)

func parsePath(text string) (p path, err error) {
	text, p.address = strings.CutPrefix(text, "&")
	if p.root = pathRoot.FindString(text); p.root == "" {
		return p, errors.New("expected a variable, a register such as %di, a fetch such as +8(%di), $params, $vars, $retval or $stackN")
	}
	for rest := text[len(p.root):]; rest != ""; {
		m := pathStep.FindStringSubmatch(rest)
		if m == nil {
			return p, fmt.Errorf("expected .member, ->member or [index] at %q", rest)
		}
		s := step{member: m[2], arrow: m[1] == "->"}
		if s.member == "" {
			if s.index, err = strconv.ParseInt(m[3], 0, 32); err != nil {
				return p, fmt.Errorf("the index %q is not a number", m[3])
			}
		}
		p.steps, rest = append(p.steps, s), rest[len(m[0]):]
	}
	return p, nil
}

// fieldName returns the name that perf probe gives the i-th value.
func (e expression) fieldName(i int) string {
	p, err := parsePath(e.body)
	switch {
	case e.name != "":
		return e.name
	case err != nil || p.root == "$retval" && len(p.steps) == 0:
		return argName(i)
	}
	name := p.root
	for _, s := range p.steps {
		if s.member != "" {
			name = s.member
		}
	}
	if len(p.steps) == 0 && e.cast.Kind != 0 {
		name += "_" + e.cast.String()
	}
	return name
}

var notInField = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// reservedFields are the names that the data of every tracepoint begins with.
var reservedFields = map[string]bool{
	"common_type": true, "common_flags": true, "common_preempt_count": true, "common_pid": true, "common_tgid": true,
}

// freeFieldName makes name one that a tracepoint's field can have, and that is not taken.
func freeFieldName(name string, taken map[string]bool) string {
	name = notInField.ReplaceAllString(name, "_")
	if strings.HasPrefix(name, HelperPrefix) {
		name = "v" + name
	}
	name = name[:min(len(name), maxFieldName)]
	stem := name[:min(len(name), maxFieldName-4)]
	for n := 1; taken[name] || reservedFields[name]; n++ {
		name = stem + "_" + strconv.Itoa(n)
	}
	taken[name] = true
	return name
}
