//go:build unix

package generation_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// A cut within a page leaves zeros, and one that takes the whole page raises a fault.
func TestACutFileRevivesNoWithdrawnWrite(t *testing.T) {
	for _, size := range []int64{1, 0} {
		ctx, dir := t.Context(), t.TempDir()
		st := store.NewLocal(dir)
		def, info := flushed(t, st, false, 1)
		info.Withdrawn = must(flush.Deletions(ctx, st, "w", []*scan.Mask{mask.Full(3).Derive(3, []uint32{1})}))[0]
		h := generation.NewHandle(st, definition.New(def, pkhash.Hasher{}, sizes.Default()), info, generation.Options{})
		keys := must(pkhash.Encode(pkhash.Hasher{}, batch.Column(0)))
		if _, found, err := h.Lookup(ctx, keys.Key(1), keys.Hash(1), scan.All); found || err != nil {
			t.Fatalf("a withdrawn row: found %v, with the error %v", found, err)
		}
		if err := os.Truncate(filepath.Join(dir, "w"), size); err != nil {
			t.Fatal(err)
		}
		if _, found, err := h.Lookup(ctx, keys.Key(1), keys.Hash(1), scan.All); found || !errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("cut to %d bytes: found %v, with the error %v", size, found, err)
		}
		if err := h.Close(); err != nil {
			t.Error(err)
		}
	}
}
