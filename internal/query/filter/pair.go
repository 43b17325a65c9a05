package filter

import (
	"cmp"
	"math/big"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/freshet-db/freshet/internal/types/column"
)

// A pair compares two columns.
type pair struct {
	left, right *reference
	op          operator
}

func (p *pair) prepare(reads func(int)) {
	reads(p.left.Column)
	reads(p.right.Column)
}

func (*pair) judge(Block) Verdict { return Unknown }

func (p *pair) narrow(e *Evaluator, from int, sel []uint64) error {
	left, i, err := p.left.load(e, from, sel)
	if err != nil {
		return err
	}
	right, j, err := p.right.load(e, from, sel)
	if err != nil {
		return err
	}
	order := comparer(typed{&p.left.domain, left}, typed{&p.right.domain, right})
	keep(0, sel, func(k int) bool { return p.op.holds(order(i+k, j+k)) })
	return nil
}

// typed is an array with its domain.
type typed struct {
	*domain
	data arrow.ArrayData
}

// comparer orders row i of a and row j of b, whose kinds compare. Against a
// float, a value is rounded to that float's type, as in SQL. All else is exact.
func comparer(a, b typed) func(i, j int) int {
	switch {
	case a.kind.isBytes():
		x, y := column.StringsOf(a.data), column.StringsOf(b.data)
		return func(i, j int) int { return strings.Compare(x.At(i), y.At(j)) }
	case a.float || b.float:
		size := 32
		if a.float && a.width == 8 || b.float && b.width == 8 {
			size = 64
		}
		x, y := a.floats(size), b.floats(size)
		return func(i, j int) int { return compareFloats(x(i), y(j)) }
	}
	sa, sb := a.units(), b.units()
	if x, y := a.integers(), b.integers(); x != nil && y != nil && sa.Cmp(sb) == 0 {
		return func(i, j int) int { return cmp.Compare(x(i), y(j)) }
	}
	ratio := new(big.Rat).Quo(sb, sa)
	x, y := a.bigIntegers(), b.bigIntegers()
	var left, right big.Int
	return func(i, j int) int { return left.Mul(x(i), ratio.Num()).Cmp(right.Mul(y(j), ratio.Denom())) }
}

var one = big.NewRat(1, 1)

func (d *domain) units() *big.Rat { return cmp.Or(d.scale, one) }

// integers reads the stored integers, or is nil if they may not fit an int64.
func (t typed) integers() func(row int) int64 {
	switch t.valueBits() {
	case 1:
		values, offset := column.Buffer(t.data, 1), t.data.Offset()
		return func(row int) int64 { return int64(bit(bitutil.BitIsSet(values, offset+row))) }
	case 7:
		return widen[int8, int64](t.data)
	case 8:
		return widen[uint8, int64](t.data)
	case 15:
		return widen[int16, int64](t.data)
	case 16:
		return widen[uint16, int64](t.data)
	case 31:
		return widen[int32, int64](t.data)
	case 32:
		return widen[uint32, int64](t.data)
	case 63:
		return widen[int64, int64](t.data)
	}
	return nil
}

func widen[From, To unsigned | float | int8 | int16 | int32 | int64](d arrow.ArrayData) func(row int) To {
	values := column.Values[From](d)
	return func(row int) To { return To(values[row]) }
}

// bigIntegers reads the stored integers. Each result lasts until the next call.
func (t typed) bigIntegers() func(row int) *big.Int {
	n := new(big.Int)
	if small := t.integers(); small != nil {
		return func(row int) *big.Int { return n.SetInt64(small(row)) }
	}
	values, digits := column.Buffer(t.data, 1), make([]byte, t.width)
	return func(row int) *big.Int {
		copy(digits, values[(t.data.Offset()+row)*t.width:])
		return column.SetInteger(n, digits, !t.unsigned)
	}
}

// floats reads the values, rounded to floats of the given size in bits.
func (t typed) floats(size int) func(row int) float64 {
	switch {
	case t.float && t.width == 2:
		values := column.Values[uint16](t.data)
		return func(row int) float64 { return float64(column.Half(values[row])) }
	case t.float && t.width == 4:
		return widen[float32, float64](t.data)
	case t.float:
		return widen[float64, float64](t.data)
	}
	if small := t.integers(); small != nil && t.scale == nil {
		if size == 32 {
			return func(row int) float64 { return float64(float32(small(row))) }
		}
		return func(row int) float64 { return float64(small(row)) }
	}
	stored, value := t.bigIntegers(), new(big.Rat)
	return func(row int) float64 {
		return constant{exact: value.Quo(value.SetInt(stored(row)), t.units())}.asFloat(size)
	}
}
