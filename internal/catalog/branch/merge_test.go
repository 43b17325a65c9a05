package branch_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

func remove(t testing.TB, db *freshet.DB, name string, ids ...int64) {
	t.Helper()
	r := Rows{}
	for _, id := range ids {
		r[id] = 0
	}
	Check(t, Must(db.Table(name)).Delete(ctx, Batch(r)))
}

func advance(t testing.TB, db *freshet.DB, source string, from, to int64) {
	t.Helper()
	var b freshet.Batch
	b.Advance(source, from, to)
	_, err := db.Write(ctx, &b)
	Check(t, err)
}

// A pair is main and its branch b, which both start with ids 1 to 4 in table t.
type pair struct {
	st           store.Store
	main, branch *freshet.DB
	// maintain does upkeep on both, or nothing.
	maintain func()
}

func onEachPair(t *testing.T, test func(*testing.T, pair)) {
	for _, withUpkeep := range []bool{false, true} {
		t.Run(fmt.Sprintf("upkeep=%t", withUpkeep), func(t *testing.T) {
			OnEachStore(t, func(t *testing.T, st store.Store) {
				p := pair{st: st, main: Open(t, st, NoRetention)}
				Put(t, p.main, "t", Span(1, 4, 1, 0))
				p.branch = Fork(t, st, p.main, "b")
				p.maintain = func() {
					if withUpkeep {
						Upkeep(t, p.main)
						Upkeep(t, p.branch)
					}
				}
				test(t, p)
			})
		})
	}
}

func (p pair) merge(t *testing.T, upserted, deleted int, opts ...freshet.MergeOption) []freshet.Conflict {
	t.Helper()
	p.maintain()
	result, err := p.main.MergeBranch(ctx, "b", opts...)
	if Check(t, err); result.Upserted != upserted || result.Deleted != deleted {
		t.Fatalf("the merge did %+v, want %d upserts and %d deletes", result, upserted, deleted)
	}
	return result.Conflicts
}

func (p pair) wantConflicts(t *testing.T, want string) {
	t.Helper()
	p.maintain()
	_, err := p.main.MergeBranch(ctx, "b")
	WantError(t, err, freshet.ErrConflict)
	listed, _ := errors.AsType[*freshet.MergeError](err)
	wantConflicts(t, listed.Conflicts, want)
}

func wantConflicts(t *testing.T, conflicts []freshet.Conflict, want string) {
	t.Helper()
	var got []string
	for _, c := range conflicts {
		got = append(got, fmt.Sprint(c.Table, c.Key))
	}
	if slices.Sort(got); fmt.Sprint(got) != want {
		t.Fatalf("the conflicts are %v, want %v", got, want)
	}
}

// want checks a column of main, as its writer and a new reader see it.
func (p pair) want(t *testing.T, table, column string, want Rows) {
	t.Helper()
	WantColumn(t, p.main, table, column, want)
	WantColumn(t, Open(t, p.st, ReadOnly), table, column, want)
}

func alter(t *testing.T, db *freshet.DB, changes ...freshet.Change) *freshet.Table {
	t.Helper()
	table := Must(db.Table("t"))
	Check(t, table.Alter(ctx, changes...))
	return table
}

var sides = map[string]freshet.MergeOption{"source": freshet.PreferSource(), "target": freshet.PreferTarget()}

func TestRepeatedMerge(t *testing.T) {
	t.Parallel()
	onEachPair(t, func(t *testing.T, p pair) {
		advance(t, p.main, "s", 0, 10)
		advance(t, p.branch, "s", 0, 99)
		advance(t, p.branch, "other", 0, 5)
		Put(t, p.branch, "t", Rows{1: 1, 5: 1, 6: 1})
		remove(t, p.branch, "t", 2, 6)
		Put(t, p.main, "t", Rows{3: 2})
		p.merge(t, 2, 1)
		p.want(t, "t", "v", Rows{1: 1, 3: 2, 4: 0, 5: 1})
		p.merge(t, 0, 0)

		Put(t, p.main, "t", Rows{1: 3, 2: 3}) // what was merged is not merged again
		remove(t, p.branch, "t", 5)
		Put(t, p.branch, "t", Rows{4: 4})
		p.merge(t, 1, 1)
		p.want(t, "t", "v", Rows{1: 3, 2: 3, 3: 2, 4: 4})
		WantRows(t, p.branch, "t", Rows{1: 1, 3: 0, 4: 4})
		WantOffsets(t, p.main, map[string]int64{"s": 10})

		var b freshet.Batch
		b.Truncate(Must(p.branch.Table("t")))
		Must(p.branch.Write(ctx, &b))
		p.merge(t, 0, 1, freshet.PreferTarget())
		Check(t, errors.Join(p.branch.Close(), p.main.DeleteBranch(ctx, "b")))
		Upkeep(t, p.main)
		p.want(t, "t", "v", Rows{1: 3, 2: 3, 3: 2})
	})
}

func TestMergeConflicts(t *testing.T) {
	t.Parallel()
	for side, prefer := range sides {
		t.Run(side, func(t *testing.T) {
			onEachPair(t, func(t *testing.T, p pair) {
				Put(t, p.branch, "t", Rows{1: 1, 2: 1, 4: 7, 5: 1, 6: 1})
				remove(t, p.branch, "t", 3)
				Put(t, p.main, "t", Rows{1: 2, 3: 2, 4: 7, 5: 2})
				remove(t, p.main, "t", 2)
				const conflicts = "[t[1] t[2] t[3] t[5]]"
				p.wantConflicts(t, conflicts)
				p.want(t, "t", "v", Rows{1: 2, 3: 2, 4: 7, 5: 2})
				if side == "source" {
					wantConflicts(t, p.merge(t, 4, 1, prefer), conflicts)
					p.want(t, "t", "v", Rows{1: 1, 2: 1, 4: 7, 5: 1, 6: 1})
				} else {
					wantConflicts(t, p.merge(t, 1, 0, prefer), conflicts)
					p.want(t, "t", "v", Rows{1: 2, 3: 2, 4: 7, 5: 2, 6: 1})
				}
				p.merge(t, 0, 0)
			})
		})
	}
}

func TestMergeSchemaOfOneSide(t *testing.T) {
	t.Parallel()
	onEachPair(t, func(t *testing.T, p pair) {
		Check(t, alter(t, p.branch, freshet.AddColumn(Field("w"))).Patch(ctx, BatchAs("w", Rows{1: 8})))
		Put(t, p.main, "t", Rows{2: 2})
		p.merge(t, 1, 0)
		p.want(t, "t", "w", Rows{1: 8, 2: -1, 3: -1, 4: -1})

		alter(t, p.main, freshet.RenameColumn("v", "x"), freshet.DropColumn("w"))
		Put(t, p.branch, "t", Rows{3: 3})
		p.merge(t, 1, 0)
		p.want(t, "t", "x", Rows{1: 0, 2: 2, 3: 3, 4: 0})
	})
}

func TestMergeSchemaOfBothSides(t *testing.T) {
	t.Parallel()
	for side, prefer := range sides {
		t.Run(side, func(t *testing.T) {
			onEachPair(t, func(t *testing.T, p pair) {
				alter(t, p.branch, freshet.AddColumn(Field("same")))
				alter(t, p.main, freshet.AddColumn(Field("same")))
				p.merge(t, 0, 0)

				// Both new columns have one field id.
				Check(t, alter(t, p.branch, freshet.AddColumn(Field("s"))).Patch(ctx, BatchAs("s", Rows{1: 1})))
				Check(t, alter(t, p.main, freshet.AddColumn(Field("m"))).Patch(ctx, BatchAs("m", Rows{2: 2})))
				p.wantConflicts(t, "[t[]]")
				if side == "source" {
					p.merge(t, 4, 0, prefer)
					p.want(t, "t", "s", Rows{1: 1, 2: -1, 3: -1, 4: -1})
					Put(t, p.branch, "t", Rows{5: 5})
					p.merge(t, 1, 0)
				} else {
					p.merge(t, 0, 0, prefer)
					p.want(t, "t", "m", Rows{1: -1, 2: 2, 3: -1, 4: -1})
					Put(t, p.branch, "t", Rows{5: 5})
					p.wantConflicts(t, "[t[]]")
				}
			})
		})
	}
}

func TestMergeCreatedAndDroppedTables(t *testing.T) {
	t.Parallel()
	onEachPair(t, func(t *testing.T, p pair) {
		wantTables := func(want ...string) {
			t.Helper()
			if got := Open(t, p.st, ReadOnly).Tables(); !slices.Equal(got, want) {
				t.Fatalf("the tables are %v, want %v", got, want)
			}
		}
		Put(t, p.branch, "new", Rows{1: 1})
		Put(t, p.main, "own", Rows{2: 2})
		Check(t, p.branch.DropTable(ctx, "t"))
		p.merge(t, 1, 0)
		wantTables("new", "own")
		Put(t, p.branch, "new", Rows{2: 2})
		p.merge(t, 1, 0)
		p.want(t, "new", "v", Rows{1: 1, 2: 2})

		Put(t, p.branch, "own", Rows{3: 3})
		Put(t, p.main, "new", Rows{1: 9})
		Check(t, p.branch.DropTable(ctx, "new"))
		p.wantConflicts(t, "[new[] own[]]")
		p.merge(t, 1, 0, freshet.PreferSource())
		wantTables("own")
		p.want(t, "own", "v", Rows{3: 3})

		Check(t, p.main.DropTable(ctx, "own"))
		p.merge(t, 0, 0)
		Put(t, p.branch, "own", Rows{4: 4})
		p.wantConflicts(t, "[own[]]")
	})
}

func TestNestedMerge(t *testing.T) {
	t.Parallel()
	onEachPair(t, func(t *testing.T, p pair) {
		Put(t, p.branch, "t", Span(1, 8, 1, 1))
		leaf := Fork(t, p.st, p.branch, "leaf")
		Put(t, leaf, "t", Rows{1: 2})
		remove(t, leaf, "t", 5, 6, 7, 8)
		_, err := p.main.MergeBranch(ctx, "leaf")
		WantError(t, err, freshet.ErrInvalid)
		p.maintain()
		Must(p.branch.MergeBranch(ctx, "leaf"))
		p.merge(t, 4, 0)
		p.want(t, "t", "v", Rows{1: 2, 2: 1, 3: 1, 4: 1})

		// The leaf's table replaces the branch's, whose row ids then start again.
		alter(t, p.branch, freshet.AddColumn(Field("lost")))
		alter(t, leaf, freshet.AddColumn(Field("w")))
		Put(t, leaf, "t", Rows{2: 5})
		Must(p.branch.MergeBranch(ctx, "leaf", freshet.PreferSource()))
		p.merge(t, 4, 0)
		p.want(t, "t", "v", Rows{1: 2, 2: 5, 3: 1, 4: 1})
	})
}

func TestMergedDeleteHoldsOffLateEvent(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db, ordered := Open(t, st), Spec
		ordered.OrderBy = "v"
		table := Must(db.EnsureTable(ctx, "t", ordered))
		Check(t, table.Upsert(ctx, Batch(Rows{1: 5, 2: 5})))
		Check(t, Must(Fork(t, st, db, "b").Table("t")).Delete(ctx, Batch(Rows{1: 7, 2: 7})))
		Must(db.MergeBranch(ctx, "b"))
		Check(t, table.Upsert(ctx, Batch(Rows{1: 6, 2: 8})))
		WantRows(t, db, "t", Rows{2: 8})
	})
}
