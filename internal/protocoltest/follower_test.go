package protocoltest

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// writePair writes round n: one batch with two tables and an offset.
func writePair(db *freshet.DB, n int64) error {
	var b freshet.Batch
	for _, name := range []string{"a", "b"} {
		b.Upsert(must(db.EnsureTable(ctx, name, spec)), batch(span(0, n, 1, n)))
	}
	b.Advance("s", n-1, n)
	_, err := db.Write(ctx, &b)
	return err
}

// wantPair checks that a handle shows one whole round, from least on, and returns it.
func wantPair(t *testing.T, db *freshet.DB, least int64) int64 {
	t.Helper()
	snap := snapshot(t, db)
	defer snap.Close()
	n := max(must(snap.Offsets(ctx))["s"], least)
	wantRows(t, snap, "a", span(0, n, 1, n))
	wantRows(t, snap, "b", span(0, n, 1, n))
	return n
}

func TestFollowerLeftBehind(t *testing.T) {
	t.Parallel()
	for _, opening := range []bool{true, false} {
		t.Run(map[bool]string{true: "open", false: "refresh"}[opening], func(t *testing.T) {
			atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				db, st := open(t, process(shared)), process(shared)
				check(t, writePair(db, 1))
				follower := open(t, st, readOnly)
				check(t, errors.Join(writePair(db, 2), writePair(db, 3), writePair(db, 4)))
				struck, err := stall(st, f, func() (err error) {
					if opening {
						follower, err = tryOpen(t, st, readOnly)
						return err
					}
					return follower.Refresh(ctx)
				}, func() {
					check(t, writePair(db, 5))
					upkeep(t, db)
					check(t, writePair(db, 6))
				})
				check(t, err)
				wantPair(t, follower, 4)
				check(t, follower.Refresh(ctx))
				wantPair(t, follower, 6)
				return struck
			})
		})
	}
}

func TestFollowerSurvivesFailedRequest(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Fail, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		db, st := open(t, process(shared)), process(shared)
		check(t, writePair(db, 1))
		follower := open(t, st, readOnly)
		check(t, errors.Join(writePair(db, 2), db.Flush(ctx), writePair(db, 3), writePair(db, 4)))
		failure, least := st.Inject(f), int64(4)
		if err := follower.Refresh(ctx); err != nil {
			wantError(t, err, fault.ErrInjected)
			least = 1
		}
		failure.Release()
		wantPair(t, follower, least)
		check(t, follower.Refresh(ctx))
		wantPair(t, follower, 4)
		return failure.Fired()
	})
}

func TestFollowerNeverSeesPartOfBatch(t *testing.T) {
	t.Parallel()
	bubble(t, "objects", func(t *testing.T) {
		const rounds = 60
		shared := store.NewMemory()
		near, far := process(shared), process(shared)
		db := open(t, near, background, freshet.WithMemtableSize(4<<10))
		check(t, writePair(db, 1))
		follower := open(t, far, readOnly, background, freshet.WithRefreshInterval(time.Millisecond))
		near.SetLatency(latency)
		far.SetLatency(latency / 5)
		go func() {
			for n := int64(2); n <= rounds; n++ {
				if err := writePair(db, n); err != nil {
					t.Error(err)
				}
			}
		}()
		distinct := 0
		for seen := int64(1); seen < rounds && !t.Failed(); time.Sleep(latency / 2) {
			if n := wantPair(t, follower, seen); n > seen {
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
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := open(t, st)
		eager, lazy := open(t, st, readOnly), open(t, st, readOnly)
		step := func(err error) {
			t.Helper()
			check(t, errors.Join(err, eager.Refresh(ctx)))
		}
		step(tryPut(db, "t", rows{1: 1}))
		step(tryPut(db, "u", rows{2: 2}))
		wantRows(t, eager, "t", rows{1: 1})
		wantRows(t, eager, "u", rows{2: 2})

		// With an empty log, a change of schema does not move the replay mark.
		table, old := must(db.Table("t")), must(eager.Table("u"))
		step(db.Flush(ctx))
		check(t, table.Alter(ctx, freshet.DropColumn("v"), freshet.AddColumn(field("w"))))
		step(table.Upsert(ctx, batchAs("w", rows{3: 3})))
		wantColumn(t, eager, "t", "w", rows{1: -1, 3: 3})
		step(table.Alter(ctx, freshet.RenameColumn("w", "v")))

		step(db.DropTable(ctx, "u"))
		if got := eager.Tables(); !slices.Equal(got, []string{"t"}) {
			t.Fatalf("the tables are %v", got)
		}
		step(tryPut(db, "u", rows{4: 4}))
		_, _, err := old.Get(ctx, 4)
		wantError(t, err, freshet.ErrNotFound)

		check(t, db.Close())
		step(tryPut(open(t, st), "u", rows{5: 5}))
		check(t, lazy.Refresh(ctx))
		for _, follower := range []*freshet.DB{eager, lazy} {
			wantRows(t, follower, "t", rows{1: -1, 3: 3})
			wantRows(t, follower, "u", rows{4: 4, 5: 5})
		}
	})
}

func TestFollowerReportsLag(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		db, st := open(t, process(shared)), process(shared)
		put(t, db, "t", rows{1: 1})
		follower := open(t, st, readOnly, background)
		put(t, db, "t", rows{2: 2})
		st.ResetStats()
		time.Sleep(1500 * time.Millisecond)
		wantRows(t, follower, "t", rows{1: 1, 2: 2})
		if lag := follower.Stats().Lag; lag != 500*time.Millisecond {
			t.Errorf("half a second after a refresh, the lag is %v", lag)
		}
		if stats := st.Stats(); stats.Count(fault.Any) > 4 || stats.Count(fault.Changes|fault.List) > 0 {
			t.Errorf("a refresh took %v", stats)
		}

		outage := st.Inject(fault.Fault{Times: -1})
		put(t, db, "t", rows{3: 3})
		time.Sleep(time.Minute)
		if stats := follower.Stats(); stats.Lag < time.Minute || !errors.Is(stats.BackgroundError, fault.ErrInjected) {
			t.Errorf("after a minute's outage, the lag is %v and the error %v", stats.Lag, stats.BackgroundError)
		}
		outage.Release()
		time.Sleep(time.Minute)
		wantRows(t, follower, "t", rows{1: 1, 2: 2, 3: 3})
		if stats := follower.Stats(); stats.Lag > time.Second || stats.BackgroundError != nil {
			t.Errorf("after the outage, the lag is %v and the error %v", stats.Lag, stats.BackgroundError)
		}
	})
}
