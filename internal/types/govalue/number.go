package govalue

import (
	"bytes"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// asInt, asUint and asFloat convert any Go number, and report whether the
// result is exactly the same number.

func asInt(v reflect.Value) (int64, bool) {
	switch {
	case v.CanInt():
		return v.Int(), true
	case v.CanUint():
		return int64(v.Uint()), v.Uint() <= math.MaxInt64
	case v.CanFloat():
		f := v.Float()
		return int64(f), f >= -(1<<63) && f < 1<<63 && f == math.Trunc(f)
	}
	return 0, false
}

func asUint(v reflect.Value) (uint64, bool) {
	switch {
	case v.CanInt():
		return uint64(v.Int()), v.Int() >= 0
	case v.CanUint():
		return v.Uint(), true
	case v.CanFloat():
		f := v.Float()
		return uint64(f), f >= 0 && f < 1<<64 && f == math.Trunc(f)
	}
	return 0, false
}

func asFloat(v reflect.Value) (float64, bool) {
	switch {
	case v.CanFloat():
		return v.Float(), true
	case v.CanInt():
		f := float64(v.Int())
		return f, f < 1<<63 && int64(f) == v.Int()
	case v.CanUint():
		f := float64(v.Uint())
		return f, f < 1<<64 && uint64(f) == v.Uint()
	}
	return 0, false
}

func asHalf(v reflect.Value) (float16.Num, bool) {
	f, ok := asFloat(v)
	half, _ := column.NearestHalf(f)
	return half, ok && (float64(column.Half(half.Uint16())) == f || math.IsNaN(f))
}

var (
	halfType   = reflect.TypeFor[float16.Num]()
	bigIntType = reflect.TypeFor[big.Int]()
	bigRatType = reflect.TypeFor[big.Rat]()
)

// plainNumber replaces a number that Go keeps in a struct: by a plain one, or else
// by its digits if the column is a decimal. Any other value stays as it is.
func plainNumber(v reflect.Value, dt arrow.DataType) reflect.Value {
	var r big.Rat
	switch v.Type() {
	case halfType:
		return reflect.ValueOf(column.Half(v.Interface().(float16.Num).Uint16()))
	case bigIntType:
		r.SetInt(new(v.Interface().(big.Int)))
	case bigRatType:
		r.Set(new(v.Interface().(big.Rat)))
	default:
		return v
	}
	places, finite := r.FloatPrec()
	switch f, isFloat := r.Float64(); {
	case arrow.IsDecimal(dt.ID()) && finite:
		return reflect.ValueOf(r.FloatString(places))
	case temporal.Tick(dt) != 0:
	case r.IsInt() && r.Num().IsInt64():
		return reflect.ValueOf(r.Num().Int64())
	case r.IsInt() && r.Num().IsUint64():
		return reflect.ValueOf(r.Num().Uint64())
	case isFloat:
		return reflect.ValueOf(f)
	}
	return v
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

// formatDecimal puts the decimal point into the digits of an unscaled value.
func formatDecimal(unscaled string, dt arrow.DataType) string {
	scale := int(dt.(arrow.DecimalType).GetScale())
	if scale <= 0 {
		if unscaled == "0" {
			return unscaled
		}
		return unscaled + strings.Repeat("0", -scale)
	}
	digits := strings.TrimPrefix(unscaled, "-")
	sign := unscaled[:len(unscaled)-len(digits)]
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}

// asDecimal returns the unscaled value of a number or of decimal text. A float
// stands for the shortest decimal that rounds to it.
func asDecimal(v reflect.Value, dt arrow.DecimalType) (*big.Int, bool) {
	var text string
	switch {
	case v.Kind() == reflect.String:
		text = v.String()
	case v.CanInt():
		text = itoa(v.Int())
	case v.CanUint():
		text = strconv.FormatUint(v.Uint(), 10)
	case v.CanFloat():
		text = strconv.FormatFloat(v.Float(), 'e', -1, v.Type().Bits())
	}
	n, ok := ScanNumber([]byte(text))
	if !ok {
		return nil, false
	}
	unscaled, err := n.Scaled(int(dt.GetScale()), int(dt.GetPrecision()))
	return unscaled, err == nil
}

// A Number is a plain decimal: [sign] whole [. fraction] [e exponent].
type Number struct {
	Text, Whole, Fraction []byte
	Exponent              int
	Negative              bool
	Integer               bool // written without point or exponent
}

// CutDigits splits s after the digits that it begins with.
func CutDigits(s []byte) (digits, rest []byte) {
	i := 0
	for i < len(s) && s[i]-'0' < 10 {
		i++
	}
	return s[:i], s[i:]
}

// ScanNumber reads the whole of s.
func ScanNumber(s []byte) (n Number, ok bool) {
	n.Text = s
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		n.Negative, s = s[0] == '-', s[1:]
	}
	n.Whole, s = CutDigits(s)
	n.Integer = len(s) == 0
	if len(s) > 0 && s[0] == '.' {
		n.Fraction, s = CutDigits(s[1:])
	}
	if len(n.Whole)+len(n.Fraction) == 0 {
		return n, false
	}
	if len(s) > 0 && s[0]|0x20 == 'e' {
		e, err := strconv.ParseInt(string(s[1:]), 10, 16)
		n.Exponent = int(e)
		return n, err == nil
	}
	return n, len(s) == 0
}

// Significant returns the digits without zeros at either end, and the power of ten of the last.
func (n Number) Significant() (digits []byte, power int) {
	all := append(n.Whole[:len(n.Whole):len(n.Whole)], n.Fraction...)
	digits = bytes.TrimRight(all, "0")
	return bytes.TrimLeft(digits, "0"), n.Exponent - len(n.Fraction) + len(all) - len(digits)
}

// Scaled returns n × 10^scale, which must be a whole number of at most the given digits.
func (n Number) Scaled(scale, precision int) (*big.Int, error) {
	digits, power := n.Significant()
	power += scale
	switch {
	case len(digits) == 0:
		return new(big.Int), nil
	case power < 0:
		return nil, temporal.ErrDigits
	case len(digits)+power > precision:
		return nil, temporal.ErrRange
	}
	x, _ := new(big.Int).SetString(string(digits)+strings.Repeat("0", power), 10)
	if n.Negative {
		x.Neg(x)
	}
	return x, nil
}
