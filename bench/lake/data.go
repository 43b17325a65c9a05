package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/internal/base/parallel"
)

const files = 8

// A layout is one way to store the table.
type layout struct {
	name      string
	pageBytes int64
}

var layouts = []layout{{"8KB", 8 << 10}, {"1MB", 1 << 20}}

func partPath(dir string, l layout, part int) string {
	return filepath.Join(dir, l.name, fmt.Sprintf("part-%d.parquet", part))
}

// makeData writes the table in each layout, unless an earlier run finished that.
func makeData(ctx context.Context, dir string, rows int) error {
	done := filepath.Join(dir, "complete")
	if _, err := os.Stat(done); err == nil {
		return nil
	}
	fmt.Fprintln(os.Stderr, "making the data in", dir)
	err := parallel.For(ctx, files, func(part int) (err error) {
		batch := makeRows(part*rows/files, (part+1)*rows/files)
		for _, l := range layouts {
			err = errors.Join(err, writeParquet(partPath(dir, l, part), batch, l))
		}
		return err
	})
	if err != nil {
		return err
	}
	return os.WriteFile(done, nil, 0o666)
}

// makeRows returns an id, a vector and 16 strings: four hexadecimal keys, four
// labels out of 1,000, and eight phrases of words with Zipf's frequencies.
func makeRows(from, to int) arrow.RecordBatch {
	rng := rand.New(rand.NewPCG(0, 0))
	words := make([]string, 20_000)
	for i := range words {
		for range 3 + rng.IntN(7) {
			words[i] += string(rune('a' + rng.IntN(26)))
		}
	}
	rng = rand.New(rand.NewPCG(uint64(from), 1))
	zipf := rand.NewZipf(rng, 1.1, 2, uint64(len(words)-1))
	key := func() string { return fmt.Sprintf("%016x%016x", rng.Uint64(), rng.Uint64()) }
	label := func() string { return words[rng.IntN(1000)] }
	phrase := func() string {
		parts := make([]string, 3+rng.IntN(8))
		for i := range parts {
			parts[i] = words[zipf.Uint64()]
		}
		return strings.Join(parts, " ")
	}

	ids := array.NewInt64Builder(memory.DefaultAllocator)
	for id := from; id < to; id++ {
		ids.Append(int64(id))
	}
	columns := []arrow.Array{ids.NewArray(), vectorArray(dataset.Clustered(to-from, uint64(from)))}
	fields := []arrow.Field{{Name: "id", Type: ids.Type()}, {Name: "vector", Type: columns[1].DataType(), Nullable: true}}
	for i := range 4 {
		for j, value := range []func() string{key, label, phrase, phrase} {
			b := array.NewStringBuilder(memory.DefaultAllocator)
			for range to - from {
				b.Append(value())
			}
			name := fmt.Sprint([]string{"key", "label", "title", "note"}[j], i)
			columns, fields = append(columns, b.NewArray()), append(fields, arrow.Field{Name: name, Type: b.Type(), Nullable: true})
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(to-from))
}

// vectorArray wraps values, without a copy.
func vectorArray(values []float32) arrow.Array {
	float := arrow.PrimitiveTypes.Float32
	numbers := array.NewData(float, len(values), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}, nil, 0, 0)
	dt := arrow.FixedSizeListOf(dataset.Dim, float)
	return array.MakeFromData(array.NewData(dt, len(values)/dataset.Dim, []*memory.Buffer{nil}, []arrow.ArrayData{numbers}, 0, 0))
}

// writeParquet writes one row group with Snappy and a page index, and with
// dictionaries only where they pay.
func writeParquet(path string, batch arrow.RecordBatch, l layout) error {
	props := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Snappy),
		parquet.WithPageIndexEnabled(true),
		parquet.WithDataPageSize(l.pageBytes),
		parquet.WithBatchSize(l.pageBytes / 512), // how often the writer looks at a page's size
		parquet.WithDictionaryDefault(false),
	}
	for _, f := range batch.Schema().Fields() {
		if strings.HasPrefix(f.Name, "label") {
			props = append(props, parquet.WithDictionaryFor(f.Name, true))
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(f, 1<<20)
	table := array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch})
	err = pqarrow.WriteTable(table, out, batch.NumRows(), parquet.NewWriterProperties(props...), pqarrow.DefaultWriterProps())
	return errors.Join(err, out.Flush(), f.Close())
}
