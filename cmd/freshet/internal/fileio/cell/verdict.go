package cell

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/limits"
)

// Amounts returns the first value of a text column that a user may take for one of numbers, or nil.
func (t *Tally) Amounts() *Sighting {
	if t.amounts == 0 || t.amounts < t.texts {
		return nil
	}
	return t.firstText
}

// Codes returns the first value of a column that is text only because it may hold versions or codes, or nil.
func (t *Tally) Codes() *Sighting {
	if t.codes == 0 || t.codes < t.texts {
		return nil
	}
	return t.firstCode
}

// ShortDates reports whether a column is text only because its dates have years of two digits.
func (t *Tally) ShortDates() bool {
	return t.shortDates > 0 && t.shortDates == t.texts && !t.has(families&^(hasText|hasMoment))
}

// Demoted reports whether the type is string although most values are more than text, so that a user may
// expect another. If one value is the cause, it returns the first such.
func (t *Tally) Demoted() (cause *Sighting, demoted bool) {
	codes := t.texts > 0 && t.firstText == nil
	return t.firstText, t.others > 0 && t.others >= t.texts && !codes && t.Type().ID() == arrow.STRING
}

// Type returns the type. Where nothing else holds every value it is string, which holds all.
func (t *Tally) Type() arrow.DataType {
	switch family := t.traits & families; {
	case family == hasNumber && t.has(hasUnspaced):
		return t.numberType()
	case t.has(hasNonFinite):
	case family == hasBool:
		return arrow.FixedWidthTypes.Boolean
	case family == hasMoment:
		return t.momentType()
	case family == hasList:
		return arrow.ListOf(t.elem.Type())
	case family == hasObject && len(t.names) > 0:
		fields := make([]arrow.Field, len(t.names))
		for i, name := range t.names {
			fields[i] = arrow.Field{Name: name, Type: t.fields[name].Type(), Nullable: true}
		}
		return arrow.StructOf(fields...)
	}
	return arrow.BinaryTypes.String
}

func (t *Tally) numberType() arrow.DataType {
	whole := !t.has(hasFraction | hasNonFinite)
	switch digits := max(t.whole, 1) + t.fraction; {
	case whole && !t.has(hasOverInt64):
		return arrow.PrimitiveTypes.Int64
	case whole && !t.has(hasOverUint64|hasNegative):
		return arrow.PrimitiveTypes.Uint64
	case !whole && !t.has(hasOverFloat64):
		return arrow.PrimitiveTypes.Float64
	case t.has(hasNonFinite) || digits > maxDigits:
		return arrow.BinaryTypes.String
	case digits > 38:
		return &arrow.Decimal256Type{Precision: maxDigits, Scale: t.scale()}
	}
	return &arrow.Decimal128Type{Precision: 38, Scale: t.scale()}
}

func (t *Tally) scale() int32 {
	if t.has(hasFraction) {
		return int32(t.fraction)
	}
	return 0
}

func (t *Tally) momentType() arrow.DataType {
	dt := &arrow.TimestampType{Unit: arrow.Microsecond}
	switch {
	case !t.has(hasClock):
		return arrow.FixedWidthTypes.Date32
	case t.has(hasZone) && t.has(hasNoZone), t.has(hasNanos) && t.has(hasOverNanos):
		return arrow.BinaryTypes.String
	case t.has(hasNanos):
		dt.Unit = arrow.Nanosecond
	}
	if t.has(hasZone) {
		dt.TimeZone = "UTC"
	}
	return dt
}

// Dimension returns the length of the vector that v spells, or zero for NULL. If want is not zero,
// another length is an error.
func Dimension(v Value, want int) (int, error) {
	s := bytes.TrimSpace(v.Text)
	if len(s) == 0 || want > 1 && bytes.Count(s, []byte(",")) == want-1 {
		return want, nil
	}
	vector, ok := scanVector[float32](nil, s)
	switch n := len(vector); {
	case !ok:
		return 0, errors.New(Quote(s) + " is not a vector, such as [0.5, 1, 2]")
	case n > limits.Dimension:
		return 0, fmt.Errorf("the vector has %d elements, and the limit is %d", n, limits.Dimension)
	case want != 0 && n != want:
		return 0, wrongLength(n, want)
	}
	return len(vector), nil
}
