package cell

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

func (st *Style) moment(v Value) (temporal.Moment, error) {
	m, order, ambiguous, ok := temporal.Read(v.Text, st.FirstYear)
	switch {
	case !ok:
		return st.numbered(v)
	case m.ShortYear && st.FirstYear == 0:
		return m, errors.New("its year has two digits (--years-from 1950 reads them as 1950 to 2049)")
	case ambiguous && st.Dates == 0, m.ShortYear && m.YearLast && !st.DatesGiven:
		return m, &AmbiguousError{Text: string(v.Text), date: true}
	case ambiguous && st.Dates == temporal.MonthFirst:
		m = m.Swapped()
	case order != 0 && st.Dates != 0 && order != st.Dates:
		return m, errors.New("its day and month are not in the column's order (see --dates)")
	case order != 0:
		st.Dates = order
	}
	if m, ok = m.Locate(); !ok {
		return m, errSpelling
	}
	return m, nil
}

// ticks returns the value that a column of a temporal type stores.
func (st *Style) ticks(v Value, dt arrow.DataType) (int64, error) {
	if !temporal.IsInstant(dt) {
		return temporal.SpanTicks(v.Text, dt)
	}
	m, err := st.moment(v)
	if err != nil {
		return 0, err
	}
	if stamp, ok := dt.(*arrow.TimestampType); ok && !m.Zoned && !temporal.IsUTC(stamp.TimeZone) {
		return 0, errors.New("it needs an offset, such as Z or +01:00")
	}
	return m.Ticks(dt)
}

// DateNumbers lists the ways to write a date as a number. Nothing in a file tells them apart.
var DateNumbers = []string{"excel", "excel1904", "unix", "unix-ms", "yyyymmdd"}

var errDateNumber = errors.New("a number can stand for one in several ways " +
	"(use --date-numbers excel, excel1904, unix, unix-ms or yyyymmdd)")

// numbered reads a number as a moment.
func (st *Style) numbered(v Value) (temporal.Moment, error) {
	if !IsNumber(v.Text) {
		return temporal.Moment{}, errSpelling
	} else if st.DateNumbers == "" {
		return temporal.Moment{}, errDateNumber
	}
	n, err := st.plainNumber(v)
	if err != nil {
		return temporal.Moment{}, err
	}
	switch st.DateNumbers {
	case "unix":
		return fromUnix(n, 9)
	case "unix-ms":
		return fromUnix(n, 6)
	case "yyyymmdd":
		x, err := toInteger[int32](n)
		m := temporal.Moment{Year: int(x / 1e4), Month: int(x / 100 % 100), Day: int(x % 100)}
		if err != nil || m.Year < 1000 || m.Year > 9999 || !m.Exists() {
			return m, errors.New("it is not of the form yyyymmdd")
		}
		return m, nil
	}
	return fromExcel(n, st.DateNumbers == "excel1904")
}

// fromUnix reads a count since 1970 of units of 10^scale nanoseconds.
func fromUnix(n govalue.Number, scale int) (temporal.Moment, error) {
	nanos, err := n.Scaled(scale, 21)
	if err != nil {
		return temporal.Moment{}, err
	}
	seconds, part := nanos.DivMod(nanos, big.NewInt(1e9), new(big.Int))
	m, err := momentOf(time.Unix(seconds.Int64(), part.Int64()).UTC())
	m.Zoned = true
	return m, err
}

// fromExcel reads a count of days. Excel keeps it as a float, and times to the millisecond.
func fromExcel(n govalue.Number, from1904 bool) (temporal.Moment, error) {
	days, err := strconv.ParseFloat(string(n.Text), 64)
	zero := time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	switch {
	case err != nil || days < 0 || days > 3e6:
		return temporal.Moment{}, errRange
	case from1904:
		zero = time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	case days < 61: // Excel has a 29 February 1900, and other spreadsheets do not
		return temporal.Moment{}, errors.New("spreadsheets disagree on the days before March 1900")
	}
	return momentOf(time.UnixMilli(zero.UnixMilli() + int64(math.Round(days*temporal.Day.Seconds()*1000))).UTC())
}

func momentOf(t time.Time) (temporal.Moment, error) {
	m := temporal.Moment{Year: t.Year(), Month: int(t.Month()), Day: t.Day(), Timed: true}
	if m.Year < 1 || m.Year > 9999 { // most likely, a count of smaller units
		return m, errRange
	}
	m.Clock = t.Sub(m.Midnight())
	return m, nil
}
