package lake_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/store"
)

func TestPageChecksumsAreVerified(t *testing.T) {
	whole := must(os.ReadFile("testdata/checksums.parquet"))
	for column, value := range map[string][]byte{
		"id":     binary.LittleEndian.AppendUint64(nil, 1_000_500), // in a data page
		"word":   []byte("alpha"),                                  // in a dictionary
		"nested": binary.LittleEndian.AppendUint64(nil, 2_000_500), // which a fetch leaves to arrow-go
	} {
		for _, st := range []store.Store{store.NewLocal(t.TempDir()), remote{store.NewMemory()}} {
			check(st.Put(t.Context(), "a.parquet", whole))
			wantRows(t, open(t, st), lake.Query{Where: "id = 1000500"}, `{"id":1000500,"nested":{"n":2000500},"word":"alpha"}`)

			damaged := bytes.Clone(whole)
			damaged[bytes.Index(whole, value)+2] ^= 1
			check(st.Put(t.Context(), "a.parquet", damaged))
			table := open(t, st)
			_, err := drain(table.Scan(t.Context(), lake.Query{Columns: []string{column}}))
			wantError(t, err, freshet.ErrCorrupt, "checksum")
			_, err = table.Take(t.Context(), []lake.RowID{{File: "a.parquet", Row: 50}}, lake.TakeOptions{Columns: []string{column}})
			wantError(t, err, freshet.ErrCorrupt, "checksum")
		}
	}
}

// The rows are those that pyarrow reads.
func TestUnusualParquetFiles(t *testing.T) {
	for name, want := range map[string][]string{
		"parquet/old_list_structure.parquet":                     {`{"a":[[1,2],[3,4]]}`},
		"parquet-edge/datapage_v2_empty_datapage.snappy.parquet": {`{"value":null}`},
		"parquet-edge/unknown-logical-type.parquet": {
			`{"column with known type":"known string 1","column with unknown type":"dW5rbm93biBzdHJpbmcgMQ=="}`,
			`{"column with known type":"known string 2","column with unknown type":"dW5rbm93biBzdHJpbmcgMg=="}`,
			`{"column with known type":"known string 3","column with unknown type":"dW5rbm93biBzdHJpbmcgMw=="}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			st := store.NewMemory()
			check(st.Put(t.Context(), "a.parquet", must(os.ReadFile(corpus(t, name)[0]))))
			table := open(t, st)
			wantRows(t, table, lake.Query{}, want...)
			first := must(table.Take(t.Context(), []lake.RowID{{File: "a.parquet"}}, lake.TakeOptions{}))
			if got := linesOf(first); !slices.Equal(got, want[:1]) {
				t.Errorf("fetched %v", got)
			}
		})
	}
}

func TestUUIDsKeepTheirMark(t *testing.T) {
	const id = "123e4567-e89b-12d3-a456-426614174000"
	uuid, st := extensions.NewUUIDType(), store.NewMemory()
	list, pairs := nullable("l", arrow.ListOf(uuid)), nullable("m", arrow.MapOf(uuid, uuid))
	check(st.Put(t.Context(), "a.parquet", parquetOf(`[{"u":null}]`, nullable("u", arrow.Null))))
	check(st.Put(t.Context(), "b.parquet", parquetOf(`[{"u":"`+id+`","l":["`+id+`"],"m":[]}]`, nullable("u", uuid), list, pairs)))
	table := open(t, st)
	for _, where := range []string{"u = ?", "list_contains(l, ?)"} {
		wantRows(t, table, lake.Query{Columns: []string{"_file"}, Where: where, Args: []any{id}}, `{"_file":"b.parquet"}`)
	}
	m := must(table.Schema(t.Context())).Field(2).Type.(*arrow.MapType)
	if !m.KeyField().HasMetadata() || !m.ItemField().HasMetadata() {
		t.Errorf("got %v and %v", m.KeyField(), m.ItemField())
	}
}
