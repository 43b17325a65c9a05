package lake_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

var (
	idField     = arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64}
	nameField   = arrow.Field{Name: "name", Type: arrow.BinaryTypes.String, Nullable: true}
	vectorField = arrow.Field{Name: "v", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32), Nullable: true}
)

// remote hides that a store is local or mapped.
type remote struct{ store.Store }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %v with %q", err, kind, text)
	}
}

func batchOf(rows string, fields ...arrow.Field) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	return must(batch, err)
}

// parquetOf encodes JSON rows in small pages and row groups.
func parquetOf(rows string, fields ...arrow.Field) []byte {
	batch := batchOf(rows, fields...)
	props := parquet.NewWriterProperties(parquet.WithPageIndexEnabled(true), parquet.WithDataPageSize(512), parquet.WithBatchSize(32))
	table := array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch})
	var file bytes.Buffer
	check(pqarrow.WriteTable(table, &file, 150, props, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())))
	return file.Bytes()
}

// linesOf gives each row as JSON with sorted keys.
func linesOf(batch arrow.RecordBatch) []string {
	var text bytes.Buffer
	check(array.RecordToJSON(batch, &text))
	return sortKeys(text.String())
}

func sortKeys(lines string) (sorted []string) {
	for line := range strings.Lines(lines) {
		var row map[string]json.RawMessage
		check(json.Unmarshal([]byte(line), &row))
		sorted = append(sorted, string(must(json.Marshal(row))))
	}
	return sorted
}

func drain(r array.RecordReader, err error) (lines []string, _ error) {
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		lines = append(lines, linesOf(r.RecordBatch())...)
	}
	return lines, r.Err()
}

func wantRows(t *testing.T, table *lake.Table, q lake.Query, want ...string) {
	t.Helper()
	got, err := drain(table.Scan(t.Context(), q))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%+v:\n got %v, %v\nwant %v", q, got, err, want)
	}
}

func open(t *testing.T, st store.Store) *lake.Table {
	t.Helper()
	table, err := lake.OpenStore(t.Context(), st, lake.Origin{Location: "s3://bucket/table"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(table.Close()) })
	return table
}

// A deltaWriter makes a Delta table by hand.
type deltaWriter struct {
	t       *testing.T
	store   store.Store
	version int64
}

func newDelta(t *testing.T, st store.Store, partitions []string, columns ...string) *deltaWriter {
	w := &deltaWriter{t: t, store: st}
	features := []string{"deletionVectors"}
	w.commit(delta.Action{Protocol: &delta.Protocol{MinReaderVersion: 3, MinWriterVersion: 7, ReaderFeatures: features}}, metadata(partitions, columns...))
	return w
}

// metadata takes columns as names and JSON types in turn.
func metadata(partitions []string, columns ...string) delta.Action {
	var fields []string
	for c := range slices.Chunk(columns, 2) {
		fields = append(fields, fmt.Sprintf(`{"name":%q,"type":%s,"nullable":true}`, c[0], c[1]))
	}
	schema := `{"type":"struct","fields":[` + strings.Join(fields, ",") + "]}"
	return delta.Action{Metadata: &delta.Metadata{ID: "id", SchemaString: schema, PartitionColumns: partitions}}
}

func (w *deltaWriter) commit(actions ...delta.Action) {
	var lines bytes.Buffer
	for _, a := range actions {
		check(json.NewEncoder(&lines).Encode(a))
	}
	check(w.store.Create(w.t.Context(), delta.CommitName(w.version), lines.Bytes()))
	w.version++
}

func (w *deltaWriter) add(uri string, data []byte, partitions map[string]string) *delta.Add {
	name := must(delta.Table{Location: "s3://bucket/table"}.Resolve(uri))
	check(w.store.Create(w.t.Context(), name, data))
	add := &delta.Add{Path: uri, Size: int64(len(data)), PartitionValues: partitions}
	w.commit(delta.Action{Add: add})
	return add
}

func removal(add *delta.Add) delta.Action {
	return delta.Action{Remove: &delta.Remove{Path: add.Path, DeletionVector: add.DeletionVector}}
}

// setDeleted replaces a file's deletion vector.
func (w *deltaWriter) setDeleted(add *delta.Add, rows ...uint64) {
	data := slices.Concat(binary.LittleEndian.AppendUint32(nil, 1681511377), must(roaring64.BitmapOf(rows...).ToBytes()))
	file := append(binary.BigEndian.AppendUint32([]byte{1}, uint32(len(data))), data...)
	name := fmt.Sprint("dv", w.version)
	check(w.store.Create(w.t.Context(), name, binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(data))))
	remove := removal(add)
	add.DeletionVector = &delta.DeletionVector{
		StorageType: "p", PathOrInlineDv: "s3a://bucket/table/" + name, Offset: new(int32(1)), SizeInBytes: int32(len(data)), Cardinality: int64(len(rows)),
	}
	w.commit(delta.Action{Add: add}, remove)
}
