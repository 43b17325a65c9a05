package temporal

import (
	"bytes"
	"math"
	"strings"
	"time"
)

func isDigit(c byte) bool { return c-'0' < 10 }

func isLetter(c byte) bool { return c|0x20-'a' < 26 }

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
func (c *cursor) lastYear(m *Moment) bool {
	var n int
	m.Year, n = c.digits(4)
	m.ShortYear = n == 2
	return n == 4 || n == 2
}

func (c *cursor) date() (m Moment, ok bool) {
	if len(*c) > 0 && (*c)[0] >= 'A' { // March 5, 2024
		m.Month = c.monthName()
		m.Day, _ = c.digits(2)
		c.ordinal()
		ok = c.take(",-/ ")
		c.spaces()
		ok = ok && c.lastYear(&m)
		return m, ok
	}
	negative := c.take("-")
	first, width := c.digits(12)
	if width == 4 && !negative && c.takeWord("年") { // 2024年3月5日
		m.Year = first
		m.Month, _ = c.digits(2)
		ok = c.takeWord("月")
		m.Day, _ = c.digits(2)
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
	case width == 4 && !negative && sep != " ", width >= 4 && sep == "-", width >= 4 && !negative && sep == "/": // 2024-03-05
		m.Year = first
		if negative {
			m.Year = -first
		}
		m.Month, _ = c.digits(2)
		ok = c.take(sep)
		m.Day, _ = c.digits(2)
		return m, ok
	case width > 2 || negative:
		return m, false
	case !isDigit((*c)[0]): // 5 March 2024
		c.spaces()
		m.Day, m.Month, ok = first, c.monthName(), true
	default: // 05/03/2024
		m.Day, m.YearLast = first, true
		m.Month, _ = c.digits(2)
		ok = sep != " " && c.take(sep) && (!spaced || c.take(" "))
	}
	ok = ok && c.lastYear(&m)
	return m, ok
}

// clock takes a time of day, up to 24:00.
func (c *cursor) clock(m *Moment) bool {
	hour, n := c.digits(2)
	if n == 0 || !c.take(":") {
		return false
	}
	minute, n := c.digits(2)
	var second, nano int
	if n > 0 && c.take(":") {
		second, n = c.digits(2)
		if c.take(".,") {
			var places int
			nano, places = c.digits(9)
			nano *= int(math.Pow10(9 - places))
			rest := bytes.TrimLeft(*c, "0123456789")
			m.finer, *c = strings.TrimRight(string((*c)[:len(*c)-len(rest)]), "0"), rest
		}
	}
	c.spaces()
	if isWord := len(*c) > 2 && isLetter((*c)[2]); !isWord { // as America/Lima is
		if pm := c.takeWord("pm"); pm || c.takeWord("am") {
			if hour > 12 {
				return false
			}
			hour %= 12
			if pm {
				hour += 12
			}
			c.spaces()
		}
	}
	m.Clock = time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(nano)
	return n > 0 && minute < 60 && second < 60 && m.Clock <= Day && len(m.finer) <= longest
}

// zone takes all that is left: nothing, an offset, or what may be the name of a zone.
func (c *cursor) zone(m *Moment) bool {
	all := *c
	if c.offset(m) && len(*c) == 0 {
		return true
	}
	m.Zone, m.Offset, m.Zoned, *c = string(all), 0, true, nil
	return isLetter(all[0])
}

func (c *cursor) offset(m *Moment) bool {
	m.Zoned = c.take("Zz") || c.takeWord("UTC") || c.takeWord("GMT")
	west := c.take("-")
	if !west && !c.take("+") {
		return true
	}
	hour, n := c.digits(2)
	c.take(":")
	minute, k := c.digits(2)
	m.Zoned, m.Offset = true, (hour*60+minute)*60
	if west {
		m.Offset = -m.Offset
	}
	if m.Offset == 0 {
		c.takeWord(" UTC") // as Go prints it
	}
	return n > 0 && k != 1 && hour < 24 && minute < 60
}
