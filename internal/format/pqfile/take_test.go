package pqfile

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/store"
)

// unmapped hides that a store is a Mapper.
type unmapped struct{ store.Store }

func sample(t *testing.T, rows int, props ...parquet.WriterProperty) []byte {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, 1))
	number := func() string { return fmt.Sprint(rng.IntN(200) - 100) }
	text := func() string { return fmt.Sprintf("%q", strings.Repeat(number(), rng.IntN(4))) }
	orNull := func(value func() string) func() string {
		return func() string {
			if rng.IntN(6) == 0 {
				return "null"
			}
			return value()
		}
	}
	list := func(value func() string) func() string {
		return func() string {
			values := make([]string, rng.IntN(3)*rng.IntN(12))
			for i := range values {
				values[i] = value()
			}
			return "[" + strings.Join(values, ",") + "]"
		}
	}
	p := arrow.PrimitiveTypes
	var fields []arrow.Field
	var arrays []arrow.Array
	for i, c := range []struct {
		dt    arrow.DataType
		value func() string
	}{
		{p.Int64, number},
		{p.Int8, orNull(number)},
		{p.Float64, orNull(number)},
		{p.Int32, func() string { return "null" }},
		{arrow.FixedWidthTypes.Boolean, orNull(func() string { return fmt.Sprint(rng.IntN(2) == 0) })},
		{arrow.FixedWidthTypes.Timestamp_us, orNull(number)},
		{&arrow.Decimal128Type{Precision: 8, Scale: 2}, orNull(number)},
		{&arrow.Decimal128Type{Precision: 38, Scale: 2}, orNull(number)},
		{arrow.BinaryTypes.String, text},
		{arrow.BinaryTypes.String, orNull(text)},
		{arrow.ListOfNonNullable(p.Float32), list(number)},
		{arrow.ListOf(p.Float32), orNull(list(orNull(number)))},
		{arrow.ListOf(arrow.BinaryTypes.String), orNull(list(orNull(text)))},
		{arrow.ListOf(arrow.ListOf(p.Int32)), orNull(list(list(number)))},
		{arrow.StructOf(arrow.Field{Name: "a", Type: p.Int32}), orNull(func() string { return `{"a":` + number() + "}" })},
	} {
		values := make([]string, rows)
		for j := range values {
			values[j] = c.value()
		}
		a, _, err := array.FromJSON(memory.DefaultAllocator, c.dt, strings.NewReader("["+strings.Join(values, ",")+"]"))
		if err != nil {
			t.Fatal(err)
		}
		fields, arrays = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: c.dt, Nullable: a.NullN() > 0}), append(arrays, a)
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(rows))
	props = append(props, parquet.WithDataPageSize(100), parquet.WithBatchSize(30))
	var file bytes.Buffer
	table := array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch})
	if err := pqarrow.WriteTable(table, &file, 300, parquet.NewWriterProperties(props...), pqarrow.DefaultWriterProps()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func open(t testing.TB, st store.Store, data []byte) (*File, error) {
	t.Helper()
	if err := st.Put(t.Context(), "f", data); err != nil {
		t.Fatal(err)
	}
	return Open(t.Context(), st, store.Object{Name: "f", Size: int64(len(data))}, new(Cache))
}

// compare checks the page reader against arrow-go, and returns how many column
// chunks it declined.
func compare(t *testing.T, st store.Store, data []byte) (declined int) {
	t.Helper()
	f, err := open(t, st, data)
	if err != nil {
		t.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(2, 2))
	for group := range f.Groups() {
		for field := range f.Fields {
			for _, oneIn := range []int{1, 3, 40} {
				var rows []int64
				for row := range f.Bounds[group+1] - f.Bounds[group] {
					if rng.IntN(oneIn) == 0 {
						rows = append(rows, row)
					}
				}
				want, wantErr := f.takeInOrder(t.Context(), group, field, rows)
				got, err := f.Take(t.Context(), group, field, rows)
				if wantErr != nil && oneIn == 1 && err != nil {
					t.Logf("both refuse: %v", err)
					break
				}
				if err != nil || wantErr != nil {
					t.Fatalf("%v: %v; arrow-go: %v", f.Fields[field], err, wantErr)
				}
				if got.Len() != len(rows) || got.String() != want.String() || !arrow.TypeEqual(got.DataType(), want.DataType()) {
					t.Fatalf("%v, rows %v:\n got %v\nwant %v", f.Fields[field], rows, got, want)
				}
				if oneIn == 1 && f.leaf(field) != nil {
					if _, err := f.takeFromPages(t.Context(), group, field, rows); err != nil {
						declined++
					}
				}
			}
		}
	}
	if err := f.Close(); err != nil || f.cache.Size() != 0 {
		t.Errorf("after Close: %v, %d bytes cached", err, f.cache.Size())
	}
	return declined
}

func TestTakeMatchesArrow(t *testing.T) {
	index, plain, v2 := parquet.WithPageIndexEnabled(true), parquet.WithDictionaryDefault(false), parquet.WithDataPageVersion(parquet.DataPageV2)
	for name, props := range map[string][]parquet.WriterProperty{
		"dictionary":        {index, parquet.WithCompression(compress.Codecs.Snappy)},
		"outgrown":          {index, parquet.WithDictionaryPageSizeLimit(200)},
		"plain":             {index, plain, parquet.WithCompression(compress.Codecs.Zstd)},
		"version 2":         {index, plain, v2, parquet.WithCompression(compress.Codecs.Snappy)},
		"no index":          {v2},
		"split":             {index, plain, parquet.WithEncodingFor("c2", parquet.Encodings.ByteStreamSplit)},
		"integral decimals": {index, parquet.WithStoreDecimalAsInteger(true)},
	} {
		t.Run(name, func(t *testing.T) {
			data := sample(t, 500, props...)
			if n := compare(t, store.NewMemory(), data) + compare(t, unmapped{store.NewMemory()}, data); n > 0 {
				t.Errorf("the page reader declined %d chunks", n)
			}
		})
	}
	t.Run("rows across pages", func(t *testing.T) { compare(t, store.NewMemory(), sample(t, 500, plain)) })
	t.Run("other encodings", func(t *testing.T) {
		data := sample(t, 300, plain, index, parquet.WithEncodingFor("c0", parquet.Encodings.DeltaBinaryPacked))
		if n := compare(t, store.NewMemory(), data); n != 1 {
			t.Errorf("the page reader declined %d chunks, want 1", n)
		}
	})
}

func TestTakeMatchesArrowOnCorpus(t *testing.T) {
	if os.Getenv("FRESHET_SHARED") == "" {
		t.Skip("FRESHET_SHARED is not set")
	}
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("FRESHET_SHARED"), "corpus", "parquet", "*.parquet"))
	if len(paths) == 0 {
		t.Fatal("no files")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			compare(t, store.NewMemory(), data)
		})
	}
}

func TestDamageIsAnErrorAndNoPanic(t *testing.T) {
	data := sample(t, 40, parquet.WithPageIndexEnabled(true))
	rng, refused := rand.New(rand.NewPCG(3, 3)), 0
	for range 300 {
		changed := bytes.Clone(data)
		changed[rng.IntN(len(changed))] ^= 1 << rng.IntN(8)
		f, err := open(t, store.NewMemory(), changed)
		for field := 0; err == nil && field < len(f.Fields); field++ {
			_, err = f.Take(t.Context(), 0, field, []int64{0, 17, 39})
		}
		if errors.Is(err, errs.ErrCorrupt) {
			refused++
		} else if err != nil {
			t.Errorf("%v does not match ErrCorrupt", err)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestTruncationUnderAMappingIsAnError(t *testing.T) {
	dir := t.TempDir()
	f, err := open(t, store.NewLocal(dir), sample(t, 500))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := os.Truncate(filepath.Join(dir, "f"), 0); err != nil {
		t.Skip("this system protects mapped files:", err)
	}
	if _, err := f.Take(t.Context(), 1, 0, []int64{1}); !errors.Is(err, errs.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}
