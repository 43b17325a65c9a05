package temporal

import (
	"bytes"
	"errors"
	"math/big"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// longest bounds the digits of a number, so that none takes long to work out.
const longest = 400

func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	hoursSyntax  = lazyRegexp(`^(\d{1,9}):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?$`)
	amountSyntax = lazyRegexp(`^((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) *([a-zµμ]+) *`)
)

// ParseSpan reads a time of day or a duration as seconds: 1:45 PM, 36:00:00,
// 1h30m, 1 day 2 hours, or 2 days 03:00.
func ParseSpan(text string) (*big.Rat, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	if m, ok := readClock([]byte(text)); ok {
		return m.clockSeconds(), true
	}
	rest, negative := strings.CutPrefix(text, "-")
	if !negative {
		rest = strings.TrimPrefix(rest, "+")
	}
	total := new(big.Rat)
	if rest == "" || rest == "0" || len(rest) > longest {
		return total, rest == "0"
	}
	add := func(digits string, unit time.Duration) {
		amount, _ := new(big.Rat).SetString("0" + digits)
		total.Add(total, amount.Mul(amount, big.NewRat(int64(unit), 1e9)))
	}
	for rest != "" {
		if m := hoursSyntax().FindStringSubmatch(rest); m != nil {
			add(m[1], time.Hour)
			add(m[2], time.Minute)
			add(m[3], time.Second)
			break
		}
		m := amountSyntax().FindStringSubmatch(rest)
		if m == nil || units[m[2]] == 0 {
			return nil, false
		}
		add(m[1], units[m[2]])
		rest = rest[len(m[0]):]
		// SQL gives a sign to the first amount and Go to all: refuse to guess.
		if negative && rest != "" && strings.Contains(text, " ") {
			return nil, false
		}
	}
	if negative {
		total.Neg(total)
	}
	return total, true
}

func readClock(text []byte) (m Moment, ok bool) {
	c := cursor(text)
	ok = c.clock(&m)
	return m, ok && len(c) == 0
}

// SpanTicks returns the value that a time or duration column stores for some of
// the texts that ParseSpan reads. A time must be one of the day. A duration must
// not be like 01:30, which a stopwatch and a clock mean differently, nor like 3M,
// which may be months.
func SpanTicks(text []byte, dt arrow.DataType) (int64, error) {
	tick := Tick(dt)
	if dt.ID() != arrow.DURATION {
		switch m, ok := readClock(bytes.TrimSpace(text)); {
		case !ok:
			return 0, ErrSpelling
		case m.TooFine() || m.Clock%tick != 0:
			return 0, ErrDigits
		default:
			return int64(m.Clock / tick), nil
		}
	}
	n, ok := ParseSpan(string(text))
	if !ok || bytes.Count(text, []byte(":")) == 1 || bytes.HasSuffix(text, []byte("M")) {
		return 0, errors.New("write it like 1.5s or 2h30m")
	}
	n.Mul(n, big.NewRat(1e9, int64(tick)))
	switch {
	case !n.IsInt():
		return 0, ErrDigits
	case !n.Num().IsInt64():
		return 0, ErrRange
	}
	return n.Num().Int64(), nil
}

var units = map[string]time.Duration{
	"ns": time.Nanosecond, "nanosecond": time.Nanosecond, "nanoseconds": time.Nanosecond,
	"us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond, "microsecond": time.Microsecond, "microseconds": time.Microsecond,
	"ms": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": Day, "day": Day, "days": Day,
	"w": 7 * Day, "week": 7 * Day, "weeks": 7 * Day,
}
