package vecsearch_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

func (t *table) train(tb testing.TB) (*vecsearch.Sample, *vecsearch.Codebook) {
	tb.Helper()
	sample, err := vecsearch.NewSample(tb.Context(), []scan.Source{t}, vecsearch.Training{Dim: t.dim})
	if err != nil {
		tb.Fatal(err)
	}
	book, err := sample.Train(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	return sample, book
}

func errorOf[T any](_ T, err error) error { return err }

func TestMisusedSamplesAndCodebooksAreRefused(t *testing.T) {
	ctx, src := t.Context(), newTable(32, 64, clustered(1, 100, 32))
	used, _ := src.train(t)
	zero := new(vecsearch.Codebook)
	x := vecsearch.NewIndex(vecsearch.Config{Dim: 32, Codebook: zero})
	for name, err := range map[string]error{
		"a negative column": errorOf(vecsearch.NewSample(ctx, []scan.Source{src}, vecsearch.Training{Dim: 32, Column: -1})),
		"a zero sample":     errorOf(new(vecsearch.Sample).Train(ctx)),
		"a used sample":     errorOf(used.Train(ctx)),
		"WriteTo":           errorOf(zero.WriteTo(io.Discard)),
		"Coarse":            errorOf(zero.Coarse(ctx)),
		"Outdated":          errorOf(zero.Outdated(ctx, nil)),
		"Extend":            x.Extend(ctx, src, 0, 100, 1),
		"Prune":             errorOf(x.Prune(ctx, src.live)),
		"Adopt":             errorOf(x.Adopt(ctx, x, mask.Full(0))),
	} {
		if !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if used.Size() != 0 || zero.Size() != 0 || zero.Partitions() != 0 {
		t.Error("what is empty has a size")
	}
}

func TestIndexReadInPartsCanGrow(t *testing.T) {
	src := newTable(32, 256, clustered(1, 2000, 32))
	_, book := src.train(t)
	cfg := vecsearch.Config{Dim: 32, Codebook: book}
	x := vecsearch.NewIndex(cfg)
	src.extend(t, x, 1000)
	var stored bytes.Buffer
	if _, err := x.WriteTo(&stored); err != nil {
		t.Fatal(err)
	}
	opened, err := vecsearch.OpenIndex(t.Context(), cfg, "codes", func(_ context.Context, p []byte, offset int64) error {
		return errorOf(bytes.NewReader(stored.Bytes()).ReadAt(p, offset))
	})
	if err != nil {
		t.Fatal(err)
	}
	src.extend(t, opened, 2000)
	for _, pos := range []uint32{7, 1777} {
		hits, usage, err := vecsearch.Search(t.Context(), []vecsearch.Part{{Source: src, Index: opened}}, vecsearch.Query{K: 1}, src.vectors[pos:][:1])
		if err != nil || hits[0][0].Position != pos || usage.Exact > 0 {
			t.Errorf("for row %d: got %v, %+v, %v", pos, hits, usage, err)
		}
	}
}
