package lsmtest

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"time"
	"unicode/utf8"
)

// A Type is the type of a column.
type Type string

// The column types, with the Go type of their values.
const (
	Int64     Type = "int64"     // int64
	Int32     Type = "int32"     // int64 that fits 32 bits; only for an [Alterer], to be widened
	String    Type = "string"    // string of valid UTF-8, compared by bytes
	Vector    Type = "vector"    // []float32 of length Dim; only for a [Searcher]
	List      Type = "list"      // []int64; only with [Lists]
	Float64   Type = "float64"   // float64, with NaN, the infinities and -0; only with [Floats]
	Float32   Type = "float32"   // float64 that a float32 holds; only with [Floats]
	Bool      Type = "bool"      // bool; only with [Bools]
	Decimal   Type = "decimal"   // *big.Rat within Precision and Scale; only with [Decimals]
	Date      Type = "date"      // Day; only with [Dates]
	Timestamp Type = "timestamp" // time.Time in whole Units, in any zone; only with [Timestamps]
	UUID      Type = "uuid"      // [16]byte, compared by bytes; only with [UUIDs]
	Binary    Type = "binary"    // []byte, compared by bytes; only with [Binaries]
)

// types lists the types in the order in which the generator draws them.
var types = []Type{Int64, Int32, String, Vector, List, Float64, Float32, Bool, Decimal, Date, Timestamp, UUID, Binary}

var typeNeeds = map[Type]Capability{
	Vector: Search, List: Lists, Int32: Alter, Float64: Floats, Float32: Floats, Bool: Bools,
	Decimal: Decimals, Date: Dates, Timestamp: Timestamps, UUID: UUIDs, Binary: Binaries,
}

// ordered reports whether values of the type can be compared in a filter.
func (t Type) ordered() bool { return t != Vector && t != List }

func (t Type) float() bool { return t == Float64 || t == Float32 }

func (t Type) integer() bool { return t == Int64 || t == Int32 }

// alike reports whether two types have the same Go type.
func (t Type) alike(other Type) bool {
	return t == other || t.float() && other.float() || t.integer() && other.integer()
}

// A Day is a date, as the number of days since 1 January 1970.
type Day int32

const secondsInDay = 24 * 60 * 60

// Time returns the day's midnight in UTC.
func (d Day) Time() time.Time { return time.Unix(int64(d)*secondsInDay, 0).UTC() }

// A Column may hold NULL unless it is a key or ordering column, or is NotNull.
type Column struct {
	Name string
	Type Type
	Dim  int // of a Vector
	// Precision and Scale count the digits of a Decimal: all, and those after the point.
	Precision, Scale int
	// Unit is what a Timestamp counts: seconds, milliseconds or nanoseconds, or
	// microseconds if it is zero.
	Unit time.Duration
	// NotNull keeps the kit from writing NULL. An engine need not enforce it.
	NotNull bool
	// Default is what an upsert without the column writes, and what stored rows show when
	// the column is added. It is set only with [Defaults], and never for a key, an ordering
	// column, a list or a vector.
	Default any
}

const maxPrecision = 76

// unitNames spells the units of a timestamp in a script.
var unitNames = map[time.Duration]string{time.Second: "s", time.Millisecond: "ms", time.Microsecond: "us", time.Nanosecond: "ns"}

func (c Column) unit() time.Duration { return cmp.Or(c.Unit, time.Microsecond) }

func (c Column) validate() error {
	switch c.Type {
	case Vector:
		return require(c.Dim > 0, "vector column %q needs a dimension", c.Name)
	case Decimal:
		ok := c.Precision >= 1 && c.Precision <= maxPrecision && c.Scale >= 0 && c.Scale <= c.Precision
		return require(ok, "decimal column %q needs a precision from 1 to %d, and a scale from 0 to that", c.Name, maxPrecision)
	case Timestamp:
		return require(unitNames[c.unit()] != "", "timestamp column %q cannot count in units of %v", c.Name, c.Unit)
	case Int64, String:
		return nil
	}
	return require(typeNeeds[c.Type] != base, "column %q has the unknown type %q", c.Name, c.Type)
}

// The instants that SQL can spell, and those that 64 bits of nanoseconds hold.
var (
	firstInstant, lastInstant = time.Time{}, time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC)
	firstNano, lastNano       = time.Unix(0, math.MinInt64), time.Unix(0, math.MaxInt64)
)

func between(t, first, last time.Time) bool { return !t.Before(first) && !t.After(last) }

func powerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

// accepts reports whether the column holds v without rounding it.
func (c Column) accepts(v any) bool {
	switch v := v.(type) {
	case nil:
		return true
	case int64:
		return c.Type == Int64 || c.Type == Int32 && v == int64(int32(v))
	case string:
		return c.Type == String && utf8.ValidString(v)
	case []float32:
		return c.Type == Vector && len(v) == c.Dim
	case []int64:
		return c.Type == List
	case float64:
		return c.Type == Float64 || c.Type == Float32 && (math.IsNaN(v) || v == float64(float32(v)))
	case bool:
		return c.Type == Bool
	case *big.Rat:
		if c.Type != Decimal || v == nil {
			return false
		}
		units := new(big.Rat).Mul(v, new(big.Rat).SetInt(powerOfTen(c.Scale)))
		return units.IsInt() && units.Num().CmpAbs(powerOfTen(c.Precision)) < 0
	case Day:
		return c.Type == Date && between(v.Time(), firstInstant, lastInstant)
	case time.Time:
		if c.Unit == time.Nanosecond {
			return c.Type == Timestamp && between(v, firstNano, lastNano)
		}
		return c.Type == Timestamp && between(v, firstInstant, lastInstant) && time.Duration(v.Nanosecond())%c.unit() == 0
	case [16]byte:
		return c.Type == UUID
	case []byte:
		return c.Type == Binary
	}
	return false
}

// typeName returns the column's type as a script spells it.
func (c Column) typeName() string {
	switch {
	case c.Type == Vector:
		return fmt.Sprintf("%s %d", c.Type, c.Dim)
	case c.Type == Decimal:
		return fmt.Sprintf("%s(%d, %d)", c.Type, c.Precision, c.Scale)
	case c.Type == Timestamp && c.unit() != time.Microsecond:
		return fmt.Sprintf("%s %s", c.Type, cmp.Or(unitNames[c.Unit], c.Unit.String()))
	}
	return string(c.Type)
}
