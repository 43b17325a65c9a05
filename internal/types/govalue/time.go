package govalue

import (
	"math"
	"reflect"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/temporal"
)

const day = temporal.Day

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
)

func span(ticks int64, tick time.Duration) any {
	if ticks > math.MaxInt64/int64(tick) || ticks < math.MinInt64/int64(tick) {
		return arrow.Duration(ticks)
	}
	return time.Duration(ticks) * tick
}

// asTicks converts to the stored units of a temporal type. An integer other
// than a time.Duration is in those units already.
func asTicks(v reflect.Value, dt arrow.DataType) (int64, bool) {
	switch {
	case v.Type() == durationType:
		d, tick := time.Duration(v.Int()), temporal.Tick(dt)
		return int64(d / tick), d%tick == 0 && !temporal.IsInstant(dt)
	case v.CanInt() || v.CanUint():
		return asInt(v)
	case v.Kind() == reflect.String:
		return parseTicks(v.String(), dt)
	case isTime(v.Type()) && temporal.IsInstant(dt):
		if v.Type() != timeType {
			v = v.Convert(timeType)
		}
		t, _ := reflect.TypeAssert[time.Time](v)
		return instantTicks(t, dt)
	}
	return 0, false
}

func isTime(t reflect.Type) bool {
	return t == timeType || t.Kind() == reflect.Struct && t.ConvertibleTo(timeType)
}

func instantTicks(t time.Time, dt arrow.DataType) (int64, bool) {
	if dt.ID() != arrow.TIMESTAMP {
		t = temporal.AsDate(t)
	}
	unit := temporal.Tick(dt)
	ticks := t.Unix() / int64(day/time.Second)
	if unit != day {
		ticks = t.Unix()*int64(time.Second/unit) + int64(t.Nanosecond())/int64(unit)
	}
	// The way back shows both overflow and truncation.
	return ticks, temporal.Instant(ticks, unit).Equal(t)
}

func parseTicks(text string, dt arrow.DataType) (int64, bool) {
	if !temporal.IsInstant(dt) {
		ticks, err := temporal.SpanTicks([]byte(text), dt)
		return ticks, err == nil
	}
	m, ok := temporal.Parse(text)
	if !ok {
		return 0, false
	}
	ticks, err := m.Ticks(dt)
	return ticks, err == nil
}
