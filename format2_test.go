package freshet_test

import (
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/store"
)

// testdata/format2/additions has what format 1 cannot store.
func TestFormat2Additions(t *testing.T) {
	st, ctx := store.NewLocal(copyOfSample(t, 2)+"/additions"), t.Context()
	_, err := freshet.Verify(ctx, st)
	check(t, err)
	r := &rig{T: t, store: st, opts: []freshet.Option{formatClock}}
	r.db = must(freshet.OpenStore(ctx, st, formatClock))
	defer func() { check(t, r.db.Close()) }()
	r.Table = must(r.db.Table("t"))
	same(t, r.db.Stats().RetentionCap, 1<<30)
	r.inEveryLayout(func() {
		for sql, want := range map[string]string{
			"SELECT doc, n, title, stock FROM t WHERE doc < 3 ORDER BY doc, n":   "1 0 running shoes 5; 1 1 two editors 5",
			"SELECT n FROM t WHERE meta->>'lang' = 'fr'":                         "1",
			"SELECT n FROM t WHERE list_contains(tags, 'b')":                     "0",
			"SELECT n FROM t ORDER BY score(title, 'editor') DESC LIMIT 5":       "1",
			"SELECT n FROM t ORDER BY score(title, '\"run sho\"*') DESC LIMIT 5": "0",
			"SELECT id FROM points ORDER BY distance(vec, [20.2, 0]) LIMIT 3":    "20; 21; 19",
			"SELECT count(*), min(id), max(id) FROM points":                      "38 0 100",
			"SELECT vec FROM points WHERE id = 1":                                "[-1 -1]",
			"SELECT id FROM emptied":                                             "2",
			"SELECT id FROM visits ORDER BY id":                                  "2",
		} {
			if got := drain(t, must(r.db.Query(ctx, sql))); got != want {
				t.Errorf("%s\n got %s\nwant %s", sql, got, want)
			}
		}
	})
	snap := must(r.db.Snapshot(ctx, freshet.At("before")))
	defer snap.Close()
	same(t, drain(t, must(snap.Query(ctx, "SELECT count(*) FROM points"))), "40")
	same(t, r.write(func(b *freshet.Batch) { b.Replace(r.Table, map[string]any{"doc": 2}, r.rows("doc n ts", 2, 7, 8)) }).Late, 1)
	r.put("doc n ts", 3, 0, 1)
	same(t, r.scan(freshet.Query{Where: "doc = 3", Columns: []string{"stock"}}), "9")
}

func writeAdditions(t *testing.T, st store.Store) {
	ctx, small := t.Context(), *sizes.Default()
	small.WholeEntries, small.ChangedItems, small.LargeKeys, small.Partition = 2, 8, 2, true
	var meanwhile func()
	db := must(freshet.OpenStore(ctx, st, formatClock, freshet.WithRetentionCap(1<<30), func(c *engine.Config) {
		c.Sizes = &small
		c.Large = func(passes int) {
			if passes == 1 && meanwhile != nil {
				meanwhile()
			}
		}
	}))
	table := func(name string, spec freshet.TableSpec) *rig {
		if spec.Key == nil {
			spec.Key = []string{"id"}
		}
		return &rig{T: t, db: db, Table: must(db.EnsureTable(ctx, name, spec))}
	}

	// Indexes with a language, on a path, on a list and on a part of the key; a group's delete; a widened key; a fill.
	r := table("t", freshet.TableSpec{
		Schema: columns("doc", i32, "n", i32, "ts", i64, "title", text, "meta", text, "tags", arrow.ListOf(text)),
		Key:    []string{"doc", "n"}, OrderBy: "ts",
		Indexes: []freshet.Index{
			freshet.TextIndex("title", freshet.WithLanguage("english")), freshet.OrderedIndex("meta->>'lang'"), freshet.OrderedIndex("tags"),
		},
	})
	r.put("doc n ts title meta tags", 1, 0, 1, "running shoes", `{"lang": "en"}`, []string{"a", "b"}, 1, 1, 1, "two editors", `{"lang": "fr"}`, nil)
	r.put("doc n ts title", 2, 0, 1, "an editor")
	check(t, r.Alter(ctx, freshet.WidenColumn("doc", i64), freshet.AddColumn(arrow.Field{Name: "stock", Type: i32}), freshet.SetDefault("stock", 5)))
	check(t, r.Alter(ctx, freshet.SetDefault("stock", 9)))
	r.write(func(b *freshet.Batch) { b.Replace(r.Table, map[string]any{"doc": 2, "ts": 9}, nil) })

	visits := table("visits", freshet.TableSpec{
		Schema: columns("id", i64, "seen", arrow.FixedWidthTypes.Timestamp_s), Expiry: freshet.Expiry{Column: "seen", After: time.Hour},
	})
	visits.put("id seen", 1, time.Date(2025, 12, 31, 22, 0, 0, 0, time.UTC), 2, time.Date(2025, 12, 31, 23, 30, 0, 0, time.UTC))

	// A codebook and partitions.
	points := table("points", freshet.TableSpec{Schema: columns("id", i64, "vec", vec2), Indexes: []freshet.Index{freshet.VectorIndex("vec", freshet.L2)}})
	for id := range 40 {
		points.put("id vec", id, []float32{float32(id), 0})
	}
	emptied := table("emptied", freshet.TableSpec{Schema: columns("id", i64)})
	emptied.put("id", 1, 3, 4)
	check(t, db.Flush(ctx))
	check(t, db.WaitForIndexes(ctx))
	check(t, db.CreateTag(ctx, "before"))

	// Large changes: a truncate, and a delete of which a write in between withdraws one key. The log goes on after them.
	emptied.write(func(b *freshet.Batch) { b.Truncate(emptied.Table); b.Upsert(emptied.Table, emptied.rows("id", 2)) })
	meanwhile = func() { points.put("id vec", 1, []float32{-1, -1}) }
	same(t, must(points.DeleteWhere(ctx, "id IN (1, 2, 3, 4) AND list_contains(vec, 0)")), 3)
	points.put("id vec", 100, []float32{100, 0})
	check(t, db.GC(ctx, freshet.Retain(0)))
	check(t, db.Close())
}
