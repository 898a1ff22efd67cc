package capture

import (
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file knows the types of libstdc++ and libc++ by their names.

// stdTemplate is an instance of a class template of the standard library.
type stdTemplate struct {
	name  string // as in "vector"
	args  []string
	llvm  bool // it is libc++'s, in its stable ABI
	cxx11 bool // it is libstdc++'s, in the ABI that came with C++11
}

// parseStd takes a type's name apart. The result is empty for all other types, those nested in such a class too.
func parseStd(name string) (std stdTemplate) {
	rest, ok := strings.CutPrefix(name, "std::")
	if !ok {
		return std
	}
	rest, std.llvm = strings.CutPrefix(rest, "__1::")
	rest, std.cxx11 = strings.CutPrefix(rest, "__cxx11::")
	rest = strings.TrimPrefix(rest, "__cxx1998::")
	std.name, rest, _ = strings.Cut(rest, "<")
	depth, start := 0, 0
	for i, c := range rest {
		switch {
		case c == '<' || c == '(':
			depth++
		case depth > 0 && (c == '>' || c == ')'):
			depth--
		case depth == 0 && (c == ',' || c == '>'):
			std.args, start = append(std.args, strings.TrimSpace(rest[start:i])), i+1
			if c == '>' && start == len(rest) {
				return std
			} else if c == '>' {
				return stdTemplate{}
			}
		}
	}
	return stdTemplate{}
}

// isString reports whether the type is std::string.
func (std stdTemplate) isString() bool {
	return std.name == "basic_string" && len(std.args) == 3 && std.args[0] == "char" && parseStd(std.args[2]).name == "allocator"
}

// stdString describes a C++ string that starts with a pointer and a length. It goes by the type's name,
// since compilers often only declare these types. Their layout is part of their library's ABI.
func stdString(name string) (sequenceType, bool) {
	std := parseStd(name)
	isView := std.name == "basic_string_view" && std.args[0] == "char"
	switch {
	case isView && std.llvm, std.isString() && std.cxx11 && std.args[1] == "std::char_traits<char>":
		return sequenceType{form: value.FormString, pointer: 0, length: 8}, true
	case isView:
		return sequenceType{form: value.FormString, pointer: 8, length: 0}, true
	}
	return sequenceType{}, false
}

// isStdAggregate reports whether t is a type of the library whose raw form reads well.
func isStdAggregate(t *debuginfo.Type) bool {
	return t.Kind == debuginfo.Struct && !t.Incomplete && parseStd(t.Name).name == "pair"
}

// sizeOf returns the size of a type. It knows that of std::string, which compilers often only declare.
func sizeOf(declared *debuginfo.Type) int64 {
	if t := declared.Strip(); t.Incomplete {
		switch std := parseStd(t.Name); {
		case std.isString() && std.llvm:
			return 24
		case std.isString() && std.cxx11:
			return 32
		}
	}
	return declared.Size()
}
