package generation_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var columns = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "n", Type: arrow.PrimitiveTypes.Int32, Nullable: true},
	{Name: "nothing", Type: arrow.Null, Nullable: true},
	{Name: "tags", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.ListOf(arrow.FixedWidthTypes.Boolean)), Nullable: true},
	{Name: "point", Type: arrow.StructOf(
		arrow.Field{Name: "name", Type: arrow.BinaryTypes.LargeString, Nullable: true},
		arrow.Field{Name: "at", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), Nullable: true}), Nullable: true},
}, nil)

// batch has key 1 twice.
var batch, _, _ = array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(`[
	{"id": 1, "n": -5, "tags": [{"key": "a", "value": [true, null]}], "point": {"name": "x", "at": [1, 2]}},
	{"id": 2, "tags": []},
	{"id": 1, "n": 7, "point": {"name": ""}}]`))

// flushed stores some copies of batch as the generation "g".
func flushed(t *testing.T, st store.Store, zstd bool, copies int) (*schema.Table, genfile.Info) {
	def := must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}, Zstd: zstd}))
	table := memtable.Start(definition.New(def, pkhash.Hasher{}, sizes.Default()), memtable.Options{})
	for range copies {
		if err := table.Upsert(batch); err != nil {
			t.Fatal(err)
		}
	}
	return def, must(flush.Memtable(t.Context(), st, "g", table.View()))
}

func TestArrivalOrderAndNewestPerKey(t *testing.T) {
	const copies = 6000 // two blocks
	for i, st := range []store.Store{store.NewLocal(t.TempDir()), struct{ store.Store }{store.NewMemory()}} {
		for _, zstd := range []bool{false, true} {
			t.Run(fmt.Sprintf("mapped=%v,zstd=%v", i == 0, zstd), func(t *testing.T) {
				ctx := t.Context()
				flushed(t, st, zstd, copies)
				defer func() { _ = st.Delete(ctx, "g") }()
				g := must(generation.Open(ctx, st, "g"))
				defer g.Close()
				if live := must(g.Live(ctx)).AppendLive(nil, 0, 3*copies); !slices.Equal(live, []uint32{3*copies - 2, 3*copies - 1}) {
					t.Errorf("the live positions are %v", live)
				}
				plain := must(ipc.NewFileReader(bytes.NewReader(must(st.Get(ctx, "g")))))
				defer plain.Close()
				if plain.NumRecords() != 2 || len(g.Bounds()) != 3 {
					t.Fatalf("%d record batches, and the blocks %v", plain.NumRecords(), g.Bounds())
				}
				for col := range batch.Columns() {
					all := must(array.Concatenate(slices.Repeat(batch.Columns()[col:col+1], copies), memory.DefaultAllocator))
					for block := range 2 {
						want := array.NewSlice(all, int64(g.Bounds()[block]), int64(g.Bounds()[block+1]))
						if !array.Equal(must(g.Column(ctx, block, col)), want) || g.Stats(block, col).Nulls != want.NullN() {
							t.Errorf("column %d of block %d differs", col, block)
						}
						if !array.Equal(must(plain.RecordBatch(block)).Column(col), want) {
							t.Errorf("column %d of block %d differs in Arrow's reader", col, block)
						}
					}
				}
			})
		}
	}
}

func TestLaterSchema(t *testing.T) {
	ctx, st := t.Context(), store.NewMemory()
	def, info := flushed(t, st, false, 1)
	def = must(def.Alter(
		schema.RenameColumn("n", "m"), schema.WidenColumn("m", arrow.PrimitiveTypes.Int64),
		schema.DropColumn("tags"), schema.AddColumn(columns.Field(3))))
	g := must(generation.NewHandle(st, definition.New(def, pkhash.Hasher{}, sizes.Default()), info, generation.Options{}).Open(ctx))
	defer g.Close()
	if widened := must(g.Column(ctx, 0, 1)); widened.String() != "[-5 (null) 7]" || widened.DataType().ID() != arrow.INT64 || g.Stats(0, 1) != nil {
		t.Errorf("the widened column is %s %v, with the statistics %v", widened.DataType(), widened, g.Stats(0, 1))
	}
	if added := must(g.Column(ctx, 0, 4)); added.NullN() != 3 || g.Stats(0, 4).Nulls != 3 {
		t.Errorf("a column with the name of a dropped one is %v", added)
	}
}

// Without a manifest, the file's own trailer must vouch for all that is read.
func TestDamageToALoneGeneration(t *testing.T) {
	ctx, st := t.Context(), store.NewMemory()
	flushed(t, st, false, 1)
	read := func(data []byte) (string, error) {
		if err := st.Put(ctx, "g", data); err != nil {
			return "", err
		}
		g, err := generation.Open(ctx, st, "g")
		if err != nil {
			return "", err
		}
		defer g.Close()
		live, err := g.Live(ctx)
		answer := fmt.Sprint(g.Schema())
		if err == nil {
			answer += fmt.Sprint(live.Dead())
		}
		for col := range columns.NumFields() {
			a, colErr := g.Column(ctx, 0, col)
			answer, err = answer+fmt.Sprint(a, g.Stats(0, col)), errors.Join(err, colErr)
		}
		return answer, err
	}
	whole := must(st.Get(ctx, "g"))
	want := must(read(whole))
	for at := 0; at < len(whole); at += 3 {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		for _, data := range [][]byte{flipped, whole[:at]} {
			if got, err := read(data); err == nil && got != want || err != nil && !errors.Is(err, errs.ErrCorrupt) {
				t.Fatalf("flipped or cut at %d: %v, %s", at, err, got)
			}
		}
	}
}
