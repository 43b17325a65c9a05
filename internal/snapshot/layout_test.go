package snapshot

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// empty returns the state of one table of ids, on a disk that counts its mappings.
func empty() (State, *vfs.Mem) {
	fs := vfs.NewMem()
	env := &Env{Pool: &blob.Pool{Store: disk.New(fs, "/db"), Budget: budget.New(1 << 20)}, Sizes: sizes.Default()}
	columns := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)
	def := must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}}))
	l := NewLayout(env, &manifest.Manifest{Content: manifest.Content{Tables: []*manifest.Table{{ID: 1, Def: def}}}})
	return State{l, l.Start()}, fs
}

// put returns the state with some ids written.
func (s State) put(ids ...int64) State {
	c := record.Change{Table: 1, Def: s.Tables[0].Def, Cols: []arrow.ArrayData{column.Numbers(arrow.PrimitiveTypes.Int64, ids).Data()}}
	c.SetKeys(s.Manifest.Hasher, c.Cols)
	s.Progress, _ = s.Apply(s.Progress, &record.Batch{Changes: []record.Change{c}})
	return s
}

func wantIDs(t *testing.T, v View, want ...int64) {
	t.Helper()
	r := scan.New(t.Context(), v.Schema, must(v.Sources(t.Context())), scan.Options{Columns: v.Def.All})
	defer r.Release()
	var got []int64
	for r.Next() {
		got = append(got, column.Values[int64](r.RecordBatch().Column(0).Data())...)
	}
	if r.Err() != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v and the error %v, want %v", got, r.Err(), want)
	}
}

// A generation passes from layout to layout, in a shared Table or under a new handle. Its
// file must stay mapped until the last of them is released, in any order, and no longer.
func TestFileIsOpenUntilItsLastLayoutIsReleased(t *testing.T) {
	for last := range 4 {
		s, fs := empty()
		s = s.put(1, 2)
		pool, m := s.env.Pool, s.Manifest.Clone()
		table := m.Edit(1)
		info := must(flush.Memtable(t.Context(), pool.Store, "g", s.Tables[0].Mems[0].View()))
		table.Next, table.Generations = s.Mark(0), []*manifest.Generation{{Info: info}}

		flushed := s.Next(m, Known{}, true)
		flushed.Acquire()
		layouts := []*Layout{flushed, flushed.Next(m, Known{}, true), flushed.Freeze(s.Progress), flushed.WithoutMemtables().Layout}
		wantIDs(t, flushed.Tables[0].At(table.Next), 1, 2) // this maps the file
		for i, l := range layouts {
			if i != last {
				l.Release()
			}
		}
		wantIDs(t, layouts[last].Tables[0].At(table.Next), 1, 2)
		if fs.Handles() != 1 {
			t.Errorf("layout %d has %d mappings", last, fs.Handles())
		}
		layouts[last].Release()
		if revived := layouts[last].Acquire(); revived || fs.Handles() > 0 || len(pool.Unlisted()) > 0 {
			t.Errorf("after layout %d: acquired again: %t, %d mappings, and %v in use", last, revived, fs.Handles(), pool.Unlisted())
		}
	}
}

func TestProgressMeansTheSameInEveryLayout(t *testing.T) {
	s, _ := empty()
	early := s.put(1, 2)
	frozen := early.put(1)
	late := State{frozen.Freeze(frozen.Progress), frozen.Progress}.put(2, 3)
	wantIDs(t, late.View(0), 1, 2, 3)
	for _, l := range []*Layout{s.Layout, late.Layout} {
		wantIDs(t, l.Tables[0].At(s.Mark(0)))
		wantIDs(t, l.Tables[0].At(early.Mark(0)), 1, 2)
		wantIDs(t, l.Tables[0].At(frozen.Mark(0)), 2, 1)
	}
}

func TestApplyLeavesEarlierOffsetsAlone(t *testing.T) {
	s, _ := empty()
	first, _ := s.Apply(s.Progress, &record.Batch{Offsets: []record.Offset{{Source: "a", Value: 1}, {Source: "b", Value: 2}}})
	second, _ := s.Apply(first, &record.Batch{Offsets: []record.Offset{{Source: "a", Clear: true}, {Source: "b", Value: 3}}})
	if got := fmt.Sprint(s.Offsets, first.Offsets, second.Offsets); got != "map[] map[a:1 b:2] map[b:3]" {
		t.Errorf("the offsets are in turn %s", got)
	}
}
