package engine_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

func TestFollowerLeftBehind(t *testing.T) {
	t.Parallel()
	for _, opening := range []bool{true, false} {
		t.Run(map[bool]string{true: "open", false: "refresh"}[opening], func(t *testing.T) {
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				db, st := Open(t, Process(shared)), Process(shared)
				Check(t, WritePair(db, 1))
				follower := Open(t, st, ReadOnly)
				Check(t, errors.Join(WritePair(db, 2), WritePair(db, 3), WritePair(db, 4)))
				struck, err := Stall(st, f, func() (err error) {
					if opening {
						follower, err = TryOpen(t, st, ReadOnly)
						return err
					}
					return follower.Refresh(ctx)
				}, func() {
					Check(t, WritePair(db, 5))
					Upkeep(t, db)
					Check(t, WritePair(db, 6))
				})
				Check(t, err)
				WantPair(t, follower, 4)
				Check(t, follower.Refresh(ctx))
				WantPair(t, follower, 6)
				return struck
			})
		})
	}
}

func TestFollowerSurvivesFailedRequest(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Fail, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		db, st := Open(t, Process(shared)), Process(shared)
		Check(t, WritePair(db, 1))
		follower := Open(t, st, ReadOnly)
		Check(t, errors.Join(WritePair(db, 2), db.Flush(ctx), WritePair(db, 3), WritePair(db, 4)))
		failure, least := st.Inject(f), int64(4)
		if err := follower.Refresh(ctx); err != nil {
			WantError(t, err, fault.ErrInjected)
			least = 1
		}
		failure.Release()
		WantPair(t, follower, least)
		Check(t, follower.Refresh(ctx))
		WantPair(t, follower, 4)
		return failure.Fired()
	})
}

func TestFollowerNeverSeesPartOfBatch(t *testing.T) {
	t.Parallel()
	Bubble(t, "objects", func(t *testing.T) {
		const rounds = 60
		shared := store.NewMemory()
		near, far := Process(shared), Process(shared)
		db := Open(t, near, Background, freshet.WithMemtableSize(4<<10))
		Check(t, WritePair(db, 1))
		follower := Open(t, far, ReadOnly, Background, freshet.WithRefreshInterval(time.Millisecond))
		near.SetLatency(Latency)
		far.SetLatency(Latency / 5)
		go func() {
			for n := int64(2); n <= rounds; n++ {
				if err := WritePair(db, n); err != nil {
					t.Error(err)
				}
			}
		}()
		distinct := 0
		for seen := int64(1); seen < rounds && !t.Failed(); time.Sleep(Latency / 2) {
			if n := WantPair(t, follower, seen); n > seen {
				seen, distinct = n, distinct+1
			}
		}
		if flushes := db.Stats().Flushes; distinct < 10 || flushes < 3 {
			t.Errorf("saw only %d states over %d flushes", distinct, flushes)
		}
	})
}

func TestFollowerFollowsTables(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		eager, lazy := Open(t, st, ReadOnly), Open(t, st, ReadOnly)
		step := func(err error) {
			t.Helper()
			Check(t, errors.Join(err, eager.Refresh(ctx)))
		}
		step(TryPut(db, "t", Rows{1: 1}))
		step(TryPut(db, "u", Rows{2: 2}))
		WantRows(t, eager, "t", Rows{1: 1})
		WantRows(t, eager, "u", Rows{2: 2})

		// With an empty log, a change of schema does not move the replay mark.
		table, old := Must(db.Table("t")), Must(eager.Table("u"))
		step(db.Flush(ctx))
		Check(t, table.Alter(ctx, freshet.DropColumn("v"), freshet.AddColumn(Field("w"))))
		step(table.Upsert(ctx, BatchAs("w", Rows{3: 3})))
		WantColumn(t, eager, "t", "w", Rows{1: -1, 3: 3})
		step(table.Alter(ctx, freshet.RenameColumn("w", "v")))

		step(db.DropTable(ctx, "u"))
		if got := eager.Tables(); !slices.Equal(got, []string{"t"}) {
			t.Fatalf("the tables are %v", got)
		}
		step(TryPut(db, "u", Rows{4: 4}))
		_, _, err := old.Get(ctx, 4)
		WantError(t, err, freshet.ErrNotFound)

		Check(t, db.Close())
		step(TryPut(Open(t, st), "u", Rows{5: 5}))
		Check(t, lazy.Refresh(ctx))
		for _, follower := range []*freshet.DB{eager, lazy} {
			WantRows(t, follower, "t", Rows{1: -1, 3: 3})
			WantRows(t, follower, "u", Rows{4: 4, 5: 5})
		}
	})
}

func TestFollowerReportsLag(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		db, st := Open(t, Process(shared)), Process(shared)
		Put(t, db, "t", Rows{1: 1})
		follower := Open(t, st, ReadOnly, Background)
		Put(t, db, "t", Rows{2: 2})
		st.ResetStats()
		time.Sleep(1500 * time.Millisecond)
		WantRows(t, follower, "t", Rows{1: 1, 2: 2})
		if lag := follower.Stats().Lag; lag != 500*time.Millisecond {
			t.Errorf("half a second after a refresh, the lag is %v", lag)
		}
		if stats := st.Stats(); stats.Count(fault.Any) > 4 || stats.Count(fault.Changes|fault.List) > 0 {
			t.Errorf("a refresh took %v", stats)
		}

		outage := st.Inject(fault.Fault{Times: -1})
		Put(t, db, "t", Rows{3: 3})
		time.Sleep(time.Minute)
		if stats := follower.Stats(); stats.Lag < time.Minute || !errors.Is(stats.BackgroundError, fault.ErrInjected) {
			t.Errorf("after a minute's outage, the lag is %v and the error %v", stats.Lag, stats.BackgroundError)
		}
		outage.Release()
		time.Sleep(time.Minute)
		WantRows(t, follower, "t", Rows{1: 1, 2: 2, 3: 3})
		if stats := follower.Stats(); stats.Lag > time.Second || stats.BackgroundError != nil {
			t.Errorf("after the outage, the lag is %v and the error %v", stats.Lag, stats.BackgroundError)
		}
	})
}
