package vecsearch

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/index/hnsw"
)

// coder/hnsw does not build on Windows. A coderGraph here only counts its rows,
// so that nobody waits for it, and leaves every search to an exact scan.
type coderGraph struct{ covered atomic.Int64 }

func newCoderGraph(hnsw.Config) *coderGraph { return new(coderGraph) }
func coderBytesPerRow(hnsw.Config) int      { return 0 }

func (g *coderGraph) Covered() int              { return int(g.covered.Load()) }
func (g *coderGraph) Size() int64               { return 0 }
func (g *coderGraph) search(*hnsw.Request) walk { return nil }

func (g *coderGraph) Extend(ctx context.Context, _ hnsw.Rows, upTo, _ int) error {
	g.covered.Store(max(g.covered.Load(), int64(upTo)))
	return ctx.Err()
}

// WriteTo stores the number of positions covered, with no graph after it.
func (g *coderGraph) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(binary.LittleEndian.AppendUint32(nil, uint32(g.Covered())))
	return int64(n), err
}

func loadCoderGraph(_ hnsw.Config, data []byte) (graph, error) {
	if len(data) < 4 {
		return nil, errors.New("its coder/hnsw graph is not valid")
	}
	g := new(coderGraph)
	g.covered.Store(int64(binary.LittleEndian.Uint32(data)))
	return g, nil
}
