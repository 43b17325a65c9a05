//go:build unix

package freshet_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// limitDescriptors is ulimit -n 64, until the test ends.
func limitDescriptors(t *testing.T) {
	t.Helper()
	var before syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before))
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: before.Max}))
	t.Cleanup(func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before)) })
}

// withoutDescriptors runs fn while the process can open no file.
func withoutDescriptors(t *testing.T, fn func()) {
	t.Helper()
	for {
		f, err := os.Open(os.DevNull)
		if errors.Is(err, syscall.EMFILE) {
			break
		}
		check(t, err)
		defer func(f io.Closer) { check(t, f.Close()) }(f)
	}
	fn()
}

var idsOnly = freshet.TableSpec{Key: []string{"id"}, Schema: arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)}

func rigOn(t *testing.T, st store.Store) *rig {
	t.Helper()
	r := &rig{T: t, store: st, opts: []freshet.Option{func(c *engine.Config) { c.Manual = true }}}
	var err error
	r.db, err = freshet.OpenStore(t.Context(), st, r.opts...)
	check(t, err)
	t.Cleanup(func() { check(t, r.db.Close()) })
	r.Table, err = r.db.EnsureTable(t.Context(), "t", idsOnly)
	check(t, err)
	return r
}

func TestWritesGoOnOnceDescriptorsAreFree(t *testing.T) {
	r := rigOn(t, store.NewLocal(t.TempDir()))
	limitDescriptors(t)
	r.put("id", 1)
	withoutDescriptors(t, func() {
		refused(t, r.db.Flush(t.Context()), syscall.EMFILE)
		refused(t, r.Upsert(t.Context(), r.rows("id", 2)), freshet.ErrUnknownOutcome, "too many open files")
	})
	r.put("id", 3)
	r.inEveryLayout(func() { same(t, r.count(), 3) })
}

func TestTablesCanChangeOnceDescriptorsAreFree(t *testing.T) {
	r := rigOn(t, store.NewLocal(t.TempDir()))
	limitDescriptors(t)
	withoutDescriptors(t, func() { refused(t, errorOf(r.db.EnsureTable(t.Context(), "u", idsOnly)), syscall.EMFILE) })
	check(t, errorOf(r.db.EnsureTable(t.Context(), "u", idsOnly)))
	r.put("id", 1)
}

func (r *rig) count() int64 {
	r.Helper()
	n, err := r.Count(r.Context(), freshet.Query{})
	check(r.T, err)
	return n
}

// Each step of a rotation that needs a descriptor finds none, beside a follower.
func TestRotationResumesAtEachStep(t *testing.T) {
	for nth := 1; nth <= 3; nth++ {
		d := fault.NewDisk(1)
		r := rigOn(t, d.Store())
		r.put("id", 1)
		follower, err := freshet.OpenStore(t.Context(), d.Store(), freshet.WithReadOnly(), freshet.WithRefreshInterval(0))
		check(t, err)
		defer follower.Close()
		d.Inject(fault.Fault{Ops: fault.CreateFile | fault.Open | fault.SyncDir, Name: "log", Nth: nth, Times: -1, Err: syscall.EMFILE})
		refused(t, r.db.Flush(t.Context()), syscall.EMFILE)
		same(t, rigOn(t, d.CrashCopy(1).Store()).count(), 1)
		d.Heal()
		check(t, follower.Refresh(t.Context()))
		r.put("id", 2)
		same(t, rigOn(t, d.CrashCopy(2).Store()).count(), 2)
		check(t, follower.Refresh(t.Context()))
		followed, err := follower.Table("t")
		check(t, err)
		same(t, (&rig{T: t, Table: followed}).count(), 2)
	}
}

func TestManyTablesNeedFewDescriptors(t *testing.T) {
	r := rigOn(t, store.NewLocal(t.TempDir()))
	limitDescriptors(t)
	var tables []*freshet.Table
	for i := range 100 {
		table, err := r.db.EnsureTable(t.Context(), fmt.Sprint("t", i), idsOnly)
		check(t, err)
		tables = append(tables, table)
	}
	for round := range 3 {
		r.write(func(b *freshet.Batch) {
			for _, table := range tables {
				b.Upsert(table, r.rows("id", round, round+1))
			}
		})
		check(t, r.db.Flush(t.Context()))
	}
	check(t, r.db.CopyTo(t.Context(), store.NewLocal(t.TempDir())))
	check(t, r.db.Compact(t.Context()))
	check(t, r.db.GC(t.Context(), freshet.Retain(0)))
	check(t, errorOf(freshet.Verify(t.Context(), r.store)))
	for _, table := range tables {
		same(t, (&rig{T: t, Table: table}).count(), 4)
	}
}
