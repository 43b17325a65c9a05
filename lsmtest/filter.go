package lsmtest

import (
	"fmt"
	"slices"
	"strings"
)

// An Operator is the kind of a Filter node.
type Operator string

// The operators.
const (
	Eq       Operator = "=" // Column and one of Values, as are the next five
	Ne       Operator = "!="
	Lt       Operator = "<"
	Le       Operator = "<="
	Gt       Operator = ">"
	Ge       Operator = ">="
	In       Operator = "in"       // Column and one or more Values
	Like     Operator = "like"     // a String Column and one pattern, with % and _ and no escape; only with [Patterns]
	ILike    Operator = "ilike"    // Like, on the lower case of each character; only with [Predicates]
	Contains Operator = "contains" // a List Column and one of Values; only with [Predicates]
	IsNull   Operator = "is null"  // Column
	Not      Operator = "not"      // one of Operands
	And      Operator = "and"      // two or more Operands
	Or       Operator = "or"       // two or more Operands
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
	Values   []any // of the column's type, or nil, or a Ref
	Operands []*Filter
}

// A Ref stands, among the Values of a Filter, for the row's value in the column that it
// names. Both columns have the same Go type. It comes only with [Predicates], and never
// as a pattern.
type Ref string

func (r Row) resolve(v any) any {
	if name, ok := v.(Ref); ok {
		return r[string(name)]
	}
	return v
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
	case Like, ILike:
		text, ok := r[f.Column].(string)
		if !ok {
			return unknown
		}
		pattern := f.Values[0].(string)
		if f.Op == ILike {
			text, pattern = strings.ToLower(text), strings.ToLower(pattern)
		}
		t = truthOf(like([]rune(text), []rune(pattern)))
	case Contains:
		list, isList := r[f.Column].([]int64)
		item, isItem := r.resolve(f.Values[0]).(int64)
		if !isList || !isItem {
			return unknown
		}
		t = truthOf(slices.Contains(list, item))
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
			t = max(t, f.Op.compare(r[f.Column], r.resolve(v)))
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
	return dialect{keyword: strings.ToUpper, name: name, literal: sqlValue, ref: "%s", contains: "list_contains(%s, %s)"}.format(f)
}

// String returns f as a script spells it.
func (f *Filter) String() string {
	return dialect{keyword: strings.ToLower, name: formatName, literal: formatValue, ref: "column(%s)", contains: "%s contains %s"}.format(f)
}

type dialect struct {
	keyword, name func(string) string
	literal       func(any) string
	ref, contains string // formats
}

func (d dialect) value(v any) string {
	if name, ok := v.(Ref); ok {
		return fmt.Sprintf(d.ref, d.name(string(name)))
	}
	return d.literal(v)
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
	case Contains:
		return fmt.Sprintf(d.contains, d.name(f.Column), join(f.Values, ", ", d.value))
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
	pattern := f.Op == Like || f.Op == ILike
	if pattern && (c.Type != String || len(f.Values) != 1 || f.Values[0] == nil) {
		return fmt.Errorf("%s takes a string column and a pattern, not %s column %q and (%s)", f.Op, c.Type, c.Name, join(f.Values, ", ", formatValue))
	}
	if f.Op == Contains {
		if c.Type != List {
			return fmt.Errorf("contains takes a list column, not %s column %q", c.Type, c.Name)
		}
		c.Type = Int64
	}
	for _, v := range f.Values {
		fits := c.accepts(v)
		if name, isRef := v.(Ref); isRef && !pattern {
			other, _ := t.column(string(name))
			fits = c.Type.alike(other.Type)
		}
		if !c.Type.ordered() || !fits {
			return fmt.Errorf("%s column %q cannot be compared with %s", c.Type, c.Name, formatValue(v))
		}
	}
	return nil
}
