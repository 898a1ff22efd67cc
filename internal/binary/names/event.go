package names

import (
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxEventName is the most bytes in the name of an event or of its group (MAX_EVENT_NAME_LEN, less its NUL).
const MaxEventName = 63

// Identifier turns s into a name that an event or a field can have, of at most limit bytes.
func Identifier(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		if isWordRune(r) {
			return r
		}
		return '_'
	}, s)
	if s == "" || unicode.IsDigit(rune(s[0])) {
		s = "_" + s
	}
	return s[:min(len(s), limit)]
}

// Event returns the listing's name for a function of an object, such as
// "probe_libc:fopen". It is escaped, and has no spaces.
func Event(objectPath, shortName string) string {
	// Like perf's convert_exec_to_group, take the file's name as far as it is an identifier.
	object := filepath.Base(objectPath)
	if end := strings.IndexFunc(object, func(r rune) bool { return !isWordRune(r) }); end >= 0 {
		object = object[:end]
	}
	name := strings.NewReplacer(", ", ",", "> >", ">>").Replace(Escape(shortName))
	return "probe_" + object + ":" + strings.Join(strings.FieldsFunc(name, unicode.IsSpace), "_")
}

func isWordRune(r rune) bool { return r < utf8.RuneSelf && isWordByte(byte(r)) }
