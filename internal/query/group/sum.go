package group

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// sumOf returns the type of a sum or an average of a type, and how to start one, or else nils.
func sumOf(dt arrow.DataType, average bool) (arrow.DataType, func(*grouper) state) {
	result := arrow.PrimitiveTypes.Int64
	scale := int32(0)
	if decimal, ok := dt.(arrow.DecimalType); ok {
		scale = decimal.GetScale()
		result = &arrow.Decimal128Type{Precision: 38, Scale: scale}
	}
	switch id := dt.ID(); {
	case arrow.IsFloating(id):
		return arrow.PrimitiveTypes.Float64, func(*grouper) state { return &floatSums{average: average} }
	case average && (arrow.IsInteger(id) || arrow.IsDecimal(id)):
		result = arrow.PrimitiveTypes.Float64
	case id == arrow.UINT64, id == arrow.DURATION && !average:
		result = dt
	case id == arrow.DECIMAL256:
		result = &arrow.Decimal256Type{Precision: 76, Scale: scale}
	case !arrow.IsInteger(id) && !arrow.IsDecimal(id):
		return nil, nil
	}
	// One more word than a value has cannot overflow.
	words := (dt.(arrow.FixedWidthDataType).Bytes()+7)/8 + 1
	return result, func(*grouper) state { return &exactSums{words: words, scale: int(scale)} }
}

type floatSums struct {
	average bool
	groups  []floatSum
	scratch [maxStretch]float64
}

type floatSum struct {
	sum float64
	n   int64
}

func (f *floatSums) grow(groups int) { f.groups = extend(f.groups, groups) }

func (f *floatSums) size() int { return 16 * cap(f.groups) }

func (f *floatSums) add(in input) {
	switch dt := in.data.DataType(); dt.ID() {
	case arrow.FLOAT64:
		addFloats(f.groups, column.Values[float64](in.data), in)
	case arrow.FLOAT32:
		addFloats(f.groups, column.Values[float32](in.data), in)
	default:
		for i, row := range in.rows {
			f.scratch[i] = column.FloatAt(column.Buffer(in.data, 1), dt, in.data.Offset()+int(row))
		}
		in.rows = inOrder[:len(in.rows)]
		addFloats(f.groups, f.scratch[:], in)
	}
}

// addSparse is add for float64s with NULLs among them. It adds a zero for each, which spares a pass.
func (f *floatSums) addSparse(in input, valid column.Validity) {
	bitmap, first := valid.Bitmap()
	values := column.Values[uint64](in.data)
	for from := 0; from < len(in.rows); from += step {
		rows := in.rows[from:min(from+step, len(in.rows))]
		if readAhead(values, rows[0], rows[len(rows)-1]); in.single {
			sum, n := sumSparse(values, rows, bitmap, first)
			s := &f.groups[in.groups[0]]
			s.sum, s.n = s.sum+sum, s.n+int64(n)
		} else {
			addSparse(f.groups, in.groups[from:], values, rows, bitmap, first)
		}
	}
}

// These two are functions of their own so that their loops keep everything in registers.

//go:noinline
func sumSparse(values []uint64, rows []uint32, bitmap []byte, first uint) (sum float64, n uint64) {
	for _, row := range rows {
		bit := bitAt(bitmap, first+uint(row))
		sum, n = sum+math.Float64frombits(*at(values, row)&-bit), n+bit
	}
	return sum, n
}

//go:noinline
func addSparse(sums []floatSum, groups []uint32, values []uint64, rows []uint32, bitmap []byte, first uint) {
	groups = groups[:len(rows)]
	for i, row := range rows {
		s, bit := at(sums, groups[i]), bitAt(bitmap, first+uint(row))
		s.sum += math.Float64frombits(*at(values, row) & -bit)
		s.n += int64(bit)
	}
}

func bitAt(bitmap []byte, i uint) (bit uint64) {
	if uint32(*at(bitmap, uint64(i>>3)))&(1<<(i&7)) != 0 {
		bit = 1
	}
	return bit
}

func addFloats[T float32 | float64](sums []floatSum, values []T, in input) {
	if in.single {
		var sum float64
		for _, row := range in.rows {
			sum += float64(values[row])
		}
		s := &sums[in.groups[0]]
		s.sum, s.n = s.sum+sum, s.n+int64(len(in.rows))
		return
	}
	groups := in.groups[:len(in.rows)]
	for i, row := range in.rows {
		s := &sums[groups[i]]
		s.sum, s.n = s.sum+float64(values[row]), s.n+1
	}
}

func (f *floatSums) merge(other state, groups []uint32) {
	for i, theirs := range other.(*floatSums).groups {
		s := &f.groups[groups[i]]
		s.sum, s.n = s.sum+theirs.sum, s.n+theirs.n
	}
}

func (f *floatSums) finish(b *column.Builder) error {
	for _, s := range f.groups {
		switch {
		case s.n == 0:
			b.AppendNulls(1)
		case f.average:
			appendFloat(b, s.sum/float64(s.n))
		default:
			appendFloat(b, s.sum)
		}
	}
	return nil
}

func appendFloat(b *column.Builder, f float64) {
	_ = column.PutFloat(b.AppendFixed(), f) // only a float16 can fail
}

// exactSums adds integers and decimals. Each group has a count and then a sum of some words, in two's
// complement. Only the total must fit the result, so the order of the rows cannot decide an overflow.
type exactSums struct {
	words, scale int
	cells        []uint64
}

func (e *exactSums) grow(groups int) { e.cells = extend(e.cells, groups*(1+e.words)) }

func (e *exactSums) size() int { return 8 * cap(e.cells) }

func (e *exactSums) cell(group int) []uint64 { return e.cells[group*(1+e.words):][:1+e.words] }

func (e *exactSums) add(in input) {
	switch in.data.DataType().ID() {
	case arrow.INT8:
		addIntegers[int8](e.cells, in)
	case arrow.INT16:
		addIntegers[int16](e.cells, in)
	case arrow.INT32, arrow.DECIMAL32:
		addIntegers[int32](e.cells, in)
	case arrow.INT64, arrow.DECIMAL64, arrow.DURATION:
		addIntegers[int64](e.cells, in)
	case arrow.UINT8:
		addIntegers[uint8](e.cells, in)
	case arrow.UINT16:
		addIntegers[uint16](e.cells, in)
	case arrow.UINT32:
		addIntegers[uint32](e.cells, in)
	case arrow.UINT64:
		addIntegers[uint64](e.cells, in)
	default:
		n := e.words - 1
		values := arrow.GetData[uint64](column.Buffer(in.data, 1))[in.data.Offset()*n:]
		for i, row := range in.rows {
			addWords(e.cell(int(in.groups[i])), 1, values[int(row)*n:][:n])
		}
	}
}

func addIntegers[T arrow.IntType | arrow.UintType](cells []uint64, in input) {
	values, groups := column.Values[T](in.data), in.groups[:len(in.rows)]
	for i, row := range in.rows {
		v, cell := values[row], (*[3]uint64)(cells[3*int(groups[i]):])
		var sign, carry uint64
		if v < 0 {
			sign = ^uint64(0)
		}
		cell[0]++
		cell[1], carry = bits.Add64(cell[1], uint64(v), 0)
		cell[2] += sign + carry
	}
}

// addWords adds to a cell a count, and a signed number of as many words or fewer.
func addWords(cell []uint64, count uint64, number []uint64) {
	cell[0] += count
	sign, carry := uint64(int64(number[len(number)-1])>>63), uint64(0)
	for i := range cell[1:] {
		word := sign
		if i < len(number) {
			word = number[i]
		}
		cell[1+i], carry = bits.Add64(cell[1+i], word, carry)
	}
}

func (e *exactSums) merge(other state, groups []uint32) {
	for i, g := range groups {
		theirs := other.(*exactSums).cell(i)
		addWords(e.cell(int(g)), theirs[0], theirs[1:])
	}
}

func (e *exactSums) finish(b *column.Builder) error {
	dt, unit := b.Type(), derive.PowerOfTen(-e.scale)
	past := derive.PowerOfTen(0).Num() // the least that a decimal cannot hold
	if decimal, ok := dt.(arrow.DecimalType); ok {
		past = derive.PowerOfTen(int(decimal.GetPrecision())).Num()
	}
	sum := new(big.Int)
	for g := range len(e.cells) / (1 + e.words) {
		cell := e.cell(g)
		count := cell[0]
		column.SetInteger(sum, arrow.GetBytes(cell[1:]), true)
		switch id := dt.ID(); {
		case count == 0:
			b.AppendNulls(1)
		case id == arrow.FLOAT64:
			appendFloat(b, average(sum, count, unit))
		case id == arrow.UINT64 && sum.IsUint64(), id != arrow.UINT64 && sum.IsInt64(), sum.CmpAbs(past) < 0:
			column.FillInteger(b.AppendFixed(), sum)
		case arrow.IsInteger(id):
			return fmt.Errorf("the sum is %s, which overflows %s; cast the column to DECIMAL(38,0)", sum, dt)
		default:
			return fmt.Errorf("the sum overflows %s", dt)
		}
	}
	return nil
}

func average(sum *big.Int, count uint64, unit *big.Rat) float64 {
	const exactBits = 53
	if sum.BitLen() <= exactBits && unit.IsInt() && unit.Num().BitLen() == 1 {
		return float64(sum.Int64()) / float64(count)
	}
	mean := new(big.Rat).SetFrac(sum, new(big.Int).SetUint64(count))
	f, _ := mean.Mul(mean, unit).Float64()
	return f
}
