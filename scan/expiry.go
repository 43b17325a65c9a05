package scan

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/types/column"
)

// This file is the part of the live-mask rule that depends on a clock.

// Expiring returns the view without the rows whose value in a timestamp column is at most
// cutoff, in that column's unit. NULL never expires. An expired row is not live, and still hides
// the older versions of its key. So flush and merge the view that this one was made from.
func (v View) Expiring(col int, cutoff int64) (View, error) {
	if schema := v.stack.def.Schema(); col < 0 || col >= schema.NumFields() || schema.Field(col).Type.ID() != arrow.TIMESTAMP {
		return v, errs.Invalid("column %d is not a timestamp, so rows cannot expire by it", col)
	}
	v.expiry = expiry{true, int32(col), cutoff}
	return v, nil
}

type expiry struct {
	set    bool
	col    int32
	cutoff int64
}

// unlessExpired returns the entry, or none if it is of a row that has expired.
func (v View) unlessExpired(ctx context.Context, e Entry) (_ Entry, err error) {
	if v.expiry.set && e.IsRow() {
		err = v.Cells(ctx, e.Row(), []int{int(v.expiry.col)}, func(_ int, a arrow.Array, row int) {
			if a.IsValid(row) && column.Rank(a.Data(), row) <= v.expiry.cutoff {
				e = Entry{}
			}
		})
	}
	return e, err
}

// A lapse is the rows of a layer that have not expired, for any cutoff in [from, until). It is immutable.
type lapse struct {
	col         int32
	from, until int64
	rows        *Mask
	// next has, for each block, a cutoff below which no more of its rows expire. So a later
	// lapse reads only the blocks where one has.
	next   []int64
	bounds []int // of those blocks; a compaction may keep the rows, and cut others
}

// lapses has those that a layer's readers have used last, the latest first. Readers' clocks are
// not in order, and a snapshot's stands still. Stacks that continue each other share it.
type lapses struct {
	mu     sync.Mutex
	recent []*lapse
	live   mask.Intersection
}

// nearest returns the latest lapse from which that of an expiry and some rows can be derived.
func (ls *lapses) nearest(e expiry, rows int) *lapse {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	best := &lapse{col: e.col, from: math.MinInt64, until: math.MinInt64, rows: mask.Full(0)}
	for _, l := range slices.Backward(ls.recent) {
		if l.col == e.col && best.from <= l.from && l.from <= e.cutoff && l.rows.Len() <= rows {
			best = l
		}
	}
	return best
}

func (ls *lapses) keep(l *lapse) {
	const kept = 8
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.recent = slices.Insert(ls.recent[:min(len(ls.recent), kept-1)], 0, l)
}

// withoutExpired returns a mask of layer i less its expired rows.
func (v View) withoutExpired(ctx context.Context, i int, live *Mask) (_ *Mask, err error) {
	if !v.expiry.set || live.Count() == 0 {
		return live, nil
	}
	layer := &v.stack.layers[i]
	l := layer.lapses.nearest(v.expiry, live.Len())
	if l.until <= v.expiry.cutoff || l.rows.Len() < live.Len() {
		defer parallel.Guard().End(&err)
		src, err := layer.Source(ctx, v.sees(i))
		if err != nil {
			return nil, err
		}
		if l, err = l.advance(ctx, src, v.expiry.cutoff); err != nil {
			return nil, err
		}
		layer.lapses.keep(l)
	}
	return layer.lapses.live.Of(live, l.rows), nil
}

// advance returns the lapse of a source that may have grown, at a cutoff that is not before l's.
func (l *lapse) advance(ctx context.Context, src Source, cutoff int64) (*lapse, error) {
	bounds := src.Bounds()
	later := &lapse{col: l.col, from: l.from, next: make([]int64, len(bounds)-1), bounds: bounds}
	copy(later.next, l.next)
	var expired []uint32
	for b := range later.next {
		first, end := bounds[b], bounds[b+1]
		if b+1 < len(l.bounds) && l.bounds[b] == first && l.bounds[b+1] == end && later.next[b] > cutoff {
			continue
		}
		least, greatest, nulls := extent(src.Stats(b, int(l.col)), end-first)
		switch {
		case least > cutoff:
			later.next[b] = least
		case greatest <= cutoff && !nulls:
			later.next[b], later.from = math.MaxInt64, max(later.from, greatest)
			for pos := first; pos < end; pos++ {
				expired = append(expired, uint32(pos))
			}
		default:
			a, err := src.Column(ctx, b, int(l.col))
			if err != nil {
				return nil, err
			}
			later.next[b] = math.MaxInt64
			for row, ticks := range arrow.GetValues[int64](a.Data(), 1) {
				switch pos := first + row; {
				case ticks >= later.next[b], ticks <= l.from && pos < l.rows.Len(), a.IsNull(row):
				case ticks > cutoff:
					later.next[b] = ticks
				default:
					expired, later.from = append(expired, uint32(pos)), max(later.from, ticks)
				}
			}
		}
	}
	later.until, later.rows = slices.Min(later.next), l.rows.Derive(rowsOf(bounds), expired)
	return later, nil
}

// extent returns what statistics, which may be nil, tell of a block of timestamps.
func extent(stats *Stats, rows int) (least, greatest int64, nulls bool) {
	switch {
	case stats != nil && stats.Nulls == rows:
		return math.MaxInt64, math.MaxInt64, true
	case stats == nil || len(stats.Min) != 8 || len(stats.Max) != 8:
		return math.MinInt64, math.MaxInt64, true
	}
	ticks := func(bound []byte) int64 { return int64(binary.BigEndian.Uint64(bound) ^ 1<<63) }
	return ticks(stats.Min), ticks(stats.Max), stats.Nulls > 0
}
