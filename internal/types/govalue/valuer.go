package govalue

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// methods says what a type has of the ways of database/sql.
type methods struct {
	valuer, scanner bool
	wrapper         bool // a struct of a value and Valid, such as sql.NullString
}

var knownMethods sync.Map

func methodsOf(t reflect.Type) methods {
	if t.Kind() != reflect.Struct && t.PkgPath() == "" || t == timeType {
		return methods{}
	}
	if m, ok := knownMethods.Load(t); ok {
		return m.(methods)
	}
	p := reflect.PointerTo(t)
	m := methods{valuer: p.Implements(reflect.TypeFor[driver.Valuer]()), scanner: p.Implements(reflect.TypeFor[sql.Scanner]())}
	// These are opened by hand, since their Value refuses some that a column takes.
	m.wrapper = m.valuer && t.PkgPath() == "database/sql" || t == reflect.TypeFor[uuid.NullUUID]()
	knownMethods.Store(t, m)
	return m
}

// wrapped returns the type within one that only adds NULL to it: a pointer or a sql.Null type.
func wrapped(t reflect.Type) (reflect.Type, bool) {
	switch {
	case t.Kind() == reflect.Pointer:
		return t.Elem(), true
	case methodsOf(t).wrapper:
		return t.Field(0).Type, true
	}
	return nil, false
}

// Unwrap returns the value within a sql.Null type, which is the zero Value if it
// is not valid. It reports false for other types.
func Unwrap(v reflect.Value) (reflect.Value, bool) {
	if !methodsOf(v.Type()).wrapper {
		return v, false
	}
	if !v.Field(1).Bool() {
		return reflect.Value{}, true
	}
	return v.Field(0), true
}

// Value calls the method of a driver.Valuer. It reports false for other types.
func Value(v reflect.Value) (value any, ok bool, err error) {
	if !methodsOf(v.Type()).valuer {
		return nil, false, nil
	}
	p := reflect.New(v.Type()) // the method may be the pointer's
	p.Elem().Set(v)
	if value, err = p.Interface().(driver.Valuer).Value(); err != nil {
		err = fmt.Errorf("the Value of a %s: %w", v.Type(), err)
	}
	return value, true, err
}

// ByMethods reports whether a column holds a Go type by way of Value and Scan.
//
// It does if SchemaOf made it for that, or if it could not hold the type as it is.
// Any other column may have rows that were written without the methods, and a
// value must go on meaning there what it has meant.
func ByMethods(t reflect.Type, f *arrow.Field) bool {
	return f.Metadata.FindKey(column.ValuerKey) >= 0 || !holdsPlainly(f.Type, t)
}

func holdsPlainly(dt arrow.DataType, t reflect.Type) bool {
	id := dt.ID()
	_, isList := dt.(arrow.ListLikeType)
	switch k := t.Kind(); {
	case isTime(t):
		return temporal.IsInstant(dt)
	case k == reflect.Struct:
		return id == arrow.STRUCT
	case k == reflect.Map:
		return id == arrow.STRUCT || id == arrow.MAP
	case k == reflect.Bool:
		return id == arrow.BOOL
	case k == reflect.String:
		return arrow.IsBaseBinary(id) || id == arrow.FIXED_SIZE_BINARY || arrow.IsDecimal(id) || temporal.Tick(dt) != 0
	case isBytes(t) && k == reflect.Array: // a UUID is text in a column of text
		return isList || id == arrow.FIXED_SIZE_BINARY || id == arrow.BINARY || id == arrow.LARGE_BINARY
	case isBytes(t):
		return isList || id == arrow.FIXED_SIZE_BINARY || arrow.IsBaseBinary(id)
	case k == reflect.Slice || k == reflect.Array:
		return isList
	}
	return arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id) || temporal.Tick(dt) != 0
}

// stored returns what a column is to hold for v. The zero Value is NULL.
func stored(v reflect.Value, f *arrow.Field) (reflect.Value, error) {
	if !v.IsValid() || !methodsOf(v.Type()).valuer {
		return v, nil
	}
	if inner, ok := Unwrap(v); ok {
		if isOpenWrapper(v.Type(), f) {
			return v, nil
		}
		return stored(Indirect(inner), f)
	}
	byMethods := ByMethods(v.Type(), f)
	if !byMethods && !mayBeNull(v, f) {
		return v, nil
	}
	value, _, err := Value(v)
	if byMethods || value == nil && err == nil {
		return Indirect(reflect.ValueOf(value)), err
	}
	return v, nil
}

// mayBeNull reports whether a column that holds a Valuer as it is still takes NULL
// for v, if its Value is nil. One that lays out a struct or an array does not. And
// NULL must read back as v: with no Scan to say otherwise, it is the zero value.
func mayBeNull(v reflect.Value, f *arrow.Field) bool {
	return f.Nullable && f.Type.ID() != arrow.STRUCT && v.Kind() != reflect.Array && (methodsOf(v.Type()).scanner || v.IsZero())
}

// zeroIsNull reports whether t is a Valuer whose zero value has a Value of nil.
func zeroIsNull(t reflect.Type) bool {
	value, isValuer, err := Value(reflect.Zero(t))
	return isValuer && value == nil && err == nil
}

// isOpenWrapper reports whether a column is a struct of the two fields of a
// sql.Null type, and not of what that wraps.
func isOpenWrapper(t reflect.Type, f *arrow.Field) bool {
	dt, ok := f.Type.(*arrow.StructType)
	if !ok {
		return false
	}
	_, err := linksOf(t, dt)
	return err == nil
}

// scan is assign for sql.Null types, Scanners and Valuers, if dst is to be set as one.
func scan(dst reflect.Value, f *arrow.Field, value any) (handled bool, err error) {
	switch m := methodsOf(dst.Type()); {
	case value == nil && (m.wrapper || m.valuer && !m.scanner && zeroIsNull(dst.Type())):
		dst.SetZero()
		return true, nil
	case !m.scanner:
		return false, nil
	case m.wrapper && !isOpenWrapper(dst.Type(), f):
		dst.Field(1).SetBool(true)
		return true, assign(dst.Field(0), f, value)
	case m.wrapper:
		return false, nil
	case ByMethods(dst.Type(), f):
	case value != nil || dst.Kind() == reflect.Slice || dst.Kind() == reflect.Map:
		return false, nil
	}
	dst.SetZero() // Scan may leave alone what it has no value for
	if err := dst.Addr().Interface().(sql.Scanner).Scan(driverValue(value, f)); err != nil {
		return true, fmt.Errorf("the Scan of a %s: %w", dst.Type(), err)
	}
	return true, nil
}

// driverValue turns what Get gave into one of the few types that Scan expects,
// where there is one for it.
func driverValue(value any, f *arrow.Field) any {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int()
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return int64(v.Uint())
	case v.CanFloat():
		return v.Float()
	case value != nil && column.IsUUID(*f):
		return uuid.UUID(v.Bytes()).String()
	}
	return value
}

// valueType returns the column type for the values of a driver.Valuer, or nil if
// SchemaOf is to go by what t is made of.
func valueType(t reflect.Type) arrow.DataType {
	m := methodsOf(t)
	// An array is a UUID or a vector. Other plain types would be read back wrong
	// if they had only half of the methods.
	if !m.valuer || t.Kind() == reflect.Array || t.Kind() != reflect.Struct && !m.scanner || mayBorrowValue(t) {
		return nil
	}
	// Go does not say what Value returns, and the zero value is often NULL. So
	// try it as it is, then filled in, and then after a Scan of each sample.
	fills := []func(reflect.Value){func(reflect.Value) {}, fillIn}
	for _, sample := range []any{"1", int64(1), []byte("{}"), []byte("[]"), 1.0, true, time.Unix(1, 0)} {
		if m.scanner {
			fills = append(fills, func(v reflect.Value) { _ = v.Addr().Interface().(sql.Scanner).Scan(sample) })
		}
	}
	for _, fill := range fills {
		if value := probe(t, fill); value != nil && driver.IsValue(value) {
			f, _ := plainFieldOf(arrow.Field{}, reflect.TypeOf(value), 0, nil)
			return f.Type
		}
	}
	return nil
}

// mayBorrowValue reports whether a struct embeds a Valuer beside other fields,
// which a method that comes from it would leave out.
func mayBorrowValue(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (methodsOf(f.Type).valuer || f.Type.Implements(reflect.TypeFor[driver.Valuer]())) {
			return true
		}
	}
	return false
}

// fillIn makes v, and the fields that it exports, other than zero.
func fillIn(v reflect.Value) {
	switch k := v.Kind(); {
	case !v.CanSet():
	case k == reflect.Bool:
		v.SetBool(true)
	case k == reflect.String:
		v.SetString("1")
	case v.CanInt() || v.CanUint() || v.CanFloat():
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	case k == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case k == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	case k == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case k == reflect.Struct:
		for _, field := range v.Fields() {
			fillIn(field)
		}
	}
}

// probe returns the Value of a made-up t, or nil. The methods were not written
// for such values, and may panic on them.
func probe(t reflect.Type, fill func(reflect.Value)) (value any) {
	defer func() { _ = recover() }()
	v := reflect.New(t).Elem()
	fill(v)
	value, _, _ = Value(v)
	return value
}
