package schema

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

var (
	errNull = errors.New("NULL is not allowed here")
	errUTF8 = errors.New("the text is not valid UTF-8")
)

// checkValues looks at what a reader would see of rows [from, to) of a sound
// array of a storage type. What lies under a NULL may be anything.
func checkValues(d arrow.ArrayData, from, to int, nullable, vector bool) error {
	if from == to {
		return nil
	}
	if !nullable && d.NullN() != 0 && column.CountNulls(d, from, to) > 0 {
		return errNull
	}
	dt := d.DataType()
	if len(d.Children()) == 0 && (!isString(dt.ID()) || validText(d, from, to)) {
		return nil
	}
	for from < to {
		end, null := nextRun(d, from, to)
		if !null {
			if err := checkRun(d, from, end, vector); err != nil {
				return err
			}
		}
		from = end
	}
	return nil
}

// checkRun is checkValues for rows of which none is NULL.
func checkRun(d arrow.ArrayData, from, to int, vector bool) error {
	switch dt := d.DataType().(type) {
	case *arrow.StructType:
		for i, child := range d.Children() {
			if err := checkValues(child, d.Offset()+from, d.Offset()+to, dt.Field(i).Nullable, false); err != nil {
				return fmt.Errorf("field %q: %w", dt.Field(i).Name, err)
			}
		}
	case arrow.ListLikeType:
		child := d.Children()[0]
		start, end := span(d, dt, from, to)
		if err := checkValues(child, start, end, dt.ElemField().Nullable && !vector, false); err != nil {
			return fmt.Errorf("an element: %w", err)
		}
		if vector && column.IsHalfVector(dt) {
			return checkFiniteHalves(column.Values[uint16](child)[start:end])
		} else if vector {
			return checkFinite(column.Values[float32](child)[start:end])
		}
	default:
		if isString(dt.ID()) && !validText(d, from, to) {
			return errUTF8
		}
	}
	return nil
}

// validText checks all the rows as one string, and then that no row starts in
// the middle of a character.
func validText(d arrow.ArrayData, from, to int) bool {
	if d.DataType().ID() == arrow.STRING {
		return validRows(column.Buffer(d, 2), arrow.GetData[int32](column.Buffer(d, 1))[d.Offset()+from:d.Offset()+to+1])
	}
	return validRows(column.Buffer(d, 2), arrow.GetData[int64](column.Buffer(d, 1))[d.Offset()+from:d.Offset()+to+1])
}

func validRows[O int32 | int64](data []byte, offsets []O) bool {
	data = data[:offsets[len(offsets)-1]]
	for _, offset := range offsets {
		if int(offset) < len(data) && !utf8.RuneStart(data[offset]) {
			return false
		}
	}
	return utf8.Valid(data[offsets[0]:])
}

func checkFinite(values []float32) error {
	// Adding one to an exponent of all ones carries into the sign bit. Two
	// values fit a word, and four words keep the processor busy.
	const exponents, ones, signs = 0x7f800000_7f800000, 0x00800000_00800000, 0x80000000_80000000
	words, carried := arrow.GetData[uint64](arrow.GetBytes(values)), uint64(0)
	for ; len(words) >= 4; words = words[4:] {
		carried |= (words[0]&exponents + ones) | (words[1]&exponents + ones) | (words[2]&exponents + ones) | (words[3]&exponents + ones)
	}
	if carried&signs == 0 {
		values = values[len(values)&^7:]
	}
	for _, v := range values {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return fmt.Errorf("the vector holds %v, and an indexed vector must be finite", v)
		}
	}
	return nil
}

func checkFiniteHalves(values []uint16) error {
	const exponent = 0x7c00
	for _, bits := range values {
		if bits&exponent == exponent {
			return checkFinite([]float32{column.Half(bits)})
		}
	}
	return nil
}
