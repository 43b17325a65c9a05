package govalue

import (
	"math"
	"reflect"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

const day = 24 * time.Hour

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
)

// tick returns the time that one stored unit of a temporal type stands for.
func tick(dt arrow.DataType) time.Duration {
	switch dt := dt.(type) {
	case *arrow.Date32Type:
		return day
	case *arrow.Date64Type:
		return time.Millisecond
	case arrow.TemporalWithUnit:
		return dt.TimeUnit().Multiplier()
	}
	return 0
}

func isInstant(dt arrow.DataType) bool {
	return dt.ID() == arrow.TIMESTAMP || dt.ID() == arrow.DATE32 || dt.ID() == arrow.DATE64
}

func instant(ticks int64, tick time.Duration) time.Time {
	if tick == day {
		return time.Unix(ticks*int64(day/time.Second), 0).UTC()
	}
	perSecond := int64(time.Second / tick)
	return time.Unix(ticks/perSecond, ticks%perSecond*int64(tick)).UTC()
}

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
		return spanTicks(time.Duration(v.Int()), dt)
	case v.CanInt() || v.CanUint():
		return asInt(v)
	case v.Kind() == reflect.String:
		return parseTicks(v.String(), dt)
	case isTime(v.Type()) && isInstant(dt):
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

func spanTicks(d time.Duration, dt arrow.DataType) (int64, bool) {
	return int64(d / tick(dt)), d%tick(dt) == 0 && !isInstant(dt)
}

func instantTicks(t time.Time, dt arrow.DataType) (int64, bool) {
	if dt.ID() != arrow.TIMESTAMP {
		// Midnight in any zone names that zone's date.
		if h, m, s := t.Clock(); h|m|s|t.Nanosecond() == 0 {
			t = time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
		}
	}
	unit := tick(dt)
	ticks := t.Unix() / int64(day/time.Second)
	if unit != day {
		ticks = t.Unix()*int64(time.Second/unit) + int64(t.Nanosecond())/int64(unit)
	}
	// The way back shows both overflow and truncation.
	return ticks, instant(ticks, unit).Equal(t)
}

var (
	instantLayouts = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime, time.DateOnly}
	clockLayouts   = []string{time.TimeOnly, "15:04"}
)

func parseTicks(text string, dt arrow.DataType) (int64, bool) {
	if dt.ID() == arrow.DURATION {
		d, err := time.ParseDuration(text)
		ticks, ok := spanTicks(d, dt)
		return ticks, ok && err == nil
	}
	if isInstant(dt) {
		for _, layout := range instantLayouts {
			if t, err := time.Parse(layout, text); err == nil {
				return instantTicks(t, dt)
			}
		}
		return 0, false
	}
	for _, layout := range clockLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return spanTicks(t.Sub(t.Truncate(day)), dt)
		}
	}
	return 0, false
}
