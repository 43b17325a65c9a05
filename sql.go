package freshet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/derive"
	"github.com/freshet-db/freshet/scan"
)

// Query runs one SELECT over one table, with one of args for each ? in it. It becomes a [Table.Scan], a
// [Table.Aggregate] or, for ORDER BY distance(column, ?) LIMIT k, a [Table.Search]. Anything else, such as a
// join, is [ErrInvalid]. docs/queries.md has the language.
func (db *DB) Query(ctx context.Context, sql string, args ...any) (*Rows, error) {
	return query(ctx, db, sql, args)
}

// Query is [DB.Query] as of the snapshot.
func (s *Snapshot) Query(ctx context.Context, sql string, args ...any) (*Rows, error) {
	return query(ctx, s, sql, args)
}

type tables interface {
	Table(name string) (*Table, error)
	Tables() []string
}

func query(ctx context.Context, c tables, sql string, args []any) (*Rows, error) {
	parsed, err := filter.ParseSelect(sql, args)
	if err != nil {
		return nil, err
	}
	t, err := tableOf(c, parsed)
	if err != nil {
		return nil, err
	}
	s, err := withView(ctx, t, nil, func(v snapshot.View) (*filter.Statement, error) { return parsed.Bind(v.Schema, len(v.Def.Fields)) })
	if err != nil {
		return nil, err
	}
	rows := &Rows{none: s.Limit == 0}
	if err := rows.start(ctx, t, s); err != nil {
		return nil, err
	}
	if err := rows.project(s.Outputs); err != nil {
		rows.Release()
		return nil, err
	}
	return rows, nil
}

// tableOf matches a name as a filter does that of a column.
func tableOf(c tables, s *filter.Select) (*Table, error) {
	name, bare := s.Table()
	t, err := c.Table(name)
	if err != nil && bare {
		if similar := slices.DeleteFunc(c.Tables(), func(other string) bool { return !strings.EqualFold(other, name) }); len(similar) == 1 {
			return c.Table(similar[0])
		}
	}
	return t, err
}

// Rows is the result of [DB.Query]. It is an array.RecordReader: check its Err at the end, and release it.
// Its batches stay valid after that.
type Rows struct {
	source  array.RecordReader
	none    bool   // LIMIT 0
	plan    string // of a search
	outputs []*derive.Value
	schema  *arrow.Schema
	current arrow.RecordBatch
}

var _ array.RecordReader = (*Rows)(nil)

func (r *Rows) start(ctx context.Context, t *Table, s *filter.Statement) (err error) {
	q := Query{Where: s.Where, Args: s.Args, Columns: s.Columns, Limit: max(s.Limit, 0)}
	for _, o := range s.Sort {
		q.Sort = append(q.Sort, Order(o))
	}
	switch {
	case s.Near != nil:
		var did SearchStats
		hits, err := t.Search(ctx, Nearest{
			Column: s.Near.Column, Vector: s.Near.Vector, Metric: Metric(s.Near.Metric), K: cmp.Or(q.Limit, 1),
			Where: q.Where, Args: q.Args, Columns: q.Columns, Explain: &did,
		})
		if err != nil {
			return err
		}
		r.none = r.none || hits.NumRows() == 0
		r.plan = fmt.Sprintf("nearest %d by %s; sources by partitions %d, by graph %d, by codes %d, exactly %d",
			q.Limit, s.Near.Column, did.Partitions, did.Graph, did.Codes, did.Exact)
		r.source, err = array.NewRecordReader(hits.Schema(), []arrow.RecordBatch{hits})
		return err
	case s.Grouped:
		summary := Summary{Where: q.Where, Args: q.Args, By: s.By, Having: s.Having, HavingArgs: s.HavingArgs, Sort: q.Sort, Limit: q.Limit}
		for _, m := range s.Of {
			summary.Of = append(summary.Of, Measure(m))
		}
		r.source, err = t.Aggregate(ctx, summary)
	default:
		r.source, err = t.Scan(ctx, q)
	}
	return err
}

// project binds the outputs to what the call gives, since the table may have been altered meanwhile.
func (r *Rows) project(outputs []filter.Output) error {
	from, fields := r.source.Schema(), make([]arrow.Field, len(outputs))
	for i, out := range outputs {
		col := from.FieldIndices(out.Column)[0]
		v, err := derive.Bind(col, from.Field(col), out.Path)
		if err != nil {
			return errs.Invalid("%w", err)
		}
		r.outputs, fields[i] = append(r.outputs, v), v.Field
		fields[i].Name = out.Name
	}
	r.schema = arrow.NewSchema(fields, nil)
	return nil
}

// Schema returns the schema of the batches.
func (r *Rows) Schema() *arrow.Schema { return r.schema }

// Next moves to the next batch. It returns false at the end and on an error.
func (r *Rows) Next() bool {
	if r.current = nil; r.none || !r.source.Next() {
		return false
	}
	batch := r.source.RecordBatch()
	columns := make([]arrow.Array, len(r.outputs))
	for i, v := range r.outputs {
		columns[i] = v.Slice(batch.Column(v.Column), 0, int(batch.NumRows()))
	}
	r.current = array.NewRecordBatch(r.schema, columns, batch.NumRows())
	return true
}

// RecordBatch returns the current batch.
func (r *Rows) RecordBatch() arrow.RecordBatch { return r.current }

// Record returns the current batch.
//
// Deprecated: Use RecordBatch. Arrow's RecordReader asks for both.
func (r *Rows) Record() arrow.RecordBatch { return r.current }

// Err returns the error that ended the query, if one did.
func (r *Rows) Err() error { return r.source.Err() }

// Explain is [scan.Reader.Explain]. A search has no reports.
func (r *Rows) Explain() []scan.Report {
	if reader, ok := r.source.(*scan.Reader); ok {
		return reader.Explain()
	}
	return nil
}

// Plan is [scan.Reader.Plan], or says how a search went.
func (r *Rows) Plan() string {
	if reader, ok := r.source.(*scan.Reader); ok {
		return reader.Plan()
	}
	return r.plan
}

// Retain adds a reference.
func (r *Rows) Retain() { r.source.Retain() }

// Release drops a reference. The last one ends the query.
func (r *Rows) Release() { r.source.Release() }
