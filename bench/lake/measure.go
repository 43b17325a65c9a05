package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/store"
)

// A result holds the figures of one layout. Times are in seconds.
type result struct {
	layout                        layout
	tableBytes                    int64
	stats                         lake.IndexStats
	build, rebuild, first, single float64
	join, baseline, copying       []float64
	recall                        float64
	probe                         setting
	answers                       []answer
}

// An answer is the queries of a round and the ids of their true neighbours.
type answer struct {
	queries []float32
	ids     []int64
}

// newQueries returns queries whose seed no rows have.
func newQueries(round int) []float32 { return dataset.Clustered(queries, 1<<60+uint64(round)) }

func measure(ctx context.Context, c config, l layout) (*result, error) {
	r := &result{layout: l}
	for part := range files {
		info, err := os.Stat(partPath(c.dir, l, part))
		if err != nil {
			return nil, err
		}
		r.tableBytes += info.Size()
	}
	t, err := lake.Open(ctx, filepath.Join(c.dir, l.name))
	if err != nil {
		return nil, err
	}
	defer t.Close()
	dir, err := os.MkdirTemp(c.dir, "index")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	var ix *lake.Index
	build := func() (err error) {
		ix, err = t.BuildIndex(ctx, store.NewLocal(dir), lake.IndexSpec{Column: "vector", Lists: lists, SubVectors: subVectors})
		return err
	}
	if r.build, err = timed(build); err != nil {
		return nil, err
	}
	if err := ix.Close(); err != nil {
		return nil, err
	}
	if r.rebuild, err = timed(build); err != nil {
		return nil, err
	}
	defer ix.Close()

	if err := r.warmUp(ctx, ix); err != nil {
		return nil, err
	}
	for round := range c.rounds {
		if err := r.round(ctx, c, ix, newQueries(round)); err != nil {
			return nil, err
		}
	}
	r.recall /= float64(c.rounds)
	if err := errors.Join(r.measureSingle(ctx, ix), r.measureProbe(ctx, ix)); err != nil {
		return nil, err
	}
	r.stats, err = ix.Stats(ctx)
	return r, err
}

// warmUp runs joins whose queries no round uses.
func (r *result) warmUp(ctx context.Context, ix *lake.Index) error {
	for i := range 3 {
		vectors := newQueries(-1 - i)
		seconds, err := timed(func() error { _, err := join(ctx, ix, vectors, lake.Nearest{}); return err })
		if err != nil {
			return err
		}
		if i == 0 {
			r.first = seconds
		}
	}
	return nil
}

func join(ctx context.Context, ix *lake.Index, vectors []float32, n lake.Nearest) (arrow.RecordBatch, error) {
	column := vectorArray(vectors)
	schema := arrow.NewSchema([]arrow.Field{{Name: "vector", Type: column.DataType()}}, nil)
	in, err := array.NewRecordReader(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, []arrow.Array{column}, queries)})
	if err != nil {
		return nil, err
	}
	n.K = k
	out, err := ix.Join(ctx, in, n)
	if err != nil {
		return nil, err
	}
	defer out.Release()
	if !out.Next() || out.RecordBatch().NumRows() != queries*k {
		return nil, errors.Join(out.Err(), errors.New("the join did not give one batch with k rows for each query"))
	}
	return out.RecordBatch(), nil
}

// round runs both sides in turn, and compares their answers.
func (r *result) round(ctx context.Context, c config, ix *lake.Index, vectors []float32) error {
	var got arrow.RecordBatch
	joining, err := timed(func() (err error) { got, err = join(ctx, ix, vectors, lake.Nearest{}); return err })
	if err != nil {
		return err
	}
	var table *tableCopy
	copying, err := timed(func() (err error) { table, err = copyTable(ctx, c.dir, r.layout); return err })
	if err != nil {
		return err
	}
	var want []arrow.Array
	var distances []float32
	searching, err := timed(func() (err error) { want, distances, err = table.join(ctx, vectors); return err })
	if err != nil {
		return err
	}
	r.join, r.copying, r.baseline = append(r.join, joining), append(r.copying, copying), append(r.baseline, copying+searching)
	a := answer{vectors, want[0].(*array.Int64).Int64Values()}
	r.answers = append(r.answers, a)
	r.recall += a.recall(got)
	return a.check(got, want, distances)
}

// match returns where a row of a join stands among the true neighbours, or -1.
func (a answer) match(got arrow.RecordBatch, row int) int {
	first := k * int(got.Column(0).(*array.Int64).Value(row))
	if i := slices.Index(a.ids[first:first+k], got.Column(1).(*array.Int64).Value(row)); i >= 0 {
		return first + i
	}
	return -1
}

func (a answer) recall(got arrow.RecordBatch) float64 {
	found := 0
	for row := range len(a.ids) {
		if a.match(got, row) >= 0 {
			found++
		}
	}
	return float64(found) / float64(len(a.ids))
}

// check demands equal values of the rows that both sides found, and that no
// other row is nearer than the true k-th.
func (a answer) check(got arrow.RecordBatch, want []arrow.Array, distances []float32) error {
	for row, distance := range got.Column(len(want) + 1).(*array.Float32).Float32Values() {
		i := a.match(got, row)
		if i < 0 && distance < distances[row/k*k+k-1] || i >= 0 && distance != distances[i] {
			return fmt.Errorf("row %d of the join has the wrong distance, %v", row, distance)
		}
		for col := 0; i >= 0 && col < len(want); col++ {
			if g, w := got.Column(col+1).ValueStr(row), want[col].ValueStr(i); g != w {
				return fmt.Errorf("row %d of the join has %s where the table has %s", row, g, w)
			}
		}
	}
	return nil
}

func (r *result) measureSingle(ctx context.Context, ix *lake.Index) error {
	const searches = 20
	vectors := newQueries(-10)[:searches*dataset.Dim]
	seconds, err := timed(func() error {
		for v := range slices.Chunk(vectors, dataset.Dim) {
			if _, err := ix.Search(ctx, v, lake.Nearest{K: k}); err != nil {
				return err
			}
		}
		return nil
	})
	r.single = seconds / searches
	return err
}

// probeCounts is what both sides try, in order, until they reach minRecall.
var probeCounts = []int{2, 3, 4, 6, 8, 10, 12, 16, 24, 32, 48, 64}

// measureProbe times joins that return only ids, as faiss does.
func (r *result) measureProbe(ctx context.Context, ix *lake.Index) error {
	for _, probes := range probeCounts {
		s := setting{Name: fmt.Sprint(probes, " probes")}
		var times []float64
		for _, a := range r.answers {
			var got arrow.RecordBatch
			seconds, err := timed(func() (err error) {
				got, err = join(ctx, ix, a.queries, lake.Nearest{Columns: []string{"id"}, Probes: probes})
				return err
			})
			if err != nil {
				return err
			}
			times, s.Recall = append(times, seconds), s.Recall+a.recall(got)/float64(len(r.answers))
		}
		if s.Speed = queries / median(times); s.Recall >= minRecall {
			r.probe = s
			break
		}
	}
	return nil
}
