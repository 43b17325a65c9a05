package freshettest

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"math/big"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/freshet-db/freshet/lsmtest"
)

var eastOfUTC = time.FixedZone("", 5*3600+1800)

// value spells a stored value as a parameter or a literal, or a Ref as a column.
func (s *speller) value(v any) string {
	if name, ok := v.(lsmtest.Ref); ok {
		return s.name(string(name))
	}
	if s.oneIn(2) {
		s.args = append(s.args, s.parameter(v))
		return "?"
	}
	literal := strings.TrimPrefix(compared("", lsmtest.Eq, v).SQL(), `"" = `)
	switch v := v.(type) {
	case int64:
		return pick(s.dice, literal, literal, literal+".0", literal+"0e-1", "'"+literal+"'")
	case bool:
		return pick(s.dice, literal, "'"+literal[:1]+"'")
	case []byte:
		return pick(s.dice, literal, "x'"+hex.EncodeToString(v)+"'")
	case time.Duration:
		return fmt.Sprintf(pick(s.dice, "INTERVAL '%v'", "'%v'", "'%d ns'"), v)
	case time.Time:
		if v.Year() < 9999 {
			return pick(s.dice, literal, v.In(eastOfUTC).Format("'2006-01-02T15:04:05.999999999-07:00'"))
		}
	case lsmtest.Day, [16]byte:
		typ, text, _ := strings.Cut(literal, " ")
		return pick(s.dice, literal, text, text+"::"+typ)
	}
	return literal
}

// parameter returns a stored value as one of the Go types that a filter takes for it.
func (s *speller) parameter(v any) any {
	switch v := v.(type) {
	case int64:
		forms := []any{v, &v, sql.NullInt64{Int64: v, Valid: true}, big.NewInt(v)}
		if v == int64(uint16(v)) {
			forms = append(forms, uint16(v), float64(v))
		}
		return pick(s.dice, forms...)
	case nil:
		return pick[any](s.dice, nil, (*string)(nil), sql.NullInt64{})
	}
	return argument(v)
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
