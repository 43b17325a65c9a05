package freshettest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/lsmtest"
)

// kitKey is in the metadata of a field whose type does not tell which of the kit's it holds.
const kitKey = "freshettest:type"

// A form is how a column of the kit is stored.
type form struct {
	// types has the column's first type, and then those that alterations may widen it to.
	types []arrow.DataType
	notes map[string]string // for the field's metadata
}

// formOf gives a column the plainest form for one seed in three. For another it is an Arrow
// type with the same values, and for the third one that can be widened. The column's name
// has no say, so one that is renamed keeps its form.
//
// With mapped, the stored values may be others than the kit's, in the same order.
func (a *adapter) formOf(c lsmtest.Column, mapped bool) form {
	dt, d := fieldOf(c).Type, diceFor(a.seed, string(c.Type))
	notes := map[string]string{kitKey: fmt.Sprint(c.Type, " ", c.Precision, c.Scale)}
	switch {
	case c.Type == lsmtest.Vector:
		return a.vectorForm(c.Dim, d)
	case mapped && a.seed != 0 && c.Type == lsmtest.Decimal && c.Precision == 1 && c.Scale == 0:
		notes[ladderKey] = strconv.Itoa(a.ladder())
		return form{ladders[a.ladder()], notes}
	case a.seed%3 == 0:
		return form{types: []arrow.DataType{dt}}
	case a.seed%3 == 1:
		return form{types: []arrow.DataType{pick(d, equivalents(dt)...)}}
	case mapped && inMicroseconds(c) && d.oneIn(2):
		return form{[]arrow.DataType{arrow.PrimitiveTypes.Uint64}, notes}
	case c.Type == lsmtest.Float32 || c.Type == lsmtest.Date || c.Type == lsmtest.Decimal:
		return form{widenings(dt, d), notes}
	}
	return form{types: widenings(dt, d)}
}

func inMicroseconds(c lsmtest.Column) bool {
	return c.Type == lsmtest.Timestamp && timeUnits[c.Unit] == arrow.Microsecond
}

// ladder returns the number of the script's ladder. Each comes with all three kinds of seed.
func (a *adapter) ladder() int { return int(a.seed / 3 % uint64(len(ladders))) }

func (a *adapter) vectorForm(dimension int, d dice) form {
	var f form
	if a.seed%3 == 2 && (a.opts.OwnGraph || a.opts.Partitions) {
		s := stretch{root: pick(d, 4, 4, 8, 16), zeros: pick(d, 0, 3)}
		if s.length(dimension) <= longestStretch {
			dimension, f.notes = s.length(dimension), map[string]string{stretchKey: fmt.Sprint(s.root, s.zeros)}
		}
	}
	if a.opts.Float16 && !a.startsOld() && d.oneIn(2) {
		f.types = append(f.types, arrow.FixedSizeListOf(int32(dimension), halves))
	}
	f.types = append(f.types, arrow.FixedSizeListOf(int32(dimension), arrow.PrimitiveTypes.Float32))
	return f
}

// equivalents returns other types with the values of dt, or else dt.
func equivalents(dt arrow.DataType) []arrow.DataType {
	switch dt := dt.(type) {
	case *arrow.StringType:
		return []arrow.DataType{arrow.BinaryTypes.LargeString}
	case *arrow.BinaryType:
		return []arrow.DataType{arrow.BinaryTypes.LargeBinary}
	case *arrow.ListType:
		return []arrow.DataType{arrow.LargeListOf(dt.Elem())}
	case *arrow.Date32Type:
		return []arrow.DataType{arrow.FixedWidthTypes.Date64}
	case *arrow.TimestampType:
		return []arrow.DataType{&arrow.TimestampType{Unit: dt.Unit}, &arrow.TimestampType{Unit: dt.Unit, TimeZone: "+09:00"}}
	case *arrow.Decimal128Type:
		p, s := dt.Precision, dt.Scale
		all := []arrow.DataType{&arrow.Decimal256Type{Precision: p, Scale: s}}
		if p <= 9 {
			all = append(all, &arrow.Decimal32Type{Precision: p, Scale: s}, &arrow.Decimal64Type{Precision: p, Scale: s})
		}
		return all
	}
	return []arrow.DataType{dt}
}

// widenings returns a type with the values of dt, and then wider ones.
func widenings(dt arrow.DataType, d dice) []arrow.DataType {
	switch dt := dt.(type) {
	case *arrow.StringType, *arrow.BinaryType:
		return []arrow.DataType{dt, equivalents(dt)[0]}
	case *arrow.Float32Type:
		return []arrow.DataType{dt, arrow.PrimitiveTypes.Float64}
	case *arrow.ListType:
		return recordTypes
	case *arrow.Date32Type:
		return []arrow.DataType{dt, pick[arrow.DataType](d, date64, instants(arrow.Second, ""), instants(arrow.Millisecond, ""))}
	case *arrow.Decimal128Type:
		p, s := dt.Precision, dt.Scale
		if p <= 9 {
			return []arrow.DataType{decimalOf(32, p, s), decimalOf(64, p+4, s+2), decimalOf(128, p+20, s+9)}
		}
		return []arrow.DataType{dt, decimalOf(256, p+5, s+3)}
	}
	return []arrow.DataType{dt}
}

// field returns the field that a column starts as.
func (a *adapter) field(c lsmtest.Column, mapped bool) arrow.Field {
	f, form := fieldOf(c), a.formOf(c, mapped)
	f.Type = form.types[0]
	if form.notes != nil {
		f.Metadata = arrow.MetadataFrom(form.notes)
	}
	return f
}

// declared at times returns a field in a type that is stored as its own.
func declared(f arrow.Field, d dice) arrow.Field {
	if !d.oneIn(4) {
		return f
	}
	switch dt := f.Type.(type) {
	case *arrow.StringType:
		f.Type = pick[arrow.DataType](d, arrow.BinaryTypes.StringView, &arrow.DictionaryType{IndexType: numbers.Int8, ValueType: dt})
	case *arrow.BinaryType:
		f.Type = arrow.BinaryTypes.BinaryView
	case *arrow.ListType:
		f.Type = arrow.ListViewOf(dt.Elem())
	case *arrow.LargeListType:
		f.Type = arrow.LargeListViewOf(dt.Elem())
	}
	return f
}

// typesOf returns the types of a field's form, and the place of the field's own among them.
// That is negative if no column is stored as f.
func (a *adapter) typesOf(f arrow.Field) (types []arrow.DataType, at int) {
	c := kitColumn(f)
	if c.Type == "" {
		return nil, -1
	}
	for _, mapped := range []bool{true, false} {
		types = a.formOf(c, mapped).types
		if at = slices.IndexFunc(types, func(dt arrow.DataType) bool { return arrow.TypeEqual(dt, f.Type) }); at >= 0 {
			break
		}
	}
	return types, at
}

// kitColumn undoes field.
func kitColumn(f arrow.Field) lsmtest.Column {
	c, _ := columnOf(f)
	c.Name = kitName(f.Name)
	if note, ok := f.Metadata.GetValue(kitKey); ok {
		c = lsmtest.Column{Name: c.Name}
		_, _ = fmt.Sscan(note, &c.Type, &c.Precision, &c.Scale) // formOf wrote it
	}
	switch {
	case c.Type == lsmtest.Vector:
		c.Dim = stretchOf(f).dimension(c.Dim)
	case f.Type.ID() == arrow.STRUCT:
		c.Type = lsmtest.List
	}
	return c
}

// renamed is added to the name of a key or ordering column each time that the adapter
// renames it, which the kit never does.
const renamed = "′"

func kitName(stored string) string {
	for strings.HasSuffix(stored, renamed) {
		stored = stored[:len(stored)-len(renamed)]
	}
	return stored
}

// fieldNamed returns the field that holds a column of the kit. If there is none, the name is
// left for Freshet to refuse.
func fieldNamed(schema *arrow.Schema, name string) arrow.Field {
	for i := 0; schema != nil && i < schema.NumFields(); i++ {
		if f := schema.Field(i); kitName(f.Name) == name {
			return f
		}
	}
	return arrow.Field{Name: name, Type: arrow.Null}
}

func storedNames(schema *arrow.Schema, p *lsmtest.Projection) (names []string) {
	for _, name := range p.Names() {
		names = append(names, fieldNamed(schema, name).Name)
	}
	return names
}
