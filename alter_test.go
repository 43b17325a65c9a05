package freshet_test

import (
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
)

func TestAlter(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "n", i32, "secret", text)})
	r.put("id n secret", 1, 10, "flushed")
	check(t, r.db.Flush(t.Context()))
	r.put("id n secret", 2, 20, "logged")
	snap, err := r.db.Snapshot(t.Context())
	check(t, err)
	defer snap.Close()

	err = r.Alter(t.Context(), freshet.DropColumn("secret"), freshet.DropColumn("id"))
	refused(t, err, freshet.ErrInvalid, `"id"`)
	check(t, r.Alter(t.Context(),
		freshet.DropColumn("secret"), freshet.AddColumn(arrow.Field{Name: "secret", Type: text}),
		freshet.WidenColumn("n", i64), freshet.RenameColumn("n", "m"), freshet.AddIndex(freshet.OrderedIndex("m"))))
	same(t, r.db.Stats().BytesCompacted, 0)
	r.put("id m secret", 3, int64(1)<<40, "new")

	before, err := snap.Table("t")
	check(t, err)
	reader, err := before.Scan(t.Context(), freshet.Query{})
	check(t, err)
	same(t, drain(t, reader), "1 10 flushed; 2 20 logged")
	r.inEveryLayout(func() {
		same(t, r.scan(freshet.Query{}), "1 10 <nil>; 2 20 <nil>; 3 1099511627776 new")
		same(t, r.scan(freshet.Query{Where: "m >= 20 AND secret IS NULL"}), "2 20 <nil>")
	})
}

func TestAlterBesideWriters(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "n", i32)})
	var writers sync.WaitGroup
	for w := range 3 {
		var batches []arrow.RecordBatch
		for i := range 100 {
			batches = append(batches, r.rows("id n", w*100+i, 1))
		}
		writers.Go(func() {
			for _, batch := range batches {
				if err := r.Upsert(t.Context(), batch); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for _, name := range []string{"a", "b", "c"} {
		check(t, r.Alter(t.Context(), freshet.AddColumn(arrow.Field{Name: name, Type: text})))
	}
	check(t, r.Alter(t.Context(), freshet.WidenColumn("n", i64)))
	writers.Wait()
	r.inEveryLayout(func() {
		n, err := r.Count(t.Context(), freshet.Query{Where: "n = 1 AND c IS NULL"})
		check(t, err)
		same(t, n, 300)
	})
}

func TestDroppedTableStaysDropped(t *testing.T) {
	spec := freshet.TableSpec{Schema: columns("id", i64), Key: []string{"id"}}
	r := newRig(t, spec)
	old, rows := r.Table, r.rows("id", 1)
	check(t, old.Upsert(t.Context(), rows))
	check(t, r.db.DropTable(t.Context(), "t"))
	var err error
	r.Table, err = r.db.EnsureTable(t.Context(), "t", spec)
	check(t, err)
	refused(t, old.Upsert(t.Context(), rows), freshet.ErrNotFound, "dropped")
	r.put("id", 2)
	r.holds("2")
}

func TestSettingsChangeThroughAlter(t *testing.T) {
	spec := freshet.TableSpec{Schema: columns("id", i64), Key: []string{"id"}}
	r := newRig(t, spec)
	r.put("id", 1)
	spec.KeepDeletes = time.Minute
	_, err := r.db.EnsureTable(t.Context(), "t", spec)
	refused(t, err, freshet.ErrConflict, "1m0s")
	check(t, r.Alter(t.Context(), freshet.SetKeepDeletes(time.Hour), freshet.SetZstd(true)))
	r.put("id", 2)
	r.holds("1; 2")
	got, err := r.Spec()
	check(t, err)
	same(t, got.KeepDeletes == time.Hour && got.Zstd, true)
}
