package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// careless is a store that ignores If-None-Match.
type careless struct{ store.Store }

func (c careless) Create(ctx context.Context, name string, data []byte) error {
	return c.Put(ctx, name, data)
}

func contents(st store.Store) (all []string) {
	for _, o := range Must(st.List(ctx, "")) {
		all = append(all, o.Name+string(Must(st.Get(ctx, o.Name))))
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
		db := Open(t, used)
		Put(t, db, "t", Rows{1: 1})
		Check(t, errors.Join(db.CreateBranch(ctx, "b"), db.CopyTo(ctx, restored), db.Close()))

		for name, st := range map[string]store.Store{"used": used, "restored": restored, "empty": empty} {
			for how, option := range map[string]freshet.Option{"writer": nil, "takeover": Takeover, "maintenance": Maintenance, "fork": freshet.WithBranch("b")} {
				if name == "used" || how == "writer" {
					refused(name+", "+how, st, func() error { _, err := TryOpen(t, careless{st}, option); return err })
				}
			}
		}
		follower := Open(t, careless{used}, ReadOnly)
		refused("copy", empty, func() error { return follower.CopyTo(ctx, careless{empty}) })
		refused("salvage", empty, func() error { _, err := freshet.Salvage(ctx, used, careless{empty}); return err })

		Check(t, follower.CopyTo(ctx, empty)) // the way out
		WantRows(t, Open(t, empty), "t", Rows{1: 1})
	})
}

// A store that takes no writes just now can be opened for maintenance, and is
// probed before the first commit.
func TestProbeWithoutVerdictIsRepeated(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		Check(t, Open(t, shared).Close())
		st := Process(careless{shared})
		refusal := st.Inject(fault.Fault{Ops: fault.Changes, Times: -1})
		db := Open(t, st, Maintenance)
		refusal.Release()
		WantError(t, db.CreateTag(ctx, "x"), freshet.ErrInvalid)
	})
}
