package fileio

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
)

func (c *surveyed) unify(a, b arrow.Field) (arrow.Field, error) {
	f, ok := cell.Unify(a, b)
	if !ok {
		return f, errs.Invalid("it is %s in one file and %s in another (choose with --type %s=TYPE)", cell.TypeName(a), cell.TypeName(b), c.name)
	}
	return f, nil
}

func (c *surveyed) field(in *Input, firstRow cell.Place) (f arrow.Field, err error) {
	f.Type = c.tally.Type()
	isText := f.Type.ID() == arrow.STRING
	switch {
	case c.given.Type != nil:
		return c.given, nil
	case c.vector && c.dimension == 0:
		return f, errs.Invalid("column %q has no vector to take the dimension from (give it with --type '%s=vector(N)')", c.name, c.name)
	case c.vector:
		return arrow.Field{Type: arrow.FixedSizeListOf(int32(c.dimension), arrow.PrimitiveTypes.Float32)}, nil
	case c.stored.Type != nil && c.tally.Empty():
		return c.stored, nil
	case c.tally.Doubt != nil && !isText:
		d := c.tally.Doubt
		return f, errs.Invalid("%s: %w", d.Place, inColumn(c.name, d.Err))
	}
	if f.Type, err = c.keyType(in, f.Type); err != nil {
		return f, err
	}
	if c.stored.Type != nil {
		if f, err = c.unify(c.stored, f); err != nil {
			return f, inColumn(c.name, err)
		}
	}
	if why := c.tally.WhyText(c.name, firstRow); why != "" {
		in.notice("%s", why)
	}
	return f, nil
}

// keyType returns dt if that keeps the column's keys apart, and otherwise text.
func (c *surveyed) keyType(in *Input, dt arrow.DataType) (arrow.DataType, error) {
	if c.keys == nil {
		return dt, nil
	}
	name := cell.TypeName(arrow.Field{Type: dt})
	switch clash, sure := c.keys.Clash(dt); {
	case clash == nil && sure:
	case dt.ID() == arrow.STRING && clash == nil:
		in.notice("key column %q has JSON values with and without quotes, too many to compare; any that differ only in those are one key", c.name)
	case dt.ID() == arrow.STRING:
		return nil, errs.Invalid("%s: key column %q has %s both with and without quotes, which would be one key (if it is, give --type %s=string)",
			clash.Place, c.name, clash.Text, c.name)
	case clash == nil:
		in.notice("key column %q is stored as text, since it spells its values in several ways, and has too many to be sure that no two are one %s (see --type)", c.name, name)
		return arrow.BinaryTypes.String, nil
	default:
		in.notice("%s: key column %q is stored as text, since %s and %s would be one %s (see --type)",
			clash.Place, c.name, clash.Text, clash.Earlier, name)
		return arrow.BinaryTypes.String, nil
	}
	return dt, nil
}
