package vecsearch

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/hnsw"
	"github.com/freshet-db/freshet/internal/parallel"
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
	}
	return nil
}

// BytesPerRow estimates the memory that an index takes for each row while it is built.
func (c Config) BytesPerRow() int {
	if c.Coder {
		return coderBytesPerRow(c.graphConfig())
	}
	return c.graphConfig().BytesPerRow()
}

// A graph proposes near rows. Freshet's own and coder/hnsw both fit it.
type graph interface {
	Extend(ctx context.Context, rows hnsw.Rows, upTo, workers int) error
	Covered() int
	Size() int64
	io.WriterTo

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
	graph  graph
	strays atomic.Bool // some finite vector is not in the graph; see Metric.forGraph
}

// NewIndex returns an index that covers nothing.
func NewIndex(cfg Config) *Index {
	if cfg.Coder {
		return &Index{cfg: cfg, graph: newCoderGraph(cfg.graphConfig())}
	}
	return &Index{cfg: cfg, graph: ownGraph{hnsw.New(cfg.graphConfig())}}
}

// Covered returns the number of positions indexed. It never falls.
func (x *Index) Covered() int { return x.graph.Covered() }

// Size returns the bytes that the index holds on the heap. Data that LoadIndex
// uses in place does not count.
func (x *Index) Size() int64 { return x.graph.Size() }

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
	r, buf := newReader(src, col, x.cfg.Dim), make([]float32, x.cfg.Dim)
	if upTo > min(r.rows(), hnsw.MaxRows) {
		return errs.Invalid("cannot index %d rows of %s: it has %d, and an index holds up to %d", upTo, src.Name(), r.rows(), hnsw.MaxRows)
	}
	return x.graph.Extend(ctx, func(pos int) ([]float32, error) {
		v, err := r.vector(ctx, pos)
		if v == nil {
			return nil, err
		}
		norm := wideNorm(v)
		if !finite(norm) {
			return nil, nil
		}
		if v = x.cfg.Metric.forGraph(buf, v, norm); v == nil {
			x.strays.Store(true)
		}
		return v, nil
	}, upTo, workers)
}

const (
	magic         = "FRESHVEC"
	formatVersion = 1
)

// A header starts a stored index, and the graph follows it on a cache line.
type header struct {
	Magic   [8]byte
	Version uint32
	Shape   shape
	Strays  bool
	_       [41]byte
}

// A shape is the part of a Config that the stored bytes depend on.
type shape struct {
	Dim, M uint32
	Metric Metric
	Coder  bool
}

func (c Config) shape() shape {
	return shape{uint32(c.Dim), uint32(c.graphConfig().M), c.Metric, c.Coder}
}

// WriteTo stores the index for LoadIndex. It must not run beside Extend. It adds
// no checksum: that is for whoever keeps the bytes.
func (x *Index) WriteTo(w io.Writer) (int64, error) {
	if err := x.cfg.validate(); err != nil {
		return 0, err
	}
	head, err := binary.Append(nil, binary.LittleEndian, &header{
		Magic: [8]byte([]byte(magic)), Version: formatVersion, Shape: x.cfg.shape(), Strays: x.strays.Load(),
	})
	if err != nil {
		return 0, err
	}
	n, err := w.Write(head)
	if err != nil {
		return int64(n), err
	}
	rest, err := x.graph.WriteTo(w)
	return int64(n) + rest, err
}

// LoadIndex returns the index that WriteTo stored in data. Errors call it name.
// The index reads data in place, fastest if it is aligned to 64 bytes, and never
// writes to it; data must outlive the index, unchanged.
func LoadIndex(cfg Config, name string, data []byte) (*Index, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	var h header
	n, err := binary.Decode(data, binary.LittleEndian, &h)
	switch {
	case err != nil || string(h.Magic[:]) != magic || h.Version == 0:
		return nil, errs.Corrupt(name, "it is not a vector index")
	case h.Version > formatVersion:
		return nil, errs.NewerFormat(name, int(h.Version), formatVersion)
	case h.Shape != cfg.shape():
		return nil, errs.Corrupt(name, "it was built as %+v, not %+v", h.Shape, cfg.shape())
	}
	if data = data[n:]; uintptr(unsafe.Pointer(unsafe.SliceData(data)))%8 != 0 {
		data = append(slices.Grow([]byte(nil), len(data)+16), data...)
	}
	x := &Index{cfg: cfg}
	x.strays.Store(h.Strays)
	if cfg.Coder {
		x.graph, err = loadCoderGraph(cfg.graphConfig(), data)
	} else {
		var g ownGraph
		g.Graph, err = hnsw.Load(cfg.graphConfig(), data)
		x.graph = g
	}
	if err != nil {
		return nil, errs.Corrupt(name, "%w", err)
	}
	return x, nil
}
