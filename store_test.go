package freshet_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/store"
)

// A counting store is a user's wrapper that stays a disk.
type counting struct {
	store.Disk
	uploads *atomic.Int64
}

func (c counting) Upload(ctx context.Context, name string, write func(io.Writer) error) error {
	c.uploads.Add(1)
	return c.Disk.Upload(ctx, name, write)
}

func TestWrappedDiskStaysADisk(t *testing.T) {
	type row struct{ ID int64 }
	ctx, dir := t.Context(), t.TempDir()
	st := counting{store.NewLocal(dir).(store.Disk), new(atomic.Int64)}
	db, err := freshet.OpenStore(ctx, st)
	check(t, err)
	table, err := db.EnsureTable(ctx, "t", freshet.TableSpec{Schema: columns("id", i64), Key: []string{"id"}})
	check(t, err)
	check(t, freshet.UpsertStructs(ctx, table, []row{{1}}))
	check(t, db.Flush(ctx))
	check(t, freshet.UpsertStructs(ctx, table, []row{{2}}))
	if _, err := freshet.Open(ctx, dir); !errors.Is(err, freshet.ErrLocked) || st.uploads.Load() != 1 {
		t.Errorf("a second writer got %v, and the wrapper saw %d uploads", err, st.uploads.Load())
	}
	check(t, db.Close())

	db, err = freshet.Open(ctx, dir)
	check(t, err)
	defer db.Close()
	table, err = db.Table("t")
	check(t, err)
	if n, err := table.Count(ctx, freshet.Query{}); n != 2 || err != nil {
		t.Errorf("without the wrapper it has %d rows, %v", n, err)
	}
}
