package freshettest_test

import (
	"context"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

// once writes a batch under a source of its own, so that a restart does not repeat it.
func once(ctx context.Context, db *freshet.DB, source string, fill func(*freshet.Batch, *freshet.Table)) {
	var b freshet.Batch
	fill(&b, or(db.Table("t")))
	b.Advance(source, 0, 1)
	or(db.Write(ctx, &b))
}

func upsert(rows dbtest.Rows) func(*freshet.Batch, *freshet.Table) {
	return func(b *freshet.Batch, t *freshet.Table) { b.Upsert(t, dbtest.Batch(rows)) }
}

// Histories have large changes, but no other write while one is drafted. Here
// each meets one that makes it withdraw some of its own.
func TestLargeChangesSurviveEveryCrash(t *testing.T) {
	for name, change := range map[string]func(context.Context, *freshet.DB){
		"delete by filter": func(ctx context.Context, db *freshet.DB) {
			once(ctx, db, "large", func(b *freshet.Batch, t *freshet.Table) { b.DeleteWhere(t, "v = 1 AND id > 0") })
		},
		"truncate": func(ctx context.Context, db *freshet.DB) {
			once(ctx, db, "large", func(b *freshet.Batch, t *freshet.Table) {
				b.Truncate(t)
				b.Upsert(t, dbtest.Batch(dbtest.Rows{1: 3}))
			})
		},
		"bulk": func(ctx context.Context, db *freshet.DB) {
			bulk := or(db.Bulk(ctx))
			defer bulk.Close()
			var b freshet.Batch
			b.Patch(or(db.Table("t")), dbtest.Batch(dbtest.Span(0, 20, 1, 3)))
			b.Advance("large", 0, 1)
			or(0, bulk.Write(ctx, &b))
			or(bulk.Commit(ctx))
		},
	} {
		var meanwhile func()
		met := 0
		job := freshettest.Ingest{
			Options: freshettest.Options{Tiny: true},
			Open: []freshet.Option{func(c *engine.Config) {
				c.Large = func(passes int) {
					if passes == 1 {
						met++
						meanwhile()
					}
				}
			}},
			Run: func(ctx context.Context, db *freshet.DB) error {
				or(db.EnsureTable(ctx, "t", dbtest.Spec))
				once(ctx, db, "load", upsert(dbtest.Span(0, 4, 1, 1)))
				meanwhile = func() { once(ctx, db, "other", upsert(dbtest.Rows{1: 2, 7: 1})) }
				change(ctx, db)
				return nil
			},
		}
		onBothStorages(t, name, job, func(t *testing.T, crashes int, err error) {
			if err != nil || met < 20 {
				t.Errorf("got %v after %d crashes and %d large changes", err, crashes, met)
			}
		})
	}
}
