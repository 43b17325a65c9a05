package cell

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// drivesTerminal reports whether r can move the cursor, start an escape sequence or reorder a line.
func drivesTerminal(r rune) bool {
	return r < ' ' || r >= 0x7f && (r <= 0x9f || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r))
}

func appendEscape(dst []byte, r rune) []byte {
	if i := strings.IndexRune("\n\r\t", r); i >= 0 {
		return append(dst, '\\', "nrt"[i])
	}
	return fmt.Appendf(dst, `\u%04x`, r)
}

// AppendHarmless appends s, with escapes for what a terminal would obey and for bytes that are not UTF-8.
func AppendHarmless(dst, s []byte) []byte {
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, s[0])
		case drivesTerminal(r):
			dst = appendEscape(dst, r)
		default:
			dst = append(dst, s[:size]...)
		}
		s = s[size:]
	}
	return dst
}

// AppendQuoted appends s as a JSON string that is harmless on a terminal.
func AppendQuoted(dst, s []byte) []byte {
	dst = append(dst, '"')
	for {
		n := 0
		for n < len(s) && s[n] >= ' ' && s[n] < 0x7f && s[n] != '"' && s[n] != '\\' {
			n++
		}
		dst, s = append(dst, s[:n]...), s[n:]
		if len(s) == 0 {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRune(s)
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', s[0])
		case drivesTerminal(r):
			dst = appendEscape(dst, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
		s = s[size:]
	}
}
