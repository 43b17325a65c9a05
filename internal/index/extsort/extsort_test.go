package extsort

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/store"
)

type record struct{ key, value string }

func byKey(a, b record) int { return strings.Compare(a.key, b.key) }

// someRuns returns n runs. Some are empty, and their keys repeat, or differ only past the head.
func someRuns(n int) (runs [][]record) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		run := make([]record, random.IntN(20))
		for j := range run {
			run[j] = record{strings.Repeat("\x00", random.IntN(10)) + "ab"[:random.IntN(3)], fmt.Sprint(i, ".", j)}
		}
		slices.SortStableFunc(run, byKey)
		runs = append(runs, run)
	}
	return runs
}

func sortRuns(t *testing.T, st store.Store, runs [][]record) (got []record, _ error) {
	serial, pool := 0, &blob.Pool{Carrier: sizes.Carry(sizes.Tiny()), Store: st, Budget: budget.New(1 << 20)}
	space := Space{Pool: pool, Memory: 200, Name: func() string { serial++; return fmt.Sprint(serial) }}
	f, err := space.Sort(t.Context(), func(add func(Run) error) (err error) {
		for _, run := range runs {
			err = errors.Join(err, add(func(yield func(key, value []byte) bool) {
				for i := 0; i < len(run) && yield([]byte(run[i].key), []byte(run[i].value)); {
					i++
				}
			}))
		}
		return err
	})
	if err == nil {
		for key, value := range f.Records(t.Context()) {
			got = append(got, record{string(key), string(value)})
		}
		err = f.Err()
		f.Remove(t.Context())
	}
	if open := pool.Unlisted(); len(open) > 0 {
		t.Errorf("%v are still open", open)
	}
	return got, err
}

func TestSortIsStableAndLeavesNoFile(t *testing.T) {
	for _, n := range []int{0, 1, 2, 3, 4, 28} {
		for _, st := range []store.Store{store.NewMemory(), struct{ store.Store }{store.NewMemory()}} {
			runs := someRuns(n)
			want := slices.SortedStableFunc(slices.Values(slices.Concat(runs...)), byKey)
			if got, err := sortRuns(t, st, runs); err != nil || !slices.Equal(got, want) {
				t.Errorf("%d runs: got %q, %v; want %q", n, got, err, want)
			}
			if left, err := st.List(t.Context(), ""); err != nil || len(left) > 0 {
				t.Errorf("%d runs leave %v, %v", n, left, err)
			}
		}
	}
}

// A garbling store changes a byte in one of its reads.
type garbling struct {
	store.Store
	left int // reads before that one
}

func (g *garbling) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	err := g.Store.ReadAt(ctx, name, p, offset)
	if g.left--; g.left == -1 {
		p[0]++
	}
	return err
}

func TestNoBadReadLosesRecordsUnnoticed(t *testing.T) {
	for n := 0; ; n++ {
		st := &garbling{store.NewMemory(), n}
		_, err := sortRuns(t, st, someRuns(10))
		if st.left >= 0 && err == nil {
			return
		}
		if !errors.Is(err, errs.ErrCorrupt) {
			t.Fatalf("with read %d garbled: %v", n, err)
		}
	}
}
