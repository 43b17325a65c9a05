package derive

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// A unit of time is of a fixed length, or else some months.
type unit struct {
	length time.Duration
	months int
}

var units = map[string]unit{
	"second": {length: time.Second}, "minute": {length: time.Minute}, "hour": {length: time.Hour},
	"day": {length: temporal.Day}, "week": {length: 7 * temporal.Day},
	"month": {months: 1}, "quarter": {months: 3}, "year": {months: 12},
}

// around returns the ticks at which the unit that holds t starts, in UTC, and its length. Near
// the least time there may be no start.
func (u unit) around(t int64, tick time.Duration) (start, length int64, ok bool) {
	perDay := int64(temporal.Day / tick)
	if u.months == 0 {
		length = max(int64(u.length/tick), 1)
		start = t - modulo(modulo(t, length)+3*perDay, length) // 1970 began three days after a Monday
		return start, length, start <= t
	}
	const secondsPerDay, farthest = 24 * 60 * 60, math.MaxInt32
	day := floorDiv(t, perDay)
	year, month, _ := time.Unix(day*secondsPerDay, 0).UTC().Date()
	first := time.Date(year, month-(month-1)%time.Month(u.months), 1, 0, 0, 0, 0, time.UTC)
	firstDay, endDay := first.Unix()/secondsPerDay, first.AddDate(0, u.months, 0).Unix()/secondsPerDay
	start = firstDay * perDay
	return start, (endDay - firstDay) * perDay, start <= t && -farthest <= day && day <= farthest
}

func modulo(a, b int64) int64 { return (a%b + b) % b }

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

func (v *Value) truncate(name string) error {
	name = strings.TrimSuffix(strings.ToLower(name), "s")
	u, ok := units[name]
	dt := v.Field.Type
	switch {
	case !ok:
		return fmt.Errorf("%s is not a unit: use second, minute, hour, day, week, month, quarter or year", Quote(name))
	case !temporal.IsInstant(dt):
		return fmt.Errorf("%s, and date_trunc needs a date or timestamp", v)
	case dt.ID() == arrow.DATE32:
		v.then(Trunc, name, arrow.Field{Type: dt}, truncating[int32](u))
	default:
		v.then(Trunc, name, arrow.Field{Type: dt}, truncating[int64](u))
	}
	v.truncations++
	return nil
}

// truncating is a loop of its own, and not one of computing, because grouping by time waits on it.
func truncating[T int32 | int64](u unit) step {
	return func(d arrow.ArrayData, rows []uint32) arrow.ArrayData {
		times, tick := column.Values[T](d), temporal.Tick(d.DataType())
		out, valid, nulls := make([]T, len(rows)), bytes.Repeat([]byte{0xFF}, (len(rows)+7)/8), 0
		var start, length int64 // of the last row's unit, which rows in order of arrival mostly share
		for i, row := range rows {
			if row != Absent && (int64(times[row]) < start || uint64(int64(times[row])-start) >= uint64(length)) {
				var ok bool
				if start, length, ok = u.around(int64(times[row]), tick); !ok || int64(T(start)) != start {
					row, length = Absent, 0
				}
			}
			if row == Absent {
				bitutil.ClearBit(valid, i)
				rows[i], nulls = Absent, nulls+1
				continue
			}
			rows[i], out[i] = uint32(i), T(start)
		}
		buffers := []*memory.Buffer{memory.NewBufferBytes(valid), memory.NewBufferBytes(arrow.GetBytes(out))}
		return array.NewData(d.DataType(), len(out), buffers, nil, nulls, 0)
	}
}

// retiming casts between dates and timestamps. It rounds down.
func retiming(from, to arrow.DataType) step {
	was, is := temporal.Tick(from), temporal.Tick(to)
	return computing(to, func(d arrow.ArrayData) func(*column.Builder, int) bool {
		return func(b *column.Builder, row int) bool {
			t := column.IntegerAt(column.Buffer(d, 1), from, d.Offset()+row)
			if was <= is {
				return appendTicks(b, floorDiv(t, int64(is/was)))
			}
			times := int64(was / is)
			return t*times/times == t && appendTicks(b, t*times)
		}
	})
}

func appendTicks(b *column.Builder, t int64) bool {
	return (b.Type().ID() != arrow.DATE32 || int64(int32(t)) == t) && column.PutInteger(b.AppendFixed(), t)
}

// writeInstant reads text as a filter reads a literal. For a date it drops the time of day.
func writeInstant(b *column.Builder, text string) bool {
	m, ok := temporal.Parse(strings.TrimSpace(text))
	if !ok {
		return false
	}
	if b.Type().ID() == arrow.DATE32 {
		return appendTicks(b, m.Midnight().Unix()/int64(temporal.Day/time.Second))
	}
	micros := new(big.Rat).Mul(m.Seconds(), big.NewRat(1e6, 1))
	n := new(big.Int).Div(micros.Num(), micros.Denom())
	return n.IsInt64() && appendTicks(b, n.Int64())
}
