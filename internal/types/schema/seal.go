package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/analysis"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// CheckName refuses a name that is not fit for its kind: "table", "tag" or
// "branch". Only a table may be named by a bare number, which elsewhere means
// a version.
func CheckName(kind, name string) error {
	err := checkText(name)
	switch {
	case err != nil:
	case strings.ContainsFunc(name, unicode.IsControl):
		err = errors.New("has a control character")
	case strings.ContainsAny(name, `/\`):
		err = errors.New("has a slash")
	case name == "." || name == "..":
		err = errors.New("is reserved")
	case kind != "table" && strings.Trim(name, "0123456789") == "":
		err = errors.New("is a bare number, which would be taken for a version")
	default:
		return nil
	}
	return errs.Invalid("the %s name %.80q %w", kind, name, err)
}

func checkText(name string) error {
	switch {
	case name == "":
		return errors.New("is empty")
	case len(name) > limits.NameBytes:
		return fmt.Errorf("is over the limit of %d bytes", limits.NameBytes)
	case !utf8.ValidString(name):
		return errors.New("is not valid UTF-8")
	}
	return nil
}

// seal checks every rule of a table, however it was made, and fills in the
// unexported fields.
func (t *Table) seal() error {
	if t.KeepDeletes < 0 {
		return fmt.Errorf("the time to keep deletes is negative (%s)", t.KeepDeletes)
	}
	for _, step := range []func() error{t.sealFields, t.sealKey, t.sealOrder, t.sealIndexes, t.sealValues, t.sealExpiry} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) sealFields() error {
	n := len(t.Fields)
	if n > limits.Columns {
		return fmt.Errorf("%d columns are over the limit of %d", n, limits.Columns)
	}
	t.byName, t.byID = make(map[string]int, n), make(map[uint32]int, n)
	t.All, t.roles, t.nullSize = make([]int, n), make([]role, n), make([]int, n)
	fields, rowSize := make([]arrow.Field, n), 0
	for i, f := range t.Fields {
		if err := checkText(f.Name); err != nil {
			return fmt.Errorf("the name of column %d (%.80q) %w", i+1, f.Name, err)
		}
		if f.Name[0] == '_' {
			return fmt.Errorf("column %q: names that start with _ are reserved", f.Name)
		}
		t.byName[f.Name] = i
		if len(t.byName) <= i {
			return fmt.Errorf("two columns are named %q", f.Name)
		}
		t.byID[f.ID] = i
		if len(t.byID) <= i || f.ID == 0 || f.ID >= t.NextID {
			return fmt.Errorf("column %q has the bad id %d", f.Name, f.ID)
		}
		fields[i], t.All[i], t.nullSize[i] = f.Field, i, nullSize(f.Type)
		rowSize += t.nullSize[i]
	}
	if rowSize > limits.RowBytes {
		return fmt.Errorf("every row would be over the limit of %d bytes", limits.RowBytes)
	}
	t.schema = arrow.NewSchema(fields, nil)
	return nil
}

func (t *Table) sealKey() error {
	if len(t.Key) == 0 {
		return errors.New("there is no key; name at least one key column")
	}
	for _, i := range t.Key {
		switch f := t.Fields[i]; {
		case t.roles[i] == roleKey:
			return fmt.Errorf("the key names column %q twice", f.Name)
		case !column.Ordered(f.Type) || arrow.IsFloating(f.Type.ID()):
			return fmt.Errorf("key column %q is %s; a key takes integers, booleans, strings, binary, dates, times, timestamps, durations, decimals and UUIDs", f.Name, f.Type)
		case f.Nullable:
			return fmt.Errorf("key column %q is nullable", f.Name)
		}
		t.roles[i] = roleKey
	}
	return nil
}

func (t *Table) sealOrder() error {
	if t.OrderBy < 0 {
		return nil
	}
	switch f := t.Fields[t.OrderBy]; {
	case t.roles[t.OrderBy] == roleKey:
		return fmt.Errorf("ordering column %q is part of the key", f.Name)
	case !arrow.IsInteger(f.Type.ID()) && f.Type.ID() != arrow.TIMESTAMP:
		return fmt.Errorf("ordering column %q is %s, not an integer or a timestamp", f.Name, f.Type)
	case f.Nullable:
		return fmt.Errorf("ordering column %q is nullable", f.Name)
	}
	t.roles[t.OrderBy] = roleOrder
	return nil
}

func (t *Table) sealIndexes() error {
	for n, x := range t.Indexes {
		i, ok := t.byID[x.Field]
		_, taken := t.byID[x.ID]
		earlier := t.Indexes[:n]
		if !ok || taken || x.ID == 0 || x.ID >= t.NextID || slices.ContainsFunc(earlier, func(o Index) bool { return o.ID == x.ID }) {
			return fmt.Errorf("index %d of field %d has a bad id", x.ID, x.Field)
		}
		v, err := derive.Bind(i, t.Fields[i].Field, x.Path)
		if err != nil {
			return fmt.Errorf("%s index on %q: %w", x.Kind, x.Path.Spell(t.Fields[i].Name), err)
		}
		f := v.Field
		if v.JSON {
			return fmt.Errorf("%s index: %s", x.Kind, v)
		}
		if slices.ContainsFunc(earlier, x.Covers) {
			return fmt.Errorf("column %q has two %s indexes", f.Name, x.Kind)
		}
		if err := x.check(f.Type); err != nil {
			return fmt.Errorf("%s index on %q: %w", x.Kind, f.Name, err)
		}
		if x.Kind == Vector {
			t.roles[i] |= roleVector
		}
	}
	return nil
}

func (x Index) check(dt arrow.DataType) error {
	if x.Path != "" && x.Kind != Ordered {
		return errors.New("only an ordered index takes a path")
	}
	if x.Language != "" && x.Kind != Text {
		return errors.New("only a text index takes a language")
	}
	switch x.Kind {
	case Vector:
		return x.checkVector(dt)
	case Ordered:
		if id := dt.ID(); id == arrow.LIST || id == arrow.LARGE_LIST { // but not a vector, which would be a mistake
			dt = dt.(arrow.ListLikeType).Elem()
		}
		if !column.Ordered(dt) {
			return fmt.Errorf("%s has no order", dt)
		}
	case Text:
		if !isString(dt.ID()) {
			return fmt.Errorf("the column is %s, not a string", dt)
		}
		if x.Language != "" && !analysis.Known(x.Language) {
			return noLanguage(x.Language)
		}
	default:
		return errors.New("the kinds of index are vector, ordered and text")
	}
	if x != (Index{ID: x.ID, Kind: x.Kind, Field: x.Field, Path: x.Path, Language: x.Language}) {
		return errors.New("only a vector index takes a metric or graph settings")
	}
	return nil
}

func noLanguage(name string) error {
	return fmt.Errorf("there is no language %.80q; choose from %s", name, strings.Join(analysis.Languages(), ", "))
}

// IsVector reports whether a column of a type can be searched by distance.
func IsVector(dt arrow.DataType) bool {
	list, ok := dt.(*arrow.FixedSizeListType)
	return ok && (list.Elem().ID() == arrow.FLOAT32 || list.Elem().ID() == arrow.FLOAT16)
}

func (x Index) checkVector(dt arrow.DataType) error {
	switch list, _ := dt.(*arrow.FixedSizeListType); {
	case !IsVector(dt):
		return fmt.Errorf("the column is %s, not a fixed_size_list of float32 or float16", dt)
	case list.Len() > limits.Dimension:
		return fmt.Errorf("%d dimensions are over the limit of %d", list.Len(), limits.Dimension)
	case x.Metric != "l2" && x.Metric != "cosine" && x.Metric != "dot":
		return fmt.Errorf("the metric %q is not l2, cosine or dot", x.Metric)
	case x.Graph != "" && x.Graph != "coder":
		return fmt.Errorf("there is no graph %q; leave it empty or ask for coder", x.Graph)
	case x.M < 0 || x.M == 1 || x.M > limits.Links:
		return fmt.Errorf("the setting M is %d, not between 2 and %d", x.M, limits.Links)
	case x.EfConstruction < 0 || x.EfConstruction > limits.K:
		return fmt.Errorf("the setting EfConstruction is %d, not between 1 and %d", x.EfConstruction, limits.K)
	}
	return nil
}
