package memtable_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

var columns = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "number", Type: arrow.BinaryTypes.String},
	{Name: "wanted", Type: arrow.FixedWidthTypes.Boolean, Nullable: true}, // true or NULL
}, nil)

// A write is a row or a delete. Its number is its place in the history.
type write struct {
	id              int64
	deletes, wanted bool
}

// history returns writes to some keys, and where each batch of them ends.
func history(seed uint64, keys, batches, largest int) (writes []write, ends []int) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for range batches {
		deletes := rng.IntN(4) == 0
		for range 1 + rng.IntN(largest) {
			writes = append(writes, write{int64(rng.IntN(keys)), deletes, rng.IntN(2) == 0})
		}
		ends = append(ends, len(writes))
	}
	return writes, ends
}

func apply(table *memtable.Table, writes []write, from, to int) error {
	b := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	for i, w := range writes[from:to] {
		b.Field(0).(*array.Int64Builder).Append(w.id)
		b.Field(1).(*array.StringBuilder).Append(strconv.Itoa(from + i))
		b.Field(2).(*array.BooleanBuilder).AppendValues([]bool{true}, []bool{w.wanted})
	}
	rows := b.NewRecordBatch()
	defer clear(rows.Column(0).Data().Buffers()[1].Bytes()) // a caller may reuse its buffers
	if writes[from].deletes {
		return table.Delete(array.NewRecordBatch(arrow.NewSchema(columns.Fields()[:1], nil), rows.Columns()[:1], rows.NumRows()))
	}
	return table.Upsert(rows)
}

func newTable(t *testing.T, hasher pkhash.Hasher) *memtable.Table {
	def, err := schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}})
	if err != nil {
		t.Fatal(err)
	}
	return memtable.Start(definition.New(def, hasher, sizes.Default()), memtable.Options{})
}

// checkView holds a filtered scan of a view to the newest of its writes.
func checkView(t *testing.T, view *memtable.View, writes []write) {
	writes = writes[:view.Writes()]
	newest := map[int64]int{}
	for i, w := range writes {
		newest[w.id] = i
	}
	var got, want []string
	for i, w := range writes {
		if newest[w.id] == i && !w.deletes && w.wanted {
			want = append(want, strconv.Itoa(i))
		}
	}
	filter, err := scan.Compile(columns, "wanted IS NOT NULL")
	r := scan.New(t.Context(), columns, []scan.Source{view}, scan.Options{Filter: filter, Columns: []int{1}})
	defer r.Release()
	for r.Next() {
		for i := range int(r.RecordBatch().NumRows()) {
			got = append(got, r.RecordBatch().Column(0).ValueStr(i))
		}
	}
	if err := errors.Join(err, r.Err()); err != nil || !slices.Equal(got, want) {
		t.Errorf("after %d writes: %v, or other rows (%d) than the newest (%d)", len(writes), err, len(got), len(want))
	}
}

func TestNewestRowWinsBeforeAnyFilter(t *testing.T) {
	for _, drop := range []uint8{0, 32} { // with the second, all keys have one hash
		table, from := newTable(t, pkhash.Hasher{Drop: drop}), 0
		writes, ends := history(1, 12, 60, 6)
		var views []*memtable.View
		for _, to := range ends {
			if err := apply(table, writes, from, to); err != nil {
				t.Fatal(err)
			}
			views, from = append(views, table.View()), to
		}
		for i, view := range views {
			if got := view.Writes(); got != ends[i] {
				t.Fatalf("a view of %d writes has %d", ends[i], got)
			}
			checkView(t, view, writes)
		}
		for n := len(writes); n >= 0; n-- {
			checkView(t, table.ViewAt(n), writes)
		}
	}
}

func TestViewsBesideAWriter(t *testing.T) {
	table := newTable(t, pkhash.Hasher{})
	writes, ends := history(2, 20000, 120, 900) // several blocks
	progress := make(chan struct{}, 2)
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for range progress {
				view := table.View()
				checkView(t, view, writes)
				keys, n := slices.Collect(view.Keys()), view.Writes()
				if last := n - 1; last >= 0 {
					key := keys[len(keys)-1]
					ref, ok, _ := table.Lookup(t.Context(), key.Key, key.Hash, n)
					if !ok || ref.IsDelete() != writes[last].deletes {
						t.Errorf("write %d is found as %v, %v", last, ref, ok)
					} else if !ref.IsDelete() {
						blocks, block, row, _ := table.RowAt(t.Context(), ref.Index())
						if col, _ := blocks.Column(t.Context(), block, 1); col.ValueStr(row) != strconv.Itoa(last) {
							t.Errorf("write %d has the row of %s", last, col.ValueStr(row))
						}
					}
				}
			}
		})
	}
	from := 0
	for i, to := range ends {
		if err := apply(table, writes, from, to); err != nil {
			t.Error(err)
		}
		if from = to; i%4 == 0 {
			progress <- struct{}{}
		}
	}
	close(progress)
	readers.Wait()
	bounds := table.View().Bounds()
	if checkView(t, table.View(), writes); len(bounds) < 4 || len(bounds) > 6 {
		t.Errorf("small writes made the blocks %v", bounds)
	}
}

func TestBadBatchWritesNothing(t *testing.T) {
	table := newTable(t, pkhash.Hasher{})
	b := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	b.Field(0).(*array.Int64Builder).AppendValues([]int64{1, 2}, []bool{true, false})
	b.Field(1).AppendEmptyValues(2)
	b.Field(2).AppendNulls(2)
	if err := table.Upsert(b.NewRecordBatch()); !errors.Is(err, errs.ErrInvalid) || len(table.View().Bounds()) != 1 {
		t.Errorf("a NULL key gives %v, and leaves the blocks %v", err, table.View().Bounds())
	}
}
