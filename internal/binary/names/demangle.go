// Package names turns symbols into the names that people read and type, matches
// patterns against them, and keeps foreign text from acting on a terminal.
package names

import (
	"strings"
	"unicode/utf8"

	"github.com/ianlancetaylor/demangle"
)

// The demangler recurses once or more for each byte, and a short symbol can stand for an enormous
// name, so both the input and the output are bounded.
const (
	maxMangled = 1 << 14
	maxNodes   = 1 << 20 // of the syntax tree, with its shared parts written out
	shortBits  = 10      // Short gives at most 1 KiB
	fullBits   = 16
	cutMark    = "..."
)

// Short returns a function's name without parameters, return type or Rust hash.
// A clone keeps its suffix, as in ns::foo.isra.0. A name of over 1 KiB loses its
// template arguments, and is cut if that is not enough. Symbols that are not
// mangled, such as those of C and Go, stay as they are. The result is not escaped.
func Short(symbol string) string {
	base, suffix := splitSuffix(symbol)
	name, ok := demangled(base, shortBits, demangle.NoParams)
	if ok && len(name) >= 1<<shortBits {
		name, ok = bare(base)
	}
	if !ok {
		return capped(symbol, shortBits)
	}
	return capped(name+suffix, shortBits)
}

// bare is Short without template arguments and ABI tags.
func bare(base string) (string, bool) {
	name, ok := demangled(base, shortBits, demangle.NoParams, demangle.NoTemplateParams, demangle.NoEnclosingParams, demangle.NoABITags)
	return strings.NewReplacer("::<>", "", "<>", "").Replace(name), ok
}

// Full returns the whole demangled name, with parameters, up to 64 KiB.
func Full(symbol string) string {
	base, suffix := splitSuffix(symbol)
	if !isRust(base) {
		base, suffix = withoutVersion(symbol), ""
	}
	name, ok := demangled(base, fullBits)
	if !ok {
		return capped(symbol, fullBits)
	}
	return capped(name+suffix, fullBits)
}

// withParams is Full without the result's type, which only a template's symbol has.
func withParams(symbol string) string {
	full, short := Full(symbol), Short(symbol)
	if i := strings.Index(full, strings.TrimSuffix(short, Suffix(symbol))+"("); i > 0 {
		return full[i:]
	}
	return full
}

func isMangled(symbol string) bool {
	return strings.HasPrefix(symbol, "_Z") || strings.HasPrefix(symbol, "_R")
}

func isRust(base string) bool { return strings.HasPrefix(base, "_R") || legacyRustEnd(base) > 0 }

// legacyRustEnd returns the length of a name in Rust's older mangling, or 0 for any other name.
// That mangling is C++'s with a last element of "h" and 16 digits, and its names may hold dots.
func legacyRustEnd(symbol string) int {
	const hash = len("17h0123456789abcdefE")
	end := len(symbol)
	if i := strings.LastIndex(symbol, "E."); i >= 0 && !strings.HasSuffix(symbol, "E") {
		end = i + 1
	}
	if end > hash && strings.HasPrefix(symbol, "_ZN") && strings.HasPrefix(symbol[end-hash:], "17h") && symbol[end-1] == 'E' {
		return end
	}
	return 0
}

func withoutVersion(symbol string) string {
	name, _, _ := strings.Cut(symbol, "@")
	return name
}

// Suffix returns what the optimiser appended to a symbol of C, C++ or Rust, such as ".isra.0".
func Suffix(symbol string) string {
	if isMangled(symbol) {
		_, suffix := splitSuffix(symbol)
		return suffix
	}
	symbol = withoutVersion(symbol)
	if i := strings.IndexByte(symbol, '.'); i >= 0 {
		return symbol[i:]
	}
	return ""
}

// splitSuffix separates a mangled name from what the optimiser appended. The hash that LLVM appends
// when it makes a static global is dropped.
func splitSuffix(symbol string) (base, suffix string) {
	if !isMangled(symbol) {
		return symbol, ""
	}
	symbol = withoutVersion(symbol)
	end := legacyRustEnd(symbol)
	if end == 0 {
		if end = strings.IndexByte(symbol, '.'); end < 0 {
			return symbol, ""
		}
	}
	base, suffix = symbol[:end], symbol[end:]
	if head, hash, ok := strings.Cut(suffix, ".llvm."); ok {
		suffix = head + strings.TrimLeft(hash, "0123456789ABCDEF")
	}
	return base, suffix
}

// demangled gives at most 1<<bits bytes.
func demangled(symbol string, bits int, options ...demangle.Option) (name string, ok bool) {
	if !isMangled(symbol) || len(symbol) > maxMangled {
		return "", false
	}
	defer func() {
		if recover() != nil { // the library's own checks panic on some malformed names
			name, ok = "", false
		}
	}()
	options = append(options, demangle.MaxLength(bits))
	if isRust(symbol) {
		name, err := demangle.ToString(symbol, options...)
		return name, err == nil && name != ""
	}
	tree, err := demangle.ToAST(symbol, options...)
	if err != nil {
		return "", false
	}
	// Printing stops at the length limit, but the search for a parameter pack
	// prints nothing, and visits a shared part as often as it is used.
	if (strings.Contains(symbol, "Dp") || strings.Contains(symbol, "sp") || strings.Contains(symbol, "sZ")) && !withinNodeLimit(tree) {
		return "", false
	}
	name = demangle.ASTToString(tree, options...)
	return name, name != ""
}

func withinNodeLimit(tree demangle.AST) bool {
	nodes := 0
	tree.Traverse(func(demangle.AST) bool {
		nodes++
		return nodes < maxNodes
	})
	return nodes < maxNodes
}

// capped marks a name that reached its limit, and cuts it between characters.
func capped(s string, bits int) string {
	if len(s) < 1<<bits {
		return s
	}
	end := 1<<bits - len(cutMark)
	for limit := end - utf8.UTFMax; end > limit && !utf8.RuneStart(s[end]); {
		end--
	}
	return s[:end] + cutMark
}
