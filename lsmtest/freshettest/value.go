package freshettest

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/lsmtest"
)

// padding returns a value that no history writes, where the type has one.
func padding(f arrow.Field) any {
	switch c := kitColumn(f); c.Type {
	case lsmtest.String:
		return "padding"
	case lsmtest.List:
		return []int64{-777}
	case lsmtest.Vector:
		return slices.Repeat([]float32{-777}, c.Dim)
	case lsmtest.Float64, lsmtest.Float32:
		return -777.0
	case lsmtest.Bool:
		return true
	case lsmtest.Decimal:
		return new(big.Rat).Quo(big.NewRat(-7, 1), unitsInOne(int32(c.Scale)))
	case lsmtest.Date:
		return lsmtest.Day(-777)
	case lsmtest.Timestamp:
		return time.Unix(-777, 0)
	case lsmtest.UUID:
		return [16]byte{7, 7, 7}
	case lsmtest.Binary:
		return []byte("padding")
	}
	return int64(-777)
}

func unitsInOne(scale int32) *big.Rat {
	units := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(scale, -scale))), nil))
	if scale < 0 {
		return units.Inv(units)
	}
	return units
}

// unitsOf returns the integer that stores a decimal.
func unitsOf(v any, dt arrow.DataType) *big.Int {
	one := unitsInOne(dt.(arrow.DecimalType).GetScale())
	return one.Mul(one, v.(*big.Rat)).Num()
}

// toStored returns what a field holds for a value of the kit.
func toStored(f *arrow.Field, v any) any {
	switch v := v.(type) {
	case []float32:
		return stretchOf(*f).apply(v)
	case []int64:
		if f.Type.ID() == arrow.STRUCT {
			return recordOf(v)
		}
	case *big.Rat:
		if r := rungsOf(f); r != nil {
			return r.values[v.Num().Int64()+greatestDigit]
		}
	case time.Time:
		if f.Type.ID() == arrow.UINT64 { // with 1970 in the middle, where a signed comparison would wrap
			return new(big.Rat).SetUint64(uint64(v.UnixMicro()) ^ 1<<63)
		}
	}
	return v
}

// argument returns a stored value as Freshet takes it in a key or a filter.
func argument(v any) any {
	if day, ok := v.(lsmtest.Day); ok {
		return day.Time()
	}
	return v
}

// plain turns a value of a [freshet.Row] into one of an [lsmtest.Row].
func plain(f *arrow.Field, v any) any {
	if text, ok := v.(string); ok && arrow.IsDecimal(f.Type.ID()) {
		v, _ = new(big.Rat).SetString(text) // nil, if it is none, equals nothing
	}
	if r := rungsOf(f); r != nil && v != nil {
		if digit, ok := r.digits[canonical(v)]; ok {
			return big.NewRat(digit, 1)
		}
		return canonical(v) // text equals no digit
	}
	switch v := v.(type) {
	case int32:
		return int64(v)
	case uint64:
		if f.Name != rowID {
			return time.UnixMicro(int64(v ^ 1<<63))
		}
	case float32:
		return float64(v)
	case []float32:
		return stretchOf(*f).undo(v)
	case []any:
		if f.Type.ID() == arrow.FIXED_SIZE_LIST {
			return stretchOf(*f).undo(itemsAs[float32](v))
		}
		return itemsAs[int64](v)
	case map[string]any:
		return listOf(v)
	case time.Time:
		// Only a date has a note and is stored as a timestamp.
		if day := lsmtest.Day(arrow.Date32FromTime(v)); (f.Type.ID() != arrow.TIMESTAMP || f.Metadata.FindKey(kitKey) >= 0) && day.Time().Equal(v) {
			return day
		}
	case []byte:
		if f.Type.ID() == arrow.FIXED_SIZE_BINARY {
			return [16]byte(v)
		}
	}
	return v
}

func itemsAs[T any](items []any) []T {
	list := make([]T, len(items))
	for i, item := range items {
		list[i] = item.(T)
	}
	return list
}

// canonical spells a stored value, in the same way for every type that it may be widened to.
func canonical(v any) string {
	var parts []string
	switch v := v.(type) {
	case *big.Rat:
		return v.RatString()
	case float32:
		return canonical(float64(v))
	case float64:
		if exact := new(big.Rat).SetFloat64(v); exact != nil {
			return exact.RatString()
		}
		return fmt.Sprint(v)
	case string, []byte:
		return fmt.Sprintf("%q", v)
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	case arrow.MonthInterval, arrow.DayTimeInterval:
		return fmt.Sprint(inNanoseconds(v))
	case []any:
		for _, item := range v {
			parts = append(parts, canonical(item))
		}
	case []govalue.Entry:
		for _, e := range v {
			parts = append(parts, canonical(e.Key)+":"+canonical(e.Value))
		}
	case map[string]any:
		for name, field := range v {
			if field != nil {
				parts = append(parts, name+"="+canonical(field))
			}
		}
		slices.Sort(parts)
	default:
		return fmt.Sprint(v)
	}
	return "(" + strings.Join(parts, " ") + ")"
}
