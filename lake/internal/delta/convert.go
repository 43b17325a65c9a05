package delta

import (
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// Convert returns rows of a column in the type of the data files, and with nothing under
// a NULL list or struct. It refuses a value that would change.
func (s *Schema) Convert(col int, a arrow.Array) (_ arrow.Array, err error) {
	f := s.Arrow.Field(col)
	if arrow.IsNested(f.Type.ID()) || !arrow.TypeEqual(a.DataType(), f.Type) {
		a, err = schema.Cast(a, f.Type, false)
	}
	if m, ok := errors.AsType[*schema.Misfit](err); ok {
		err = inexact(m.From, m.Value)
		if temporal.Tick(m.From) == time.Nanosecond {
			err = fmt.Errorf("%w, which counts microseconds; RawNanos (--raw-nanos) publishes such columns as integers", err)
		}
	}
	if err == nil {
		err = checkDigits(a)
	}
	if err != nil {
		return nil, errs.Invalid("column %q: %w", f.Name, err)
	}
	return a, nil
}

func inexact(dt arrow.DataType, value any) error {
	return fmt.Errorf("the %s value %v has no exact equal in Delta", dt, value)
}

// checkDigits holds decimals, at any depth, to their precision. A table does not.
func checkDigits(a arrow.Array) error {
	if decimals, ok := a.(*array.Decimal128); ok {
		digits := a.DataType().(arrow.DecimalType).GetPrecision()
		for row := range a.Len() {
			if a.IsValid(row) && !decimals.Value(row).FitsInPrecision(digits) {
				return inexact(a.DataType(), a.ValueStr(row))
			}
		}
	}
	for _, child := range a.Data().Children() {
		if err := checkDigits(array.MakeFromData(child)); err != nil {
			return err
		}
	}
	return nil
}
