package freshet_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/store"
)

// Each testdata/formatN has databases as the release of that format wrote them, and must open
// in every later one. Never write one again: a new format gets a folder of its own.
var writeFormat = flag.String("write-format", "", "write the sample databases to this new folder")

var formatClock = freshet.Option(func(c *engine.Config) {
	c.Manual, c.Now = true, func() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }
})

func TestReleasedFormats(t *testing.T) {
	if *writeFormat != "" {
		writeSample(t, *writeFormat)
	}
	for format := 1; format <= 2; format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) { openSample(t, format) })
	}
}

func copyOfSample(t *testing.T, format int) (dir string) {
	dir = t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/format", format))))
	return dir
}

func openSample(t *testing.T, format int) {
	dir, ctx := copyOfSample(t, format), t.Context()
	cursor, err := os.ReadFile(dir + "/cursor")
	check(t, err)

	// One database has its log in segments, and the other in slots.
	for _, st := range []store.Store{store.NewLocal(dir + "/disk"), struct{ store.Store }{store.NewLocal(dir + "/objects")}} {
		_, err := freshet.Verify(ctx, st)
		check(t, err)
		r := &rig{T: t, store: st, opts: []freshet.Option{formatClock}}
		r.db, err = freshet.OpenStore(ctx, st, formatClock)
		check(t, err)
		r.Table, err = r.db.Table("t")
		check(t, err)
		same(t, r.db.Stats().Format, format)
		same(t, r.db.Stats().Tables[1].MemtableRows, 2)
		if _, onDisk := st.(store.Mapper); onDisk {
			r.changes(string(cursor), "5 9 <nil> <nil> <nil> <nil> <nil> delete; 3 9 33 green hat [3 0] [3 0] <nil> upsert; 7 1 70 merged <nil> <nil> <nil> upsert")
		}
		r.inEveryLayout(func() { checkSample(r) })

		late := r.write(func(b *freshet.Batch) { b.Upsert(r.Table, r.rows("id ts", 4, 8, 5, 8)) }).Late
		same(t, late, 2)
		merged, err := r.db.MergeBranch(ctx, "side")
		check(t, err)
		same(t, merged.Upserted, 1)
		same(t, r.scan(freshet.Query{Where: "id > 6", Columns: []string{"id", "title"}}), "7 merged; 8 unmerged")
		check(t, r.db.Close())
	}
}

func checkSample(r *rig) {
	t, ctx := r.T, r.Context()
	same(t, r.scan(freshet.Query{}), "1 1 10 red shoes [1 0] [1 0] <nil>; 2 2 21 red hat [2 0] [2 0] <nil>; "+
		"6 1 1099511627776 <nil> <nil> <nil> noted; 3 9 33 green hat [3 0] [3 0] <nil>; 7 1 70 merged <nil> <nil> <nil>")
	same(t, r.scan(freshet.Query{Where: "price = 21", Columns: []string{"_rowid"}}), "5")
	for _, column := range []string{"vec", "coded"} {
		hits, err := r.Search(ctx, freshet.Nearest{Column: column, Vector: []float32{5, 0}, K: 2, Columns: []string{"id"}})
		check(t, err)
		same(t, show(hits), "3 4; 2 9")
	}
	hits, err := r.SearchText(ctx, freshet.Match{Text: "RED shoes", K: 5, Columns: []string{"id"}})
	check(t, err)
	same(t, hits.Column(0).String(), "[1 2]")
	offsets, err := r.db.Offsets(ctx)
	check(t, err)
	same(t, fmt.Sprint(offsets), "map[flushed:5 logged:7]")

	read := func(name string, opts ...freshet.AtOption) string {
		snap, err := r.db.Snapshot(ctx, opts...)
		check(t, err)
		defer snap.Close()
		table, err := snap.Table(name)
		check(t, err)
		reader, err := table.Scan(ctx, freshet.Query{})
		check(t, err)
		return drain(t, reader)
	}
	same(t, read("kinds"), "a 1970-01-02 00:00:00 +0000 UTC 1.50 [true <nil>] [{k map[n:1]}]; b 1970-01-03 00:00:00 +0000 UTC <nil> <nil> <nil>")
	same(t, read("t", freshet.At("first")), "1 1 10 red shoes [1 0] [1 0] x")
}

func writeSample(t *testing.T, dir string) {
	check(t, os.Mkdir(dir, 0o755))
	writeSampleTo(t, struct{ store.Store }{store.NewLocal(dir + "/objects")})
	cursor := writeSampleTo(t, store.NewLocal(dir+"/disk"))
	check(t, os.WriteFile(dir+"/cursor", []byte(cursor), 0o644))
	writeAdditions(t, store.NewLocal(dir+"/additions"))
	check(t, errors.Join(os.Remove(dir+"/disk/reserve"), os.Remove(dir+"/additions/reserve")))
}

func writeSampleTo(t *testing.T, st store.Store) (cursor string) {
	ctx := t.Context()
	open := func(opts ...freshet.Option) *rig {
		db, err := freshet.OpenStore(ctx, st, append(opts, formatClock)...)
		check(t, err)
		r := &rig{T: t, db: db}
		r.Table, _ = db.Table("t")
		return r
	}
	r := open()
	var err error
	r.Table, err = r.db.EnsureTable(ctx, "t", freshet.TableSpec{
		Schema: columns("id", i64, "ts", i64, "price", i32, "name", text, "vec", vec2, "coded", vec2, "note", text),
		Key:    []string{"id"}, OrderBy: "ts",
		Indexes: []freshet.Index{
			freshet.OrderedIndex("price"), freshet.TextIndex("name"),
			freshet.VectorIndex("vec", freshet.L2), freshet.VectorIndex("coded", freshet.L2, freshet.WithCoderGraph()),
		},
	})
	check(t, err)
	put := func(id, ts, price int, name string) {
		v := []float32{float32(id), 0}
		r.put("id ts price name vec coded note", id, ts, price, name, v, v, "x")
	}

	// A tag from beside the writer, which has a tail.
	put(1, 1, 10, "red shoes")
	beside := open(freshet.WithMaintenance())
	check(t, beside.db.CreateTag(ctx, "first"))
	check(t, beside.db.Close())

	// A compacted generation, with holes in its ids, a delete, and every index.
	put(2, 1, 20, "blue hat")
	put(3, 1, 30, "green hat")
	put(4, 1, 40, "red sock")
	put(5, 1, 50, "red shoes")
	put(2, 2, 21, "red hat")
	check(t, r.Delete(ctx, r.rows("id ts", 4, 9)))
	r.write(func(b *freshet.Batch) { b.Advance("flushed", 0, 5); b.Advance("reset", 0, 1) })
	check(t, r.db.Compact(ctx))

	// Older schemas, a generation's own deletion vector, and a stored one.
	check(t, r.Alter(ctx, freshet.WidenColumn("price", i64), freshet.RenameColumn("name", "title"),
		freshet.DropColumn("note"), freshet.AddColumn(arrow.Field{Name: "note", Type: text})))
	r.put("id ts price note", 6, 0, 0, nil, 6, 1, int64(1)<<40, "noted")
	check(t, r.Patch(ctx, r.rows("id ts price", 5, 2, 51)))

	s := columns("name", text, "day", arrow.FixedWidthTypes.Date32, "amount", &arrow.Decimal128Type{Precision: 9, Scale: 2},
		"flags", arrow.ListOf(arrow.FixedWidthTypes.Boolean), "attrs", arrow.MapOf(text, arrow.StructOf(arrow.Field{Name: "n", Type: i32})))
	kinds, err := r.db.EnsureTable(ctx, "kinds", freshet.TableSpec{Schema: s, Key: []string{"name", "day"}, Zstd: true})
	check(t, err)
	check(t, kinds.Upsert(ctx, fromJSON(t, s, `[{"name":"a", "day":1, "amount":"1.5", "flags":[true,null], "attrs":[{"key":"k","value":{"n":1}}]}]`)))

	// A branch that has been merged once, and has moved on since.
	check(t, r.db.CreateBranch(ctx, "side"))
	check(t, r.db.WaitForIndexes(ctx))
	cursor = r.changes("", "")
	check(t, r.Patch(ctx, r.rows("id ts price", 3, 9, 33)))
	side := open(freshet.WithBranch("side"))
	side.put("id ts price title", 7, 1, 70, "merged")
	_, err = r.db.MergeBranch(ctx, "side")
	check(t, err)
	side.put("id ts title", 8, 1, "unmerged")
	check(t, side.db.Close())

	// The log stays unflushed, with every kind of entry.
	r.write(func(b *freshet.Batch) {
		b.Delete(r.Table, r.rows("id ts", 5, 9))
		b.Upsert(kinds, fromJSON(t, s, `[{"name":"b", "day":2}]`))
		b.Advance("logged", 0, 7)
		b.ResetOffset("reset")
	})
	r.put("id ts", 5, 0) // late, so it logs nothing on a disk and a blank on an object store
	check(t, r.db.GC(ctx, freshet.Retain(0)))
	check(t, r.db.Close())
	return cursor
}
