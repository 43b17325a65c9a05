package freshet_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/column"
)

func TestBadInputWritesNothing(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "vec", vec2), Indexes: []freshet.Index{freshet.VectorIndex("vec", freshet.L2)}})
	upsert := func(rows arrow.RecordBatch) func(*freshet.Batch) {
		return func(b *freshet.Batch) { b.Upsert(r.Table, rows) }
	}
	// Sixteen bytes a row, twice over, is more than a batch may hold.
	half := array.NewRecordBatch(columns("id", i64), []arrow.Array{numbers(9 << 20)}, 9<<20)
	for phrase, add := range map[string]func(*freshet.Batch){
		`"other"`:      upsert(fromJSON(t, columns("id", i64, "other", i64), `[{"id":2}]`)),
		"utf8":         upsert(fromJSON(t, columns("id", text), `[{"id":"2"}]`)),
		"NULL":         upsert(r.rows("id", 2, nil)),
		"3":            upsert(fromJSON(t, columns("id", i64, "vec", arrow.ListOf(arrow.PrimitiveTypes.Float32)), `[{"id":2,"vec":[1,2,3]}]`)),
		"NaN":          upsert(r.rows("id vec", 2, []float32{0, float32(math.NaN())})),
		"nil batch":    upsert(nil),
		"nil table":    func(b *freshet.Batch) { b.Truncate(nil) },
		"nope":         func(b *freshet.Batch) { b.DeleteWhere(r.Table, "nope = 1") },
		"empty filter": func(b *freshet.Batch) { b.DeleteWhere(r.Table, " ") },
		"backwards":    func(b *freshet.Batch) { b.Advance("s", 2, 1) },
		"limit":        func(b *freshet.Batch) { b.Upsert(r.Table, half); b.Upsert(r.Table, half) },
	} {
		var b freshet.Batch
		b.Upsert(r.Table, r.rows("id", 1))
		add(&b)
		_, err := r.db.Write(t.Context(), &b)
		refused(t, err, freshet.ErrInvalid, phrase)
		if rowErr, ok := errors.AsType[*freshet.RowError](err); phrase == "NULL" {
			same(t, ok, true)
			same(t, fmt.Sprint(rowErr.Table, rowErr.Op, rowErr.Row, rowErr.Column), "t1 1id")
		}
	}
	r.holds("")
}

// numbers returns 0 to n-1.
func numbers(n int) arrow.Array {
	b := column.NewBuilder(i64)
	b.Reserve(n)
	for i := range n {
		b.AppendRank(int64(i))
	}
	return b.Finish()
}

func TestBatchOwesTheCallerNothing(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	builder := array.NewRecordBuilder(mem, columns("id", i64))
	builder.Field(0).(*array.Int64Builder).Append(7)
	rows := builder.NewRecordBatch()
	r.write(func(b *freshet.Batch) {
		b.Upsert(r.Table, rows)
		rows.Column(0).(*array.Int64).Int64Values()[0] = 8
		rows.Release()
		builder.Release()
		mem.AssertSize(t, 0)
	})
	r.holds("7")
}

func TestOperationsSeeEarlierOnes(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "a", i64, "b", text)})
	r.put("id a b", 1, 1, "old", 2, 2, "old")
	check(t, r.db.Flush(t.Context()))
	result := r.write(func(b *freshet.Batch) {
		b.Upsert(r.Table, r.rows("id a b", 3, 3, "new"))
		b.Patch(r.Table, r.rows("id a", 3, 5, 1, 5, 9, 5))
		b.DeleteWhere(r.Table, "a = ? AND b = 'old'", 5)
		b.Patch(r.Table, r.rows("id b", 1, "gone", 2, nil))
	})
	same(t, result, freshet.Result{Missing: 2, Deleted: 1})
	r.holds("3 5 new; 2 2 <nil>")
}

func TestConcurrentPatchesKeepEachOther(t *testing.T) {
	names := []string{"a", "b", "c", "d"}
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "a", i64, "b", i64, "c", i64, "d", i64)}, freshet.WithMemtableSize(2<<10))
	r.put("id", 1)
	var writers sync.WaitGroup
	for _, name := range names {
		writers.Go(func() {
			for i := range 100 {
				if err := r.Patch(t.Context(), r.rows("id "+name, 1, i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	r.holds("1 99 99 99 99")
}

func TestOffsets(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
	id := 0
	try := func(advances ...any) (freshet.Result, error) {
		var b freshet.Batch
		id++
		b.Upsert(r.Table, r.rows("id", id))
		for i := 0; i < len(advances); i += 3 {
			b.Advance(advances[i].(string), int64(advances[i+1].(int)), int64(advances[i+2].(int)))
		}
		return r.db.Write(t.Context(), &b)
	}
	for _, step := range []struct {
		advances []any
		want     string
	}{
		{[]any{"a", 90, 100}, "applied"},
		{[]any{"a", 90, 100}, "duplicate"},
		{[]any{"a", 110, 120}, "gap"},
		{[]any{"a", 95, 105}, "overlaps"},
		{[]any{"a", 0, 5, "b", 0, 5}, `duplicate for source "a"`},
		{[]any{"a", 100, 100}, "duplicate"},
		{[]any{"a", 100, 110, "a", 110, 120, "b", 0, 5}, "applied"},
		{[]any{"a", 120, 120, "b", 5, 6}, "applied"},
	} {
		result, err := try(step.advances...)
		if step.want == "applied" || step.want == "duplicate" {
			check(t, err)
			same(t, result.Duplicate, step.want == "duplicate")
			continue
		}
		refused(t, err, freshet.ErrConflict, step.want)
		offsetErr, _ := errors.AsType[*freshet.OffsetError](err)
		same(t, fmt.Sprint(offsetErr.Stored), "map[a:100]")
	}
	r.write(func(b *freshet.Batch) { b.ResetOffset("b"); b.Advance("c", 1, 2) })
	r.inEveryLayout(func() {
		offsets, err := r.db.Offsets(t.Context())
		check(t, err)
		same(t, fmt.Sprint(offsets), "map[a:120 c:2]")
		same(t, r.scan(freshet.Query{}), "1; 7; 8")
	})
}

func TestDeleteHoldsOffLateEventsForItsPeriod(t *testing.T) {
	for _, compact := range []bool{false, true} {
		r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "ts", i32), OrderBy: "ts"}, freshet.WithRetention(0))
		put := func(ts int) int {
			if compact {
				check(t, r.db.Compact(t.Context()))
			}
			return r.write(func(b *freshet.Batch) { b.Upsert(r.Table, r.rows("id ts", 1, ts)) }).Late
		}
		same(t, put(5), 0)
		check(t, r.Delete(t.Context(), r.rows("id ts", 1, 7)))
		r.hours.Store(7*24 - 1)
		same(t, put(6), 1)
		r.hours.Store(7 * 24)
		same(t, put(2), 0)
		r.holds("1 2")
	}
}

func TestTruncateForgetsOrderingValues(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "ts", i64), OrderBy: "ts"})
	r.put("id ts", 1, 10, 2, 10, 3, 10)
	check(t, r.Delete(t.Context(), r.rows("id ts", 2, 11)))
	same(t, r.write(func(b *freshet.Batch) {
		b.Truncate(r.Table)
		b.Upsert(r.Table, r.rows("id ts", 1, 3, 2, 3, 1, 2))
	}), freshet.Result{Late: 1, Deleted: 2})
	r.holds("1 3; 2 3")
}

func TestBufferedWritesAreVisibleAtOnceAndKeptByClose(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)}, freshet.WithBufferedWrites(time.Hour))
	r.put("id", 1)
	r.put("id", 2)
	same(t, r.db.Stats().SyncLatency.Count, 0)
	r.holds("1; 2")
}

func TestCancelledWriteChangesNothing(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := r.Upsert(ctx, r.rows("id", 1))
	refused(t, err, context.Canceled)
	same(t, errors.Is(err, freshet.ErrUnknownOutcome), false)
	r.holds("")
}
