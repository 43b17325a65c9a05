package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

var measures = map[lsmtest.Function]func(of string) freshet.Measure{
	lsmtest.FuncCount: freshet.Count, lsmtest.FuncDistinct: freshet.CountDistinct,
	lsmtest.FuncMin: freshet.Min, lsmtest.FuncMax: freshet.Max, lsmtest.FuncSum: freshet.Sum, lsmtest.FuncAvg: freshet.Avg,
}

func (r reader) Aggregate(ctx context.Context, s lsmtest.Summary) ([]lsmtest.Row, error) {
	d := diceFor(r.seed, fmt.Sprint(s))
	rows, err := attempt(ctx, r, s.Table, d, func(ctx context.Context, t *freshet.Table) ([]lsmtest.Row, error) {
		if d.oneIn(3) {
			summary, labels := r.summary(t.Schema(), s, d, synonym)
			groups, err := r.tables.Query(ctx, groupingSQL(s.Table, summary, d), summary.Args...)
			return drain(relabelled{groups, labels}, err)
		}
		summary, labels := r.summary(t.Schema(), s, d, asValue)
		if d.oneIn(4) {
			summary.Of[0].Name, summary.Sort = "first of all", []freshet.Order{freshet.Desc("first of all")}
		}
		groups, err := t.Aggregate(ctx, summary)
		return drain(relabelled{groups, labels}, err)
	})
	return rows, refusalOf(err)
}

// refusalOf adds the kit's errors for an aggregate. Only their words tell those two from other refusals.
func refusalOf(err error) error {
	for words, kind := range map[string]error{" overflows ": lsmtest.ErrOverflow, "too many groups": lsmtest.ErrTooManyGroups} {
		if errors.Is(err, freshet.ErrInvalid) && strings.Contains(err.Error(), words) {
			return fmt.Errorf("%w: %w", kind, err)
		}
	}
	return err
}

// summary also returns the labels of the result's columns: the kit's name for each, and the
// notes of the stored column if it has that one's values.
func (r reader) summary(schema *arrow.Schema, s lsmtest.Summary, d dice, value func(arrow.Field, dice) string) (summary freshet.Summary, labels []arrow.Field) {
	summary.Where, summary.Args = spell(r.seed, schema, s.Where)
	for _, name := range s.By {
		f := fieldNamed(schema, name)
		summary.By, labels = append(summary.By, value(f, d)), append(labels, f)
	}
	for _, m := range s.Of {
		f, label, of := fieldNamed(schema, m.Column), arrow.Field{Name: m.Name()}, freshet.CountRows()
		switch {
		case m.Func == lsmtest.FuncSum && arrow.IsInteger(f.Type.ID()) && d.oneIn(3):
			of = freshet.Sum(quoted(f.Name) + "::DECIMAL(38,0)")
		case m.Column != "":
			of = measures[m.Func](value(f, d))
		}
		if m.Func == lsmtest.FuncMin || m.Func == lsmtest.FuncMax {
			label.Metadata = f.Metadata
		}
		summary.Of, labels = append(summary.Of, of), append(labels, label)
	}
	return summary, labels
}

func groupingSQL(table string, s freshet.Summary, d dice) string {
	var items, by []string
	for i, value := range s.By {
		alias := "by" + strconv.Itoa(i)
		items, by = append(items, value+" AS "+alias), append(by, pick(d, value, alias, strconv.Itoa(i+1)))
	}
	for _, m := range s.Of {
		if m.Func == freshet.CountDistinct("").Func {
			m.Func, m.Of = "count", "DISTINCT "+m.Of
		}
		items = append(items, m.Func+"("+cmp.Or(m.Of, "*")+")")
	}
	sql := selectFrom(items, table, s.Where)
	if by != nil {
		sql += " GROUP BY " + pick(d, strings.Join(by, ", "), strings.Join(by, ", "), "ALL")
	}
	return sql + pick(d, "", " HAVING count(*) >= 0", " ORDER BY 1 DESC")
}

// relabelled gives the columns of a result other names and notes.
type relabelled struct {
	array.RecordReader
	labels []arrow.Field
}

func (r relabelled) RecordBatch() arrow.RecordBatch {
	batch := r.RecordReader.RecordBatch()
	fields := batch.Schema().Fields()
	for i, label := range r.labels {
		fields[i].Name, fields[i].Metadata = label.Name, label.Metadata
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), batch.Columns(), batch.NumRows())
}
