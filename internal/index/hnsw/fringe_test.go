package hnsw

import (
	"slices"
	"testing"
)

func TestFringeHoldsOnlyFarLinkedNodes(t *testing.T) {
	const n, dim = 1500, 24
	rows := cloud(1, n, dim)
	if f := grown(t, rows, 2).view.Load().fringe; len(f.nodes) > 0 {
		t.Errorf("plain data has the fringe %v", f.nodes)
	}

	want := []uint32{0, 700, n - 1}
	for i, node := range want {
		rows[node][i] = 999
	}
	rows[900], rows[901] = rows[700], nil // a twin, and no vector
	built := grown(t, rows, 2)
	loaded, err := Load(built.cfg, store(t, built))
	if err != nil {
		t.Fatal(err)
	}
	for _, g := range []*Graph{built, loaded} {
		if got := g.view.Load().fringe.nodes; !slices.Equal(got, want) {
			t.Errorf("the fringe is %v, want %v", got, want)
		}
	}
}
