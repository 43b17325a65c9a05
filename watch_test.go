package freshet_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

func TestUpkeepIsLogged(t *testing.T) {
	var log strings.Builder
	ctx, st := t.Context(), dbtest.NewObjectStore()
	dbtest.Put(t, dbtest.Open(t, st), "t", dbtest.Span(0, 100, 1, 1))
	db := dbtest.Open(t, st, dbtest.Takeover, freshet.WithMemtableSize(1<<10),
		freshet.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	table := dbtest.Must(db.Table("t"))
	dbtest.Check(t, table.Alter(ctx, freshet.AddIndex(freshet.OrderedIndex("v"))))
	dbtest.Put(t, db, "t", dbtest.Span(0, 100, 1, 2))
	dbtest.Put(t, db, "t", dbtest.Span(0, 50, 1, 3))
	dbtest.Upkeep(t, db)
	var b freshet.Batch
	b.Truncate(table)
	dbtest.Must(db.Write(ctx, &b))
	for _, want := range []string{
		`INFO msg="freshet: took over`, `DEBUG msg="freshet: flushed" tables=1 rows=100`, `DEBUG msg="freshet: a write stalled" for=memory`,
		`DEBUG msg="freshet: compacted" table=t`, `DEBUG msg="freshet: stored an index" table=t column=v kind=ordered rows=100`,
		`INFO msg="freshet: committed a large change"`, `DEBUG msg="freshet: collected" versions=`,
	} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("no %s in:\n%s", want, &log)
		}
	}
}

func TestEachKindOfReadIsTimed(t *testing.T) {
	type doc struct {
		ID     int64
		Text   string
		Vector []float32 `freshet:"vector,dim=2"`
	}
	ctx, db := t.Context(), dbtest.Open(t, store.NewMemory())
	table := dbtest.Must(db.EnsureTable(ctx, "t", freshet.TableSpec{
		Schema: dbtest.Must(freshet.SchemaOf[doc]()), Key: []string{"id"}, Indexes: []freshet.Index{freshet.TextIndex("text")},
	}))
	dbtest.Check(t, freshet.UpsertStructs(ctx, table, []doc{{1, "one", []float32{1, 0}}}))
	_, _, err := table.Get(ctx, 1)
	dbtest.Check(t, err)
	dbtest.Must(table.GetMany(ctx, 1, 2))
	dbtest.Must(table.Take(ctx, []uint64{0}))
	dbtest.Must(table.Count(ctx, freshet.Query{}))
	dbtest.Must(table.Scan(ctx, freshet.Query{})).Release()
	dbtest.Must(table.Search(ctx, freshet.Nearest{Vector: []float32{0, 0}, K: 1}))
	s := db.Stats()
	if got := [...]int64{s.GetLatency.Count, s.ScanLatency.Count, s.SearchLatency.Count, s.TextSearchLatency.Count}; got != [...]int64{3, 2, 1, 0} {
		t.Errorf("gets, scans, searches and text searches count %v", got)
	}
	dbtest.Must(table.SearchText(ctx, freshet.Match{Text: "one", K: 1}))
	if h := db.Stats().TextSearchLatency; h.Count != 1 || h.Buckets[0].UpTo != 16*s.GetLatency.Buckets[0].UpTo {
		t.Errorf("text searches have %+v", h)
	}
}
