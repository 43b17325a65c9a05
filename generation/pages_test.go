package generation

import (
	"errors"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
)

func TestAFileWithSmallPagesSaysSo(t *testing.T) {
	const n = 9
	st, table := store.NewMemory(), must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}}))
	f := must(open(st, must(genfile.Write(ctx, st, "g", definition.New(table, pkhash.Hasher{}, sizes.Tiny()), func(w *genfile.Writer) (err error) {
		for i := range n {
			err = errors.Join(err, w.WriteDelete(pkhash.Delete{Key: keyOf(i), ID: uint64(i)}))
		}
		return err
	}))))
	if len(f.Keys) < 5 || len(f.Deletes) != 5 {
		t.Errorf("it has %d key pages and %d chunks", len(f.Keys), len(f.Deletes))
	}
	for i := range n + 1 {
		ref, ok, err := f.find(ctx, keyOf(i), pkhash.Hasher{}.Sum(keyOf(i)))
		if err != nil || ok != (i < n) || ok && ref != pkhash.DeleteRef(i) {
			t.Errorf("key %d is %v, %v, %v", i, ref, ok, err)
		}
	}

	small := must(f.Encode())
	f.PageBits = sizes.MaxKeyPageBits + 1
	if _, err := genfile.Parse("g", must(f.Encode()), nil); !errors.Is(err, errs.ErrCorrupt) {
		t.Errorf("with pages larger than the format has: %v", err)
	}
	f.PageBits, f.ChunkBits = sizes.Default().KeyPageBits, sizes.Default().DeleteChunkBits
	if usual := must(f.Encode()); string(usual) != string(small[:len(small)-2]) {
		t.Error("the default sizes are stored")
	}
}
