package capture

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

var (
	numbered     = regexp.MustCompile(`^\$(stack|arg)(\d{1,4})$`)
	dereferenced = regexp.MustCompile(`^([+-])u?(\w+)\((.+)\)$`)
)

func rawWord(st storage) operand { return operand{storage: st, raw: integerCast(value.FormHex, 8)} }

// evaluate finds what the body of an expression stands for.
func (ev *evaluator) evaluate(body string) (operand, error) {
	if i := ev.operandIndex(body); i >= 0 {
		return ev.operands[i].operand, nil
	}
	if m := dereferenced.FindStringSubmatch(body); m != nil {
		return ev.dereference(m[1]+m[2], m[3])
	}
	if m := numbered.FindStringSubmatch(body); m != nil {
		n, _ := strconv.ParseInt(m[2], 10, 64)
		if m[1] == "stack" {
			return rawWord(inMemory(expr{reg: x86.SP, offset: 8 * n})), nil
		}
		return ev.argument(n)
	}
	switch {
	case body == "$stack":
		return rawWord(inRegister(x86.SP)), nil
	case body[0] == '%':
		r, err := parseRegister(body[1:])
		return operand{storage: inRegister(r.reg), raw: integerCast(value.FormHex, r.size)}, err
	case body[0] == '\\':
		n, err := parseInteger(body[1:])
		return rawWord(computed(expr{absolute: true, offset: n})), err
	case body[0] == '@':
		return ev.memory(body[1:])
	}
	p, err := parsePath(body)
	if err != nil {
		return operand{}, err
	}
	return ev.follow(p)
}

// argument evaluates $argN, as if all arguments were integers of one word.
func (ev *evaluator) argument(n int64) (operand, error) {
	regs := argRegisters(ev.symbol)
	switch {
	case n == 0 || ev.at == AtReturn || ev.at == AtInsn && ev.symbol == nil:
		return operand{}, errors.New("$arg1, $arg2 and so on exist only at a function's entry")
	case regs == nil:
		return rawWord(nil), nil
	case n <= int64(len(regs)):
		return rawWord(inRegister(regs[n-1])), nil
	}
	return rawWord(inMemory(expr{reg: x86.SP, offset: 8 * (n - int64(len(regs)))})), nil
}

func parseInteger(text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return n, nil
	}
	n, err := strconv.ParseUint(text, 0, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	return int64(n), nil
}

// dereference evaluates OFFSET(INNER).
func (ev *evaluator) dereference(offset, inner string) (operand, error) {
	n, err := parseInteger(offset)
	if err != nil {
		return operand{}, err
	}
	if most := ev.opts.Limits.Derefs; strings.Count(inner, "(") > most {
		return operand{}, fmt.Errorf("a probe follows at most %d pointers", most)
	}
	o, err := ev.evaluate(inner)
	pointer, ok := o.storage.word(o.offset)
	if err != nil || !ok {
		return rawWord(nil), err
	}
	if ev.file != nil && (pointer.reg != x86.SP || len(pointer.derefs) > 0) {
		pointer = pointer.markUntrusted()
	}
	o = rawWord(inMemory(pointer.plus(n)))
	o.textAtAddress = true
	return o, nil
}

// memory evaluates @ADDRESS, @+FILEOFFSET and @SYMBOL.
func (ev *evaluator) memory(text string) (operand, error) {
	n, err := parseInteger(text)
	switch {
	case err == nil && text[0] != '+':
		o := rawWord(inMemory(expr{absolute: true, offset: n}))
		o.textAtAddress = true
		return o, nil
	case ev.file == nil:
		return operand{}, errors.New("symbols and file offsets need an object file")
	case err != nil:
		return ev.global(text)
	}
	v, ok := ev.file.Virt(addr.Off(n))
	if !ok {
		return operand{}, fmt.Errorf("offset %#x of the file is not loaded", n)
	}
	return ev.data(v, 8)
}

var errGlobalAtReturn = errors.New("a return probe cannot read the globals of a position-independent object; probe the function's last line instead")

func (ev *evaluator) data(v addr.Virt, size uint64) (operand, error) {
	address, ok := ev.static(v)
	if !ok {
		return operand{}, errGlobalAtReturn
	}
	o := rawWord(inMemory(address))
	if size == 1 || size == 2 || size == 4 {
		o.raw = integerCast(value.FormHex, int64(size))
	}
	o.textAtAddress = size != 8
	return o, nil
}

// global finds a variable in the debug data, or else in the symbol table.
func (ev *evaluator) global(name string) (operand, error) {
	if ev.file == nil {
		return operand{}, ev.noVariables()
	}
	if v := ev.info.Global(name, ev.pc); v != nil {
		if _, ok := ev.static(0); !ok {
			return operand{}, errGlobalAtReturn
		}
		return operand{storage: ev.locate(v), typ: v.Type}, nil
	}
	if sym, ok := ev.file.Lookup(name); ok {
		if sym.Ambiguous {
			return operand{}, fmt.Errorf("several source files have a static %q, and no debug data tells which is meant", name)
		}
		return ev.data(sym.Addr, sym.Size)
	}
	if len(ev.operands) > 0 && strings.HasPrefix(name, "arg") {
		return operand{}, fmt.Errorf("the marker has only %d operands", len(ev.operands))
	}
	if ev.function == nil || ev.at == AtReturn {
		return operand{}, fmt.Errorf("no global %q, and %w", name, ev.noVariables())
	}
	var have []string
	for _, v := range ev.vars {
		have = append(have, v.name)
	}
	return operand{}, fmt.Errorf("no variable %q in %s at %#x; %s", name, names.Escape(ev.function.Name), ev.pc, listNames(have))
}

func (ev *evaluator) noVariables() error {
	if ev.at == AtReturn {
		return errors.New("a return probe sees no parameters or local variables; use $retval")
	}
	return errors.New("no debug data describes the variables here; build with -g, or name a register such as %di")
}

func listNames(have []string) string {
	if len(have) == 0 {
		return "there are none"
	}
	const most = 40
	if len(have) > most {
		have = append(have[:most:most], "…")
	}
	return "there are: " + names.Escape(strings.Join(have, ", "))
}
