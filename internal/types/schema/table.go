// Package schema describes tables, changes them, and validates the rows that
// are written to them. It owns which types a table can store and how values go from
// one to another. It holds no rows, and does no I/O.
package schema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// A Field is a column. Its Type is a storage type, and its ID outlives renames
// and is never given to another.
type Field struct {
	ID uint32
	arrow.Field
	// Default is what an upsert without the column writes, and Fill what the column shows in
	// the rows that were stored before it was added.
	Default, Fill Value
	// Filled is the version that added the column, if it has a Fill.
	Filled uint32
}

// A Spec asks for a table.
type Spec struct {
	Schema  *arrow.Schema
	Key     []string
	OrderBy string
	Indexes []IndexSpec
	Zstd    bool
	// KeepDeletes is how long a delete holds off late events. Zero means seven
	// days if there is an ordering column.
	KeepDeletes time.Duration
	Defaults    map[string]any
	Expiry      ExpirySpec
}

const defaultKeepDeletes = 7 * 24 * time.Hour

// A Table is one version of a table's definition. It is immutable.
type Table struct {
	Name        string
	Version     uint32 // 1 at first, and one more after each Alter
	Fields      []Field
	Key         []int // positions in Fields
	OrderBy     int   // a position in Fields, or -1
	Indexes     []Index
	Zstd        bool
	KeepDeletes time.Duration
	Expiry      Expiry
	// Rekeyed is the last version that changed how keys are encoded, or zero.
	Rekeyed uint32
	NextID  uint32 // above the ID of every field and index, past or present
	// Retired has, for each name that a column has lost, the last version with it.
	Retired map[string]uint32

	// All is the position of each field, for a read of whole rows.
	All []int

	schema   *arrow.Schema
	byName   map[string]int
	byID     map[uint32]int
	roles    []role
	nullSize []int
	values   map[int]values
}

// A role is a set of the special uses of a column.
type role uint8

const (
	roleKey role = 1 << iota
	roleOrder
	roleVector // has a vector index
)

// New returns the first version of a table.
func New(name string, spec Spec) (*Table, error) {
	if err := CheckName("table", name); err != nil {
		return nil, err
	}
	t := &Table{Name: name, Version: 1, OrderBy: -1, Zstd: spec.Zstd, KeepDeletes: spec.KeepDeletes, NextID: 1}
	if err := t.define(spec); err != nil {
		return nil, t.invalid(err)
	}
	return t, nil
}

func (t *Table) invalid(err error) error { return errs.Invalid("table %q: %w", t.Name, err) }

func (t *Table) define(spec Spec) error {
	if spec.Schema == nil {
		return errors.New("there is no schema")
	}
	for _, f := range spec.Schema.Fields() {
		if err := t.addField(f); err != nil {
			return err
		}
	}
	for _, name := range spec.Key {
		i, err := t.find(name)
		if err != nil {
			return fmt.Errorf("key: %w", err)
		}
		t.Key, t.Fields[i].Nullable = append(t.Key, i), false
	}
	if spec.OrderBy != "" {
		i, err := t.find(spec.OrderBy)
		if err != nil {
			return fmt.Errorf("ordering column: %w", err)
		}
		t.OrderBy, t.Fields[i].Nullable = i, false
		t.KeepDeletes = cmp.Or(t.KeepDeletes, defaultKeepDeletes)
	}
	for _, index := range spec.Indexes {
		if err := t.addIndex(index); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Defaults)) {
		if err := SetDefault(name, spec.Defaults[name]).apply(t); err != nil {
			return err
		}
	}
	if err := t.setExpiry(spec.Expiry); err != nil {
		return err
	}
	return t.seal()
}

func (t *Table) newID() uint32 {
	t.NextID++
	return t.NextID - 1
}

func (t *Table) addField(f arrow.Field) error {
	stored, err := storageField(f, 0)
	if err != nil {
		return fmt.Errorf("column %q: %w", f.Name, err)
	}
	t.Fields = append(t.Fields, Field{ID: t.newID(), Field: stored})
	return nil
}

// find is Lookup for a table that is not sealed yet.
func (t *Table) find(name string) (int, error) {
	if i := slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return i, nil
	}
	for _, f := range t.Fields {
		if strings.EqualFold(f.Name, name) {
			return 0, fmt.Errorf("there is no column %q, but there is %q", name, f.Name)
		}
	}
	return 0, fmt.Errorf("there is no column %q", name)
}

// Spec returns a Spec from which New makes the same table, apart from its ids
// and version.
func (t *Table) Spec() Spec {
	spec := Spec{Schema: t.schema, Zstd: t.Zstd, KeepDeletes: t.KeepDeletes, Defaults: t.defaults(), Expiry: t.expirySpec()}
	for _, i := range t.Key {
		spec.Key = append(spec.Key, t.Fields[i].Name)
	}
	if t.OrderBy >= 0 {
		spec.OrderBy = t.Fields[t.OrderBy].Name
	}
	for _, index := range t.Indexes {
		x := IndexSpec{Column: t.ValueOf(index).Field.Name, Index: index}
		if x.ID, x.Field = 0, 0; x.Path != "" {
			x.Base = t.Fields[t.ColumnOf(index)].Name
		}
		spec.Indexes = append(spec.Indexes, x)
	}
	return spec
}

// Arrow returns the columns as a schema, the same one each time.
func (t *Table) Arrow() *arrow.Schema { return t.schema }

// Lookup returns the position of the column with a name.
func (t *Table) Lookup(name string) (int, bool) {
	i, ok := t.byName[name]
	return i, ok
}

// ByID returns the position of the column with an id.
func (t *Table) ByID(id uint32) (int, bool) {
	i, ok := t.byID[id]
	return i, ok
}

// Equal reports whether two tables are the same in everything, ids and version
// included.
func (t *Table) Equal(o *Table) bool {
	if t == o || t == nil || o == nil {
		return t == o
	}
	return t.Name == o.Name && t.Version == o.Version && t.NextID == o.NextID &&
		t.OrderBy == o.OrderBy && t.Zstd == o.Zstd && t.KeepDeletes == o.KeepDeletes && t.Expiry == o.Expiry && t.Rekeyed == o.Rekeyed &&
		slices.Equal(t.Key, o.Key) && slices.Equal(t.Indexes, o.Indexes) && maps.Equal(t.Retired, o.Retired) &&
		slices.EqualFunc(t.Fields, o.Fields, func(a, b Field) bool {
			return a.ID == b.ID && a.Equal(b.Field) && a.Default == b.Default && a.Fill == b.Fill && a.Filled == b.Filled
		})
}

// Accepts returns nil if t serves a program that asks for spec: it has the same
// key and ordering column, each column in that type or a wider one, and each
// index, default and expiry, and its other columns may be left out of an upsert. Otherwise the error matches
// ErrConflict, or ErrInvalid if New would refuse spec.
func (t *Table) Accepts(spec Spec) error {
	want, err := New(t.Name, spec)
	if err != nil {
		return err
	}
	conflict := func(format string, args ...any) error {
		return errs.New(errs.ErrConflict, "table %q exists, but %s", t.Name, fmt.Sprintf(format, args...))
	}
	if spec.KeepDeletes > t.KeepDeletes {
		return conflict("it keeps deletes for %v, not %v; use Alter to change that", t.KeepDeletes, spec.KeepDeletes)
	}
	have := t.Spec()
	if spec.Expiry != (ExpirySpec{}) && spec.Expiry != have.Expiry {
		return conflict("its rows do not expire %v after %q; if they should, use Alter with SetExpiry", spec.Expiry.After, spec.Expiry.Column)
	}
	if !slices.Equal(have.Key, spec.Key) {
		return conflict("its key is %q, not %q; Alter can only rename and widen key columns", have.Key, spec.Key)
	}
	if have.OrderBy != spec.OrderBy {
		return conflict("its ordering column is %q, not %q; Alter can only rename and widen it", have.OrderBy, spec.OrderBy)
	}
	for _, w := range want.Fields {
		i, ok := t.Lookup(w.Name)
		w.Field = asStored(w.Field, t.Fields[i].Field)
		switch f := t.Fields[i]; {
		case !ok:
			return conflict("has no column %q; use Alter to add it", w.Name)
		case !widens(w.Type, f.Type) && widens(f.Type, w.Type):
			return conflict("its column %q is %s, which cannot hold %s; use Alter to widen it", w.Name, f.Type, w.Type)
		case !widens(w.Type, f.Type):
			return conflict("its column %q is %s, which cannot hold %s; give the new values a column of another name", w.Name, f.Type, w.Type)
		case w.Nullable && !f.Nullable:
			return conflict("its column %q is not nullable; use Alter with AllowNull", w.Name)
		case w.Default != "" && !f.hasDefault(w.Field, spec.Defaults[w.Name]):
			return conflict("its column %q has another default; use Alter with SetDefault", w.Name)
		}
	}
	for _, f := range t.Fields {
		if _, ok := want.Lookup(f.Name); !ok && !f.Nullable && f.Default == "" {
			return conflict("also has the required column %q; use Alter with AllowNull or SetDefault", f.Name)
		}
	}
	for _, w := range want.Spec().Indexes {
		i := slices.IndexFunc(have.Indexes, func(h IndexSpec) bool { return h.Column == w.Column && h.Kind == w.Kind })
		if i < 0 {
			return conflict("has no %s index on %q; use Alter to add it", w.Kind, w.Column)
		}
		h := have.Indexes[i]
		if w.Language = cmp.Or(w.Language, h.Language); w.Language != h.Language {
			return conflict("its text index on %q has the language %s, not %s; use Alter to build the index anew", w.Column, cmp.Or(h.Language, "none"), w.Language)
		}
		w.Graph, w.M, w.EfConstruction = cmp.Or(w.Graph, h.Graph), cmp.Or(w.M, h.M), cmp.Or(w.EfConstruction, h.EfConstruction)
		if w != h {
			return conflict("its vector index on %q has %s, not %s; use Alter to build the index anew", w.Column, h.settings(), w.settings())
		}
	}
	return nil
}
