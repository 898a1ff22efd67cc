package pair

import "github.com/gouprobe/gouprobe/internal/read/stackwalk"

// Form is what some hits have in common: all but their time and their place on the stack.
// The zero value is that of hits which only the other methods of [Pairer] can handle.
type Form struct {
	Kind FormKind
	// Hit is one of them, at a made-up place on the stack and without a Sample. At a return address, its Caller is that address.
	Hit      Hit
	SPChange uint64 // from the hit before
	// Entry is as for [Pairer.Enter], and Target and Jump are as for [Pairer.Jumped].
	Entry  *stackwalk.Location
	Target uint64
	Jump   *Jump
}

// FormKind names the method that would handle a hit.
type FormKind uint8

// The kinds.
const (
	FormOther FormKind = iota
	FormEnter
	FormLeave
	FormJumped
	FormMayHaveJumped
	FormResumed
)

// action is what a usual hit does.
type action uint8

const (
	undescribed action = iota
	unusual
	opens
	closes
	jumps
	resumes
	passes // it only costs time
)

// rule is a Form, reduced to what a [Run] compares at each hit. It fills a line of the cache.
type rule struct {
	spChange uint64
	toPos    uint64 // from rsp at the hit before to the position of the call that the hit is about
	frame    uint64 // from the position of a new call to that of its caller
	// returnsTo is the return address of a new call, or of the one that is resumed from.
	returnsTo uint64
	key       funcKey
	// The hit is proven to be usual in a call of the function in, or after the jump with the template afterJump.
	in        funcKey
	afterJump uint16
	// group is the first template whose calls are summed up with this one's.
	group  uint16
	label  int32 // the function's
	action action
	// passesBelow says that the hit changes nothing where it is deeper in the stack than the innermost call.
	passesBelow bool
	_           [6]byte
}

// funcKey stands for a function at one address. A function may have several keys, but no key two functions.
type funcKey uint64

func (p *Pairer) keyOf(fn *Func, bias uint64) funcKey {
	if fn.key == 0 || fn.keyBias != bias {
		p.keys++
		fn.key, fn.keyBias = p.keys, bias
	}
	return fn.key
}

// described is a Form in use.
type described struct {
	Form
	from *stackwalk.Location // where an entry returns to
}

// describe makes the rule of a template.
func (r *Run) describe(p *Pairer, space *stackwalk.Process, template int) {
	for template >= len(r.forms) {
		r.forms = append(r.forms, described{})
	}
	f := &r.forms[template]
	f.Form = r.formOf(template)
	h, made := &f.Hit, &r.rules[template]
	*made = rule{action: unusual, spChange: f.SPChange, toPos: f.SPChange + h.Pos - h.SP, returnsTo: h.Caller, passesBelow: h.Helper}
	if f.Kind == FormOther {
		return
	}
	switch made.key, made.label = p.keyOf(h.Func, h.Bias), h.Func.Label; f.Kind {
	case FormEnter:
		if space.Trampoline(h.Caller) || h.Caller == 0 || h.Func.Returns == ReturnsUretprobe {
			return
		}
		f.from, made.action, made.group = space.ReturnTo(h.Caller), opens, r.groupOf(template, p.Stacks)
	case FormLeave:
		made.action = closes
	case FormJumped:
		made.action = jumps
	case FormMayHaveJumped:
		if made.action, made.passesBelow = jumps, true; h.staysInFunc(f.Target) {
			made.action = passes
		}
	case FormResumed:
		if !h.Func.Cover.blindAt(h.Caller - 1 - h.Bias) {
			made.action, made.toPos, made.passesBelow = resumes, made.toPos-8, true
		}
	}
}

// groupOf returns the first template of the same function and, if stacks matter, the same return address.
func (r *Run) groupOf(template int, stacks bool) uint16 {
	key := [2]uint64{uint64(r.rules[template].key)}
	if stacks {
		key[1] = r.rules[template].returnsTo
	}
	group, known := r.groups[key]
	if !known {
		group, r.groups[key] = uint16(template), uint16(template)
	}
	return group
}

// prove extends the rule of a template to the innermost call of a run, and reports whether it has. root is the run's.
// The conditions are those of Enter, Leave and Jumped.
func (r *Run) prove(template int, top *nested, root *call) bool {
	h, rule := &r.forms[template].Hit, &r.rules[template]
	if rule.action == unusual || rule.action == resumes {
		return false
	}
	c := call{fn: root.fn, bias: root.bias}
	if top != &r.calls[0] {
		entry := &r.forms[top.template].Hit
		c.fn, c.bias, c.ret = entry.Func, entry.Bias, entry.Caller
	}
	if top.jump != 0 {
		c.jumped, c.target, c.jump = true, r.forms[top.jump].Target, r.forms[top.jump].Jump
	}
	inFunc, afterJump := c.fn == h.Func, c.leadsInto(h)
	if rule.action == opens {
		if inFunc = !c.jumped && c.fn.contains(h.Caller-1-c.bias); inFunc {
			rule.frame = stackwalk.CFA(r.forms[template].from, h.Pos+8, h.BP) - 8 - h.Pos
			inFunc = rule.frame != 0 && rule.frame <= maxGap
		}
		afterJump = afterJump || c.jumped && (c.jump.ToTraced || h.Func.Cover.resumesAt(h.Caller-h.Bias))
	}
	before := *rule
	if inFunc {
		rule.in = top.key
	}
	if afterJump {
		rule.afterJump = top.jump
	}
	return rule.in != before.in || rule.afterJump != before.afterJump
}
