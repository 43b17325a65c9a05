package freshettest

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// Reads into Go structs need their types at compile time, so these checks are of the one
// column that most of the kit's tables have.

func hasV(schema *arrow.Schema) bool {
	f := fieldNamed(schema, "v")
	return f.Name == "v" && f.Type.ID() == arrow.INT64 && rungsOf(&f) == nil
}

// checkStructs requires that a scan into structs gives the values of some rows.
func checkStructs(ctx context.Context, t *freshet.Table, q freshet.Query, rows []lsmtest.Row) error {
	if !hasV(t.Schema()) {
		return nil
	}
	type structRow struct{ V *int64 }
	var kept []structRow
	for row, err := range freshet.ScanStructs[structRow](ctx, t, q) {
		if err != nil {
			return err
		}
		kept = append(kept, row)
	}
	same := func(got structRow, want lsmtest.Row) bool {
		return got.V == nil && want["v"] == nil || got.V != nil && *got.V == want["v"]
	}
	if !slices.EqualFunc(kept, rows, same) {
		return fmt.Errorf("a scan into structs gave %d rows that differ from %v", len(kept), rows)
	}
	return nil
}

// checkScanned requires that a row overwrites what a struct has held.
func checkScanned(row freshet.Row) error {
	if !hasV(row.Schema()) {
		return nil
	}
	var want sql.NullInt64
	want.Int64, want.Valid = row.Value("v").(int64)
	got := struct {
		Value sql.NullInt64 `freshet:"v"`
	}{sql.NullInt64{Int64: -777, Valid: true}}
	err := row.Scan(&got)
	if err == nil && got.Value != want {
		return fmt.Errorf("a row with v=%v went into a struct as %v", want, got.Value)
	}
	return err
}
