package settle

import (
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// A Trial is a [Workspace] that only lists its changes. A table that is read after it has been
// changed gets a memtable of its own on top.
type Trial struct {
	// Base returns a table without the changes. That must be as of its latest write, and stay so.
	Base    func(table uint64) snapshot.View
	Changes []record.Change

	tried map[uint64]*tried
}

type tried struct {
	view snapshot.View
	next int // the first change that it has not seen
}

// Add implements [Workspace].
func (t *Trial) Add(c record.Change) { t.Changes = append(t.Changes, c) }

// View implements [Workspace].
func (t *Trial) View(table uint64) snapshot.View {
	own := t.tried[table]
	if own == nil {
		if !slices.ContainsFunc(t.Changes, func(c record.Change) bool { return c.Table == table }) {
			return t.Base(table)
		}
		if t.tried == nil {
			t.tried = map[uint64]*tried{}
		}
		own = &tried{view: t.Base(table).Trial()}
		t.tried[table] = own
	}
	for ; own.next < len(t.Changes); own.next++ {
		if c := &t.Changes[own.next]; c.Table == table {
			own.view = own.view.Try(c)
		}
	}
	return own.view
}

// Excerpt returns a table in memory that has what a view has for some keys, as far as
// a settler can tell: some columns of their rows, and the deletes that hold off late events.
func (s *Settler) Excerpt(ctx context.Context, v snapshot.View, keys *pkhash.Keys, cols []int) (_ snapshot.View, err error) {
	defer parallel.Guard().End(&err)
	entries, err := v.Live.FindAll(ctx, keys, slices.Concat(v.Def.Key, cols))
	if err != nil {
		return v, err
	}
	rows := record.Change{Table: v.ID, Def: v.Def, Cols: make([]arrow.ArrayData, len(v.Def.Fields))}
	deletes := record.Change{Table: v.ID, Def: v.Def, Time: math.MaxInt64}
	for i, e := range entries {
		if e.IsRow() {
			rows.Keys.Add(keys.Key(i), keys.Hash(i))
			continue
		}
		st, err := s.standing(ctx, v, e)
		if err != nil {
			return v, err
		}
		if st.rank > math.MinInt64 {
			deletes.Keys.Add(keys.Key(i), keys.Hash(i))
			deletes.Ranks = append(deletes.Ranks, st.rank)
		}
	}
	if err := s.gather(ctx, v, &rows, cols, scan.RowsOf(entries)); err != nil {
		return v, err
	}
	return v.Scratch().Try(&rows).Try(&deletes), nil
}
