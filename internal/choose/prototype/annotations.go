package prototype

import (
	"cmp"
	"slices"
	"strings"
)

// This file reads attributes: gouprobe's own in [[ ]], which docs/prototypes.md lists, and those of compilers.

// annotations are what the attributes of one declaration say.
type annotations struct {
	annotated bool  // one of them is gouprobe's
	first     token // of those
	value     Value // without its name and its type
	printf    bool
	next      []token // a declaration

	fails                   *Condition
	setsErrno, returnsErrno bool
	format                  int // from gcc's attribute, as in Function

	flags bool
	field uint64
}

var (
	styles = map[string]Style{"octal": Octal, "hex": Hex, "char": Character, "address": Address, "text": Text, "list": List, "sockaddr": Socket, "hidden": Hidden}

	standardAttributes = setOf(`deprecated nodiscard noreturn _Noreturn maybe_unused unsequenced reproducible`)
	// otherABIs are the attributes of gcc and clang that change a layout or a calling convention.
	otherABIs = setOf(`aligned packed mode vector_size ext_vector_type matrix_type transparent_union scalar_storage_order ms_struct randomize_layout hardbool
		ms_abi vectorcall regcall swiftcall swiftasynccall preserve_none interrupt pass_object_size pass_dynamic_object_size`)
)

// attribute reads an attribute of any kind, if one comes next.
func (p *parser) attribute(d *declaration) bool {
	word := strings.Trim(p.peek(0).text, "_")
	switch {
	case p.is("[", "["):
		p.eachAttribute(d, p.annotation)
	case !attributeWords[p.peek(0).text]:
		return false
	case word == "attribute" && p.peek(1).text == "(" && p.peek(2).text == "(":
		p.next()
		p.eachAttribute(d, p.compilerAttribute)
	default:
		for p.next(); qualifiers[p.peek(0).text]; {
			p.next()
		}
		if !p.is("(") {
			p.expect("(", `"("`)
		}
		for _, t := range p.group() {
			if word == "asm" && t.text[0] == '"' {
				d.label += strings.Trim(t.text, `"`)
			}
		}
		d.otherABI = d.otherABI || strings.EqualFold(word, "alignas")
	}
	return true
}

// eachAttribute reads a list in double brackets. It calls read with the name and the arguments of each item.
func (p *parser) eachAttribute(d *declaration, read func(d *declaration, name token, args []token)) {
	open := p.peek(0)
	inner := p.group()
	if closing(inner) != len(inner)-1 {
		open.refuse("the brackets of this attribute do not match; write it as [[name]] or [[name(arguments)]]")
	}
	for _, item := range split(inner[1:len(inner)-1], ",") {
		reader := read
		if len(item) > 2 && item[1].text == "::" {
			if item[0].text != "gouprobe" {
				reader = p.compilerAttribute
			}
			item = item[2:]
		}
		switch {
		case len(item) == 1:
			reader(d, item[0], nil)
		case len(item) > 2 && item[1].text == "(" && closing(item[1:]) == len(item)-2:
			reader(d, item[0], item[2:len(item)-1])
		case len(item) > 0:
			item[0].refuse("the attribute %v is followed by %v; put its arguments in parentheses, and a comma before the next one", item[0], item[1])
		}
	}
}

func (p *parser) compilerAttribute(d *declaration, name token, args []token) {
	word := strings.Trim(name.text, "_")
	d.otherABI = d.otherABI || otherABIs[word]
	if parts := split(args, ","); word == "format" && len(parts) == 3 && len(parts[0]) == 1 &&
		strings.HasSuffix(strings.Trim(parts[0][0].text, "_"), "printf") && evaluate(parts[2], nil).isTrue() {
		d.format = int(evaluate(parts[1], nil).n)
	}
}

func (p *parser) annotation(d *declaration, name token, args []token) {
	if standardAttributes[name.text] || standardAttributes[strings.Trim(name.text, "_")] {
		return
	}
	if !d.annotated {
		d.annotated, d.first = true, name
	}
	v := &d.value
	switch word, bare := name.text, len(args) == 0; {
	case styles[word] != Plain && bare:
		v.Style = styles[word]
	case word == "in" || word == "out":
		if v.In, v.Out = v.In || word == "in", v.Out || word == "out"; !bare {
			v.Length = p.product(name, args)
		}
	case word == "max":
		v.Max = p.product(name, args)
	case word == "if":
		v.If = p.condition(name, args)
	case word == "as":
		v.Names = p.names(name, args)
	case word == "printf" && bare:
		d.printf = true
	case word == "next" && !bare:
		d.next = args
	case word == "fails", word == "sets_errno":
		if d.setsErrno = d.setsErrno || word == "sets_errno"; !bare || word == "fails" {
			d.fails = p.condition(name, args)
		}
	case word == "returns_errno" && bare:
		d.returnsErrno = true
	case word == "flags":
		if d.flags = true; !bare {
			d.field = uint64(p.constant(name, args))
		}
	default:
		name.refuse("the annotation %v is not known in this form; choose from in, out, max(N), if(TEST), as(ENUM), printf, next(PARAMETER), "+
			"fails(TEST), sets_errno, returns_errno, flags, octal, hex, char, address, text, list, sockaddr and hidden", name)
	}
}

func (p *parser) constant(at token, tokens []token) int64 {
	x := evaluate(tokens, p.constants)
	if !x.known {
		at.refuse("%v needs a constant here; write a number, or define the name before this line", at)
	}
	return x.n
}

func (p *parser) names(at token, args []token) *Enum {
	if len(args) == 1 {
		if t := cmp.Or(p.tags["enum "+args[0].text], p.typedefs[args[0].text]); t != nil && t.Look.Names != nil {
			return t.Look.Names
		}
	}
	at.refuse("as(…) needs the name of an enum; define one before this line")
	return nil
}

func (p *parser) product(at token, args []token) Product {
	product := Product{Factor: 1}
	for _, factor := range split(args, "*") {
		if len(factor) == 1 && factor[0].isWord() && !p.constants[factor[0].text].known {
			product.Names = append(product.Names, factor[0].text)
		} else if n := p.constant(at, factor); n > 0 && n < maxSize/product.Factor {
			product.Factor *= n
		} else {
			at.refuse("%v needs a length between 1 and %d; correct the number", at, maxSize)
		}
	}
	return product
}

// condition reads NAME & CONSTANT, a comparison of NAME with a constant, or several == with || between them.
func (p *parser) condition(at token, args []token) *Condition {
	c := &Condition{}
	tests := split(args, "||")
	for _, test := range tests {
		if len(test) < 3 || !slices.Contains([]string{"&", "==", "!=", "<", "<=", ">", ">="}, test[1].text) ||
			len(tests) > 1 && (at.text != "if" || test[1].text != "==" || test[0].text != args[0].text) {
			at.refuse("%v needs a test of one value against a constant, such as ret < 0 or flags & O_CREAT; rewrite it so", at)
		}
		n := p.constant(at, test[2:])
		c.Name, c.op, c.Ranges = test[0].text, test[1].text, append(c.Ranges, [2]int64{n, n})
	}
	return c
}

// variadic reads "...", if that comes next. Each [[ ]] before it describes one argument that it may start with.
func (p *parser) variadic(f *Function) bool {
	start := p.at
	for p.is("[", "[") {
		p.group()
	}
	f.Variadic, p.at = p.is("..."), start
	for f.Variadic && !p.accept("...") {
		var d declaration
		open := p.peek(0)
		if p.attribute(&d); d.next == nil {
			open.refuse("an annotation of ... needs next(PARAMETER); add that, or put [[printf]] before the format")
		}
		end := open
		end.text = ""
		inner := parser{scope: p.scope, tokens: append(slices.Clip(d.next), end), depth: p.depth}
		declared := inner.parameter()
		inner.expect("", `")"`)
		d.name, d.typ, d.next = declared.name, declared.typ, nil
		f.Next = append(f.Next, p.value(&d))
	}
	return f.Variadic
}
