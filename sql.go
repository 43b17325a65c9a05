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
)

// Query runs one SELECT over one table, with one of args for each ? in it. It becomes a [Table.Scan], a
// [Table.Aggregate] or, if it is ordered by a distance or a score, a search. Anything else, such as a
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
	parsed, t, err := parse(c, sql, args)
	if err != nil {
		return nil, err
	} else if parsed.Deletes() {
		return nil, errs.Invalid("a query starts with SELECT, and only reads: delete with Batch.Exec, or with freshet delete --where")
	}
	s, err := withView(ctx, t, nil, func(v snapshot.View) (*filter.Statement, error) { return parsed.Bind(v.Schema, len(v.Def.Fields)) })
	if err != nil {
		return nil, err
	}
	rows := &Rows{none: s.Limit == 0}
	if err := rows.start(ctx, t, s); err != nil {
		return nil, err
	}
	if err := rows.project(rows.source.Schema(), s.Outputs); err != nil {
		rows.Release()
		return nil, err
	}
	return rows, nil
}

// parse reads a statement and finds its table, whose name it matches as a filter does that of a column.
func parse(c tables, sql string, args []any) (*filter.Select, *Table, error) {
	parsed, err := filter.ParseSelect(sql, args)
	if err != nil {
		return nil, nil, err
	}
	name, bare := parsed.Table()
	t, err := c.Table(name)
	if err != nil && bare {
		if similar := slices.DeleteFunc(c.Tables(), func(other string) bool { return !strings.EqualFold(other, name) }); len(similar) == 1 {
			t, err = c.Table(similar[0])
		}
	}
	return parsed, t, err
}

func (r *Rows) start(ctx context.Context, t *Table, s *filter.Statement) (err error) {
	q := Query{Where: s.Where, Args: s.Args, Columns: s.Columns, Limit: max(s.Limit, 0)}
	for _, o := range s.Sort {
		q.Sort = append(q.Sort, Order(o))
	}
	switch {
	case s.Search != nil:
		hits, err := r.search(ctx, t, q, s.Search)
		if err != nil {
			return err
		}
		r.none = r.none || hits.NumRows() == 0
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

func (r *Rows) search(ctx context.Context, t *Table, q Query, s *filter.Search) (arrow.RecordBatch, error) {
	switch near, words, k := s.Near, s.Words, cmp.Or(q.Limit, 1); {
	case near == nil:
		r.plan = fmt.Sprintf("best %d by the words of %s", q.Limit, words.Column)
		return t.SearchText(ctx, Match{
			Column: words.Column, Text: words.Text, Query: words.Query, All: words.All,
			K: k, Where: q.Where, Args: q.Args, Columns: q.Columns,
		})
	case words != nil:
		r.plan = fmt.Sprintf("best %d by the words of %s and the distance of %s", q.Limit, words.Column, near.Column)
		return t.SearchHybrid(ctx, Hybrid{
			In: map[string]float64{words.Column: 1}, Text: words.Text, Query: words.Query, All: words.All, TextWeight: s.TextWeight,
			VectorColumn: near.Column, Vector: near.Vector, Metric: Metric(near.Metric), VectorWeight: s.VectorWeight,
			K: k, Where: q.Where, Args: q.Args, Columns: q.Columns,
		})
	default:
		var did SearchStats
		hits, err := t.Search(ctx, Nearest{
			Column: near.Column, Vector: near.Vector, Metric: Metric(near.Metric),
			K: k, Where: q.Where, Args: q.Args, Columns: q.Columns, Explain: &did,
		})
		r.plan = fmt.Sprintf("nearest %d by %s; sources by partitions %d, by graph %d, by codes %d, exactly %d",
			q.Limit, near.Column, did.Partitions, did.Graph, did.Codes, did.Exact)
		return hits, err
	}
}

// Exec adds DELETE FROM table WHERE filter, as [Batch.DeleteWhere] does.
func (b *Batch) Exec(db *DB, sql string, args ...any) {
	switch parsed, t, err := parse(db, sql, args); {
	case err != nil:
		b.err = cmp.Or(b.err, err)
	case !parsed.Deletes():
		b.err = cmp.Or(b.err, errs.Invalid("a SELECT changes nothing: run it as a query"))
	default:
		where, args := parsed.Where()
		b.DeleteWhere(t, where, args...)
	}
}
