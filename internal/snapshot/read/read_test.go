package read

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func keyedBy(dt arrow.DataType) *schema.Table {
	return must(schema.New("t", schema.Spec{Schema: arrow.NewSchema([]arrow.Field{{Name: "id", Type: dt}}, nil), Key: []string{"id"}}))
}

// Get encodes the commonest keys by itself, and must agree with what a write stores.
func TestKeyIsEncodedAsItsColumnIs(t *testing.T) {
	for dt, keys := range map[arrow.DataType][]any{
		arrow.PrimitiveTypes.Int64: {0, -1, int64(math.MinInt64), int64(math.MaxInt64), int8(-3)},
		arrow.PrimitiveTypes.Int32: {-1, int64(7)},
		arrow.BinaryTypes.String:   {"", "a", "\x00", "a\x00\x01é"},
	} {
		def := keyedBy(dt)
		for _, key := range keys {
			want := must(pkhash.Encode(pkhash.Hasher{}, must(govalue.Array(def.Fields[0].Field, key)))).Key(0)
			if got := must(appendKey(nil, def, []any{key})); !bytes.Equal(got, want) {
				t.Errorf("%#v as %s is %x, want %x", key, dt, got, want)
			}
		}
	}
}

// history returns a view after each step, and each has a memtable of its own. A step
// upserts its ids, or deletes them if they are negative.
func history(steps ...[]int64) (views []snapshot.View) {
	def := keyedBy(arrow.PrimitiveTypes.Int64)
	l := snapshot.NewLayout(&snapshot.Env{Sizes: sizes.Tiny()}, &manifest.Manifest{Content: manifest.Content{Tables: []*manifest.Table{{Def: def}}}})
	p := l.Start()
	for _, ids := range steps {
		for _, id := range ids {
			c := record.Change{Def: def, Cols: []arrow.ArrayData{column.Numbers(arrow.PrimitiveTypes.Int64, []int64{max(id, -id)}).Data()}}
			c.SetKeys(pkhash.Hasher{}, c.Cols)
			if id < 0 {
				c.SetDeletes(c.Cols, time.Time{})
			}
			p, _ = l.Apply(p, &record.Batch{Changes: []record.Change{c}})
		}
		l = l.Freeze(p)
		views = append(views, l.Tables[0].At(p.Mark(0)))
	}
	return views
}

func idsOf(read func(emit func([]arrow.Array) error) error) string {
	var ids []int64
	err := read(func(arrays []arrow.Array) error {
		ids = append(ids, column.Values[int64](arrays[0].Data())...)
		return nil
	})
	return fmt.Sprint(must(ids, err))
}

func TestRowsFromAndRowsGone(t *testing.T) {
	views := history([]int64{1, 2, 3, 4, 5}, []int64{2, -4}, []int64{6, -5, 5})
	first, last := views[0], views[2] // the row ids of 1, 3, 2, 6 and 5 are 0, 2, 5, 6 and 7
	for id, want := range []string{"[1 3 2 6 5]", "[3 2 6 5]", "[3 2 6 5]", "[2 6 5]", "[2 6 5]", "[2 6 5]", "[6 5]", "[5]", "[]"} {
		from := func(emit func([]arrow.Array) error) error {
			return RowsFrom(t.Context(), last, uint64(id), last.Def.All, emit)
		}
		if got := idsOf(from); got != want {
			t.Errorf("from row id %d: got %s, want %s", id, got, want)
		}
	}
	gone := func(emit func([]arrow.Array) error) error {
		return RowsGone(t.Context(), first, last, first.Def.All, emit)
	}
	if got := idsOf(gone); got != "[2 4 5]" {
		t.Errorf("the rows that are gone are %s", got)
	}
}

func TestChangesAreNetAndEndAtTheDeleteFloor(t *testing.T) {
	views := history([]int64{1, 2, 3, -9}, []int64{-1, -2, 4}, []int64{2, -4})
	since, v := views[0].Mark, views[2]
	v.DeleteFloor = since.Deletes
	_, produce, err := Changes(t.Context(), v, &Position{Mark: since}, nil)
	var got []any
	err = must(produce, err)(func(batch arrow.RecordBatch) error {
		for row := range int(batch.NumRows()) {
			got = append(got, govalue.Get(batch.Column(1), row), govalue.Get(batch.Column(0), row))
		}
		return nil
	})
	if err != nil || fmt.Sprint(got) != "[delete 1 delete 4 upsert 2]" {
		t.Errorf("the changes are %v, and the error %v", got, err)
	}
	v.DeleteFloor++
	if _, _, err := Changes(t.Context(), v, &Position{Mark: since}, nil); !errors.Is(err, errs.ErrExpired) {
		t.Errorf("with a delete missing: got %v", err)
	}
}
