package output

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
)

func TestJSONIsSafeOnATerminal(t *testing.T) {
	const name = "a\x1b\x7f\u009b\u202e\U000e0001é"
	text, err := MarshalJSON(name)
	var back string
	if err != nil || json.Unmarshal(text, &back) != nil || back != name ||
		strings.ContainsFunc(strings.TrimSpace(string(text)), func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("got %q and %v", text, err)
	}
}
