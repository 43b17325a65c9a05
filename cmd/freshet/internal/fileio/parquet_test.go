package fileio

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/columnar"
)

// The rows are those that pyarrow reads.
func TestUnusualParquetFiles(t *testing.T) {
	shared := os.Getenv("FRESHET_SHARED")
	if shared == "" {
		t.Skip("FRESHET_SHARED is not set")
	}
	dir := filepath.Join(shared, "corpus", "parquet-edge")
	t.Run("empty page", func(t *testing.T) {
		load(t, nil, Options{}, filepath.Join(dir, "datapage_v2_empty_datapage.snappy.parquet")).want(t, "value=float32", `{"value":null}`)
	})
	t.Run("unknown type", func(t *testing.T) {
		var rows string
		for i, end := range []string{"MQ==", "Mg==", "Mw=="} {
			rows += fmt.Sprintf(`{"column with known type":"known string %d","column with unknown type":"dW5rbm93biBzdHJpbmcg%s"}`+"\n", i+1, end)
		}
		load(t, nil, Options{}, filepath.Join(dir, "unknown-logical-type.parquet")).want(t, "", rows)
	})
}

// withFooter returns a Parquet file with a change to its footer.
func withFooter(t *testing.T, data string, change func(*metadata.FileMetaData)) string {
	meta := must(parquetfile.NewParquetReader(strings.NewReader(data))).MetaData()
	pages := data[:len(data)-8-meta.Size()]
	change(meta)
	footer := must(meta.Serialize(t.Context()))
	return pages + string(binary.LittleEndian.AppendUint32(footer, uint32(len(footer)))) + "PAR1"
}

const twoRows = `{"n":1}` + "\n" + `{"n":2}`

func twoRowsAs(t *testing.T, format Format) string {
	return encode(WriteOptions{Format: format}, load(t, nil, Options{}, save(t, "x", twoRows)).batches...)
}

// Some writers leave the footer's count of rows at zero. Other readers go by the row groups.
func TestParquetWithoutATotalOfRows(t *testing.T) {
	data := twoRowsAs(t, Parquet)
	path := save(t, "x", withFooter(t, data, func(m *metadata.FileMetaData) { m.NumRows = 0 }))
	load(t, nil, Options{}, path).want(t, "n=int64", twoRows)
}

func TestWhatTheEndOfAFileShowsComesBeforeAnyRow(t *testing.T) {
	parquet, stream := twoRowsAs(t, Parquet), twoRowsAs(t, Arrow)
	for want, data := range map[string]string{
		"promises 3 rows": withFooter(t, parquet, func(m *metadata.FileMetaData) { m.NumRows = 3 }),
		"2 values":        withFooter(t, parquet, func(m *metadata.FileMetaData) { m.NumRows, m.RowGroups[0].NumRows = 3, 3 }),
		"cut short":       stream[:len(stream)-8],
		"more follows":    stream + stream,
	} {
		r := load(t, schemaOf("n=int64"), Options{}, save(t, "x", data))
		if r.wantError(t, want); len(r.batches) > 0 {
			t.Errorf("%s: it first gave %s", want, r.jsonl())
		}
	}
}

func TestGzipChecksumOfAnArrowStream(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte(twoRowsAs(t, Arrow)))
	must(0, errors.Join(err, w.Close()))
	zipped.Bytes()[zipped.Len()-8] ^= 1
	load(t, nil, Options{}, save(t, "x", zipped.String())).wantError(t, "checksum")
}

func TestEveryTypeSurvivesArrowAndParquet(t *testing.T) {
	const id = `"123e4567-e89b-12d3-a456-426614174000"`
	types := map[string][]string{
		"timestamp(s, Asia/Tokyo)":  {`"2024-01-02T03:04:05+09:00"`},
		"timestamp(us, Asia/Tokyo)": {`"2024-01-02T03:04:05+09:00"`},
		"decimal256(20, 1)":         {"1.5"},
		"map<uuid, uuid>":           {`[{"key":` + id + `,"value":` + id + `}]`},
		"list<decimal32(5, 2)>":     {"[1.50,null]"},
		"list<duration(ms)>":        {`["1s",null]`},
		"list<vector(2)>":           {"[[1,2],null]"},
		"struct<u: uuid, v: vector(1), t: time(s), d: date64, s: large_string>": {`{"u":` + id + `,"v":[1],"t":"01:02:03","d":"2024-01-02","s":"x"}`},
	}
	for name, values := range everyType {
		types[name] = values
	}
	for name, values := range types {
		for _, format := range []Format{Arrow, Parquet} {
			if format == Parquet && strings.Contains(name, "interval") {
				continue
			}
			t.Run(name+" "+string(format), func(t *testing.T) {
				rows := `{"x":null}` + "\n" + `{"x":` + strings.Join(values, "}\n"+`{"x":`) + "}\n"
				stored := load(t, schemaOf("x="+name), Options{}, save(t, "x", rows))
				if stored.err != nil {
					t.Fatal(stored.err)
				}
				var out bytes.Buffer
				w, err := NewWriter(&out, stored.schema, WriteOptions{Format: format})
				if err != nil {
					t.Fatal(err)
				}
				must(0, errors.Join(w.Write(stored.batches[0].Rows), w.Close()))
				load(t, nil, Options{}, save(t, "x", out.String())).want(t, "x="+name, stored.jsonl())
			})
		}
	}
}

func TestStoredTypesAreTakenOnlyWhereTheyFit(t *testing.T) {
	withSchema := func(data, key, specs string) string {
		return withFooter(t, data, func(m *metadata.FileMetaData) {
			for _, pair := range m.KeyValueMetadata() {
				if pair.Key == key {
					pair.Value = new(must(columnar.EncodeSchema(schemaOf(specs).Fields())))
				}
			}
		})
	}
	// Another program has changed the column, and kept the footer's pairs.
	changed := withSchema(twoRowsAs(t, Parquet), columnar.TableSchemaKey, "n=date64")
	load(t, nil, Options{}, save(t, "x", changed)).want(t, "n=int64", twoRows)

	// The first release marked a UUID only in the Arrow schema.
	raw := load(t, schemaOf("n=binary(16)"), Options{}, save(t, "x", `{"n":"Ej5FZ+ibEtOkVkJmFBdAAA=="}`))
	old := withSchema(encode(WriteOptions{Format: Parquet}, raw.batches...), columnar.ArrowSchemaKey, "n=uuid")
	old = withSchema(old, columnar.TableSchemaKey, "other=int64")
	load(t, nil, Options{}, save(t, "x", old)).want(t, "n=uuid", `{"n":"123e4567-e89b-12d3-a456-426614174000"}`)
}

func TestParquetDeclaresWhatOtherReadersCanRead(t *testing.T) {
	rows := load(t, schemaOf("t=time(s); s=struct<v: vector(1)>; v=vector(1)"), Options{}, save(t, "x", `{"t":"01:02:03","s":null,"v":[1]}`))
	meta := must(parquetfile.NewParquetReader(strings.NewReader(encode(WriteOptions{Format: Parquet}, rows.batches...)))).MetaData()
	stream := must(base64.StdEncoding.DecodeString(*meta.KeyValueMetadata().FindValue(columnar.ArrowSchemaKey)))
	if got, want := describe(must(ipc.NewReader(bytes.NewReader(stream))).Schema()), "t=time(ms); s=struct<v: list<float32>>; v=vector(1)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
