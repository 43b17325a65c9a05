package protocoltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// careless is a store that ignores If-None-Match.
type careless struct{ store.Store }

func (c careless) Create(ctx context.Context, name string, data []byte) error {
	return c.Put(ctx, name, data)
}

func contents(st store.Store) (all []string) {
	for _, o := range must(st.List(ctx, "")) {
		all = append(all, o.Name+string(must(st.Get(ctx, o.Name))))
	}
	slices.Sort(all)
	return all
}

func TestStoreThatIgnoresCreateIfAbsent(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		refused := func(what string, st store.Store, try func() error) {
			t.Helper()
			before := contents(st)
			if err := try(); !errors.Is(err, freshet.ErrInvalid) || !strings.Contains(err.Error(), "If-None-Match") {
				t.Errorf("%s: got the error %v", what, err)
			}
			if !slices.Equal(contents(st), before) {
				t.Errorf("%s changed the store", what)
			}
		}
		used, restored, empty := store.NewMemory(), store.NewMemory(), store.NewMemory()
		db := open(t, used)
		put(t, db, "t", rows{1: 1})
		check(t, errors.Join(db.CreateBranch(ctx, "b"), db.CopyTo(ctx, restored), db.Close()))

		for name, st := range map[string]store.Store{"used": used, "restored": restored, "empty": empty} {
			for how, option := range map[string]freshet.Option{"writer": nil, "takeover": takeover, "maintenance": maintenance, "fork": freshet.WithBranch("b")} {
				if name == "used" || how == "writer" {
					refused(name+", "+how, st, func() error { _, err := tryOpen(t, careless{st}, option); return err })
				}
			}
		}
		follower := open(t, careless{used}, readOnly)
		refused("copy", empty, func() error { return follower.CopyTo(ctx, careless{empty}) })
		refused("salvage", empty, func() error { _, err := freshet.Salvage(ctx, used, careless{empty}); return err })

		check(t, follower.CopyTo(ctx, empty)) // the way out
		wantRows(t, open(t, empty), "t", rows{1: 1})
	})
}

// A store that takes no writes just now can be opened for maintenance, and is
// probed before the first commit.
func TestProbeWithoutVerdictIsRepeated(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		check(t, open(t, shared).Close())
		st := process(careless{shared})
		refusal := st.Inject(fault.Fault{Ops: fault.Changes, Times: -1})
		db := open(t, st, maintenance)
		refusal.Release()
		wantError(t, db.CreateTag(ctx, "x"), freshet.ErrInvalid)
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

func wantHintAtHead(t *testing.T, st store.Store) {
	t.Helper()
	want := fmt.Sprintf(`{"format":1,"version":%d}`, must(mainChain(st).Head(ctx)).Version)
	if got := string(must(st.Get(ctx, manifest.Main.Hint()))); got != want {
		t.Errorf("the hint is %s, want %s", got, want)
	}
}

func TestNoCommitWaitsForAHint(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := &throttled{Store: store.NewMemory(), free: map[string]time.Time{}}
		check(t, open(t, st).Close())
		time.Sleep(time.Second)

		start := time.Now()
		db, beside := open(t, st), open(t, st.Store, readOnly)
		check(t, db.CreateBranch(ctx, "b"))
		for i := range int64(8) {
			put(t, db, "t", rows{i: 1})
			check(t, errors.Join(db.Flush(ctx), db.CreateTag(ctx, fmt.Sprint("tag", i))))
			must(db.MergeBranch(ctx, "b")) // it commits to the fork's chain
		}
		if waited := time.Since(start); waited > 0 {
			t.Errorf("the open and the commits waited for %v", waited)
		}
		check(t, beside.Refresh(ctx))
		wantRows(t, beside, "t", span(0, 8, 1, 1))
		time.Sleep(2500 * time.Millisecond) // for the hint under way, and the last
		wantHintAtHead(t, st)
	})
}

func TestCloseLeavesAHintIfThatIsQuick(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := newObjectStore()
		st.SetLatency(latency)
		check(t, open(t, st).Close())
		wantHintAtHead(t, st)

		st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Put, Times: -1})
		start := time.Now()
		wantAllEnded(t, func() *freshet.DB { return open(t, st) })
		if waited := time.Since(start); waited > time.Second {
			t.Errorf("a hint that hangs held things up for %v", waited)
		}
	})
}
