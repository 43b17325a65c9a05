//go:build unix

package freshet_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// A mappedRig has two generations in real files, with an index of each kind.
type mappedRig struct {
	*rig
	dir string
}

const mappedDim = 16

func newMappedRig(t *testing.T, rows int, indexed bool, opts ...freshet.Option) mappedRig {
	t.Helper()
	dir := t.TempDir()
	r := mappedRig{&rig{T: t, store: store.NewLocal(dir), opts: append(opts, func(c *engine.Config) { c.Manual = true })}, dir}
	spec := freshet.TableSpec{Key: []string{"id"}, Schema: arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "n", Type: arrow.PrimitiveTypes.Int64},
		{Name: "text", Type: arrow.BinaryTypes.String},
		{Name: "v", Type: arrow.FixedSizeListOf(mappedDim, arrow.PrimitiveTypes.Float32)},
	}, nil)}
	if indexed {
		spec.Indexes = []freshet.Index{freshet.OrderedIndex("n"), freshet.TextIndex("text"), freshet.VectorIndex("v", freshet.L2, freshet.WithEfConstruction(16))}
	}
	var err error
	r.db, err = freshet.OpenStore(t.Context(), r.store, r.opts...)
	check(t, err)
	t.Cleanup(func() { check(t, r.db.Close()) })
	r.Table, err = r.db.EnsureTable(t.Context(), "t", spec)
	check(t, err)
	vectors := randomVectors(rows)
	for half := range 2 {
		var values []any
		for id := half; id < rows; id += 2 {
			values = append(values, id, id+1, fmt.Sprint("word ", id), vectors[id])
		}
		r.put("id n text v", values...)
		check(t, r.db.Flush(t.Context()))
	}
	check(t, r.db.WaitForIndexes(t.Context()))
	return r
}

func randomVectors(n int) [][]float32 {
	random, vectors := rand.New(rand.NewPCG(1, 2)), make([][]float32, n)
	for i := range vectors {
		for range mappedDim {
			vectors[i] = append(vectors[i], random.Float32())
		}
	}
	return vectors
}

// cut truncates the files of one kind to what keep leaves of their size.
func (r mappedRig) cut(ext string, keep func(size int64) int64) {
	r.Helper()
	objects, err := r.store.List(r.Context(), "")
	check(r.T, err)
	for _, o := range objects {
		if filepath.Ext(o.Name) == ext {
			check(r.T, os.Truncate(filepath.Join(r.dir, o.Name), keep(o.Size)))
		}
	}
}

func nothing(int64) int64 { return 0 }

func readToEnd(r array.RecordReader, err error) error {
	if err != nil {
		return err
	}
	defer r.Release()
	for r.Next() {
	}
	return r.Err()
}

func errorOf[T any](_ T, err error) error { return err }

// reads returns the calls that need the files of one kind.
func (r mappedRig) reads(ctx context.Context, ext string) map[string]func() error {
	vectors := randomVectors(8)
	ofIndexes := map[string]func() error{
		"ordered index": func() error { return errorOf(r.Count(ctx, freshet.Query{Where: "n = 7"})) },
		"Search":        func() error { return errorOf(r.Search(ctx, freshet.Nearest{Vector: vectors[0], K: 3})) },
		"SearchMany":    func() error { return errorOf(r.SearchMany(ctx, freshet.Nearest{K: 3}, vectors)) },
		"SearchText":    func() error { return errorOf(r.SearchText(ctx, freshet.Match{Text: "word", K: 3})) },
	}
	if ext == manifest.ExtIndex {
		return ofIndexes
	}
	return map[string]func() error{
		"Scan":         func() error { return readToEnd(r.Scan(ctx, freshet.Query{})) },
		"Count":        func() error { return errorOf(r.Count(ctx, freshet.Query{Where: "text LIKE '%7'"})) },
		"Get":          func() error { _, _, err := r.Get(ctx, 7); return err },
		"GetMany":      func() error { return errorOf(r.GetMany(ctx, 7, 8)) },
		"Take":         func() error { return errorOf(r.Take(ctx, []uint64{7})) },
		"Changes":      func() error { return readToEnd(r.Changes(ctx, freshet.ChangeQuery{})) },
		"exact search": func() error { return errorOf(r.SearchMany(ctx, freshet.Nearest{K: 3, Exact: true}, vectors)) },
		"Search":       ofIndexes["Search"],
		"SearchText":   ofIndexes["SearchText"],
		"DeleteWhere":  func() error { return errorOf(r.DeleteWhere(ctx, "text LIKE '%none'")) },
	}
}

func TestTruncatedMappingIsCorrupt(t *testing.T) {
	for name, keep := range map[string]func(int64) int64{
		"to nothing": nothing,
		// No page is gone, so no read faults: the end turns to zeros.
		"within the last page": func(size int64) int64 { return (size-1)/4096*4096 + 1 },
	} {
		t.Run(name, func(t *testing.T) {
			for _, ext := range []string{manifest.ExtIndex, manifest.ExtGeneration} {
				r := newMappedRig(t, 4000, true)
				reads := r.reads(t.Context(), ext)
				for _, read := range reads {
					check(t, read())
				}
				r.cut(ext, keep)
				for name, read := range reads {
					t.Run(ext+"/"+name, func(t *testing.T) {
						refused(t, read(), freshet.ErrCorrupt, ext)
						refused(t, read(), freshet.ErrCorrupt, ext) // no lock was kept
					})
				}
			}
		})
	}
}

func TestTruncationUnderAScan(t *testing.T) {
	r := newMappedRig(t, 200_000, false, freshet.WithParallelism(4))
	check(t, readToEnd(r.Scan(t.Context(), freshet.Query{})))
	reader, err := r.Scan(t.Context(), freshet.Query{})
	check(t, err)
	same(t, reader.Next(), true)
	held := reader.RecordBatch()
	r.cut(manifest.ExtGeneration, nothing)
	refused(t, readToEnd(reader, nil), freshet.ErrCorrupt, r.dir)
	same(t, held.Column(2).ValueStr(1), "word 2")
}

func TestTruncationFailsMaintenance(t *testing.T) {
	for name, work := range map[string]func(mappedRig) error{
		"compaction": func(r mappedRig) error { return r.db.Compact(r.Context()) },
		"flush": func(r mappedRig) error {
			r.put("id n text v", 7, 1, "", randomVectors(1)[0])
			return r.db.Flush(r.Context())
		},
		"patch":   func(r mappedRig) error { return r.Patch(r.Context(), r.rows("id n", 7, 1)) },
		"verify":  func(r mappedRig) error { return errorOf(freshet.Verify(r.Context(), r.store)) },
		"ordered": func(r mappedRig) error { return r.index(freshet.OrderedIndex("n")) },
		"text":    func(r mappedRig) error { return r.index(freshet.TextIndex("text")) },
		"vector":  func(r mappedRig) error { return r.index(freshet.VectorIndex("v", freshet.L2)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newMappedRig(t, 1000, false)
			check(t, readToEnd(r.Scan(t.Context(), freshet.Query{})))
			check(t, errorOf(r.GetMany(t.Context(), 7, 8)))
			r.cut(manifest.ExtGeneration, nothing)
			refused(t, work(r), freshet.ErrCorrupt)
			refused(t, work(r), freshet.ErrCorrupt)
			debris, err := filepath.Glob(filepath.Join(r.dir, "*", "*", "*.tmp-*"))
			check(t, err)
			same(t, len(debris), 0)
		})
	}
}

func (r mappedRig) index(x freshet.Index) error {
	if spec, _ := r.Spec(); len(spec.Indexes) == 0 {
		check(r.T, r.Alter(r.Context(), freshet.AddIndex(x)))
	}
	return r.db.WaitForIndexes(r.Context())
}

func TestSearchManyHonoursParallelism(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	created := func() uint64 {
		sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	r, vectors := newMappedRig(t, 4000, true, freshet.WithParallelism(1)), randomVectors(64)
	for _, exact := range []bool{false, true} {
		const searches = 20 // the runtime may start a few goroutines of its own
		before := created()
		for range searches {
			check(t, errorOf(r.SearchMany(t.Context(), freshet.Nearest{K: 3, Exact: exact}, vectors)))
		}
		if n := created() - before; n >= searches {
			t.Errorf("exact=%v: %d searches on one core started %d goroutines", exact, searches, n)
		}
	}
}
