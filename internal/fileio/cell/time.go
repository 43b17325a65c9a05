package cell

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

const secondsPerDay = 86400

// moment is a date, perhaps with a time of day and an offset from UTC.
type moment struct {
	year, month, day int
	yearLast         bool // the day was written first, or else day and month must be swapped
	shortYear        bool // it had two digits
	clock            time.Duration
	offset           int // seconds east of UTC
	timed, zoned     bool
}

// cursor consumes a text from the left.
type cursor []byte

func (c *cursor) take(oneOf string) bool {
	if len(*c) == 0 || strings.IndexByte(oneOf, (*c)[0]) < 0 {
		return false
	}
	*c = (*c)[1:]
	return true
}

func (c *cursor) takeWord(word string) bool {
	if len(*c) < len(word) || !bytes.EqualFold((*c)[:len(word)], []byte(word)) {
		return false
	}
	*c = (*c)[len(word):]
	return true
}

func (c *cursor) spaces() {
	for c.take(" ") || c.takeWord("\u202f") || c.takeWord("\u00a0") {
		continue
	}
}

// digits takes up to most digits, and returns their value and count.
func (c *cursor) digits(most int) (value, count int) {
	for count < most && count < len(*c) && isDigit((*c)[count]) {
		value = value*10 + int((*c)[count]-'0')
		count++
	}
	*c = (*c)[count:]
	return value, count
}

// monthName takes an English month, in full or short, and what separates it from the next number.
func (c *cursor) monthName() int {
	for m := time.January; m <= time.December; m++ {
		if c.takeWord(m.String()) || m == time.September && c.takeWord("Sept") || c.takeWord(m.String()[:3]) {
			c.take(".,-/")
			c.spaces()
			return int(m)
		}
	}
	return 0
}

// weekday takes an English day of the week, in full or short, and what follows it.
func (c *cursor) weekday() (time.Weekday, bool) {
	for d := time.Sunday; d <= time.Saturday && len(*c) > 0 && (*c)[0] >= 'A'; d++ {
		if c.takeWord(d.String()) || c.takeWord(d.String()[:3]) {
			c.take(",")
			c.spaces()
			return d, true
		}
	}
	return 0, false
}

func (c *cursor) ordinal() bool {
	return len(*c) > 0 && (*c)[0] >= 'A' && (c.takeWord("th") || c.takeWord("st") || c.takeWord("nd") || c.takeWord("rd"))
}

// lastYear takes the year that ends a date.
func (c *cursor) lastYear(m *moment) bool {
	var n int
	m.year, n = c.digits(4)
	m.shortYear = n == 2
	return n == 4 || n == 2
}

func (c *cursor) date() (m moment, ok bool) {
	if len(*c) > 0 && (*c)[0] >= 'A' { // March 5, 2024
		m.month = c.monthName()
		m.day, _ = c.digits(2)
		c.ordinal()
		ok = c.take(",-/ ")
		c.spaces()
		ok = ok && c.lastYear(&m)
		return m, ok
	}
	negative := c.take("-")
	first, width := c.digits(12)
	if width == 4 && !negative && c.takeWord("年") { // 2024年3月5日
		m.year = first
		m.month, _ = c.digits(2)
		ok = c.takeWord("月")
		m.day, _ = c.digits(2)
		return m, ok && c.takeWord("日")
	}
	ordinal := c.ordinal()
	if len(*c) < 2 {
		return m, false
	}
	sep := string((*c)[:1])
	if !c.take("-/. ") {
		return m, false
	}
	spaced := sep == "." && width <= 2 && c.take(" ") // 5. 3. 2024
	switch {
	case len(*c) == 0 || ordinal && isDigit((*c)[0]):
		return m, false
	case width == 4 && !negative && sep != " ", width >= 4 && sep == "-": // 2024-03-05
		if m.year = first; negative {
			m.year = -first
		}
		m.month, _ = c.digits(2)
		ok = c.take(sep)
		m.day, _ = c.digits(2)
		return m, ok
	case width > 2 || negative:
		return m, false
	case !isDigit((*c)[0]): // 5 March 2024
		c.spaces()
		m.day, m.month, ok = first, c.monthName(), true
	default: // 05/03/2024
		m.day, m.yearLast = first, true
		m.month, _ = c.digits(2)
		ok = sep != " " && c.take(sep) && (!spaced || c.take(" "))
	}
	ok = ok && c.lastYear(&m)
	return m, ok
}

// clock takes a time of day, up to 24:00.
func (c *cursor) clock() (time.Duration, bool) {
	hour, n := c.digits(2)
	if n == 0 || !c.take(":") {
		return 0, false
	}
	minute, n := c.digits(2)
	var second, nano int
	if n == 2 && c.take(":") {
		if second, n = c.digits(2); c.take(".,") {
			var places int
			nano, places = c.digits(9)
			nano *= int(math.Pow10(9 - places))
		}
	}
	c.spaces()
	if pm := c.takeWord("pm"); pm || c.takeWord("am") {
		if hour > 12 {
			return 0, false
		}
		if hour %= 12; pm {
			hour += 12
		}
		c.spaces()
	}
	d := time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(nano)
	return d, n == 2 && minute < 60 && second < 60 && d <= 24*time.Hour
}

func (c *cursor) zone(m *moment) bool {
	m.zoned = c.take("Zz") || c.takeWord("UTC") || c.takeWord("GMT")
	west := c.take("-")
	if !west && !c.take("+") {
		return true
	}
	hour, n := c.digits(2)
	c.take(":")
	minute, k := c.digits(2)
	if m.zoned, m.offset = true, (hour*60+minute)*60; west {
		m.offset = -m.offset
	}
	if m.offset == 0 {
		c.takeWord(" UTC") // as Go prints it
	}
	return n > 0 && k != 1 && hour < 24 && minute < 60
}

// readMoment returns a reading of s, and the order that s proves, if any.
// With two different readings it returns the one with the day first. A year of two digits is
// one of the hundred from firstYear.
func readMoment(s []byte, firstYear int) (m moment, order DateOrder, ambiguous, ok bool) {
	c := cursor(s)
	weekday, named := c.weekday()
	if m, ok = c.date(); m.shortYear {
		m.year = firstYear + (m.year+100-firstYear%100)%100
	}
	if !ok || named && (m.yearLast || m.midnight().Weekday() != weekday) {
		return m, 0, false, false
	}
	if m.timed = c.take("Tt ,"); m.timed {
		c.spaces()
		m.clock, ok = c.clock()
		ok = ok && c.zone(&m)
	}
	switch {
	case !ok || len(c) > 0:
		return m, 0, false, false
	case !m.yearLast || m.day == m.month:
		return m, 0, false, m.exists()
	case m.exists() && m.swapped().exists():
		return m, 0, true, true
	case m.exists():
		return m, DayFirst, false, true
	}
	return m.swapped(), MonthFirst, false, m.swapped().exists()
}

func (m moment) swapped() moment {
	m.day, m.month = m.month, m.day
	return m
}

func (m moment) midnight() time.Time {
	return time.Date(m.year, time.Month(m.month), m.day, 0, 0, 0, 0, time.UTC)
}

func (m moment) exists() bool {
	year, month, day := m.midnight().Date()
	return year == m.year && int(month) == m.month && day == m.day
}

// since1970 counts units from the epoch.
func (m moment) since1970(unit arrow.TimeUnit) (int64, error) {
	if m.clock%unit.Multiplier() != 0 {
		return 0, errDigits
	}
	perSecond := int64(time.Second / unit.Multiplier())
	seconds := m.midnight().Unix() + int64(m.clock/time.Second) - int64(m.offset)
	part := int64(m.clock % time.Second / unit.Multiplier())
	if seconds < 0 && part > 0 {
		seconds, part = seconds+1, part-perSecond
	}
	whole := seconds * perSecond
	if whole/perSecond != seconds || (whole+part < whole) != (part < 0) {
		return 0, errRange
	}
	return whole + part, nil
}

func (st *Style) moment(v Value) (moment, error) {
	m, order, ambiguous, ok := readMoment(v.Text, st.FirstYear)
	switch {
	case !ok:
		return st.numbered(v)
	case m.shortYear && st.FirstYear == 0:
		return m, errors.New("its year has two digits (--years-from 1950 reads them as 1950 to 2049)")
	case ambiguous && st.Dates == 0, m.shortYear && m.yearLast && !st.DatesGiven:
		return m, &AmbiguousError{Text: string(v.Text), date: true}
	case ambiguous && st.Dates == MonthFirst:
		return m.swapped(), nil
	case order != 0 && st.Dates != 0 && order != st.Dates:
		return m, errors.New("its day and month are not in the column's order (see --dates)")
	case order != 0:
		st.Dates = order
	}
	return m, nil
}

func (st *Style) date(v Value) (arrow.Date32, error) {
	m, err := st.moment(v)
	days := m.midnight().Unix() / secondsPerDay
	switch {
	case err != nil:
		return 0, err
	case m.clock != 0:
		return 0, errors.New("the time of day would be lost")
	case days != int64(int32(days)):
		return 0, errRange
	}
	return arrow.Date32(days), nil
}

func (st *Style) timestamp(v Value, dt *arrow.TimestampType) (int64, error) {
	m, err := st.moment(v)
	if err != nil {
		return 0, err
	}
	switch dt.TimeZone {
	case "", "UTC", "utc", "Etc/UTC", "Z", "+00:00":
	default:
		if !m.zoned {
			return 0, errors.New("it needs an offset, such as Z or +01:00")
		}
	}
	return m.since1970(dt.Unit)
}

func parseClock(s []byte, unit arrow.TimeUnit) (int64, error) {
	c := cursor(s)
	d, ok := c.clock()
	switch {
	case !ok || len(c) > 0:
		return 0, errSpelling
	case d%unit.Multiplier() != 0:
		return 0, errDigits
	}
	return int64(d / unit.Multiplier()), nil
}

// places returns the decimal places of a second that a unit has.
func places(unit arrow.TimeUnit) int { return 3 * int(unit-arrow.Second) }

// parseDuration reads seconds of any size, as in 1.5s, and Go's spellings, as in 1h30m.
func parseDuration(s []byte, unit arrow.TimeUnit) (arrow.Duration, error) {
	seconds, suffixed := bytes.CutSuffix(s, []byte("s"))
	n, ok := scanNumber(seconds)
	if !ok || !suffixed {
		d, err := time.ParseDuration(string(s))
		if err != nil {
			return 0, errors.New("write it like 1.5s or 2h30m")
		}
		n, _ = scanNumber([]byte(strconv.FormatInt(int64(d), 10) + "e-9"))
	}
	n.exponent += places(unit)
	n.integer = false
	return toInteger[arrow.Duration](n)
}
