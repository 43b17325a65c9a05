// Queries measures sorts, pages and aggregates beside DuckDB, both on one thread.
// docs/benchmarks.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

const topByValue = "SELECT id, value, payload FROM bench WHERE category = 'cat-007' ORDER BY value DESC, id LIMIT 20"

// A race is one query that both sides run.
type race struct {
	work, sql string
	indexed   bool
	target    measure.Target
}

var races = []race{
	{"Top 20 under a filter, no index", topByValue, false, measure.Target{Must: 1.5, Aim: 3}},
	{"The same with an ordered index", topByValue, true, measure.Target{Must: 20, Aim: 100}},
	{"The newest 20 under a filter, no index", "SELECT id, value, payload FROM bench WHERE category = 'cat-007' ORDER BY created DESC, id LIMIT 20", false, measure.Target{}},
	{"Count and sum by category", "SELECT category, count(*), sum(value) FROM bench GROUP BY category", false, measure.Target{Must: 1, Aim: 2}},
	{"Count and sum by day", "SELECT date_trunc('day', created), count(*), sum(value) FROM bench GROUP BY 1", false, measure.Target{Must: 1, Aim: 2}},
	{"Sum by a group for every ten rows", "SELECT account, sum(value) FROM bench GROUP BY account", false, measure.Target{Must: 0.5, Aim: 1}},
}

func main() { measure.Main(run) }

func run(ctx context.Context, env measure.Env) error {
	data, results := newRows(env.Scaled(10_000_000)), measure.NewComparisons()
	defer results.Print()
	plain, err := data.loadFreshet(ctx, env.Dir)
	if err != nil {
		return err
	}
	defer plain.Close()
	indexed, err := data.loadFreshet(ctx, env.Dir, freshet.OrderedIndex("value"))
	if err != nil {
		return err
	}
	defer indexed.Close()
	duck, err := data.loadDuck(ctx, env.Dir)
	if err != nil {
		return err
	}
	defer duck.Close()
	for _, r := range races {
		db := plain
		if r.indexed {
			db = indexed
		}
		if err := r.run(ctx, env, db, duck, results); err != nil {
			return fmt.Errorf("%s: %w", r.work, err)
		}
	}
	return turnPages(ctx, env, indexed, results)
}

// side repeats a query for a while. The collector shares its one core.
func side(env measure.Env, name string, query func() error) measure.Side {
	return measure.OnCores(1, func() (float64, error) {
		measure.Settle()
		return measure.Repeat(name, env.Turn(500*time.Millisecond), func() (int, error) { return 1, query() })
	})
}

func (r race) run(ctx context.Context, env measure.Env, db *freshet.DB, duck *duckDB, results measure.Comparisons) error {
	var ours digest
	rows, err := db.Query(ctx, r.sql)
	if err == nil {
		err = ours.addAll(rows)
	}
	theirs, duckErr := duck.digest(ctx, r.sql)
	if err := errors.Join(err, duckErr); err != nil {
		return err
	}
	if ours.rows != theirs.rows || math.Abs(ours.sum-theirs.sum) > 1e-9*math.Abs(theirs.sum) {
		return fmt.Errorf("the answers differ: %+v, and DuckDB's %+v", ours, theirs)
	}
	sides := []measure.Side{side(env, r.work, func() error { return drain(db.Query(ctx, r.sql)) })}
	for _, schema := range duckSchemas {
		statement, err := duck.prepare(ctx, schema, r.sql)
		if err != nil {
			return err
		}
		defer statement.Close()
		sides = append(sides, side(env, "DuckDB", func() error {
			_, err := statement.ExecContext(ctx) // which computes the rows, and converts none
			return err
		}))
	}
	rates, err := measure.InTurn(env.Rounds, sides...)
	if err == nil {
		results.Compare(r.work+", queries/s", rates[0], "DuckDB", max(rates[1], rates[2]), r.target)
	}
	return err
}

func drain(r array.RecordReader, err error) error {
	if err != nil {
		return err
	}
	defer r.Release()
	for r.Next() { // the answer has been checked
	}
	return r.Err()
}

// turnPages compares page 1,000 with page 1, or in a small table the last page.
func turnPages(ctx context.Context, env measure.Env, db *freshet.DB, results measure.Comparisons) error {
	table, err := db.Table("bench")
	if err != nil {
		return err
	}
	first := freshet.Query{Where: "category = 'cat-007'", Columns: []string{"id", "value", "payload"}, Sort: []freshet.Order{freshet.Desc("value")}, Limit: 20}
	later, page := first, 1
	for ; page < 1000; page++ {
		r, err := table.Scan(ctx, later)
		if err := drain(r, err); err != nil {
			return err
		}
		if r.Cursor() == "" {
			break
		}
		later.After = r.Cursor()
	}
	reading := func(q freshet.Query) measure.Side {
		return side(env, "pages", func() error { return drain(table.Scan(ctx, q)) })
	}
	rates, err := measure.InTurn(env.Rounds, reading(later), reading(first))
	if err == nil {
		results.Compare(fmt.Sprintf("Page %d with that index, ms", page), 1000/rates[0], "page 1", 1000/rates[1], measure.Target{Must: 2, Ceiling: true})
	}
	return err
}

// A digest stands for rows in any order. Sums of floats differ in their last digits, so it is a number and no hash.
type digest struct {
	rows int
	sum  float64
}

func (d *digest) add(row []any) {
	product := 1.0
	for _, v := range row {
		switch v := v.(type) {
		case int64:
			product *= float64(v%1009 + 1)
		case float64:
			product *= v
		case time.Time:
			product *= float64(v.Unix()%1009 + 1)
		case string:
			product *= float64(crc32.ChecksumIEEE([]byte(v))%1009 + 1)
		}
	}
	d.rows, d.sum = d.rows+1, d.sum+product
}

func (d *digest) addAll(r array.RecordReader) error {
	defer r.Release()
	for row := make([]any, r.Schema().NumFields()); r.Next(); {
		for i := range int(r.RecordBatch().NumRows()) {
			for col, a := range r.RecordBatch().Columns() {
				row[col] = govalue.Get(a, i)
			}
			d.add(row)
		}
	}
	return r.Err()
}
