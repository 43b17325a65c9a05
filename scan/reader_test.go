package scan_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/scan"
)

func compile(t testing.TB, schema *arrow.Schema, where string, args ...any) *scan.Filter {
	t.Helper()
	f, err := scan.Compile(schema, where, args...)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestOrderAndLimit(t *testing.T) {
	sizes := []int{300_000, 0, 7, 250_000}
	var sources []scan.Source
	for _, n := range sizes {
		sources = append(sources, numbers(n, 5000))
	}
	for where, passes := range map[string]func(n int) bool{
		"":                        func(int) bool { return true },
		"digit = 3":               func(n int) bool { return n%10 == 3 },
		"n < 5 OR n > 200000":     func(n int) bool { return n < 5 || n > 200_000 },
		"n IN (1, 99999, 249999)": func(n int) bool { return n == 1 || n == 99_999 || n == 249_999 },
	} {
		var all []int64
		for _, size := range sizes {
			for n := range size {
				if passes(n) {
					all = append(all, int64(n))
				}
			}
		}
		for _, workers := range []int{1, 3} {
			for _, limit := range []int{0, 1, 5, 40_001, 120_000} {
				r := scan.New(t.Context(), numbersSchema, sources,
					scan.Options{Filter: compile(t, numbersSchema, where), Columns: []int{0}, Limit: limit, Workers: workers})
				want := all
				if limit > 0 {
					want = all[:min(limit, len(all))]
				}
				if got := drain(r); r.Err() != nil || !slices.Equal(got, want) {
					t.Errorf("%q, %d workers, limit %d: got %d rows (%v), want %d in order", where, workers, limit, len(got), r.Err(), len(want))
				}
			}
			if n, err := scan.Count(t.Context(), sources, compile(t, numbersSchema, where), workers); err != nil || int(n) != len(all) {
				t.Errorf("%q: counted %d (%v), want %d", where, n, err, len(all))
			}
		}
	}
}

func TestBatchSizes(t *testing.T) {
	sizes := func(schema *arrow.Schema, src scan.Source, where string) (rows []int64) {
		r := scan.New(t.Context(), schema, []scan.Source{src, src, src}, scan.Options{Filter: compile(t, schema, where), Columns: []int{0}})
		for r.Next() {
			rows = append(rows, r.RecordBatch().NumRows())
		}
		return rows
	}
	if got := sizes(numbersSchema, numbers(200_000, 100), "n IN (5, 100000)"); !slices.Equal(got, []int64{6}) {
		t.Errorf("six scattered rows came in batches of %v", got)
	}
	if got := sizes(numbersSchema, numbers(1000, 100), "n < 0"); got != nil {
		t.Errorf("no rows came in batches of %v", got)
	}
	wide := arrow.NewSchema([]arrow.Field{{Name: "w", Type: &arrow.FixedSizeBinaryType{ByteWidth: 64 << 10}, Nullable: true}}, nil)
	got := sizes(wide, newSource([]arrow.Array{column.Nulls(wide.Field(0).Type, 128)}, every(8), nil), "")
	if slices.Max(got) > 48 {
		t.Errorf("rows of 64 KiB came in batches of %v", got)
	}
}

func TestBatchesAreCopies(t *testing.T) {
	src := numbers(3, 3)
	r := scan.New(t.Context(), numbersSchema, []scan.Source{src}, scan.Options{Columns: []int{1, 0, 1}})
	r.Next()
	batch := r.RecordBatch()
	r.Release()
	clear(column.Values[int64](src.blocks[0][1].Data()))
	if got := batch.Column(2).String(); got != "[0 1 2]" || batch.ColumnName(1) != "n" {
		t.Errorf("got %v", batch)
	}
}

func TestReadsOnlyWhatItNeeds(t *testing.T) {
	src := numbers(50, 10, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29).withStats()
	var reads [][2]int
	src.onRead = func(_ context.Context, block, col int) error {
		reads = append(reads, [2]int{block, col})
		return nil
	}
	r := scan.New(t.Context(), numbersSchema, []scan.Source{src},
		scan.Options{Filter: compile(t, numbersSchema, "n BETWEEN 15 AND 39"), Columns: []int{1}})
	drain(r)
	if want := [][2]int{{1, 0}, {1, 1}, {3, 1}}; !slices.Equal(reads, want) {
		t.Errorf("read (block, column) %v, want %v", reads, want)
	}
	want := []scan.Report{{Source: "test", Rows: 50, Blocked: 10, Blocks: 5, Pruned: 3, Read: 2, Matched: 15}}
	if got := r.Explain(); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

type prefetching struct {
	*source
	announced map[[2]int]bool
}

func (p prefetching) Prefetch(_ context.Context, block int, cols []int) {
	for _, col := range cols {
		p.announced[[2]int{block, col}] = true
	}
}

func TestPrefetch(t *testing.T) {
	src := prefetching{numbers(30, 10), map[[2]int]bool{}}
	src.onRead = func(_ context.Context, block, col int) error {
		if !src.announced[[2]int{block, col}] {
			return errors.New("read without a prefetch")
		}
		return nil
	}
	sources := []scan.Source{src}
	_, countErr := scan.Count(t.Context(), sources, compile(t, numbersSchema, "n > digit"), 1)
	clear(src.announced)
	_, gatherErr := scan.Gather(t.Context(), numbersSchema, sources, []int{0, 1}, []scan.Ref{{Position: 25}})
	clear(src.announced)
	r := scan.New(t.Context(), numbersSchema, sources, scan.Options{Columns: []int{0, 1}})
	drain(r)
	if err := errors.Join(countErr, gatherErr, r.Err()); err != nil {
		t.Error(err)
	}
}

// Each case runs in a bubble, which fails if a goroutine is left blocked.
func TestEndings(t *testing.T) {
	big, errBroken := numbers(1_000_000, 10_000), errors.New("broken")
	const hangsFrom = 8 // past the first task
	for name, c := range map[string]struct {
		read func(ctx context.Context, block int) error
		end  func(r *scan.Reader, cancel func())
		want error
	}{
		"last batch": {end: func(r *scan.Reader, _ func()) { drain(r) }},
		"release":    {end: func(r *scan.Reader, _ func()) { r.Retain(); r.Release(); r.Next(); r.Release() }},
		"cancel":     {end: func(r *scan.Reader, cancel func()) { cancel(); drain(r) }, want: context.Canceled},
		"error": {
			read: func(_ context.Context, block int) error { return map[int]error{50: errBroken}[block] },
			end:  func(r *scan.Reader, _ func()) { drain(r) },
			want: errBroken,
		},
		"release during a fetch": {
			read: func(ctx context.Context, block int) error {
				if block >= hangsFrom {
					<-ctx.Done()
				}
				return ctx.Err()
			},
			end: func(r *scan.Reader, _ func()) { synctest.Wait(); r.Release() },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				var done atomic.Int32
				src := *big
				src.onRead = func(ctx context.Context, block, _ int) (err error) {
					if c.read != nil {
						err = c.read(ctx, block)
					}
					if done.Load() > 0 {
						t.Error("a source was read after Done")
					}
					return err
				}
				r := scan.New(ctx, numbersSchema, []scan.Source{&src}, scan.Options{Columns: []int{0}, Workers: 4, Done: func() { done.Add(1) }})
				if r.Next(); !r.Next() || done.Load() != 0 {
					t.Fatalf("the scan ended early: %v", r.Err())
				}
				if c.end(r, cancel); done.Load() != 1 || !errors.Is(r.Err(), c.want) {
					t.Errorf("Done was called %d times, and the error is %v", done.Load(), r.Err())
				}
				if r.Release(); r.Next() || done.Load() != 1 {
					t.Error("the scan went on after its end")
				}
			})
		})
	}
}

func TestStalledReaderStopsWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := numbers(10_000, 10_000)
		var reads atomic.Int32
		src.onRead = func(context.Context, int, int) error { reads.Add(1); return nil }
		r := scan.New(t.Context(), numbersSchema, slices.Repeat([]scan.Source{src}, 1000), scan.Options{Columns: []int{0}, Workers: 2})
		for range 5 {
			r.Next()
		}
		synctest.Wait()
		if n := reads.Load(); n > 50 {
			t.Errorf("%d blocks were read for five batches", n)
		}
	})
}

func TestDroppedReaderCallsDone(t *testing.T) {
	done := make(chan struct{})
	scan.New(t.Context(), numbersSchema, []scan.Source{numbers(100_000, 1000)},
		scan.Options{Columns: []int{0}, Done: func() { close(done) }}).Next()
	runtime.GC()
	<-done
}

func TestInvalidOptions(t *testing.T) {
	for _, opts := range []scan.Options{{Columns: []int{2}}, {Columns: []int{-1}}, {Limit: -1}, {Workers: -1}} {
		calls := 0
		opts.Done = func() { calls++ }
		r := scan.New(t.Context(), numbersSchema, []scan.Source{numbers(1, 1)}, opts)
		if r.Next() || !errors.Is(r.Err(), errs.ErrInvalid) || calls != 1 {
			t.Errorf("%+v: got %v, and %d calls of Done", opts, r.Err(), calls)
		}
	}
}

func TestGather(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	thousands := newSource([]arrow.Array{int64s(500, func(i int) int64 { return int64(1000 + i) })}, every(7), nil)
	sources := []scan.Source{numbers(500, 64), thousands}
	for _, n := range []int{0, 1, 10, 3000} {
		var refs []scan.Ref
		var want []int64
		for range n {
			ref := scan.Ref{Source: r.IntN(2), Position: r.Uint32N(500)}
			refs, want = append(refs, ref), append(want, int64(1000*ref.Source)+int64(ref.Position))
		}
		arrays, err := scan.Gather(t.Context(), numbersSchema, sources, []int{0}, refs)
		if err != nil || !slices.Equal(arrays[0].(*array.Int64).Int64Values(), want) {
			t.Errorf("got %v (%v), want %v", arrays, err, want)
		}
	}
	for _, ref := range []scan.Ref{{Source: -1}, {Source: 2}, {Position: 500}} {
		if _, err := scan.Gather(t.Context(), numbersSchema, sources, []int{0}, []scan.Ref{{}, ref}); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%+v: got %v", ref, err)
		}
	}
}
