package fileio

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/cell"
	"github.com/freshet-db/freshet/internal/base/errs"
)

func (c *surveyed) unify(a, b arrow.Field) (arrow.Field, error) {
	f, ok := cell.Unify(a, b)
	if !ok {
		return f, errs.Invalid("it is %s in one file and %s in another (choose with --type %s=TYPE)", TypeName(a), TypeName(b), c.name)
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
		return f, errs.Invalid("%s: %w", place(d.File, "line", d.Line), inColumn(c.name, d.Err))
	}
	if f.Type, err = c.keyType(in, f.Type); err != nil {
		return f, err
	}
	if c.stored.Type != nil {
		if f, err = c.unify(c.stored, f); err != nil {
			return f, inColumn(c.name, err)
		}
	}
	c.explainText(in, firstRow)
	return f, nil
}

// explainText says why a column is text, if a user may expect another type.
func (c *surveyed) explainText(in *Input, firstRow cell.Place) {
	if cause, demoted := c.tally.Demoted(); c.tally.ShortDates() {
		in.notice("column %q is stored as text, since its years have two digits (for dates, give --type '%s=date' and --years-from)", c.name, c.name)
	} else if first := c.tally.Codes(); first != nil {
		in.notice("%s: column %q is stored as text, since %s may be a version or a code (see --type)", place(first.File, "line", first.Line), c.name, first.Text)
	} else if demoted && cause != nil {
		hint := "see --type and --null"
		if cause.Place == firstRow {
			hint += ", or --header-line if this line is the header"
		}
		in.notice("%s: column %q is stored as text because of %s (%s)", place(cause.File, "line", cause.Line), c.name, cause.Text, hint)
	} else if demoted {
		in.notice("column %q is stored as text, because no other type is sure to keep all its values (see --type, --decimal and --dates)", c.name)
	} else if first := c.tally.Amounts(); first != nil {
		in.notice("%s: column %q is stored as text, since its numbers have quotes or units, like %s (see --type)", place(first.File, "line", first.Line), c.name, first.Text)
	}
}

// keyType returns dt if that keeps the column's keys apart, and otherwise text.
func (c *surveyed) keyType(in *Input, dt arrow.DataType) (arrow.DataType, error) {
	if c.keys == nil {
		return dt, nil
	}
	name := TypeName(arrow.Field{Type: dt})
	switch clash, sure := c.keys.Clash(dt); {
	case clash == nil && sure:
	case dt.ID() == arrow.STRING && clash == nil:
		in.notice("key column %q has JSON values with and without quotes, too many to compare; any that differ only in those are one key", c.name)
	case dt.ID() == arrow.STRING:
		return nil, errs.Invalid("%s: key column %q has %s both with and without quotes, which would be one key (if it is, give --type %s=string)",
			place(clash.File, "line", clash.Line), c.name, clash.Text, c.name)
	case clash == nil:
		in.notice("key column %q is stored as text, since it spells its values in several ways, and has too many to be sure that no two are one %s (see --type)", c.name, name)
		return arrow.BinaryTypes.String, nil
	default:
		in.notice("%s: key column %q is stored as text, since %s and %s would be one %s (see --type)",
			place(clash.File, "line", clash.Line), c.name, clash.Text, clash.Earlier, name)
		return arrow.BinaryTypes.String, nil
	}
	return dt, nil
}
