package cell

import (
	"bytes"
	"unicode"

	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// This file knows the texts that read as a number or a date, and may be something else.

// mayBeCode reports whether a date may as well be a version, as 2024.1.5 is, or
// a code such as 4711-5-6, which a date would spell otherwise.
func mayBeCode(m temporal.Moment, s []byte) bool {
	dotted := !m.Timed && len(s) > 4 && s[4] == '.' && isDigit(s[1]) && isDigit(s[2]) && isDigit(s[3])
	odd := m.Year > 1 && m.Year < 1600 || m.Year >= 3000 && m.Year < 9999
	return dotted || odd && len(s) < len("2024-03-25")
}

// isTakenForCode reports whether s would be a number or a date, were it not like a code or a version.
func isTakenForCode(kind Kind, s []byte) bool {
	if kind == Untyped {
		if n, _, _, ok := readNumber(s); ok {
			return len(n.Fraction) == 0 && isCode(kind, s, n)
		}
	}
	m, _, _, ok := temporal.Read(s, 0)
	return ok && !m.ShortYear && mayBeCode(m, s)
}

// isShortDate reports whether s is like 3/25/24 or 25.03.24, but not like the version 1.2.10.
func isShortDate(s []byte) bool {
	m, _, _, ok := temporal.Read(s, 0)
	return ok && m.ShortYear && (len(s) >= len("25.03.24") || bytes.IndexByte(s, '.') < 0)
}

// isCode reports whether a number has more to it than its value: a plus, zeros in front, or, as in 12E345,
// an exponent that no program would write so.
func isCode(kind Kind, s []byte, n govalue.Number) bool {
	rest := n.Text[len(n.Whole):]
	lettered := kind != Literal && len(rest) > 1 && rest[0]|0x20 == 'e' && isDigit(rest[1])
	return s[0] == '+' || len(n.Whole) > 1 && (n.Whole[0] == '0' || lettered)
}

// isAmount reports whether s is text only for its quotes, or for a currency or per cent sign.
func isAmount(kind Kind, s []byte) bool {
	bare := bytes.TrimFunc(s, func(r rune) bool { return r == '%' || unicode.IsSpace(r) || unicode.Is(unicode.Sc, r) })
	code := len(bare) > 1 && (bare[0] == '+' || bare[0] == '0' && bare[1] != '.')
	return (kind == String || len(bare) < len(s)) && !code && IsNumber(bare)
}
