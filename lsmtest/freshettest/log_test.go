package freshettest_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

var first, second, third, fourth = row{1, "first"}, row{2, "second"}, row{3, "third"}, row{4, "fourth"}

// threeWrites returns the files, of a database that is still open, after each of three writes.
func threeWrites(t *testing.T) (after []files) {
	d := freshettest.NewFaultyDisk(1)
	_, table := open(t, d, manual)
	for _, r := range []row{first, second, third} {
		must(t, put(t.Context(), table, r.ID, r.Body))
		after = append(after, filesOf(t, d.Store()))
	}
	return after
}

func divergence(a, b string) (i int) {
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	return i
}

func TestDamageIsNotTakenForATail(t *testing.T) {
	after := threeWrites(t)
	name := after[2].segment()
	log := after[2][name]
	// A write begins by replacing the mark of the end, whose first eight bytes stay.
	from, to := divergence(after[0][name], log)&^7-8, divergence(after[1][name], log)&^7-8
	if !strings.Contains(log[from:to], second.Body) {
		t.Fatalf("the second write is not at %d to %d", from, to)
	}
	for at := from; at < to; at++ {
		damaged := []byte(log)
		damaged[at] ^= 0x10
		d := after[2].with(t, name, string(damaged))
		before := filesOf(t, d.Store())
		for _, mode := range []freshet.Option{nil, freshet.WithReadOnly()} {
			_, err := freshet.OpenStore(t.Context(), d.Store(), mode)
			if !errors.Is(err, freshet.ErrCorrupt) || !strings.Contains(err.Error(), name) {
				t.Fatalf("byte %d: got %v, want ErrCorrupt that names %s", at, err, name)
			}
		}
		if !maps.Equal(filesOf(t, d.Store()), before) || d.Handles() != 0 {
			t.Fatalf("byte %d: the failed open changed the files, or holds some of them (%d)", at, d.Handles())
		}
	}
}

func TestTornTailAtEveryByte(t *testing.T) {
	after := threeWrites(t)
	name := after[2].segment()
	old, log := after[1][name], after[2][name]
	for at := divergence(old, log); at < strings.LastIndex(log, third.Body)+len(third.Body); at++ {
		// The file ends there, or goes on with what it held before.
		for _, torn := range []string{log[:at], log[:at] + old[min(at, len(old)):]} {
			d := after[2].with(t, name, torn)
			_, table := open(t, d, manual)
			wantRows(t, table, first, second)
			must(t, put(t.Context(), table, fourth.ID, fourth.Body))
			_, table = open(t, crash(d, uint64(at)), manual)
			wantRows(t, table, first, second, fourth)
		}
	}
}

func TestFailedLogRefusesWrites(t *testing.T) {
	for name, fault := range map[string]freshettest.Fault{
		"failed sync":      {Ops: freshettest.OpSync},
		"lost sync reply":  {Ops: freshettest.OpSync, After: true},
		"full at the sync": {Ops: freshettest.OpSync, Err: freshet.ErrNoSpace},
		"short write":      {Ops: freshettest.OpWrite, Effect: freshettest.ShortWrite, Err: freshet.ErrNoSpace},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(10) {
				ctx, d := t.Context(), freshettest.NewFaultyDisk(seed)
				db, table := open(t, d, manual)
				must(t, put(ctx, table, first.ID, first.Body))
				d.Inject(fault)
				failed := put(ctx, table, second.ID, second.Body)
				refused := put(ctx, table, third.ID, third.Body)
				if failed == nil || !errors.Is(refused, freshet.ErrFailed) || errors.Is(refused, freshet.ErrUnknownOutcome) || db.Stats().WriteError == nil {
					t.Fatalf("the second write gave %v, the third %v, and Stats %v", failed, refused, db.Stats().WriteError)
				}
				wantRows(t, table, first)
				must(t, db.Close())

				_, table = open(t, d, manual)
				seen := rowsOf(t, table)
				if whole := slices.Equal(seen, []row{first, second}); !whole || !errors.Is(failed, freshet.ErrUnknownOutcome) {
					wantRows(t, table, first)
				}
				_, table = open(t, crash(d, seed), manual)
				wantRows(t, table, seen...)
			}
		})
	}
}

func TestIdleTableDoesNotHoldTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const memtable, writes = 8 << 10, 400
		ctx, d := t.Context(), freshettest.NewFaultyDisk(1)
		db, idle := open(t, d, freshet.WithMemtableSize(memtable))
		busy := ensure(t, db, "busy")
		must(t, put(ctx, idle, first.ID, first.Body))
		for i := range int64(writes) {
			must(t, put(ctx, busy, i%10, fmt.Sprintf("%1000d", i)))
			synctest.Wait()
			objects, err := d.Store().List(ctx, "main/log")
			must(t, err)
			size := int64(0)
			for _, o := range objects {
				size += o.Size
			}
			if size == 0 || size > 6*memtable {
				t.Fatalf("after %d writes the log has %d bytes", i+1, size)
			}
		}
		_, idle = open(t, crash(d, 1))
		wantRows(t, idle, first)
	})
}
