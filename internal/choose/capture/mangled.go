package capture

import (
	"bytes"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// maxMangled bounds a symbol, since the demangler's recursion has no limit of its own.
const maxMangled = 2048

// mangledParam is what a mangled name says of a parameter that takes one register.
type mangledParam struct {
	form      value.Form   // FormUnknown for a floating-point number, which takes none
	width     int64        // also of a float or a double, but not of a long double
	reference bool         // the register holds the address of such a value
	text      sequenceType // of a FormString, which is always a reference
}

func (param mangledParam) inVector() bool { return param.form == value.FormUnknown && param.width > 0 }

// mangledSignature is the parameters of a C++ function without debug data.
type mangledSignature struct {
	params []mangledParam
	// rest counts the parameters that cannot be located. They start at the first class or
	// enumeration by value, whose name does not say how it is passed.
	rest     int
	variadic bool
	// The hidden parameters come first: the address of a large result, then this.
	// The name leaves open how many there are.
	minHidden, maxHidden int
	member               bool // the this pointer is certainly among them
	resultKnown          bool // the result certainly needs no hidden parameter
	base                 bool // a table of virtual bases may follow this
	// passed holds the numbers of the XMM registers that callers certainly fill, if the engine can fetch them.
	passed x86.RegSet
}

var completeVariant = strings.NewReplacer("C2", "C1", "D2", "D1")

var builtinParams = map[string]mangledParam{
	"bool": {form: value.FormBool, width: 8}, "char": {form: value.FormChar, width: 8},
	"signed char": {form: value.FormInt, width: 8}, "unsigned char": {form: value.FormUint, width: 8},
	"short": {form: value.FormInt, width: 16}, "unsigned short": {form: value.FormUint, width: 16},
	"int": {form: value.FormInt, width: 32}, "unsigned int": {form: value.FormUint, width: 32},
	"long": {form: value.FormInt, width: 64}, "unsigned long": {form: value.FormUint, width: 64},
	"long long": {form: value.FormInt, width: 64}, "unsigned long long": {form: value.FormUint, width: 64},
	"wchar_t": {form: value.FormInt, width: 32}, "char8_t": {form: value.FormUint, width: 8},
	"char16_t": {form: value.FormUint, width: 16}, "char32_t": {form: value.FormUint, width: 32},
	"float": {width: 32}, "double": {width: 64}, "long double": {},
}

// mangledSignature returns fn's parameters, or nil if its name and its code do not determine where
// they are.
func (p *Planner) mangledSignature(fn *objfile.Func) *mangledSignature {
	symbol := fn.Symbol
	// A constructor's or destructor's two variants are one function where the class has no virtual bases.
	if complete := completeVariant.Replace(symbol); slices.Contains(fn.Aliases, complete) {
		symbol = complete
	}
	sig := parseMangled(symbol)
	if sig == nil {
		return nil
	}
	code := p.usage(fn)
	var widths []int // of the widest read of each argument register
	needed := 0
	for i, r := range sysvArgs {
		if widths = append(widths, code.read[origin{kind: ofRegister, reg: r}]); widths[i] > 0 {
			needed = i + 1
		}
	}
	ints := 0
	for _, param := range sig.params {
		if param.form != value.FormUnknown {
			ints++
		}
	}

	if sig.rest == 0 && !sig.variadic {
		sig.minHidden = max(sig.minHidden, needed-ints)
	}
	if code.returnsNumber && !sig.resultKnown {
		sig.maxHidden--
	}
	for i := range min(sig.maxHidden, len(widths)) {
		if widths[i] > 0 && widths[i] < 8 { // too narrow for a pointer, so not a hidden parameter
			sig.maxHidden = min(sig.maxHidden, i)
		}
	}
	if sig.minHidden != sig.maxHidden {
		return nil
	}

	// See provenSlots for what LLVM does to arguments that are not used.
	comment, _ := p.file.Section(".comment")
	llvm := len(comment) == 0 && !fn.Exported || bytes.Contains(comment, []byte("clang"))
	if llvm {
		for _, width := range widths[sig.minHidden:min(sig.minHidden+ints, len(widths))] {
			if width == 0 {
				return nil
			}
		}
		if sig.member && widths[sig.minHidden-1] == 0 {
			sig.member = false
		}
		if !fn.Exported && !fn.Global {
			return nil
		}
	}
	if p.opts.Limits.Vectors && slices.ContainsFunc(sig.params, mangledParam.inVector) {
		sig.passed = p.passedVectors(fn, llvm)
	}
	return sig
}

// passedVectors returns the XMM registers that hold an argument if fn has one for them. With LLVM, only a read proves that.
func (p *Planner) passedVectors(fn *objfile.Func, llvm bool) (passed x86.RegSet) {
	code := p.withVectors().usage(fn)
	for r := range x86.Reg(sysvVectorArgs) {
		if !llvm || code.read[origin{kind: ofVector, reg: r}] > 0 {
			passed |= x86.Regs(r)
		}
	}
	return passed
}

func parseMangled(symbol string) (sig *mangledSignature) {
	symbol, _, _ = strings.Cut(symbol, "@")
	if !strings.HasPrefix(symbol, "_Z") || len(symbol) > maxMangled || strings.Contains(symbol, ".") {
		return nil
	}
	defer func() {
		if recover() != nil { // the demangler panics on some damaged names
			sig = nil
		}
	}()
	tree, _ := demangle.ToAST(symbol)
	typed, ok := tree.(*demangle.Typed)
	if !ok {
		return nil
	}
	sig = &mangledSignature{}
	typ := typed.Type
	if method, ok := typ.(*demangle.MethodWithQualifiers); ok {
		typ, sig.member = method.Method, true
	}
	function, ok := typ.(*demangle.FunctionType)
	if !ok {
		return nil
	}
	sig.hidden(symbol, typed.Name, function.Return)
	sig.addParams(function.Args)
	return sig
}

// hidden bounds the number of hidden parameters.
func (sig *mangledSignature) hidden(symbol string, name, result demangle.AST) {
	scoped := false
	for done := false; !done; {
		switch n := name.(type) {
		case *demangle.Template:
			name = n.Name
		case *demangle.TaggedName:
			name = n.Name
		case *demangle.Qualified:
			scope, _ := n.Scope.(*demangle.Name)
			name, scoped = n.Name, scoped || scope == nil || scope.Name != "std"
		case *demangle.Constructor, *demangle.Destructor:
			// The variant for a base class has a second hidden parameter if there are virtual bases.
			sig.member, sig.resultKnown, done = true, true, true
			sig.base = strings.Contains(symbol, "C2") || strings.Contains(symbol, "D2") || strings.Contains(symbol, "CI2")
		default:
			done = true
		}
	}
	if _, ok := mangledType(result); ok || isBuiltin(result, "void") {
		sig.resultKnown = true
	}
	if sig.member {
		sig.minHidden = 1
	}
	for _, possible := range []bool{sig.member || scoped, !sig.resultKnown, sig.base} {
		if possible {
			sig.maxHidden++
		}
	}
}

func (sig *mangledSignature) addParams(args []demangle.AST) {
	for _, arg := range args {
		param, ok := mangledType(arg)
		switch pack := packOf(arg); {
		case pack != nil:
			sig.addParams(pack.Args)
		case isBuiltin(arg, "..."):
			sig.variadic = true
		case ok && sig.rest == 0:
			sig.params = append(sig.params, param)
		default:
			sig.rest++
		}
	}
}

func packOf(t demangle.AST) *demangle.ArgumentPack {
	if list, ok := t.(*demangle.ExprList); ok {
		return &demangle.ArgumentPack{Args: list.Exprs}
	}
	pack, _ := t.(*demangle.ArgumentPack)
	return pack
}

func unqualified(t demangle.AST) demangle.AST {
	for {
		q, ok := t.(*demangle.TypeWithQualifiers)
		if !ok {
			return t
		}
		t = q.Base
	}
}

func isBuiltin(t demangle.AST, name string) bool {
	b, ok := unqualified(t).(*demangle.BuiltinType)
	return ok && b.Name == name
}

func mangledType(t demangle.AST) (mangledParam, bool) {
	pointer := mangledParam{form: value.FormPointer, width: 64}
	var referent demangle.AST
	switch t := unqualified(t).(type) {
	case *demangle.BuiltinType:
		param, ok := builtinParams[t.Name]
		return param, ok
	case *demangle.PointerType:
		if isBuiltin(t.Base, "char") {
			pointer.form = value.FormCString
		} else if _, ok := t.Base.(*demangle.FunctionType); ok {
			pointer.form = value.FormFunc
		}
		return pointer, true
	case *demangle.ReferenceType:
		referent = t.Base
	case *demangle.RvalueReferenceType:
		referent = t.Base
	default:
		return mangledParam{}, false
	}
	if param, ok := mangledType(referent); ok && param.form != value.FormUnknown && !param.reference {
		param.reference = true
		return param, true
	}
	if class, ok := unqualified(referent).(*demangle.Template); ok {
		if text, ok := stdString(demangle.ASTToString(class, demangle.MaxLength(10))); ok {
			return mangledParam{form: text.form, reference: true, text: text}, true
		}
	}
	return pointer, true
}

func (sig *mangledSignature) nodes(b *builder) (nodes []value.Node) {
	if sig.member {
		this := sysvArgs[sig.minHidden-1]
		if sig.base {
			this = sysvArgs[0]
		}
		nodes = append(nodes, b.scalar("this", value.FormPointer, inRegister(this), 0, 64))
	}
	regs, vector := sysvArgs[sig.minHidden:], x86.Reg(0)
	for i, param := range sig.params {
		var n value.Node
		switch {
		case param.form != value.FormUnknown && len(regs) > 0:
			n, regs = param.node(b, expr{reg: regs[0]}), regs[1:]
		case param.inVector() && vector < sysvVectorArgs:
			if sig.passed.Has(vector) {
				n = b.scalar("", value.FormFloat, computed(expr{vector: true, reg: vector}), 0, param.width)
			}
			vector++
		}
		n.Name = argName(i)
		nodes = append(nodes, n)
	}
	for i := range sig.rest {
		nodes = append(nodes, value.Node{Name: argName(len(sig.params) + i)})
	}
	return nodes
}

func (param mangledParam) node(b *builder, reg expr) value.Node {
	if !param.reference {
		return param.at(b, computed(reg))
	}
	size := param.width / 8
	if param.form == value.FormString {
		size = sequenceBytes
	}
	if n := b.referent(computed(reg), 0, size, param.form == value.FormString, func(st storage) value.Node { return param.at(b, st) }); known(n) {
		return n
	}
	return b.scalar("", value.FormPointer, computed(reg), 0, 64)
}

// at returns the node of the value itself, and not of a reference to it.
func (param mangledParam) at(b *builder, st storage) value.Node {
	switch param.form {
	case value.FormString:
		if n, ok := b.counted(param.text, st, 0); ok {
			return n
		}
		return value.Node{}
	case value.FormCString:
		if n, ok := b.contents(param.form, st, 0); ok {
			return n
		}
		param.form = value.FormPointer
	}
	return b.scalar("", param.form, st, 0, param.width)
}
