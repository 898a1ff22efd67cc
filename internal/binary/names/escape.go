package names

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape makes control characters and invalid UTF-8 visible, as \n, \x1b or
// \u202e. It returns s itself if there are none.
func Escape(s string) string {
	if cleanPrefix(s) == len(s) {
		return s
	}
	return string(AppendEscaped(nil, s))
}

// AppendEscaped appends Escape(s) to dst.
func AppendEscaped(dst []byte, s string) []byte {
	for {
		n := cleanPrefix(s)
		dst, s = append(dst, s[:n]...), s[n:]
		if s == "" {
			return dst
		}
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, s[0])
		case r <= 0xffff:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = fmt.Appendf(dst, `\U%08x`, r)
		}
		s = s[size:]
	}
}

// ShellWord returns Escape(s) as one word that is safe to paste into a shell.
func ShellWord(s string) string {
	special := func(r rune) bool { return !isLetter(r) && !strings.ContainsRune("0123456789_.:/@+-", r) }
	if s != "" && !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(Escape(s), "'", `'\''`) + "'"
}

// cleanPrefix returns how many bytes at the start of s need no escape.
func cleanPrefix(s string) int {
	for i := 0; i < len(s); {
		if c := s[i]; ' ' <= c && c <= '~' {
			i++
			continue
		}
		// Format characters (Cf) include those that reverse the text's direction.
		r, size := utf8.DecodeRuneInString(s[i:])
		if size == 1 || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			return i
		}
		i += size
	}
	return len(s)
}
