package capture

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Marker plans the operands of a USDT marker as arg1, arg2 and so on, and names
// each fetch as At does. An operand that no probe can read is unknown.
//
// An expression such as "query=arg1:string" takes the place of the operand that
// it names. Any other is planned as by At and follows the operands. With ModeNone,
// only the expressions are planned.
func (p *Planner) Marker(m objfile.Marker, exprs []string) (Capture, []string, error) {
	ev := p.newEvaluator(m.Addr, AtInsn)
	var operands []request
	for i, text := range splitOperands(m.Args, p.opts.Limits.Params.Fetches) {
		operands = append(operands, request{field: argName(i), label: argName(i), operand: ev.markerOperand(text)})
	}
	ev.operands = operands
	var requests []request
	if p.opts.Mode != ModeNone {
		requests = slices.Clone(operands)
	}
	replaced := map[int]bool{}
	for _, text := range exprs {
		more, e, err := ev.appendText(requests, text)
		if err != nil {
			return Capture{}, nil, err
		}
		requests = more
		if i := ev.operandIndex(e.body); i >= 0 && !replaced[i] && p.opts.Mode != ModeNone {
			last := len(requests) - 1
			requests[i], replaced[i] = requests[last], true
			if e.name == "" {
				requests[i].field, requests[i].label = argName(i), argName(i)
			}
			requests = requests[:last]
		}
	}
	return p.plan(requests)
}

// operandIndex returns the index of the marker's operand that is called name or $name, or -1.
func (ev *evaluator) operandIndex(name string) int {
	return slices.IndexFunc(ev.operands, func(r request) bool { return r.field == strings.TrimPrefix(name, "$") })
}

var (
	spaceInOperand = regexp.MustCompile(`\s*([,+])\s*`)
	sizedOperand   = regexp.MustCompile(`^(-?)(1|2|4|8|16)(f?)@(.+)$`)
	memoryOperand  = regexp.MustCompile(`^([^()%]*)(?:\((?:%(\w+))?(?:,%(\w+)(?:,([1248]))?)?\))?$`)
	addressTerm    = regexp.MustCompile(`^([+-]?)([\w.$]+)`)
)

func splitOperands(args string, most int) []string {
	if args == ":" { // early versions of sys/sdt.h write this for none
		return nil
	}
	operands := strings.Fields(spaceInOperand.ReplaceAllString(args, "$1"))
	return operands[:min(len(operands), most)]
}

// markerOperand reads "[-]SIZE[f]@OPERAND", where the operand is in the assembler's syntax.
func (ev *evaluator) markerOperand(text string) operand {
	o := rawWord(nil)
	if m := sizedOperand.FindStringSubmatch(text); m != nil {
		size, _ := strconv.ParseInt(m[2], 10, 64)
		form := value.FormUint
		if m[3] != "" {
			form = value.FormFloat
		} else if m[1] != "" {
			form = value.FormInt
		}
		if size > 8 {
			return o
		}
		o.raw, text = integerCast(form, size), m[4]
	}
	switch text[0] {
	case '%':
		if r, ok := registers[text[1:]]; ok {
			o.storage, o.offset = inRegister(r.reg), r.start
		}
	case '$':
		if address, _, ok := ev.displacement(text[1:]); ok {
			o.storage = computed(address)
		}
	default:
		ev.markerMemory(&o, text)
	}
	return o
}

// markerMemory reads "DISPLACEMENT(BASE,INDEX,SCALE)", of which any part may be missing.
func (ev *evaluator) markerMemory(o *operand, text string) {
	m := memoryOperand.FindStringSubmatch(text)
	if m == nil {
		return
	}
	address, symbolic, ok := ev.displacement(m[1])
	base, index := registers[m[2]], registers[m[3]]
	switch {
	case !ok || m[2] != "" && base.size != 8 || m[3] != "" && (index.size != 8 || index.reg == x86.IP):
		return
	case m[2] == "":
	case base.reg == x86.IP:
		if !symbolic {
			return
		}
	case address.absolute:
		address = expr{reg: base.reg, offset: address.offset}
	default:
		return
	}
	if m[3] != "" {
		o.index, o.scale = &index, 1
		if m[4] != "" {
			o.scale = int64(m[4][0] - '0')
		}
	}
	o.storage = inMemory(address)
}

// displacement reads a sum of numbers and at most one symbol.
func (ev *evaluator) displacement(text string) (sum expr, symbolic, ok bool) {
	sum.absolute = true
	for text != "" {
		m := addressTerm.FindStringSubmatch(text)
		if m == nil {
			return sum, false, false
		}
		text = text[len(m[0]):]
		if n, err := parseInteger(m[1] + m[2]); err == nil {
			sum.offset += n
			continue
		}
		address, found := ev.symbolAddress(m[2])
		if !found || symbolic || m[1] == "-" {
			return sum, false, false
		}
		sum, symbolic = address.plus(sum.offset), true
	}
	return sum, symbolic, true
}

// symbolAddress finds a symbol of the marker's own source file: several files may each have a static of that name.
func (ev *evaluator) symbolAddress(name string) (expr, bool) {
	if ev.file == nil {
		return expr{}, false
	}
	if v := ev.info.Global(name, ev.pc); v != nil {
		if address, ok := ev.locate(v).address(0); ok {
			return address, true
		}
	}
	if sym, ok := ev.file.Lookup(name); ok && !sym.Ambiguous {
		return ev.static(sym.Addr)
	}
	return expr{}, false
}
