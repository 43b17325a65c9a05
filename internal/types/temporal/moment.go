// Package temporal reads dates, times and durations from text. Files, writes, keys
// and filters all use it, so that one spelling is one value wherever it is given.
// It never guesses: a text with two readings is reported as such, for the caller to decide.
package temporal

import (
	"bytes"
	"errors"
	"math/big"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Day is the time from one date to the next.
const Day = 24 * time.Hour

const secondsPerDay = int64(Day / time.Second)

// Why a text is no value of a type. The caller adds the text and the type.
var (
	ErrSpelling = errors.New("wrong spelling")
	ErrRange    = errors.New("it is out of range")
	ErrDigits   = errors.New("digits would be lost")
	errClock    = errors.New("the time of day would be lost")
)

// An Order says how to read a date whose year comes last.
type Order uint8

// The orders. The zero value is unknown.
const (
	DayFirst Order = 1 + iota
	MonthFirst
)

// A Moment is a date as it was written, perhaps with a time of day and a zone.
type Moment struct {
	Year, Month, Day int
	YearLast         bool // the day was written first, or else day and month must be swapped
	ShortYear        bool // it had two digits
	Clock            time.Duration
	Offset           int    // seconds east of UTC
	Zone             string // a name, which stands in for Offset until Locate
	Timed, Zoned     bool

	finer string // the digits of the second past the ninth, with no zeros at the end
}

// Parse reads text that has one meaning with no word from its author: not
// 01/02/2024, and no year of two digits.
func Parse(text string) (Moment, bool) {
	m, _, ambiguous, ok := Read(bytes.TrimSpace([]byte(text)), 0)
	if !ok || ambiguous || m.ShortYear {
		return m, false
	}
	return m.Locate()
}

// Read returns a reading of s, and the order that s proves, if any. With two
// different readings it returns the one with the day first. A year of two digits
// is one of the hundred from firstYear.
func Read(s []byte, firstYear int) (m Moment, order Order, ambiguous, ok bool) {
	c := cursor(s)
	weekday, named := c.weekday()
	if m, ok = c.date(); m.ShortYear {
		m.Year = firstYear + (m.Year+100-firstYear%100)%100
	}
	if !ok || named && (m.YearLast || m.Midnight().Weekday() != weekday) {
		return m, 0, false, false
	}
	m.Timed = c.take("Tt ,")
	if m.Timed {
		c.spaces()
		ok = c.clock(&m) && c.zone(&m)
	}
	switch {
	case !ok || len(c) > 0:
		return m, 0, false, false
	case !m.YearLast || m.Day == m.Month:
		return m, 0, false, m.Exists()
	case m.Exists() && m.Swapped().Exists():
		return m, 0, true, true
	case m.Exists():
		return m, DayFirst, false, true
	}
	return m.Swapped(), MonthFirst, false, m.Swapped().Exists()
}

// zones holds the locations found so far, each of which costs the reading of a file.
var zones sync.Map

// Locate turns the name of a zone into its offset at that time, if there is such a zone.
func (m Moment) Locate() (Moment, bool) {
	if m.Zone == "" {
		return m, true
	}
	zone, known := zones.Load(m.Zone)
	if !known {
		found, err := time.LoadLocation(m.Zone)
		if err != nil || found == time.Local {
			return m, false
		}
		zone, _ = zones.LoadOrStore(m.Zone, found)
	}
	seconds := int64(m.Clock / time.Second)
	local := time.Date(m.Year, time.Month(m.Month), m.Day, 0, 0, int(seconds), 0, zone.(*time.Location))
	m.Zone, m.Offset = "", int(m.Midnight().Unix()+seconds-local.Unix())
	return m, true
}

// Swapped exchanges the day and the month.
func (m Moment) Swapped() Moment {
	m.Day, m.Month = m.Month, m.Day
	return m
}

// Midnight returns the start, in UTC, of the date as written.
func (m Moment) Midnight() time.Time {
	return time.Date(m.Year, time.Month(m.Month), m.Day, 0, 0, 0, 0, time.UTC)
}

// Exists reports whether the calendar has the date.
func (m Moment) Exists() bool {
	year, month, day := m.Midnight().Date()
	return year == m.Year && int(month) == m.Month && day == m.Day
}

// TooFine reports whether the time has digits past the nanosecond, which no column keeps.
func (m Moment) TooFine() bool { return m.finer != "" }

// Seconds returns the time since 1970, with every digit. With no zone, it is in UTC.
func (m Moment) Seconds() *big.Rat {
	seconds := m.clockSeconds()
	return seconds.Add(seconds, big.NewRat(m.Midnight().Unix()-int64(m.Offset), 1))
}

func (m Moment) clockSeconds() *big.Rat {
	seconds := big.NewRat(int64(m.Clock), 1e9)
	if m.TooFine() {
		finer, _ := new(big.Rat).SetString("0." + strings.Repeat("0", 9) + m.finer)
		seconds.Add(seconds, finer)
	}
	return seconds
}

// Ticks returns the value that a date or timestamp column stores.
//
// A date takes a time only if that is its own midnight, on the writer's clock or in
// UTC. A filter drops the time from text, and so finds that same date.
func (m Moment) Ticks(dt arrow.DataType) (int64, error) {
	if dt.ID() != arrow.TIMESTAMP {
		if m.TooFine() || m.Clock != 0 && m.Clock != time.Duration(m.Offset)*time.Second {
			return 0, errClock
		}
		m.Clock, m.Offset = 0, 0
	}
	tick := Tick(dt)
	seconds := m.Midnight().Unix() + int64(m.Clock/time.Second) - int64(m.Offset)
	switch days := seconds / secondsPerDay; {
	case m.TooFine() || m.Clock%tick != 0:
		return 0, ErrDigits
	case tick == Day && days != int64(int32(days)):
		return 0, ErrRange
	case tick == Day:
		return days, nil
	}
	perSecond, part := int64(time.Second/tick), int64(m.Clock%time.Second/tick)
	if seconds < 0 && part > 0 {
		seconds, part = seconds+1, part-perSecond
	}
	whole := seconds * perSecond
	if whole/perSecond != seconds || (whole+part < whole) != (part < 0) {
		return 0, ErrRange
	}
	return whole + part, nil
}

// AsDate returns what t means to a date column, whose dates are midnights in UTC.
// Midnight in any zone names that zone's date, and any other time is itself.
func AsDate(t time.Time) time.Time {
	if h, m, s := t.Clock(); h|m|s|t.Nanosecond() != 0 {
		return t
	}
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
}

// Tick returns the time that one stored unit of a temporal type stands for, and
// zero for any other type.
func Tick(dt arrow.DataType) time.Duration {
	switch dt := dt.(type) {
	case *arrow.Date32Type:
		return Day
	case *arrow.Date64Type:
		return time.Millisecond
	case arrow.TemporalWithUnit:
		return dt.TimeUnit().Multiplier()
	}
	return 0
}

// Instant returns the time, in UTC, that lies some ticks after the epoch.
func Instant(ticks int64, tick time.Duration) time.Time {
	if tick == Day {
		return time.Unix(ticks*int64(Day/time.Second), 0).UTC()
	}
	perSecond := int64(time.Second / tick)
	return time.Unix(ticks/perSecond, ticks%perSecond*int64(tick)).UTC()
}

// IsInstant reports whether a type is a date or a timestamp.
func IsInstant(dt arrow.DataType) bool {
	return dt.ID() == arrow.TIMESTAMP || dt.ID() == arrow.DATE32 || dt.ID() == arrow.DATE64
}

// IsUTC reports whether a timestamp type's zone is UTC, or there is none.
func IsUTC(zone string) bool {
	return slices.Contains([]string{"", "UTC", "utc", "Etc/UTC", "Z", "+00:00"}, zone)
}
