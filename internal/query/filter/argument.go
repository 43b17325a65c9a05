package filter

import (
	"fmt"
	"math/big"
	"reflect"
	"time"

	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// Fix returns arguments that Compile takes for the same as args are now, and that
// share no memory with them. A bad one is left for Compile to report.
func Fix(args []any) []any {
	out := make([]any, len(args))
	for i, arg := range args {
		c, err := argument(arg)
		out[i] = &fixed{c, err}
	}
	return out
}

type fixed struct {
	constant
	err error
}

// A given is what else is known of an argument, so that it can mean to a column
// what it would in a write to that column.
type given struct {
	integer bool      // in a temporal column it counts the column's units
	time    time.Time // for a constant of kindInstant

	placeholder *Placeholder

	valuer reflect.Type
	value  constant // what its method gave
	plain  *given   // of the argument without the method
	err    error    // why there is no value
}

// givenInteger is shared, since a list may have very many.
var givenInteger = &given{integer: true}

// against returns what c means beside the values of a domain.
func (c constant) against(d *domain) constant {
	switch g := c.given; {
	case g == nil || c.standsFor(d.dt):
	case g.valuer != nil:
		if govalue.ByMethods(g.valuer, &d.field) {
			return g.value.against(d)
		}
		c.given = g.plain
		return c.against(d)
	case g.integer && c.kind == kindNumber && (d.kind == kindInstant || d.kind == kindDuration):
		return constant{kind: d.kind, exact: new(big.Rat).Quo(c.exact, d.scale)}
	case g.integer && c.kind == kindDuration && d.kind == kindNumber:
		return constant{kind: kindNumber, exact: new(big.Rat).Mul(c.exact, big.NewRat(1e9, 1))}
	case c.kind == kindInstant && d.date:
		return instantConstant(temporal.AsDate(g.time))
	}
	return c
}

func instantConstant(t time.Time) constant {
	seconds := big.NewRat(int64(t.Nanosecond()), 1e9)
	return constant{kind: kindInstant, exact: seconds.Add(seconds, big.NewRat(t.Unix(), 1))}
}

// argument converts a Go value. It keeps no reference to the caller's memory.
func argument(arg any) (constant, error) {
	switch arg := arg.(type) {
	case *fixed:
		return arg.constant, arg.err
	case *Placeholder:
		return constant{given: &given{placeholder: arg}}, nil
	}
	return convert(reflect.ValueOf(arg), false)
}

func convert(v reflect.Value, inList bool) (constant, error) {
	if v = govalue.Indirect(v); !v.IsValid() {
		return constant{}, nil
	}
	if inner, ok := govalue.Unwrap(v); ok {
		return convert(inner, inList)
	}
	c, plainErr := plain(v, inList)
	result, isValuer, err := govalue.Value(v)
	if !isValuer {
		return c, plainErr
	}
	var value constant
	if err == nil {
		value, err = plain(govalue.Indirect(reflect.ValueOf(result)), true)
	}
	if plainErr != nil {
		return value, err
	}
	if err != nil { // it matters only to a column that holds the method's values
		value = constant{kind: kindOther, given: &given{err: err}}
	}
	c.given = &given{valuer: v.Type(), value: value, plain: c.given}
	return c, nil
}

// plain converts a value by what it is made of.
func plain(v reflect.Value, inList bool) (constant, error) {
	switch k := v.Kind(); {
	case !v.IsValid():
		return constant{}, nil
	case v.Type() == reflect.TypeFor[time.Duration]():
		return constant{kind: kindDuration, exact: big.NewRat(v.Int(), 1e9), given: givenInteger}, nil
	case v.CanInt():
		return constant{kind: kindNumber, exact: new(big.Rat).SetInt64(v.Int()), given: givenInteger}, nil
	case v.CanUint():
		return constant{kind: kindNumber, exact: new(big.Rat).SetUint64(v.Uint()), given: givenInteger}, nil
	case v.CanFloat():
		return floatConstant(v.Float(), v.Type().Bits()), nil
	case k == reflect.Bool:
		return boolConstant(v.Bool()), nil
	case k == reflect.String:
		return constant{kind: kindText, bytes: v.String()}, nil
	case k == reflect.Slice || k == reflect.Array:
		return sequence(v, inList)
	case k == reflect.Struct:
		return structure(v)
	}
	return constant{}, fmt.Errorf("a %s cannot be used in a filter", v.Type())
}

func sequence(v reflect.Value, inList bool) (constant, error) {
	if b, ok := govalue.Bytes(v); ok {
		return constant{kind: kindBinary, bytes: string(b)}, nil
	}
	if inList {
		return constant{}, fmt.Errorf("a list cannot hold a %s", v.Type())
	}
	c := constant{kind: kindList, list: make([]constant, v.Len())}
	for i := range c.list {
		var err error
		if c.list[i], err = convert(v.Index(i), true); err != nil {
			return c, err
		}
	}
	return c, nil
}

func structure(v reflect.Value) (constant, error) {
	switch x := v.Interface().(type) {
	case big.Int:
		return constant{kind: kindNumber, exact: new(big.Rat).SetInt(&x)}, nil
	case big.Rat:
		return constant{kind: kindNumber, exact: new(big.Rat).Set(&x)}, nil
	case float16.Num:
		return floatConstant(float64(column.Half(x.Uint16())), 32), nil
	}
	if timeType := reflect.TypeFor[time.Time](); v.CanConvert(timeType) {
		t := v.Convert(timeType).Interface().(time.Time)
		c := instantConstant(t)
		c.given = &given{time: t}
		return c, nil
	}
	return constant{}, fmt.Errorf("a %s cannot be used in a filter", v.Type())
}
