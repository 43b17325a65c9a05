package freshettest

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/lsmtest"
)

// A speller writes a filter in some of the forms of docs/filters.md.
type speller struct {
	dice
	aliases dice // apart, so that they change no other choice
	schema  *arrow.Schema
	form    argumentForm
	args    []any
}

// An argumentForm returns the argument that stands for a stored value of a field.
type argumentForm func(d dice, f arrow.Field, v any) any

// spell returns a condition that passes the same rows as f, and its arguments.
func spell(seed uint64, schema *arrow.Schema, f *lsmtest.Filter) (where string, args []any) {
	return spellWith(goValue, seed, schema, f)
}

func spellWith(form argumentForm, seed uint64, schema *arrow.Schema, f *lsmtest.Filter) (where string, args []any) {
	if f == nil {
		return "", nil
	}
	where = f.SQL()
	s := speller{dice: diceFor(seed, where), aliases: diceFor(seed, "aliases "+where), schema: schema, form: form}
	if !s.oneIn(3) || !s.storedPlainly(f) {
		where = s.condition(byDigits(schema, f), true)
	}
	return where, s.args
}

// storedPlainly reports whether the columns of f have the kit's names and values, so that
// its own SQL serves.
func (s *speller) storedPlainly(f *lsmtest.Filter) bool {
	disguised := func(v any) bool {
		name, ok := v.(lsmtest.Ref)
		field := fieldNamed(s.schema, string(name))
		return ok && (field.Name != string(name) || field.Type.ID() == arrow.STRUCT || field.Type.ID() == arrow.UINT64 || rungsOf(&field) != nil)
	}
	return !disguised(lsmtest.Ref(f.Column)) && !slices.ContainsFunc(f.Values, disguised) &&
		!slices.ContainsFunc(f.Operands, func(o *lsmtest.Filter) bool { return !s.storedPlainly(o) })
}

// name at times leaves a letter unquoted, and in the other case. No keyword is so short.
func (s *speller) name(column string) string {
	name := fieldNamed(s.schema, column).Name
	if upper := strings.ToUpper(name); len(name) == 1 && upper != name && fieldNamed(s.schema, upper).Type == arrow.Null && s.oneIn(3) {
		return upper
	}
	return quoted(name)
}

// operand is name or, at times, a value that equals the column and compares as it does. A float32 would
// not as a double, since a value is rounded to the type that it meets.
func (s *speller) operand(column string) string {
	name, f := s.name(column), fieldNamed(s.schema, column)
	if id := f.Type.ID(); id != arrow.FLOAT32 && id != arrow.STRUCT && s.aliases.oneIn(3) {
		return synonym(f, s.aliases)
	}
	return name
}

// stored returns a value to compare a column with, as the column would hold it.
func (s *speller) stored(column string, v any) any {
	return toStored(new(fieldNamed(s.schema, column)), v)
}

// condition may give NULL for false or the reverse if positive, and otherwise NULL for
// true or the reverse. Only an odd number of NOTs above it could tell.
func (s *speller) condition(f *lsmtest.Filter, positive bool) string {
	text := s.connective(f, positive)
	switch {
	case !s.oneIn(5):
		return text
	case s.oneIn(2):
		return fmt.Sprintf(pick(s.dice, "(%s) = TRUE", "(%s) <> FALSE", "NOT NOT (%s)", "(1 < 1.5 AND %s)", "(%s OR 'b' <= 'a')",
			"(NULL IS NULL AND %s)", "('ab' LIKE 'a_' AND %s)", "(%s OR DOUBLE 'NaN' < 1e300)", "(%s OR 1 IN (2, 3))"), text)
	case positive:
		return "(" + text + ") IS TRUE"
	}
	return "(" + text + ") IS NOT FALSE"
}

func (s *speller) connective(f *lsmtest.Filter, positive bool) string {
	switch {
	case f.Op == lsmtest.Not && slices.Contains(negatable, f.Operands[0].Op) && s.oneIn(2):
		return s.predicate(f.Operands[0], "NOT ")
	case f.Op == lsmtest.Not && isRange(f.Operands[0]) && s.oneIn(2):
		return s.between(f.Operands[0], " NOT BETWEEN ")
	case f.Op == lsmtest.Not && positive:
		before, after := "NOT (", ")"
		if s.oneIn(4) {
			before, after = "(", ") IS FALSE"
		}
		return before + s.condition(f.Operands[0], false) + after
	case f.Op == lsmtest.Not && s.oneIn(4):
		return "(" + s.condition(f.Operands[0], true) + ") IS NOT TRUE"
	case f.Op == lsmtest.Not:
		return "NOT (" + s.condition(f.Operands[0], true) + ")"
	case mirrored[f.Op] != "" && f.Values[0] != nil && !isRef(f.Values[0]) && s.oneIn(10):
		// Only a NULL in the column leaves it unknown.
		if positive {
			return "((" + s.predicate(f, "") + ") IS NOT FALSE AND " + s.name(f.Column) + " NOT IN " + s.parameter([]int{}) + ")"
		}
		return "((" + s.predicate(f, "") + ") IS TRUE OR " + s.name(f.Column) + " IS NULL)"
	case isRange(f):
		return s.between(f, " BETWEEN ")
	case f.Op == lsmtest.And || f.Op == lsmtest.Or:
		parts := make([]string, len(f.Operands))
		for i, o := range f.Operands {
			parts[i] = s.condition(o, positive)
		}
		return "(" + strings.Join(parts, " "+string(f.Op)+" ") + ")"
	}
	return s.predicate(f, "")
}

// negatable are the operators that have a place for NOT.
var negatable = []lsmtest.Operator{lsmtest.IsNull, lsmtest.In, lsmtest.Like, lsmtest.ILike}

func isRange(f *lsmtest.Filter) bool {
	o := f.Operands
	return f.Op == lsmtest.And && len(o) == 2 && o[0].Op == lsmtest.Ge && o[1].Op == lsmtest.Le && o[0].Column == o[1].Column
}

func (s *speller) between(f *lsmtest.Filter, keyword string) string {
	column := f.Operands[0].Column
	return s.bounded(column, keyword, s.stored(column, f.Operands[0].Values[0]), s.stored(column, f.Operands[1].Values[0]))
}

func (s *speller) bounded(column, keyword string, low, high any) string {
	from := s.value(column, low)
	return s.operand(column) + keyword + from + " AND " + s.value(column, high)
}

// predicate takes "NOT " for a negatable operator, or else "".
func (s *speller) predicate(f *lsmtest.Filter, not string) string {
	name := s.operand(f.Column)
	isRecord := fieldNamed(s.schema, f.Column).Type.ID() == arrow.STRUCT
	switch {
	case f.Op == lsmtest.IsNull && isRecord:
		return name + pick(s.dice, "", ".items", ".length") + " IS " + not + "NULL"
	case f.Op == lsmtest.IsNull:
		return name + " IS " + not + "NULL"
	case f.Op == lsmtest.Contains && isRecord:
		// The bounds are NULL only if the list is empty, and so has no item.
		return fmt.Sprintf("(list_contains(%[1]s.items, %[2]s) AND %[3]s BETWEEN %[1]s.bounds.least AND %[1]s.bounds.most)",
			name, s.value(f.Column, f.Values[0]), s.value(f.Column, f.Values[0]))
	case f.Op == lsmtest.Contains:
		return "list_contains(" + name + ", " + s.value(f.Column, f.Values[0]) + ")"
	case f.Op == lsmtest.Like || f.Op == lsmtest.ILike:
		return name + " " + not + string(f.Op) + " " + s.pattern(f.Values[0])
	case f.Op == lsmtest.In:
		return s.in(f, not)
	}
	return s.comparison(f.Column, f.Op, s.stored(f.Column, f.Values[0]))
}

func isRef(v any) bool {
	_, ok := v.(lsmtest.Ref)
	return ok
}

func (s *speller) in(f *lsmtest.Filter, not string) string {
	name := s.operand(f.Column)
	if slices.ContainsFunc(f.Values, isRef) || !s.oneIn(2) {
		parts := make([]string, len(f.Values))
		for i, v := range f.Values {
			parts[i] = s.value(f.Column, s.stored(f.Column, v))
		}
		return name + " " + not + "IN (" + strings.Join(parts, ", ") + ")"
	}
	list := make([]any, len(f.Values))
	for i, v := range f.Values {
		list[i] = s.form(s.dice, fieldNamed(s.schema, f.Column), s.stored(f.Column, v))
	}
	s.args = append(s.args, list)
	if !slices.ContainsFunc(f.Values, func(v any) bool { return v == nil }) && s.oneIn(3) {
		return not + "list_contains(?, " + name + ")"
	}
	return name + " " + not + "IN ?"
}

var (
	mirrored = map[lsmtest.Operator]lsmtest.Operator{
		lsmtest.Eq: lsmtest.Eq, lsmtest.Ne: lsmtest.Ne, lsmtest.Lt: lsmtest.Gt, lsmtest.Le: lsmtest.Ge, lsmtest.Gt: lsmtest.Lt, lsmtest.Ge: lsmtest.Le,
	}
	synonyms = map[lsmtest.Operator]lsmtest.Operator{lsmtest.Eq: "==", lsmtest.Ne: "<>"}
	// sides says on which side of a value a bound may lie instead.
	sides   = map[lsmtest.Operator]int64{lsmtest.Lt: -1, lsmtest.Ge: -1, lsmtest.Le: 1, lsmtest.Gt: 1}
	escaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")
)

// comparison takes a stored value.
func (s *speller) comparison(column string, op lsmtest.Operator, v any) string {
	name := s.operand(column)
	if sides[op] != 0 && s.oneIn(4) {
		v = beside(fieldNamed(s.schema, column).Type, v, sides[op])
	}
	switch x := v.(type) {
	case string:
		if op == lsmtest.Eq && s.oneIn(4) {
			return name + " LIKE " + s.pattern(escaper.Replace(x)) + " ESCAPE '!'"
		}
	case bool:
		if op == lsmtest.Eq && x && s.oneIn(2) {
			return name
		}
	}
	switch {
	case op == lsmtest.Eq && s.oneIn(5):
		return s.bounded(column, " BETWEEN ", v, v)
	case op == lsmtest.Ne && s.oneIn(4):
		return s.bounded(column, " NOT BETWEEN ", v, v)
	case s.oneIn(3):
		return s.value(column, v) + " " + string(cmp.Or(synonyms[op], mirrored[op])) + " " + name
	}
	return name + " " + string(op) + " " + s.value(column, v)
}

// beside returns a bound between v and the type's next value on one side, or v if it knows none.
func beside(dt arrow.DataType, v any, side int64) any {
	step := big.NewRat(side, 2)
	if dt, ok := dt.(arrow.DecimalType); ok {
		step.Quo(step, unitsInOne(dt.GetScale()))
	}
	ticked, hasUnit := dt.(arrow.TemporalWithUnit)
	coarse := hasUnit && ticked.TimeUnit() != arrow.Nanosecond
	switch v := v.(type) {
	case int64:
		return step.Add(step, big.NewRat(v, 1))
	case *big.Rat:
		if !arrow.IsFloating(dt.ID()) { // a float column would round it
			return step.Add(step, v)
		}
	case time.Duration:
		if coarse {
			return v + time.Duration(side)
		}
	case time.Time:
		if coarse && v.Year() > 1 {
			return v.Add(time.Duration(side))
		}
	case []byte:
		if dt.ID() == arrow.FIXED_SIZE_BINARY && side > 0 {
			return append(slices.Clone(v), 0)
		}
	}
	return v
}

func quoted(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
