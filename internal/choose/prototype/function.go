package prototype

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

// This file turns a declaration into a Function, and checks that its annotations suit its types.

// allowOnlyLook refuses the annotations that a member or a typedef cannot have.
func (a *annotations) allowOnlyLook() {
	if v := a.value; v.In || v.Out || v.If != nil || v.Max.Factor != 0 || a.printf || a.fails != nil || a.setsErrno || a.returnsErrno {
		a.first.refuse("a member or a typedef cannot have this annotation; move it to the declaration of a function")
	}
}

// value returns what d declares, if its annotations suit its type.
func (p *parser) value(d *declaration) Value {
	if d.fails != nil || d.setsErrno || d.returnsErrno || d.flags || d.next != nil {
		d.first.refuse("an annotation here is out of place; put fails, sets_errno and returns_errno before a function, flags after enum, and next before ...")
	}
	v, t := d.value, d.typ
	v.Name, v.Type = d.name.text, t
	numeric := t
	for numeric.Kind == Array || numeric.Kind == Pointer && (v.In || v.Out) {
		numeric = numeric.Elem
	}
	forPointers := v.In || v.Out || d.printf || v.Max.Factor != 0 || v.Style >= Address && v.Style <= Socket
	switch {
	case t.Kind == Unknown:
	case forPointers && t.Kind != Pointer:
		d.first.refuse("the annotation here is for a pointer; remove it, or correct the type")
	case (v.Names != nil || v.Style >= Octal && v.Style <= Character) && !numeric.Integer():
		d.first.refuse("the annotation here is for an integer; remove it, or correct the type")
	case v.Style == List && t.Elem.Kind != Pointer:
		d.first.refuse("list is for a pointer to pointers; remove it, or correct the type")
	case (v.In || v.Out) && v.Length.Factor == 0 && v.Style != Text && t.Elem.Kind == Void:
		d.first.refuse("a void * does not say how much lies behind it; give the length, as in in(size) or out(ret)")
	}
	if d.printf {
		v.Style = Text
	}
	return v
}

// function returns the function that d declares.
func (p *parser) function(d *declaration) *Function {
	f := *d.typ.function
	f.Shipped, f.Fails, f.SetsErrno, f.ReturnsErrno = p.shipped, d.fails, d.setsErrno, d.returnsErrno
	result := declaration{annotations: annotations{first: d.first, value: d.value, printf: d.printf}, name: token{text: Result}, typ: f.Result.Type}
	f.Result = p.value(&result)
	if d.printf || d.value.In || d.value.If != nil {
		d.first.refuse("printf, in and if are for parameters; move this one before its parameter")
	}
	switch {
	case f.Fails != nil:
	case f.ReturnsErrno:
		f.Fails = &Condition{Name: Result, op: "!=", Ranges: [][2]int64{{0, 0}}}
	case f.SetsErrno && f.Result.Type.Kind == Pointer:
		f.Fails = &Condition{Name: Result, op: "==", Ranges: [][2]int64{{0, 0}}}
	case f.SetsErrno:
		f.Fails = &Condition{Name: Result, op: "==", Ranges: [][2]int64{{-1, -1}}}
	}
	if f.Fails != nil && f.Fails.Name != Result {
		d.name.refuse("the failure of %v must be a test of ret, such as ret < 0; rewrite it so", d.name)
	}
	f.Params, f.Next = slices.Clone(f.Params), slices.Clone(f.Next)
	if f.Format == 0 && d.format > 0 && d.format <= len(f.Params) && f.Params[d.format-1].Type.Kind == Pointer {
		f.Format = d.format
	}
	for i := range f.Params {
		f.Params[i].Name = cmp.Or(f.Params[i].Name, "arg"+strconv.Itoa(i+1))
	}
	f.Fails = f.resolve(d.name, f.Fails, true)
	f.checkNames(d.name, &f.Result, true)
	for _, values := range [][]Value{f.Params, f.Next} {
		for i := range values {
			f.checkNames(d.name, &values[i], values[i].Out && !values[i].In)
		}
	}
	return &f
}

// checkNames checks the names in the annotations of v.
func (f *Function) checkNames(function token, v *Value, atReturn bool) {
	for _, name := range slices.Concat(v.Length.Names, v.Max.Names) {
		f.operand(function, name, atReturn)
	}
	v.If = f.resolve(function, v.If, atReturn)
}

// operand returns the type of the value that an annotation names.
func (f *Function) operand(function token, name string, atReturn bool) *Type {
	t := f.Result.Type
	if i := f.Find(name); name != Result && i < 0 {
		function.refuse("an annotation of %v names %q, which is no parameter; correct the name", function, name)
	} else if name != Result {
		t = f.Params[i].Type
	} else if !atReturn {
		function.refuse("an annotation of %v needs ret before the call has returned; use it only with out", function)
	}
	if !t.Integer() && t.Kind != Pointer && t.Kind != Unknown {
		function.refuse("an annotation of %v computes with %s, which is no integer; remove it, or correct the type", function, name)
	}
	return t
}

// resolve returns a condition with the ranges that its operator stands for.
func (f *Function) resolve(function token, parsed *Condition, atReturn bool) *Condition {
	if parsed == nil {
		return nil
	}
	c, n := *parsed, parsed.Ranges[0][0]
	lowest := int64(0)
	if t := f.operand(function, c.Name, atReturn); t.Signed() {
		lowest = math.MinInt64 >> (64 - 8*t.Size)
	}
	switch c.op {
	case "&":
		c.Mask, c.Ranges = uint64(n), [][2]int64{{1, -1}}
	case "!=":
		return c.Not()
	case "<", ">=":
		c.Ranges = [][2]int64{{lowest, n - 1}}
	case "<=", ">":
		c.Ranges = [][2]int64{{lowest, n}}
	}
	if (c.op == "<" || c.op == ">=") && n <= lowest && (lowest < 0 || n == 0) || c.op == "&" && n == 0 {
		function.refuse("a test of %s in the annotations of %v has the same outcome for every value; correct it or the type", c.Name, function)
	}
	if c.op[0] == '>' {
		return c.Not()
	}
	return &c
}
