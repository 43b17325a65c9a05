package cell

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// trait is something that at least one value of a column has.
type trait uint32

const (
	hasText trait = 1 << iota
	hasBool
	hasNumber
	hasMoment
	hasList
	hasObject

	hasNonFinite // NaN or an infinity, which is text unless there are numbers too
	hasUnspaced  // a number that cannot be a telephone's, like 555 123 456
	hasFraction
	hasNegative
	hasOverInt64
	hasOverUint64
	hasOverFloat64

	hasClock
	hasZone
	hasNoZone
	hasNanos
	hasOverNanos // a year that a count of nanoseconds cannot reach

	// Evidence on the style of the current file.
	hasPoint
	hasComma
	hasDayFirst
	hasMonthFirst

	families = hasNonFinite - 1
	evidence = hasPoint | hasComma | hasDayFirst | hasMonthFirst
)

// An object with more names than this is a dictionary, not a record, and is kept as JSON text.
const maxStructFields = 1000

// Tally finds the narrowest type that loses nothing of the values it is shown.
type Tally struct {
	traits           trait
	whole, fraction  int // the most digits before and after the decimal mark
	depth            int
	elem             *Tally
	names            []string
	fields           map[string]*Tally
	dot, comma, date *Sighting // the current file's first values like 1.234, 1,234 and 01/02/2024

	texts, others int // scalars that can only be text, and the rest
	amounts       int // those of texts that are a number in quotes, or with a currency or per cent sign
	shortDates    int // those of texts that are a date with a year of two digits
	codes         int // those of texts that would be a number or a date, were they not like a code or a version
	firstCode     *Sighting
	firstText     *Sighting // that is not a code such as 007

	// Doubt is the first value that has two readings, with no evidence for either. It does not matter in a text column.
	Doubt *Sighting
}

// Sighting is a value and its place.
type Sighting struct {
	Place
	Text string
	Err  error
}

func (t *Tally) has(traits trait) bool { return t.traits&traits != 0 }

func (t *Tally) mark(traits trait, when bool) {
	if when {
		t.traits |= traits
	}
}

// Empty reports whether every value was NULL.
func (t *Tally) Empty() bool { return t.traits == 0 }

// Add counts a value. Only broken or too deeply nested JSON gives an error.
func (t *Tally) Add(v Value, at Place) error {
	s := bytes.TrimSpace(v.Text)
	switch {
	case v.Kind == Null, v.Kind == Untyped && len(s) == 0:
	case t.texts > t.others+100: // plainly a text column
	case v.Kind == Nested:
		return t.addNested(s, at)
	case (v.Kind != String || len(s) == len(v.Text)) && t.addScalar(v.Kind, s, at):
		t.others++
	case v.Kind == Untyped && len(s) <= 4 && looksNull(s): // however many, they do not make it plainly text
		t.traits |= hasText
		if t.firstText == nil {
			t.firstText = &Sighting{Place: at, Text: Quote(v.Text)}
		}
	default:
		t.traits |= hasText
		if isShortDate(s) {
			t.shortDates++
		}
		if isTakenForCode(v.Kind, s) {
			t.codes++
			if t.firstCode == nil {
				t.firstCode = &Sighting{Place: at, Text: Quote(v.Text)}
			}
		}
		if isAmount(v.Kind, s) {
			t.amounts++
		}
		t.texts++
		if t.firstText == nil && (v.Kind == String || !IsNumber(s) || bytes.ContainsAny(s, ".,eE")) {
			t.firstText = &Sighting{Place: at, Text: Quote(v.Text)}
		}
	}
	return nil
}

// addScalar reports whether s is more than text.
func (t *Tally) addScalar(kind Kind, s []byte, at Place) bool {
	if _, ok := nonFinite(s); ok {
		t.traits |= hasNonFinite
		t.mark(hasNumber|hasUnspaced, kind == Literal)
		return true
	}
	switch {
	case kind != String && t.addNumber(kind, s, at):
	case kind != String && (bytes.EqualFold(s, []byte("true")) || bytes.EqualFold(s, []byte("false"))):
		t.traits |= hasBool
	default:
		return t.addMoment(s, at)
	}
	return true
}

// addNumber reports whether s is a number, and if so records what it shows of the file's style.
func (t *Tally) addNumber(kind Kind, s []byte, at Place) bool {
	var (
		n             govalue.Number
		mark          byte
		ambiguous, ok bool
	)
	if kind == Literal {
		n, ok = govalue.ScanNumber(s)
	} else {
		n, mark, ambiguous, ok = readNumber(s)
	}
	if !ok || isCode(kind, s, n) {
		return false
	}
	t.traits |= hasNumber
	t.mark(hasUnspaced, !n.Integer || len(n.Text) == len(s) || bytes.IndexByte(s, ' ') < 0)
	t.mark(hasPoint, mark == '.')
	t.mark(hasComma, mark == ',')
	t.mark(hasNegative, n.Negative)
	switch {
	case ambiguous && n.Integer:
		note(&t.comma, s, at, false)
	case ambiguous:
		note(&t.dot, s, at, false)
	default:
		t.addDigits(n)
	}
	return true
}

func note(first **Sighting, s []byte, at Place, date bool) {
	if *first == nil {
		*first = &Sighting{at, Quote(s), &AmbiguousError{string(s), date}}
	}
}

func (t *Tally) addDigits(n govalue.Number) {
	t.whole = max(t.whole, len(n.Whole)+n.Exponent)
	t.fraction = max(t.fraction, len(n.Fraction)-n.Exponent)
	t.mark(hasFraction, !n.Integer)
	t.mark(hasOverFloat64, !t.has(hasOverFloat64) && !survives(n, 64))
	if n.Integer && len(n.Whole) > 18 {
		_, err := toInteger[int64](n)
		t.mark(hasOverInt64, err != nil)
		_, err = toInteger[uint64](n)
		t.mark(hasOverUint64, err != nil)
	}
}

func (t *Tally) addMoment(s []byte, at Place) bool {
	m, order, ambiguous, ok := temporal.Read(s, 0)
	if !ok || m.Zone != "" || m.TooFine() || m.ShortYear || m.Year < 0 || m.Year > 9999 || m.YearLast && t.depth > 0 {
		return false
	}
	if mayBeCode(m, s) {
		return false
	}
	t.traits |= hasMoment
	t.mark(hasDayFirst, order == temporal.DayFirst)
	t.mark(hasMonthFirst, order == temporal.MonthFirst)
	t.mark(hasClock, m.Timed)
	t.mark(hasZone, m.Zoned)
	t.mark(hasNoZone, !m.Zoned)
	t.mark(hasNanos, m.Clock%1000 != 0)
	t.mark(hasOverNanos, m.Year <= 1677 || m.Year >= 2262)
	if ambiguous {
		note(&t.date, s, at, true)
	}
	return true
}

func (t *Tally) addNested(s []byte, at Place) error {
	if t.depth >= limits.Nesting {
		return fmt.Errorf("it is nested more than %d deep", limits.Nesting)
	}
	if s[0] == '[' {
		t.traits |= hasList
		if t.elem == nil {
			t.elem = &Tally{depth: t.depth + 1}
		}
		return eachElement(s, func(v Value) error { return t.elem.Add(v, at) })
	}
	t.traits |= hasObject
	if t.fields == nil {
		t.fields = map[string]*Tally{}
	}
	return eachMember(s, func(name []byte, v Value) error {
		field := t.fields[string(name)]
		if field == nil {
			if len(t.names) == maxStructFields || len(name) == 0 {
				t.traits |= hasText
				return nil
			}
			field = &Tally{depth: t.depth + 1}
			t.names = append(t.names, string(name))
			t.fields[string(name)] = field
		}
		return field.Add(v, at)
	})
}

// EndFile returns the style of each column of the file just tallied. What is given holds; then what a
// column's own values prove; then what the other columns agree on. With commaSeparated, cells like "1,5"
// are taken for lists, and stay text.
func EndFile(columns []*Tally, given Style, commaSeparated bool) []Style {
	var file Tally
	for _, t := range columns {
		t.mark(hasText, given.Decimal == 0 && commaSeparated && t.has(hasComma))
		if !t.has(hasText) {
			file.traits |= t.traits & evidence
		}
	}
	styles := make([]Style, len(columns))
	for i, t := range columns {
		st := given
		st.learn(t)
		if !commaSeparated || !t.has(hasComma) {
			st.learn(&file)
		}
		if st.Decimal == 0 && st.AssumePoint && t.dot != nil {
			st.Decimal = '.'
		}
		t.adopt(st)
		styles[i] = st
	}
	return styles
}

// learn fills in what is unknown, where the evidence is all on one side.
func (st *Style) learn(t *Tally) {
	if st.Decimal == 0 && t.has(hasPoint) != t.has(hasComma) {
		st.Decimal = '.'
		if t.has(hasComma) {
			st.Decimal = ','
		}
	}
	if st.Dates == 0 && t.has(hasDayFirst) != t.has(hasMonthFirst) {
		st.Dates = temporal.DayFirst
		if t.has(hasMonthFirst) {
			st.Dates = temporal.MonthFirst
		}
	}
}

// adopt makes the column text if a value of the file contradicts st, notes a doubt that st leaves
// open, and forgets the evidence, since the next file may have another style.
func (t *Tally) adopt(st Style) {
	t.mark(hasText, t.has(hasPoint) && st.Decimal != '.' || t.has(hasComma) && st.Decimal != ',')
	t.mark(hasText, t.has(hasDayFirst) && st.Dates != temporal.DayFirst || t.has(hasMonthFirst) && st.Dates != temporal.MonthFirst)
	if st.Decimal == 0 {
		t.Doubt = cmp.Or(t.Doubt, t.dot, t.comma)
	}
	if st.Dates == 0 {
		t.Doubt = cmp.Or(t.Doubt, t.date)
	}
	if t.dot != nil || t.comma != nil {
		t.whole, t.fraction = max(t.whole, 6), max(t.fraction, 3)
		t.mark(hasFraction, t.dot != nil && st.Decimal == '.' || t.comma != nil && st.Decimal == ',')
	}
	t.traits &^= evidence
	t.dot, t.comma, t.date = nil, nil, nil
}
