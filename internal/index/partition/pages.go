package partition

import (
	"context"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/budget"
)

const (
	// pageCount is how many pages stored codes have, each for as many partitions.
	// More would save bytes, and cost a cold search more requests.
	pageCount = 64
	// fetchers is the most pages that are fetched at once.
	fetchers = 128
)

// Fetch fills p from an offset in the body of stored codes.
type Fetch func(ctx context.Context, p []byte, offset int64) error

// pages is the body of a segment that is fetched in parts. A page that has come stays.
type pages struct {
	name  string
	fetch Fetch
	sums  [pageCount]uint32
	data  [pageCount]budget.Slot[[]byte]
}

func (s *segment) pagePartitions() int { return (len(s.starts) - 1 + pageCount - 1) / pageCount }

// page returns the bytes of the body that page i is.
func (s *segment) page(i int) (from, to int) {
	at := func(i int) int { return int(s.starts[min(i*s.pagePartitions(), len(s.starts)-1)]) * s.stride }
	return at(i), at(i + 1)
}

func (ps *pages) run(s *segment, p int) []byte {
	i := p / s.pagePartitions()
	data := ps.data[i].Peek()
	if data == nil {
		return nil
	}
	first := s.starts[i*s.pagePartitions()]
	return (*data)[int(s.starts[p]-first)*s.stride : int(s.starts[p+1]-first)*s.stride]
}

// A pageRef is one page of one segment.
type pageRef struct {
	*segment
	number int
}

func (r pageRef) load(ctx context.Context) error {
	_, err := r.pages.data[r.number].Load(ctx, nil, func() ([]byte, int, error) {
		from, to := r.page(r.number)
		data := make([]byte, to-from, to-from+kernel.BlockSpare)
		if err := r.pages.fetch(ctx, data, int64(from)); err != nil {
			return nil, 0, err
		}
		if wire.Checksum(data) != r.pages.sums[r.number] {
			return nil, 0, errs.Corrupt(r.pages.name, "page %d fails its checksum", r.number)
		}
		return data, 0, nil
	})
	return err
}

// fetch loads, all at once, the pages that some partitions of some segments lack.
func fetch(ctx context.Context, segments []*segment, partitions []int32) error {
	var missing []pageRef
	for _, s := range segments {
		var asked [pageCount]bool
		for _, p := range partitions {
			if i := int(p) / s.pagePartitions(); !asked[i] && s.rows(int(p)) > 0 && s.run(int(p)) == nil {
				asked[i], missing = true, append(missing, pageRef{s, i})
			}
		}
	}
	return parallel.Limit(ctx, fetchers, len(missing), func(i int) error { return missing[i].load(ctx) })
}

// fetchAll readies segments for a merge. Only the first can have pages.
func fetchAll(ctx context.Context, segments []*segment) error {
	if len(segments) == 0 || segments[0].pages == nil {
		return nil
	}
	all := make([]int32, len(segments[0].starts)-1)
	for p := range all {
		all[p] = int32(p)
	}
	return fetch(ctx, segments, all)
}
