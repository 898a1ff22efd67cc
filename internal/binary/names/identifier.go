package names

import (
	"strings"
	"unicode"
)

// MaxEventName is the most bytes in the name of an event or of its group (MAX_EVENT_NAME_LEN, less its NUL).
const MaxEventName = 63

// Identifier turns s into a name that an event or a field can have, of at most limit bytes.
func Identifier(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, s)
	if s == "" || unicode.IsDigit(rune(s[0])) {
		s = "_" + s
	}
	return s[:min(len(s), limit)]
}
