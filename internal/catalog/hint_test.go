package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// extend adds versions that change nothing, up to the given one.
func extend(t *testing.T, st store.Store, version uint64) {
	chain := MainChain(st)
	for head := Must(chain.Head(ctx)); head.Version < version; {
		var err error
		head, err = chain.Commit(ctx, func(next *manifest.Manifest) error {
			next.Base = next.Version
			return nil
		})
		Check(t, err)
	}
}

func setHint(t *testing.T, st store.Store, version int) {
	Check(t, st.Put(ctx, manifest.Main.Hint(), fmt.Appendf(nil, `{"format":1,"version":%d}`, version)))
}

func TestLatestAmongTenThousand(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const latest = 10_000
		shared := store.NewMemory()
		st := Process(shared)
		Check(t, Open(t, st).Close())
		extend(t, shared, latest)
		find := func() error {
			head, err := MainChain(st).Head(ctx)
			if err == nil && head.Version != latest {
				t.Errorf("found version %d", head.Version)
			}
			return err
		}
		if stats := Measure(t, st, "the latest version", 5, 0, find); stats.Count(fault.List) > 0 {
			t.Error("it took a listing")
		}
		setHint(t, st, latest-300)
		if stats := Measure(t, st, "with a stale hint", 0, 15, find); stats.Count(fault.List) > 0 {
			t.Error("it took a listing")
		}
		for _, version := range []int{1, latest - 1, latest + 1} {
			setHint(t, st, version)
			Check(t, find())
		}
		Check(t, st.Put(ctx, manifest.Main.Hint(), []byte("\x00{")))
		Check(t, find())
		Check(t, st.Delete(ctx, manifest.Main.Hint()))
		Check(t, find())
	})
}

// throttled is a store that allows a name one write a second, behind a client that
// waits for its turn.
type throttled struct {
	store.Store
	mu   sync.Mutex
	free map[string]time.Time
}

func (s *throttled) turn(ctx context.Context, name string) error {
	for {
		s.mu.Lock()
		wait := time.Until(s.free[name])
		if wait <= 0 {
			s.free[name] = time.Now().Add(time.Second)
		}
		s.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *throttled) Put(ctx context.Context, name string, data []byte) error {
	if err := s.turn(ctx, name); err != nil {
		return err
	}
	return s.Store.Put(ctx, name, data)
}

func (s *throttled) Create(ctx context.Context, name string, data []byte) error {
	if err := s.turn(ctx, name); err != nil {
		return err
	}
	return s.Store.Create(ctx, name, data)
}

func TestNoCommitWaitsForAHint(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := &throttled{Store: store.NewMemory(), free: map[string]time.Time{}}
		Check(t, Open(t, st).Close())
		time.Sleep(time.Second)

		start := time.Now()
		db, beside := Open(t, st), Open(t, st.Store, ReadOnly)
		Check(t, db.CreateBranch(ctx, "b"))
		for i := range int64(8) {
			Put(t, db, "t", Rows{i: 1})
			Check(t, errors.Join(db.Flush(ctx), db.CreateTag(ctx, fmt.Sprint("tag", i))))
			Must(db.MergeBranch(ctx, "b")) // it commits to the fork's chain
		}
		if waited := time.Since(start); waited > 0 {
			t.Errorf("the open and the commits waited for %v", waited)
		}
		Check(t, beside.Refresh(ctx))
		WantRows(t, beside, "t", Span(0, 8, 1, 1))
		time.Sleep(2500 * time.Millisecond) // for the hint under way, and the last
		WantHintAtHead(t, st)
	})
}

func TestStaleHintBeforeHole(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		Put(t, db, "t", Rows{1: 1})
		Check(t, db.CreateTag(ctx, "early"))
		tagged := Must(db.Tags(ctx))[0].Version
		old := Must(st.Get(ctx, manifest.Main.Manifest(tagged)))
		extend(t, st, 100)
		Put(t, db, "t", Rows{2: 2})
		Upkeep(t, db)
		latest := Must(MainChain(st).Head(ctx)).Version

		for _, revived := range []bool{false, true} {
			if revived { // as by a request that was long on its way
				Check(t, st.Create(ctx, manifest.Main.Manifest(tagged), old))
			}
			setHint(t, st, int(tagged))
			follower := Open(t, st, ReadOnly)
			if got := follower.Stats().Version; got != latest {
				t.Fatalf("opened version %d, want %d", got, latest)
			}
			WantRows(t, follower, "t", Rows{1: 1, 2: 2})
			WantRows(t, Snapshot(t, follower, freshet.At("early")), "t", Rows{1: 1})
		}
	})
}

func TestMissingOrGarbledHint(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		want := Rows{}
		for i, hint := range []string{
			"missing", "", "\x00\xff", `{"format":1,"version":`, `{"format":1,"version":-3}`, `{"format":1,"version":1}`,
			`{"format":2,"version":2}`, `{"format":1,"version":999}`, `{"format":1,"version":18446744073709551615}`,
		} {
			db := Open(t, st)
			want[int64(i)] = 1
			Put(t, db, "t", Rows{int64(i): 1})
			Check(t, errors.Join(db.Flush(ctx), db.Close()))
			if Check(t, st.Delete(ctx, manifest.Main.Hint())); hint != "missing" {
				Check(t, st.Put(ctx, manifest.Main.Hint(), []byte(hint)))
			}
			WantRows(t, Open(t, st, ReadOnly), "t", want)
		}
	})
}

// Only not-found ends a probe.
func TestFailedProbeFindsHead(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Fail, func(t *testing.T, f fault.Fault) bool {
		st := NewObjectStore()
		Check(t, Open(t, st).Close())
		extend(t, st, 12)
		setHint(t, st, 4)
		failure := st.Inject(f)
		if head := Must(MainChain(st).Head(ctx)); head.Version != 12 {
			t.Errorf("found version %d", head.Version)
		}
		return failure.Fired()
	})
}

func TestHintSwitchedOff(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st, off := NewObjectStore(), freshet.WithoutVersionHint()
		touch := st.Inject(fault.Fault{Name: "hint"})
		db := Open(t, st, off)
		Put(t, db, "t", Rows{1: 1})
		follower := Open(t, st, ReadOnly, off)
		Check(t, db.CreateBranch(ctx, "b"))
		Put(t, Open(t, st, off, freshet.WithBranch("b")), "t", Rows{2: 2})
		Must(db.MergeBranch(ctx, "b"))
		Upkeep(t, db)
		Check(t, follower.Refresh(ctx))
		WantRows(t, follower, "t", Rows{1: 1, 2: 2})

		dst := NewObjectStore()
		copied := dst.Inject(fault.Fault{Name: "hint"})
		Check(t, db.CopyTo(ctx, dst))
		if touch.Fired() || copied.Fired() {
			t.Error("a hint was read or written")
		}
	})
}

// An outrunning store lets a writer commit, and a collector follow, after each of some listings.
type outrunning struct {
	store.Store
	listings int
	overtake func()
}

func (o *outrunning) List(ctx context.Context, dir string) ([]store.Object, error) {
	objects, err := o.Store.List(ctx, dir)
	if o.listings--; o.listings >= 0 {
		o.overtake()
	}
	return objects, err
}

func TestHeadIsFoundAfterALongBurst(t *testing.T) {
	t.Parallel()
	shared := store.NewMemory()
	Check(t, Open(t, shared).Close())
	latest := Must(MainChain(shared).Head(ctx)).Version
	st := &outrunning{Store: shared, listings: 100, overtake: func() {
		extend(t, shared, latest+2)
		Check(t, errors.Join(shared.Delete(ctx, manifest.Main.Manifest(latest-1)), shared.Delete(ctx, manifest.Main.Manifest(latest))))
		latest += 2
	}}
	Check(t, shared.Delete(ctx, manifest.Main.Hint()))
	head, err := MainChain(st).Head(ctx)
	if Check(t, err); head.Version != latest || st.listings >= 0 {
		t.Errorf("found version %d of %d, with %d listings of the burst to come", head.Version, latest, st.listings)
	}
}
