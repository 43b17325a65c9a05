package freshettest_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

// This file makes calls with a bad argument. Each must be refused, and leave no trace.

func checkBadReads(s *shop) {
	t, v := s.items, []float32{1, 1}
	for _, q := range []freshet.Query{
		{Columns: []string{"size"}}, {Columns: []string{"id", "title", "id"}}, {Limit: -1}, {Parts: []int{-1}}, {Parts: []int{or(t.Parts(s.ctx))}},
	} {
		s.gives(freshet.ErrInvalid, errOf(t.Scan(s.ctx, q)), errOf(t.Count(s.ctx, q)))
	}
	for _, key := range [][]any{{}, {1, 2}, {nil}, {"1"}, {1.5}} {
		_, _, err := t.Get(s.ctx, key...)
		s.gives(freshet.ErrInvalid, err, errOf(t.GetMany(s.ctx, 1, key)))
	}
	for _, q := range []freshet.Nearest{
		{Vector: v}, {Vector: v, K: 1_000_001}, {K: 1}, {Vector: v[:1], K: 1}, {Vector: []float32{1, 2, 3}, K: 1},
		{Vector: []float32{1, float32(math.NaN())}, K: 1}, {Vector: []float32{float32(math.Inf(-1)), 1}, K: 1},
		{Vector: v, K: 1, Ef: -1}, {Vector: v, K: 1, Metric: "taxi"}, {Vector: v, K: 1, MaxDistance: new(float32(math.NaN()))},
		{Vector: v, K: 1, Column: "size"}, {Vector: v, K: 1, Column: "title"}, {Vector: v, K: 1, Columns: []string{"size"}},
	} {
		s.gives(freshet.ErrInvalid, errOf(t.Search(s.ctx, q)), errOf(t.SearchMany(s.ctx, q, [][]float32{v, q.Vector})))
	}
	for _, q := range []freshet.Match{{}, {K: 1_000_001}, {K: 1, Column: "size"}, {K: 1, Column: "price"}, {K: 1, Text: strings.Repeat(" ", 4<<20+1)}} {
		s.gives(freshet.ErrInvalid, errOf(t.SearchText(s.ctx, q)))
	}
	s.gives(freshet.ErrInvalid,
		errOf(t.Take(s.ctx, []uint64{0}, freshet.Columns("size"))),
		errOf(t.Changes(s.ctx, freshet.ChangeQuery{Columns: []string{"title"}})),
		errOf(t.Changes(s.ctx, freshet.ChangeQuery{Since: "yesterday"})), errOf(t.Changes(s.ctx, freshet.ChangeQuery{Since: "AAAAAAAAAAAA"})),
		errOf(s.db.Snapshot(s.ctx, freshet.At(""))), errOf(s.db.Snapshot(s.ctx, freshet.AtVersion(0))),
		s.db.CopyTo(s.ctx, nil), s.db.CopyTo(s.ctx, store.NewMemory(), freshet.At("")), s.db.GC(s.ctx, freshet.Retain(-1)))
	s.gives(freshet.ErrNotFound, errOf(s.db.Snapshot(s.ctx, freshet.AtVersion(1000))), s.db.CopyTo(s.ctx, store.NewMemory(), freshet.At("friday")))

	// A search need not name its column while there is just one that it could mean.
	vector := arrow.FixedSizeListOf(2, numbers.Float32)
	other := or(s.db.EnsureTable(s.ctx, "other", keyed(field("text", texts.String))))
	search := func() error { return errOf(other.Search(s.ctx, freshet.Nearest{Vector: v, K: 1_000_000})) }
	s.gives(freshet.ErrInvalid, search(), errOf(other.SearchText(s.ctx, freshet.Match{Text: "red", K: 1})))
	s.must(other.Alter(s.ctx, freshet.AddColumn(field("a", vector))), search(), other.Alter(s.ctx, freshet.AddColumn(field("b", vector))))
	s.gives(freshet.ErrInvalid, search())
	s.must(other.Alter(s.ctx, freshet.AddIndex(freshet.VectorIndex("b", freshet.Dot))), search())
}

func checkBadFilters(s *shop) {
	refuse := func(where string, args ...any) {
		s.Helper()
		bulk := or(s.db.Bulk(s.ctx))
		defer bulk.Close()
		var b freshet.Batch
		b.DeleteWhere(s.items, where, args...)
		for _, err := range []error{
			errOf(s.items.Count(s.ctx, freshet.Query{Where: where, Args: args})),
			errOf(s.items.Search(s.ctx, freshet.Nearest{Vector: []float32{1, 1}, K: 1, Where: where, Args: args})),
			errOf(s.items.SearchText(s.ctx, freshet.Match{Text: "red", K: 1, Where: where, Args: args})),
			errOf(s.items.DeleteWhere(s.ctx, where, args...)), bulk.Write(s.ctx, &b),
		} {
			if !errors.Is(err, freshet.ErrInvalid) {
				s.Errorf("the filter %.80q with %v gave %v", where, args, err)
			}
		}
	}
	for _, where := range []string{
		"id =", "id = 1 2", "(id = 1", "id = 1)", "id = 'a", `"id = 1`, "id = 1x", "id # 1", "id + 1 = 2", "id IN ()", "id BETWEEN 1", "id = ?",
		"id", "1", "'a'", "id IS TRUE", "(id = 1) > 2", "size = 1", `"ID" = 1`, "id.part = 1", "size IS NULL", "id IN (1, size)",
		"id = 'one'", "id = title", "title = 1", "vec = 1", "vec = vec", "1 = DATE '2024-05-17'", "1 = 'one'", "id IN (1, 'one')",
		"id BETWEEN 'one' AND 2", "id BETWEEN 1 AND 'two'", "id = 1e999", "id = 1::DOUBLE", "id = MONEY '1'", "TRUE = 'maybe'",
		"title = x'f'", `title = BLOB '\q'`, `title = BLOB '\xzz'`, "title = UUID '12'", "DATE '2024-02-30' IS NULL", "TIME 'noon' IS NULL",
		"id LIKE 'a'", "1 LIKE 'a'", "title LIKE 1", "title LIKE title", "title LIKE 'a' ESCAPE 'ab'", "title LIKE 'a!' ESCAPE '!'", "title LIKE 'a' ESCAPE 1",
		"lower(title) = 'a'", "has(vec, 1)", "list_contains(vec)", "list_contains(id, 1)", "list_contains(1, 1)", "list_contains(vec, 'a')",
		"list_contains(vec, title)", "list_contains(size, 1)", "list_contains(vec, size)",
		strings.Repeat("(", 201) + "id = 1" + strings.Repeat(")", 201), strings.Repeat("NOT ", 201) + "id = 1",
	} {
		refuse(where)
	}
	for _, arg := range []any{struct{}{}, map[int]int{}, []int{1}, time.Now(), "one", broken{}} {
		refuse("id = ?", arg)
	}
	refuse("id IN ?", [][]int{{1}})
	refuse("id = 1", 1)
	refuse(" ", 1)
	s.gives(freshet.ErrInvalid, errOf(s.items.DeleteWhere(s.ctx, " ")), errOf(s.items.Count(s.ctx, freshet.Query{Where: "id = 1" + strings.Repeat(" ", 4<<20)})))
	s.isUntouched()
}

// A broken value has none.
type broken struct{}

func (broken) Value() (driver.Value, error) { return nil, errors.New("broken") }

// batchOf makes rows of a JSON array.
func batchOf(rows string, fields ...arrow.Field) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	return or(batch, err)
}

var idField, revField, titleField = field("id", numbers.Int64), field("rev", numbers.Int64), field("title", texts.String)

func checkBadWrites(s *shop) {
	t, row := s.items, `[{"id": 1, "rev": 9, "title": "hat"}]`
	twice := batchOf(row, idField, revField, titleField)
	for _, rows := range []arrow.RecordBatch{
		nil, batchOf(row, revField, titleField), batchOf(row, idField, titleField),
		batchOf(row, idField, revField, titleField, field("size", numbers.Int64)),
		batchOf(row, idField, revField, titleField, field("Price", numbers.Int32)),
		batchOf(row, field("id", numbers.Float64), revField, titleField), batchOf(row, field("id", numbers.Uint64), revField, titleField),
		array.NewRecordBatch(arrow.NewSchema([]arrow.Field{idField, revField, titleField, idField}, nil), append(twice.Columns(), twice.Column(0)), 1),
	} {
		s.gives(freshet.ErrInvalid, t.Upsert(s.ctx, rows), t.Patch(s.ctx, rows), t.Delete(s.ctx, rows),
			s.write(func(b *freshet.Batch) { b.Truncate(t); b.Upsert(t, rows); b.Upsert(t, s.sample) }))
	}
	other := or(freshet.OpenStore(s.ctx, store.NewMemory()))
	defer other.Close()
	s.gives(freshet.ErrInvalid,
		t.Upsert(s.ctx, batchOf(row, idField, revField)),
		t.Upsert(s.ctx, batchOf(row, idField, revField, titleField, field("price", numbers.Int64))),
		t.Upsert(s.ctx, batchOf(row, idField, revField, titleField, field("vec", arrow.FixedSizeListOf(3, numbers.Float32)))),
		errOf(s.db.Write(s.ctx, nil)),
		s.write(func(b *freshet.Batch) { b.Upsert(or(other.EnsureTable(s.ctx, "items", itemSpec())), s.sample) }),
		s.write(func(b *freshet.Batch) { b.Advance("source", 2, 1) }))
	for _, source := range []string{"", "a\x00", "\xff", strings.Repeat("a", 1025)} {
		s.gives(freshet.ErrInvalid,
			s.write(func(b *freshet.Batch) { b.Truncate(t); b.Advance(source, 0, 1) }), s.write(func(b *freshet.Batch) { b.ResetOffset(source) }))
	}
	s.isUntouched()

	// A patch needs no required column, and a delete ignores all but its own.
	s.must(s.items.Patch(s.ctx, batchOf(`[{"id": 1, "rev": 0}, {"id": 7, "rev": 0}]`, idField, revField)))
	s.has(s.db, 2, 1)
	s.must(s.items.Delete(s.ctx, batchOf(`[{"id": 2, "rev": 0}]`, idField, revField, titleField)))
	s.has(s.db, 1)
}

func checkBadRows(s *shop) {
	seconds, nanoseconds := &arrow.TimestampType{Unit: arrow.Second}, &arrow.TimestampType{Unit: arrow.Nanosecond}
	required := func(name string) arrow.Field { return arrow.Field{Name: name, Type: numbers.Int8} }
	for i, c := range []struct {
		stored, given arrow.DataType
		good, bad     string
	}{
		{nanoseconds, seconds, "9223372036", "9223372037"},
		{nanoseconds, seconds, "-9223372036", "-9223372037"},
		{arrow.FixedWidthTypes.Duration_ns, arrow.FixedWidthTypes.Duration_s, "9223372036", "9223372037"},
		{nanoseconds, arrow.FixedWidthTypes.Date32, `"2262-04-11"`, `"2262-04-12"`},
		{arrow.FixedSizeListOf(2, numbers.Int8), arrow.ListOf(numbers.Int8), "[1, 2]", "[1]"},
		{arrow.FixedSizeListOf(1, arrow.FixedWidthTypes.Float16), arrow.ListOf(numbers.Float32), "[65519]", "[65520]"},
		{arrow.ListOfField(required("item")), arrow.ListOf(numbers.Int8), "[1]", "[1, null]"},
		{arrow.StructOf(required("a")), arrow.StructOf(field("a", numbers.Int8)), "null", `{"a": null}`},
	} {
		t := or(s.db.EnsureTable(s.ctx, fmt.Sprint("t", i), keyed(field("v", c.stored))))
		rows := batchOf(fmt.Sprintf(`[{"id": 1, "v": %s}, {"id": 2, "v": %[1]s}, {"id": 3, "v": %[1]s}, {"id": 4, "v": %s}, {"id": 5}]`, c.good, c.bad), idField, field("v", c.given))
		err := s.write(func(b *freshet.Batch) { b.Upsert(s.items, s.sample); b.Upsert(t, rows.NewSlice(1, 5)) })
		s.blames(err, t.Name(), 1, 2, "v")
		s.must(t.Upsert(s.ctx, rows.NewSlice(0, 3)))
	}
	s.has(s.db, 1, 2)
	s.blames(freshet.UpsertStructs(s.ctx, s.items, append(itemsOf(3), item{Vec: []float32{1}})), "items", 0, 1, "vec")
	s.blames(freshet.UpsertStructs(s.ctx, s.items, []*item{{}, {}, nil}), "items", 0, 2, "id")
}

func (s *shop) blames(err error, table string, op, row int, column string) {
	s.Helper()
	bad, ok := errors.AsType[*freshet.RowError](err)
	if !ok || !errors.Is(err, freshet.ErrInvalid) || !errors.Is(err, bad.Err) || !strings.Contains(err.Error(), column) {
		s.Fatalf("got %v, want an error for a row of table %s", err, table)
	}
	s.equal("the place of "+err.Error(), []any{bad.Table, bad.Op, bad.Row, bad.Column}, []any{table, op, row, column})
}

// A bulk write outlives a bad batch, and nothing else.
func checkBulk(s *shop) {
	s.reopen(manual, freshet.WithMemtableSize(1<<10))
	var good, bad freshet.Batch
	good.Upsert(s.items, or(freshet.FromStructs(s.items, itemsOf(slices.Repeat([]int64{3}, 40)...))))
	good.Advance("source", 0, 5)
	good.ResetOffset("source")
	good.Advance("source", 2, 3)
	bad.Truncate(s.items)
	bad.DeleteWhere(s.items, " ")

	abandoned, failed, bulk := or(s.db.Bulk(s.ctx)), or(s.db.Bulk(s.ctx)), or(s.db.Bulk(s.ctx))
	s.must(abandoned.Write(s.ctx, &good), abandoned.Close())
	outage := s.Inject(freshettest.Fault{Ops: freshettest.OpChanges, Times: -1})
	s.gives(freshettest.ErrInjected, failed.Write(s.ctx, &good))
	outage.Release()
	s.gives(freshettest.ErrInjected, errOf(failed.Commit(s.ctx)))
	s.gives(freshet.ErrInvalid, bulk.Write(s.ctx, &bad), bulk.Write(s.ctx, nil))
	s.must(bulk.Write(s.ctx, &good), s.db.Compact(s.ctx), s.db.GC(s.ctx, freshet.Retain(0)))
	s.has(s.db, 1, 2)
	s.must(errOf(bulk.Commit(s.ctx)))
	s.gives(freshet.ErrClosed, errOf(abandoned.Commit(s.ctx)), errOf(bulk.Commit(s.ctx)), bulk.Write(s.ctx, &good))
	s.has(s.db, 1, 2, 3)
	s.equal("the offsets", or(s.db.Offsets(s.ctx)), "map[source:3]")
}

func checkBadNames(s *shop) {
	for _, name := range []string{"", "a/b", `a\b`, "a\n", ".", "..", "\xff", strings.Repeat("a", 256)} {
		s.gives(freshet.ErrInvalid, s.db.CreateTag(s.ctx, name), s.db.CreateBranch(s.ctx, name), errOf(s.db.EnsureTable(s.ctx, name, keyed())))
	}
	s.gives(freshet.ErrInvalid, s.db.CreateTag(s.ctx, "2090"), s.db.CreateBranch(s.ctx, "2090"))
	s.isUntouched()
	for _, name := range []string{"...", "1.0", "é ", strings.Repeat("a", 255)} {
		s.must(s.db.CreateTag(s.ctx, name), s.db.CreateBranch(s.ctx, name), s.tryOpen(freshet.WithBranch(name)), errOf(s.db.EnsureTable(s.ctx, name, keyed())))
	}
	s.must(errOf(s.db.EnsureTable(s.ctx, "2090", keyed())), s.write(func(b *freshet.Batch) { b.Advance(strings.Repeat("a", 1024), 0, 1) }))
}

func checkBadOptions(s *shop) {
	s.must(s.db.Close())
	for _, option := range []freshet.Option{
		freshet.WithMemoryBudget(0), freshet.WithMemoryBudget(1000), freshet.WithMemtableSize(-1), freshet.WithGenerationSize(0),
		freshet.WithParallelism(0), freshet.WithBufferedWrites(0), freshet.WithRetention(-1),
	} {
		s.gives(freshet.ErrInvalid, s.tryOpen(option))
	}
	s.gives(freshet.ErrInvalid, errOf(freshet.OpenStore(s.ctx, nil)), errOf(freshet.Open(s.ctx, "")), errOf(freshet.Open(s.ctx, "s3://bucket")),
		errOf(freshet.Verify(s.ctx, nil)), errOf(freshet.Verify(s.ctx, s.store, freshet.WithParallelism(0))), errOf(freshet.Salvage(s.ctx, s.store, nil)))
	s.must(s.tryOpen(nil, freshet.WithMustExist(), freshet.WithBranch("main"), freshet.WithParallelism(1)))
	s.gives(freshet.ErrConflict, errOf(freshet.Salvage(s.ctx, s.store, s.store)))
	s.gives(freshet.ErrNotFound, s.tryOpen(freshet.WithBranch("trial")), errOf(freshet.Salvage(s.ctx, s.store, store.NewMemory(), freshet.WithBranch("trial"))))

	if s.store = store.NewMemory(); !s.objects {
		s.store = freshettest.NewFaultyDisk(1).Store()
	}
	s.gives(freshet.ErrNotFound, s.tryOpen(freshet.WithMustExist()), s.tryOpen(freshet.WithReadOnly()), s.tryOpen(freshet.WithMaintenance()),
		errOf(freshet.Verify(s.ctx, s.store)), errOf(freshet.Salvage(s.ctx, s.store, store.NewMemory())))
	s.equal("a store that ignores create-if-absent is refused", errOf(freshet.OpenStore(s.ctx, careless{store.NewMemory()})) != nil, true)
}

type careless struct{ store.Store }

func (c careless) Create(ctx context.Context, name string, data []byte) error {
	return c.Put(ctx, name, data)
}

// Each limit is inclusive.
func checkLimits(s *shop) {
	type pair struct{ K string }
	t := or(s.db.EnsureTable(s.ctx, "t", freshet.TableSpec{Schema: or(freshet.SchemaOf[pair]()), Key: []string{"k"}}))
	longest := strings.Repeat("k", 64<<10-16) // which leaves room for its offsets
	s.must(freshet.UpsertStructs(s.ctx, t, []pair{{longest}, {"a"}, {longest + "b"}}), s.db.Flush(s.ctx))
	s.blames(freshet.UpsertStructs(s.ctx, t, []pair{{longest}, {longest + longest[:17]}}), "t", 0, 1, "k")
	s.equal("a long key is found", or(t.GetMany(s.ctx, longest))[0].Exists(), true)

	for _, where := range []string{strings.Repeat("(", 200) + "id = 1" + strings.Repeat(")", 200), strings.Repeat("NOT ", 200) + "id = 1", "id = 1" + strings.Repeat(" ", 4<<20-6)} {
		s.equal("the rows that a long filter passes", or(s.items.Count(s.ctx, freshet.Query{Where: where})), 1)
	}
	nested := numbers.Int8
	for range 32 {
		nested = arrow.ListOf(nested)
	}
	indexed := func(dimensions int32) freshet.TableSpec {
		spec := keyed(field("v", arrow.FixedSizeListOf(dimensions, numbers.Float32)))
		spec.Indexes = []freshet.Index{freshet.VectorIndex("v", freshet.L2, freshet.WithGraphLinks(128))}
		return spec
	}
	s.must(errOf(s.db.EnsureTable(s.ctx, "deep", keyed(field("v", nested)))), errOf(s.db.EnsureTable(s.ctx, "long", indexed(1<<16))))
	var wide []arrow.Field
	for i := range 10_000 {
		wide = append(wide, field(fmt.Sprint("c", i), numbers.Int8))
	}
	for _, spec := range []freshet.TableSpec{
		keyed(field("v", arrow.ListOf(nested))), indexed(1<<16 + 1), keyed(wide...), keyed(field("v", arrow.StructOf(append(wide, idField)...))),
		keyed(field("v", arrow.FixedSizeListOf(8<<20+1, numbers.Int64))),
	} {
		s.gives(freshet.ErrInvalid, errOf(s.db.EnsureTable(s.ctx, "over", spec)))
	}
	s.reopen(manual)
}
