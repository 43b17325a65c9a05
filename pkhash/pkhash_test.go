package pkhash_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/pkhash"
)

func values(t *testing.T, dt arrow.DataType, json string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(json))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func encode(t *testing.T, cols ...arrow.Array) *pkhash.Keys {
	t.Helper()
	keys, err := pkhash.Encode(pkhash.Hasher{Seed: 1}, cols...)
	if err != nil || keys.Len() != cols[0].Len() {
		t.Fatalf("%v, or not a key for each row", err)
	}
	return keys
}

func TestCompositeKeysAreDistinctAndInOrder(t *testing.T) {
	// Joined without care, many of these pairs would be the same bytes.
	keys := encode(t,
		values(t, arrow.BinaryTypes.String, `["", "", "", "\u0000", "\u0000\u0001", "a", "a", "a\u0000", "ab"]`),
		values(t, arrow.BinaryTypes.String, `["", "\u0000\u0001", "ab", "", "", "\u0000b", "b", "b", ""]`))
	for i := 1; i < keys.Len(); i++ {
		if bytes.Compare(keys.Key(i-1), keys.Key(i)) >= 0 {
			t.Errorf("key %d is %x, and the one before %x", i, keys.Key(i), keys.Key(i-1))
		}
	}
}

func TestLoneInt64IsEncodedAsInACompositeKey(t *testing.T) {
	all := values(t, arrow.PrimitiveTypes.Int64, `[7, -9223372036854775808, -1, 0, 9223372036854775807]`)
	ids := array.NewSlice(all, 1, 5)
	alone, twice := encode(t, ids), encode(t, ids, ids)
	for i := range alone.Len() {
		if !bytes.Equal(alone.Key(i), twice.Key(i)[:8]) || alone.Hash(i) != (pkhash.Hasher{Seed: 1}).Sum(alone.Key(i)) {
			t.Errorf("row %d is %x alone, and %x twice", i, alone.Key(i), twice.Key(i))
		}
	}
}

func TestEncodeRefuses(t *testing.T) {
	one := values(t, arrow.PrimitiveTypes.Int8, `[1]`)
	for want, cols := range map[string][]arrow.Array{
		"at least one": nil,
		"float64":      {values(t, arrow.PrimitiveTypes.Float64, `[1]`)},
		"list":         {values(t, arrow.ListOf(arrow.PrimitiveTypes.Int8), `[[1]]`)},
		"NULL":         {one, values(t, arrow.PrimitiveTypes.Int8, `[null]`)},
		"has 2 rows":   {one, values(t, arrow.PrimitiveTypes.Int8, `[1, 2]`)},
	} {
		if _, err := pkhash.Encode(pkhash.Hasher{}, cols...); !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// Key indexes store these hashes, so they cannot change. docs/formats.md defines them.
func TestHashIsStable(t *testing.T) {
	const seed = 0x0102030405060708
	for n := range 100 {
		key := bytes.Repeat([]byte{byte(n)}, n)
		want := xxhash.Sum64(append(binary.LittleEndian.AppendUint64(nil, seed), key...))
		if n > 56 {
			d := xxhash.NewWithSeed(seed)
			_, _ = d.Write(key)
			want = d.Sum64()
		}
		if got := (pkhash.Hasher{Seed: seed}).Sum(key); got != uint32(want>>32) {
			t.Errorf("a key of %d bytes has the hash %x, want %x", n, got, want>>32)
		}
	}
}

func TestBlockListAgainstAMap(t *testing.T) {
	for _, drop := range []uint8{0, 29, 32} { // many hashes, eight, and one
		rng, h := rand.New(rand.NewPCG(1, 1)), pkhash.Hasher{Drop: drop}
		var list pkhash.BlockList
		var written []string
		lastBefore := func(key string, n int) int {
			for n--; n >= 0 && written[n] != key; {
				n--
			}
			return n
		}
		for range 40 {
			for id := range 320 {
				key, n := []byte(fmt.Sprint(id)), rng.IntN(len(written)+1)
				want := lastBefore(string(key), n)
				if got, ok := list.Find(key, h.Sum(key), n); ok != (want >= 0) || ok && got != want {
					t.Fatalf("without %d bits: key %s among %d writes is %d, %v; want %d", drop, key, n, got, ok, want)
				}
			}
			var batch pkhash.Keys
			for range rng.IntN(40) {
				key := fmt.Sprint(rng.IntN(300))
				batch.Add([]byte(key), h.Sum([]byte(key)))
				written = append(written, key)
			}
			list.Add(&batch)
		}
		keys := list.Keys()
		for i, key := range written {
			if got := int(list.Earlier()[i]); got != lastBefore(key, i) || string(keys.Key(i)) != key {
				t.Fatalf("without %d bits: write %d has the key %s and follows %d", drop, i, keys.Key(i), got)
			}
		}
	}
}

func BenchmarkBlockListAdd(b *testing.B) {
	var keys pkhash.Keys
	for i := range uint64(500_000) {
		key := binary.BigEndian.AppendUint64(nil, i)
		keys.Add(key, pkhash.Hasher{}.Sum(key))
	}
	for b.Loop() {
		new(pkhash.BlockList).Add(&keys)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys.Len()), "ns/key")
}

func BenchmarkBlockListRewrite(b *testing.B) {
	var keys pkhash.Keys
	random := rand.New(rand.NewPCG(1, 2))
	for range 500_000 {
		key := binary.BigEndian.AppendUint64(nil, random.Uint64N(10_000))
		keys.Add(key, pkhash.Hasher{}.Sum(key))
	}
	for b.Loop() {
		new(pkhash.BlockList).Add(&keys)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys.Len()), "ns/key")
}
