package snapshot

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// Codes may be attached after their codebook has been superseded. A snapshot of a
// version in between has the present recipe, but not their file.
func TestPastVersionTakesNoLaterStandIn(t *testing.T) {
	def, err := schema.New("t", schema.Spec{
		Schema: arrow.NewSchema([]arrow.Field{
			{Name: "v", Type: arrow.FixedSizeListOf(32, arrow.PrimitiveTypes.Float32)}, {Name: "id", Type: arrow.PrimitiveTypes.Int64},
		}, nil),
		Key: []string{"id"},
	})
	if err != nil {
		t.Fatal(err)
	}
	spec := schema.Index{ID: 9, Kind: schema.Vector, Field: def.Fields[0].ID, Metric: "l2"}
	f := &files{
		objects:   map[string]*blob.Object{"codes": {}},
		codebooks: map[string]*index.Codebook{"first": {}, "second": {}},
	}
	recipe := index.Recipe{Spec: spec, Partitioned: true, Codebook: f.codebooks["second"]}
	late := manifest.Index{File: blob.File{Name: "codes"}, Codebook: &blob.File{Name: "first"}}

	now := f.generationIndex(def, recipe, &manifest.Generation{Indexes: map[uint32]manifest.Index{spec.ID: late}}, nil)
	past := f.generationIndex(def, recipe, &manifest.Generation{}, []*index.Index{now})
	if now, past := now.Serving(1).Stored(), past.Serving(1).Stored(); !now || past {
		t.Errorf("the file serves now: %v, and in the past: %v", now, past)
	}
}
