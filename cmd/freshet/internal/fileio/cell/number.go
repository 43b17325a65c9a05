package cell

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"golang.org/x/text/width"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// Why a text is not of a type. The caller adds the text and the type.
var (
	errSpelling = temporal.ErrSpelling
	errRange    = temporal.ErrRange
	errDigits   = temporal.ErrDigits
)

// number is a plain decimal: [sign] whole [. fraction] [e exponent].
type number struct {
	text, whole, fraction []byte
	exponent              int
	negative              bool
	integer               bool // written without point or exponent
}

func isDigit(c byte) bool { return c-'0' < 10 }

func cutDigits(s []byte) (digits, rest []byte) {
	i := 0
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return s[:i], s[i:]
}

func scanNumber(s []byte) (n number, ok bool) {
	n.text = s
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		n.negative, s = s[0] == '-', s[1:]
	}
	n.whole, s = cutDigits(s)
	n.integer = len(s) == 0
	if len(s) > 0 && s[0] == '.' {
		n.fraction, s = cutDigits(s[1:])
	}
	if len(n.whole)+len(n.fraction) == 0 {
		return n, false
	}
	if len(s) > 0 && s[0]|0x20 == 'e' {
		e, err := strconv.ParseInt(string(s[1:]), 10, 16)
		n.exponent = int(e)
		return n, err == nil
	}
	return n, len(s) == 0
}

// respell reads a number whose decimal mark is given, and whose thousands may be separated.
func respell(s []byte, mark byte) (number, bool) {
	if n, ok := scanNumber(s); ok && (mark == '.' || bytes.IndexByte(s, '.') < 0) {
		return n, true
	}
	var out []byte
	if r, size := utf8.DecodeRune(s); r == '-' || r == '−' {
		out, s = append(out, '-'), s[size:]
	}
	first, s := cutDigits(s)
	if len(first) == 0 {
		return number{}, false
	}
	out = append(out, first...)
	sep, size := utf8.DecodeRune(s)
	if sep != rune(mark) && strings.ContainsRune(".,'’ \u00a0\u2009\u202f", sep) {
		if len(first) > 3 || first[0] == '0' {
			return number{}, false
		}
		for prefix := s[:size]; bytes.HasPrefix(s, prefix); {
			var group []byte
			if group, s = cutDigits(s[size:]); len(group) != 3 {
				return number{}, false
			}
			out = append(out, group...)
		}
	}
	if len(s) > 0 && s[0] == mark {
		out, s = append(out, '.'), s[1:]
	} else if len(s) > 0 && s[0] == '.' {
		return number{}, false
	}
	return scanNumber(append(out, s...))
}

// readNumber returns a reading of s, and the decimal mark that s proves, if any.
// With two different readings it returns the one for a decimal point.
func readNumber(s []byte) (n number, mark byte, ambiguous, ok bool) {
	n, isPoint := respell(s, '.')
	if isPoint && len(n.text) == len(s) && (n.integer || len(n.fraction) > 0 && len(n.fraction) != 3) {
		if !n.integer {
			mark = '.'
		}
		return n, mark, false, true
	}
	comma, isComma := respell(s, ',')
	switch {
	case isPoint && isComma:
		return n, 0, !bytes.Equal(n.text, comma.text), true
	case isPoint:
		return n, '.', false, true
	}
	return comma, ',', false, isComma
}

// number also takes spellings that are too doubtful to infer a type from: (12), 12- and full-width digits.
func (st *Style) number(v Value) (number, error) {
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

func (st *Style) plainNumber(v Value) (number, error) {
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
	case ambiguous && (!st.AssumePoint || n.integer):
		return n, &AmbiguousError{Text: string(v.Text)}
	case ambiguous:
		mark = '.'
	}
	st.Decimal = mark
	return n, nil
}

// significant returns the digits without zeros at either end, and the power of ten of the last.
func (n number) significant() (digits []byte, power int) {
	all := append(n.whole[:len(n.whole):len(n.whole)], n.fraction...)
	digits = bytes.TrimRight(all, "0")
	return bytes.TrimLeft(digits, "0"), n.exponent - len(n.fraction) + len(all) - len(digits)
}

// scaled returns n × 10^scale, which must be a whole number of at most the given digits.
func (n number) scaled(scale, precision int) (*big.Int, error) {
	digits, power := n.significant()
	power += scale
	switch {
	case len(digits) == 0:
		return new(big.Int), nil
	case power < 0:
		return nil, errDigits
	case len(digits)+power > precision:
		return nil, errRange
	}
	x, _ := new(big.Int).SetString(string(digits)+strings.Repeat("0", power), 10)
	if n.negative {
		x.Neg(x)
	}
	return x, nil
}

// magnitude returns the absolute value of a whole number.
func (n number) magnitude() (uint64, error) {
	if n.integer && len(n.whole) < 20 {
		var x uint64
		for _, c := range n.whole {
			x = x*10 + uint64(c-'0')
		}
		return x, nil
	}
	x, err := n.scaled(0, 20)
	if err != nil {
		return 0, err
	}
	if !x.Abs(x).IsUint64() {
		return 0, errRange
	}
	return x.Uint64(), nil
}

type integer interface{ arrow.IntType | arrow.UintType }

func toInteger[T integer](n number) (T, error) {
	m, err := n.magnitude()
	if err != nil {
		return 0, err
	}
	if n.negative && m > 0 {
		if x := T(-m); x < 0 && uint64(x) == -m {
			return x, nil
		}
	} else if x := T(m); x >= 0 && uint64(x) == m {
		return x, nil
	}
	return 0, errRange
}

// survives reports whether a float of the given width can give n's digits back.
func (n number) survives(bits int) bool {
	if bits == 64 && n.exponent == 0 && len(n.whole)+len(n.fraction) <= 15 {
		return true
	}
	f, err := strconv.ParseFloat(string(n.text), bits)
	if err != nil {
		return false
	}
	digits, power := n.significant()
	if len(digits) == 0 {
		return true
	}
	var buf [32]byte
	for _, precision := range []int{-1, len(digits) - 1} {
		back, _ := scanNumber(strconv.AppendFloat(buf[:0], f, 'e', precision, bits))
		if d, p := back.significant(); p == power && bytes.Equal(d, digits) {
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
	f, err := strconv.ParseFloat(string(n.text), bits)
	if err != nil {
		return 0, errRange
	}
	if st.exact && n.integer && !bytes.Equal(strconv.AppendFloat(nil, math.Abs(f), 'f', 0, 64), n.whole) {
		return 0, errDigits
	}
	if (n.integer || st.exact || f == 0) && !n.survives(bits) {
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

func (st *Style) float16(v Value) (float16.Num, error) {
	f, err := st.float(v, 64)
	half, overflow := column.NearestHalf(f)
	switch back := fromHalf(half); {
	case err != nil || math.IsNaN(f) || back == f:
		return half, err
	case overflow != nil:
		return half, errRange
	case st.exact || back == 0 || f == math.Trunc(f):
		return half, errDigits
	}
	return half, nil
}
