package cell

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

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
	case ambiguous && st.Dates == MonthFirst:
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
