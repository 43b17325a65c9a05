package freshettest

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/lsmtest"
)

// value spells a stored value that a column is compared with: as a parameter or a literal,
// or a Ref as a column.
func (s *speller) value(column string, v any) string {
	if name, ok := v.(lsmtest.Ref); ok {
		return s.name(string(name))
	}
	f := fieldNamed(s.schema, column)
	if s.oneIn(2) {
		return s.parameter(s.form(s.dice, f, v))
	}
	literal := literalOf(v)
	if _, isSpan := v.(time.Duration); !isSpan && !s.oneIn(2) {
		return literal
	}
	switch v := v.(type) {
	case int64:
		return pick(s.dice, literal+".0", literal+"0e-1", "'"+literal+"'")
	case float64:
		if f.Type.ID() == arrow.FLOAT32 && s.oneIn(2) {
			return s.typed(fmt.Sprint(float32(v)), "DOUBLE") // which is another number, until it is rounded
		}
		return s.typed(fmt.Sprint(v), "DOUBLE")
	case *big.Rat:
		return "'" + literal + "'"
	case bool:
		return pick(s.dice, map[bool][]string{true: {"'t'", "'Yes'", "'y'", "'1'", "1"}, false: {"'f'", "'No'", "'n'", "'0'", "0"}}[v]...)
	case []byte:
		return pick(s.dice, "x'", "X'") + hex.EncodeToString(v) + "'"
	case time.Duration:
		return s.typed(spellSpan(s.dice, v, f.Type), "INTERVAL", "TIME")
	case time.Time:
		return s.typed(spellInstant(s.dice, v, f.Type), "TIMESTAMP", "timestamptz", "DATETIME")
	case lsmtest.Day:
		return s.typed(spellDate(s.dice, v.Time()), "DATE")
	case [16]byte:
		return s.typed(spellUUID(s.dice, v), "UUID")
	}
	return literal
}

// pattern spells that of a LIKE, which must be text.
func (s *speller) pattern(text any) string {
	if s.oneIn(2) {
		return s.parameter(text)
	}
	return literalOf(text)
}

func (s *speller) parameter(v any) string {
	s.args = append(s.args, v)
	return "?"
}

// typed quotes a text, with or without a name of its type.
func (s *speller) typed(text string, names ...string) string {
	text, name := "'"+text+"'", pick(s.dice, names...)
	return pick(s.dice, name+" "+text, text, text+"::"+name)
}

func literalOf(v any) string { return strings.TrimPrefix(compared("", lsmtest.Eq, v).SQL(), `"" = `) }
