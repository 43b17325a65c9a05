package pqfile

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/store"
)

// BenchmarkTake gives the reason for the inflater. It takes 100 scattered rows of a
// column of phrases in pages of 8 KB, in turn with that and with the library's Snappy.
func BenchmarkTake(b *testing.B) {
	const rows = 200_000
	ctx, rng := b.Context(), rand.New(rand.NewPCG(1, 1))
	f := phrases(b, rng, rows)
	c, err := f.chunk(ctx, 0, 0, f.leaf(0))
	if err != nil {
		b.Fatal(err)
	}
	var take, byLibrary time.Duration
	timed := func(total *time.Duration, work func() error) {
		start := time.Now()
		if err := work(); err != nil {
			b.Fatal(err)
		}
		*total += time.Since(start)
	}
	wanted := make([]int64, 100)
	takeSome := func() error {
		for i := range wanted {
			wanted[i] = int64(i*rows/len(wanted) + rng.IntN(rows/len(wanted)))
		}
		_, err := f.Take(ctx, 0, 0, wanted)
		return err
	}
	for b.Loop() {
		c.snappy = false
		timed(&byLibrary, takeSome)
		c.snappy = true
		timed(&take, takeSome)
	}
	b.ReportMetric(float64(take)/float64(b.N*len(wanted)), "ns/value")
	b.ReportMetric(100*float64(byLibrary-take)/float64(take), "%slower")
}

// phrases returns a mapped file of one column and one row group.
func phrases(b *testing.B, rng *rand.Rand, rows int) *File {
	const length = 48
	texts := array.NewStringBuilder(memory.DefaultAllocator)
	for phrase := range slices.Chunk(prose(rng, rows*length), length) {
		texts.Append(string(phrase))
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "text", Type: texts.Type(), Nullable: true}}, nil)
	table := array.NewTableFromSlice(schema, [][]arrow.Array{{texts.NewArray()}})
	props := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithPageIndexEnabled(true),
		parquet.WithDataPageSize(8<<10), parquet.WithBatchSize(16), parquet.WithDictionaryDefault(false))
	var file bytes.Buffer
	if err := pqarrow.WriteTable(table, &file, int64(rows), props, pqarrow.DefaultWriterProps()); err != nil {
		b.Fatal(err)
	}
	f, err := open(b, store.NewLocal(b.TempDir()), file.Bytes())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = f.Close() })
	return f
}
