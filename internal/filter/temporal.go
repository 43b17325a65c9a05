package filter

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

const secondsPerDay = 24 * 60 * 60

func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	instantSyntax = lazyRegexp(`^(\d{4,6})[-/](\d\d?)[-/](\d\d?)(?:[Tt ] *([\d:.]+) *(\S*))?$`)
	clockSyntax   = lazyRegexp(`^(\d{1,9}):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?$`)
	offsetSyntax  = lazyRegexp(`^([-+])([01]\d|2[0-3])(?::?([0-5]\d))?$`)
	amountSyntax  = lazyRegexp(`^(\d+(?:\.\d+)?) *([a-zµ]+) *`)
)

// parseInstant reads a date, with or without a time and a zone, as seconds since
// 1970. It keeps every digit of a fraction. With no zone, the time is UTC.
func parseInstant(text string, dateOnly bool) (constant, bool) {
	m := instantSyntax().FindStringSubmatch(text)
	if m == nil {
		return constant{}, false
	}
	month, day := time.Month(atoi(m[2])), atoi(m[3])
	midnight := time.Date(atoi(m[1]), month, day, 0, 0, 0, 0, time.UTC)
	if midnight.Month() != month || midnight.Day() != day {
		return constant{}, false
	}
	c := constant{kind: kindInstant, exact: big.NewRat(midnight.Unix(), 1)}
	if m[4] == "" {
		return c, true
	}
	clock, ok := parseClock(m[4])
	if !ok || clock.Cmp(big.NewRat(secondsPerDay, 1)) > 0 {
		return constant{}, false
	}
	wholeSeconds := new(big.Int).Quo(clock.Num(), clock.Denom()).Int64()
	offset, ok := zoneOffset(m[5], midnight, int(wholeSeconds))
	if !dateOnly {
		c.exact.Add(c.exact, clock.Sub(clock, big.NewRat(int64(offset), 1)))
	}
	return c, ok
}

// zoneOffset returns the seconds by which a zone is ahead of UTC when its clocks
// show the given time.
func zoneOffset(zone string, date time.Time, seconds int) (int, bool) {
	if zone == "" || strings.EqualFold(zone, "Z") {
		return 0, true
	}
	if m := offsetSyntax().FindStringSubmatch(zone); m != nil {
		return atoi(m[1]+"1") * (atoi(m[2])*3600 + atoi(m[3])*60), true
	}
	location, err := time.LoadLocation(zone)
	if err != nil || location == time.Local {
		return 0, false
	}
	local := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, seconds, 0, location)
	return int(date.Unix() + int64(seconds) - local.Unix()), true
}

func parseClock(text string) (*big.Rat, bool) {
	m := clockSyntax().FindStringSubmatch(text)
	if m == nil {
		return nil, false
	}
	seconds, ok := parseExact("0" + m[3])
	if !ok {
		return nil, false
	}
	return seconds.Add(seconds, big.NewRat(int64(atoi(m[1]))*3600+int64(atoi(m[2]))*60, 1)), true
}

// parseDuration reads 13:45:00, 1 day 2 hours, 1h30m or 2 days 03:00 as seconds.
func parseDuration(text string) (constant, bool) {
	rest, negative := strings.CutPrefix(strings.ToLower(text), "-")
	total := new(big.Rat)
	for first := true; first || rest != ""; first = false {
		if clock, ok := parseClock(rest); ok {
			total.Add(total, clock)
			break
		}
		m := amountSyntax().FindStringSubmatch(rest)
		if m == nil {
			return constant{}, false
		}
		amount, ok := parseExact(m[1])
		if !ok || unitOf(m[2]) == 0 {
			return constant{}, false
		}
		total.Add(total, amount.Mul(amount, big.NewRat(int64(unitOf(m[2])), 1e9)))
		rest = rest[len(m[0]):]
		// SQL gives a sign to the first amount and Go to all: refuse to guess.
		if negative && rest != "" && strings.Contains(text, " ") {
			return constant{}, false
		}
	}
	if negative {
		total.Neg(total)
	}
	return constant{kind: kindDuration, exact: total}, true
}

func unitOf(name string) time.Duration {
	switch name {
	case "ns", "nanosecond", "nanoseconds":
		return time.Nanosecond
	case "us", "µs", "microsecond", "microseconds":
		return time.Microsecond
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "second", "seconds":
		return time.Second
	case "m", "min", "minute", "minutes":
		return time.Minute
	case "h", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

// atoi reads digits that a pattern has checked. None give 0.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
