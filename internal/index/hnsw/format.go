package hnsw

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/wire"
)

// A stored graph is this header and then the view's arrays, in the order of
// sections, each padded with zeros to a cache line. All is little-endian.
type header struct {
	Rows     uint32
	Entry    uint32
	Height   uint8
	Coded    bool
	HasTwins bool
	Sketched bool
	_        [52]byte
	Hubs     [maxHubs]hub
}

const cacheLine = 64

// A section is one array of a view, at the length that its rows need.
type section struct {
	size  int
	bytes func() []byte
	place func(data []byte) // makes the array an alias of data
}

func sectionOf[T any](s *[]T, n int) section {
	var elem T
	return section{
		size:  n * int(unsafe.Sizeof(elem)),
		bytes: func() []byte { return bytesOf((*s)[:n]) },
		place: func(data []byte) {
			if n > 0 {
				*s = unsafe.Slice((*T)(unsafe.Pointer(&data[0])), n)
			}
		},
	}
}

func (s section) padding() int { return -s.size & (cacheLine - 1) }

func (v *view) sections() []section {
	all := []section{sectionOf(&v.twin, v.n)}
	for l := range v.links {
		all = append(all, sectionOf(&v.links[l], v.linksLen(l, v.n)))
	}
	all = append(all, v.space.sections(v.n)...)
	if v.sketch.exists() {
		all = slices.Concat(all, v.sketch.axes.sections(sketchAxes), v.sketch.short.sections(v.n))
	}
	return all
}

func (s *space) sections(n int) []section {
	if !s.coded {
		return []section{sectionOf(&s.floats, n*s.dim)}
	}
	return []section{sectionOf(&s.centre, s.dim), sectionOf(&s.terms, n), sectionOf(&s.codes, n*s.width())}
}

// WriteTo stores the graph, without its Config. It waits for a running Extend.
func (g *Graph) WriteTo(w io.Writer) (total int64, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	v := g.view.Load()
	head, err := binary.Append(nil, binary.LittleEndian, &header{
		Rows: uint32(v.n), Entry: v.entry, Height: uint8(v.height), Hubs: v.hubs,
		Coded: v.coded, HasTwins: v.hasTwins, Sketched: v.sketch.exists(),
	})
	if err != nil {
		return 0, err
	}
	pieces := [][]byte{head}
	for _, s := range v.sections() {
		pieces = append(pieces, s.bytes(), make([]byte, s.padding()))
	}
	return wire.WriteAll(w, pieces...)
}

// Load returns the graph stored in data, which is 8-aligned. The graph reads it
// in place, and never writes to it.
func Load(cfg Config, data []byte) (*Graph, error) {
	var h header
	n, err := binary.Decode(data, binary.LittleEndian, &h)
	if err != nil || h.Rows > MaxRows || h.Height > maxHeight || h.Coded && !worthCoding(cfg.Dim) || h.Sketched && !h.Coded {
		return nil, errors.New("the graph's header is not valid")
	}
	data = data[n:]
	v := &view{
		Config: cfg, space: space{dim: cfg.Dim, coded: h.Coded},
		n: int(h.Rows), height: int(h.Height), entry: h.Entry, hasTwins: h.HasTwins, hubs: h.Hubs,
	}
	if h.Sketched {
		v.sketch = emptySketch(cfg.Dim)
	}
	for _, s := range v.sections() {
		if s.size+s.padding() > len(data) {
			return nil, fmt.Errorf("it is too short for a graph of %d rows", v.n)
		}
		s.place(data)
		data = data[s.size+s.padding():]
	}
	if len(data) > 0 {
		return nil, fmt.Errorf("%d bytes follow the graph", len(data))
	}
	if !v.closed() {
		return nil, fmt.Errorf("a link leads outside the graph's %d rows", v.n)
	}
	v.updateFringe(0)
	g := &Graph{cfg: cfg}
	g.view.Store(v)
	return g, nil
}

// closed reports whether every reference to a node is within the view.
func (v *view) closed() bool {
	n := uint32(v.n)
	if n == 0 {
		return v.height == 0
	}
	top := v.entry
	for _, h := range v.hubs {
		top = max(top, h.Node)
	}
	for _, l := range v.links {
		top = max(top, slices.Max(l))
	}
	return top < n && !slices.ContainsFunc(v.twin, func(t uint32) bool { return t >= n && t != absent })
}
