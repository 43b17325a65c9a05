// Package settle turns the operations that depend on what is stored, such as patches,
// conditions, writes with an ordering value and deletes by filter, into whole rows and keys. Whoever
// applies those knows one rule: the newest write wins.
//
// It reads views and gives its changes to a [Workspace]. It takes no lock, writes no file,
// and does not choose between the log and a draft: it only says when a write is too large
// for the first.
package settle

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// ErrLarge says that a write is past the bounds that it was to be settled within.
var ErrLarge = errors.New("the write is too large for the log")

// A Workspace is tables that take changes which nobody else sees.
type Workspace interface {
	// View returns a table with the changes so far.
	View(table uint64) snapshot.View
	Add(c record.Change)
}

// Bounds limit the keys that filters find, and the bytes that a settler gathers.
type Bounds struct{ Keys, Bytes int }

// BoundsOf returns those of a write that goes through the log.
func BoundsOf(t *sizes.Table) Bounds { return Bounds{t.LargeKeys, t.LargeBytes} }

// Unbounded leaves only the limits of a log record.
var Unbounded = Bounds{math.MaxInt, math.MaxInt}

// A Settler settles steps, in order. One that gives ErrLarge has added nothing.
type Settler struct {
	Space  Workspace
	Now    time.Time
	Bounds Bounds
	Result Result

	// So far: the keys that filters have found, their bytes, and those of patched rows.
	found, keyBytes, rowBytes int
}

// Apply settles one step, which is not a Define.
func (s *Settler) Apply(ctx context.Context, step *Step) (err error) {
	defer parallel.Guard().End(&err)
	if step.Independent() {
		s.add(step.Change)
		return nil
	}
	switch v := s.Space.View(step.Table.ID); step.Kind {
	case Upsert, Patch, Delete:
		return s.winners(ctx, v, step.Kind, step.Change)
	case Move:
		return s.move(ctx, v, step)
	case Replace:
		return s.replace(ctx, v, step)
	case Require, RequireAbsent:
		return s.require(ctx, v, step)
	default:
		return s.deleteWhere(ctx, v, step)
	}
}

func (s *Settler) add(changes ...record.Change) {
	for _, c := range changes {
		if c.Keys.Len() > 0 {
			s.Space.Add(c)
		}
	}
}

// A standing is the state of a key, as a new write of it is judged.
type standing struct {
	row  bool  // it has a live row
	rank int64 // a write with a lower ordering value is late
}

// judged returns the columns of a row that its standing depends on.
func judged(def *schema.Table) (cols []int) {
	for _, col := range [...]int{def.OrderBy, def.ExpiresBy()} {
		if col >= 0 {
			cols = append(cols, col)
		}
	}
	return cols
}

// lookUp returns the newest write of each of some keys, and fetches what their standing takes.
func (s *Settler) lookUp(ctx context.Context, v snapshot.View, keys *pkhash.Keys) ([]scan.Entry, error) {
	entries, err := v.Live.FindAll(ctx, keys, v.Def.Key)
	if cols := judged(v.Def); err == nil && cols != nil && v.Remote() {
		err = v.Live.Prefetch(ctx, cols, scan.RowsOf(entries))
	}
	return entries, err
}

// expired reports whether an entry is of a row that has expired.
func (s *Settler) expired(ctx context.Context, v snapshot.View, e scan.Entry) (expired bool, err error) {
	if col := v.Def.ExpiresBy(); col >= 0 && e.IsRow() {
		err = v.Live.Cells(ctx, e.Row(), []int{col}, func(_ int, a arrow.Array, row int) { expired = v.Def.Cutoff(s.Now).Covers(a.Data(), row) })
	}
	return expired, err
}

// standing returns that of a key. An expired row holds off late writes, as its delete will.
func (s *Settler) standing(ctx context.Context, v snapshot.View, e scan.Entry) (standing, error) {
	expired, err := s.expired(ctx, v, e)
	st := standing{row: e.IsRow() && !expired, rank: math.MinInt64}
	if !e.Found || v.Def.OrderBy < 0 || err != nil {
		return st, err
	}
	if e.IsRow() {
		err := v.Live.Cells(ctx, e.Row(), []int{v.Def.OrderBy}, func(_ int, a arrow.Array, row int) { st.rank = column.Rank(a.Data(), row) })
		return st, err
	}
	// A delete stops holding off late events when it expires, not when a compaction drops it.
	d, err := v.Live.Deleted(ctx, e)
	if d.ID >= v.DeleteFloor && d.Time > s.Now.Add(-v.Def.KeepDeletes).UnixMilli() {
		st.rank = d.Rank
	}
	return st, err
}

// expires reports whether a row of a change has expired as it is written.
func (s *Settler) expires(c *record.Change, i int) bool {
	col := c.Def.ExpiresBy()
	return col >= 0 && c.Cols[col] != nil && c.Def.Cutoff(s.Now).Covers(c.Cols[col], i)
}

// rankOf returns that of a row or delete of a change.
func rankOf(c *record.Change, i int) int64 {
	switch {
	case c.Ranks != nil:
		return c.Ranks[i]
	case c.Def.OrderBy >= 0:
		return column.Rank(c.Cols[c.Def.OrderBy], i)
	default:
		return math.MinInt64
	}
}

// winners adds the rows or deletes of a change that are neither late nor patches
// of an absent key.
func (s *Settler) winners(ctx context.Context, v snapshot.View, kind Kind, c record.Change) error {
	entries, err := s.lookUp(ctx, v, &c.Keys)
	if err != nil {
		return err
	}
	var seen pkhash.BlockList
	seen.Add(&c.Keys)
	var won []uint32
	after := make([]standing, len(entries))
	for i, earlier := range seen.Earlier() {
		if earlier >= 0 {
			after[i] = after[earlier]
		} else if after[i], err = s.standing(ctx, v, entries[i]); err != nil {
			return err
		}
		switch rank := rankOf(&c, i); {
		case rank < after[i].rank:
			s.Result.Late++
		case kind == Patch && !after[i].row:
			s.Result.Missing++
		default:
			after[i], won = standing{kind != Delete && !s.expires(&c, i), rank}, append(won, uint32(i))
		}
	}
	c = c.Take(won)
	if kind == Patch {
		if err := s.complete(ctx, v, &c, entries, won); err != nil {
			return err
		}
	}
	s.add(c)
	return nil
}

// complete fills the columns that a patch leaves out from the stored rows.
func (s *Settler) complete(ctx context.Context, v snapshot.View, c *record.Change, entries []scan.Entry, won []uint32) error {
	for _, data := range c.Cols {
		if data != nil {
			s.rowBytes += column.Size(data, 0, data.Len())
		}
	}
	refs := make([]scan.Ref, len(won))
	for i, row := range won {
		refs[i] = entries[row].Row()
	}
	return s.gather(ctx, v, c, absent(c), refs)
}

// absent returns the columns that a change of rows leaves out.
func absent(c *record.Change) (cols []int) {
	for col, data := range c.Cols {
		if data == nil {
			cols = append(cols, col)
		}
	}
	return cols
}

// gather sets some columns of a change to those of stored rows. It measures them before it copies.
func (s *Settler) gather(ctx context.Context, v snapshot.View, c *record.Change, cols []int, refs []scan.Ref) error {
	if err := v.Live.Prefetch(ctx, cols, refs); err != nil {
		return err
	}
	for _, ref := range refs {
		err := v.Live.Cells(ctx, ref, cols, func(_ int, a arrow.Array, row int) { s.rowBytes += column.Size(a.Data(), row, row+1) })
		switch {
		case err != nil:
			return err
		case s.rowBytes > s.Bounds.Bytes:
			return ErrLarge
		case s.rowBytes > limits.BatchBytes:
			return TooLarge(s.rowBytes)
		}
	}
	stored, err := v.Gather(ctx, cols, refs)
	for i, a := range stored {
		c.Cols[cols[i]] = a.Data()
	}
	return err
}
