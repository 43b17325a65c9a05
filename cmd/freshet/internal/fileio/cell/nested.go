package cell

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// nestedParser covers the types that are written as JSON arrays and objects.
func nestedParser(f arrow.Field, b array.Builder, st *Style) appender {
	switch b := b.(type) {
	case *array.MapBuilder:
		return maps(f.Type.(*arrow.MapType), b, st)
	case array.ListLikeBuilder:
		if schema.IsVector(f.Type) {
			return vectors(f.Type.(*arrow.FixedSizeListType), b, st)
		}
		return lists(f.Type, b, st)
	case *array.StructBuilder:
		dt := f.Type.(*arrow.StructType)
		members := structMembers(dt.Fields(), b.FieldBuilder, st)
		return func(v Value) error {
			b.Append(true)
			return members(v)
		}
	case *array.MonthIntervalBuilder:
		return intervals(func(x []int64) { b.Append(arrow.MonthInterval(x[0])) }, "months")
	case *array.DayTimeIntervalBuilder:
		return intervals(func(x []int64) {
			b.Append(arrow.DayTimeInterval{Days: int32(x[0]), Milliseconds: int32(x[1])})
		}, "days", "milliseconds")
	case *array.MonthDayNanoIntervalBuilder:
		return intervals(func(x []int64) {
			b.Append(arrow.MonthDayNanoInterval{Months: int32(x[0]), Days: int32(x[1]), Nanoseconds: x[2]})
		}, "months", "days", "nanoseconds")
	}
	return func(Value) error { return errSpelling }
}

func lists(dt arrow.DataType, b array.ListLikeBuilder, st *Style) appender {
	add := newAppender(dt.(arrow.ListLikeType).ElemField(), b.ValueBuilder(), st)
	fixed, _ := dt.(*arrow.FixedSizeListType)
	return func(v Value) error {
		if v.Text[0] != '[' {
			return errSpelling
		}
		b.Append(true)
		n := 0
		err := eachElement(v.Text, func(v Value) error {
			if n++; fixed != nil && n > int(fixed.Len()) {
				return nil
			}
			if err := add(v); err != nil {
				return fmt.Errorf("element %d: %w", n, err)
			}
			return nil
		})
		if err == nil && fixed != nil && n != int(fixed.Len()) {
			return wrongLength(n, int(fixed.Len()))
		}
		return err
	}
}

func wrongLength(got, want int) error {
	return fmt.Errorf("it has %d elements, and the column has %d", got, want)
}

func vectors(dt *arrow.FixedSizeListType, b array.ListLikeBuilder, st *Style) appender {
	if singles, ok := b.ValueBuilder().(*array.Float32Builder); ok {
		return vectorsOf(dt, b, st, func(vector []float32) error {
			singles.AppendValues(vector, nil)
			return nil
		})
	}
	halves := b.ValueBuilder().(*array.Float16Builder)
	return vectorsOf(dt, b, st, func(vector []float64) error { // by way of float32, they would be rounded twice
		for i, x := range vector {
			half, err := column.NearestHalf(x)
			if err != nil {
				return fmt.Errorf("element %d: %w", i+1, err)
			}
			halves.Append(half)
		}
		return nil
	})
}

func vectorsOf[F float32 | float64](dt *arrow.FixedSizeListType, b array.ListLikeBuilder, st *Style, add func([]F) error) appender {
	general := lists(dt, b, st)
	var vector []F
	return func(v Value) error {
		var ok bool
		if vector, ok = scanVector(vector[:0], v.Text); !ok {
			return general(v) // for NULL elements, quoted numbers, and to name a fault
		}
		if len(vector) != int(dt.Len()) {
			return wrongLength(len(vector), int(dt.Len()))
		}
		b.Append(true)
		return add(vector)
	}
}

// scanVector reads numbers separated by commas or else by spaces, in any brackets or none.
func scanVector[F float32 | float64](dst []F, s []byte) (_ []F, ok bool) {
	bits := reflect.TypeFor[F]().Bits()
	if n := len(s) - 1; n > 0 && (s[0] == '[' && s[n] == ']' || s[0] == '{' && s[n] == '}' || s[0] == '(' && s[n] == ')') {
		s = s[1:n]
	}
	commas := bytes.IndexByte(s, ',') >= 0
	for i := skipSpace(s, 0); len(dst) < limits.RowBytes/4; {
		start, small := i, uint32(0)
		for ; i < len(s) && isDigit(s[i]); i++ {
			small = small*10 + uint32(s[i]-'0')
		}
		x, digitsEnd := F(small), i
		for i < len(s) && s[i] != ',' && s[i] > ' ' {
			i++
		}
		if i != digitsEnd || i == start || i-start > 9 {
			f, err := strconv.ParseFloat(string(s[start:i]), bits)
			if err != nil {
				return dst, false
			}
			x = F(f)
		}
		dst = append(dst, x)
		if i = skipSpace(s, i); i == len(s) {
			return dst, true
		}
		if commas {
			if s[i] != ',' {
				break
			}
			i = skipSpace(s, i+1)
		}
	}
	return dst, false
}

// structMembers returns an appender that adds one value to each field's builder.
func structMembers(fields []arrow.Field, builder func(int) array.Builder, st *Style) appender {
	adds := make([]appender, len(fields))
	var names Names
	for i, f := range fields {
		adds[i] = newAppender(f, builder(i), st)
		names.Add(f.Name)
	}
	seen := make([]bool, len(fields))
	add := func(i int, v Value) error {
		seen[i] = true
		if err := adds[i](v); err != nil {
			return fmt.Errorf("field %q: %w", fields[i].Name, err)
		}
		return nil
	}
	return func(v Value) error {
		if v.Kind == Null || v.Text[0] != '{' {
			return errSpelling
		}
		clear(seen)
		err := eachMember(v.Text, func(name []byte, v Value) error {
			i, ok := names.exact[string(name)]
			if !ok {
				i, ok = names.Find(string(name))
			}
			switch {
			case !ok:
				return fmt.Errorf("there is no field %s", Quote(name))
			case seen[i]:
				return fmt.Errorf("field %s is given twice", Quote(name))
			}
			return add(i, v)
		})
		for i := 0; err == nil && i < len(seen); i++ {
			if !seen[i] {
				err = add(i, Value{})
			}
		}
		return err
	}
}

// maps reads an object, or an array of objects with a key and a value.
func maps(dt *arrow.MapType, b *array.MapBuilder, st *Style) appender {
	key, item := dt.KeyField(), dt.ItemField()
	key.Name, key.Nullable, item.Name = "key", false, "value"
	builders := []array.Builder{b.KeyBuilder(), b.ItemBuilder()}
	addEntry := structMembers([]arrow.Field{key, item}, func(i int) array.Builder { return builders[i] }, st)
	addKey, addItem := newAppender(key, builders[0], st), newAppender(item, builders[1], st)
	return func(v Value) error {
		b.Append(true)
		switch v.Text[0] {
		case '[':
			return eachElement(v.Text, func(v Value) error {
				if v.Kind != Nested {
					return errSpelling
				}
				return addEntry(v)
			})
		case '{':
			return eachMember(v.Text, func(name []byte, v Value) error {
				err := addKey(Value{String, name})
				if err == nil {
					err = addItem(v)
				}
				if err != nil {
					return fmt.Errorf("key %s: %w", Quote(name), err)
				}
				return nil
			})
		}
		return errSpelling
	}
}

// intervals reads an object of whole numbers. All but nanoseconds have 32 bits.
func intervals(add func([]int64), names ...string) appender {
	return scalar(add, func(v Value) ([]int64, error) {
		parts := make([]int64, len(names))
		return parts, eachMember(v.Text, func(name []byte, v Value) (err error) {
			i, bits := slices.Index(names, string(name)), 32
			if i < 0 {
				return fmt.Errorf("its parts are %q", names)
			}
			if names[i] == "nanoseconds" {
				bits = 64
			}
			if parts[i], err = strconv.ParseInt(string(v.Text), 10, bits); err != nil {
				return errors.New(names[i] + " must be a whole number in range")
			}
			return nil
		})
	})
}

// Names finds a name in a list: by its spelling, or else by its [Fold] if only one name has that.
type Names struct {
	List          []string
	exact, folded map[string]int
}

// Add appends a name.
func (n *Names) Add(name string) {
	if n.exact == nil {
		n.exact, n.folded = map[string]int{}, map[string]int{}
	}
	i, fold := len(n.List), Fold(name)
	n.List, n.exact[name] = append(n.List, name), i
	if _, taken := n.folded[fold]; taken {
		n.folded[fold] = -1
	} else {
		n.folded[fold] = i
	}
}

// Find returns the index of a name.
func (n *Names) Find(name string) (int, bool) {
	if i, ok := n.exact[name]; ok {
		return i, true
	}
	i, ok := n.folded[Fold(name)]
	return i, ok && i >= 0
}
