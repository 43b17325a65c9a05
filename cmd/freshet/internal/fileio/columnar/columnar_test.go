package columnar

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/foreign"
	"github.com/freshet-db/freshet/internal/types/cell"
)

const sampleRows = 4

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

type batchWriter interface {
	Write(arrow.RecordBatch) error
	Close() error
}

func sample(format string) []byte {
	text := arrow.DataType(arrow.BinaryTypes.StringView)
	if format == "parquet" {
		text = arrow.BinaryTypes.String
	}
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "s", Type: arrow.StructOf(arrow.Field{Name: "t", Type: text, Nullable: true}), Nullable: true},
		{Name: "l", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32), Nullable: true},
	}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema,
		strings.NewReader(`[{"s":{"t":"longer than twelve bytes"},"l":[1,2,3]},{"s":null,"l":[]}]`))
	must(0, err)
	var out bytes.Buffer
	var w batchWriter
	switch format {
	case "stream":
		w = ipc.NewWriter(&out, ipc.WithSchema(schema))
	case "file":
		w = must(ipc.NewFileWriter(&out, ipc.WithSchema(schema), ipc.WithZstd()))
	default:
		props := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithStats(false))
		w = must(pqarrow.NewFileWriter(schema, &out, props, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())))
	}
	must(0, errors.Join(w.Write(batch), w.Write(batch), w.Close()))
	return out.Bytes()
}

// countRows reads every value.
func countRows(format string, b []byte) (rows int, err error) {
	var r *foreign.Reader
	switch src := io.NewSectionReader(bytes.NewReader(b), 0, int64(len(b))); format {
	case "stream":
		r, err = foreign.NewStream(src)
	case "file":
		r, err = foreign.NewFile(src)
	default:
		r, err = NewParquet(src, 100, 1<<20)
	}
	for err == nil {
		var batch arrow.RecordBatch
		if batch, err = r.Next(); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err == nil {
			object := cell.ObjectFormatter(batch)
			for row := range int(batch.NumRows()) {
				object(nil, row)
				rows++
			}
		}
	}
	return rows, err
}

func TestDamageIsAnErrorOrLeavesEveryRow(t *testing.T) {
	for _, format := range []string{"stream", "file", "parquet"} {
		t.Run(format, func(t *testing.T) {
			whole := sample(format)
			if rows, err := countRows(format, whole); rows != sampleRows || err != nil {
				t.Fatalf("whole: %d rows, error %v", rows, err)
			}
			for at := range whole {
				if _, err := countRows(format, whole[:at]); !errors.Is(err, errs.ErrInvalid) {
					t.Errorf("cut at %d: error %v", at, err)
				}
				for _, flip := range []byte{0x02, 0x7f} {
					b := bytes.Clone(whole)
					b[at] ^= flip
					var before, after runtime.MemStats
					runtime.ReadMemStats(&before)
					rows, err := countRows(format, b)
					runtime.ReadMemStats(&after)
					if err == nil && rows != sampleRows || err != nil && !errors.Is(err, errs.ErrInvalid) {
						t.Errorf("byte %d ^ %#x: %d rows, error %v", at, flip, rows, err)
					}
					if n := after.TotalAlloc - before.TotalAlloc; n > 64<<20 {
						t.Errorf("byte %d ^ %#x: %d MiB allocated", at, flip, n>>20)
					}
				}
			}
		})
	}
}

func TestStreamsEndToEndAreRefused(t *testing.T) {
	if _, err := countRows("stream", bytes.Repeat(sample("stream"), 2)); err == nil || !strings.Contains(err.Error(), "more follows") {
		t.Errorf("got %v", err)
	}
}

func TestRowsWithoutColumnsAreRefused(t *testing.T) {
	var out bytes.Buffer
	w := ipc.NewWriter(&out)
	must(0, errors.Join(w.Write(array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, 1000)), w.Close()))
	if _, err := countRows("stream", out.Bytes()); err == nil || !strings.Contains(err.Error(), "no columns") {
		t.Errorf("got %v", err)
	}
}

func FuzzColumnar(f *testing.F) {
	for _, format := range []string{"stream", "file", "parquet"} {
		f.Add(format, sample(format))
	}
	f.Fuzz(func(t *testing.T, format string, b []byte) {
		if _, err := countRows(format, b); err != nil && !errors.Is(err, errs.ErrInvalid) {
			t.Fatal(err)
		}
	})
}
