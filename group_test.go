package freshet_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

func chunks(table *freshet.Table, doc string, version, n int) arrow.RecordBatch {
	var rows []values
	for i := range n {
		rows = append(rows, noteOf(doc, i, version, fmt.Sprint("v", version)))
	}
	return dbtest.Must(freshet.FromMaps(table, rows))
}

// feedOf returns the changes since a cursor as text, and the next cursor.
func feedOf(t *testing.T, table *freshet.Table, since string) (changes, cursor string) {
	t.Helper()
	feed := dbtest.Must(table.Changes(t.Context(), freshet.ChangeQuery{Since: since, Columns: []string{"doc", "n"}}))
	var list []string
	for feed.Next() {
		for b, i := feed.RecordBatch(), 0; i < int(b.NumRows()); i++ {
			list = append(list, fmt.Sprintf("%s %s/%s", b.Column(2).ValueStr(i), b.Column(0).ValueStr(i), b.Column(1).ValueStr(i)))
		}
	}
	dbtest.Check(t, feed.Err())
	return strings.Join(list, ", "), feed.Cursor()
}

func TestGroupIsLateAsAWhole(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		db, table := openNotes(t, st, noteSpec("version"))
		replace := func(want freshet.Result, doc string, version, n int) {
			t.Helper()
			commit(t, db, want, func(b *freshet.Batch) {
				if n == 0 {
					b.Replace(table, values{"doc": doc, "version": version}, nil)
				} else {
					b.Replace(table, values{"doc": doc}, chunks(table, doc, version, n))
				}
			})
			if version%2 == 0 {
				dbtest.Upkeep(t, db)
			}
		}
		replace(freshet.Result{}, "ab", 9, 1)
		replace(freshet.Result{}, "a", 2, 2)
		replace(freshet.Result{Late: 3}, "a", 1, 3)
		wantTexts(t, table, map[string]string{"ab/0": "v9", "a/0": "v2", "a/1": "v2"})

		_, cursor := feedOf(t, table, "")
		replace(freshet.Result{Deleted: 1}, "a", 3, 1)
		replace(freshet.Result{}, "never", 4, 0)
		if got, _ := feedOf(t, table, cursor); got != "delete a/1, upsert a/0" {
			t.Errorf("the feed has %s", got)
		}
		replace(freshet.Result{Deleted: 1}, "a", 6, 0)
		replace(freshet.Result{Late: 5}, "a", 5, 5)
		replace(freshet.Result{Late: 1}, "never", 3, 1)
		wantTexts(t, table, map[string]string{"ab/0": "v9"})

		for _, bad := range []func(*freshet.Batch){
			func(b *freshet.Batch) { b.Replace(table, values{"doc": "a"}, chunks(table, "ab", 9, 1)) },
			func(b *freshet.Batch) { b.Replace(table, values{"doc": "a", "version": 8}, chunks(table, "a", 9, 1)) },
			func(b *freshet.Batch) { b.Replace(table, values{"doc": "a"}, nil) },
			func(b *freshet.Batch) { b.Replace(table, values{"n": 0}, chunks(table, "a", 9, 1)) },
			func(b *freshet.Batch) { b.Replace(table, nil, chunks(table, "a", 9, 1)) },
		} {
			wantRefusal(t, db, freshet.ErrInvalid, bad)
		}
	})
}

func TestLeadingKeyColumnsHaveAnIndex(t *testing.T) {
	ctx := t.Context()
	db, table := openNotes(t, store.NewMemory(), noteSpec(""))
	var rows []values
	for i := range 30_000 {
		rows = append(rows, noteOf(fmt.Sprint(i*7919%10_000), i, 0, nil))
	}
	dbtest.Check(t, table.UpsertMaps(ctx, rows))
	dbtest.Check(t, db.Compact(ctx))
	r := dbtest.Must(table.Scan(ctx, freshet.Query{Where: "doc = '77'"}))
	defer r.Release()
	for r.Next() {
	}
	if plan := fmt.Sprintf("%+v", r.Explain()); !strings.Contains(plan, "ordered(doc)") {
		t.Errorf("the scan went %s", plan)
	}
	if spec := dbtest.Must(table.Spec()); len(spec.Indexes) > 0 {
		t.Errorf("the table is said to have the indexes %v", spec.Indexes)
	}
	commit(t, db, freshet.Result{Deleted: 3}, func(b *freshet.Batch) { b.Replace(table, values{"doc": "77"}, nil) })
}

func TestMergedGroupHoldsOffALateOne(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		ctx := t.Context()
		db, table := openNotes(t, st, noteSpec("version"))
		commit(t, db, freshet.Result{}, func(b *freshet.Batch) { b.Replace(table, values{"doc": "a"}, chunks(table, "a", 1, 2)) })
		fork := dbtest.Fork(t, st, db, "f")
		commit(t, fork, freshet.Result{Deleted: 2}, func(b *freshet.Batch) {
			b.Replace(dbtest.Must(fork.Table("notes")), values{"doc": "a", "version": 5}, nil)
		})
		dbtest.Must(db.MergeBranch(ctx, "f"))
		commit(t, db, freshet.Result{Late: 3}, func(b *freshet.Batch) { b.Replace(table, values{"doc": "a"}, chunks(table, "a", 3, 3)) })
		wantTexts(t, table, map[string]string{})
	})
}

func TestGroupTooLargeToFind(t *testing.T) {
	db, table := openNotes(t, store.NewMemory(), noteSpec("version"), func(c *engine.Config) { c.Sizes = sizes.Tiny() })
	replace := func(want freshet.Result, version, n int) {
		t.Helper()
		commit(t, db, want, func(b *freshet.Batch) { b.Replace(table, values{"doc": "a"}, chunks(table, "a", version, n)) })
	}
	dbtest.Check(t, table.Upsert(t.Context(), chunks(table, "a", 2, 8)))
	replace(freshet.Result{Late: 9}, 1, 9)
	replace(freshet.Result{Deleted: 3}, 4, 5)
	replace(freshet.Result{Late: 9}, 3, 9)
	// The rows that were left out are deleted at the group's version, not at their own.
	commit(t, db, freshet.Result{Late: 8}, func(b *freshet.Batch) { b.Upsert(table, chunks(table, "a", 3, 8)) })
	replace(freshet.Result{Deleted: 4}, 4, 1)
	wantTexts(t, table, map[string]string{"a/0": "v4"})
}
