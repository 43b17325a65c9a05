package filter

import (
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// A domain is the values of one Arrow type.
type domain struct {
	field    arrow.Field
	dt       arrow.DataType
	kind     kind
	width    int // bytes of a value, or -1 if that varies
	float    bool
	unsigned bool
	date     bool
	scale    *big.Rat // stored units in 1, or in one second; nil for an integer

	probe arrow.ArrayData // one value, for encoding points while binding
}

func domainOf(f arrow.Field) domain {
	d := domain{field: f, dt: f.Type, kind: kindNumber, width: -1}
	if fixed, ok := f.Type.(arrow.FixedWidthDataType); ok {
		d.width = (fixed.BitWidth() + 7) / 8
	}
	switch id := f.Type.ID(); {
	case id == arrow.NULL:
		d.kind = kindNull
	case id == arrow.BOOL:
		d.kind, d.unsigned = kindBool, true
	case arrow.IsInteger(id):
		d.unsigned = arrow.IsUnsignedInteger(id)
	case arrow.IsFloating(id):
		d.float = true
	case arrow.IsDecimal(id):
		d.scale = derive.PowerOfTen(int(f.Type.(arrow.DecimalType).GetScale()))
	case temporal.IsInstant(f.Type):
		d.kind, d.date, d.scale = kindInstant, id != arrow.TIMESTAMP, big.NewRat(1e9, int64(temporal.Tick(f.Type)))
	case temporal.Tick(f.Type) != 0:
		d.kind, d.scale = kindDuration, big.NewRat(1e9, int64(temporal.Tick(f.Type)))
	case id == arrow.STRING || id == arrow.LARGE_STRING:
		d.kind = kindText
	case column.IsUUID(f):
		d.kind = kindUUID
	case id == arrow.BINARY || id == arrow.LARGE_BINARY || id == arrow.FIXED_SIZE_BINARY:
		d.kind = kindBinary
	case id == arrow.LIST || id == arrow.LARGE_LIST || id == arrow.FIXED_SIZE_LIST:
		d.kind = kindList
	default:
		d.kind = kindOther
	}
	return d
}

// A point is one value of a domain.
type point struct {
	raw []byte // as an array stores it
	key []byte // as column.AppendOrdered gives it
}

func (d *domain) point(raw []byte) *point {
	if d.width < 0 {
		return &point{raw, column.AppendOrderedBytes(nil, raw)}
	}
	if d.probe == nil {
		d.probe = array.NewData(d.dt, 1, []*memory.Buffer{nil, memory.NewBufferBytes(make([]byte, d.width))}, nil, 0, 0)
	}
	copy(column.Buffer(d.probe, 1), raw)
	return &point{raw, column.AppendOrdered(nil, d.probe, 0)}
}

// locate finds where a constant falls among the domain's values: on the returned
// point (side 0), or just below (-1) or above it (+1), with no value between.
func (d *domain) locate(c constant) (p *point, side int, err error) {
	if c, err = c.as(d.kind, d.date); err != nil {
		return nil, 0, err
	}
	var raw []byte
	switch {
	case c.given != nil && c.given.err != nil:
		return nil, 0, c.given.err
	case !d.kind.comparesWith(c.kind):
		return nil, 0, fmt.Errorf("it cannot be compared with %s", c.kind)
	case d.kind == kindUUID && len(c.bytes) != d.width:
		return nil, 0, fmt.Errorf("a UUID has 16 bytes, not %d", len(c.bytes))
	case d.kind.isBytes():
		raw, side = d.locateBytes(c.bytes)
	case d.float:
		raw, side = d.locateFloat(c)
	default:
		raw, side = d.locateExact(c)
	}
	return d.point(raw), side, nil
}

func (d *domain) locateBytes(s string) (raw []byte, side int) {
	if d.width < 0 {
		return []byte(s), 0
	}
	raw = make([]byte, d.width)
	copy(raw, s)
	return raw, max(-1, min(len(s)-d.width, 1))
}

// locateFloat rounds to the column's type, except that a finite number too
// large for a narrow type does not turn into an infinity.
func (d *domain) locateFloat(c constant) (raw []byte, side int) {
	raw = make([]byte, d.width)
	_ = column.PutFloat(raw, c.asFloat(8*d.width)) // an overflow is placed below
	if narrow := column.FloatAt(raw, d.dt, 0); math.IsInf(narrow, 0) {
		side = compareFloats(c.asFloat(64), narrow)
	}
	return raw, side
}

// locateExact serves every type that is stored as a scaled integer.
func (d *domain) locateExact(c constant) (raw []byte, side int) {
	r := c.exact
	if r == nil {
		switch {
		case math.IsNaN(c.float) || math.IsInf(c.float, 0):
			return d.extreme(c.float < 0)
		case d.scale != nil:
			// The float 19.99 means the decimal 19.99, not the nearest binary fraction.
			r, _ = derive.ParseExact(strconv.FormatFloat(c.float, 'e', -1, c.bits))
		default:
			r = new(big.Rat).SetFloat64(c.float)
		}
	}
	if d.scale != nil {
		r = new(big.Rat).Mul(r, d.scale)
	}
	n := r.Num()
	if !r.IsInt() {
		n, side = new(big.Int).Div(n, r.Denom()), 1
	}
	negative, magnitude := n.Sign() < 0, n
	if negative {
		magnitude = new(big.Int).Not(n)
	}
	if negative && d.unsigned || magnitude.BitLen() > d.valueBits() {
		return d.extreme(negative)
	}
	return column.FillInteger(make([]byte, d.width), n), side
}

// valueBits returns the bits of a stored integer, less its sign.
func (d *domain) valueBits() int {
	if d.kind == kindBool {
		return 1
	}
	return 8*d.width - int(bit(!d.unsigned))
}

// extreme locates a number that is below or above all values of the domain.
func (d *domain) extreme(below bool) (raw []byte, side int) {
	raw, past := make([]byte, d.width), new(big.Int).Lsh(big.NewInt(1), uint(d.valueBits()))
	switch {
	case !below:
		return column.FillInteger(raw, past.Sub(past, big.NewInt(1))), 1
	case d.unsigned:
		return raw, -1
	}
	return column.FillInteger(raw, past.Neg(past)), -1
}
