package names

import "unicode"

// Ellipsis stands for text that is left out to save room. It takes one column.
const Ellipsis = "…"

// Width returns how many columns of a terminal escaped text takes.
func Width(s string) (columns int) {
	for _, r := range s {
		columns += runeWidth(r)
	}
	return columns
}

// Prefix returns as much of the start of s as fits in width columns.
func Prefix(s string, width int) string {
	for i, r := range s {
		if width -= runeWidth(r); width < 0 {
			return s[:i]
		}
	}
	return s
}

// CutMiddle shortens s to at most width columns. It keeps up to headWidth of them at the start, then
// puts an ellipsis, and fills the rest from the end of s.
func CutMiddle(s string, headWidth, width int) string {
	total := Width(s)
	if total <= width {
		return s
	}
	head := Prefix(s, headWidth)
	tail, room := s[len(head):], width-1-Width(head)
	total -= Width(head)
	for i, r := range tail {
		if total <= room && runeWidth(r) > 0 { // an accent goes with the letter before it
			return head + Ellipsis + tail[i:]
		}
		total -= runeWidth(r)
	}
	return head + Ellipsis
}

// wide has the blocks in which Unicode's East Asian Width is mostly W or F. It errs on the wide side.
var wide = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x1100, Hi: 0x115f, Stride: 1}, {Lo: 0x231a, Hi: 0x23f3, Stride: 1}, {Lo: 0x25fd, Hi: 0x27bf, Stride: 1},
		{Lo: 0x2b1b, Hi: 0x2b55, Stride: 1}, {Lo: 0x2e80, Hi: 0xa4cf, Stride: 1}, {Lo: 0xa960, Hi: 0xa97f, Stride: 1},
		{Lo: 0xac00, Hi: 0xd7a3, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1}, {Lo: 0xfe10, Hi: 0xfe6f, Stride: 1},
		{Lo: 0xff00, Hi: 0xff60, Stride: 1}, {Lo: 0xffe0, Hi: 0xffe6, Stride: 1},
	},
	R32: []unicode.Range32{{Lo: 0x16fe0, Hi: 0x1b2ff, Stride: 1}, {Lo: 0x1f000, Hi: 0x3ffff, Stride: 1}},
}

func runeWidth(r rune) int {
	switch {
	case r < 0x300:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case unicode.Is(wide, r):
		return 2
	}
	return 1
}
