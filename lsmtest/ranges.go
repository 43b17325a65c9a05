package lsmtest

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	leastRange = 4    // fewer rows read better one by one
	maxModulo  = 1000 // of the terms that a range is tried with
)

// formatRows spells rows as a script does, with a loop for each run that one can
// give. It does not matter where the rows came from, so what is left of a long
// batch after shrinking is short to read too.
func formatRows(rows []Row) string {
	if len(rows) == 0 {
		return "none"
	}
	return strings.Join(spellRows(rows), " ")
}

// spellRows returns the text of each range, and of each row that is in none.
func spellRows(rows []Row) []string {
	shapes := make([]shape, len(rows))
	for i, r := range rows {
		shapes[i] = shapeOf(r)
	}
	var parts []string
	for at, end := 0, 0; at < len(rows); {
		for end < len(rows) && shapes[end].form == shapes[at].form {
			end++
		}
		text, n := formatRange(rows[at], shapes[at:end])
		parts, at = append(parts, text), at+n
	}
	return parts
}

// A shape is a row with its whole numbers taken out: those that a term could give.
type shape struct {
	form    string
	numbers []int64
}

func shapeOf(r Row) (s shape) {
	var form strings.Builder
	for _, name := range sortedKeys(r) {
		pattern, numbers := takeNumbers(r[name])
		form.WriteString(strconv.Quote(name) + pattern)
		s.numbers = append(s.numbers, numbers...)
	}
	s.form = form.String()
	return s
}

// takeNumbers returns a format with a %v for each number, or else v's spelling and
// no numbers.
func takeNumbers(v any) (format string, numbers []int64) {
	var (
		typ Type
		n   int64
	)
	switch v := v.(type) {
	case int64:
		return "%v", []int64{v}
	case []float32:
		for _, x := range v {
			if x != float32(math.Trunc(float64(x))) || math.Abs(float64(x)) > 1<<24 {
				return formatValue(v), nil
			}
			numbers = append(numbers, int64(x))
		}
		return "[" + strings.TrimSpace(strings.Repeat("%v ", len(v))) + "]", numbers
	case string:
		typ = String
		n, _ = strconv.ParseInt(v, 10, 64) // checked below
	case float64:
		typ, n = Float64, int64(v)
	case Day:
		typ, n = Date, int64(v)
	case time.Time:
		typ, n = Timestamp, v.Unix()
	}
	if typ == "" || !sameValue(numbered(typ, n), v) {
		return formatValue(v), nil
	}
	return string(typ) + "(%v)", []int64{n}
}

// formatRange spells the longest range that starts at a row, or else that row
// alone, and returns how many rows that is. The shapes have one form.
func formatRange(row Row, shapes []shape) (string, int) {
	variable, n := chooseVariable(shapes)
	terms := make([]term, len(shapes[0].numbers))
	for j := 0; j < len(terms) && n >= leastRange; j++ {
		terms[j], n = fit(shapes[:n], variable, j)
	}
	if n < leastRange {
		return row.String(), 1
	}
	from, by := shapes[0].numbers[variable], shapes[1].numbers[variable]-shapes[0].numbers[variable]
	l := line{fmt.Sprintf("for %d..%d", from, shapes[n-1].numbers[variable])}
	l.addIf(by != 1, "by", by)
	l.add("{" + join(sortedKeys(row), " ", func(name string) string {
		format, numbers := takeNumbers(row[name])
		var args []any
		varies := false
		for _, t := range terms[:len(numbers)] {
			args, varies = append(args, t), varies || t.times != 0
		}
		if terms = terms[len(numbers):]; !varies {
			return formatName(name) + "=" + formatValue(row[name])
		}
		return formatName(name) + "=" + fmt.Sprintf(format, args...)
	}) + "}")
	return l.String(), n
}

// chooseVariable returns the number that rises by equal steps for the most rows,
// and how many those are. Of several it takes the one with the least step.
func chooseVariable(shapes []shape) (variable, rows int) {
	if len(shapes) < leastRange {
		return 0, 0
	}
	var least int64
	for j, from := range shapes[0].numbers {
		by := shapes[1].numbers[j] - from
		if by < 1 || by > maxCount {
			continue
		}
		n := 1
		for n < len(shapes) && shapes[n].numbers[j] > from && shapes[n].numbers[j]-shapes[n-1].numbers[j] == by {
			n++
		}
		if n > rows || n == rows && by < least {
			variable, rows, least = j, n, by
		}
	}
	return variable, rows
}

// fit returns the term in the variable that gives number j of the most rows, and
// how many those are.
func fit(shapes []shape, variable, j int) (best term, rows int) {
	try := func(t term) {
		n := slices.IndexFunc(shapes, func(s shape) bool { return t.at(s.numbers[variable]) != s.numbers[j] })
		if n < 0 {
			n = len(shapes)
		}
		if n > rows {
			best, rows = t, n
		}
	}
	a, b := shapes[0].numbers, shapes[1].numbers
	times := (b[j] - a[j]) / (b[variable] - a[variable])
	try(term{times: times, plus: a[j] - times*a[variable]})
	for modulo := int64(2); modulo <= maxModulo && rows < len(shapes); modulo++ {
		try(term{times: 1, modulo: modulo})
	}
	return best, rows
}
