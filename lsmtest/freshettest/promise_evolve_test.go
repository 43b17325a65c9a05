package freshettest_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/store"
)

// This file has defaults, expiry, and the changes that follow from a definition.

// outline spells a definition, with a ! for each column that is required.
func outline(spec freshet.TableSpec) string {
	var parts []string
	for _, f := range spec.Schema.Fields() {
		parts = append(parts, f.Name+" "+f.Type.Name()+map[bool]string{false: "!"}[f.Nullable])
	}
	for _, x := range spec.Indexes {
		parts = append(parts, x.Kind()+" "+x.Column())
	}
	return fmt.Sprintf("%s; %v %v %v", strings.Join(parts, ", "), spec.Defaults, spec.KeepDeletes, spec.Expiry)
}

func checkEvolve(s *shop) {
	type values = map[string]any
	sourced := func(name string, dt arrow.DataType, id string) arrow.Field {
		return arrow.Field{Name: name, Type: dt, Nullable: true, Metadata: arrow.NewMetadata([]string{freshet.SourceIDKey}, []string{id})}
	}
	required := func(name string) arrow.Field { return arrow.Field{Name: name, Type: numbers.Int8} }
	seen, expiry := field("seen", arrow.FixedWidthTypes.Timestamp_s), freshet.Expiry{Column: "seen", After: time.Hour}
	spec := keyed(sourced("a", numbers.Int8, "1"), sourced("b", numbers.Int32, "2"), required("c"), required("d"), required("e"), seen, field("meta", texts.String))
	spec.Defaults, spec.Expiry, spec.KeepDeletes = values{"d": 4, "meta": "{}"}, expiry, time.Minute
	spec.Indexes = []freshet.Index{freshet.OrderedIndex("a"), freshet.OrderedIndex("meta->>'j'")}
	t := or(s.db.EnsureTable(s.ctx, "t", spec))
	s.must(t.UpsertMaps(s.ctx, []values{{"id": 1, "a": 1, "b": 2, "c": 3, "e": 5}}))
	is := func(definition, rows string) {
		s.Helper()
		s.equal("the definition", outline(or(t.Spec())), definition)
		s.selects(rows, "SELECT * FROM t")
	}

	// A program need not know a required column that has a default, but gets no default or expiry that the table lacks.
	less := keyed(required("c"), required("e"), seen, field("meta", texts.String))
	s.must(errOf(s.db.EnsureTable(s.ctx, "t", less)))
	for _, other := range []freshet.TableSpec{{Defaults: values{"meta": "[]"}}, {Defaults: values{"c": 1}}, {Expiry: freshet.Expiry{Column: "seen"}}} {
		less.Defaults, less.Expiry = other.Defaults, other.Expiry
		s.gives(freshet.ErrConflict, errOf(s.db.EnsureTable(s.ctx, "t", less)))
	}

	// Two columns swap their names. One of them grows, and the other is already wider than it need be.
	next := keyed(sourced("b", numbers.Int16, "1"), sourced("a", numbers.Int8, "2"), field("e", numbers.Int8), field("meta", texts.String), required("f"))
	next.Defaults, next.KeepDeletes, next.Evolve = values{"f": 6}, time.Hour, true
	next.Indexes = []freshet.Index{freshet.OrderedIndex("b"), freshet.OrderedIndex("a"), freshet.OrderedIndex("meta->>'j'"), freshet.OrderedIndex("meta->>'k'"), freshet.TextIndex("meta")}
	const indexes = "ordered b, ordered meta->>'j', ordered a, ordered meta->>'k', text meta; "
	const evolved = "id int64!, b int16, a int32, c int8, d int8!, e int8, seen timestamp, meta utf8, f int8, " + indexes + "map[d:4 f:6 meta:{}] 1h0m0s {seen 1h0m0s}"
	for _, next.KeepDeletes = range []time.Duration{time.Hour, time.Second} {
		s.must(errOf(s.db.EnsureTable(s.ctx, "t", next)))
		is(evolved, "1 1 2 3 4 5 NULL {} 6")
	}

	otherKey, otherType := keyed(required("k")), keyed(field("new", numbers.Int8), field("meta", numbers.Int8))
	otherKey.Key = []string{"k"}
	for _, other := range []freshet.TableSpec{otherKey, otherType} {
		other.Evolve = true
		s.gives(freshet.ErrConflict, errOf(s.db.EnsureTable(s.ctx, "t", other)), t.Alter(s.ctx, freshet.Conform(other)))
	}
	s.gives(freshet.ErrInvalid, t.Alter(s.ctx, freshet.Conform(freshet.TableSpec{Schema: next.Schema})))
	is(evolved, "1 1 2 3 4 5 NULL {} 6")

	s.must(t.Alter(s.ctx, freshet.Conform(next)))
	is("id int64!, b int16, a int32, e int8, meta utf8, f int8, "+indexes+"map[f:6] 1h0m0s { 0s}", "1 1 2 5 {} 6")

	// Under another id a name is another column.
	s.must(t.Alter(s.ctx, freshet.Conform(keyed(sourced("b", numbers.Int16, "3"), sourced("z", numbers.Int32, "2")))))
	is("id int64!, z int32, b int16, ordered z; map[] 1h0m0s { 0s}", "1 2 NULL")
}

func checkBadDefinitions(s *shop) {
	seen := freshet.AddColumn(field("seen", arrow.FixedWidthTypes.Timestamp_s))
	expire := func(column string, after time.Duration) freshet.Change {
		return freshet.SetExpiry(freshet.Expiry{Column: column, After: after})
	}
	for i, changes := range [][]freshet.Change{
		{freshet.SetDefault("id", 1)}, {freshet.SetDefault("rev", 1)}, {freshet.SetDefault("size", 1)}, {freshet.SetDefault("price", "x")},
		{freshet.SetDefault("title", strings.Repeat("a", 64<<10+1))}, {freshet.SetDefault("vec", []float64{1, 1e300})},
		{expire("size", 1)}, {expire("price", 1)}, {seen, expire("seen", -1)}, {seen, expire("seen", 1), freshet.DropColumn("seen")},
		{freshet.AllowNull("id")}, {freshet.AllowNull("rev")}, {freshet.RenameTable("a/b")},
		{freshet.WidenColumn("rev", &arrow.Decimal128Type{Precision: 38})},
	} {
		s.refuses(fmt.Sprint("alteration ", i), s.items.Alter(s.ctx, changes...), "")
	}
	s.isUntouched()
	s.must(s.items.Alter(s.ctx, freshet.SetDefault("title", strings.Repeat("a", 63<<10))))

	spec := keyed(field("rev", numbers.Uint32), field("tags", arrow.ListOf(numbers.Int8)), field("seen", arrow.FixedWidthTypes.Timestamp_s))
	spec.OrderBy = "rev"
	s.refuses("an ordering column of uint64", or(s.db.EnsureTable(s.ctx, "t", spec)).Alter(s.ctx, freshet.WidenColumn("rev", numbers.Uint64)), "")
	s.store = store.NewMemory()
	old := s.open(manual, func(c *engine.Config) { c.Format = 1 })
	t := or(old.EnsureTable(s.ctx, "t", spec))
	newer := []freshet.Change{
		freshet.AddIndex(freshet.OrderedIndex("tags")), freshet.AddIndex(freshet.OrderedIndex("tags[1]")), freshet.SetDefault("tags", []int{1, 2}),
		expire("seen", time.Hour), freshet.WidenColumn("rev", numbers.Int64), freshet.RenameTable("u"),
	}
	for i, change := range newer {
		s.refuses(fmt.Sprint("in format 1, change ", i), t.Alter(s.ctx, change), "format")
	}
	s.must(old.Upgrade(s.ctx), t.Alter(s.ctx, newer...), t.UpsertMaps(s.ctx, []map[string]any{{"id": 1, "rev": 1}}))
	s.equal("a list by default", textOf(old.Query(s.ctx, "SELECT tags FROM u")), "[1,2]")
}
