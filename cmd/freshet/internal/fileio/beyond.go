package fileio

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// Beyond is Infer for a table that exists. It returns the columns that the table lacks, and, under the
// table's names, those for which the input calls for another type. That need not be a wider one.
func (in *Input) Beyond(ctx context.Context, table *arrow.Schema) (fields []arrow.Field, _ error) {
	s := newSurvey(in)
	s.table = table.Fields()
	for _, f := range s.table {
		s.tableNames.Add(f.Name)
	}
	if err := s.run(ctx, &s.tableNames); err != nil {
		return nil, err
	}
	for _, c := range s.columns {
		switch {
		case c.trial != nil:
			if f, ok := c.outgrown(); ok {
				f.Name = c.trial.field.Name
				fields = append(fields, f)
			}
		case !c.blank():
			f, err := c.field(in, s.first)
			if err != nil {
				return nil, err
			}
			f.Name = c.name
			fields = append(fields, f)
		}
	}
	return fields, nil
}

// outgrown returns the type that the input calls for, if the table's will not do.
func (c *surveyed) outgrown() (_ arrow.Field, ok bool) {
	have := c.trial.field
	switch id := have.Type.ID(); {
	case c.given.Type != nil:
		return c.given, cell.TypeName(c.given) != cell.TypeName(have)
	case id == arrow.STRING || id == arrow.LARGE_STRING || schema.IsVector(have.Type):
		return have, false // as bytes or a list they would hold more, and mean less
	case c.trial.failed:
		return arrow.Field{Type: c.tally.Type()}, true
	default:
		return c.stored, c.stored.Type != nil && !schema.Converts(c.stored.Type, have.Type)
	}
}

// A trial finds out whether text fits a column. Its inferred type cannot tell: that of 7 is int64.
type trial struct {
	field  arrow.Field
	failed bool
	column *cell.Column
	bytes  int // in column, roughly
}

func (t *trial) add(v cell.Value, style cell.Style) {
	const mostBytes = 1 << 16
	if t.failed || v.Kind == cell.Null {
		return
	}
	if t.column == nil || t.bytes > mostBytes {
		t.column, t.bytes = cell.NewColumn(t.field, style), 0
	}
	t.bytes += len(v.Text) + 1
	if err := t.column.Append(v); err != nil {
		_, ambiguous := errors.AsType[*cell.AmbiguousError](err)
		t.column, t.failed = nil, !ambiguous
	}
}
