package derive

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
)

// Keywords are the words that SQL must quote to use as names.
var Keywords = []string{"AND", "OR", "NOT", "IN", "IS", "NULL", "TRUE", "FALSE", "BETWEEN", "LIKE", "ILIKE", "ESCAPE"}

// IsNameStart reports whether a bare name can start with r.
func IsNameStart(r rune) bool { return r == '_' || unicode.IsLetter(r) }

// IsNamePart reports whether a bare name can go on with r.
func IsNamePart(r rune) bool {
	return IsNameStart(r) || r == '$' || unicode.IsDigit(r) || unicode.IsMark(r)
}

// SpellName returns a name as SQL has it: bare if it can be, and else in double quotes.
func SpellName(name string) string {
	if strings.IndexFunc(name, IsNameStart) == 0 && strings.TrimFunc(name, IsNamePart) == "" && !slices.Contains(Keywords, strings.ToUpper(name)) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Find matches a name exactly or else, if it was bare, uniquely in any case. What the fields
// are, such as "column", is for the error.
func Find(fields []arrow.Field, name string, bare bool, what string) (int, error) {
	if i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name }); i >= 0 {
		return i, nil
	}
	var similar []arrow.Field
	found := 0
	for i, f := range fields {
		if strings.EqualFold(f.Name, name) {
			similar, found = append(similar, f), i
		}
	}
	switch {
	case !bare:
		return 0, fmt.Errorf("no %s %s (text takes single quotes); there are %s", what, Quote(name), listNames(fields))
	case len(similar) == 0:
		return 0, fmt.Errorf("no %s %s; there are %s", what, Quote(name), listNames(fields))
	case len(similar) > 1:
		return 0, fmt.Errorf("%s %s could be any of %s", what, Quote(name), listNames(similar))
	}
	return found, nil
}

func listNames(fields []arrow.Field) string {
	const most = 40
	if len(fields) == 0 {
		return "none"
	}
	var names []string
	for _, f := range fields[:min(len(fields), most)] {
		names = append(names, Quote(f.Name))
	}
	if len(fields) > most {
		names = append(names, fmt.Sprintf("and %d more", len(fields)-most))
	}
	return strings.Join(names, ", ")
}

// Quote makes a user's text short and safe enough for a message.
func Quote(s string) string {
	const longest = 60
	if len(s) > longest {
		return strconv.Quote(strings.ToValidUTF8(s[:longest], "")) + "…"
	}
	return strconv.Quote(s)
}
