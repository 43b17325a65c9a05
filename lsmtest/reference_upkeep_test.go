package lsmtest_test

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/freshet-db/freshet/lsmtest"
)

func (e *reference) freeze() {
	e.frozen, e.active = slices.Concat(e.frozen, e.active), nil
	e.cut = record{offsets: e.offsets, seq: e.seq}
}

func (e *reference) flushFrozen() error {
	b, gen := e.stored(), slices.Clone(e.frozen)
	if e.bug == droppedDelete {
		gen = slices.DeleteFunc(gen, func(v version) bool { return v.key != nil && v.row == nil })
	}
	m := e.tree
	m.frozen, m.active, m.offsets, m.seq = nil, nil, e.cut.offsets, e.cut.seq
	if len(gen) > 0 {
		m.gens = append(slices.Clone(m.gens), gen)
	}
	if e.bug == offsetsLost {
		m.offsets = b.manifest.offsets
	}
	if e.bug == offsetsAhead {
		m.offsets = e.offsets
	}
	if e.bug == logTrimmedEarly {
		e.trim(m.seq)
	}
	if err := e.do(func() { b.manifest = m }); err != nil {
		return err
	}
	e.gens, e.frozen = m.gens, nil
	return nil
}

func (e *reference) trim(seq uint64) {
	b := e.stored()
	b.log = slices.DeleteFunc(b.log, func(r record) bool { return r.seq <= seq })
	b.synced = min(b.synced, len(b.log))
}

func (e *reference) Flush(context.Context) error {
	e.Lock()
	defer e.Unlock()
	e.freeze()
	return e.flushFrozen()
}

func (e *reference) Freeze(context.Context) (lsmtest.Release, error) {
	e.freeze()
	return func(context.Context) error { return e.flushFrozen() }, nil
}

func (e *reference) GC(context.Context) error {
	e.Lock()
	defer e.Unlock()
	return e.do(func() { e.trim(e.stored().manifest.seq) })
}

func (e *reference) WaitForIndexes(context.Context) error { return nil }

func (e *reference) Compact(context.Context) error {
	e.Lock()
	defer e.Unlock()
	e.freeze()
	if err := e.flushFrozen(); err != nil {
		return err
	}
	return e.compact(0, len(e.gens))
}

func (e *reference) CompactSpan(_ context.Context, s lsmtest.Span) (lsmtest.Release, error) {
	to := max(len(e.gens)-s.Skip, 0)
	return func(context.Context) error { return e.compact(max(to-s.Count, 0), to) }, nil
}

func (e *reference) compact(from, to int) error {
	if from == to {
		return nil
	}
	// A flush that failed may have left a manifest that is ahead of the tree.
	b, in, floors := e.stored(), e.tree, map[string]uint64{}
	maps.Copy(floors, e.floors)
	if len(b.manifest.gens) != len(e.gens) {
		return errDisk
	}
	in.gens, in.frozen, in.active = e.gens[from:to], nil, nil
	var out []version
	for _, table := range slices.Sorted(maps.Keys(e.defs)) {
		for _, v := range slices.Backward(in.newest(table, in.sources())) {
			shadows := from > 0 && e.bug != deleteComesBack
			if v.key != nil && v.row == nil && !shadows && !e.keeps(v) {
				floors[table] = max(floors[table], v.seq)
				continue
			}
			if e.bug == idsRenumbered {
				v.id += 1000
			}
			out = append(out, v)
		}
	}
	gens := slices.Concat(e.gens[:from], [][]version{out}, e.gens[to:])
	return e.do(func() { b.manifest.gens, b.manifest.floors, e.gens, e.floors = gens, floors, gens, floors })
}

// keeps reports whether late rows or cursors still need a delete.
func (e *reference) keeps(v version) bool {
	def := e.defs[v.table]
	ordered, keep := def.OrderBy != "", def.KeepDeletes
	switch {
	case ordered && e.bug == holdsForgotten:
		return false
	case ordered && e.bug == holdsEndEarly, !ordered && e.bug == cursorsEndEarly:
		keep /= 2
	}
	return ordered && keep == 0 || e.elapsed-v.written < keep
}

func (e *reference) Describe(_ context.Context, table string) (lsmtest.Table, error) {
	return e.defs[table], nil
}

func (e *reference) Alter(ctx context.Context, a lsmtest.Alteration) error {
	if err := e.Flush(ctx); err != nil {
		return err
	}
	m := e.altered(a)
	return e.do(func() { e.stored().manifest, e.tree = m, m })
}

// altered returns a tree, which must have no frozen rows, with all its rows in generations.
func (t tree) altered(a lsmtest.Alteration) tree {
	def, name := t.defs[a.Table], a.Column.Name
	def.Columns, def.Indexes = slices.Clone(def.Columns), slices.Clone(def.Indexes)
	at := slices.IndexFunc(def.Columns, func(c lsmtest.Column) bool { return c.Name == name })
	index := slices.IndexFunc(def.Indexes, func(ix lsmtest.Index) bool { return ix.Column == name || ix == a.Index })
	switch a.Kind {
	case lsmtest.AddColumn:
		def.Columns = append(def.Columns, a.Column)
	case lsmtest.DropColumn:
		def.Columns = slices.Delete(def.Columns, at, at+1)
	case lsmtest.RenameColumn:
		if def.Columns[at].Name = a.NewName; index >= 0 {
			def.Indexes[index].Column = a.NewName
		}
	case lsmtest.WidenColumn:
		def.Columns[at].Type = lsmtest.Int64
	case lsmtest.AddIndex:
		def.Indexes = append(def.Indexes, a.Index)
	case lsmtest.DropIndex:
		def.Indexes = slices.Delete(def.Indexes, index, index+1)
	}
	m := t
	m.defs, m.gens, m.alters = maps.Clone(m.defs), slices.Clone(m.gens), append(slices.Clip(m.alters), a)
	if m.active != nil {
		m.gens, m.active = append(m.gens, m.active), nil
	}
	m.defs[a.Table] = def
	moves := a.Kind == lsmtest.RenameColumn || a.Kind == lsmtest.DropColumn && t.bug != droppedValuesStay
	for i := range m.gens {
		m.gens[i] = slices.Clone(m.gens[i])
		for j, v := range m.gens[i] {
			if value, ok := v.row[name]; ok && moves && v.table == a.Table {
				row := maps.Clone(v.row)
				if delete(row, name); a.NewName != "" {
					row[a.NewName] = value
				}
				m.gens[i][j].row = row
			}
		}
	}
	return m
}

func (e *reference) Tag(_ context.Context, name string) error {
	return e.do(func() { e.tags[name] = e.tree })
}

func (e *reference) DeleteTag(_ context.Context, name string) error {
	return e.do(func() { delete(e.tags, name) })
}

func (e *reference) At(_ context.Context, name string) (lsmtest.View, error) {
	return e.tags[name], nil
}

func (e *reference) LatestVersion(context.Context) (string, error) {
	if e.bug != versionsStandStill || e.versions == nil {
		e.versions = append(e.versions, e.stored().manifest)
	}
	return strconv.Itoa(len(e.versions) - 1), nil
}

func (e *reference) AtVersion(_ context.Context, name string) (lsmtest.View, error) {
	n, err := strconv.Atoi(name)
	if e.bug == versionsMove {
		return e.stored().manifest, err
	}
	return e.versions[n], err
}

func (e *reference) Fork(ctx context.Context, name string) error {
	if err := e.Flush(ctx); err != nil {
		return err
	}
	return e.do(func() { e.branches[name] = &storedBranch{manifest: e.tree, base: e.tree} })
}

func (e *reference) Switch(ctx context.Context, name string) error {
	if err := e.sync(); err != nil {
		return err
	}
	e.branch = name
	return e.Reopen(ctx)
}

func (e *reference) DeleteBranch(_ context.Context, name string) error {
	return e.do(func() { delete(e.branches, name) })
}

// A follower reads one more log record for each snapshot.
type follower struct {
	tree
	of *storedBranch
}

func (e *reference) Follow(context.Context) (lsmtest.Follower, error) {
	return &follower{e.tree, e.stored()}, nil
}

func (f *follower) CatchUp(context.Context) error {
	if latest := f.of.replay(len(f.of.log)); latest.seq != f.seq || f.bug != followerMissesAlter {
		f.tree = latest
	}
	return nil
}

func (f *follower) Snapshot(context.Context) (lsmtest.View, error) {
	if f.seq < f.of.manifest.seq {
		return nil, lsmtest.ErrExpired
	}
	if at := slices.IndexFunc(f.of.log, func(r record) bool { return r.seq > f.seq }); at >= 0 {
		f.tree = f.of.replay(at + 1)
		if half := f.tree; f.bug == followerSeesHalf {
			half.active = half.active[:len(half.active)-len(f.of.log[at].versions)/2]
			return half, nil
		}
	}
	return f.tree, nil
}
