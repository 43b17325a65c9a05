package cell

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/limits"
)

// WhyText says why a column is text, if a user may expect another type, and is empty otherwise.
// firstRow is the row under a header, which may be the true header.
func (t *Tally) WhyText(name string, firstRow Place) string {
	only := func(n int) bool { return n > 0 && n == t.texts } // the texts are all of one sort
	likeCodes := t.texts > 0 && t.firstText == nil
	demoted := t.others > 0 && t.others >= t.texts && !likeCodes && t.Type().ID() == arrow.STRING // most values are more than text
	stored := fmt.Sprintf("column %q is stored as text", name)
	switch first := t.firstText; {
	case only(t.shortDates) && !t.has(families&^(hasText|hasMoment)):
		return fmt.Sprintf("%s, since its years have two digits (for dates, give --type '%s=date' and --years-from)", stored, name)
	case only(t.codes):
		return fmt.Sprintf("%s: %s, since %s may be a version or a code (see --type)", t.firstCode.Place, stored, t.firstCode.Text)
	case demoted && first != nil:
		hint := "see --type and --null"
		if first.Place == firstRow {
			hint += ", or --header-line if this line is the header"
		}
		return fmt.Sprintf("%s: %s because of %s (%s)", first.Place, stored, first.Text, hint)
	case demoted:
		return stored + ", because no other type is sure to keep all its values (see --type, --decimal and --dates)"
	case only(t.amounts) && first != nil:
		return fmt.Sprintf("%s: %s, since its numbers have quotes or units, like %s (see --type)", first.Place, stored, first.Text)
	}
	return ""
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
