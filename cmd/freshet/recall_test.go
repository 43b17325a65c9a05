package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/schema"
)

// With k = 1, a query that counted its own row would nearly always be right.
func TestRecallLeavesOutTheQuerysOwnRow(t *testing.T) {
	t.Parallel()
	var rows strings.Builder
	random, v := rand.New(rand.NewPCG(1, 1)), make([]float32, 64)
	for id := range 4000 {
		for i := range v {
			v[i] = float32(random.NormFloat64())
		}
		text, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&rows, `{"id": %d, "v": %s}`+"\n", id, text)
	}
	db, file := filepath.Join(t.TempDir(), "db"), filepath.Join(t.TempDir(), "rows.jsonl")
	if err := os.WriteFile(file, []byte(rows.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	mustRun(t, "ingest", db, "t", file, "--key", "id", "--vector", "v")
	mustRun(t, "flush", db)
	got := decodeLines[recallRow](t, mustRun(t, "recall", db, "t", "-k", "1", "--ef", "1,4000"))
	if len(got) != 4 || got[1].Recall > 0.9 || got[2].Recall != 1 {
		t.Errorf("got %+v, want a poor recall for the least Ef and 1 for the greatest", got)
	}
}

func TestRecallCountsTiesAsHits(t *testing.T) {
	for _, c := range []struct {
		found, truth []float32
		want         float64
	}{
		{[]float32{1, 2, 2}, []float32{1, 2, 2}, 1},
		{[]float32{2, 2, 2}, []float32{1, 2, 2}, 0.6666}, // a tie is no stand-in for a nearer row
		{[]float32{1, 3, 4}, []float32{1, 2, 3}, 0.6666},
		{[]float32{4, 5}, []float32{-1, 3}, 0},
	} {
		if got := recallOf([][]float32{c.found}, [][]float32{c.truth}); got != c.want {
			t.Errorf("%v against %v: recall %v, want %v", c.found, c.truth, got, c.want)
		}
	}
}

func TestVectorsOfHalves(t *testing.T) {
	b := array.NewFixedSizeListBuilder(memory.NewGoAllocator(), 2, arrow.FixedWidthTypes.Float16)
	for _, row := range [][2]uint16{{0x3c00, 0x7c00}, {0xc000, 0x0001}} {
		b.Append(true)
		b.ValueBuilder().(*array.Float16Builder).AppendValues([]float16.Num{float16.FromBits(row[0]), float16.FromBits(row[1])}, nil)
	}
	lists := b.NewListArray()
	if _, bad := vectorAt(lists, 0); bad != 1 || !schema.IsVector(lists.DataType()) {
		t.Errorf("the infinity is at %d, and isVector is %v", bad, schema.IsVector(lists.DataType()))
	}
	if got, bad := vectorAt(lists, 1); bad != -1 || !slices.Equal(got, []float32{-2, 1.0 / (1 << 24)}) {
		t.Errorf("got %v and %d", got, bad)
	}
}
