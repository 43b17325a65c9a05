package schema

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

func TestNew(t *testing.T) {
	table := mustNew(t, shopSpec())
	if table.Fields[0].Nullable || table.Fields[4].Nullable || !table.Fields[2].Nullable {
		t.Errorf("only the key and the ordering column should become required: %s", table.Arrow())
	}
	if table.OrderBy != 4 || table.KeepDeletes != 7*24*time.Hour || table.Indexes[0].Metric != "l2" {
		t.Errorf("got %+v", table)
	}
	if !mustNew(t, table.Spec()).Equal(table) {
		t.Error("Spec does not give the table back")
	}
	if plain := mustNew(t, specOf(field("id", i64))); plain.KeepDeletes != 0 || plain.OrderBy != -1 || plain.Equal(table) {
		t.Errorf("got %+v", plain)
	}
}

func TestNewRefuses(t *testing.T) {
	with := func(f arrow.Field) func(*Spec) {
		return func(s *Spec) { s.Schema = arrow.NewSchema(append(s.Schema.Fields(), f), nil) }
	}
	key := func(names ...string) func(*Spec) { return func(s *Spec) { s.Key = names } }
	index := func(column string, x Index) func(*Spec) {
		return func(s *Spec) { s.Indexes = []IndexSpec{{Column: column, Index: x}} }
	}
	deep := i64
	for range limits.Nesting + 1 {
		deep = arrow.ListOf(deep)
	}
	for want, edit := range map[string]func(*Spec){
		"no schema":                       func(s *Spec) { s.Schema = nil },
		"no key":                          key(),
		`"price" is float32`:              key("price"),
		`"vec" is fixed_size_list`:        key("vec"),
		`no column "ID", but there is "i`: key("ID"),
		`"id" twice`:                      key("id", "id"),
		"part of the key":                 key("id", "ts"),
		"not an integer or a timestamp":   func(s *Spec) { s.OrderBy = "title" },
		"negative":                        func(s *Spec) { s.KeepDeletes = -1 },
		`two columns are named "price"`:   with(field("price", i8)),
		"is empty":                        with(field("", i8)),
		"reserved":                        with(field("_rowid", i8)),
		"limit of 255 bytes":              with(field(strings.Repeat("n", 256), i8)),
		"dense_union":                     with(field("x", arrow.ListOf(arrow.DenseUnionOf([]arrow.Field{field("a", i8)}, []int8{0})))),
		"run_end_encoded":                 with(field("x", arrow.RunEndEncodedOf(i32, i8))),
		`"acme.point"`:                    with(field("x", extensionOf("acme.point", bin))),
		`two fields named "a"`:            with(field("x", arrow.StructOf(field("a", i8), field("a", i8)))),
		"decimal(50, 0)":                  with(field("x", &arrow.Decimal128Type{Precision: 50})),
		"time32[ns]":                      with(field("x", &arrow.Time32Type{Unit: arrow.Nanosecond})),
		"nested beyond":                   with(field("x", deep)),
		"one value of":                    with(field("x", arrow.FixedSizeListOf(1<<30, arrow.FixedSizeListOf(1<<20, arrow.Null)))),
		"not a fixed_size_list":           index("price", Index{Kind: Vector}),
		"has no order":                    index("vec", Index{Kind: Ordered}),
		"not a string":                    index("price", Index{Kind: Text}),
		"kinds of index":                  index("price", Index{Kind: "hash"}),
		"only a vector index":             index("price", Index{Kind: Ordered, M: 4}),
		`metric "l1"`:                     index("vec", Index{Kind: Vector, Metric: "l1"}),
		`graph "ivf"`:                     index("vec", Index{Kind: Vector, Graph: "ivf"}),
		"M is 1":                          index("vec", Index{Kind: Vector, M: 1}),
		"two text indexes":                func(s *Spec) { s.Indexes = append(s.Indexes, indexOn("title", Text)) },
		"dimensions are over": func(s *Spec) {
			with(field("x", arrow.FixedSizeListOf(limits.Dimension+1, f32)))(s)
			index("x", Index{Kind: Vector})(s)
		},
		"columns are over": func(s *Spec) {
			fields := s.Schema.Fields()
			for i := range limits.Columns {
				fields = append(fields, field(fmt.Sprint("c", i), i8))
			}
			s.Schema = arrow.NewSchema(fields, nil)
		},
	} {
		spec := shopSpec()
		edit(&spec)
		_, err := New("t", spec)
		wantError(t, err, errs.ErrInvalid, want)
	}
}

func TestCheckName(t *testing.T) {
	for _, name := range []string{"", ".", "..", "a/b", `a\b`, "a\n", "a\u009b", "\xff", "42", strings.Repeat("a", 256)} {
		wantError(t, CheckName("tag", name), errs.ErrInvalid, "tag name")
	}
	for name, kind := range map[string]string{"42": "table", "v1.2": "tag", "été 2": "branch", "..a": "table"} {
		if err := CheckName(kind, name); err != nil {
			t.Error(err)
		}
	}
}

func TestStorageType(t *testing.T) {
	given := arrow.StructOf(
		field("a", arrow.ListViewOf(dict(arrow.BinaryTypes.StringView))),
		field("b", arrow.MapOf(dict(str), extensionOf(column.UUIDName, bytes16))),
		field("c", extensionOf(jsonExtension, str)))
	want := arrow.StructOf(field("a", arrow.ListOf(str)), field("b", arrow.MapOf(str, bytes16)), field("c", str))
	got, err := StorageType(given)
	if err != nil || !arrow.TypeEqual(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
	item := got.(*arrow.StructType).Field(1).Type.(*arrow.MapType).ItemField()
	if name, _ := item.Metadata.GetValue(column.ExtensionKey); name != column.UUIDName {
		t.Errorf("the UUID lost its mark: %v", item)
	}
}

func TestAlter(t *testing.T) {
	old := mustNew(t, shopSpec())
	got, err := old.Alter(
		DropColumn("title"), AddColumn(required("title", str)), RenameColumn("id", "sku"),
		WidenColumn("price", f64), DropIndex(indexOn("vec", Vector)), AddIndex(indexOn("ts", Ordered)))
	if err != nil {
		t.Fatal(err)
	}
	var columns []string
	for _, f := range got.Fields {
		columns = append(columns, fmt.Sprintf("%d %s %s %t", f.ID, f.Name, f.Type.Name(), f.Nullable))
	}
	want := []string{"1 sku int64 false", "3 price float64 true", "4 vec fixed_size_list true", "5 ts int64 false", "9 title utf8 true"}
	if !slices.Equal(columns, want) || got.OrderBy != 3 || got.Version != 2 {
		t.Errorf("got %q ordered by %d at version %d", columns, got.OrderBy, got.Version)
	}
	if want := []Index{{ID: 10, Kind: Ordered, Field: 3}, {ID: 11, Kind: Ordered, Field: 5}}; !slices.Equal(got.Indexes, want) {
		t.Errorf("got indexes %v, want %v", got.Indexes, want)
	}
	if _, ok := got.ByID(2); ok {
		t.Error("the dropped column's id is still known")
	}
	for want, change := range map[string]Change{
		"part of the key":       DropColumn("id"),
		"the ordering column":   AllowNull("ts"),
		"already is a column":   AddColumn(field("price", i8)),
		`is a column "vec"`:     RenameColumn("price", "vec"),
		"reserved":              RenameColumn("price", "_p"),
		"not a wider type":      WidenColumn("price", i64),
		"not a fixed_size_list": WidenColumn("vec", arrow.FixedSizeListOf(2, f64)),
		"has no text index":     DropIndex(indexOn("price", Text)),
		"two ordered indexes":   AddIndex(indexOn("price", Ordered)),
		"empty":                 {},
	} {
		_, err := old.Alter(change)
		wantError(t, err, errs.ErrInvalid, want)
	}
	if !old.Equal(mustNew(t, shopSpec())) {
		t.Error("Alter changed its receiver")
	}
}

func TestAccepts(t *testing.T) {
	base := mustNew(t, shopSpec())
	alter := func(changes ...Change) *Table {
		table, err := base.Alter(changes...)
		if err != nil {
			t.Fatal(err)
		}
		return table
	}
	superset := alter(AddColumn(field("more", i8)), WidenColumn("price", f64), AddIndex(indexOn("id", Ordered)))
	if err := superset.Accepts(shopSpec()); err != nil {
		t.Error(err)
	}
	for want, stored := range map[string]*Table{
		"its key is":          alter(RenameColumn("id", "sku")),
		"its ordering column": alter(RenameColumn("ts", "at")),
		`no column "price"`:   alter(DropColumn("price")),
		"cannot hold float32": alter(DropColumn("price"), AddColumn(field("price", i64))),
		"no text index":       alter(DropIndex(indexOn("title", Text))),
		"has metric=dot":      alter(DropIndex(indexOn("vec", Vector)), AddIndex(IndexSpec{Column: "vec", Index: Index{Kind: Vector, Metric: "dot"}})),
	} {
		wantError(t, stored.Accepts(shopSpec()), errs.ErrConflict, want)
	}
	wantError(t, base.Accepts(alter(DropColumn("title")).Spec()), errs.ErrConflict, "required column")
	wantError(t, base.Accepts(alter(DropColumn("title"), AddColumn(field("title", str))).Spec()), errs.ErrConflict, "not nullable")
	wantError(t, base.Accepts(Spec{}), errs.ErrInvalid, "no schema")
}
