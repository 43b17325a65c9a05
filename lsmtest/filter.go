package lsmtest

import (
	"fmt"
	"strings"
)

// An Operator is the kind of a Filter node.
type Operator string

// The operators.
const (
	Eq     Operator = "=" // Column and one of Values, as are the next five
	Ne     Operator = "!="
	Lt     Operator = "<"
	Le     Operator = "<="
	Gt     Operator = ">"
	Ge     Operator = ">="
	In     Operator = "in"      // Column and one or more Values
	Like   Operator = "like"    // a String Column and one pattern, with % and _ and no escape; only with [Patterns]
	IsNull Operator = "is null" // Column
	Not    Operator = "not"     // one of Operands
	And    Operator = "and"     // two or more Operands
	Or     Operator = "or"      // two or more Operands
)

// A Filter is a condition on a row, in SQL's three-valued logic. An adapter can
// hand [Filter.SQL] to its engine, call [Filter.Passes], or walk the tree. The
// nil Filter passes every row.
//
// Values compare as in DuckDB: -0 equals 0, NaN equals itself and is above every
// number, and false is below true.
type Filter struct {
	Op       Operator
	Column   string
	Values   []any // of the column's type, or nil
	Operands []*Filter
}

// truth is ordered so that AND is min, OR is max and NOT is negation.
type truth int

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// Passes reports whether f is true of r, rather than false or unknown.
func (f *Filter) Passes(r Row) bool { return f == nil || f.eval(r) == yes }

func (f *Filter) eval(r Row) truth {
	t := no
	switch f.Op {
	case IsNull:
		t = truthOf(r[f.Column] == nil)
	case Like:
		t = unknown
		if text, ok := r[f.Column].(string); ok {
			t = truthOf(like([]rune(text), []rune(f.Values[0].(string))))
		}
	case And, Not:
		t = yes
		for _, o := range f.Operands {
			t = min(t, o.eval(r))
		}
		if f.Op == Not {
			t = -t
		}
	case Or:
		for _, o := range f.Operands {
			t = max(t, o.eval(r))
		}
	default:
		for _, v := range f.Values {
			t = max(t, f.Op.compare(r[f.Column], v))
		}
	}
	return t
}

func like(text, pattern []rune) bool {
	// matched[i] says whether the pattern so far takes in just text[:i].
	matched := make([]bool, len(text)+1)
	matched[0] = true
	for _, p := range pattern {
		next := make([]bool, len(matched))
		next[0] = p == '%' && matched[0]
		for i, c := range text {
			if p == '%' {
				next[i+1] = next[i] || matched[i+1]
			} else {
				next[i+1] = matched[i] && (p == '_' || p == c)
			}
		}
		matched = next
	}
	return matched[len(text)]
}

func (op Operator) compare(a, b any) truth {
	c, ok := compareValues(a, b)
	switch {
	case !ok:
		return unknown
	case c < 0:
		return truthOf(op == Lt || op == Le || op == Ne)
	case c > 0:
		return truthOf(op == Gt || op == Ge || op == Ne)
	}
	return truthOf(op == Eq || op == In || op == Le || op == Ge)
}

// SQL returns f as the body of a WHERE clause, or "" if f is nil. Its literals
// are those of DuckDB.
func (f *Filter) SQL() string {
	name := func(s string) string { return quoteSQL(s, `"`) }
	return dialect{keyword: strings.ToUpper, name: name, value: sqlValue}.format(f)
}

// String returns f as a script spells it.
func (f *Filter) String() string {
	return dialect{keyword: strings.ToLower, name: formatName, value: formatValue}.format(f)
}

type dialect struct {
	keyword, name func(string) string
	value         func(any) string
}

func (d dialect) format(f *Filter) string {
	if f == nil {
		return ""
	}
	isNull, in := " is null", " in ("
	if f.Op == Not && len(f.Operands) == 1 && (f.Operands[0].Op == IsNull || f.Operands[0].Op == In) {
		f, isNull, in = f.Operands[0], " is not null", " not in ("
	}
	switch f.Op {
	case IsNull:
		return d.name(f.Column) + d.keyword(isNull)
	case In:
		return d.name(f.Column) + d.keyword(in) + join(f.Values, ", ", d.value) + ")"
	case Not:
		return d.keyword("not (") + join(f.Operands, d.keyword(" and "), d.format) + ")"
	case And, Or:
		return join(f.Operands, d.keyword(" "+string(f.Op)+" "), func(o *Filter) string {
			if o.Op == And || o.Op == Or {
				return "(" + d.format(o) + ")"
			}
			return d.format(o)
		})
	}
	return d.name(f.Column) + " " + d.keyword(string(f.Op)) + " " + join(f.Values, ", ", d.value)
}

func (f *Filter) validate(t Table) error {
	if f == nil {
		return nil
	}
	for _, o := range f.Operands {
		if err := o.validate(t); err != nil {
			return err
		}
	}
	if len(f.Operands) > 0 {
		return nil
	}
	c, ok := t.column(f.Column)
	if !ok {
		return fmt.Errorf("table %s has no column %q", t.Name, f.Column)
	}
	if f.Op == Like && (c.Type != String || len(f.Values) != 1 || f.Values[0] == nil) {
		return fmt.Errorf("like takes a string column and a pattern, not %s column %q and (%s)", c.Type, c.Name, join(f.Values, ", ", formatValue))
	}
	for _, v := range f.Values {
		if !c.Type.ordered() || !c.accepts(v) {
			return fmt.Errorf("%s column %q cannot be compared with %s", c.Type, c.Name, formatValue(v))
		}
	}
	return nil
}
