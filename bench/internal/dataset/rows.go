package dataset

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// The sizes of a row and of its strings. RowBytes counts Arrow's offsets.
const (
	CategoryBytes = 7
	PayloadBytes  = 64
	RowBytes      = 3*8 + 4 + CategoryBytes + 4 + PayloadBytes
)

// Threshold is the x for which "value > x" passes a tenth of the rows.
const Threshold = 1 - 0.1/0.95

// Schema has the columns of a Row. Its key is "id".
var Schema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "ts", Type: arrow.PrimitiveTypes.Int64},
	{Name: "value", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
	{Name: "category", Type: arrow.BinaryTypes.String},
	{Name: "payload", Type: arrow.BinaryTypes.String},
}, nil)

// A Row is one upsert. TS is its place in its stream and decides the other
// values, so a model of a table need keep only one number for each key.
type Row struct {
	ID, TS            int64
	Value             float64 // zero if Null
	Null              bool
	Category, Payload string
}

// A Stream is an endless series of upserts. It gives the key of each.
type Stream func(ts int64) int64

// Uniform returns a stream whose keys are drawn evenly from [0, keys).
func Uniform(keys int) Stream {
	return func(ts int64) int64 {
		key, _ := bits.Mul64(draw(ts, drawKey), uint64(keys))
		return int64(key)
	}
}

// Distinct is a stream whose keys never repeat and are in no order.
func Distinct(ts int64) int64 { return int64(draw(ts, drawKey)) }

// Row returns the upsert at a place in the stream.
func (s Stream) Row(ts int64) Row {
	value, null := Value(ts)
	return Row{s(ts), ts, value, null, category(ts), string(appendPayload(nil, ts))}
}

// Batch returns n upserts of the stream, from ts on, in memory of their own.
func (s Stream) Batch(ts int64, n int) arrow.RecordBatch { return new(Builder).Batch(s, ts, n) }

// Value returns the value of the upsert at ts: uniform in [0, 1), or, for one
// row in twenty, NULL.
func Value(ts int64) (value float64, null bool) {
	if draw(ts, drawNull)%20 == 0 {
		return 0, true
	}
	return float64(draw(ts, drawValue)>>11) / (1 << 53), false
}

// The random numbers of a row. The payload takes eight.
const (
	drawKey = iota
	drawNull
	drawValue
	drawCategory
	drawPayload
	drawsPerRow = 16
)

// draw is SplitMix64, which can be entered at any place and is one to one.
func draw(ts int64, which int) uint64 {
	x := (uint64(ts)*drawsPerRow + uint64(which) + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

var categories = func() (names [100]string) {
	for i := range names {
		names[i] = fmt.Sprintf("cat-%03d", i)
	}
	return names
}()

func category(ts int64) string { return categories[draw(ts, drawCategory)%uint64(len(categories))] }

// base64Pairs spells twelve bits at a time.
var base64Pairs = func() (pairs [1 << 12]uint16) {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	for i := range pairs {
		pairs[i] = uint16(alphabet[i>>6])<<8 | uint16(alphabet[i&63])
	}
	return pairs
}()

func appendPayload(dst []byte, ts int64) []byte {
	dst = slices.Grow(dst, PayloadBytes)
	for i := range PayloadBytes / 8 {
		x := draw(ts, drawPayload+i)
		dst = binary.LittleEndian.AppendUint64(dst, uint64(base64Pairs[x&0xfff])|uint64(base64Pairs[x>>12&0xfff])<<16|
			uint64(base64Pairs[x>>24&0xfff])<<32|uint64(base64Pairs[x>>36&0xfff])<<48)
	}
	return dst
}

// A Builder makes batches in the same memory again and again.
type Builder struct {
	ids, times                      []int64
	values                          []float64
	valid, categories, payloads     []byte
	categoryOffsets, payloadOffsets []int32
}

// Batch is Stream.Batch, but its result is valid only until the next call.
func (b *Builder) Batch(s Stream, ts int64, n int) arrow.RecordBatch {
	if len(b.ids) != n {
		b.resize(n)
	}
	nulls := 0
	b.categories, b.payloads = b.categories[:0], b.payloads[:0]
	for i := range n {
		ts := ts + int64(i)
		value, null := Value(ts)
		b.ids[i], b.times[i], b.values[i] = s(ts), ts, value
		bitutil.SetBitTo(b.valid, i, !null)
		if null {
			nulls++
		}
		b.categories = append(b.categories, category(ts)...)
		b.payloads = appendPayload(b.payloads, ts)
	}
	return array.NewRecordBatch(Schema, []arrow.Array{
		column(arrow.PrimitiveTypes.Int64, n, 0, nil, arrow.GetBytes(b.ids)),
		column(arrow.PrimitiveTypes.Int64, n, 0, nil, arrow.GetBytes(b.times)),
		column(arrow.PrimitiveTypes.Float64, n, nulls, b.valid, arrow.GetBytes(b.values)),
		column(arrow.BinaryTypes.String, n, 0, nil, arrow.GetBytes(b.categoryOffsets), b.categories),
		column(arrow.BinaryTypes.String, n, 0, nil, arrow.GetBytes(b.payloadOffsets), b.payloads),
	}, int64(n))
}

func (b *Builder) resize(n int) {
	*b = Builder{
		ids: make([]int64, n), times: make([]int64, n), values: make([]float64, n), valid: make([]byte, (n+7)/8),
		categories: make([]byte, n*CategoryBytes), payloads: make([]byte, n*PayloadBytes),
		categoryOffsets: make([]int32, n+1), payloadOffsets: make([]int32, n+1),
	}
	for i := range n + 1 {
		b.categoryOffsets[i], b.payloadOffsets[i] = int32(i*CategoryBytes), int32(i*PayloadBytes)
	}
}

// column makes an array over the given buffers, without a copy.
func column(t arrow.DataType, n, nulls int, buffers ...[]byte) arrow.Array {
	wrapped := make([]*memory.Buffer, len(buffers))
	for i, b := range buffers {
		if b != nil {
			wrapped[i] = memory.NewBufferBytes(b)
		}
	}
	return array.MakeFromData(array.NewData(t, n, wrapped, nil, nulls, 0))
}

// FromValues returns the row with the given Go value in each column of Schema.
func FromValues(v []any) Row {
	value, ok := v[2].(float64)
	return Row{v[0].(int64), v[1].(int64), value, !ok, v[3].(string), v[4].(string)}
}

// A Digest stands for some rows, in any order, within one process.
type Digest struct {
	Rows int
	Sum  uint64
}

var digestSeed = maphash.MakeSeed()

// Add reads every column of a row into the digest.
func (d *Digest) Add(r Row) {
	const odd = 0x9e3779b97f4a7c15
	value := math.Float64bits(r.Value)
	if r.Null {
		value = math.MaxUint64
	}
	h := maphash.String(digestSeed, r.Payload) * odd
	h = (h ^ maphash.String(digestSeed, r.Category)) * odd
	h = (h ^ uint64(r.ID)) * odd
	h = (h ^ uint64(r.TS)) * odd
	d.Rows, d.Sum = d.Rows+1, d.Sum+(h^value)*odd
}

// AddAll adds the rows of a reader of Schema, and releases it.
func (d *Digest) AddAll(r array.RecordReader) error {
	defer r.Release()
	for r.Next() {
		c := r.RecordBatch().Columns()
		ids, times, values := c[0].(*array.Int64), c[1].(*array.Int64), c[2].(*array.Float64)
		categories, payloads := c[3].(*array.String), c[4].(*array.String)
		for i := range ids.Len() {
			d.Add(Row{ids.Value(i), times.Value(i), values.Value(i), values.IsNull(i), categories.Value(i), payloads.Value(i)})
		}
	}
	return r.Err()
}
