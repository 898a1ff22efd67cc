package prototype

import (
	"strings"
)

// This file reads the first part of a declaration, which names a type.

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	// qualifiers change neither a type's values nor their place.
	qualifiers = setOf(`const __const __const__ volatile __volatile __volatile__ restrict __restrict __restrict__ _Nullable _Nonnull _Null_unspecified
		extern register auto inline __inline __inline__ _Noreturn noreturn noexcept _Thread_local thread_local __thread __extension__ __cdecl`)
	basicWords = setOf(`void char short int long float double signed __signed __signed__ unsigned _Bool _Complex __complex__ __int128 _Atomic`)
	// otherTypes take parentheses. What they stand for is not known.
	otherTypes     = setOf(`typeof __typeof __typeof__ typeof_unqual _BitInt _Atomic _Static_assert static_assert`)
	attributeWords = setOf(`__attribute__ __attribute __declspec __asm__ __asm asm _Alignas alignas _Pragma throw`)
	otherKeywords  = setOf(`typedef static struct union enum`)
)

func isKeyword(word string) bool {
	return qualifiers[word] || basicWords[word] || otherTypes[word] || attributeWords[word] || otherKeywords[word]
}

// macroLike reports whether a word is spelled as macros are: SQLITE_API, PyAPI_FUNC or __wur.
func macroLike(word string) bool {
	last := word[strings.LastIndexByte(word, '_')+1:]
	return word != "" && isLetter(word[0]) && !isKeyword(word) && (word[0] == '_' || len(word) > 1 && last == strings.ToUpper(last) && last != strings.ToLower(last))
}

// macro passes over a word that can only be a macro, with its arguments.
func (p *parser) macro(d *declaration) bool {
	if t := p.peek(0); !t.isWord() || !macroLike(t.text) && (!t.macro || isKeyword(t.text)) || p.typedefs[t.text] != nil {
		return false
	}
	p.next()
	if p.is("(") && !p.is("(", "*") {
		p.group()
	}
	d.unclear = true
	return true
}

// skipMacroLines passes over lines such as DECLARE_LIST(item) that have no semicolon, and that a new declaration follows.
func (p *parser) skipMacroLines() {
	capitals := func(t token) bool { return t.isWord() && len(t.text) > 3 && t.text[:4] == strings.ToUpper(t.text[:4]) }
	for p.peek(0).first && capitals(p.peek(0)) && p.peek(1).text == "(" && !p.wrapsType() {
		size := 2 + closing(p.tokens[p.at+1:])
		if after := p.peek(size); after.text != "" && (!after.first || !capitals(after) && !isKeyword(after.text) && p.typedefs[after.text] == nil) ||
			after.text == "struct" || after.text == "union" || after.text == "enum" || after.text == "typedef" { // it may change their layout
			return
		}
		p.at += size
	}
}

// macroBeforeName reports whether the next word cannot be the name that is declared, since that is still to come.
func (p *parser) macroBeforeName() bool {
	if !macroLike(p.peek(0).text) {
		return false
	}
	after := p.peek(1)
	if after.text != "(" {
		return after.text == "*" || after.isWord() && !attributeWords[after.text]
	}
	if first := p.peek(2).text; first == "*" || first != "" && isDigit(first[0]) {
		return true
	}
	after = p.peek(2 + closing(p.tokens[p.at+1:]))
	return after.isWord() && !attributeWords[after.text] && !macroLike(after.text) && after.text != "noexcept"
}

// specifiers returns the type that a declaration starts with, or nil if it has none.
//
// A word that is not known is either a macro, such as SQLITE_API, or a type from a header that was not read.
// It counts as a macro only if it is spelled like one and another word gives the type.
func (p *parser) specifiers(d *declaration) *Type {
	var basic []string
	var named, wrapped *Type
	macros, unknown := 0, 0
	for {
		t := p.peek(0)
		typed := named != nil || basic != nil
		switch {
		case p.attribute(d):
		case qualifiers[t.text] || t.text == `"C"`:
			p.next()
		case p.accept("typedef"):
			d.typedef = true
		case p.accept("static"):
			d.static = true
		case otherTypes[t.text] && p.peek(1).text == "(":
			p.next()
			p.group()
			unknown++
		case basicWords[t.text] && (named == nil || strings.Contains(t.text, "omplex") || t.text == "_Atomic"):
			basic = append(basic, strings.Trim(p.next().text, "_"))
		case !typed && (t.text == "struct" || t.text == "union" || t.text == "enum"):
			d.unclear = d.unclear && !strings.HasSuffix(p.tokens[max(p.at-1, 0)].text, "_DECLS")
			named = p.tagged(d)
		case !typed && p.typedefs[t.text] != nil:
			named = p.typedefs[p.next().text]
		case !typed && p.wrapsType():
			wrapped = p.wrappedType()
		case p.macroBeforeName() && p.macro(d), !typed && unknown == 0 && p.onlyMacro(macros) && p.macro(d):
			macros++
		case t.isWord() && !isKeyword(t.text) && p.unknownType(typed, macros+unknown > 0 || wrapped != nil):
			p.next()
			unknown++
		case unknown > 0, named != nil && basic != nil, macros > 0 && len(basic) == 1 && strings.HasSuffix(basic[0], "signed"):
			return &Type{}
		case named != nil:
			return named
		case basic != nil:
			return p.basicType(basic)
		case wrapped != nil:
			return wrapped
		case macros > 0 && !p.is("") && !p.is("}") && !p.is("{"):
			return &Type{}
		default:
			return nil
		}
	}
}

// onlyMacro reports whether the next word, where a type is still missing, is not the name that is declared.
func (p *parser) onlyMacro(before int) bool {
	after := p.peek(1).text
	return before == 0 || after == "" || after == "}"
}

// unknownType reports whether the next word, which is not known, is part of the type and not the name that is declared.
func (p *parser) unknownType(typed, afterUnknown bool) bool {
	after := p.peek(1)
	switch {
	case after.text == "*":
		return true
	case typed:
		return false
	case after.text == "(":
		return p.peek(2).text == "*" || p.peek(3).text == ")" && p.peek(4).text == "("
	}
	return !afterUnknown || after.isWord() && !attributeWords[after.text]
}

// wrapsType reports whether a macro such as CJSON_PUBLIC(char *) comes next, whose argument is the type.
func (p *parser) wrapsType() bool {
	name, first := p.peek(0).text, p.peek(2).text
	if p.peek(1).text != "(" || !macroLike(name) || !p.peek(2).isWord() {
		return false
	}
	end := closing(p.tokens[p.at+1:])
	if end < 0 {
		return false
	}
	isType := basicWords[first] || first == "const" || first == "struct" || first == "enum" || p.typedefs[first] != nil || p.peek(end).text == "*"
	return isType && len(split(p.tokens[p.at+2:p.at+1+end], ",")) == 1 && p.peek(end+2).isWord() &&
		(strings.Contains(name, "API") || strings.Contains(name, "EXPORT") || strings.Contains(name, "PUBLIC"))
}

func (p *parser) wrappedType() *Type {
	defer p.nest()()
	p.at += 2
	var d declaration
	p.declarator(p.specifiers(&d), &d)
	p.expect(")", `")"`)
	return d.typ
}

func (p *parser) basicType(words []string) *Type {
	count := map[string]int{}
	main := ""
	for _, word := range words {
		switch count[word]++; word {
		case "void", "char", "int", "float", "double", "Bool", "int128":
			if main != "" {
				p.tokens[p.at-1].refuse("%q is not a type; add the \",\" or \";\" that is missing, or remove a word", strings.Join(words, " "))
			}
			main = word
		}
	}
	t := scalar(Int, 4)
	switch {
	case main == "void":
		return &Type{Kind: Void}
	case main == "int128" || count["Atomic"] > 0:
		return &Type{}
	case main == "Bool":
		t = scalar(Bool, 1)
	case main == "float":
		t = scalar(Float, 4)
	case main == "double":
		t = scalar(Float, 8<<min(count["long"], 1))
	case main == "char" && len(words) == 1:
		t = scalar(Char, 1)
	case main == "char":
		t = scalar(Int, 1)
	case count["short"] > 0:
		t = scalar(Int, 2)
	case count["long"] > 0:
		t = scalar(Int, 8)
	}
	if count["unsigned"] > 0 && t.Kind == Int {
		t.Kind = Uint
	}
	if count["Complex"]+count["complex"] == 0 {
		return t
	}
	if t.Kind != Float || t.Size > 8 {
		return &Type{}
	}
	return new(layOut(Struct, []Value{{Name: "re", Type: t}, {Name: "im", Type: t}}))
}
