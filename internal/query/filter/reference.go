package filter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// A reference is a column, or a field within a struct column.
type reference struct {
	domain
	name string
	col  int
	path []int // the field at each level of struct
}

func (r *reference) String() string { return fmt.Sprintf("column %s is %s", quote(r.name), r.dt) }

// load returns the array of the values and the row in it of the block's row
// from. It clears the bits of sel where the value is NULL.
func (r *reference) load(e *Evaluator, from int, sel []uint64) (arrow.ArrayData, int, error) {
	d, err := e.block.Column(r.col)
	if err != nil {
		return nil, 0, err
	}
	for _, field := range r.path {
		keepValid(d, from, sel)
		d, from = d.Children()[field], from+d.Offset()
	}
	keepValid(d, from, sel)
	return d, from, nil
}

// reference resolves a name. Each is resolved once, so that references to the
// same column are the same pointer.
func (b *binder) reference(n *named) (*reference, error) {
	at := n.Name.Pos.Offset
	col, err := findColumn(b.schema, n.Name.Value)
	if err != nil {
		return nil, faultAt(at, "%v", err)
	}
	field := b.schema.Field(col)
	name := field.Name
	var path []int
	for _, token := range n.Fields {
		parent, ok := field.Type.(*arrow.StructType)
		if !ok {
			return nil, faultAt(at, "column %s is %s, which has no fields", quote(name), field.Type)
		}
		i, err := findField(parent.Fields(), token, "field")
		if err != nil {
			return nil, faultAt(at, "in column %s: %v", quote(name), err)
		}
		field, path = parent.Field(i), append(path, i)
		name += "." + field.Name
	}
	for _, r := range b.references {
		if r.col == col && slices.Equal(r.path, path) {
			return r, nil
		}
	}
	r := &reference{domainOf(field), name, col, path}
	b.references = append(b.references, r)
	return r, nil
}

func findColumn(schema *arrow.Schema, token string) (int, error) {
	if exact := schema.FieldIndices(token); len(exact) > 0 && token[0] != '"' {
		return exact[0], nil // spares a copy of the fields
	}
	return findField(schema.Fields(), token, "column")
}

// findField matches a token exactly or else, if unquoted, uniquely in any case.
func findField(fields []arrow.Field, token, what string) (int, error) {
	name, quoted := token, token[0] == '"'
	if quoted {
		name = unquote(token)
	}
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
	case quoted:
		return 0, fmt.Errorf("no %s %s (text takes single quotes); there are %s", what, quote(name), listNames(fields))
	case len(similar) == 0:
		return 0, fmt.Errorf("no %s %s; there are %s", what, quote(name), listNames(fields))
	case len(similar) > 1:
		return 0, fmt.Errorf("%s %s could be any of %s", what, quote(name), listNames(similar))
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
		names = append(names, quote(f.Name))
	}
	if len(fields) > most {
		names = append(names, fmt.Sprintf("and %d more", len(fields)-most))
	}
	return strings.Join(names, ", ")
}
