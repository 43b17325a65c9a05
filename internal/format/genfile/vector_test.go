package genfile

import (
	"slices"
	"testing"

	"github.com/freshet-db/freshet/internal/base/mask"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func FuzzDeletions(f *testing.F) {
	const rows = 200_000
	var scattered []uint32
	for pos := range uint32(5000) {
		scattered = append(scattered, 70_000+3*pos)
	}
	// Sparse, a long run, and dense.
	for _, live := range []*mask.Mask{mask.Full(rows).Derive(rows, []uint32{0, 9, rows - 1}), mask.Full(rows).From(70_000), mask.Full(rows).Derive(rows, scattered)} {
		data, dead, err := encodeVector(live.Dead())
		if got := must(DecodeDeletions("d", must(data, err), rows, dead)); !slices.Equal(got.Dead(), live.Dead()) {
			f.Error("a deletion vector changes on its way through")
		}
		f.Add(data, rows-live.Count())
	}
	f.Fuzz(func(t *testing.T, data []byte, dead int) {
		live, err := DecodeDeletions("d", data, rows, dead)
		if err == nil && len(live.AppendLive(nil, 0, rows)) != rows-dead {
			t.Errorf("%d rows are live, and %d of %d dead", len(live.AppendLive(nil, 0, rows)), dead, rows)
		}
	})
}
