package vecsearch

import (
	"cmp"
	"context"
	"io"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/index/hnsw"
	"github.com/freshet-db/freshet/internal/index/partition"
	"github.com/freshet-db/freshet/scan"
)

// Config describes an index.
type Config struct {
	Metric Metric
	Dim    int

	// Coder selects the graph of github.com/coder/hnsw instead of Freshet's own.
	// That package does not build on Windows, where such an index holds nothing
	// and its rows are searched exactly.
	Coder bool

	// M is the number of links that a new row is given, from 2 to 256. Zero means 16.
	M int

	// EfConstruction is the number of rows from which those links are chosen.
	// Zero means 100.
	EfConstruction int

	// Codebook, if set, makes the index hold short codes by partition instead of a
	// graph, and the three settings above are ignored. Codes are made some dozens of
	// times faster, and a search of many sources costs little more than one of one.
	Codebook *Codebook
}

const (
	maxM   = 256
	maxDim = 1 << 24
)

func (c Config) graphConfig() hnsw.Config {
	m := cmp.Or(c.M, 16)
	return hnsw.Config{Metric: hnsw.Metric(c.Metric), Dim: c.Dim, M: m, EfConstruction: max(cmp.Or(c.EfConstruction, 100), m)}
}

func (c Config) validate() error {
	switch {
	case c.Metric > Dot:
		return errs.Invalid("vector index: %v is not a metric", c.Metric)
	case c.Dim < 1 || c.Dim > maxDim:
		return errs.Invalid("vector index: the dimension is %d, and must be from 1 to %d", c.Dim, maxDim)
	case c.M < 0 || c.M == 1 || c.M > maxM:
		return errs.Invalid("vector index: M is %d, and must be from 2 to %d", c.M, maxM)
	case c.EfConstruction < 0:
		return errs.Invalid("vector index: EfConstruction is %d, and must be positive", c.EfConstruction)
	case c.Codebook != nil && (c.Codebook.book == nil || c.Codebook.metric != c.Metric || c.Codebook.book.Dim() != c.Dim):
		return errs.Invalid("vector index: the codebook is not for %v in %d dimensions", c.Metric, c.Dim)
	}
	return nil
}

// BytesPerRow estimates the memory that an index takes for each row while it is built.
func (c Config) BytesPerRow() int {
	if c.Codebook != nil {
		return 2 * partition.BytesPerRow(c.Dim)
	}
	if c.Coder {
		return coderBytesPerRow(c.graphConfig())
	}
	return c.graphConfig().BytesPerRow()
}

// A body is what an index holds: a graph, or codes.
type body interface {
	Covered() int
	Size() int64
	io.WriterTo
}

// A graph proposes near rows. Freshet's own and coder/hnsw both fit it.
type graph interface {
	Extend(ctx context.Context, rows hnsw.Rows, upTo, workers int) error
	body

	// search begins a walk, or returns nil to leave the rows to an exact scan.
	search(r *hnsw.Request) walk
}

// A walk is a search under way in one graph. See [hnsw.Walk].
type walk interface {
	Step() bool
	Finish() bool
	Candidates(dst []hnsw.Candidate) []hnsw.Candidate
	Route() (walked, scanned bool)
	Close()
}

type ownGraph struct{ *hnsw.Graph }

func (g ownGraph) search(r *hnsw.Request) walk { return g.Search(r) }

// An Index speeds up searches of the positions [0, Covered()) of one source.
// It holds dead rows too, so it serves every snapshot of that source. It is safe
// for concurrent use.
type Index struct {
	cfg    Config
	graph  graph            // nil if it has codes
	codes  *partition.Codes // nil if it has a graph
	strays atomic.Bool      // some finite vector is left out; see Metric.forIndex
}

// NewIndex returns an index that covers nothing.
func NewIndex(cfg Config) *Index {
	switch {
	case cfg.Codebook != nil:
		return &Index{cfg: cfg, codes: cfg.Codebook.book.NewCodes()}
	case cfg.Coder:
		return &Index{cfg: cfg, graph: newCoderGraph(cfg.graphConfig())}
	}
	return &Index{cfg: cfg, graph: ownGraph{hnsw.New(cfg.graphConfig())}}
}

func (x *Index) body() body {
	if x.codes != nil {
		return x.codes
	}
	return x.graph
}

// Covered returns the number of positions indexed. It never falls.
func (x *Index) Covered() int { return x.body().Covered() }

// Size returns the bytes that the index holds on the heap. Data that LoadIndex
// uses in place does not count.
func (x *Index) Size() int64 { return x.body().Size() }

// Extend adds the rows [Covered(), upTo) of column col, on up to workers
// goroutines, leaving out vectors that are NULL or not finite. Searches go on
// meanwhile. After an error, the context's included, it can be called again.
//
// It keeps nothing of src, so each call may bring another source with the same
// rows at the same positions. It may read rows below Covered again.
func (x *Index) Extend(ctx context.Context, src scan.Source, col, upTo, workers int) (err error) {
	defer parallel.Guard().End(&err)
	if err := x.cfg.validate(); err != nil {
		return err
	}
	first := newReader(src, col, x.cfg.Dim)
	if upTo > min(first.rows(), hnsw.MaxRows) {
		return errs.Invalid("cannot index %d rows of %s: it has %d, and an index holds up to %d", upTo, src.Name(), first.rows(), hnsw.MaxRows)
	}
	open := func() partition.Rows {
		r, buf := first, make([]float32, x.cfg.Dim)
		return func(pos int) ([]float32, error) {
			v, err := r.vector(ctx, pos, buf)
			if v == nil {
				return nil, err
			}
			v, stray := x.cfg.Metric.forIndex(buf, v)
			if stray {
				x.strays.Store(true)
			}
			return v, nil
		}
	}
	if x.codes != nil {
		return x.codes.Extend(ctx, open, upTo, workers)
	}
	return x.graph.Extend(ctx, hnsw.Rows(open()), upTo, workers)
}

// Prune returns a copy of an index with a Codebook that has only the rows in keep.
// It searches faster, but serves only snapshots in which the others are dead.
func (x *Index) Prune(ctx context.Context, keep *scan.Mask) (_ *Index, err error) {
	defer parallel.Guard().End(&err)
	if x.codes == nil {
		return nil, errs.Invalid("a graph needs its dead rows, and cannot be pruned")
	}
	if err := x.cfg.validate(); err != nil {
		return nil, err
	}
	pruned := &Index{cfg: x.cfg}
	pruned.strays.Store(x.strays.Load())
	if pruned.codes, err = x.codes.Prune(ctx, keep); err != nil {
		return nil, err
	}
	return pruned, nil
}

// Adopt is Extend for rows that are copies, in order, of the rows in keep of the
// source of another index: it takes their codes, and reads no vector. It reports
// false, and does nothing, unless from has x's Codebook and covers them all.
func (x *Index) Adopt(ctx context.Context, from *Index, keep *scan.Mask) (ok bool, err error) {
	defer parallel.Guard().End(&err)
	if x.codes == nil || from == nil || from.cfg.Codebook != x.cfg.Codebook || from.Covered() < keep.Len() {
		return false, nil
	}
	if err := x.cfg.validate(); err != nil {
		return false, err
	}
	if from.strays.Load() {
		x.strays.Store(true)
	}
	err = x.codes.Append(ctx, from.codes, keep)
	return err == nil, err
}
