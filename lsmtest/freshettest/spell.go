package freshettest

import (
	"encoding/hex"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/lsmtest"
)

// Freshet has several ways to say most things, and the kit has one. Dice choose
// among them. They follow from the script's seed and from what is said, never from
// the calls before, so a step is spelt alike while the script around it shrinks.
//
// Without a seed they choose the plainest way. Such a script is aimed at one fault, which
// another spelling might step around.
type dice struct {
	*rand.Rand
	plain bool
}

func diceFor(seed uint64, subject string) dice {
	return dice{rand.New(rand.NewPCG(seed, xxhash.Sum64String(subject))), seed == 0}
}

func (d dice) oneIn(n int) bool { return !d.plain && d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T {
	if d.plain {
		return choices[0]
	}
	return choices[d.IntN(len(choices))]
}

// A speller writes a filter in some of the forms of docs/filters.md.
type speller struct {
	dice
	args []any
}

// spell returns a condition that passes the same rows as f, and its arguments.
func spell(seed uint64, f *lsmtest.Filter) (where string, args []any) {
	if f == nil {
		return "", nil
	}
	where = f.SQL()
	s := speller{dice: diceFor(seed, where)}
	if !s.oneIn(3) {
		where = s.condition(f, true)
	}
	return where, s.args
}

// condition may give NULL for false or the reverse if positive, and otherwise NULL for
// true or the reverse. Only an odd number of NOTs above it could tell.
func (s *speller) condition(f *lsmtest.Filter, positive bool) string {
	text := s.connective(f, positive)
	switch {
	case !s.oneIn(10):
		return text
	case positive:
		return "(" + text + ") IS TRUE"
	}
	return "(" + text + ") IS NOT FALSE"
}

func (s *speller) connective(f *lsmtest.Filter, positive bool) string {
	switch {
	case f.Op == lsmtest.Not && positive:
		before, after := "NOT (", ")"
		if s.oneIn(4) {
			before, after = "(", ") IS FALSE"
		}
		return before + s.condition(f.Operands[0], false) + after
	case f.Op == lsmtest.Not:
		return "NOT (" + s.condition(f.Operands[0], true) + ")"
	case isRange(f):
		return s.between(f.Operands[0].Column, " BETWEEN ", f.Operands[0].Values[0], f.Operands[1].Values[0])
	case f.Op == lsmtest.And || f.Op == lsmtest.Or:
		parts := make([]string, len(f.Operands))
		for i, o := range f.Operands {
			parts[i] = s.condition(o, positive)
		}
		return "(" + strings.Join(parts, " "+string(f.Op)+" ") + ")"
	}
	return s.predicate(f)
}

func isRange(f *lsmtest.Filter) bool {
	o := f.Operands
	return f.Op == lsmtest.And && len(o) == 2 && o[0].Op == lsmtest.Ge && o[1].Op == lsmtest.Le && o[0].Column == o[1].Column
}

func (s *speller) between(column, keyword string, low, high any) string {
	from := s.value(low)
	return quoted(column) + keyword + from + " AND " + s.value(high)
}

func (s *speller) predicate(f *lsmtest.Filter) string {
	name := quoted(f.Column)
	switch f.Op {
	case lsmtest.IsNull:
		return name + " IS NULL"
	case lsmtest.Contains:
		return "list_contains(" + name + ", " + s.value(f.Values[0]) + ")"
	case lsmtest.Like, lsmtest.ILike:
		return name + " " + string(f.Op) + " " + s.value(f.Values[0])
	case lsmtest.In:
		return name + " IN " + s.list(f.Values)
	}
	return s.comparison(f.Column, f.Op, f.Values[0])
}

func isRef(v any) bool {
	_, ok := v.(lsmtest.Ref)
	return ok
}

func (s *speller) list(values []any) string {
	if !slices.ContainsFunc(values, isRef) && s.oneIn(2) {
		list := make([]any, len(values))
		for i, v := range values {
			list[i] = argument(v)
		}
		s.args = append(s.args, list)
		return "?"
	}
	parts := make([]string, len(values))
	for i, v := range values {
		parts[i] = s.value(v)
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

var (
	mirrored = map[lsmtest.Operator]string{lsmtest.Eq: "==", lsmtest.Ne: "<>", lsmtest.Lt: ">", lsmtest.Le: ">=", lsmtest.Gt: "<", lsmtest.Ge: "<="}
	// halves says on which side of an integer a bound may lie instead.
	halves  = map[lsmtest.Operator]int64{lsmtest.Lt: -1, lsmtest.Ge: -1, lsmtest.Le: 1, lsmtest.Gt: 1}
	escaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")
)

func (s *speller) comparison(column string, op lsmtest.Operator, v any) string {
	name := quoted(column)
	switch x := v.(type) {
	case int64:
		if halves[op] != 0 && s.oneIn(4) {
			v = new(big.Rat).Add(big.NewRat(x, 1), big.NewRat(halves[op], 2))
		}
	case string:
		if op == lsmtest.Eq && s.oneIn(4) {
			return name + " LIKE " + s.value(escaper.Replace(x)) + " ESCAPE '!'"
		}
	case bool:
		if op == lsmtest.Eq && x && s.oneIn(2) {
			return name
		}
	}
	switch {
	case op == lsmtest.Eq && s.oneIn(5):
		return s.between(column, " BETWEEN ", v, v)
	case op == lsmtest.Ne && s.oneIn(4):
		return s.between(column, " NOT BETWEEN ", v, v)
	case s.oneIn(3):
		return s.value(v) + " " + mirrored[op] + " " + name
	}
	return name + " " + string(op) + " " + s.value(v)
}

var eastOfUTC = time.FixedZone("", 5*3600+1800)

func (s *speller) value(v any) string {
	if !isRef(v) && s.oneIn(2) {
		s.args = append(s.args, argument(v))
		return "?"
	}
	literal := strings.TrimPrefix((&lsmtest.Filter{Op: lsmtest.Eq, Values: []any{v}}).SQL(), `"" = `)
	switch v := v.(type) {
	case []byte:
		return pick(s.dice, literal, "x'"+hex.EncodeToString(v)+"'")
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

// argument returns a value of the kit as Freshet takes it in a key or a filter.
func argument(v any) any {
	if day, ok := v.(lsmtest.Day); ok {
		return day.Time()
	}
	return v
}

func quoted(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// spellWords returns a text with the same distinct words, if they are plain ASCII.
func spellWords(d dice, text string) string {
	words := strings.Fields(text)
	plain := !strings.ContainsFunc(text, func(r rune) bool { return r != ' ' && (r|0x20 < 'a' || r|0x20 > 'z') })
	if !plain || len(words) == 0 || !d.oneIn(2) {
		return text
	}
	const toFullWidth = '\uff21' - 'A'
	wide := strings.Map(func(r rune) rune { return r + toFullWidth }, words[0])
	words = append(words, strings.ToUpper(pick(d, words...)))
	words[0] = pick(d, words[0], wide)
	return "(" + strings.Join(words, pick(d, ", ", "-", "!\n")) + ")"
}
