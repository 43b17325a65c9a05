package branch_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

// starved is how long a call beside churn may take, on the fake clock. Each of its
// commits wins a race by chance, so its time has a geometric tail with a mean of some
// seconds. This is far enough out on it to tell bad luck from never winning.
const starved = 5 * time.Minute

// churn writes ids from zero up, and flushes, compacts and collects without a
// pause, until stop is called. It counts the acknowledged writes.
func churn(t *testing.T, db *freshet.DB) (acked *atomic.Int64, stop func()) {
	var stopped atomic.Bool
	var group sync.WaitGroup
	loop := func(step func() error) {
		group.Go(func() {
			for !stopped.Load() {
				if err := step(); err != nil {
					t.Error(err)
					return
				}
				time.Sleep(time.Millisecond) // of the fake clock, which a busy loop would stop
			}
		})
	}
	acked = new(atomic.Int64)
	table := Must(db.EnsureTable(ctx, "t", Spec))
	loop(func() error {
		if err := table.Upsert(ctx, Batch(Rows{acked.Load(): 1})); err != nil {
			return err
		}
		acked.Add(1)
		return db.Flush(ctx)
	})
	loop(func() error { return db.Compact(ctx) })
	loop(func() error { return db.GC(ctx, freshet.Retain(0)) })
	stop = func() {
		stopped.Store(true)
		group.Wait()
	}
	t.Cleanup(stop)
	return acked, stop
}

// A Process that is further from the store than the writer finds, at each attempt,
// that the log has been flushed and the version collected.
func TestBusyWriterStarvesNobody(t *testing.T) {
	t.Parallel()
	type call struct {
		patience context.Context
		db       *freshet.DB
	}
	for name, work := range map[string]func(*testing.T, call, store.Store) (result func() Reader){
		"refresh": func(t *testing.T, c call, _ store.Store) func() Reader {
			Check(t, c.db.Refresh(c.patience))
			return nil
		},
		"tag": func(t *testing.T, c call, _ store.Store) func() Reader {
			Check(t, c.db.CreateTag(c.patience, "x"))
			return func() Reader { return Snapshot(t, c.db, freshet.At("x")) }
		},
		"fork": func(t *testing.T, c call, shared store.Store) func() Reader {
			Check(t, c.db.CreateBranch(c.patience, "x"))
			return func() Reader { return Open(t, shared, freshet.WithBranch("x")) }
		},
		"copy": func(t *testing.T, c call, _ store.Store) func() Reader {
			dst := store.NewMemory()
			Check(t, c.db.CopyTo(c.patience, dst))
			return func() Reader { return Open(t, dst) }
		},
	} {
		Bubble(t, name, func(t *testing.T) {
			shared := store.NewMemory()
			near, far := Process(shared), Process(shared)
			writer, db := Open(t, near, NoRetention), Open(t, far, Maintenance)
			near.SetLatency(Latency)
			far.SetLatency(Latency)
			acked, stop := churn(t, writer)
			time.Sleep(time.Second)
			patience, cancel := context.WithTimeout(ctx, starved)
			defer cancel()
			before := acked.Load()
			result := work(t, call{patience, db}, shared)
			stop()
			if result == nil {
				if got := db.Stats().Tables[0].Rows; got < before {
					t.Fatalf("the follower has %d rows of %d", got, before)
				}
				return
			}
			Upkeep(t, writer)
			WantPrefix(t, result(), before)
		})
	}
}

func TestMergeOfBusyBranch(t *testing.T) {
	t.Parallel()
	Bubble(t, "objects", func(t *testing.T) {
		st := NewObjectStore()
		db := Open(t, st)
		child := Fork(t, st, db, "b")
		st.SetLatency(Latency)
		acked, _ := churn(t, child)
		for range 3 {
			time.Sleep(time.Second)
			before := acked.Load()
			patience, cancel := context.WithTimeout(ctx, starved)
			_, err := db.MergeBranch(patience, "b")
			cancel()
			Check(t, err)
			WantPrefix(t, db, before)
		}
	})
}
