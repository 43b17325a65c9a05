package cell

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// nestedParser covers the types that are written as JSON arrays and objects.
func nestedParser(b *column.Builder, st *Style) appender {
	switch dt := b.Type().(type) {
	case *arrow.MapType:
		return maps(dt, b, st)
	case arrow.ListLikeType:
		if schema.IsVector(dt) {
			return vectors(dt.(*arrow.FixedSizeListType), b, st)
		}
		return lists(dt, b, st)
	case *arrow.StructType:
		return structs(dt.Fields(), b, st)
	case *arrow.MonthIntervalType:
		return intervals(b, "months")
	case *arrow.DayTimeIntervalType:
		return intervals(b, "days", "milliseconds")
	case *arrow.MonthDayNanoIntervalType:
		return intervals(b, "months", "days", "nanoseconds")
	}
	return func(Value) error { return errSpelling }
}

func lists(dt arrow.ListLikeType, b *column.Builder, st *Style) appender {
	add := newAppender(dt.ElemField(), b.Child(0), st)
	fixed, _ := dt.(*arrow.FixedSizeListType)
	return func(v Value) error {
		if v.Text[0] != '[' {
			return errSpelling
		}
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
		if fixed == nil {
			b.EndRow(b.Child(0).Len())
		} else if n == int(fixed.Len()) {
			b.EndRows(1)
		} else if err == nil {
			return wrongLength(n, int(fixed.Len()))
		}
		return err
	}
}

func wrongLength(got, want int) error {
	return fmt.Errorf("it has %d elements, and the column has %d", got, want)
}

func vectors(dt *arrow.FixedSizeListType, b *column.Builder, st *Style) appender {
	elements := b.Child(0)
	if !column.IsHalfVector(dt) {
		return vectorsOf(dt, b, st, func(vector []float32) error {
			room, _ := elements.Extend(4 * len(vector))
			copy(room, arrow.GetBytes(vector))
			elements.EndRows(len(vector))
			return nil
		})
	}
	return vectorsOf(dt, b, st, func(vector []float64) error { // by way of float32, they would be rounded twice
		for i, x := range vector {
			if err := column.PutFloat(elements.AppendFixed(), x); err != nil {
				return fmt.Errorf("element %d: %w", i+1, err)
			}
		}
		return nil
	})
}

func vectorsOf[F float32 | float64](dt *arrow.FixedSizeListType, b *column.Builder, st *Style, add func([]F) error) appender {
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
		b.EndRows(1)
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

// structs reads an object into the given fields, which are those of b by position.
func structs(fields []arrow.Field, b *column.Builder, st *Style) appender {
	adds := make([]appender, len(fields))
	var names Names
	for i, f := range fields {
		adds[i] = newAppender(f, b.Child(i), st)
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
		b.EndRows(1)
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
func maps(dt *arrow.MapType, b *column.Builder, st *Style) appender {
	key, item := dt.KeyField(), dt.ItemField()
	key.Name, key.Nullable, item.Name = "key", false, "value"
	entries := b.Child(0)
	addEntry := structs([]arrow.Field{key, item}, entries, st)
	addKey, addItem := newAppender(key, entries.Child(0), st), newAppender(item, entries.Child(1), st)
	return func(v Value) error {
		err := errSpelling
		switch v.Text[0] {
		case '[':
			err = eachElement(v.Text, func(v Value) error {
				if v.Kind != Nested {
					return errSpelling
				}
				return addEntry(v)
			})
		case '{':
			err = eachMember(v.Text, func(name []byte, v Value) error {
				entries.EndRows(1)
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
		b.EndRow(entries.Len())
		return err
	}
}

// intervals reads an object of whole numbers, which are stored in the order of their names. All but
// nanoseconds, which come last, have 32 bits.
func intervals(b *column.Builder, names ...string) appender {
	return fixedBytes(b, func(v Value) ([]byte, error) {
		parts := make([]byte, widthOf(b.Type()))
		return parts, eachMember(v.Text, func(name []byte, v Value) error {
			i, width := slices.Index(names, string(name)), 4
			if i < 0 {
				return fmt.Errorf("its parts are %q", names)
			}
			if names[i] == "nanoseconds" {
				width = 8
			}
			n, err := strconv.ParseInt(string(v.Text), 10, 64)
			if err != nil || !column.PutInteger(parts[4*i:][:width], n) {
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
