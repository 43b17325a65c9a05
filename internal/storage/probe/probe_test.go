package probe_test

import (
	"context"
	"errors"
	"testing"

	"github.com/freshet-db/freshet/internal/storage/probe"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

type careless struct{ store.Store }

func (c careless) Create(ctx context.Context, name string, data []byte) error {
	return c.Put(ctx, name, data)
}

func TestVerdictSurvivesAFault(t *testing.T) {
	ctx := t.Context()
	for _, lasting := range []string{"dir/lasting", "dir/absent"} {
		for _, want := range []error{nil, probe.ErrIgnored} {
			for _, f := range []fault.Fault{{Nth: 9}, {Ops: fault.Get}, {Ops: fault.Create}, {Ops: fault.Create, After: true}, {Ops: fault.Create, Nth: 2, After: true}} {
				inner := store.NewMemory()
				if want != nil {
					inner = careless{inner}
				}
				if err := inner.Put(ctx, "dir/lasting", []byte("kept")); err != nil {
					t.Fatal(err)
				}
				st := fault.NewStore(inner, 1)
				st.Inject(f)
				if err := probe.CheckOn(ctx, st, "dir", lasting); !errors.Is(err, want) {
					t.Errorf("%s, %+v: got %v, want %v", lasting, f, err, want)
				}
				objects, _ := inner.List(ctx, "")
				if data, _ := inner.Get(ctx, "dir/lasting"); len(objects) != 1 || string(data) != "kept" {
					t.Errorf("%s, %+v: the probe left %v, and %q", lasting, f, objects, data)
				}
			}
		}
	}
}

func TestOutageIsNoVerdict(t *testing.T) {
	st := fault.NewStore(store.NewMemory(), 1)
	st.Inject(fault.Fault{Times: -1})
	if err := probe.Check(t.Context(), st, ""); !errors.Is(err, fault.ErrInjected) {
		t.Errorf("got %v", err)
	}
}
