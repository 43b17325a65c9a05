package backup_test

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/engine/compact"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// build returns a closed database with one table, "t".
func build(spec freshet.TableSpec, fill func(*freshet.DB, *freshet.Table), opts ...freshet.Option) store.Store {
	st := newObjects()
	db := must(freshet.OpenStore(ctx, st, append(opts, manual)...))
	fill(db, must(db.EnsureTable(ctx, "t", spec)))
	check(db.Close())
	return st
}

// salvage returns the report, and the new database, which has passed Verify.
func salvage(t *testing.T, src store.Store, opts ...freshet.Option) (freshet.SalvageReport, *freshet.DB) {
	t.Helper()
	dst, before := newObjects(), imageOf(src)
	report := must(freshet.Salvage(ctx, src, dst, opts...))
	if !reflect.DeepEqual(imageOf(src), before) {
		t.Error("Salvage changed its source")
	}
	must(freshet.Verify(ctx, dst))
	db := must(freshet.OpenStore(ctx, dst, manual))
	t.Cleanup(func() { check(db.Close()) })
	return report, db
}

// wantVersions checks the version of each key by scan, point read and count. Zero
// means absent.
func wantVersions(t *testing.T, db *freshet.DB, want ...int64) {
	t.Helper()
	table := must(db.Table("t"))
	scanned, read, live := make([]int64, len(want)), make([]int64, len(want)), int64(0)
	for row, err := range freshet.ScanStructs[item](ctx, table, freshet.Query{}) {
		check(err)
		scanned[row.ID] += row.V
		live++
	}
	for id := range want {
		row, ok, err := table.Get(ctx, id)
		if check(err); ok {
			read[id] = row.Value("v").(int64)
		}
	}
	if n := must(table.Count(ctx, freshet.Query{})); !slices.Equal(scanned, want) || !slices.Equal(read, want) || n != live {
		t.Errorf("scan %v, get %v, count %d; want %v", scanned, read, n, want)
	}
}

func lostRows(r freshet.SalvageReport) (n int) {
	for _, l := range r.Lost {
		n += l.Rows
	}
	return n
}

// twoGenerations has keys 0 to 5 at version 1, and then replaces 1 and 2 and deletes 3.
func twoGenerations(db *freshet.DB, t *freshet.Table) {
	put(t, 9, 5, 6)
	put(t, 1, 0, 6)
	check(db.Flush(ctx))
	var b freshet.Batch
	b.Upsert(t, items(t, 2, 1, 3))
	b.Advance("orders", 0, 7)
	must(db.Write(ctx, &b))
	remove(t, 3, 4)
	check(errors.Join(db.Flush(ctx), db.WaitForIndexes(ctx)))
}

func generations(st store.Store) []*manifest.Generation { return headOf(st).Tables[0].Generations }

func TestLostGenerationLosesItsKeys(t *testing.T) {
	st := build(indexedSpec, twoGenerations)
	g := generations(st)[1]
	flip(st, g.Name, g.Meta.Offset)
	report, db := salvage(t, st)
	if len(report.Lost) != 1 || report.Lost[0] != (freshet.Loss{Object: g.Name, Table: "t", Rows: 2, Deletes: 1, Reason: report.Lost[0].Reason}) {
		t.Errorf("lost %+v", report.Lost)
	}
	wantVersions(t, db, 1, 0, 0, 0, 1, 1)

	// The offset is cleared, so the lost batch is not turned away as a duplicate.
	if len(report.Offsets) > 0 || !maps.Equal(report.ClearedOffsets, map[string]int64{"orders": 7}) {
		t.Errorf("offsets %v, cleared %v", report.Offsets, report.ClearedOffsets)
	}
	table := must(db.Table("t"))
	var b freshet.Batch
	b.Upsert(table, items(table, 2, 1, 3))
	b.Advance("orders", 0, 7)
	must(db.Write(ctx, &b))
	wantVersions(t, db, 1, 2, 2, 0, 1, 1)
	check(db.Compact(ctx))
	wantVersions(t, db, 1, 2, 2, 0, 1, 1)
}

func TestDamagedBlockKeepsTheOthers(t *testing.T) {
	const rows, block = 40000, 1 << 14
	st := build(plainSpec, func(db *freshet.DB, t *freshet.Table) {
		put(t, 1, block, block+10)
		check(db.Flush(ctx))
		put(t, 2, 0, rows)
		check(db.Flush(ctx))
	})
	name := generations(st)[1].Name
	flip(st, name, int64(bytes.Index(must(st.Get(ctx, name)), []byte("item 20000 "))))
	report, db := salvage(t, st)
	table := must(db.Table("t"))
	inBlock := must(table.Count(ctx, freshet.Query{Where: "id >= ? AND id < ?", Args: []any{block, 2 * block}}))
	if all := must(table.Count(ctx, freshet.Query{Where: "v = 2"})); lostRows(report) != block || inBlock != 0 || all != rows-block || report.Rows != all {
		t.Errorf("%d rows, %d of the damaged block; report %+v", all, inBlock, report)
	}
	last := must(freshet.ToStructs[item](must(table.Take(ctx, []uint64{10 + rows - 1}))))
	if len(last) != 1 || last[0].ID != rows-1 {
		t.Errorf("the last row id now names %v", last)
	}
}

func TestDamageThatCostsNothing(t *testing.T) {
	for name, harm := range map[string]func(store.Store, *manifest.Generation) string{
		"key index": func(st store.Store, g *manifest.Generation) string {
			flip(st, g.Name, g.Meta.Offset-40)
			return g.Name
		},
		"footer cut off": func(st store.Store, g *manifest.Generation) string {
			check(st.Put(ctx, g.Name, must(st.Get(ctx, g.Name))[:g.Meta.Offset+g.Meta.Size]))
			return g.Name
		},
		"deletion vector": func(st store.Store, g *manifest.Generation) string {
			check(st.Delete(ctx, g.Deletions.File.Name))
			return g.Deletions.File.Name
		},
		"index": func(st store.Store, g *manifest.Generation) string {
			index := g.Indexes[slices.Min(slices.Collect(maps.Keys(g.Indexes)))]
			flip(st, index.Name, 20)
			return index.Name
		},
	} {
		t.Run(name, func(t *testing.T) {
			st := build(indexedSpec, twoGenerations)
			object := harm(st, generations(st)[0])
			report, db := salvage(t, st)
			if names(report.Damage) != object || len(report.Lost) > 0 || report.Offsets["orders"] != 7 {
				t.Errorf("report %+v", report)
			}
			wantVersions(t, db, 1, 2, 2, 0, 1, 1)
			for _, stats := range db.Stats().Tables {
				for _, x := range stats.Indexes {
					if x.Covered != stats.Rows {
						t.Errorf("the %s index covers %d rows of %d", x.Index.Kind(), x.Covered, stats.Rows)
					}
				}
			}
		})
	}
}

// Once a delete has expired, the deletion vector is the only trace of it.
func TestDamagedIndexOfAKeyColumnIsReportedAndRebuilt(t *testing.T) {
	spec := plainSpec
	spec.Key = []string{"id", "v"}
	st := build(spec, func(db *freshet.DB, t *freshet.Table) {
		put(t, 1, 0, 6)
		check(errors.Join(db.Flush(ctx), db.WaitForIndexes(ctx)))
	}, func(c *engine.Config) { c.Sizes = sizes.Tiny() })
	var name string
	for _, x := range generations(st)[0].Indexes {
		name = x.Name
	}
	flip(st, name, 15)
	dst := newObjects()
	report := must(freshet.Salvage(ctx, st, dst))
	if names(report.Damage) != name || len(report.Lost) > 0 || len(generations(dst)[0].Indexes) != 1 {
		t.Errorf("got the report %+v, and the indexes %v", report, generations(dst)[0].Indexes)
	}
	must(freshet.Verify(ctx, dst))
}

func TestDeletionsThatCannotBeRecomputed(t *testing.T) {
	var e *engine.Engine
	st := build(plainSpec, func(db *freshet.DB, t *freshet.Table) {
		twoGenerations(db, t)
		second := func(compact.Policy, *manifest.Table) (compact.Run, bool) { return compact.Run{From: 1, To: 2}, true }
		must(must(e.Writer()).Compactor.CompactOnce(ctx, e.Peek().Tables[0].ID, second, nil))
	}, freshet.WithRetention(0), func(c *engine.Config) { c.Opened = func(opened *engine.Engine) { e = opened } })
	gens := generations(st)
	if gens[1].Deletes > 0 {
		t.Fatal("the delete has not expired")
	}
	flip(st, gens[0].Deletions.File.Name, 3)
	report, db := salvage(t, st)
	if lostRows(report) != 3 || report.Lost[0].Object != gens[0].Deletions.File.Name {
		t.Errorf("lost %+v", report.Lost)
	}
	wantVersions(t, db, 0, 2, 2, 0, 0, 0)
}

func TestOlderManifestReplaysTheLog(t *testing.T) {
	st := build(plainSpec, twoGenerations)
	head := headOf(st).Version
	flip(st, manifest.Main.Manifest(head), 100)   // of the close
	flip(st, manifest.Main.Manifest(head-1), 100) // of the second flush
	report, db := salvage(t, st)
	if report.Version != head-2 || len(report.Lost) != 2 || report.Records != 2 || report.Offsets["orders"] != 7 {
		t.Errorf("report %+v", report)
	}
	wantVersions(t, db, 1, 2, 2, 0, 1, 1)
}

func TestSalvageOfBranchAndTags(t *testing.T) {
	st := build(plainSpec, func(db *freshet.DB, t *freshet.Table) {
		put(t, 1, 0, 2)
		check(errors.Join(db.CreateTag(ctx, "kept"), db.CreateTag(ctx, "gone"), db.CreateBranch(ctx, "fork")))
		put(t, 2, 0, 1)
	})
	fork := must(freshet.OpenStore(ctx, st, manual, freshet.WithBranch("fork")))
	put(must(fork.Table("t")), 3, 1, 2)
	check(fork.Close())
	check(st.Delete(ctx, headOf(st).Pin(manifest.Tag, "gone").Object))

	report, db := salvage(t, st)
	wantVersions(t, db, 2, 1)
	if tags := must(db.Tags(ctx)); len(tags) != 1 || tags[0].Name != "kept" || len(report.Lost) != 1 || !strings.Contains(report.Lost[0].Reason, `"gone"`) {
		t.Errorf("tags %v, lost %+v", tags, report.Lost)
	}
	_, db = salvage(t, st, freshet.WithBranch("fork"))
	wantVersions(t, db, 1, 3)

	// Without a manifest of its own, a branch is its base and its log.
	for _, o := range must(st.List(ctx, headOf(st).Branch("fork").Dir.Manifests())) {
		check(st.Delete(ctx, o.Name))
	}
	report, db = salvage(t, st, freshet.WithBranch("fork"))
	if wantVersions(t, db, 1, 3); len(report.Lost) == 0 {
		t.Error("the loss of every manifest is not reported")
	}
}

func TestSalvageRefusals(t *testing.T) {
	st, bare := build(plainSpec, twoGenerations), build(plainSpec, twoGenerations)
	for _, o := range must(bare.List(ctx, manifest.Main.Manifests())) {
		flip(bare, o.Name, 0)
	}
	writing := must(freshet.OpenStore(ctx, st, manual))
	defer writing.Close()
	busy := &spy{Store: st, before: func(name string) {
		if strings.HasSuffix(name, manifest.ExtDeletions) {
			put(must(writing.Table("t")), 3, 0, 1)
			check(writing.Flush(ctx))
		}
	}}
	for name, c := range map[string]struct {
		src, dst store.Store
		branch   string
		want     error
	}{
		"no source":         {newObjects(), newObjects(), "", freshet.ErrNotFound},
		"no branch":         {st, newObjects(), "other", freshet.ErrNotFound},
		"nil":               {st, nil, "", freshet.ErrInvalid},
		"onto itself":       {st, st, "", freshet.ErrConflict},
		"no whole manifest": {bare, newObjects(), "", freshet.ErrCorrupt},
		"beside a writer":   {busy, newObjects(), "", freshet.ErrConflict},
	} {
		if _, err := freshet.Salvage(ctx, c.src, c.dst, freshet.WithBranch(c.branch)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
