package partition

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
)

// Codes are those of the positions [0, Covered()) of one source, dead rows too.
// Searches take no lock, and go on while the codes grow.
type Codes struct {
	book    *Codebook
	growing sync.Mutex
	view    atomic.Pointer[view]
}

// A view is the codes at one moment. Each segment has over four times the rows of the
// next, since a search pays for each, and regrouping a row is cheap.
type view struct {
	segments []*segment
	covered  int
	pruned   int // how many of those positions were dead, and are left out
}

// NewCodes returns codes that cover nothing.
func (b *Codebook) NewCodes() *Codes {
	c := &Codes{book: b}
	c.view.Store(&view{})
	return c
}

// Covered returns the number of positions coded. It never falls.
func (c *Codes) Covered() int { return c.view.Load().covered }

// Size returns the bytes that growing codes hold.
func (c *Codes) Size() (size int64) {
	for _, s := range c.view.Load().segments {
		if !s.borrowed {
			size += int64(cap(s.body) + 4*len(s.starts))
		}
	}
	return size
}

// Rows returns the vector at a position, valid until the next call, or nil to leave
// the position out.
type Rows func(pos int) ([]float32, error)

// Extend codes the positions [Covered(), upTo) on up to workers goroutines, each
// of which calls open for Rows of its own. After an error it can be called again.
func (c *Codes) Extend(ctx context.Context, open func() Rows, upTo, workers int) error {
	// A worker yields after each task. That takes a millisecond or two: with less,
	// coding would get too small a share of busy cores to keep up with the log.
	const step = 1 << 14
	task := 512
	if c.book.centres.Len() <= kernel.Tile {
		task *= 4
	}
	c.growing.Lock()
	defer c.growing.Unlock()
	stride := c.book.stride()
	encoders := sync.Pool{New: func() any { return c.book.newEncoder() }}
	for first := c.Covered(); first < upTo; first = c.Covered() {
		n := min(step, upTo-first)
		records, partitions := make([]byte, 2*n*stride), slices.Repeat([]int32{-1}, 2*n)
		err := parallel.Limit(ctx, workers, (n+task-1)/task, func(t int) error {
			e, rows := encoders.Get().(*encoder), open()
			for i := t * task; i < min(n, (t+1)*task); i++ {
				v, err := rows(first + i)
				if err != nil {
					return err
				}
				if v != nil {
					e.add(v, waiter{position: uint32(first + i), records: records[2*i*stride:], partitions: partitions[2*i:]})
				}
			}
			e.flush()
			encoders.Put(e)
			gate.Yield()
			return nil
		})
		if err != nil {
			return err
		}
		if err := c.push(ctx, c.book.group(records, partitions), n); err != nil {
			return err
		}
	}
	return nil
}

// Append gives the next positions the codes of the rows of from that are in keep,
// in their order. From has the same codebook, and covers all of keep.
func (c *Codes) Append(ctx context.Context, from *Codes, keep *mask.Mask) error {
	c.growing.Lock()
	defer c.growing.Unlock()
	s, err := from.view.Load().keep(ctx, c.book, keep, func(_, rank int) int { return c.Covered() + rank })
	if err != nil {
		return err
	}
	return c.push(ctx, s, keep.Count())
}

// Prune returns the codes of the rows in keep, at the positions that they have.
func (c *Codes) Prune(ctx context.Context, keep *mask.Mask) (*Codes, error) {
	v := c.view.Load()
	s, err := v.keep(ctx, c.book, keep, func(pos, _ int) int { return pos })
	if err != nil {
		return nil, err
	}
	pruned, covered := &Codes{book: c.book}, min(v.covered, keep.Len())
	pruned.view.Store(&view{[]*segment{s}, covered, min(keep.Len()-keep.Count(), covered)})
	return pruned, nil
}

// keep merges some rows, each moved as its position and its rank among them say.
func (v *view) keep(ctx context.Context, b *Codebook, rows *mask.Mask, move func(pos, rank int) int) (*segment, error) {
	if err := fetchAll(ctx, v.segments); err != nil {
		return nil, err
	}
	moved := slices.Repeat([]uint32{gone}, rows.Len())
	for rank, pos := range rows.AppendLive(nil, 0, rows.Len()) {
		moved[pos] = uint32(move(int(pos), rank))
	}
	return b.merge(v.segments, moved), nil
}

// push publishes the segment of the next n positions, merged with as many of the last
// segments as keeps their sizes apart. The caller holds c.growing.
func (c *Codes) push(ctx context.Context, s *segment, n int) error {
	v := c.view.Load()
	keep, rows := len(v.segments), s.len()
	for ; keep > 0 && v.segments[keep-1].len() <= 4*rows; keep-- {
		rows += v.segments[keep-1].len()
	}
	if keep < len(v.segments) {
		if err := fetchAll(ctx, v.segments[keep:]); err != nil {
			return err
		}
		s = c.book.merge(append(slices.Clone(v.segments[keep:]), s), nil)
	}
	c.view.Store(&view{append(slices.Clone(v.segments[:keep]), s), v.covered + n, v.pruned})
	return nil
}
