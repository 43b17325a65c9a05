package scan

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// An Order is one thing to sort by. Values compare as they do in a filter.
type Order struct {
	// By is a column's name, or else SQL for a value in one, such as address.city or meta->>'lang'.
	By         string
	Descending bool
	// NullsFirst puts NULL before the values. Otherwise it comes last, in either direction.
	NullsFirst bool
}

// An ordering is what a sort goes by, and then the key, so that no two rows tie. It gives each row a
// sort key, which compares as bytes: for each term a flag, and unless that is for NULL, the value's ordered
// encoding, inverted if the term is descending.
type ordering []term

type term struct {
	*derive.Value
	descending bool
	nullFlag   byte
}

// The flags.
const (
	nullBefore = iota
	notNull
	nullAfter
)

func newOrdering(schema *arrow.Schema, sources []Source, orders []Order) (o ordering, _ error) {
	add := func(t term) {
		if !slices.ContainsFunc(o, func(earlier term) bool { return earlier.Same(t.Value) }) {
			o = append(o, t)
		}
	}
	for _, order := range orders {
		v, err := filter.Value(schema, order.By)
		if err != nil {
			return nil, err
		}
		if !column.Ordered(v.Field.Type) {
			return nil, errs.Invalid("%s, which cannot be sorted by", v)
		}
		t := term{v, order.Descending, nullAfter}
		if order.NullsFirst {
			t.nullFlag = nullBefore
		}
		add(t)
	}
	if len(sources) == 0 {
		return o, nil
	}
	keyed, ok := sources[0].(interface{ KeyColumns() []int })
	if !ok {
		return nil, errs.Invalid("a sort breaks ties by the key, and %s has none", sources[0].Name())
	}
	for _, col := range keyed.KeyColumns() {
		v, _ := derive.Bind(col, schema.Field(col), "") // it has no step to fail
		add(term{v, false, nullAfter})
	}
	return o, nil
}

func (o ordering) String() string {
	var terms []string
	for _, t := range o {
		text := t.SQL()
		if t.descending {
			text += " DESC"
		}
		if t.nullFlag == nullBefore {
			text += " NULLS FIRST"
		}
		terms = append(terms, text)
	}
	return strings.Join(terms, ", ")
}

// keys calls visit with the sort key of each of some rows, by its place among them, until that fails.
func (o ordering) keys(columnOf func(col int) (arrow.ArrayData, error), rows []uint32, visit func(i int, key []byte) error) error {
	values, valid := make([]arrow.ArrayData, len(o)), make([]column.Validity, len(o))
	for k, t := range o {
		d, err := columnOf(t.Column)
		if err != nil {
			return err
		}
		values[k] = t.Take(d, rows)
		valid[k] = column.ValidityOf(values[k])
	}
	key := make([]byte, 0, 64)
	for i := range rows {
		key = key[:0]
		for k, t := range o {
			if !valid[k].Has(i) {
				key = append(key, t.nullFlag)
				continue
			}
			start := len(key) + 1
			key = column.AppendOrdered(append(key, notNull), values[k], i)
			t.orient(key[start:])
		}
		if err := visit(i, key); err != nil {
			return err
		}
	}
	return nil
}

// orient turns an ordered encoding into part of a sort key, or back.
func (t term) orient(encoding []byte) {
	for i := 0; t.descending && i < len(encoding); i++ {
		encoding[i] = ^encoding[i]
	}
}

// between returns the values of the first term in the rows from one sort key to another. An empty one is no bound.
func (o ordering) between(from, to string) filter.Span {
	t := o[0]
	lead := func(key string, none byte) (flag byte, value []byte) {
		if key == "" {
			return none, nil
		}
		if key[0] == notNull {
			value = []byte(key[1:])
			t.orient(value)
			value = value[:column.OrderedLen(t.Field.Type, value)]
		}
		return key[0], value
	}
	first, low := lead(from, nullBefore)
	last, high := lead(to, nullAfter)
	if t.descending {
		low, high = high, low
	}
	return filter.Span{
		Range:    column.Range{Low: low, High: high},
		NoValues: first > notNull || last < notNull,
		Nulls:    t.Field.Nullable && first <= t.nullFlag && t.nullFlag <= last,
	}
}
