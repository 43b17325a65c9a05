package lsmtest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet/lsmtest"
)

// mapEngine is the least that an engine can be.
type mapEngine struct {
	table lsmtest.Table
	rows  map[string]lsmtest.Row
}

func openMap(_ context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
	return mapEngine{s.Tables[0], map[string]lsmtest.Row{}}, nil
}

func (e mapEngine) Write(_ context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	for _, op := range b.Ops {
		for _, row := range op.Rows {
			if op.Kind == lsmtest.OpDelete {
				delete(e.rows, e.table.KeyOf(row))
			} else {
				e.rows[e.table.KeyOf(row)] = row
			}
		}
	}
	return lsmtest.Result{}, nil
}

func (e mapEngine) Get(_ context.Context, _ string, key lsmtest.Row) (lsmtest.Row, error) {
	return e.rows[e.table.KeyOf(key)], nil
}

func (e mapEngine) Scan(_ context.Context, q lsmtest.Query) (rows []lsmtest.Row, _ error) {
	for _, row := range e.rows {
		if q.Where.Passes(row) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (mapEngine) Close() error { return nil }

func ExampleCheck() {
	report, err := lsmtest.Check(context.Background(), openMap, lsmtest.Config{Seed: 1})
	fmt.Println(report.Histories, err)
	// Output: 300 <nil>
}

// forgetful loses its rows in a crash.
type forgetful struct{ mapEngine }

func (e forgetful) Crash(context.Context) error {
	clear(e.rows)
	return nil
}

func ExamplePlay() {
	script, err := lsmtest.Parse(`
		lsmtest 1
		table t (id int64, v int64) key (id)
		put t {id=1 v=100}
		crash`)
	if err != nil {
		panic(err)
	}
	err = lsmtest.Play(context.Background(), func(_ context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		return forgetful{mapEngine{s.Tables[0], map[string]lsmtest.Row{}}}, nil
	}, script)
	if f, ok := errors.AsType[*lsmtest.Failure](err); ok {
		fmt.Println(f.Rule, "at", f.Detail)
	}
	// Output: durability at step 2: table t did not give {id=1 v=100}
}
