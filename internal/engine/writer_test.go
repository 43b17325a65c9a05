package engine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var ctx = context.Background()

// A life is what became of a writer's writes.
type life struct{ acked, unknown Rows }

// live opens a writer and takes it through every kind of commit, up to its first
// error. It writes the ids from first on.
func (l *life) live(t *testing.T, st store.Store, first int64, opts ...freshet.Option) error {
	l.acked, l.unknown = Rows{}, Rows{}
	db, err := TryOpen(t, st, opts...)
	if err != nil {
		return err
	}
	write := func() error {
		id := first + int64(len(l.acked))
		err := TryPut(db, "t", Rows{id: id})
		if err == nil {
			l.acked[id] = id
		} else if errors.Is(err, freshet.ErrUnknownOutcome) {
			l.unknown[id] = id
		}
		return err
	}
	for _, step := range []func() error{
		write, write,
		func() error { return db.Flush(ctx) },
		write,
		func() error { return db.Compact(ctx) },
		func() error { return db.GC(ctx, freshet.Retain(0)) },
		write,
		db.Close,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// want checks that a reader has the given rows and the acknowledged ones, and no
// others but those of unknown outcome.
func (l *life) want(t *testing.T, from Reader, others Rows) {
	t.Helper()
	want := maps.Clone(others)
	maps.Copy(want, l.acked)
	got, err := Read(from, "t")
	Check(t, err)
	for id := range l.unknown {
		if _, ok := got[id]; ok {
			want[id] = id
		}
	}
	WantRows(t, from, "t", want)
}

func TestStalledWriter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := NewObjectStore()
		a := Open(t, st)
		Put(t, a, "t", Rows{1: 1})
		_, err := TryOpen(t, st)
		WantError(t, err, freshet.ErrLocked)
		b := Open(t, st, Takeover)
		Put(t, b, "t", Rows{2: 2})
		Upkeep(t, b)
		WantError(t, TryPut(a, "t", Rows{3: 3}), freshet.ErrFenced)
		WantError(t, a.CreateTag(ctx, "stale"), freshet.ErrFenced)
		Check(t, a.Close())
		Put(t, b, "t", Rows{2: 4})
		WantRows(t, Open(t, st, ReadOnly), "t", Rows{1: 1, 2: 4})
	})
}

func TestStalledWriterAtEachRequest(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"nobody", "a closed writer", "a live writer"} {
		t.Run("after "+before, func(t *testing.T) {
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared, others := store.NewMemory(), Rows{}
				if before != "nobody" {
					first := Open(t, Process(shared))
					others[-1] = 1
					Put(t, first, "t", others)
					if before == "a closed writer" {
						Check(t, first.Close())
					}
				}
				var a life
				var b *freshet.DB
				st := Process(shared)
				struck, err := Stall(st, f, func() error { return a.live(t, st, 100, Takeover) }, func() {
					b = Open(t, Process(shared), Takeover)
					for id := range int64(3) {
						others[id] = id
						Put(t, b, "t", Rows{id: id})
						Upkeep(t, b)
					}
				})
				// Whichever claimed its epoch last is the writer, and the other is fenced.
				if err != nil {
					WantError(t, err, freshet.ErrFenced)
				}
				if lateErr := TryPut(b, "t", Rows{9: 9}); lateErr == nil {
					others[9] = 9
				} else if WantError(t, lateErr, freshet.ErrFenced); err != nil {
					t.Fatalf("both are fenced: %v; %v", err, lateErr)
				}
				a.want(t, Open(t, Process(shared), ReadOnly), others)
				last := Open(t, Process(shared), Takeover)
				Upkeep(t, last)
				a.want(t, last, others)
				return struck
			})
		})
	}
}

func TestLostReply(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Fail, func(t *testing.T, f fault.Fault) bool {
		st := NewObjectStore()
		first := Open(t, st)
		Put(t, first, "t", Rows{-1: 1})
		Check(t, first.Close())

		var a life
		lost := st.Inject(f)
		err := a.live(t, st, 100)
		lost.Release()
		if err != nil {
			WantError(t, err, fault.ErrInjected)
		}
		if len(a.unknown) > 0 {
			t.Fatalf("one lost reply left a write in doubt: %v", err)
		}
		var opts []freshet.Option
		if len(a.acked) > 0 { // a failed open needs no takeover
			opts = append(opts, Takeover)
		}
		db := Open(t, st, opts...)
		Upkeep(t, db)
		a.want(t, db, Rows{-1: 1})
		if stats := db.Stats().Tables[0]; stats.Rows != int64(len(a.acked)+1) {
			t.Errorf("%d rows are stored", stats.Rows)
		}
		return lost.Fired()
	})
}

// The reply is lost, and so is that to each attempt to read the object back.
func TestLostReplyAndOutage(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		first := Open(t, Process(shared))
		Put(t, first, "t", Rows{-1: 1})
		var a life
		st := Process(shared)
		f.Effect, f.Times = fault.Fail, -1
		outage := st.Inject(f)
		_ = a.live(t, st, 100, Takeover) // what it acknowledged is what counts
		st.Crash()
		db := Open(t, Process(shared), Takeover)
		Upkeep(t, db)
		a.want(t, db, Rows{-1: 1})
		if n, _ := Usage(shared, manifest.ExtGeneration); n != 1 {
			t.Errorf("%d generations are left", n)
		}
		return outage.Fired()
	})
}

func TestOffsetsLostInUpkeep(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		want := map[string]int64{}
		for i := range int64(3) {
			db := Open(t, st)
			WantOffsets(t, db, want)
			source := fmt.Sprint("orders/", i)
			want[source] = 42 + i
			var b freshet.Batch
			if b.Advance(source, 0, 42+i); i != 1 { // an offset alone is a write too
				b.Upsert(Must(db.EnsureTable(ctx, "t", Spec)), Batch(Rows{1: i}))
			}
			Must(db.Write(ctx, &b))
			Upkeep(t, db)
			Check(t, errors.Join(db.DropTable(ctx, Must(db.EnsureTable(ctx, "t", Spec)).Name()), db.Close()))
			Check(t, Open(t, st, Maintenance).GC(ctx, freshet.Retain(0)))
		}
		WantOffsets(t, Open(t, st, ReadOnly), want)
	})
}
