package output

import (
	"encoding/json"
	"fmt"
	"unicode"
	"unicode/utf16"
)

// MarshalJSON returns a line of JSON that is safe on a terminal: encoding/json lets some control characters pass.
func MarshalJSON(data any) ([]byte, error) {
	text, err := json.Marshal(data)
	safe := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if unicode.IsPrint(r) {
			safe = append(safe, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return append(safe, '\n'), err
}
