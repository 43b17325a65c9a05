package filter

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// A reference is a column, or a value that is derived from one.
type reference struct {
	domain
	*derive.Value
}

func referenceTo(v *derive.Value) *reference {
	r := &reference{domainOf(v.Field), v}
	if v.JSON {
		r.kind = kindOther // or else meta->'lang' = 'en' would be false for want of quotes
	}
	return r
}

// load returns the array of the values and the row in it of the block's row
// from. It clears the bits of sel where the value is NULL.
func (r *reference) load(e *Evaluator, from int, sel []uint64) (arrow.ArrayData, int, error) {
	d, err := e.block.Column(r.Column)
	if err != nil {
		return nil, 0, err
	}
	fields, inPlace := r.InPlace()
	if !inPlace {
		d, from, fields = r.Take(d, e.selected(from, sel)), 0, nil
	}
	for _, field := range fields {
		keepValid(d, from, sel)
		d, from = d.Children()[field], from+d.Offset()
	}
	keepValid(d, from, sel)
	return d, from, nil
}

// selected returns a row for each bit of sel, which is Absent if the bit is clear.
func (e *Evaluator) selected(from int, sel []uint64) []uint32 {
	e.rows = slices.Grow(e.rows[:0], 64*len(sel))[:64*len(sel)]
	for i := range e.rows {
		e.rows[i] = derive.Absent
	}
	for i, w := range sel {
		for ; w != 0; w &= w - 1 {
			k := i*64 + bits.TrailingZeros64(w)
			e.rows[k] = uint32(from + k)
		}
	}
	return e.rows
}

// reference resolves a chain. References to the same value are the same pointer.
func (b *binder) reference(c chain) (*reference, error) {
	name, bare := nameOf(c.root.Named.Name.Value)
	col, err := findColumn(b.schema, name, bare)
	var v *derive.Value
	if err == nil {
		v, err = derive.Bind(col, b.schema.Field(col), c.path)
	}
	if err != nil {
		return nil, faultAt(c.root.offset(), "%v", err)
	}
	if i := slices.IndexFunc(b.references, func(r *reference) bool { return r.Same(v) }); i >= 0 {
		return b.references[i], nil
	}
	b.references = append(b.references, referenceTo(v))
	return b.references[len(b.references)-1], nil
}

// nameOf returns the name that a token spells, and whether it has no quotes.
func nameOf(token string) (name string, bare bool) {
	if token[0] == '"' {
		return unquote(token), false
	}
	return token, true
}

func findColumn(schema *arrow.Schema, name string, bare bool) (int, error) {
	if exact := schema.FieldIndices(name); len(exact) > 0 {
		return exact[0], nil // spares a copy of the fields
	}
	return derive.Find(schema.Fields(), name, bare, "column")
}

// Value binds text that is exactly a column's name, or else is SQL for a column or a value derived from one.
func Value(schema *arrow.Schema, text string) (*derive.Value, error) {
	if exact := schema.FieldIndices(text); len(exact) > 0 {
		return derive.Bind(exact[0], schema.Field(exact[0]), "")
	}
	c, err := chainOf(text)
	if err != nil {
		return nil, locate(err, quote(text), text)
	}
	r, err := (&binder{schema: schema}).reference(c)
	if err != nil {
		return nil, errs.Invalid("%v", err)
	}
	return r.Value, nil
}

// Path reads text as Value does, for a caller that has no schema yet. Unless it is a path, both results are empty.
func Path(text string) (column string, p derive.Path) {
	if strings.TrimFunc(text, derive.IsNamePart) == "" { // which spares most programs the parser
		return "", ""
	}
	c, err := chainOf(text)
	if err != nil || c.path == "" {
		return "", ""
	}
	column, _ = nameOf(c.root.Named.Name.Value)
	return column, c.path
}

func chainOf(text string) (c chain, err error) {
	s, err := valueTexts.read(text)
	switch {
	case err != nil:
		return c, err
	case len(s.params) > 0:
		return c, faultAt(0, "it takes no arguments")
	}
	if c, err = new(binder).chain(s.root); err == nil && !c.isColumn() {
		err = faultAt(0, "a column is needed, not a value")
	}
	return c, err
}
