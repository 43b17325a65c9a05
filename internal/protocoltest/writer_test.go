package protocoltest

import (
	"errors"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// A life is what became of a writer's writes.
type life struct{ acked, unknown rows }

// live opens a writer and takes it through every kind of commit, up to its first
// error. It writes the ids from first on.
func (l *life) live(t *testing.T, st store.Store, first int64, opts ...freshet.Option) error {
	l.acked, l.unknown = rows{}, rows{}
	db, err := tryOpen(t, st, opts...)
	if err != nil {
		return err
	}
	write := func() error {
		id := first + int64(len(l.acked))
		err := tryPut(db, "t", rows{id: id})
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
func (l *life) want(t *testing.T, from reader, others rows) {
	t.Helper()
	want := maps.Clone(others)
	maps.Copy(want, l.acked)
	got, err := read(from, "t")
	check(t, err)
	for id := range l.unknown {
		if _, ok := got[id]; ok {
			want[id] = id
		}
	}
	wantRows(t, from, "t", want)
}

func TestStalledWriter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := newObjectStore()
		a := open(t, st)
		put(t, a, "t", rows{1: 1})
		_, err := tryOpen(t, st)
		wantError(t, err, freshet.ErrLocked)
		b := open(t, st, takeover)
		put(t, b, "t", rows{2: 2})
		upkeep(t, b)
		wantError(t, tryPut(a, "t", rows{3: 3}), freshet.ErrFenced)
		wantError(t, a.CreateTag(ctx, "stale"), freshet.ErrFenced)
		check(t, a.Close())
		put(t, b, "t", rows{2: 4})
		wantRows(t, open(t, st, readOnly), "t", rows{1: 1, 2: 4})
	})
}

func TestStalledWriterAtEachRequest(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"nobody", "a closed writer", "a live writer"} {
		t.Run("after "+before, func(t *testing.T) {
			atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared, others := store.NewMemory(), rows{}
				if before != "nobody" {
					first := open(t, process(shared))
					others[-1] = 1
					put(t, first, "t", others)
					if before == "a closed writer" {
						check(t, first.Close())
					}
				}
				var a life
				var b *freshet.DB
				st := process(shared)
				struck, err := stall(st, f, func() error { return a.live(t, st, 100, takeover) }, func() {
					b = open(t, process(shared), takeover)
					for id := range int64(3) {
						others[id] = id
						put(t, b, "t", rows{id: id})
						upkeep(t, b)
					}
				})
				// Whichever claimed its epoch last is the writer, and the other is fenced.
				if err != nil {
					wantError(t, err, freshet.ErrFenced)
				}
				if lateErr := tryPut(b, "t", rows{9: 9}); lateErr == nil {
					others[9] = 9
				} else if wantError(t, lateErr, freshet.ErrFenced); err != nil {
					t.Fatalf("both are fenced: %v; %v", err, lateErr)
				}
				a.want(t, open(t, process(shared), readOnly), others)
				last := open(t, process(shared), takeover)
				upkeep(t, last)
				a.want(t, last, others)
				return struck
			})
		})
	}
}

func TestLostReply(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Fail, func(t *testing.T, f fault.Fault) bool {
		st := newObjectStore()
		first := open(t, st)
		put(t, first, "t", rows{-1: 1})
		check(t, first.Close())

		var a life
		lost := st.Inject(f)
		err := a.live(t, st, 100)
		lost.Release()
		if err != nil {
			wantError(t, err, fault.ErrInjected)
		}
		if len(a.unknown) > 0 {
			t.Fatalf("one lost reply left a write in doubt: %v", err)
		}
		var opts []freshet.Option
		if len(a.acked) > 0 { // a failed open needs no takeover
			opts = append(opts, takeover)
		}
		db := open(t, st, opts...)
		upkeep(t, db)
		a.want(t, db, rows{-1: 1})
		if stats := db.Stats().Tables[0]; stats.Rows != int64(len(a.acked)+1) {
			t.Errorf("%d rows are stored", stats.Rows)
		}
		return lost.Fired()
	})
}

// The reply is lost, and so is that to each attempt to read the object back.
func TestLostReplyAndOutage(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		first := open(t, process(shared))
		put(t, first, "t", rows{-1: 1})
		var a life
		st := process(shared)
		f.Effect, f.Times = fault.Fail, -1
		outage := st.Inject(f)
		_ = a.live(t, st, 100, takeover) // what it acknowledged is what counts
		st.Crash()
		db := open(t, process(shared), takeover)
		upkeep(t, db)
		a.want(t, db, rows{-1: 1})
		if n, _ := usage(shared, manifest.ExtGeneration); n != 1 {
			t.Errorf("%d generations are left", n)
		}
		return outage.Fired()
	})
}

func TestStaleHintBeforeHole(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := open(t, st)
		put(t, db, "t", rows{1: 1})
		check(t, db.CreateTag(ctx, "early"))
		tagged := must(db.Tags(ctx))[0].Version
		old := must(st.Get(ctx, manifest.Main.Manifest(tagged)))
		extend(t, st, 100)
		put(t, db, "t", rows{2: 2})
		upkeep(t, db)
		latest := must(mainChain(st).Head(ctx)).Version

		for _, revived := range []bool{false, true} {
			if revived { // as by a request that was long on its way
				check(t, st.Create(ctx, manifest.Main.Manifest(tagged), old))
			}
			setHint(t, st, int(tagged))
			follower := open(t, st, readOnly)
			if got := follower.Stats().Version; got != latest {
				t.Fatalf("opened version %d, want %d", got, latest)
			}
			wantRows(t, follower, "t", rows{1: 1, 2: 2})
			wantRows(t, snapshot(t, follower, freshet.At("early")), "t", rows{1: 1})
		}
	})
}

func TestMissingOrGarbledHint(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		want := rows{}
		for i, hint := range []string{
			"missing", "", "\x00\xff", `{"format":1,"version":`, `{"format":1,"version":-3}`, `{"format":1,"version":1}`,
			`{"format":2,"version":2}`, `{"format":1,"version":999}`, `{"format":1,"version":18446744073709551615}`,
		} {
			db := open(t, st)
			want[int64(i)] = 1
			put(t, db, "t", rows{int64(i): 1})
			check(t, errors.Join(db.Flush(ctx), db.Close()))
			if check(t, st.Delete(ctx, manifest.Main.Hint())); hint != "missing" {
				check(t, st.Put(ctx, manifest.Main.Hint(), []byte(hint)))
			}
			wantRows(t, open(t, st, readOnly), "t", want)
		}
	})
}

// Only not-found ends a probe.
func TestFailedProbeFindsHead(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Fail, func(t *testing.T, f fault.Fault) bool {
		st := newObjectStore()
		check(t, open(t, st).Close())
		extend(t, st, 12)
		setHint(t, st, 4)
		failure := st.Inject(f)
		if head := must(mainChain(st).Head(ctx)); head.Version != 12 {
			t.Errorf("found version %d", head.Version)
		}
		return failure.Fired()
	})
}

func TestHintSwitchedOff(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st, off := newObjectStore(), freshet.WithoutVersionHint()
		touch := st.Inject(fault.Fault{Name: "hint"})
		db := open(t, st, off)
		put(t, db, "t", rows{1: 1})
		follower := open(t, st, readOnly, off)
		check(t, db.CreateBranch(ctx, "b"))
		put(t, open(t, st, off, freshet.WithBranch("b")), "t", rows{2: 2})
		must(db.MergeBranch(ctx, "b"))
		upkeep(t, db)
		check(t, follower.Refresh(ctx))
		wantRows(t, follower, "t", rows{1: 1, 2: 2})

		dst := newObjectStore()
		copied := dst.Inject(fault.Fault{Name: "hint"})
		check(t, db.CopyTo(ctx, dst))
		if touch.Fired() || copied.Fired() {
			t.Error("a hint was read or written")
		}
	})
}

func TestCollectedNumberReused(t *testing.T) {
	t.Parallel()
	for name, mode := range forkers {
		t.Run(name, func(t *testing.T) {
			atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				st := process(shared)
				tagger := open(t, st)
				put(t, tagger, "t", rows{0: 1})
				if mode != nil {
					tagger = open(t, st, mode)
				}
				var db *freshet.DB
				struck, err := stall(st, f, func() error { return tagger.CreateTag(ctx, "x") }, func() {
					db = open(t, process(shared), takeover)
					for id := range int64(4) {
						put(t, db, "t", rows{id + 1: 1})
						upkeep(t, db)
					}
				})
				if err != nil && mode == nil {
					wantError(t, err, freshet.ErrFenced)
					return struck
				}
				check(t, err)
				put(t, db, "t", rows{5: 1})
				upkeep(t, db)
				wantPrefix(t, snapshot(t, open(t, shared, readOnly), freshet.At("x")), 1)
				return struck
			})
		})
	}
}

func TestLongStallCostsNoLongPause(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		db, st := open(t, process(shared)), process(shared)
		tagger := open(t, st, maintenance)
		var resumed time.Time
		_, err := stall(st, fault.Fault{Effect: fault.Hold, Ops: fault.Create}, func() error { return tagger.CreateTag(ctx, "slow") }, func() {
			check(t, db.CreateTag(ctx, "quick"))
			time.Sleep(24 * time.Hour)
			resumed = time.Now()
		})
		if check(t, err); time.Since(resumed) > time.Second {
			t.Errorf("it paused for %v", time.Since(resumed))
		}
	})
}

func TestOffsetsLostInUpkeep(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		want := map[string]int64{}
		for i := range int64(3) {
			db := open(t, st)
			wantOffsets(t, db, want)
			source := fmt.Sprint("orders/", i)
			want[source] = 42 + i
			var b freshet.Batch
			if b.Advance(source, 0, 42+i); i != 1 { // an offset alone is a write too
				b.Upsert(must(db.EnsureTable(ctx, "t", spec)), batch(rows{1: i}))
			}
			must(db.Write(ctx, &b))
			upkeep(t, db)
			check(t, errors.Join(db.DropTable(ctx, must(db.EnsureTable(ctx, "t", spec)).Name()), db.Close()))
			check(t, open(t, st, maintenance).GC(ctx, freshet.Retain(0)))
		}
		wantOffsets(t, open(t, st, readOnly), want)
	})
}
