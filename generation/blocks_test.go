package generation

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only demotes what pools hold
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Uncounted, the arrays and metadata of these files would take thirty times the budget.
func TestWideFilesStayWithinTheBudget(t *testing.T) {
	const files, blocks, width, added, total = 8, 25, 200, 50, 1 << 20
	var fields []arrow.Field
	for col := range width {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", col), Type: arrow.PrimitiveTypes.Int64, Nullable: col > 0})
	}
	written := must(schema.New("t", schema.Spec{Schema: arrow.NewSchema(fields, nil), Key: []string{"c0"}}))
	for col := range added {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("added", col), Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	}
	shown := must(schema.New("t", schema.Spec{Schema: arrow.NewSchema(fields, nil), Key: []string{"c0"}}))
	shown.Version++

	mapped, infos := store.NewMemory(), make([]Info, files)
	for i := range infos {
		infos[i] = must(genfile.Write(ctx, mapped, fmt.Sprint(i), definition.New(written, pkhash.Hasher{}, sizes.Default()), func(w *genfile.Writer) (err error) {
			for block := range blocks {
				cols := make([]arrow.Array, width)
				for col := range cols {
					cols[col] = column.Numbers(arrow.PrimitiveTypes.Int64, []int64{int64(block*width + col)})
				}
				err = errors.Join(err, w.WriteBlock(cols))
			}
			return err
		}))
	}
	for name, st := range map[string]store.Store{"mapped": mapped, "remote": struct{ store.Store }{mapped}} {
		t.Run(name, func(t *testing.T) {
			pool, def := &blob.Pool{Store: st, Budget: budget.New(total)}, definition.New(shown, pkhash.Hasher{}, sizes.Default())
			before := liveHeap()
			var gens []*Generation
			for _, info := range infos {
				gens = append(gens, must(NewHandle(pool, def, info, Options{}).Open(ctx)))
			}
			for _, g := range append(gens, gens[0]) { // by then, all of the first is evicted
				for block := range blocks {
					for col := range fields {
						a := must(g.Column(ctx, block, col)).(*array.Int64)
						if a.IsNull(0) != (col >= width) || col < width && a.Value(0) != int64(block*width+col) || g.Stats(block, col) == nil {
							t.Fatalf("column %d of block %d is %v, with the statistics %v", col, block, a, g.Stats(block, col))
						}
					}
				}
			}
			if held, counted := liveHeap()-before, pool.Budget.Cached(); held > total || counted < held/2 || counted > total {
				t.Errorf("%d bytes are held and %d counted, under a budget of %d", held, counted, total)
			}
			for _, g := range gens {
				_ = g.Close()
			}
			if left := pool.Budget.Cached(); left != 0 {
				t.Errorf("%d bytes are cached of files that are closed", left)
			}
		})
	}
}
