package govalue

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

func appendList(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array {
		return misfit(v, f.Type)
	}
	elements := b.Child(0)
	if fixed, ok := f.Type.(*arrow.FixedSizeListType); !ok {
		b.EndRow(elements.Len() + v.Len())
	} else if v.Len() == int(fixed.Len()) {
		b.EndRows(1)
	} else {
		return fmt.Errorf("has %d elements, want %d", v.Len(), fixed.Len())
	}
	if elements.Type().ID() == arrow.FLOAT32 {
		if v.Kind() == reflect.Array && v.CanAddr() {
			v = v.Slice(0, v.Len())
		}
		if vector, ok := reflect.TypeAssert[[]float32](v); ok {
			room, _ := elements.Extend(4 * len(vector))
			copy(room, arrow.GetBytes(vector))
			elements.EndRows(len(vector))
			return nil
		}
	}
	elem := f.Type.(arrow.ListLikeType).ElemField()
	add := appendValue
	if column.IsHalfVector(f.Type) {
		add = appendRounded
	}
	for i := range v.Len() {
		if err := add(elements, &elem, v.Index(i)); err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	return nil
}

// appendRounded is appendValue for an element of a float16 vector.
func appendRounded(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	if v = Indirect(v); !v.CanFloat() {
		return appendValue(b, f, v)
	}
	return column.PutFloat(b.AppendFixed(), v.Float())
}

func appendMap(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	entries, ok := reflect.TypeAssert[[]Entry](v)
	if v.Kind() == reflect.Map {
		entries = sortedEntries(v)
	} else if !ok {
		return misfit(v, f.Type)
	}
	pairs := b.Child(0)
	pairs.EndRows(len(entries))
	b.EndRow(pairs.Len())
	key, item := f.Type.(*arrow.MapType).KeyField(), f.Type.(*arrow.MapType).ItemField()
	for _, e := range entries {
		if err := appendValue(pairs.Child(0), &key, reflect.ValueOf(e.Key)); err != nil {
			return fmt.Errorf("key: %w", err)
		}
		if err := appendValue(pairs.Child(1), &item, reflect.ValueOf(e.Value)); err != nil {
			return fmt.Errorf("value: %w", err)
		}
	}
	return nil
}

// sortedEntries orders a Go map, so that equal maps are stored alike.
func sortedEntries(m reflect.Value) []Entry {
	entries := make([]Entry, 0, m.Len())
	for k, v := range m.Seq2() {
		entries = append(entries, Entry{k.Interface(), v.Interface()})
	}
	slices.SortFunc(entries, func(x, y Entry) int {
		a, b := reflect.ValueOf(x.Key), reflect.ValueOf(y.Key)
		switch {
		case a.CanInt() && b.CanInt():
			return cmp.Compare(a.Int(), b.Int())
		case a.CanUint() && b.CanUint():
			return cmp.Compare(a.Uint(), b.Uint())
		case a.CanFloat() && b.CanFloat():
			return cmp.Compare(a.Float(), b.Float())
		case a.Kind() == reflect.String && b.Kind() == reflect.String:
			return cmp.Compare(a.String(), b.String())
		}
		return cmp.Compare(fmt.Sprint(x.Key), fmt.Sprint(y.Key))
	})
	return entries
}

func appendStruct(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	dt := f.Type.(*arrow.StructType)
	values := make([]reflect.Value, dt.NumFields())
	switch {
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		for name, value := range v.Seq2() {
			i, ok := dt.FieldIdx(name.String())
			if !ok {
				return fmt.Errorf("there is no field %q in %s", name.String(), dt)
			}
			values[i] = value
		}
	case v.Kind() == reflect.Struct && !isTime(v.Type()):
		links, err := linksOf(v.Type(), dt)
		if err != nil {
			return err
		}
		for _, l := range links {
			values[l.position] = l.get(v)
		}
	default:
		return misfit(v, dt)
	}
	b.EndRows(1)
	for i, value := range values {
		field := dt.Field(i)
		if err := appendValue(b.Child(i), &field, value); err != nil {
			return fmt.Errorf("field %q: %w", field.Name, err)
		}
	}
	return nil
}
