package blob

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/store"
)

// metered counts the bytes that are read by range.
type metered struct {
	store.Store
	bytes int
}

func (m *metered) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	m.bytes += len(p)
	return m.Store.ReadAt(ctx, name, p, offset)
}

func TestPagesOfAnObjectLargerThanTheCache(t *testing.T) {
	const size, total = 10_007, 1000
	ctx, st, data, random := t.Context(), &metered{Store: store.NewMemory()}, make([]byte, size), rand.New(rand.NewPCG(1, 2))
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	file, err := UploadFrom(ctx, st, "object", bytes.NewReader(data))
	pool := &Pool{Carrier: sizes.Carry(sizes.Tiny()), Store: st, Budget: budget.New(total)}
	pages := NewPages(pool.Acquire(file))
	read := func(offset, n int) error {
		got := make([]byte, n)
		err := pages.ReadAt(ctx, got, int64(offset))
		if err == nil && !bytes.Equal(got, data[offset:][:n]) {
			t.Fatalf("the %d bytes at %d are wrong", n, offset)
		}
		return err
	}
	if err := errors.Join(err, read(0, 10), read(5000, 200), pages.Check(ctx)); err != nil || st.bytes != size {
		t.Fatalf("the first pass read %d bytes of %d: %v", st.bytes, size, err)
	}
	for range 1000 {
		n, before := random.IntN(200), st.bytes
		if err := read(random.IntN(size-n+1), n); err != nil || st.bytes-before > n+2*int(pages.pageSize) || pool.Budget.Cached() > total {
			t.Fatalf("%d bytes took %d, and %d are cached: %v", n, st.bytes-before, pool.Budget.Cached(), err)
		}
	}
	if err := st.Put(ctx, file.Name, make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	if err := read(0, size); !errors.Is(err, errs.ErrCorrupt) {
		t.Errorf("a page that has changed since the first pass gives %v", err)
	}
}
