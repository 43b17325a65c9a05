package derive

import (
	"errors"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// ParseBool reads a truth value as SQL may spell it.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "1":
		return true, true
	case "false", "f", "no", "n", "0":
		return false, true
	}
	return false, false
}

var decimalNumber = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// ParseExact reads a decimal number. It refuses one whose digits would take
// long to work out; all that a column can hold are far shorter.
func ParseExact(text string) (*big.Rat, bool) {
	const longest = 400
	if len(text) > longest || !decimalNumber.MatchString(text) {
		return nil, false
	}
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		if e, err := strconv.Atoi(text[i+1:]); err != nil || e < -longest || e > longest {
			return nil, false
		}
	}
	return new(big.Rat).SetString(text)
}

func writeFloat(b *column.Builder, text string) bool {
	bits := b.Type().(arrow.FixedWidthDataType).BitWidth()
	f, err := strconv.ParseFloat(strings.TrimSpace(text), bits)
	if err != nil && !errors.Is(err, strconv.ErrRange) || strings.ContainsAny(text, "xX") {
		return false
	}
	return column.PutFloat(b.AppendFixed(), f) == nil
}

// exactWriter serves integers and decimals. It rounds a half away from zero.
func exactWriter(dt arrow.DataType) func(b *column.Builder, text string) bool {
	bits, scale := dt.(arrow.FixedWidthDataType).BitWidth(), 0
	past := new(big.Int).Lsh(big.NewInt(1), uint(bits-1))
	least := new(big.Int).Neg(past)
	if decimal, ok := dt.(arrow.DecimalType); ok {
		scale, past = int(decimal.GetScale()), PowerOfTen(int(decimal.GetPrecision())).Num()
		least.Sub(big.NewInt(1), past)
	} else if dt.ID() == arrow.UINT64 {
		least, past = new(big.Int), past.Lsh(past, 1)
	}
	units := PowerOfTen(scale)
	return func(b *column.Builder, text string) bool {
		text = strings.TrimSpace(text)
		if arrow.IsSignedInteger(dt.ID()) {
			if n, err := strconv.ParseInt(text, 10, bits); err == nil {
				return column.PutInteger(b.AppendFixed(), n)
			}
		}
		r, ok := ParseExact(text)
		if !ok {
			return false
		}
		r.Add(r.Mul(r, units), big.NewRat(int64(r.Sign()), 2))
		n := new(big.Int).Quo(r.Num(), r.Denom())
		if ok = n.Cmp(least) >= 0 && n.Cmp(past) < 0; ok {
			column.FillInteger(b.AppendFixed(), n)
		}
		return ok
	}
}
