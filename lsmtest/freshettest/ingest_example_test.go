package freshettest_test

import (
	"context"
	"fmt"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

type Visits struct {
	Page  string
	Count int64
}

// countVisits adds each event to the count of its page, exactly once: the count and
// the offset are one write.
func countVisits(ctx context.Context, db *freshet.DB, events []string) error {
	schema, err := freshet.SchemaOf[Visits]()
	if err != nil {
		return err
	}
	table, err := db.EnsureTable(ctx, "visits", freshet.TableSpec{Schema: schema, Key: []string{"page"}})
	if err != nil {
		return err
	}
	offsets, err := db.Offsets(ctx)
	if err != nil {
		return err
	}
	for at := offsets["events"]; at < int64(len(events)); at++ {
		visits := Visits{Page: events[at]}
		row, found, err := table.Get(ctx, visits.Page)
		if found {
			err = row.Scan(&visits)
		}
		if err != nil {
			return err
		}
		visits.Count++
		rows, err := freshet.FromStructs(table, []Visits{visits})
		if err != nil {
			return err
		}
		var b freshet.Batch
		b.Upsert(table, rows)
		b.Advance("events", at, at+1)
		rows.Release()
		if _, err := db.Write(ctx, &b); err != nil {
			return err
		}
	}
	return nil
}

func ExampleSweepIngest() {
	events := []string{"/", "/shoes", "/"}
	crashes, err := freshettest.SweepIngest(context.Background(), freshettest.Ingest{
		Run: func(ctx context.Context, db *freshet.DB) error { return countVisits(ctx, db, events) },
	})
	fmt.Println(crashes > 50, err)
	// Output: true <nil>
}
