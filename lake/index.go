package lake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/lake/internal/ivfpq"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/vecsearch"
)

// An IndexSpec describes an index. Only Column is required.
type IndexSpec struct {
	Column string
	Metric freshet.Metric // empty means L2
	// Lists is the number of clusters. Zero means a quarter of the square root of
	// the number of rows.
	Lists int
	// SubVectors is the bytes of a row that a search scans. Zero means one for
	// every eight dimensions.
	SubVectors int
}

// An Index searches one vector column of a table. Rows deleted since it was
// built are left out, and files added or changed since are searched exactly. It
// is safe for concurrent use.
type Index struct {
	table  *Table
	reused bool
	file   atomic.Pointer[indexFile] // with a use of its own; nil once closed

	mu   sync.Mutex
	last *coverage
}

// An indexFile is an index object in memory.
type indexFile struct {
	gate.Refs
	*ivfpq.Index
	indexNote
	size  int64
	unmap func() error
}

// close drops a use, and after the last unmaps the file, which may be nil.
func (f *indexFile) close() error {
	if f == nil || !f.Drop() {
		return nil
	}
	return f.unmap()
}

// release is close for a reader that is done, and has no concern with a failure.
func (f *indexFile) release() { _ = f.close() }

// An indexNote says what an index file covers. Its positions number the rows of
// Files, one file after another.
type indexNote struct {
	Column    string        `json:"column"`
	Metric    string        `json:"metric"`
	Dimension int           `json:"dimension"`
	Files     []indexedFile `json:"files"`

	metric vecsearch.Metric
}

type indexedFile struct {
	Name  string `json:"name"`
	Stamp string `json:"stamp"`
	Rows  uint32 `json:"rows"`
}

// pointerName is the object that names the index built last.
const (
	pointerName   = "index.json"
	pointerFormat = 1
)

type pointer struct {
	Format   int    `json:"format"`
	Object   string `json:"object"`
	Location string `json:"location"`
	File     string `json:"file,omitempty"`
}

func readPointer(ctx context.Context, st store.Store) (p pointer, err error) {
	if st == nil {
		return p, errs.Invalid("the store is nil")
	}
	data, err := st.Get(ctx, pointerName)
	if errors.Is(err, store.ErrNotFound) {
		return p, errs.New(errs.ErrNotFound, "there is no %s here; build the index first", pointerName)
	} else if err != nil {
		return p, err
	}
	err = json.Unmarshal(data, &p)
	if p.Format > pointerFormat {
		return p, errs.NewerFormat(pointerName, p.Format, pointerFormat)
	}
	if err != nil || p.Object == "" {
		return p, errs.Corrupt(pointerName, "it names no index; build the index again")
	}
	return p, nil
}

// IndexOrigin returns where the table of the index that was last built in a
// store lay, for callers that know only the index.
func IndexOrigin(ctx context.Context, st store.Store) (Origin, error) {
	p, err := readPointer(ctx, st)
	return Origin{Location: p.Location, File: p.File}, err
}

// OpenIndex opens the index that was last built in a store. It writes nothing.
func (t *Table) OpenIndex(ctx context.Context, st store.Store) (*Index, error) {
	for missing := ""; ; {
		p, err := readPointer(ctx, st)
		if err != nil {
			return nil, err
		}
		ix, err := t.openIndex(ctx, st, p.Object)
		if !errors.Is(err, store.ErrNotFound) || p.Object == missing {
			return ix, err
		}
		missing = p.Object // a build may have replaced it meanwhile
	}
}

func (t *Table) openIndex(ctx context.Context, st store.Store, name string) (*Index, error) {
	data, unmap, err := blob.Whole(ctx, st, name)
	if err != nil {
		return nil, fmt.Errorf("reading the index: %w", err)
	}
	f := &indexFile{unmap: unmap}
	if err := f.parse(name, data); err != nil {
		f.release()
		return nil, err
	}
	ix := &Index{table: t, reused: true}
	ix.file.Store(f)
	return ix, nil
}

func (f *indexFile) parse(name string, data []byte) (err error) {
	defer parallel.Guard().End(&err)
	f.size = int64(len(data))
	if f.Index, err = ivfpq.Parse(name, data); err != nil {
		return err
	}
	if err = json.Unmarshal(f.Note, &f.indexNote); err == nil {
		f.metric, err = vecsearch.ParseMetric(f.Metric)
	}
	rows := f.starts()[len(f.Files)]
	if err != nil || f.Dimension < 1 || f.Dim != f.codedDimension() || int64(f.End) > rows || rows > math.MaxUint32 {
		return errs.Corrupt(name, "its description does not fit its codes")
	}
	return nil
}

// starts returns the first position of each file, then the number of positions.
func (n *indexNote) starts() []int64 {
	starts := make([]int64, len(n.Files)+1)
	for i, f := range n.Files {
		starts[i+1] = starts[i] + int64(f.Rows)
	}
	return starts
}

func (n *indexNote) codedDimension() int {
	if n.metric == vecsearch.Cosine {
		return n.Dimension + 1
	}
	return n.Dimension
}

// coded returns vectors as the index holds them. For cosine, that is at length
// one, where squared distance is twice the cosine distance. A zero vector lies
// on an axis of its own, and so at right angles to all others.
func (n *indexNote) coded(values []float32) []float32 {
	if n.metric != vecsearch.Cosine {
		return values
	}
	dim := n.Dimension
	units := make([]float32, len(values)/dim*(dim+1))
	for unit := units; len(values) > 0; values, unit = values[dim:], unit[dim+1:] {
		var square float64
		for _, x := range values[:dim] {
			square += float64(x) * float64(x)
		}
		if square == 0 {
			unit[dim] = 1
			continue
		}
		scale := 1 / math.Sqrt(square)
		for i, x := range values[:dim] {
			unit[i] = float32(float64(x) * scale)
		}
	}
	return units
}

// Close releases the index once the calls under way have ended. It leaves the
// table open.
func (ix *Index) Close() error { return ix.file.Swap(nil).close() }

// IndexStats describes an index and how well it fits its table.
type IndexStats struct {
	Spec       IndexSpec // with the defaults filled in
	Dimension  int
	Vectors    int64 // in the index, deleted ones included
	Bytes      int64 // of the index
	CacheBytes int64 // of the page locations and dictionaries that the table keeps
	// UnindexedFiles counts the files that are searched exactly, until the index
	// is built again.
	UnindexedFiles int
	// Reused is false if BuildIndex had to make this index, and true if it was found.
	Reused bool
}

// Stats describes the index against the table as it is now.
func (ix *Index) Stats(ctx context.Context) (IndexStats, error) {
	c, err := ix.cover(ctx)
	if err != nil {
		return IndexStats{}, err
	}
	defer c.release()
	f := c.index
	return IndexStats{
		Spec:      IndexSpec{Column: f.Column, Metric: freshet.Metric(f.metric.String()), Lists: f.Lists, SubVectors: f.SubVectors},
		Dimension: f.Dimension, Vectors: int64(f.Rows), Bytes: f.size, CacheBytes: ix.table.cache.Size(),
		UnindexedFiles: len(c.unindexed), Reused: ix.reused,
	}, nil
}

// A coverage lays an index over a snapshot.
type coverage struct {
	index     *indexFile
	snapshot  *snapshot
	col       int
	live      *mask.Mask  // of the index's positions
	starts    []int64     // as indexNote.starts
	files     []*dataFile // for each indexed file, the snapshot's, or nil
	unindexed []*dataFile
}

func (c *coverage) release() {
	c.index.release()
	c.snapshot.release()
}

// cover returns the coverage of the table as it is now, for the caller to release.
func (ix *Index) cover(ctx context.Context) (*coverage, error) {
	f := ix.file.Load()
	if f == nil || !f.Acquire() {
		return nil, errs.New(errs.ErrClosed, "the index is closed")
	}
	s, err := ix.table.snapshot(ctx)
	if err != nil {
		f.release()
		return nil, err
	}
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if ix.last == nil || ix.last.snapshot != s {
		c := &coverage{index: f, snapshot: s}
		if err := c.match(ctx); err != nil {
			c.release()
			return nil, err
		}
		ix.last = c
	}
	return ix.last, nil
}

// match finds which indexed files the snapshot still has unchanged. The positions of the
// others are dead, and the snapshot's remaining files are left to an exact search.
func (c *coverage) match(ctx context.Context) (err error) {
	s := c.snapshot
	if c.col, err = s.vectorColumn(c.index.Column); err != nil {
		return fmt.Errorf("the index no longer fits its table: %w", err)
	}
	err = parallel.Limit(ctx, s.table.workers(), len(s.files), func(i int) error {
		_, err := s.deleted(ctx, s.files[i])
		return err
	})
	if err != nil {
		return err
	}
	c.starts = c.index.starts()
	positions := c.starts[len(c.index.Files)]
	dead, covered := make([]uint64, (positions+63)/64), make([]bool, len(s.files))
	for i, indexed := range c.index.Files {
		file := s.file(indexed.Name)
		if file != nil && file.stamp == indexed.Stamp {
			covered[file.index] = true
			markDeleted(dead, c.starts[i], *file.deleted.Peek(), 0, int(indexed.Rows))
		} else {
			file = nil
			for p := c.starts[i]; p < c.starts[i+1]; p++ {
				dead[p/64] |= 1 << (p % 64)
			}
		}
		c.files = append(c.files, file)
	}
	c.live = mask.FromDead(int(positions), dead)
	c.unindexed = slices.DeleteFunc(slices.Clone(s.files), func(f *dataFile) bool { return covered[f.index] })
	return nil
}
