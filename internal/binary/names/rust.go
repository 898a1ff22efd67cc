package names

import (
	"regexp"
	"strconv"
	"strings"
)

// pathRoot finds the first element of each path in a demangled name.
var pathRoot = regexp.MustCompile(`(?:^|[^:\w])(\w+)::`)

// IsRust reports whether a symbol has one of Rust's manglings.
func IsRust(symbol string) bool {
	base, _ := splitSuffix(symbol)
	return isRust(base)
}

// RustCrates returns the crates of which one holds the source of a Rust function, and whether the
// symbol is Rust's. There are none for a method of a built-in type, such as <[T]>::len.
func RustCrates(symbol string) (crates []string, ok bool) {
	if !IsRust(symbol) {
		return nil, false
	}
	if crate := v0Crate(symbol); crate != "" {
		return []string{crate}, true
	}
	name := Short(symbol)
	if !strings.HasPrefix(name, "<") {
		crate, _, _ := strings.Cut(name, "::")
		return []string{crate}, true
	}
	self, trait := splitQualified(name)
	if strings.HasPrefix(symbol, "_R") { // a trait's own method, for some type
		crate, _, _ := strings.Cut(trait, "::")
		return []string{crate}, true
	}
	// The older mangling leaves generic parameters unfilled, so by the orphan rule the impl is in a
	// crate that its header mentions.
	for _, m := range pathRoot.FindAllStringSubmatch(self+" "+trait, -1) {
		crates = append(crates, m[1])
	}
	return crates, true
}

// splitQualified returns the parts of a name that starts with <self as trait>, or with <self>.
func splitQualified(name string) (self, trait string) {
	depth, as := 0, -1
	for i := range len(name) {
		switch {
		case name[i] == '<':
			depth++
		case name[i] == '>' && name[i-1] != '-':
			if depth--; depth == 0 && as < 0 {
				return name[1:i], ""
			} else if depth == 0 {
				return name[1:as], name[as+len(" as ") : i]
			}
		case depth == 1 && strings.HasPrefix(name[i:], " as "):
			as = i
		}
	}
	return name, "" // it was cut
}

// v0Root matches a symbol of the v0 mangling up to the name of the crate in which its path starts. For
// a method in an impl, that is the crate of the impl. The demangled name does not show it.
var v0Root = regexp.MustCompile(`^_R(?:I|N[a-zA-Z]|[MX](?:s[0-9a-zA-Z]*_)?)*C(?:s[0-9a-zA-Z]*_)?u?([0-9]{1,4})_?`)

func v0Crate(symbol string) string {
	m := v0Root.FindStringSubmatch(symbol[:min(len(symbol), 256)])
	if m == nil {
		return ""
	}
	n, _ := strconv.Atoi(m[1])
	rest := symbol[len(m[0]):]
	return rest[:min(n, len(rest))]
}
