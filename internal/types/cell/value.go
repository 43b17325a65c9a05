// Package cell turns text into Arrow values and back.
//
// CSV cells, JSON values and command-line arguments all become a [Value]. A [Tally] finds the type that
// holds a column of them, a [Column] parses them into a known type, and a [Formatter] spells a stored
// value so that a Column reads it back equal. [Convert] joins the last two where package
// schema has no conversion. The package sees values only, never files or rows.
package cell

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/freshet-db/freshet/internal/types/temporal"
)

// Kind says how a value was written.
type Kind uint8

// The kinds of value.
const (
	Null    Kind = iota
	Untyped      // a CSV cell or an argument, which may spell anything
	String       // a JSON string, without its quotes and escapes
	Literal      // a JSON number, true or false
	Nested       // a JSON array or object, not yet checked
)

// Value is one value as a file spells it. Text is UTF-8, and is only borrowed.
type Value struct {
	Kind Kind
	Text []byte
}

// Style is how a column spells numbers and dates. What is unknown is learnt from the first value that
// has only one reading. Until then, a value with two gives an *AmbiguousError.
type Style struct {
	Decimal     byte           // '.', ',' or 0 for unknown
	Dates       temporal.Order // of a date whose year comes last; 0 for unknown
	AssumePoint bool           // 1.234 is a fraction while Decimal is unknown

	// These are never learnt. Without them, such dates are refused.
	DatesGiven  bool   // Dates is the user's word, and so holds for 24/03/25, which could start with its year
	DateNumbers string // one of DateNumbers: what a number means as a date
	FirstYear   int    // of the hundred that two digits can stand for

	exact bool // numbers are stored values, not measurements to be rounded
}

// AmbiguousError reports a value with two readings.
type AmbiguousError struct {
	Text string
	date bool
}

func (e *AmbiguousError) Error() string {
	if e.date {
		return fmt.Sprintf("%q may have the day or the month first (use --dates dmy or --dates mdy)", e.Text)
	}
	return fmt.Sprintf("%q may be a fraction or have a thousands separator (use --decimal point or --decimal comma)", e.Text)
}

// Quote returns the start of a user's text in quotes, fit for a message.
func Quote(text []byte) string {
	const most = 60
	runes := []rune(string(text[:min(len(text), 4*most+1)]))
	if len(runes) > most {
		return strconv.Quote(string(runes[:most]) + "…")
	}
	return strconv.Quote(string(runes))
}

// Fold returns what is left of a name without its letter case, spaces, hyphens and inner underscores.
func Fold(name string) string {
	name = cases.Fold().String(norm.NFKC.String(strings.TrimSpace(name)))
	rest := strings.TrimLeft(name, "_")
	return name[:len(name)-len(rest)] + strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, rest)
}

// Place is a line of a file.
type Place struct {
	File string
	Line int64
}

func (p Place) String() string { return p.File + " line " + Thousands(p.Line) }

// Thousands writes a count with commas, such as 4,812.
func Thousands(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
