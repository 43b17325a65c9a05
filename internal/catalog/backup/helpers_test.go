package backup_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/store"
)

var (
	ctx    = context.Background()
	manual = freshet.Option(func(c *engine.Config) { c.Manual = true })
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

// check ends a test whose set-up has failed.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// newObjects returns an object store: one that is neither a disk nor mapped.
func newObjects() store.Store { return struct{ store.Store }{store.NewMemory()} }

func newDisk() store.Store { return disk.New(vfs.NewMem(), "/db") }

func onEachStore(t *testing.T, test func(t *testing.T, newStore func() store.Store)) {
	t.Run("disk", func(t *testing.T) { t.Parallel(); test(t, newDisk) })
	t.Run("objects", func(t *testing.T) { t.Parallel(); test(t, newObjects) })
}

// An image is the objects of a store.
type image map[string][]byte

func imageOf(st store.Store) image {
	im := image{}
	for _, o := range must(st.List(ctx, "")) {
		if o.Name != "reserve" {
			im[o.Name] = must(st.Get(ctx, o.Name))
		}
	}
	return im
}

// in stores the image, with other bytes for one object. Nil leaves that out.
func (im image) in(st store.Store, name string, data []byte) store.Store {
	im = maps.Clone(im)
	if im[name] = data; data == nil {
		delete(im, name)
	}
	for name, data := range im {
		check(st.Put(ctx, name, data))
	}
	return st
}

func flipped(data []byte, at int) []byte {
	data = slices.Clone(data)
	data[at] ^= 1 << (at % 8)
	return data
}

func flip(st store.Store, name string, at int64) {
	check(st.Put(ctx, name, flipped(must(st.Get(ctx, name)), int(at))))
}

func headOf(st store.Store) *manifest.Manifest {
	return must((&catalog.Chain{Store: st, Dir: manifest.Main}).Head(ctx))
}

type item struct {
	ID    int64     `freshet:"id"`
	V     int64     `freshet:"v"`
	Title string    `freshet:"title"`
	Vec   []float32 `freshet:"vec"`
}

var itemSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "v", Type: arrow.PrimitiveTypes.Int64},
	{Name: "title", Type: arrow.BinaryTypes.String},
	{Name: "vec", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)},
}, nil)

var (
	plainSpec   = freshet.TableSpec{Schema: itemSchema, Key: []string{"id"}}
	indexedSpec = freshet.TableSpec{Schema: itemSchema, Key: []string{"id"}, Indexes: []freshet.Index{
		freshet.VectorIndex("vec", freshet.L2), freshet.OrderedIndex("v"), freshet.TextIndex("title"),
	}}
)

// items returns version v of the keys [from, to).
func items(t *freshet.Table, v, from, to int64) arrow.RecordBatch {
	var rows []item
	for id := from; id < to; id++ {
		rows = append(rows, item{id, v, fmt.Sprintf("item %d version %d", id, v), []float32{float32(id), float32(v)}})
	}
	return must(freshet.FromStructs(t, rows))
}

func put(t *freshet.Table, v, from, to int64) { check(t.Upsert(ctx, items(t, v, from, to))) }

func remove(t *freshet.Table, from, to int64) {
	must(t.DeleteWhere(ctx, "id >= ? AND id < ?", from, to))
}

// rowsOf returns the rows that a filter keeps, as sorted text.
func rowsOf(t *freshet.Table, where string) (rows []string, err error) {
	for row, err := range freshet.ScanStructs[item](ctx, t, freshet.Query{Where: where}) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, fmt.Sprint(t.Name(), row))
	}
	slices.Sort(rows)
	return rows, nil
}

// contents returns the rows of every table.
func contents(db *freshet.DB) (rows []string) {
	for _, name := range db.Tables() {
		rows = append(rows, must(rowsOf(must(db.Table(name)), ""))...)
	}
	return rows
}

func names(damage []freshet.Damage) string {
	var list []string
	for _, d := range damage {
		list = append(list, d.Object)
	}
	return strings.Join(list, " ")
}
