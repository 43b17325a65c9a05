package blob

import (
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/budget"
)

// Pages reads any bytes of a remote object that has only one checksum, for the whole, and may
// be larger than the cache.
//
// The object is first read from front to back, which checks it and gives each page a checksum
// of its own. Pages then stay in the cache, or are fetched again one by one. That first pass
// goes only as far as reads need, so that one goroutine can pick what it will keep as it goes
// by. It must trust none of that, and share nothing, until Check has succeeded.
type Pages struct {
	*Object
	pageSize int64
	pages    []budget.Slot[[]byte]
	sums     []uint32 // of the pages that the first pass has reached
	sum      uint32   // of all of those together
}

// NewPages returns the pages of an object. It does no I/O.
func NewPages(o *Object) *Pages {
	size := sizes.Of(o.pool).PageBytes
	return &Pages{Object: o, pageSize: size, pages: make([]budget.Slot[[]byte], (o.Size+size-1)/size)}
}

// Check ends the first pass.
func (p *Pages) Check(ctx context.Context) error {
	if err := p.reach(ctx, len(p.pages)); err != nil {
		return err
	}
	if p.sum != p.CRC {
		return errs.Corrupt(p.Name, "its %d bytes fail their checksum", p.Size)
	}
	return nil
}

// reach takes the first pass as far as page end, a block's worth at a time.
func (p *Pages) reach(ctx context.Context, end int) error {
	step := max(sizes.Of(p.pool).BlockBytes/int(p.pageSize), 1)
	for first := len(p.sums); first < end; first = len(p.sums) {
		data, err := p.fetch(ctx, first, min(first+step, len(p.pages)))
		if err != nil {
			return err
		}
		p.sum = wire.Update(p.sum, data)
		for page := range slices.Chunk(data, int(p.pageSize)) {
			p.keep(len(p.sums), page)
			p.sums = append(p.sums, wire.Checksum(page))
		}
	}
	return nil
}

// ReadAt fills dst from an offset, within the object. Past the first pass, it makes at most one request.
func (p *Pages) ReadAt(ctx context.Context, dst []byte, offset int64) error {
	end := int((offset + int64(len(dst)) + p.pageSize - 1) / p.pageSize)
	if err := p.reach(ctx, end); err != nil {
		return err
	}
	for len(dst) > 0 {
		i, skip := int(offset/p.pageSize), offset%p.pageSize
		data, err := p.from(ctx, i, end)
		if err != nil {
			return err
		}
		n := copy(dst, data[skip:])
		dst, offset = dst[n:], offset+int64(n)
	}
	return nil
}

// from returns page first if that is cached, and otherwise all the pages from there to end.
func (p *Pages) from(ctx context.Context, first, end int) ([]byte, error) {
	if page := p.pages[first].Peek(); page != nil {
		return *page, nil
	}
	data, err := p.fetch(ctx, first, end)
	if err != nil {
		return nil, err
	}
	i := first
	for page := range slices.Chunk(data, int(p.pageSize)) {
		if err := check(p.Name, page, Extent{int64(i) * p.pageSize, int64(len(page)), p.sums[i]}); err != nil {
			return nil, err
		}
		p.keep(i, page)
		i++
	}
	return data, nil
}

func (p *Pages) fetch(ctx context.Context, first, end int) ([]byte, error) {
	offset := int64(first) * p.pageSize
	data := make([]byte, min(int64(end)*p.pageSize, p.Size)-offset)
	return data, p.ReadUnchecked(ctx, data, offset)
}

// keep caches a copy of a page, which would otherwise keep its neighbours from being freed.
func (p *Pages) keep(i int, page []byte) { p.pages[i].Offer(p.Shelf, slices.Clone(page), len(page)) }
