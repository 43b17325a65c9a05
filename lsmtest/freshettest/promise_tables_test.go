package freshettest_test

import (
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/store"
)

// This file has what a definition may be, and how it may change.

func checkBadTables(s *shop) {
	with := func(change func(*freshet.TableSpec)) freshet.TableSpec {
		spec := itemSpec()
		change(&spec)
		return spec
	}
	specs := []freshet.TableSpec{
		{Key: []string{"id"}}, keyed(idField), keyed(field("_v", numbers.Int8)), keyed(field("", numbers.Int8)),
		{Schema: keyed(field("v", numbers.Float32)).Schema, Key: []string{"v"}},
		with(func(s *freshet.TableSpec) { s.KeepDeletes = -1 }),
		keyed(arrow.Field{Name: "v", Type: numbers.Int8, Metadata: arrow.NewMetadata([]string{"ARROW:extension:name"}, []string{"arrow.uuid"})}),
		keyed(arrow.Field{Name: "v", Type: numbers.Int8, Metadata: arrow.NewMetadata([]string{"note"}, []string{"\xff"})}),
	}
	for _, dt := range []arrow.DataType{
		arrow.RunEndEncodedOf(numbers.Int32, numbers.Int8), arrow.ListOf(arrow.SparseUnionOf([]arrow.Field{idField}, []arrow.UnionTypeCode{0})),
		&arrow.FixedSizeBinaryType{}, &arrow.Decimal128Type{Precision: 39}, &arrow.Time32Type{Unit: arrow.Microsecond}, &arrow.Time64Type{Unit: arrow.Millisecond},
		arrow.StructOf(idField, idField),
	} {
		specs = append(specs, keyed(field("v", dt)))
	}
	for _, key := range [][]string{nil, {"size"}, {"ID"}, {"id", "id"}, {"vec"}, {"id", "rev"}} {
		specs = append(specs, with(func(s *freshet.TableSpec) { s.Key = key }))
	}
	for _, column := range []string{"size", "title"} {
		specs = append(specs, with(func(s *freshet.TableSpec) { s.OrderBy = column }))
	}
	for _, index := range badIndexes {
		specs = append(specs, with(func(s *freshet.TableSpec) { s.Indexes = append(s.Indexes[:1], index) }))
	}
	for i, spec := range specs {
		for _, name := range []string{"new", "items"} {
			if _, err := s.db.EnsureTable(s.ctx, name, spec); !errors.Is(err, freshet.ErrInvalid) {
				s.Errorf("definition %d, %v, gave %v", i, spec, err)
			}
		}
	}
	s.isUntouched()
}

// The badIndexes are so for items that have only their ordered index.
var badIndexes = []freshet.Index{
	{}, freshet.OrderedIndex("size"), freshet.OrderedIndex("price"), freshet.OrderedIndex("vec"), freshet.TextIndex("price"),
	freshet.TextIndex("title", freshet.WithGraphLinks(8)), freshet.VectorIndex("title", freshet.L2), freshet.VectorIndex("vec", "taxi"),
	freshet.VectorIndex("vec", freshet.L2, freshet.WithGraphLinks(1)), freshet.VectorIndex("vec", freshet.L2, freshet.WithGraphLinks(129)),
	freshet.VectorIndex("vec", freshet.L2, freshet.WithEfConstruction(-1)),
}

func checkBadAlterations(s *shop) {
	changes := []freshet.Change{
		{}, freshet.AddColumn(titleField), freshet.AddColumn(field("_v", numbers.Int8)), freshet.AddColumn(field("v", nil)),
		freshet.DropColumn("size"), freshet.DropColumn("id"), freshet.DropColumn("rev"),
		freshet.RenameColumn("size", "v"), freshet.RenameColumn("title", "price"), freshet.RenameColumn("title", ""),
		freshet.WidenColumn("size", numbers.Int64), freshet.WidenColumn("id", &arrow.Decimal128Type{Precision: 38}), freshet.WidenColumn("price", nil),
		freshet.DropIndex(freshet.TextIndex("price")), freshet.DropIndex(freshet.OrderedIndex("size")), freshet.SetKeepDeletes(0),
	}
	for _, index := range badIndexes {
		changes = append(changes, freshet.AddIndex(index))
	}
	indexes := itemSpec().Indexes
	for i, change := range changes {
		if err := s.items.Alter(s.ctx, freshet.DropIndex(indexes[1]), freshet.DropIndex(indexes[2]), change); !errors.Is(err, freshet.ErrInvalid) {
			s.Errorf("change %d gave %v", i, err)
		}
	}
	s.gives(freshet.ErrInvalid, s.items.Alter(s.ctx))
	s.isUntouched()

	decimal := func(precision, scale int32) arrow.DataType {
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	}
	stamp := func(unit arrow.TimeUnit, zone string) arrow.DataType {
		return &arrow.TimestampType{Unit: unit, TimeZone: zone}
	}
	fixed, list := arrow.FixedWidthTypes, arrow.ListOf(numbers.Int8)
	for _, narrowing := range [][2]arrow.DataType{
		{numbers.Int32, numbers.Int16}, {numbers.Int8, numbers.Uint64}, {numbers.Uint32, numbers.Int32}, {numbers.Int32, numbers.Float32},
		{numbers.Int64, numbers.Float64}, {numbers.Int16, fixed.Float16}, {numbers.Float64, numbers.Float32}, {numbers.Float32, numbers.Int64},
		{numbers.Int32, decimal(9, 0)}, {numbers.Int32, decimal(11, 2)}, {decimal(5, 2), decimal(9, 1)}, {decimal(5, 2), decimal(5, 3)},
		{decimal(3, 0), numbers.Int8}, {decimal(2, 0), numbers.Uint8}, {decimal(2, 1), numbers.Float64}, {numbers.Int8, texts.String}, {fixed.Boolean, numbers.Int8},
		{texts.Binary, texts.String}, {texts.LargeString, texts.String}, {texts.LargeString, texts.Binary}, {texts.LargeBinary, texts.Binary},
		{fixed.Date64, fixed.Date32}, {fixed.Date32, stamp(arrow.Microsecond, "")}, {fixed.Date32, stamp(arrow.Second, "UTC")}, {fixed.Date64, stamp(arrow.Second, "")},
		{stamp(arrow.Second, ""), stamp(arrow.Millisecond, "")}, {stamp(arrow.Second, ""), stamp(arrow.Second, "UTC")},
		{fixed.Duration_s, fixed.Duration_ms}, {fixed.Time64us, fixed.Time32ms}, {fixed.MonthInterval, fixed.DayTimeInterval},
		{list, arrow.FixedSizeListOf(2, numbers.Int8)}, {arrow.LargeListOf(numbers.Int8), list}, {list, arrow.ListOfNonNullable(numbers.Int8)},
		{arrow.FixedSizeListOf(2, numbers.Int8), arrow.FixedSizeListOf(3, numbers.Int8)}, {arrow.ListOf(numbers.Int16), list},
		{arrow.StructOf(idField, revField), arrow.StructOf(idField)}, {arrow.StructOf(idField), arrow.StructOf(idField, arrow.Field{Name: "v", Type: list})},
		{arrow.MapOf(numbers.Int16, list), arrow.MapOf(numbers.Int8, list)}, {arrow.MapOf(numbers.Int8, numbers.Int16), arrow.MapOf(numbers.Int8, numbers.Int8)},
	} {
		if err := s.items.Alter(s.ctx, freshet.AddColumn(field("v", narrowing[0])), freshet.WidenColumn("v", narrowing[1])); !errors.Is(err, freshet.ErrInvalid) {
			s.Fatalf("widening %v gave %v", narrowing, err)
		}
	}
}

// A table serves a program that asks for less, and none that asks for more or for something else.
func checkOtherTables(s *shop) {
	ask := func(change func(spec *freshet.TableSpec, fields []arrow.Field) []arrow.Field) error {
		spec := itemSpec()
		fields := change(&spec, spec.Schema.Fields())
		spec.Schema = arrow.NewSchema(fields, nil)
		return errOf(s.db.EnsureTable(s.ctx, "items", spec))
	}
	withSpec := func(change func(*freshet.TableSpec)) error {
		return ask(func(spec *freshet.TableSpec, fields []arrow.Field) []arrow.Field { change(spec); return fields })
	}
	withField := func(i int, f ...arrow.Field) error {
		return ask(func(spec *freshet.TableSpec, fields []arrow.Field) []arrow.Field {
			spec.Indexes = nil
			return slices.Replace(fields, i, i+1, f...)
		})
	}
	withIndex := func(x freshet.Index) error {
		return withSpec(func(s *freshet.TableSpec) { s.Indexes = []freshet.Index{x} })
	}
	const title, price, week = 2, 3, 7 * 24 * time.Hour
	s.must(withField(price), withField(price, arrow.Field{Name: "price", Type: numbers.Int16}), withIndex(freshet.VectorIndex("vec", freshet.L2)),
		withSpec(func(s *freshet.TableSpec) { s.KeepDeletes, s.Zstd = week, true }))
	s.gives(freshet.ErrConflict, withField(title), withField(title, titleField), withField(price, field("price", numbers.Int64)),
		withIndex(freshet.OrderedIndex("title")), withIndex(freshet.VectorIndex("vec", freshet.Dot)),
		withIndex(freshet.VectorIndex("vec", freshet.L2, freshet.WithCoderGraph())), withIndex(freshet.VectorIndex("vec", freshet.L2, freshet.WithGraphLinks(8))),
		withSpec(func(s *freshet.TableSpec) { s.KeepDeletes = week + 1 }), withSpec(func(s *freshet.TableSpec) { s.OrderBy = "" }),
		withSpec(func(s *freshet.TableSpec) { s.Key = []string{"id", "title"} }))
	s.isUntouched()
}

// Format 1 refuses what its readers would not know, until it is upgraded with all its branches.
func checkFormat1(s *shop) {
	s.store = store.NewMemory()
	db := s.open(manual, func(c *engine.Config) { c.Format = 1 })
	spec := keyed(field("n", numbers.Int8), field("v", arrow.FixedSizeListOf(2, arrow.FixedWidthTypes.Float16)))
	t := or(db.EnsureTable(s.ctx, "t", spec))
	spec.Indexes = []freshet.Index{freshet.VectorIndex("v", freshet.L2)}
	newer := func() []error {
		bulk, err := db.Bulk(s.ctx)
		if err == nil {
			err = bulk.Close()
		}
		return []error{
			err, errOf(db.EnsureTable(s.ctx, "u", spec)),
			t.Alter(s.ctx, freshet.AddIndex(spec.Indexes[0])), t.Alter(s.ctx, freshet.WidenColumn("n", &arrow.Decimal128Type{Precision: 9, Scale: 2})),
		}
	}
	s.gives(freshet.ErrInvalid, newer()...)
	s.must(t.Alter(s.ctx, freshet.WidenColumn("n", numbers.Int16)), db.CreateBranch(s.ctx, "trial"))
	formats := func() []int {
		return []int{db.Stats().Format, s.open(freshet.WithReadOnly(), freshet.WithBranch("trial")).Stats().Format}
	}
	s.equal("the formats", formats(), "[1 1]")
	s.must(db.Upgrade(s.ctx), db.Upgrade(s.ctx))
	s.equal("the formats", formats(), "[2 2]")
	s.must(newer()...)
}

func checkKeptDeletes(s *shop) {
	late := func() bool {
		var b freshet.Batch
		b.Upsert(s.items, s.sample)
		return or(s.db.Write(s.ctx, &b)).Late == 1
	}
	remove := func() error { return s.items.Delete(s.ctx, batchOf(`[{"id": 3, "rev": 1}]`, idField, revField)) }
	for _, kept := range []time.Duration{7 * 24 * time.Hour, time.Minute} {
		s.equal("KeepDeletes", or(s.items.Spec()).KeepDeletes, kept)
		s.must(remove())
		s.pass(kept - time.Second)
		s.must(s.db.Compact(s.ctx))
		s.equal("late within its time", late(), true)
		s.pass(2 * time.Second)
		s.equal("late after it", late(), false)
		s.must(s.items.Alter(s.ctx, freshet.SetKeepDeletes(time.Minute)))
	}
}
