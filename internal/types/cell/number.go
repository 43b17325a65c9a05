package cell

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/float16"
	"golang.org/x/text/width"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// Why a text is not of a type. The caller adds the text and the type.
var (
	errSpelling = temporal.ErrSpelling
	errRange    = temporal.ErrRange
	errDigits   = temporal.ErrDigits
)

func isDigit(c byte) bool { return c-'0' < 10 }

// respell reads a number whose decimal mark is given, and whose thousands may be separated.
func respell(s []byte, mark byte) (govalue.Number, bool) {
	if n, ok := govalue.ScanNumber(s); ok && (mark == '.' || bytes.IndexByte(s, '.') < 0) {
		return n, true
	}
	var out []byte
	if r, size := utf8.DecodeRune(s); r == '-' || r == '−' {
		out, s = append(out, '-'), s[size:]
	}
	first, s := govalue.CutDigits(s)
	if len(first) == 0 {
		return govalue.Number{}, false
	}
	out = append(out, first...)
	sep, size := utf8.DecodeRune(s)
	if sep != rune(mark) && strings.ContainsRune(".,'’ \u00a0\u2009\u202f", sep) {
		if len(first) > 3 || first[0] == '0' {
			return govalue.Number{}, false
		}
		for prefix := s[:size]; bytes.HasPrefix(s, prefix); {
			var group []byte
			if group, s = govalue.CutDigits(s[size:]); len(group) != 3 {
				return govalue.Number{}, false
			}
			out = append(out, group...)
		}
	}
	if len(s) > 0 && s[0] == mark {
		out, s = append(out, '.'), s[1:]
	} else if len(s) > 0 && s[0] == '.' {
		return govalue.Number{}, false
	}
	return govalue.ScanNumber(append(out, s...))
}

// readNumber returns a reading of s, and the decimal mark that s proves, if any.
// With two different readings it returns the one for a decimal point.
func readNumber(s []byte) (n govalue.Number, mark byte, ambiguous, ok bool) {
	n, isPoint := respell(s, '.')
	if isPoint && len(n.Text) == len(s) && (n.Integer || len(n.Fraction) > 0 && len(n.Fraction) != 3) {
		if !n.Integer {
			mark = '.'
		}
		return n, mark, false, true
	}
	comma, isComma := respell(s, ',')
	switch {
	case isPoint && isComma:
		return n, 0, !bytes.Equal(n.Text, comma.Text), true
	case isPoint:
		return n, '.', false, true
	}
	return comma, ',', false, isComma
}

// number also takes spellings that are too doubtful to infer a type from: (12), 12- and full-width digits.
func (st *Style) number(v Value) (govalue.Number, error) {
	n, err := st.plainNumber(v)
	if err == nil || !errors.Is(err, errSpelling) {
		return n, err
	}
	s := width.Narrow.String(string(v.Text))
	if inner, ok := strings.CutSuffix(s, ")"); ok && s[0] == '(' {
		s = "-" + inner[1:]
	} else if digits, ok := strings.CutSuffix(s, "-"); ok {
		s = "-" + digits
	}
	return st.plainNumber(Value{v.Kind, []byte(s)})
}

func (st *Style) plainNumber(v Value) (govalue.Number, error) {
	mark := st.Decimal
	if v.Kind == Literal {
		mark = '.'
	}
	if mark != 0 {
		n, ok := respell(v.Text, mark)
		if ok {
			return n, nil
		}
		if _, _, _, ok = readNumber(v.Text); ok {
			return n, errors.New("its decimal mark is not the column's (see --decimal)")
		}
		return n, errSpelling
	}
	n, mark, ambiguous, ok := readNumber(v.Text)
	switch {
	case !ok:
		return n, errSpelling
	case ambiguous && (!st.AssumePoint || n.Integer):
		return n, &AmbiguousError{Text: string(v.Text)}
	case ambiguous:
		mark = '.'
	}
	st.Decimal = mark
	return n, nil
}

// magnitude returns the absolute value of a whole number.
func magnitude(n govalue.Number) (uint64, error) {
	if n.Integer && len(n.Whole) < 20 {
		var x uint64
		for _, c := range n.Whole {
			x = x*10 + uint64(c-'0')
		}
		return x, nil
	}
	x, err := n.Scaled(0, 20)
	if err != nil {
		return 0, err
	}
	if !x.Abs(x).IsUint64() {
		return 0, errRange
	}
	return x.Uint64(), nil
}

func toInteger[T int32 | int64 | uint64](n govalue.Number) (T, error) {
	m, err := magnitude(n)
	if err != nil {
		return 0, err
	}
	if n.Negative && m > 0 {
		if x := T(-m); x < 0 && uint64(x) == -m {
			return x, nil
		}
	} else if x := T(m); x >= 0 && uint64(x) == m {
		return x, nil
	}
	return 0, errRange
}

// survives reports whether a float of the given width can give n's digits back.
func survives(n govalue.Number, bits int) bool {
	if bits == 64 && n.Exponent == 0 && len(n.Whole)+len(n.Fraction) <= 15 {
		return true
	}
	f, err := strconv.ParseFloat(string(n.Text), bits)
	if err != nil {
		return false
	}
	digits, power := n.Significant()
	if len(digits) == 0 {
		return true
	}
	var buf [32]byte
	for _, precision := range []int{-1, len(digits) - 1} {
		back, _ := govalue.ScanNumber(strconv.AppendFloat(buf[:0], f, 'e', precision, bits))
		if d, p := back.Significant(); p == power && bytes.Equal(d, digits) {
			return true
		}
	}
	return false
}

func nonFinite(s []byte) (float64, bool) {
	if len(s) > len("-infinity") || len(s) == 0 || isDigit(s[len(s)-1]) {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(s), 64)
	return f, err == nil && (math.IsNaN(f) || math.IsInf(f, 0))
}

// float rounds a fraction to the nearest float, but never changes a whole number.
func (st *Style) float(v Value, bits int) (float64, error) {
	if f, ok := nonFinite(v.Text); ok {
		return f, nil
	}
	n, err := st.number(v)
	if err != nil {
		return 0, err
	}
	f, err := strconv.ParseFloat(string(n.Text), bits)
	if err != nil {
		return 0, errRange
	}
	if st.exact && n.Integer && !bytes.Equal(strconv.AppendFloat(nil, math.Abs(f), 'f', 0, 64), n.Whole) {
		return 0, errDigits
	}
	if (n.Integer || st.exact || f == 0) && !survives(n, bits) {
		return 0, errDigits
	}
	return f, nil
}

// appendScaled appends the integer spelt by digits, divided by 10^scale.
func appendScaled(dst, digits []byte, scale int) []byte {
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	switch point := len(digits) - scale; {
	case scale == 0:
		return append(dst, digits...)
	case scale < 0 || scale > maxDigits:
		return strconv.AppendInt(append(append(dst, digits...), 'e'), int64(-scale), 10)
	case point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	default:
		return append(append(append(dst, "0."...), strings.Repeat("0", -point)...), digits...)
	}
}

// maxDigits is the precision of the widest decimal.
const maxDigits = 76

// IsNumber reports whether a cell spells a number in any style.
func IsNumber(s []byte) bool {
	_, _, _, ok := readNumber(bytes.TrimSpace(s))
	return ok
}

func fromHalf(h float16.Num) float64 { return float64(column.Half(h.Uint16())) }

// float16 returns a number that a float16 holds, or can be rounded to.
func (st *Style) float16(v Value) (float64, error) {
	f, err := st.float(v, 64)
	half, overflow := column.NearestHalf(f)
	switch back := fromHalf(half); {
	case err != nil || math.IsNaN(f) || back == f:
	case overflow != nil:
		err = errRange
	case st.exact || back == 0 || f == math.Trunc(f):
		err = errDigits
	}
	return f, err
}
