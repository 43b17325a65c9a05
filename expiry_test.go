package freshet_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

// hours is a clock that a test sets.
type hours struct{ atomic.Int64 }

func hour(n int64) time.Time { return time.Date(2030, 1, 1, int(n), 0, 0, 0, time.UTC) }

func (h *hours) option(c *engine.Config) { c.Now = func() time.Time { return hour(h.Load()) } }

func seenAt(doc string, version int, seen any) values {
	return values{"doc": doc, "n": 0, "version": version, "text": "x", "seen": seen}
}

func TestExpiry(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		var clock hours
		ctx, spec := t.Context(), noteSpec("version")
		spec.Expiry, spec.Indexes = freshet.Expiry{Column: "seen", After: 2 * time.Hour}, []freshet.Index{freshet.TextIndex("text")}
		db, table := openNotes(t, st, spec, clock.option)
		dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("hidden", 1, nil), seenAt("flushed", 1, hour(0)), seenAt("never", 1, nil)}))
		dbtest.Check(t, db.Flush(ctx))
		dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("hidden", 2, hour(0)), seenAt("later", 1, hour(1))}))
		_, cursor := feedOf(t, table, "")

		clock.Store(1)
		before := dbtest.Must(dbtest.Snapshot(t, db).Table("notes"))
		clock.Store(2)
		left := map[string]string{"never/0": "x", "later/0": "x"}
		wantTexts(t, table, left)
		wantTexts(t, dbtest.Must(dbtest.Open(t, st, dbtest.ReadOnly, clock.option).Table("notes")), left)
		wantTexts(t, before, map[string]string{"never/0": "x", "later/0": "x", "hidden/0": "x", "flushed/0": "x"})
		if _, ok, err := table.Get(ctx, "hidden", 0); ok || err != nil {
			t.Errorf("a get found an expired row: %t, %v", ok, err)
		}
		if hits := dbtest.Must(table.SearchText(ctx, freshet.Match{Text: "x", K: 9})); hits.NumRows() != 2 {
			t.Errorf("a search found %d rows", hits.NumRows())
		}
		changes, cursor := feedOf(t, table, cursor)
		if again, _ := feedOf(t, table, cursor); changes != "delete flushed/0, delete hidden/0" || again != "" {
			t.Errorf("the feed has %q, and then %q", changes, again)
		}

		commit(t, db, freshet.Result{Late: 1, Missing: 1, Deleted: 1}, func(b *freshet.Batch) {
			b.RequireAbsent(table, chunks(table, "flushed", 1, 1))
			b.UpsertMaps(table, []values{seenAt("hidden", 1, nil)})
			b.PatchMaps(table, []values{seenAt("flushed", 9, nil)})
			b.DeleteWhere(table, "doc IN ('never', 'hidden')")
		})
		dbtest.Check(t, table.Alter(ctx, freshet.SetExpiry(freshet.Expiry{Column: "seen", After: 5 * time.Hour})))
		wantTexts(t, table, map[string]string{"later/0": "x"})
		dbtest.WantError(t, table.Alter(ctx, freshet.DropColumn("seen")), freshet.ErrInvalid)

		clock.Store(6)
		dbtest.Check(t, db.Compact(ctx))
		if rows := db.Stats().Tables[0].Rows; rows != 0 {
			t.Errorf("%d rows are still stored", rows)
		}
	})
}

func expiringNotes() freshet.TableSpec {
	spec := noteSpec("")
	spec.Expiry = freshet.Expiry{Column: "seen", After: 2 * time.Hour}
	return spec
}

func TestRowsExpireAfterACompactionHasCutOtherBlocks(t *testing.T) {
	var clock hours
	ctx := t.Context()
	db, table := openNotes(t, store.NewMemory(), expiringNotes(), clock.option)
	var rows []values
	for i := range 12_000 {
		rows = append(rows, values{"doc": "d", "n": i, "version": 1, "text": strings.Repeat("x", 1000), "seen": hour(int64(100 - i/6000*100))})
	}
	dbtest.Check(t, table.UpsertMaps(ctx, rows))
	dbtest.Check(t, table.Alter(ctx, freshet.DropColumn("text")))
	dbtest.Check(t, db.Compact(ctx))
	clock.Store(3)
	if n := dbtest.Must(table.Count(ctx, freshet.Query{})); n != 6000 {
		t.Errorf("counted %d rows, want 6000", n)
	}
}
