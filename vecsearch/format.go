package vecsearch

import (
	"context"
	"encoding/binary"
	"io"
	"slices"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/index/hnsw"
)

var (
	indexMagic    = [8]byte([]byte("FRESHVEC"))
	codebookMagic = [8]byte([]byte("FRESHCBK"))
)

// The versions. A graph is still written as the first release reads it.
const (
	graphVersion = 1
	codesVersion = 2
)

func (c Config) version() uint32 {
	if c.Codebook != nil {
		return codesVersion
	}
	return graphVersion
}

// A header starts a stored index or codebook, and the rest follows on a cache line.
type header struct {
	Magic   [8]byte
	Version uint32
	Shape   shape
	Strays  bool
	_       [41]byte
}

const headerSize = 64

// A shape is the part of a Config that the stored bytes depend on.
type shape struct {
	Dim, M uint32 // M is zero for codes
	Metric Metric
	Coder  bool
}

func (c Config) shape() shape {
	if c.Codebook != nil {
		return shape{Dim: uint32(c.Dim), Metric: c.Metric}
	}
	return shape{uint32(c.Dim), uint32(c.graphConfig().M), c.Metric, c.Coder}
}

func (h *header) write(w io.Writer, body io.WriterTo) (int64, error) {
	if err := binary.Write(w, binary.LittleEndian, h); err != nil {
		return 0, err
	}
	n, err := body.WriteTo(w)
	return headerSize + n, err
}

func readHeader(name string, data []byte, magic [8]byte, newest uint32) (h header, rest []byte, err error) {
	switch _, err := binary.Decode(data, binary.LittleEndian, &h); {
	case err != nil || h.Magic != magic || h.Version == 0:
		return h, nil, errs.Corrupt(name, "it is not a vector index")
	case h.Version > newest:
		return h, nil, errs.NewerFormat(name, int(h.Version), int(newest))
	}
	return h, data[headerSize:], nil
}

// WriteTo stores the index for LoadIndex. It must not run beside Extend. It adds
// no checksum of the whole: that is for whoever keeps the bytes.
func (x *Index) WriteTo(w io.Writer) (int64, error) {
	if err := x.cfg.validate(); err != nil {
		return 0, err
	}
	h := header{Magic: indexMagic, Version: x.cfg.version(), Shape: x.cfg.shape(), Strays: x.strays.Load()}
	//mutant:stored-index-forgets-strays
	return h.write(w, x.body())
}

// startIndex returns an index with no body yet, and the data after its header.
func startIndex(cfg Config, name string, data []byte) (*Index, []byte, error) {
	h, data, err := readHeader(name, data, indexMagic, cfg.version())
	if err != nil {
		return nil, nil, err
	}
	if h.Shape != cfg.shape() {
		return nil, nil, errs.Corrupt(name, "it was built as %+v, not %+v", h.Shape, cfg.shape())
	}
	x := &Index{cfg: cfg}
	x.strays.Store(h.Strays)
	return x, data, nil
}

// LoadIndex returns the index that WriteTo stored in data. Errors call it name.
// The index reads data in place, fastest if it is aligned to 64 bytes, and never
// writes to it; data must outlive the index, unchanged.
func LoadIndex(cfg Config, name string, data []byte) (*Index, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	x, data, err := startIndex(cfg, name, data)
	if err != nil {
		return nil, err
	}
	if uintptr(unsafe.Pointer(unsafe.SliceData(data)))%8 != 0 {
		data = append(slices.Grow([]byte(nil), len(data)+16), data...)
	}
	switch {
	case cfg.Codebook != nil:
		x.codes, err = cfg.Codebook.book.Load(data)
	case cfg.Coder:
		x.graph, err = loadCoderGraph(cfg.graphConfig(), data)
	default:
		var g ownGraph
		g.Graph, err = hnsw.Load(cfg.graphConfig(), data)
		x.graph = g
	}
	if err != nil {
		return nil, errs.Corrupt(name, "%w", err)
	}
	return x, nil
}

// OpenIndex is LoadIndex for an index with a Codebook that is slow to read whole.
// It calls readAt for the head now, and during searches, from many goroutines, for
// the parts that they need. It checks each part, and keeps it.
func OpenIndex(ctx context.Context, cfg Config, name string, readAt func(ctx context.Context, p []byte, offset int64) error) (*Index, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if cfg.Codebook == nil {
		return nil, errs.Invalid("%s: a graph cannot be read in parts", name)
	}
	book := cfg.Codebook.book
	head := make([]byte, headerSize+book.HeadSize())
	if err := readAt(ctx, head, 0); err != nil {
		return nil, err
	}
	x, data, err := startIndex(cfg, name, head)
	if err != nil {
		return nil, err
	}
	body := int64(len(head))
	x.codes, err = book.Open(name, data, func(ctx context.Context, p []byte, offset int64) error { return readAt(ctx, p, body+offset) })
	if err != nil {
		return nil, errs.Corrupt(name, "%w", err)
	}
	return x, nil
}
