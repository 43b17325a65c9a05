package lsmtest_test

import (
	"context"
	"maps"
	"slices"

	"github.com/freshet-db/freshet/lsmtest"
)

func (t tree) TableNames(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(t.defs)), nil
}

func (t tree) altersOf(table string) []lsmtest.Alteration {
	return slices.DeleteFunc(slices.Clone(t.alters), func(a lsmtest.Alteration) bool { return a.Table != table })
}

func reusesName(alters []lsmtest.Alteration) bool {
	freed := map[string]bool{}
	for _, a := range alters {
		if freed[a.NewName] || a.Kind == lsmtest.AddColumn && freed[a.Column.Name] {
			return true
		}
		if a.Kind == lsmtest.DropColumn || a.Kind == lsmtest.RenameColumn {
			freed[a.Column.Name] = true
		}
	}
	return false
}

// adopt gives t the table of that name as from has it, or none.
func (t *tree) adopt(table string, from tree) {
	t.defs, t.origins = maps.Clone(t.defs), maps.Clone(t.origins)
	t.alters = slices.DeleteFunc(slices.Clone(t.alters), func(a lsmtest.Alteration) bool { return a.Table == table })
	def, ok := from.defs[table]
	if !ok {
		delete(t.defs, table)
		return
	}
	t.defs[table], t.origins[table], t.alters = def, from.origins[table], append(t.alters, from.altersOf(table)...)
	if t.bug != droppedRowsReturn {
		t.add(version{table: table})
	}
	for _, v := range from.live(table, nil) {
		t.add(v)
	}
}

// install stores a tree, which must have no frozen rows, and goes on with it.
func (e *reference) install(next tree, then func()) error {
	if next.active != nil {
		next.gens, next.active = append(slices.Clone(next.gens), next.active), nil
	}
	return e.do(func() {
		e.stored().manifest, e.tree, e.cut.seq = next, next, next.seq
		then()
	})
}

func (e *reference) CreateTable(ctx context.Context, def lsmtest.Table) error {
	e.created++
	return e.redefine(ctx, def.Name, tree{defs: map[string]lsmtest.Table{def.Name: def}, origins: map[string]int{def.Name: e.created}})
}

func (e *reference) DropTable(ctx context.Context, name string) error {
	return e.redefine(ctx, name, tree{})
}

func (e *reference) redefine(ctx context.Context, table string, from tree) error {
	if err := e.Flush(ctx); err != nil {
		return err
	}
	next := e.tree
	next.adopt(table, from)
	return e.install(next, func() {})
}

// origin is -1 for a table that is absent.
func (t tree) origin(table string) int {
	if _, ok := t.defs[table]; !ok {
		return -1
	}
	return t.origins[table]
}

func (t tree) hasAsIn(other tree, table string) bool {
	if t.origin(table) != other.origin(table) || !slices.Equal(t.altersOf(table), other.altersOf(table)) {
		return false
	}
	theirs := other.byKey(table)
	differs := func(v version) bool { return !v.row.Equal(theirs[v.identity].row) }
	live := t.live(table, nil)
	return t.origin(table) < 0 || len(live) == len(other.live(table, nil)) && !slices.ContainsFunc(live, differs)
}

func (e *reference) Merge(ctx context.Context, name string, prefer lsmtest.Side) error {
	if err := e.Flush(ctx); err != nil {
		return err
	}
	from, next := e.branches[name], e.tree
	next.now = e.elapsed
	base, source := from.base, from.replay(len(from.log))
	tables := maps.Clone(base.defs)
	maps.Copy(tables, source.defs)
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		ours, theirs := next.altersOf(table), source.altersOf(table)
		shared := min(len(ours), len(theirs))
		origin, dropped := base.origin(table), source.origin(table) < 0
		switch {
		case source.hasAsIn(base, table), dropped && (next.origin(table) != origin || e.bug == mergeIgnoresDrops):
		case source.origin(table) == origin && next.origin(table) == origin && slices.Equal(ours[:shared], theirs[:shared]):
			if !next.mergeRows(table, base, source, prefer) {
				return lsmtest.ErrConflict
			}
		case next.hasAsIn(base, table), prefer == lsmtest.Source:
			next.adopt(table, source)
		case prefer == lsmtest.Neither:
			return lsmtest.ErrConflict
		}
	}
	return e.install(next, func() {
		if e.bug != staleMergeBase {
			from.base = source
		}
	})
}

// mergeRows reports false for a conflict.
func (t *tree) mergeRows(table string, base, source tree, prefer lsmtest.Side) bool {
	all := slices.MaxFunc([]tree{*t, source}, func(a, b tree) int { return len(a.altersOf(table)) - len(b.altersOf(table)) }).altersOf(table)
	for _, side := range []*tree{t, &base, &source} {
		for _, a := range all[len(side.altersOf(table)):] {
			*side = side.altered(a)
		}
	}
	was, theirs, ours := base.byKey(table), source.byKey(table), t.byKey(table)
	either := maps.Clone(was)
	maps.Copy(either, theirs)
	for _, k := range slices.Sorted(maps.Keys(either)) {
		v := either[k]
		v.row = theirs[k].row
		switch {
		case v.row.Equal(was[k].row), v.row.Equal(ours[k].row):
		case ours[k].row.Equal(was[k].row), prefer == lsmtest.Source:
			t.add(v)
		case prefer == lsmtest.Neither:
			return false
		}
	}
	return true
}
