package column_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var (
	prim  = arrow.PrimitiveTypes
	fixed = arrow.FixedWidthTypes
	text  = arrow.BinaryTypes

	storageTypes = []arrow.DataType{
		arrow.Null, fixed.Boolean,
		prim.Int8, prim.Int16, prim.Int32, prim.Int64, prim.Uint8, prim.Uint16, prim.Uint32, prim.Uint64,
		fixed.Float16, prim.Float32, prim.Float64,
		&arrow.Decimal32Type{Precision: 9}, &arrow.Decimal64Type{Precision: 18},
		&arrow.Decimal128Type{Precision: 38}, &arrow.Decimal256Type{Precision: 76},
		prim.Date32, prim.Date64, fixed.Time32ms, fixed.Time64us, fixed.Timestamp_ns, fixed.Duration_s,
		fixed.MonthInterval, fixed.DayTimeInterval, fixed.MonthDayNanoInterval,
		&arrow.FixedSizeBinaryType{ByteWidth: 3}, &arrow.FixedSizeBinaryType{ByteWidth: 16},
		text.String, text.LargeString, text.Binary, text.LargeBinary,
		arrow.ListOf(prim.Int32), arrow.LargeListOf(text.String), arrow.ListOf(arrow.Null),
		arrow.FixedSizeListOf(3, prim.Float32), arrow.FixedSizeListOf(2, fixed.Boolean),
		arrow.MapOf(text.String, arrow.ListOf(fixed.Boolean)),
		arrow.ListOf(arrow.StructOf(nullable("a", text.Binary), nullable("b", arrow.FixedSizeListOf(2, text.String)))),
		arrow.StructOf(nullable("a", prim.Int16), nullable("b", arrow.StructOf(nullable("c", text.String), nullable("d", arrow.Null)))),
	}
)

func nullable(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

// eachType runs a test on random arrays of each storage type. They start at an
// offset, at every depth, and have no NULLs, some, or nothing else.
func eachType(t *testing.T, test func(t *testing.T, rng *rand.Rand, next func() arrow.Array)) {
	for i, dt := range storageTypes {
		t.Run(dt.String(), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, uint64(i)))
			for range 30 {
				test(t, rng, func() arrow.Array {
					return array.MakeFromData(randomData(rng, dt, 1+rng.IntN(70), []float64{0, 0, 0.3, 0.3, 1}[rng.IntN(5)]))
				})
			}
		})
	}
}

func randomData(rng *rand.Rand, dt arrow.DataType, rows int, nullShare float64) arrow.ArrayData {
	offset := rng.IntN(11)
	n := offset + rows
	if dt.ID() == arrow.NULL {
		return array.NewData(dt, rows, []*memory.Buffer{nil}, nil, rows, offset)
	}
	buffers, nulls := []*memory.Buffer{nil}, 0
	if nullShare > 0 {
		buffers[0], nulls = randomBits(rng, n, 1-nullShare), array.UnknownNullCount
	}
	var children []arrow.ArrayData
	switch dt := dt.(type) {
	case *arrow.BooleanType:
		buffers = append(buffers, randomBits(rng, n, 0.5))
	case arrow.FixedWidthDataType:
		buffers = append(buffers, memory.NewBufferBytes(randomValues(rng, dt, n)))
	case arrow.BinaryDataType:
		offsets, end := randomOffsets(rng, dt, n, []int{4, 50}[rng.IntN(2)])
		alphabet := []string{"\x00\x01a\x7f", "\x00\x01\xfe\xff", "\xff"}[rng.IntN(3)]
		if dt.IsUtf8() {
			alphabet = strings.ToValidUTF8(alphabet, "z")
		}
		buffers = append(buffers, offsets, memory.NewBufferBytes(randomBytes(rng, alphabet, end)))
	case *arrow.MapType:
		offsets, end := randomOffsets(rng, dt, n, 4)
		pair := []arrow.ArrayData{randomData(rng, dt.KeyType(), end, 0), randomData(rng, dt.ItemType(), end, nullShare)}
		buffers, children = append(buffers, offsets), append(children, array.NewData(dt.Elem(), end, []*memory.Buffer{nil}, pair, 0, 0))
	case *arrow.FixedSizeListType:
		children = append(children, randomData(rng, dt.Elem(), n*int(dt.Len()), nullShare))
	case arrow.ListLikeType:
		offsets, end := randomOffsets(rng, dt, n, 4)
		buffers, children = append(buffers, offsets), append(children, randomData(rng, dt.Elem(), end, nullShare))
	case *arrow.StructType:
		for _, f := range dt.Fields() {
			children = append(children, randomData(rng, f.Type, n, nullShare))
		}
	}
	return array.NewData(dt, rows, buffers, children, nulls, offset)
}

func randomBits(rng *rand.Rand, n int, share float64) *memory.Buffer {
	bits := make([]byte, n/8+1)
	for i := range n {
		if rng.Float64() < share {
			bits[i/8] |= 1 << (i % 8)
		}
	}
	return memory.NewBufferBytes(bits)
}

func randomBytes(rng *rand.Rand, alphabet string, n int) []byte {
	p := make([]byte, n)
	for i := range p {
		p[i] = alphabet[rng.IntN(len(alphabet))]
	}
	return p
}

// randomValues favours the edges of each type.
func randomValues(rng *rand.Rand, dt arrow.FixedWidthDataType, n int) []byte {
	edges := []float64{math.Inf(-1), -1.5, -1e-40, math.Copysign(0, -1), 0, 1e-40, 2, math.Inf(1), math.NaN(), -math.NaN()}
	doubles, singles := make([]float64, n), make([]float32, n)
	for i := range n {
		doubles[i] = edges[rng.IntN(len(edges))]
		singles[i] = float32(doubles[i])
	}
	switch dt.ID() {
	case arrow.FLOAT64:
		return arrow.GetBytes(doubles)
	case arrow.FLOAT32:
		return arrow.GetBytes(singles)
	default:
		return randomBytes(rng, "\x00\x00\x01\x7c\x7f\x80\xff\xff", n*dt.BitWidth()/8)
	}
}

func randomOffsets(rng *rand.Rand, dt arrow.DataType, n, longest int) (_ *memory.Buffer, end int) {
	narrow, wide := make([]int32, n+1), make([]int64, n+1)
	for i := range wide {
		end += rng.IntN(longest)
		narrow[i], wide[i] = int32(end), int64(end)
	}
	if dt.Layout().Buffers[1].ByteWidth == 8 {
		return memory.NewBufferBytes(arrow.GetBytes(wide)), end
	}
	return memory.NewBufferBytes(arrow.GetBytes(narrow)), end
}

func slice(a arrow.Array, from, to int) arrow.Array { return array.NewSlice(a, int64(from), int64(to)) }

func randomRange(rng *rand.Rand, n int) (from, to int) {
	from = rng.IntN(n + 1)
	return from, from + rng.IntN(n-from+1)
}

// rowsOf reads each row through arrow-go, as text that tells any two values apart.
func rowsOf(a arrow.Array) (rows []string) {
	for i := range a.Len() {
		if a.IsNull(i) || a.DataType().ID() == arrow.NULL {
			rows = append(rows, "NULL")
		} else {
			rows = append(rows, show(a, i))
		}
	}
	return rows
}

func show(a arrow.Array, i int) string {
	switch a := a.(type) {
	case array.ListLike:
		from, to := a.ValueOffsets(i)
		return "[" + strings.Join(rowsOf(slice(a.ListValues(), int(from), int(to))), ",") + "]"
	case *array.Struct:
		var fields []string
		for f := range a.NumField() {
			fields = append(fields, rowsOf(slice(a.Field(f), i, i+1))...)
		}
		return "{" + strings.Join(fields, ",") + "}"
	}
	if dt, ok := a.DataType().(arrow.FixedWidthDataType); ok && dt.BitWidth() >= 8 {
		return string(bytesOf(a, i))
	}
	return "'" + a.ValueStr(i) + "'"
}

func bytesOf(a arrow.Array, i int) []byte {
	width := a.DataType().(arrow.FixedWidthDataType).BitWidth() / 8
	return a.Data().Buffers()[1].Bytes()[(a.Data().Offset()+i)*width:][:width]
}
