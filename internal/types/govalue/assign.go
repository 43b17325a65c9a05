package govalue

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// assign stores in dst a value that Get gave for a column of field f. NULL
// needs a pointer, slice, map or interface, which it sets to nil, or a
// sql.Scanner. The destination may keep the slices and maps of value.
func assign(dst reflect.Value, f *arrow.Field, value any) error {
	if handled, err := scan(dst, f, value); handled {
		return err
	}
	if value == nil {
		switch dst.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
			dst.SetZero()
			return nil
		}
		return fmt.Errorf("%s cannot hold NULL; use *%[1]s", dst.Type())
	}
	v := reflect.ValueOf(value)
	if v.Type() == dst.Type() || dst.Kind() == reflect.Interface && v.Type().Implements(dst.Type()) {
		dst.Set(v)
		return nil
	}
	if dst.Kind() == reflect.Pointer {
		// A new value, since the caller may have kept the last one.
		p := reflect.New(dst.Type().Elem())
		if err := assign(p.Elem(), f, value); err != nil {
			return err
		}
		dst.Set(p)
		return nil
	}
	switch dt := f.Type.(type) {
	case *arrow.StructType:
		if fields, ok := value.(map[string]any); ok {
			return assignStruct(dst, dt, fields)
		}
	case *arrow.MapType:
		if entries, ok := value.([]Entry); ok && dst.Kind() == reflect.Map {
			return assignMap(dst, dt, entries)
		}
	case arrow.ListLikeType:
		if v.Kind() == reflect.Slice {
			return assignList(dst, dt.ElemField(), v)
		}
	default:
		if assignScalar(dst, f, v) {
			return nil
		}
	}
	return misfit(v, dst.Type())
}

func assignScalar(dst reflect.Value, f *arrow.Field, v reflect.Value) bool {
	switch {
	case dst.CanInt() || dst.CanUint() || dst.CanFloat():
		return assignNumber(dst, f.Type, v)
	case dst.Type() == halfType:
		half, ok := asHalf(v)
		return setIf(ok && temporal.Tick(f.Type) == 0, dst.Set, reflect.ValueOf(half))
	case dst.Type() == bigRatType || dst.Type() == bigIntType:
		return assignBig(dst, f.Type, v)
	case v.Type() == reflect.TypeFor[[]byte]():
		return assignBytes(dst, f, v.Bytes())
	case v.Kind() == reflect.String && isBytes(dst.Type()):
		return assignBytes(dst, f, []byte(v.String()))
	case v.Kind() == dst.Kind() && v.CanConvert(dst.Type()):
		dst.Set(v.Convert(dst.Type()))
		return true
	}
	return false
}

func assignBytes(dst reflect.Value, f *arrow.Field, b []byte) bool {
	switch {
	case dst.Kind() == reflect.String && column.IsUUID(*f) && len(b) == len(uuid.Nil):
		dst.SetString(uuid.UUID(b).String())
	case dst.Kind() == reflect.String:
		dst.SetString(string(b))
	case !isBytes(dst.Type()):
		return false
	case dst.Kind() == reflect.Slice:
		dst.SetBytes(b)
	case dst.Len() == len(b):
		copy(dst.Bytes(), b)
	default:
		return false
	}
	return true
}

func assignNumber(dst reflect.Value, dt arrow.DataType, v reflect.Value) bool {
	if decimal, ok := dt.(arrow.DecimalType); ok && v.Kind() == reflect.String {
		return assignDecimal(dst, decimal, v)
	}
	if temporal.Tick(dt) != 0 {
		// As in Array, a plain integer is in the column's units.
		ticks, ok := asTicks(v, dt)
		if !ok || dst.Type() == durationType || dst.CanFloat() {
			return false
		}
		v = reflect.ValueOf(ticks)
	}
	switch {
	case dst.CanInt():
		n, ok := asInt(v)
		return setIf(ok && !dst.OverflowInt(n), dst.SetInt, n)
	case dst.CanUint():
		n, ok := asUint(v)
		return setIf(ok && !dst.OverflowUint(n), dst.SetUint, n)
	}
	x, ok := asFloat(v)
	exact := dst.Kind() == reflect.Float64 || float64(float32(x)) == x || math.IsNaN(x)
	return setIf(ok && exact, dst.SetFloat, x)
}

func setIf[T any](ok bool, set func(T), x T) bool {
	if ok {
		set(x)
	}
	return ok
}

// assignDecimal takes a float to be exact if Array would give the decimal back.
func assignDecimal(dst reflect.Value, dt arrow.DecimalType, v reflect.Value) bool {
	whole, fraction, _ := strings.Cut(v.String(), ".")
	integral := strings.Trim(fraction, "0") == ""
	switch {
	case dst.CanInt():
		n, err := strconv.ParseInt(whole, 10, dst.Type().Bits())
		return setIf(integral && err == nil, dst.SetInt, n)
	case dst.CanUint():
		n, err := strconv.ParseUint(whole, 10, dst.Type().Bits())
		return setIf(integral && err == nil, dst.SetUint, n)
	}
	x, err := strconv.ParseFloat(v.String(), dst.Type().Bits())
	want, valid := asDecimal(v, dt)
	got, fits := asDecimal(reflect.ValueOf(x).Convert(dst.Type()), dt)
	return setIf(err == nil && valid && fits && got.Cmp(want) == 0, dst.SetFloat, x)
}

func assignBig(dst reflect.Value, dt arrow.DataType, v reflect.Value) bool {
	if !arrow.IsInteger(dt.ID()) && !arrow.IsDecimal(dt.ID()) {
		return false
	}
	r, _ := new(big.Rat).SetString(fmt.Sprint(v))
	if dst.Type() == bigRatType {
		return setIf(true, dst.Set, reflect.ValueOf(r).Elem())
	}
	return setIf(r.IsInt(), dst.Set, reflect.ValueOf(r.Num()).Elem())
}

func assignList(dst reflect.Value, elem arrow.Field, v reflect.Value) error {
	switch {
	case dst.Kind() == reflect.Slice:
		dst.Set(reflect.MakeSlice(dst.Type(), v.Len(), v.Len()))
	case dst.Kind() != reflect.Array || dst.Len() != v.Len():
		return misfit(v, dst.Type())
	}
	if dst.Type().Elem() == v.Type().Elem() {
		reflect.Copy(dst, v)
		return nil
	}
	for i := range v.Len() {
		if err := assign(dst.Index(i), &elem, v.Index(i).Interface()); err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	return nil
}

func assignMap(dst reflect.Value, dt *arrow.MapType, entries []Entry) error {
	m := reflect.MakeMapWithSize(dst.Type(), len(entries))
	keyField, itemField := dt.KeyField(), dt.ItemField()
	for i, e := range entries {
		key, item := reflect.New(m.Type().Key()).Elem(), reflect.New(m.Type().Elem()).Elem()
		if err := assign(key, &keyField, e.Key); err != nil {
			return fmt.Errorf("key: %w", err)
		}
		if err := assign(item, &itemField, e.Value); err != nil {
			return fmt.Errorf("value: %w", err)
		}
		if !key.Comparable() {
			return fmt.Errorf("a %T cannot be the key of a Go map", e.Key)
		}
		m.SetMapIndex(key, item)
		if m.Len() != i+1 {
			return fmt.Errorf("the map repeats a key, which %s cannot hold", m.Type())
		}
	}
	dst.Set(m)
	return nil
}

func assignStruct(dst reflect.Value, dt *arrow.StructType, values map[string]any) error {
	if dst.Kind() == reflect.Map && dst.Type().Key().Kind() == reflect.String {
		m := reflect.MakeMapWithSize(dst.Type(), len(values))
		for _, f := range dt.Fields() {
			item := reflect.New(m.Type().Elem()).Elem()
			if err := assign(item, &f, values[f.Name]); err != nil {
				return fmt.Errorf("field %q: %w", f.Name, err)
			}
			m.SetMapIndex(reflect.ValueOf(f.Name).Convert(m.Type().Key()), item)
		}
		dst.Set(m)
		return nil
	}
	if dst.Kind() != reflect.Struct || isTime(dst.Type()) {
		return fmt.Errorf("%s cannot hold a struct", dst.Type())
	}
	links, err := linksOf(dst.Type(), dt)
	if err != nil {
		return err
	}
	clearEmbedded(dst, links)
	for i := range links {
		l := &links[i]
		if err := l.set(dst, values[l.field.Name]); err != nil {
			return fmt.Errorf("field %q: %w", l.field.Name, err)
		}
	}
	return nil
}
