package freshet_test

import (
	"database/sql"
	"math/big"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
)

func TestDeleteWhereFixesItsArguments(t *testing.T) {
	ids, boxed, name := []int64{1}, []any{new(1)}, []byte("a")
	id, huge, null := new(1), big.NewInt(1), &sql.NullInt64{Int64: 1, Valid: true}
	for _, c := range []struct {
		where  string
		arg    any
		change func()
	}{
		{"id IN ?", ids, func() { ids[0] = 2 }},
		{"id IN ?", boxed, func() { *boxed[0].(*int) = 2 }},
		{"name = ?", name, func() { name[0] = 'b' }},
		{"id = ?", id, func() { *id = 2 }},
		{"id = ?", huge, func() { huge.SetInt64(2) }},
		{"id = ?", null, func() { null.Int64 = 2 }},
	} {
		r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "name", text)})
		r.put("id name", 1, "a", 2, "b")
		r.write(func(b *freshet.Batch) {
			b.DeleteWhere(r.Table, c.where, c.arg)
			c.change()
		})
		if got := r.scan(freshet.Query{}); got != "2 b" {
			t.Errorf("%s with a %T left %q", c.where, c.arg, got)
		}
	}
}

func TestWriteReportsABadArgument(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
	var b freshet.Batch
	b.DeleteWhere(r.Table, "id = ?", func() {})
	_, err := r.db.Write(t.Context(), &b)
	refused(t, err, freshet.ErrInvalid, "argument 1", "func()")
}

func TestScanStructsFixesItsQuery(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "name", text)})
	r.put("id name", 1, "a", 2, "b")
	ids := []int{1}
	q := freshet.Query{Where: "id IN ?", Args: []any{ids}, Columns: []string{"id"}, Parts: []int{0}}
	rows := freshet.ScanStructs[struct{ ID int }](t.Context(), r.Table, q)
	ids[0], q.Columns[0], q.Parts[0] = 2, "name", 7
	sum := 0
	for row, err := range rows {
		check(t, err)
		sum += row.ID
	}
	same(t, sum, 1)
}

func TestTablesKeepTheirOwnTypes(t *testing.T) {
	price, stamp := &arrow.Decimal128Type{Precision: 5, Scale: 2}, &arrow.TimestampType{Unit: arrow.Second}
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "price", price, "seen", arrow.ListOf(stamp))})
	r.put("id price seen", 1, "1.25", []int{60})
	price.Precision = 7
	widen, add := freshet.WidenColumn("price", price), freshet.AddColumn(arrow.Field{Name: "at", Type: stamp})
	price.Scale, stamp.Unit = 0, arrow.Millisecond
	same(t, r.scan(freshet.Query{}), "1 1.25 [1970-01-01 00:01:00 +0000 UTC]")
	check(t, r.Alter(t.Context(), widen, add))
	same(t, r.Schema().Field(1).Type.String(), "decimal(7, 2)")
	same(t, r.Schema().Field(3).Type.String(), "timestamp[s]")
}
