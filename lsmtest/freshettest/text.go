package freshettest

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// This file spells values as people do, in the texts that writes, keys and filters all read.

var zones = []*time.Location{
	time.UTC, time.FixedZone("", 5*3600+1800), time.FixedZone("", -3*3600-1800), time.FixedZone("", -11*3600), time.FixedZone("", -900),
}

func spellDate(d dice, t time.Time) string {
	day := strconv.Itoa(t.Day())
	ordinal := day + cmp.Or(map[string]string{"1": "st", "21": "st", "31": "st", "2": "nd", "22": "nd", "3": "rd", "23": "rd"}[day], "th")
	texts := []string{t.Format("Monday, January ") + ordinal + t.Format(", 2006"), ordinal + t.Format(" January 2006")}
	layouts := []string{time.DateOnly, time.DateOnly, "2006/01/02", "2006.1.2", "2 Jan 2006", "02-Jan-2006", "Jan 2, 2006", "Mon, 02 Jan 2006", "2006年1月2日"}
	if t.Day() > 12 || t.Day() == int(t.Month()) { // or it would have two readings
		layouts = append(layouts, "02.01.2006", "2. 1. 2006", "1/2/2006")
	}
	for _, layout := range layouts {
		texts = append(texts, t.Format(layout))
	}
	return pick(d, texts...)
}

func spellClock(d dice, t time.Time) string {
	layouts := []string{"15:04:05.999999999", "15:04:05,000000000", "3:04:05.999999999 PM"}
	if t.Second() == 0 && t.Nanosecond() == 0 {
		layouts = append(layouts, "15:04", "3:04pm")
	}
	return t.Format(pick(d, layouts...))
}

// spellInstant gives a date column no time of day, which it would drop.
func spellInstant(d dice, t time.Time, column arrow.DataType) string {
	t = t.UTC()
	if column.ID() != arrow.TIMESTAMP || t.Equal(t.Truncate(24*time.Hour)) && d.oneIn(3) {
		return spellDate(d, t)
	}
	if 1 < t.Year() && t.Year() < 9999 {
		t = t.In(pick(d, zones...))
	}
	offsets := []string{" Z07:00", " -0700", " GMT-07:00"}
	if t.Location() == time.UTC {
		offsets = append(offsets, "", " MST", " -07", " -0700 MST")
	}
	return spellDate(d, t) + pick(d, " ", "T", ", ") + spellClock(d, t) + t.Format(pick(d, offsets...))
}

func spellSpan(d dice, v time.Duration, column arrow.DataType) string {
	const day = 24 * time.Hour
	if column.ID() != arrow.DURATION && 0 <= v && v < day {
		return spellClock(d, time.Time{}.Add(v))
	}
	sign, rest := "", v.Abs()
	if v < 0 {
		sign = "-"
	}
	texts := []string{v.String(), fmt.Sprintf("%d ns", v), fmt.Sprintf("%s%d:%02d:%02d.%09d", sign, rest/time.Hour, rest/time.Minute%60, rest/time.Second%60, rest%time.Second)}
	if v >= 0 { // a sign before several amounts has two readings
		var amounts []string
		for _, unit := range []struct {
			length time.Duration
			names  string
		}{
			{7 * day, "w week weeks"}, {day, "d day days"}, {time.Hour, "h hour hours"}, {time.Minute, "m min minute minutes"}, {time.Second, "s sec second seconds"},
			{time.Millisecond, "ms millisecond milliseconds"}, {time.Microsecond, "us µs microsecond microseconds"}, {1, "ns nanosecond nanoseconds"},
		} {
			amounts, rest = append(amounts, fmt.Sprintf("%d %s", rest/unit.length, pick(d, strings.Fields(unit.names)...))), rest%unit.length
		}
		texts = append(texts, strings.Join(amounts, " "))
	}
	return pick(d, texts...)
}

func spellUUID(d dice, id [16]byte) string {
	text := uuid.UUID(id).String()
	return pick(d, text, strings.ToUpper(text), "{"+text+"}", "urn:uuid:"+text, strings.ReplaceAll(text, "-", ""))
}

// spellWords returns a text with the same distinct words.
func spellWords(d dice, text string) string {
	words := strings.Fields(text)
	switch {
	case len(words) == 0 || !d.oneIn(2):
		return text
	case strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }):
		straight := strings.NewReplacer("’", "'").Replace
		return pick(d, norm.NFD.String, norm.NFKC.String, cases.Fold().String, straight)(text)
	case strings.ContainsFunc(text, func(r rune) bool { return r != ' ' && (r|0x20 < 'a' || r|0x20 > 'z') }):
		return text
	}
	const toFullWidth = '\uff21' - 'A'
	wide := strings.Map(func(r rune) rune { return r + toFullWidth }, words[0])
	words = append(words, strings.ToUpper(pick(d, words...)))
	words[0] = pick(d, words[0], wide)
	return "(" + strings.Join(words, pick(d, ", ", "-", "!\n")) + ")"
}
