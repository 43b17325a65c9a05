package snapshot

import (
	"context"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/format/writelog"
)

// This file makes the live masks.
//
// A source's base mask leaves out what the source replaced itself and, for a
// generation, what flushed writes did. There remain the rows that a newer
// memtable blocks. The first write of each key to a memtable is resolved against
// the older sources once, when a read or the flush first needs it, and the row
// that it replaces is noted by its id, which outlives any layout. Each layout
// then turns those ids into positions, in the order of the writes, so that any
// snapshot's mask is the base less a prefix of a list.

// A View is one table at one moment. It is valid while its layout is acquired.
type View struct {
	*Table
	Mark manifest.Mark
}

type blocking struct {
	advancing gate.Lock
	mu        sync.Mutex // guards what follows
	upTo      uint64     // the writes before it are in sources
	sources   []blocked
}

// blocked lists the rows of one source that newer memtables block.
type blocked struct {
	positions []uint32
	by        []uint64 // for each, the write, counted through the table's history
	masks     mask.Tracker
}

// writes returns how many writes of memtable i the view sees.
func (v View) writes(i int) int {
	end := v.Mark.Writes()
	if i+1 < len(v.Mems) {
		end = min(end, v.Mems[i+1].First.Writes())
	}
	return int(end - min(end, v.Mems[i].First.Writes()))
}

// Resolve finds the rows that the view's unflushed writes block.
func (v View) Resolve(ctx context.Context) (err error) {
	b := &v.blocking
	done := func() uint64 {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.upTo
	}
	if done() >= v.Mark.Writes() {
		return nil
	}
	if err := b.advancing.Lock(ctx); err != nil {
		return err
	}
	defer b.advancing.Unlock()
	defer parallel.Guard().End(&err)
	for i, m := range v.Mems {
		from, to := done(), m.First.Writes()+uint64(v.writes(i))
		if from >= to || v.writes(i) == 0 {
			continue
		}
		victims, err := v.victims(ctx, m, v.writes(i))
		if err != nil {
			return err
		}
		if err := v.block(ctx, victims[from-m.First.Writes():], from); err != nil {
			return err
		}
	}
	return nil
}

// victims resolves the first n writes of a memtable.
func (t *Table) victims(ctx context.Context, m *Memtable, n int) ([]uint64, error) {
	if err := m.resolving.Lock(ctx); err != nil {
		return nil, err
	}
	defer m.resolving.Unlock()
	from := len(m.victims)
	if from >= n {
		return m.victims[:n], nil
	}
	victims := append(m.victims, make([]uint64, n-from)...)
	if m.First.Writes() > 0 {
		log := writelog.Of(m.ViewAt(n))
		probes := make([]uint64, 0, n-from)
		for write := from; write < n; write++ {
			//mutant:delete-dropped
			if log.Earlier[write] < 0 {
				probes = append(probes, probe(&log.Keys, write))
			}
		}
		ids := t.idSets()
		err := View{t, m.First}.findAll(ctx, &log.Keys, probes, t.Def.Key, func(write uint32, e Entry) error {
			if e.Ref.IsDelete() {
				return nil
			}
			set, err := ids(ctx, e.Source)
			if err == nil {
				victims[write] = set.ID(e.Ref.Index()) + 1
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	m.victims = victims
	return victims, nil
}

// block adds the victims of the writes from first onward to the lists.
func (t *Table) block(ctx context.Context, victims []uint64, first uint64) error {
	type row struct{ source, pos uint32 }
	rows, ids := make([]row, len(victims)), t.idSets()
	for i, victim := range victims {
		const ahead = 8 // each victim misses the cache
		if i+ahead < len(victims) && victims[i+ahead] != 0 {
			t.touch(ctx, ids, victims[i+ahead]-1)
		}
		if victim == 0 {
			continue
		}
		gate.Pace(i)
		source, pos, ok, err := t.locate(ctx, ids, victim-1)
		if err != nil {
			return err
		} else if !ok {
			return errs.Corrupt("table "+t.Def.Name, "the live row %d is in none of its sources", victim-1)
		}
		rows[i] = row{uint32(source), pos}
	}
	b := &t.blocking
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, r := range rows {
		if victims[i] != 0 {
			s := &b.sources[r.source]
			s.positions, s.by = append(s.positions, r.pos), append(s.by, first+uint64(i))
		}
	}
	b.upTo = first + uint64(len(victims))
	return nil
}

// touch prepares for locating an id, and leaves any failure for that to report.
func (t *Table) touch(ctx context.Context, ids idSource, id uint64) {
	if source := t.ids.Source(id); source >= 0 {
		if set, err := ids(ctx, source); err == nil {
			set.Touch(id)
		}
	}
}

// Blocked returns the positions of a source that the view's unflushed writes
// block. The view must be resolved.
func (v View) Blocked(source int) []uint32 {
	b := &v.blocking
	b.mu.Lock()
	defer b.mu.Unlock()
	n, _ := slices.BinarySearch(b.sources[source].by, v.Mark.Writes())
	//mutant:older-sources-not-blocked
	return b.sources[source].positions[:n]
}

// Live returns the live mask of a source. The view must be resolved.
func (v View) Live(ctx context.Context, source int) (base *mask.Mask, err error) {
	if source < len(v.Gens) {
		base, err = v.Gens[source].Flushed(ctx)
	} else {
		i := source - len(v.Gens)
		base, err = v.Mems[i].ViewAt(v.writes(i)).Live(ctx)
	}
	blocked := v.Blocked(source)
	if err != nil || len(blocked) == 0 {
		return base, err
	}
	return v.blocking.sources[source].masks.At(base, base.Len(), blocked), nil
}

// Len returns the number of live rows. If all is flushed, it reads nothing.
func (v View) Len(ctx context.Context) (n int64, err error) {
	if err := v.Resolve(ctx); err != nil {
		return 0, err
	}
	for i, g := range v.Gens {
		n += int64(g.Rows - g.Dead() - len(v.Blocked(i)))
	}
	for i := range v.Mems {
		live, err := v.Live(ctx, len(v.Gens)+i)
		if err != nil {
			return 0, err
		}
		n += int64(live.Count())
	}
	return n, nil
}

// Stack returns the view with an empty memtable of its own on top, for trying
// out writes that may yet be abandoned. The view must be of the latest write.
func (v View) Stack() View {
	return View{v.with(append(slices.Clone(v.Mems), v.newMemtable(v.Mark, 0))), v.Mark}
}

// Try returns a view from Stack with a change applied.
func (v View) Try(c *record.Change) View {
	v.apply(c, &v.Mark)
	return v
}

// idSource gives the row ids of a source.
type idSource func(ctx context.Context, source int) (*rowid.Set, error)

// idSets returns an idSource for one goroutine, which remembers its answers.
func (t *Table) idSets() idSource {
	sets := make([]*rowid.Set, len(t.Gens)+len(t.Mems))
	return func(ctx context.Context, source int) (_ *rowid.Set, err error) {
		if sets[source] == nil {
			sets[source], err = t.IDs(ctx, source)
		}
		return sets[source], err
	}
}

// IDs returns the row ids of a source. Those of a memtable have no end.
func (t *Table) IDs(ctx context.Context, source int) (*rowid.Set, error) {
	if source >= len(t.Gens) {
		set := rowid.Dense(t.Mems[source-len(t.Gens)].First.Rows, rowid.MaxSpan/2)
		return &set, nil
	}
	g := t.Gens[source]
	if g.IDs.End-g.IDs.First == uint64(g.Rows) {
		set := rowid.Dense(g.IDs.First, g.Rows)
		return &set, nil
	}
	f, err := g.File(ctx)
	if err != nil {
		return nil, err
	}
	return f.IDs(ctx)
}

// locate returns where the row with an id is stored, live or not.
func (t *Table) locate(ctx context.Context, ids idSource, id uint64) (source int, pos uint32, ok bool, err error) {
	if source = t.ids.Source(id); source < 0 {
		return 0, 0, false, nil
	}
	set, err := ids(ctx, source)
	if err != nil {
		return 0, 0, false, err
	}
	pos, ok = set.Position(id)
	return source, pos, ok, nil
}
