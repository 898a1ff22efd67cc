package capture

import (
	"errors"
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Point says at which moment of a call expressions are evaluated.
type Point uint8

// The points.
const (
	AtInsn   Point = iota // before any instruction
	AtEntry               // before a function's first instruction
	AtReturn              // in a uretprobe on the function that starts there
)

// HelperPrefix starts the names of fetches that are not values by themselves: the parts of a
// struct, and the pointers that are fetched to check that a value could be read.
const HelperPrefix = "__"

// operand is what an expression stands for.
type operand struct {
	storage storage
	offset  int64           // of the value in its storage, in bytes
	typ     *debuginfo.Type // nil for a raw fetch, which is of type raw
	raw     cast
	// textAtAddress makes a string the bytes at the operand's own address, as in
	// +0(%di):string, and not those that its value points at.
	textAtAddress bool
	shift, width  int64 // of a bit-field
	// index, if set, is a register that is scaled and added to the address.
	index *register
	scale int64
}

// request is one value that the user asked for.
type request struct {
	field, label string // its names in the event's format and in listings
	operand
	cast cast
}

// At plans expressions in perf probe's syntax, in terms of the state at pc, and
// names each fetch. A value's own fetch has the name and the type that perf
// probe would give it. A variable that exists but is optimised out at pc is
// unknown and has no fetch. A global is read relative to rip, which must be pc.
func (p *Planner) At(pc addr.Virt, at Point, exprs []string) (Capture, []string, error) {
	ev := p.newEvaluator(pc, at)
	var requests []request
	for _, text := range exprs {
		var err error
		if requests, _, err = ev.appendText(requests, text); err != nil {
			return Capture{}, nil, err
		}
	}
	return p.plan(requests)
}

// appendText parses an expression, and adds the values that it asks for.
func (ev *evaluator) appendText(requests []request, text string) ([]request, expression, error) {
	e, err := parseExpression(text)
	if err == nil {
		requests, err = ev.appendRequests(requests, e)
	}
	if err != nil {
		return nil, e, fmt.Errorf("value %q: %w", text, err)
	}
	return requests, e, nil
}

func (ev *evaluator) appendRequests(requests []request, e expression) ([]request, error) {
	if e.body == "$params" || e.body == "$vars" {
		if e.name != "" || e.cast.form != "" {
			return nil, errors.New("it stands for several values, so it takes no name or type")
		}
		if ev.function == nil || ev.at == AtReturn {
			return nil, ev.noVariables()
		}
		for _, v := range ev.vars {
			if v.param || e.body == "$vars" {
				requests = append(requests, request{field: v.name, label: v.name, operand: operand{storage: v.storage, typ: v.typ}})
			}
		}
		return requests, nil
	}
	o, err := ev.evaluate(e.body)
	if err != nil {
		return nil, err
	}
	r := request{field: e.fieldName(len(requests)), operand: o, cast: e.cast}
	if r.label = r.field; e.name == "" && e.body == "$retval" {
		r.label = resultName
	}
	return append(requests, r), r.check(&ev.opts.Limits)
}

// check reports a cast that does not suit the operand.
func (r *request) check(limits *fetch.Limits) error {
	_, inMemory := r.storage.address(r.offset)
	if r.cast.Count > 0 && len(r.storage) > 0 && !inMemory {
		return errors.New("an array must be in memory, as in +0(%di):x8[16]")
	}
	if r.typ == nil {
		if p, ok := r.storage.find(0); ok {
			return limits.Check(p.at.load().arg(blockType))
		}
		return nil
	}
	t := r.typ.Strip()
	if _, isString := sequenceOf(t); r.cast.form == value.FormKString && !isString &&
		t.Kind != debuginfo.Pointer && t.Kind != debuginfo.Array {
		return fmt.Errorf("its type is %s, but a string needs a pointer or an array", r.typ)
	}
	return nil
}

func (p *Planner) plan(requests []request) (Capture, []string, error) {
	overflow := false
	c, fields := p.fitNamed(p.opts.Limits.Params, func(b *builder) (nodes []value.Node) {
		taken := map[string]bool{}
		for _, r := range requests {
			r.field = freeFieldName(r.field, taken)
			n := b.request(r)
			n.Name = r.label
			nodes = append(nodes, n)
		}
		overflow = b.overflow
		return nodes
	})
	if overflow && len(requests) > p.opts.Limits.Params.Fetches {
		return Capture{}, nil, fmt.Errorf("%d values are too many for one probe, which takes %d", len(requests), p.opts.Limits.Params.Fetches)
	}
	return c, fields, nil
}
