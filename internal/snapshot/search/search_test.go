package search

import (
	"errors"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/vecsearch"
)

// viewOf returns an empty table with a key and then some vector columns, of which those in
// indexed have a cosine index.
func viewOf(t *testing.T, vectors []string, indexed ...string) snapshot.View {
	fields := []arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}
	for _, name := range vectors {
		fields = append(fields, arrow.Field{Name: name, Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)})
	}
	spec := schema.Spec{Schema: arrow.NewSchema(fields, nil), Key: []string{"id"}}
	for _, name := range indexed {
		spec.Indexes = append(spec.Indexes, schema.IndexSpec{Column: name, Index: schema.Index{Kind: schema.Vector, Metric: "cosine"}})
	}
	def, err := schema.New("t", spec)
	if err != nil {
		t.Fatal(err)
	}
	m := &manifest.Manifest{Content: manifest.Content{Tables: []*manifest.Table{{Def: def}}}}
	return snapshot.NewLayout(&snapshot.Env{Sizes: sizes.Default()}, m).Tables[0].At(manifest.Mark{})
}

func TestColumnIsChosenOnlyIfThereIsNoDoubt(t *testing.T) {
	const refused = 0
	one, two := []string{"a"}, []string{"a", "b"}
	for _, c := range []struct {
		what string
		view snapshot.View
		name string
		want int
	}{
		{"the only vector", viewOf(t, one), "", 1},
		{"the only index", viewOf(t, two, "b"), "", 2},
		{"by name, though another has the index", viewOf(t, two, "b"), "a", 1},
		{"no vector", viewOf(t, nil), "", refused},
		{"two vectors", viewOf(t, two), "", refused},
		{"two indexes", viewOf(t, two, "a", "b"), "", refused},
		{"another type", viewOf(t, one), "id", refused},
		{"an unknown name", viewOf(t, one), "b", refused},
	} {
		col, err := searchColumn(c.view, c.name, schema.Vector, schema.IsVector)
		if col != c.want || errors.Is(err, errs.ErrInvalid) != (c.want == refused) {
			t.Errorf("%s: got column %d and the error %v", c.what, col, err)
		}
	}
}

// An index that is asked under another metric would give the wrong neighbours.
func TestIndexServesOnlyItsOwnMetric(t *testing.T) {
	v := viewOf(t, []string{"a", "b"}, "b")
	for _, c := range []struct {
		n      Nearest
		metric vecsearch.Metric
		index  int
	}{
		{Nearest{}, vecsearch.Cosine, 0},
		{Nearest{Metric: "cosine"}, vecsearch.Cosine, 0},
		{Nearest{Metric: "l2"}, vecsearch.L2, -1},
		{Nearest{Exact: true}, vecsearch.Cosine, -1},
		{Nearest{Column: "a"}, vecsearch.L2, -1},
	} {
		c.n.K = 1
		if q, x, err := vectorQuery(v, c.n); err != nil || q.Metric != c.metric || x != c.index {
			t.Errorf("%+v: got the metric %v, index %d and the error %v", c.n, q.Metric, x, err)
		}
	}
}
