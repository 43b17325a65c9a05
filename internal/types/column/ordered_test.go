package column_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/column"
)

// compare orders two values as SQL does.
func compare(a arrow.Array, i, j int) int {
	floats := func(x, y float64) int { return -cmp.Compare(-x, -y) } // NaN is the greatest
	switch a := a.(type) {
	case *array.Boolean:
		return strings.Compare(a.ValueStr(i), a.ValueStr(j))
	case *array.Float16:
		return floats(half(a.Value(i).Uint16()), half(a.Value(j).Uint16()))
	case *array.Float32:
		return floats(float64(a.Value(i)), float64(a.Value(j)))
	case *array.Float64:
		return floats(a.Value(i), a.Value(j))
	case interface{ Value(int) string }:
		return strings.Compare(a.Value(i), a.Value(j))
	case interface{ Value(int) []byte }:
		return bytes.Compare(a.Value(i), a.Value(j))
	default:
		return integer(a, i).Cmp(integer(a, j))
	}
}

func half(bits uint16) float64 {
	sign, exponent, fraction := 1-2*float64(bits>>15), int(bits>>10&31), float64(bits&1023)
	switch {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 31:
		return sign * math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		return math.Inf(int(sign))
	default:
		return math.NaN()
	}
}

func integer(a arrow.Array, i int) *big.Int {
	p := slices.Clone(bytesOf(a, i))
	slices.Reverse(p)
	n := new(big.Int).SetBytes(p)
	if p[0] >= 0x80 && !arrow.IsUnsignedInteger(a.DataType().ID()) {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(p))))
	}
	return n
}

// encodings returns the encoding of each value that has one, by row.
func encodings(a arrow.Array) map[int][]byte {
	encoded := map[int][]byte{}
	for i := range a.Len() {
		if column.Ordered(a.DataType()) && a.IsValid(i) {
			encoded[i] = column.AppendOrdered([]byte{0xaa}, a.Data(), i)[1:]
		}
	}
	return encoded
}

func TestOrderedEncodingOrdersAndIsPrefixFree(t *testing.T) {
	eachType(t, func(t *testing.T, _ *rand.Rand, next func() arrow.Array) {
		a := next()
		encoded := encodings(slice(a, 0, min(a.Len(), 30)))
		for i, x := range encoded {
			for j, y := range encoded {
				if want := compare(a, i, j); bytes.Compare(x, y) != want || want != 0 && bytes.HasPrefix(x, y) {
					t.Fatalf("%q and %q compare as %d, and are encoded as %x and %x", show(a, i), show(a, j), want, x, y)
				}
			}
		}
	})
}

func TestOrderedEncodingRoundTrip(t *testing.T) {
	eachType(t, func(t *testing.T, _ *rand.Rand, next func() arrow.Array) {
		a := next()
		if arrow.IsFloating(a.DataType().ID()) {
			return
		}
		b, rows := column.NewBuilder(a.DataType()), rowsOf(a)
		var want []string
		for i, enc := range encodings(a) {
			if _, err := b.AppendDecoded(enc[:len(enc)-1]); err == nil {
				t.Fatalf("%x was accepted without its last byte", enc)
			}
			if rest, err := b.AppendDecoded(append(enc, "rest"...)); err != nil || string(rest) != "rest" {
				t.Fatalf("%x leaves %q, %v", enc, rest, err)
			}
			want = append(want, rows[i])
		}
		wantRows(t, "decoded", b.Finish(), want)
	})
}

// Key indexes and statistics are stored in this encoding, so it cannot change.
func TestOrderedEncodingIsStable(t *testing.T) {
	for _, c := range []struct {
		dt          arrow.DataType
		value, want string
	}{
		{prim.Int16, "-2", "\x7f\xfe"},
		{prim.Uint32, "258", "\x00\x00\x01\x02"},
		{fixed.Boolean, "true", "\x01"},
		{prim.Float32, "1", string(binary.BigEndian.AppendUint64(nil, 0xbff<<52))},
		{text.String, `"a\u0000b"`, "a\x00\xffb\x00\x01"},
	} {
		a, _, err := array.FromJSON(memory.DefaultAllocator, c.dt, strings.NewReader("["+c.value+"]"))
		if err != nil {
			t.Fatal(err)
		}
		if got := column.AppendOrdered(nil, a.Data(), 0); string(got) != c.want {
			t.Errorf("%s %s is %x, want %x", c.dt, c.value, got, c.want)
		}
	}
}

func TestStatsBoundEveryValue(t *testing.T) {
	eachType(t, func(t *testing.T, _ *rand.Rand, next func() arrow.Array) {
		a := next()
		s := column.StatsOf(a.Data())
		if s.Nulls != a.NullN() {
			t.Fatalf("%d NULLs, want %d", s.Nulls, a.NullN())
		}
		sorted := slices.SortedFunc(maps.Values(encodings(a)), bytes.Compare)
		if len(sorted) == 0 {
			return
		}
		least, greatest := sorted[0], sorted[len(sorted)-1]
		if bytes.Compare(s.Min, least) > 0 || s.Max != nil && bytes.Compare(s.Max, greatest) < 0 ||
			len(least) <= 32 && !bytes.Equal(s.Min, least) || len(greatest) <= 32 && !bytes.Equal(s.Max, greatest) {
			t.Fatalf("bounds %x to %x for values %x to %x", s.Min, s.Max, least, greatest)
		}
	})
}

func TestRank(t *testing.T) {
	eachType(t, func(t *testing.T, _ *rand.Rand, next func() arrow.Array) {
		a := next()
		if id := a.DataType().ID(); !arrow.IsInteger(id) && id != arrow.TIMESTAMP || a.NullN() > 0 {
			return
		}
		b := column.NewBuilder(a.DataType())
		for i := range a.Len() {
			if b.AppendRank(column.Rank(a.Data(), i)); cmp.Compare(column.Rank(a.Data(), i), column.Rank(a.Data(), 0)) != compare(a, i, 0) {
				t.Fatalf("the ranks of %s and %s are out of order", a.ValueStr(i), a.ValueStr(0))
			}
		}
		wantRows(t, "from ranks", b.Finish(), rowsOf(a))
	})
}
