package delta

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/store"
)

const (
	protocol = `{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}` + "\n"
	start    = protocol + `{"metaData":{"id":"a","schemaString":"{\"type\":\"struct\",\"fields\":[]}"}}` + "\n"
)

func put(t *testing.T, table Table, name, data string) {
	t.Helper()
	if err := table.Store.Put(t.Context(), name, []byte(data)); err != nil {
		t.Fatal(err)
	}
}

func tableOf(t *testing.T, commits ...string) Table {
	table := Table{Store: store.NewMemory(), Location: "s3://bucket/my table"}
	for version, commit := range commits {
		if commit != "" {
			put(t, table, CommitName(int64(version)), commit)
		}
	}
	return table
}

func load(t *testing.T, table Table) *Snapshot {
	t.Helper()
	s, err := table.Load(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestReplay(t *testing.T) {
	commits := []string{start + `{"add":{"path":"a%2Db"}}` + "\r\n\n" + `{"add":{"path":"../out"}}`, `{"remove":{"path":"a-b"}}`, `{"remove":{"path":"../out"}}`}
	for i := range 40 {
		commits = append(commits, fmt.Sprintf(`{"remove":{"path":"f%d"}}`+"\n"+`{"add":{"path":"f%d"}}`+"\n"+`{"unknown":{}}`, i-1, i))
	}
	if s := load(t, tableOf(t, commits...)); s.Version != 42 || len(s.Files) != 1 || s.Files[0].Name != "f39" {
		t.Errorf("version %d has %v", s.Version, s.Files)
	}
}

func TestRefusals(t *testing.T) {
	for text, commits := range map[string][]string{
		"reader version 4":       {start, `{"protocol":{"minReaderVersion":4}}`},
		`feature "typeWidening"`: {start, `{"protocol":{"minReaderVersion":3,"readerFeatures":["timestampNtz","typeWidening"]}}`},
		`"columnMapping"`:        {start, `{"metaData":{"configuration":{"delta.columnMapping.mode":"name"}}}`},
		`format "orc"`:           {start, `{"metaData":{"format":{"provider":"orc"}}}`},
		"01.json is missing":     {start, "", protocol},
		"01.json is damaged":     {start, `{"add":{"pa`},
		"lacks a protocol or":    {protocol},
		"outside the table":      {start, `{"add":{"path":"%2E%2E/x"}}`},
		`"a" twice`:              {start, `{"add":{"path":"a"}}`, `{"add":{"path":"a","deletionVector":{"storageType":"i"}}}`},
	} {
		if _, err := tableOf(t, commits...).Load(t.Context()); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	table := tableOf(t, "", protocol)
	put(t, table, LogDir+"/00000000000000000001.checkpoint.00000000-0000-4000-8000-000000000000.json", "{}")
	if _, err := table.Load(t.Context()); err == nil || !strings.Contains(err.Error(), "v2Checkpoint") {
		t.Errorf("got %v", err)
	}
}

func TestIncompleteCheckpointIsIgnored(t *testing.T) {
	table := tableOf(t, start, `{"add":{"path":"a"}}`)
	put(t, table, LogDir+"/00000000000000000001.checkpoint.0000000001.0000000002.parquet", "not read")
	put(t, table, LogDir+"/00000000000000000001.checkpoint.0000000002.0000000003.parquet", "not read")
	if s := load(t, table); len(s.Files) != 1 {
		t.Errorf("got %v", s.Files)
	}
}

// Each table of the corpus that has checkpoints is loaded from them alone, and
// from its commits alone.
func TestCheckpointsAgreeWithCommits(t *testing.T) {
	if os.Getenv("FRESHET_SHARED") == "" {
		t.Skip("FRESHET_SHARED is not set")
	}
	for name, version := range map[string]int64{"dv-partitioned-with-checkpoint": 10, "multi-part-checkpoint": 1} {
		source := store.NewLocal(filepath.Join(os.Getenv("FRESHET_SHARED"), "corpus", "delta", name))
		objects, err := source.List(t.Context(), LogDir)
		if err != nil {
			t.Fatal(err)
		}
		commits, checkpoints := tableOf(t), tableOf(t)
		for _, o := range objects {
			data, err := source.Get(t.Context(), o.Name)
			if err != nil {
				t.Fatal(err)
			}
			if strings.Contains(o.Name, "checkpoint") {
				put(t, checkpoints, o.Name, string(data))
			} else if o.Name <= CommitName(version) {
				put(t, commits, o.Name, string(data))
			}
		}
		describe := func(s *Snapshot) string {
			text := fmt.Sprint(s.Version, *s.Protocol, *s.Metadata)
			for _, f := range s.Files {
				text += fmt.Sprintln(f.Name, f.Size, f.PartitionValues, f.DeletionVector.ID())
			}
			return text
		}
		if got, want := describe(load(t, checkpoints)), describe(load(t, commits)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestIsLatest(t *testing.T) {
	s := load(t, tableOf(t, start))
	for name, c := range map[string]struct {
		commits []string
		want    bool
	}{
		"unchanged":  {[]string{start}, true},
		"committed":  {[]string{start, protocol}, false},
		"cleaned up": {[]string{"", "", protocol}, false},
		"made anew":  {[]string{strings.Replace(start, `"a"`, `"b"`, 1)}, false},
		"shorter":    {[]string{protocol}, false},
	} {
		if got, err := tableOf(t, c.commits...).IsLatest(t.Context(), s); got != c.want || err != nil {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestResolve(t *testing.T) {
	for _, c := range []struct{ location, uri, want string }{
		{"", "p=a%253Ab/x+y%20z", "p=a%3Ab/x+y z"},
		{"", "t=12:30/./x", "t=12:30/x"},
		{"s3://b/my t/", "s3a://b/my%20t/x", "x"},
		{"/data/t", "file:/data/t/p/x", "p/x"},
		{"/data/t", "file:///data/t/x", "x"},
		{"/data/t", "/data/t/x", "x"},
		{"C:/t", "file:/C:/t/x", "x"},
		{"/data/t", "/data/t2/x", ""},
		{"/data/t", "/data/t/../x", ""},
		{"/data/t", "s3://data/t/x", ""},
		{"/data/t", "file://host/data/t/x", ""},
		{"/data/t", "a/../../x", ""},
		{"/data/t", "%2Fdata/x", ""},
		{"/data/t", "..%5Cx", ""},
		{"/data/t", "%zz", ""},
		{"/data/t", "", ""},
		{"", "/x", ""},
	} {
		if got, err := (Table{Location: c.location}).Resolve(c.uri); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func padZ85(data []byte) string { return encodeZ85(append(data, make([]byte, -len(data)&3)...)) }

func TestDeletionVectors(t *testing.T) {
	rows := []uint32{3, 4, 7, 11, 18, 29}
	bitmap, err := roaring64.BitmapOf(3, 4, 7, 11, 18, 29).ToBytes()
	if err != nil {
		t.Fatal(err)
	}
	data := append(binary.LittleEndian.AppendUint32(nil, portableMagic), bitmap...)
	size := int32(len(data))
	file := binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32([]byte{1, 0, 0, 0}, uint32(size)), data...), crc32.ChecksumIEEE(data))

	// The identifier and the first inline vector are the protocol's examples.
	const name = "ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"
	table := tableOf(t)
	put(t, table, name, string(file))
	relative := DeletionVector{"u", "ab^-aqEH.-t@S}K{vb[*k^", new(int32(4)), size, 6}
	deleted := func(dv DeletionVector) ([]uint32, error) {
		got, err := table.Deleted(t.Context(), "f", &dv)
		if err != nil {
			return nil, err
		}
		return got.ToArray(), nil
	}
	for _, dv := range []DeletionVector{
		{"i", "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L", nil, 40, 6},
		{"i", padZ85(data), nil, size, 6},
		{"p", "s3://bucket/my%20table/" + name, relative.Offset, size, 6},
		relative,
	} {
		if got, err := deleted(dv); !slices.Equal(got, rows) {
			t.Errorf("%+v: got %v, %v", dv, got, err)
		}
	}
	for text, dv := range map[string]DeletionVector{
		"log says 5":       {"i", padZ85(data), nil, size, 5},
		"is damaged":       {"i", padZ85(data), nil, size - 1, 6},
		"not Z85":          {"i", "#####", nil, 4, 6},
		"outside":          {"u", "..^-aqEH.-t@S}K{vb[*k^", relative.Offset, size, 6},
		`storage type "x"`: {StorageType: "x"},
	} {
		if _, err := deleted(dv); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	for i := 4; i < len(file); i++ {
		changed := slices.Clone(file)
		changed[i] ^= 1
		for _, bad := range [][]byte{changed, file[:i]} {
			put(t, table, name, string(bad))
			if _, err := deleted(relative); !errors.Is(err, errs.ErrCorrupt) {
				t.Errorf("damage at %d: %v", i, err)
			}
		}
	}
}

func FuzzDecodeBitmap(f *testing.F) {
	b := roaring64.BitmapOf(1, 5, 70_000)
	b.AddRange(200_000, 200_100)
	b.RunOptimize()
	seed, _ := b.ToBytes()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if rows, err := decodeBitmap(append(binary.LittleEndian.AppendUint32(nil, portableMagic), data...)); err == nil && !slices.IsSorted(rows.ToArray()) {
			t.Errorf("out of order: %v", rows)
		}
	})
}

func TestSchemaAndPartitionValues(t *testing.T) {
	typeOf := func(text string) (arrow.DataType, error) {
		fields, err := (&Metadata{SchemaString: `{"type":"struct","fields":[{"name":"c","type":` + text + "}]}"}).Fields()
		if err != nil {
			return nil, err
		}
		return fields[0].Type, nil
	}
	if _, err := typeOf(`{"type":"map","keyType":"string","valueType":"variant"}`); err == nil || !strings.Contains(err.Error(), `type "variant"`) {
		t.Errorf("got %v", err)
	}
	for _, c := range []struct{ dt, text, want string }{
		{"string", "(null)", `["(null)"]`},
		{"string", "", `[(null)]`},
		{"binary", "\x01a", `["\x01a"]`},
		{"boolean", "true", "[true]"},
		{"long", "-9007199254740993", "[-9007199254740993]"},
		{"double", "-Infinity", "[-Inf]"},
		{"float", "1.5E10", "[1.5e+10]"},
		{"decimal(20,2)", "123456789012345678.91", "[123456789012345678.91]"},
		{"date", "1970-01-03", "[1970-01-03]"},
		{"timestamp_ntz", "1970-01-01 00:00:01.000002", "[1000002]"},
		{"timestamp", "1970-01-01T00:00:01.5Z", "[1500000]"},
		{"byte", "300", ""},
		{"long", "(null)", ""},
		{"timestamp", "noon", ""},
	} {
		dt, err := typeOf(`"` + c.dt + `"`)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := PartitionValue(dt, c.text); (err == nil) != (c.want != "") || err == nil && got.String() != c.want {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
