package genfile

import (
	"errors"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
)

func TestAFileWithSmallPagesSaysSo(t *testing.T) {
	const n = 9
	st, table := store.NewMemory(), must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}}))
	f := must(open(st, must(Write(ctx, st, "g", table, pkhash.Hasher{}, sizes.Tiny(), func(w *Writer) (err error) {
		for i := range n {
			err = errors.Join(err, w.WriteDelete(Delete{Key: keyOf(i), ID: uint64(i)}))
		}
		return err
	}))))
	if len(f.keys) < 5 || len(f.deletes) != 5 {
		t.Errorf("it has %d key pages and %d chunks", len(f.keys), len(f.deletes))
	}
	for i := range n + 1 {
		ref, ok, err := f.Find(ctx, keyOf(i), pkhash.Hasher{}.Sum(keyOf(i)))
		if err != nil || ok != (i < n) || ok && ref != DeleteRef(i) {
			t.Errorf("key %d is %v, %v, %v", i, ref, ok, err)
		}
	}

	small := must(f.encode())
	f.pageBits = sizes.MaxKeyPageBits + 1
	if _, err := parseMeta("g", must(f.encode())); !errors.Is(err, errs.ErrCorrupt) {
		t.Errorf("with pages larger than the format has: %v", err)
	}
	f.pageBits, f.chunkBits = sizes.Default().KeyPageBits, sizes.Default().DeleteChunkBits
	if usual := must(f.encode()); string(usual) != string(small[:len(small)-2]) {
		t.Error("the default sizes are stored")
	}
}
