package value

import (
	"encoding/hex"
	"math/big"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/digits"
)

// AppendText appends the value, without its name, as listings show it: in its pretty form. The
// result is safe to print on a terminal.
func (v Value) AppendText(dst []byte) []byte { return AppendText(dst, &v) }

// AppendText is [Value.AppendText] without a copy of the value, which would take longer than a number's text.
func AppendText(dst []byte, v *Value) []byte {
	if v.pretty != nil {
		return AppendText(dst, v.pretty)
	}
	switch v.kind {
	case KindInt, KindUint, KindBool, KindFloat:
		if v.flags&flagHex != 0 {
			return appendHex(dst, v.num)
		}
		return v.appendNumber(dst)
	case KindChar:
		if c := byte(v.num); c >= utf8.RuneSelf {
			return append(hex.AppendEncode(append(dst, `'\x`...), []byte{c}), '\'')
		}
		return strconv.AppendQuoteRune(dst, rune(byte(v.num)))
	case KindEnum:
		return names.AppendEscaped(dst, v.text)
	case KindPointer, KindUnreadable:
		return v.appendAddress(dst)
	case KindString:
		dst = appendQuoted(dst, v.text)
		if v.Cut() {
			dst = append(dst, "..."...)
		}
		return dst
	case KindStruct:
		return append(v.appendFields(append(dst, '{')), '}')
	case KindList:
		return append(v.appendFields(append(dst, '[')), ']')
	case KindVariant:
		return v.appendVariant(dst)
	}
	return append(dst, '?')
}

// named reports whether the fields have names.
func (v *Value) named() bool {
	return v.kind == KindStruct || v.kind == KindVariant && len(v.fields) > 0 && v.fields[0].Name != ""
}

func (v *Value) appendVariant(dst []byte) []byte {
	switch dst = names.AppendEscaped(dst, v.text); {
	case v.named():
		return append(v.appendFields(append(dst, '{')), '}')
	case len(v.fields) > 0 || v.Cut() || v.text == "":
		return append(v.appendFields(append(dst, '(')), ')')
	}
	return dst
}

func (v *Value) null() bool { return v.num == 0 && v.flags&(flagVia|flagInvalid) == 0 }

func (v *Value) appendAddress(dst []byte) []byte {
	if v.null() {
		return append(dst, "NULL"...)
	}
	if v.flags&flagInvalid != 0 {
		return append(dst, "<invalid>"...)
	}
	dst = appendHex(dst, v.num)
	switch {
	case len(v.fields) > 0:
		return AppendText(append(dst, "->"...), &v.fields[0])
	case v.flags&flagZeros != 0:
		return append(dst, "<empty or unreadable>"...)
	case v.kind == KindUnreadable:
		return append(dst, "<unreadable>"...)
	case v.text != "":
		return append(names.AppendEscaped(append(dst, '<'), v.text), '>')
	}
	return dst
}

func (v *Value) appendFields(dst []byte) []byte {
	for i := range v.fields {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if v.named() {
			dst = append(names.AppendEscaped(dst, v.fields[i].Name), '=')
		}
		dst = AppendText(dst, &v.fields[i])
	}
	if v.Cut() {
		if len(v.fields) > 0 {
			dst = append(dst, ", "...)
		}
		dst = append(dst, "..."...)
	}
	return dst
}

func (v *Value) appendNumber(dst []byte) []byte {
	switch {
	case v.kind == KindBool:
		return strconv.AppendBool(dst, v.num != 0)
	case v.kind == KindFloat:
		return v.appendFloat(dst)
	case v.flags&flagWide != 0:
		return append(dst, v.wide().String()...)
	case v.signed():
		return digits.AppendInt(dst, int64(v.num))
	}
	return digits.AppendUint(dst, v.num)
}

func (v *Value) wide() *big.Int {
	n := new(big.Int).SetUint64(v.high)
	if v.signed() {
		n.SetInt64(int64(v.high))
	}
	return n.Add(n.Lsh(n, 64), new(big.Int).SetUint64(v.num))
}

func appendHex(dst []byte, n uint64) []byte { return digits.AppendHex(append(dst, "0x"...), n) }

// plain reports whether s stands for itself between double quotes.
func plain(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

func appendQuoted(dst []byte, s string) []byte {
	if plain(s) {
		return append(append(append(dst, '"'), s...), '"')
	}
	return strconv.AppendQuote(dst, s)
}

// AppendJSON appends the value, without its name, as JSON. A string of the traced program is a JSON
// string only if it is whole and valid UTF-8; otherwise it is an object that says what is wrong with it.
// It is not the pretty form: call [Value.Pretty] for that.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.kind {
	case KindInt, KindUint, KindBool, KindChar:
		return v.appendNumber(dst)
	case KindFloat:
		if !v.finite() {
			return append(v.appendNumber(append(dst, '"')), '"')
		}
		return v.appendNumber(dst)
	case KindEnum:
		return AppendJSONString(dst, v.text)
	case KindVariant:
		return v.appendVariantJSON(dst)
	case KindPointer:
		if len(v.fields) > 0 {
			dst = append(appendHex(append(dst, `{"ptr":"`...), v.num), `","value":`...)
			return append(v.fields[0].AppendJSON(dst), '}')
		}
		dst = appendHex(append(dst, '"'), v.num)
		if v.text != "" {
			dst = append(appendJSONChars(append(dst, '<'), v.text), '>')
		}
		return append(dst, '"')
	case KindUnreadable:
		if v.flags&flagInvalid != 0 {
			return append(dst, `{"invalid":true}`...)
		}
		dst = appendHex(append(dst, `{"ptr":"`...), v.num)
		switch {
		case v.null():
			return append(dst, `"}`...)
		case v.flags&flagZeros != 0:
			return append(dst, `","empty_or_unreadable":true}`...)
		}
		return append(dst, `","unreadable":true}`...)
	case KindString:
		return v.appendStringJSON(dst)
	case KindStruct:
		return append(v.appendFieldsJSON(append(dst, '{')), '}')
	case KindList:
		if v.Cut() {
			return v.closeJSON(append(v.appendFieldsJSON(append(dst, `{"items":[`...)), ']'))
		}
		return append(v.appendFieldsJSON(append(dst, '[')), ']')
	}
	return append(dst, "null"...)
}

func (v *Value) appendVariantJSON(dst []byte) []byte {
	if v.text == "" && !v.named() {
		return append(v.appendFieldsJSON(append(dst, '[')), ']') // a tuple
	}
	switch dst = AppendJSONString(append(dst, `{"tag":`...), v.text); {
	case v.named():
		dst = append(v.appendFieldsJSON(append(dst, `,"value":{`...)), '}')
	case len(v.fields) == 1:
		dst = v.appendFieldsJSON(append(dst, `,"value":`...))
	case len(v.fields) > 1:
		dst = append(v.appendFieldsJSON(append(dst, `,"value":[`...)), ']')
	}
	return v.closeJSON(dst)
}

func (v *Value) appendStringJSON(dst []byte) []byte {
	valid := utf8.ValidString(v.text)
	if valid && !v.Cut() {
		return AppendJSONString(dst, v.text)
	}
	dst = AppendJSONString(append(dst, `{"text":`...), v.text)
	if !valid {
		dst = append(hex.AppendEncode(append(dst, `,"hex":"`...), []byte(v.text)), '"')
	}
	return v.closeJSON(dst)
}

// closeJSON ends the object that stands for a cut or invalid string, or for a cut list.
func (v *Value) closeJSON(dst []byte) []byte {
	if v.Cut() {
		dst = append(dst, `,"cut":true`...)
		if v.num != 0 {
			dst = digits.AppendUint(append(dst, `,"len":`...), v.num)
		}
	}
	return append(dst, '}')
}

func (v *Value) appendFieldsJSON(dst []byte) []byte {
	for i := range v.fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		if v.named() {
			dst = append(AppendJSONString(dst, v.fields[i].Name), ':')
		}
		dst = v.fields[i].AppendJSON(dst)
	}
	return dst
}

// AppendJSONString appends s as a JSON string that is also safe on a terminal:
// all that is not printable is escaped, and invalid UTF-8 becomes U+FFFD.
func AppendJSONString(dst []byte, s string) []byte {
	return append(appendJSONChars(append(dst, '"'), s), '"')
}

func appendJSONChars(dst []byte, s string) []byte {
	if plain(s) {
		return append(dst, s...)
	}
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case r != utf8.RuneError && strconv.IsPrint(r):
			dst = utf8.AppendRune(dst, r)
		default:
			var units [2]uint16
			for _, u := range utf16.AppendRune(units[:0], r) {
				dst = hex.AppendEncode(append(dst, `\u`...), []byte{byte(u >> 8), byte(u)})
			}
		}
	}
	return dst
}
