package freshettest

import (
	"database/sql"
	"database/sql/driver"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"
)

// A value means the same in a write, a key and a filter, and many Go values mean it.

type (
	ownInt    int64
	ownBool   bool
	ownString string
	ownTime   time.Time
	valuer    struct{ value driver.Value }
)

func (v valuer) Value() (driver.Value, error) { return v.value, nil }

// goValue returns a stored value as one of the Go values that mean it to a field.
func goValue(d dice, f arrow.Field, v any) any {
	v = argument(v)
	if !d.oneIn(2) {
		return v
	}
	switch v.(type) {
	case nil:
		return pick[any](d, (*string)(nil), sql.NullInt64{}, sql.Null[time.Time]{})
	case map[string]any:
		return v
	}
	v = pick(d, append(goForms(d, f, v), v)...)
	switch {
	case d.oneIn(6):
		return &v
	case d.oneIn(6):
		return sql.Null[any]{V: v, Valid: true}
	case d.oneIn(4) && driver.IsValue(v):
		return valuer{v}
	}
	return v
}

// goForms returns values of other types than v's.
func goForms(d dice, f arrow.Field, v any) []any {
	switch v := v.(type) {
	case bool:
		return []any{ownBool(v), sql.NullBool{Bool: v, Valid: true}}
	case int64:
		return append(numberForms(big.NewRat(v, 1), f.Type), ownInt(v), sql.NullInt64{Int64: v, Valid: true})
	case float64:
		if exact := new(big.Rat).SetFloat64(v); exact != nil && v != 0 && math.Abs(v) < 1e18 && math.Abs(v) > 1e-18 {
			return numberForms(exact, f.Type)
		}
	case *big.Rat:
		return numberForms(v, f.Type)
	case string:
		if utf8.ValidString(v) {
			return []any{ownString(v), []byte(v)}
		}
	case []byte:
		return []any{string(v)}
	case [16]byte:
		return []any{v[:], uuid.UUID(v), uuid.NullUUID{UUID: v, Valid: true}, spellUUID(d, v)}
	case time.Time:
		return instantForms(d, v, f.Type)
	case time.Duration:
		if tick := f.Type.(arrow.TemporalWithUnit).TimeUnit().Multiplier(); v%tick == 0 {
			return []any{spellSpan(d, v, f.Type), int64(v / tick)}
		}
	case []int64:
		items := make([]any, len(v))
		for i, n := range v {
			items[i] = goValue(d, f, n)
		}
		return []any{items}
	case []float32:
		wide := make([]float64, len(v))
		for i, x := range v {
			wide[i] = float64(x)
		}
		return []any{wide}
	}
	return nil
}

func numberForms(v *big.Rat, dt arrow.DataType) []any {
	forms := []any{v}
	add := func(fits bool, form any) {
		if fits {
			forms = append(forms, form)
		}
	}
	if n := v.Num(); v.IsInt() {
		add(true, n)
		add(n.IsInt64(), n.Int64())
		add(n.IsUint64(), n.Uint64())
		add(n.IsInt64() && n.Int64() == int64(int8(n.Int64())), int8(n.Int64()))
	}
	double, isDouble := v.Float64()
	single, isSingle := v.Float32()
	if arrow.IsDecimal(dt.ID()) { // to which a float is the shortest decimal that rounds to it
		means := func(x float64, bits int) bool {
			shortest, ok := new(big.Rat).SetString(strconv.FormatFloat(x, 'e', -1, bits))
			return ok && shortest.Cmp(v) == 0
		}
		isDouble, isSingle = means(double, 64), means(float64(single), 32)
		places, _ := v.FloatPrec()
		forms = append(forms, v.FloatString(places), v.FloatString(places+1)+"e0")
	}
	add(isDouble, double)
	add(isSingle, single)
	return forms
}

func instantForms(d dice, t time.Time, dt arrow.DataType) []any {
	t, zone := t.UTC(), pick(d, zones...)
	forms := []any{ownTime(t), spellInstant(d, t, dt)}
	stamp, ok := dt.(*arrow.TimestampType)
	if !ok { // to a date, midnight in any zone is that zone's date
		ticks := t.UnixMilli()
		if dt.ID() == arrow.DATE32 {
			ticks = int64(arrow.Date32FromTime(t))
		}
		return append(forms, ticks, time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, zone))
	}
	if tick := int64(stamp.Unit.Multiplier()); int64(t.Nanosecond())%tick == 0 {
		forms = append(forms, t.Unix()*(1e9/tick)+int64(t.Nanosecond())/tick)
	}
	return append(forms, t.In(zone))
}

// blurred returns the values of a float16 vector column as wider floats that round to them.
// Those of any other column stay as they are.
func blurred(d dice, column arrow.DataType, values []any) []any {
	if list, ok := column.(*arrow.FixedSizeListType); !ok || list.Elem().ID() != arrow.FLOAT16 {
		return values
	}
	values = slices.Clone(values)
	for i, v := range values {
		if vector, ok := v.([]float32); ok {
			vector = slices.Clone(vector)
			for j := range vector {
				vector[j] *= 1 + float32(d.IntN(3)-1)/(1<<14)
			}
			values[i] = vector
		}
	}
	return values
}
