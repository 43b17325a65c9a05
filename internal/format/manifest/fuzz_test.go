package manifest_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// FuzzDecode gives each input its right checksum, so that the parser sees it. What
// that accepts must be safe to lay out, and survive being stored again.
func FuzzDecode(f *testing.F) {
	const magic = "freshet-manifest "
	def, err := schema.New("t", schema.Spec{
		Schema: arrow.NewSchema([]arrow.Field{
			{Name: "id", Type: arrow.PrimitiveTypes.Int64},
			{Name: "v", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)},
		}, nil),
		Key:     []string{"id"},
		Indexes: []schema.IndexSpec{{Column: "v", Index: schema.Index{Kind: schema.Vector, Metric: "l2"}}},
	})
	file := blob.File{Name: "f", Size: 9}
	seed, seedErr := (&manifest.Manifest{
		Version: 2, Floor: 1, ID: manifest.NewID(), Pins: []*manifest.Pin{{Kind: manifest.Tag}}, Branches: []*manifest.Branch{{Name: "b"}},
		Content: manifest.Content{Tail: &manifest.Tail{File: file}, Offsets: map[string]int64{"s": 1}, Tables: []*manifest.Table{{
			ID: 1, Def: def, Next: manifest.Mark{Rows: 9}, Generations: []*manifest.Generation{{
				Info:      genfile.Info{File: file, Rows: 5, IDs: rowid.Range{First: 1, End: 8}},
				Deletions: &genfile.Deletions{File: file, Rows: 2},
				Indexes:   map[uint32]manifest.Index{def.Indexes[0].ID: {File: file}},
			}},
		}}},
	}).Encode()
	if err = errors.Join(err, seedErr); err != nil {
		f.Fatal(err)
	}
	seal := func(checked []byte) []byte {
		return fmt.Appendf(nil, "%s%08x%s", magic, wire.Checksum(checked), checked)
	}
	if _, err := manifest.Decode("m", seal(seed[len(magic)+8:])); err != nil {
		f.Fatal(err)
	}
	f.Add(seed[len(magic)+8:])
	f.Fuzz(func(t *testing.T, checked []byte) {
		m, err := manifest.Decode("m", seal(checked))
		if err != nil {
			if !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, errs.ErrInvalid) {
				t.Errorf("got %v", err)
			}
			return
		}
		snapshot.NewLayout(&snapshot.Env{Pool: new(blob.Pool), Sizes: sizes.Default()}, m).Release()
		m.ID = manifest.NewID()
		once, err := m.Encode()
		if err != nil {
			return // JSON reads some times that it does not write
		}
		if m, err = manifest.Decode("m", once); err != nil {
			t.Fatal(err)
		}
		if twice, _ := m.Encode(); !bytes.Equal(once, twice) {
			t.Errorf("stored as\n%s\nand then as\n%s", once, twice)
		}
	})
}
