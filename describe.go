package freshet

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/snapshot"
)

// A Description says what a statement takes and gives.
type Description struct {
	// Args has the type that is expected for each ?, if no arguments were given. It is text
	// where nothing says otherwise, and for a vector: text can spell any value.
	Args []arrow.DataType
	// Schema is that of the result, or nil for a DELETE.
	Schema *arrow.Schema
}

// Describe checks a statement for [DB.Query] or [Batch.Exec], and reads no rows. Args may be left out.
func (db *DB) Describe(ctx context.Context, sql string, args ...any) (Description, error) {
	return describe(ctx, db, sql, args)
}

// Describe is [DB.Describe] as of the snapshot.
func (s *Snapshot) Describe(ctx context.Context, sql string, args ...any) (Description, error) {
	return describe(ctx, s, sql, args)
}

func describe(ctx context.Context, c tables, sql string, args []any) (d Description, err error) {
	var placeholders []any
	if len(args) == 0 {
		placeholders = filter.Placeholders(sql)
		args = placeholders
	}
	parsed, t, err := parse(c, sql, args)
	if err != nil {
		return d, err
	}
	d.Schema, err = withView(ctx, t, nil, func(v snapshot.View) (*arrow.Schema, error) { return resultOf(ctx, t, v, parsed) })
	for _, arg := range placeholders {
		d.Args = append(d.Args, arg.(*filter.Placeholder).Type)
	}
	return d, err
}

func resultOf(ctx context.Context, t *Table, v snapshot.View, parsed *filter.Select) (*arrow.Schema, error) {
	where, args := parsed.Where()
	if _, err := filter.Compile(v.Schema, where, args); err != nil || parsed.Deletes() {
		return nil, err
	}
	s, err := parsed.Bind(v.Schema, len(v.Def.Fields))
	if err != nil {
		return nil, err
	}
	rows, from := new(Rows), v.Schema
	if s.Search != nil {
		from = arrow.NewSchema(append(from.Fields(), s.Search.Fields()...), nil)
	} else if s.Grouped { // which does no work until it is read
		if err := rows.start(ctx, t, s); err != nil {
			return nil, err
		}
		defer rows.Release()
		from = rows.source.Schema()
	}
	err = rows.project(from, s.Outputs)
	return rows.schema, err
}
