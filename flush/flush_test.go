package flush_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// filled returns a memtable with batches of rows and of deletes among some keys.
func filled(t *testing.T, hasher pkhash.Hasher, keys, batches, size int) *memtable.Table {
	columns := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.BinaryTypes.String}}, nil)
	def := must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}}))
	table := memtable.Start(definition.New(def, hasher, sizes.Default()), memtable.Options{FirstRow: 1000, FirstDelete: 50})
	rng, b := rand.New(rand.NewPCG(1, 1)), array.NewRecordBuilder(memory.DefaultAllocator, columns)
	for i := range batches {
		for range size {
			b.Field(0).(*array.StringBuilder).Append(fmt.Sprint(rng.IntN(keys)))
		}
		if err := []func(arrow.RecordBatch) error{table.Delete, table.Upsert, table.Upsert}[i%3](b.NewRecordBatch()); err != nil {
			t.Fatal(err)
		}
	}
	return table
}

// A key must lead to the same write in the generation as in the view, and a
// position to the same row: the engine swaps one for the other.
func TestGenerationAgreesWithItsView(t *testing.T) {
	for name, c := range map[string]struct {
		drop                uint8
		keys, batches, size int
	}{
		"empty":            {0, 1, 0, 0},
		"deletes only":     {0, 10, 1, 20},
		"colliding hashes": {30, 200, 30, 20},
		"many pages":       {0, 100000, 30, 2500},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, st := t.Context(), store.NewMemory()
			table := filled(t, pkhash.Hasher{Seed: 5, Drop: c.drop}, c.keys, c.batches, c.size)
			writes := c.batches * c.size * 9 / 10 // the rest come too late for this flush
			view := table.ViewAt(writes)
			info := must(flush.Memtable(ctx, st, "g", view))
			file := must(generation.Open(ctx, st, "g"))
			defer file.Close()

			want, got := must(view.Live(ctx)), must(file.Live(ctx))
			if !bytes.Equal(arrow.GetBytes(got.Dead()), arrow.GetBytes(want.Dead())) || info.Rows-info.Replaced != want.Count() ||
				info.IDs != (rowid.Range{First: 1000, End: 1000 + uint64(want.Len())}) {
				t.Fatalf("the live masks or the counts differ: %+v", info)
			}
			for key := range table.View().Keys() {
				inView, written, _ := table.Lookup(ctx, key.Key, key.Hash, writes)
				ref, ok, err := file.Lookup(ctx, key.Key, key.Hash, scan.All)
				if err != nil || ok != written || ref.IsDelete() != inView.IsDelete() || !ref.IsDelete() && ref != inView {
					t.Fatalf("key %q is %v, %v, %v; want %v, %v", key.Key, ref, ok, err, inView, written)
				}
				if ref.IsDelete() {
					if d := must(file.DeleteAt(ctx, ref)); d.ID != 50+uint64(inView.Index()) || d.ID >= info.DeleteEnd {
						t.Fatalf("the delete of %q has the id %d", d.Key, d.ID)
					}
				}
			}
		})
	}
}

func TestCancelledFlushStoresNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	st := store.NewMemory()
	err := flush.Write(ctx, st, "g", filled(t, pkhash.Hasher{}, 10, 3, 10).View())
	if objects := must(st.List(t.Context(), "")); !errors.Is(err, context.Canceled) || len(objects) > 0 {
		t.Errorf("got %v, and the objects %v", err, objects)
	}
}
