package backup_test

import (
	"bytes"
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// tiny makes even two tables need annexes.
var tiny = freshet.Option(func(c *engine.Config) { c.Sizes = sizes.Tiny() })

func TestUpdateSendsWhatIsNew(t *testing.T) {
	t.Parallel()
	for name, flush := range map[string]bool{"flushed": true, "in the log": false} {
		Bubble(t, name, func(t *testing.T) {
			st, dst, want := NewObjectStore(), NewObjectStore(), Span(0, 20_000, 1, 1)
			db := Open(t, st)
			Put(t, db, "t", want)
			copier := Open(t, st, Maintenance)
			Check(t, copier.CreateTag(ctx, "x"))
			var first int64
			for round := range int64(4) {
				want[round] = 2
				if Put(t, db, "t", Rows{round: 2}); flush {
					Check(t, db.Flush(ctx))
				}
				sent := Measure(t, dst, "a copy", 0, 0, func() error { return copier.UpdateCopy(ctx, dst) }).BytesWritten
				if round == 0 {
					first = sent
				} else if sent > first/50 {
					t.Errorf("round %d sent %d bytes, and the first %d", round, sent, first)
				}
				WantRows(t, Open(t, dst, ReadOnly), "t", want)
			}
			Must(freshet.Verify(ctx, dst))
			restored := Open(t, dst)
			Upkeep(t, restored)
			WantRows(t, restored, "t", want)
			WantRows(t, Snapshot(t, restored, freshet.At("x")), "t", Span(0, 20_000, 1, 1))
		})
	}
}

func TestUpdatesAreFollowedAndCollected(t *testing.T) {
	t.Parallel()
	for name, format := range map[string]freshet.Option{"format 1": InFormat1, "format 2": tiny} {
		t.Run(name, func(t *testing.T) {
			OnEachStore(t, func(t *testing.T, dst store.Store) {
				db := Open(t, NewObjectStore(), format)
				Check(t, errors.Join(WritePair(db, 1), db.CreateTag(ctx, "x"), db.CopyTo(ctx, dst)))
				follower := Open(t, dst, ReadOnly)
				for n := int64(2); n < 8; n++ {
					time.Sleep(24 * time.Hour)
					Check(t, errors.Join(WritePair(db, n), db.Compact(ctx), db.DeleteTag(ctx, "x"), db.CreateTag(ctx, "x"), db.UpdateCopy(ctx, dst)))
					WantPair(t, follower, n-1)
					Check(t, follower.Refresh(ctx))
					WantPair(t, follower, n)
					WantRows(t, Snapshot(t, follower, freshet.At("x")), "a", Span(0, n, 1, n))
					WantGenerations(t, dst, 4) // of this state and the last
					Must(freshet.Verify(ctx, dst))
					Check(t, Open(t, dst, Maintenance).CopyTo(ctx, store.NewMemory()))
				}
				if got, want := follower.Stats().Format, db.Stats().Format; got != want {
					t.Errorf("the copy has format %d, and its source %d", got, want)
				}
				Check(t, Open(t, dst, Maintenance).GC(ctx, freshet.Retain(0)))
				WantGenerations(t, dst, 2)
				Check(t, db.UpdateCopy(ctx, dst))
			})
		})
	}
}

func TestUpdateRefusesAllButAnUntouchedCopy(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(t *testing.T, db *freshet.DB, st, dst store.Store) (from *freshet.DB){
		"written": func(t *testing.T, db *freshet.DB, _, dst store.Store) *freshet.DB {
			writer := Open(t, dst)
			Check(t, errors.Join(WritePair(writer, 5), writer.Close()))
			return db
		},
		"tagged": func(t *testing.T, db *freshet.DB, _, dst store.Store) *freshet.DB {
			Check(t, Open(t, dst, Maintenance).CreateTag(ctx, "mine"))
			return db
		},
		"forked": func(t *testing.T, db *freshet.DB, _, dst store.Store) *freshet.DB {
			Check(t, Open(t, dst, Maintenance).CreateBranch(ctx, "mine"))
			return db
		},
		"from a fork":    func(t *testing.T, db *freshet.DB, st, _ store.Store) *freshet.DB { return Fork(t, st, db, "b") },
		"from elsewhere": func(t *testing.T, _ *freshet.DB, _, _ store.Store) *freshet.DB { return Original(t, NewObjectStore()) },
		"from itself":    func(t *testing.T, _ *freshet.DB, _, dst store.Store) *freshet.DB { return Open(t, dst, ReadOnly) },
	} {
		t.Run(name, func(t *testing.T) {
			OnEachStore(t, func(t *testing.T, dst store.Store) {
				st := NewObjectStore()
				db := Original(t, st)
				Check(t, errors.Join(db.CopyTo(ctx, dst), db.UpdateCopy(ctx, dst)))
				from := spoil(t, db, st, dst)
				synctest.Wait() // for hints
				before := imageOf(dst)
				WantError(t, from.UpdateCopy(ctx, dst), freshet.ErrConflict)
				if !maps.EqualFunc(before, imageOf(dst), bytes.Equal) {
					t.Error("the destination was changed")
				}
			})
		})
	}
}

// outdatedCopy copies round 2 to dst, and returns the source at round 3, which has another tag.
func outdatedCopy(t *testing.T, dst store.Store) *freshet.DB {
	db := Open(t, NewObjectStore(), NoRetention, tiny)
	Check(t, errors.Join(WritePair(db, 2), db.CopyTo(ctx, dst), WritePair(db, 3), db.Compact(ctx), db.CreateTag(ctx, "x")))
	return db
}

func TestUpdateCutShort(t *testing.T) {
	t.Parallel()
	// Each returns a store, its faults, and what is left of it after a crash.
	for name, newStore := range map[string]func() (store.Store, *fault.Injector, func(seed uint64) store.Store){
		"disk": func() (store.Store, *fault.Injector, func(uint64) store.Store) {
			d := fault.NewDisk(1)
			return d.Store(), d.Injector, func(seed uint64) store.Store { return d.CrashCopy(seed).Store() }
		},
		"objects": func() (store.Store, *fault.Injector, func(uint64) store.Store) {
			s := NewObjectStore()
			return s, s.Injector, func(seed uint64) store.Store { return Must(s.CrashCopy(ctx, seed)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			AtEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
				dst, faults, left := newStore()
				db := outdatedCopy(t, dst)
				crash, least := faults.Inject(f), int64(2)
				if db.UpdateCopy(ctx, dst) == nil {
					least = 3
				}
				faults.Crash()
				dst = left(uint64(f.Nth))
				WantPair(t, Open(t, dst, ReadOnly), least)
				Must(freshet.Verify(ctx, dst))

				Check(t, errors.Join(WritePair(db, 4), db.Compact(ctx), db.UpdateCopy(ctx, dst)))
				WantGenerations(t, dst, 4) // of the state and the tag
				restored := Open(t, dst)
				WantPair(t, restored, 4)
				WantRows(t, Snapshot(t, restored, freshet.At("x")), "a", Span(0, 3, 1, 3))
				return crash.Fired()
			})
		})
	}
}

func TestUpdateBesideOthers(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(t *testing.T, db *freshet.DB, dst store.Store) (least int64){
		"collector": func(t *testing.T, _ *freshet.DB, dst store.Store) int64 {
			other := Open(t, dst, Maintenance)
			Check(t, other.GC(ctx, freshet.Retain(0)))
			return WantPair(t, other, 2)
		},
		"writer": func(t *testing.T, _ *freshet.DB, dst store.Store) int64 {
			writer := Open(t, dst)
			n := WantPair(t, writer, 2)
			Check(t, errors.Join(WritePair(writer, n+1), WritePair(writer, n+2)))
			Upkeep(t, writer)
			return n + 2
		},
		"update": func(t *testing.T, db *freshet.DB, dst store.Store) int64 {
			Check(t, errors.Join(WritePair(db, 4), db.Compact(ctx), db.UpdateCopy(ctx, dst)))
			return 4
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				db, dst, least := outdatedCopy(t, shared), Process(shared), int64(0)
				struck, err := Stall(dst, f, func() error { return db.UpdateCopy(ctx, dst) }, func() { least = meanwhile(t, db, Process(shared)) })
				if err == nil {
					least = max(least, 3)
				} else if name == "collector" || !errors.Is(err, freshet.ErrConflict) {
					t.Fatal(err)
				}
				WantPair(t, Open(t, Process(shared), ReadOnly), least)
				Must(freshet.Verify(ctx, Process(shared)))
				return struck
			})
		})
	}
}

func TestDamageToAnEarlierPartOfATail(t *testing.T) {
	t.Parallel()
	st, dst := store.NewMemory(), store.NewMemory()
	db := Open(t, st)
	for n := range int64(3) {
		Check(t, errors.Join(WritePair(db, n+1), Open(t, st, ReadOnly).UpdateCopy(ctx, dst)))
	}
	part := headOf(dst).Tail.Before[1]
	flip(dst, part.Name, 3)
	if report, _ := freshet.Verify(ctx, dst); names(report.Damage) != part.Name {
		t.Errorf("the damage is %v, want %s", report.Damage, part.Name)
	}
	Check(t, errors.Join(dst.Delete(ctx, part.Name), Open(t, st, ReadOnly).UpdateCopy(ctx, dst)))
	WantPair(t, Open(t, dst, ReadOnly), 3)
	if tail := headOf(dst).Tail; len(tail.Before) > 0 {
		t.Errorf("the tail is %+v", tail)
	}
}

func TestUpdateSendsALostTagAgain(t *testing.T) {
	t.Parallel()
	db, dst := Original(t, store.NewMemory()), store.NewMemory()
	Check(t, db.CopyTo(ctx, dst))
	Check(t, errors.Join(dst.Delete(ctx, headOf(dst).Pins[0].Object), db.UpdateCopy(ctx, dst)))
	Must(freshet.Verify(ctx, dst))
	WantCopy(t, dst)
}
