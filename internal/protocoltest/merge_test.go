package protocoltest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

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
			onEachStore(t, func(t *testing.T, st store.Store) {
				p := pair{st: st, main: open(t, st, noRetention)}
				put(t, p.main, "t", span(1, 4, 1, 0))
				p.branch = fork(t, st, p.main, "b")
				p.maintain = func() {
					if withUpkeep {
						upkeep(t, p.main)
						upkeep(t, p.branch)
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
	if check(t, err); result.Upserted != upserted || result.Deleted != deleted {
		t.Fatalf("the merge did %+v, want %d upserts and %d deletes", result, upserted, deleted)
	}
	return result.Conflicts
}

func (p pair) wantConflicts(t *testing.T, want string) {
	t.Helper()
	p.maintain()
	_, err := p.main.MergeBranch(ctx, "b")
	wantError(t, err, freshet.ErrConflict)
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
func (p pair) want(t *testing.T, table, column string, want rows) {
	t.Helper()
	wantColumn(t, p.main, table, column, want)
	wantColumn(t, open(t, p.st, readOnly), table, column, want)
}

func alter(t *testing.T, db *freshet.DB, changes ...freshet.Change) *freshet.Table {
	t.Helper()
	table := must(db.Table("t"))
	check(t, table.Alter(ctx, changes...))
	return table
}

var sides = map[string]freshet.MergeOption{"source": freshet.PreferSource(), "target": freshet.PreferTarget()}

func TestRepeatedMerge(t *testing.T) {
	t.Parallel()
	onEachPair(t, func(t *testing.T, p pair) {
		advance(t, p.main, "s", 0, 10)
		advance(t, p.branch, "s", 0, 99)
		advance(t, p.branch, "other", 0, 5)
		put(t, p.branch, "t", rows{1: 1, 5: 1, 6: 1})
		remove(t, p.branch, "t", 2, 6)
		put(t, p.main, "t", rows{3: 2})
		p.merge(t, 2, 1)
		p.want(t, "t", "v", rows{1: 1, 3: 2, 4: 0, 5: 1})
		p.merge(t, 0, 0)

		put(t, p.main, "t", rows{1: 3, 2: 3}) // what was merged is not merged again
		remove(t, p.branch, "t", 5)
		put(t, p.branch, "t", rows{4: 4})
		p.merge(t, 1, 1)
		p.want(t, "t", "v", rows{1: 3, 2: 3, 3: 2, 4: 4})
		wantRows(t, p.branch, "t", rows{1: 1, 3: 0, 4: 4})
		wantOffsets(t, p.main, map[string]int64{"s": 10})

		var b freshet.Batch
		b.Truncate(must(p.branch.Table("t")))
		must(p.branch.Write(ctx, &b))
		p.merge(t, 0, 1, freshet.PreferTarget())
		check(t, errors.Join(p.branch.Close(), p.main.DeleteBranch(ctx, "b")))
		upkeep(t, p.main)
		p.want(t, "t", "v", rows{1: 3, 2: 3, 3: 2})
	})
}

func TestMergeConflicts(t *testing.T) {
	t.Parallel()
	for side, prefer := range sides {
		t.Run(side, func(t *testing.T) {
			onEachPair(t, func(t *testing.T, p pair) {
				put(t, p.branch, "t", rows{1: 1, 2: 1, 4: 7, 5: 1, 6: 1})
				remove(t, p.branch, "t", 3)
				put(t, p.main, "t", rows{1: 2, 3: 2, 4: 7, 5: 2})
				remove(t, p.main, "t", 2)
				const conflicts = "[t[1] t[2] t[3] t[5]]"
				p.wantConflicts(t, conflicts)
				p.want(t, "t", "v", rows{1: 2, 3: 2, 4: 7, 5: 2})
				if side == "source" {
					wantConflicts(t, p.merge(t, 4, 1, prefer), conflicts)
					p.want(t, "t", "v", rows{1: 1, 2: 1, 4: 7, 5: 1, 6: 1})
				} else {
					wantConflicts(t, p.merge(t, 1, 0, prefer), conflicts)
					p.want(t, "t", "v", rows{1: 2, 3: 2, 4: 7, 5: 2, 6: 1})
				}
				p.merge(t, 0, 0)
			})
		})
	}
}

func TestMergeSchemaOfOneSide(t *testing.T) {
	t.Parallel()
	onEachPair(t, func(t *testing.T, p pair) {
		check(t, alter(t, p.branch, freshet.AddColumn(field("w"))).Patch(ctx, batchAs("w", rows{1: 8})))
		put(t, p.main, "t", rows{2: 2})
		p.merge(t, 1, 0)
		p.want(t, "t", "w", rows{1: 8, 2: -1, 3: -1, 4: -1})

		alter(t, p.main, freshet.RenameColumn("v", "x"), freshet.DropColumn("w"))
		put(t, p.branch, "t", rows{3: 3})
		p.merge(t, 1, 0)
		p.want(t, "t", "x", rows{1: 0, 2: 2, 3: 3, 4: 0})
	})
}

func TestMergeSchemaOfBothSides(t *testing.T) {
	t.Parallel()
	for side, prefer := range sides {
		t.Run(side, func(t *testing.T) {
			onEachPair(t, func(t *testing.T, p pair) {
				alter(t, p.branch, freshet.AddColumn(field("same")))
				alter(t, p.main, freshet.AddColumn(field("same")))
				p.merge(t, 0, 0)

				// Both new columns have one field id.
				check(t, alter(t, p.branch, freshet.AddColumn(field("s"))).Patch(ctx, batchAs("s", rows{1: 1})))
				check(t, alter(t, p.main, freshet.AddColumn(field("m"))).Patch(ctx, batchAs("m", rows{2: 2})))
				p.wantConflicts(t, "[t[]]")
				if side == "source" {
					p.merge(t, 4, 0, prefer)
					p.want(t, "t", "s", rows{1: 1, 2: -1, 3: -1, 4: -1})
					put(t, p.branch, "t", rows{5: 5})
					p.merge(t, 1, 0)
				} else {
					p.merge(t, 0, 0, prefer)
					p.want(t, "t", "m", rows{1: -1, 2: 2, 3: -1, 4: -1})
					put(t, p.branch, "t", rows{5: 5})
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
			if got := open(t, p.st, readOnly).Tables(); !slices.Equal(got, want) {
				t.Fatalf("the tables are %v, want %v", got, want)
			}
		}
		put(t, p.branch, "new", rows{1: 1})
		put(t, p.main, "own", rows{2: 2})
		check(t, p.branch.DropTable(ctx, "t"))
		p.merge(t, 1, 0)
		wantTables("new", "own")
		put(t, p.branch, "new", rows{2: 2})
		p.merge(t, 1, 0)
		p.want(t, "new", "v", rows{1: 1, 2: 2})

		put(t, p.branch, "own", rows{3: 3})
		put(t, p.main, "new", rows{1: 9})
		check(t, p.branch.DropTable(ctx, "new"))
		p.wantConflicts(t, "[new[] own[]]")
		p.merge(t, 1, 0, freshet.PreferSource())
		wantTables("own")
		p.want(t, "own", "v", rows{3: 3})

		check(t, p.main.DropTable(ctx, "own"))
		p.merge(t, 0, 0)
		put(t, p.branch, "own", rows{4: 4})
		p.wantConflicts(t, "[own[]]")
	})
}

func TestNestedMerge(t *testing.T) {
	t.Parallel()
	onEachPair(t, func(t *testing.T, p pair) {
		put(t, p.branch, "t", span(1, 8, 1, 1))
		leaf := fork(t, p.st, p.branch, "leaf")
		put(t, leaf, "t", rows{1: 2})
		remove(t, leaf, "t", 5, 6, 7, 8)
		_, err := p.main.MergeBranch(ctx, "leaf")
		wantError(t, err, freshet.ErrInvalid)
		p.maintain()
		must(p.branch.MergeBranch(ctx, "leaf"))
		p.merge(t, 4, 0)
		p.want(t, "t", "v", rows{1: 2, 2: 1, 3: 1, 4: 1})

		// The leaf's table replaces the branch's, whose row ids then start again.
		alter(t, p.branch, freshet.AddColumn(field("lost")))
		alter(t, leaf, freshet.AddColumn(field("w")))
		put(t, leaf, "t", rows{2: 5})
		must(p.branch.MergeBranch(ctx, "leaf", freshet.PreferSource()))
		p.merge(t, 4, 0)
		p.want(t, "t", "v", rows{1: 2, 2: 5, 3: 1, 4: 1})
	})
}

func TestMergedDeleteHoldsOffLateEvent(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db, ordered := open(t, st), spec
		ordered.OrderBy = "v"
		table := must(db.EnsureTable(ctx, "t", ordered))
		check(t, table.Upsert(ctx, batch(rows{1: 5, 2: 5})))
		check(t, must(fork(t, st, db, "b").Table("t")).Delete(ctx, batch(rows{1: 7, 2: 7})))
		must(db.MergeBranch(ctx, "b"))
		check(t, table.Upsert(ctx, batch(rows{1: 6, 2: 8})))
		wantRows(t, db, "t", rows{2: 8})
	})
}

func TestMergeIsAtomic(t *testing.T) {
	t.Parallel()
	// A medium returns a store, its injector, and the store after a crash.
	type medium func() (store.Store, *fault.Injector, func() store.Store)
	for name, medium := range map[string]medium{
		"disk": func() (store.Store, *fault.Injector, func() store.Store) {
			disk := fault.NewDisk(1)
			return disk.Store(), disk.Injector, func() store.Store { return disk.CrashCopy(2).Store() }
		},
		"objects": func() (store.Store, *fault.Injector, func() store.Store) {
			st := newObjectStore()
			return st, st.Injector, func() store.Store { return must(st.CrashCopy(ctx, 2)) }
		},
	} {
		for _, creates := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,creates=%t", name, creates), func(t *testing.T) {
				atEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
					st, injector, reboot := medium()
					db := open(t, st)
					check(t, writePair(db, 1))
					child := fork(t, st, db, "b")
					check(t, writePair(child, 2))
					must(db.MergeBranch(ctx, "b"))
					if check(t, writePair(child, 3)); creates {
						put(t, child, "c", rows{1: 1})
					}
					f.Ops = fault.Changes &^ (fault.Write | fault.Mkdir | fault.Remove)
					crash := injector.Inject(f)
					_, err := db.MergeBranch(ctx, "b")
					injector.Crash()

					db = open(t, reboot(), takeover)
					n := int64(2)
					if err == nil || len(must(read(db, "a"))) == 3 {
						n = 3
					}
					for ; n <= 3; n++ {
						wantRows(t, db, "a", span(0, n, 1, n))
						wantRows(t, db, "b", span(0, n, 1, n))
						if has := slices.Contains(db.Tables(), "c"); has != (creates && n == 3) {
							t.Fatalf("round %d has the tables %v", n, db.Tables())
						}
						upkeep(t, db)
						must(db.MergeBranch(ctx, "b"))
					}
					wantOffsets(t, db, map[string]int64{"s": 1})
					return crash.Fired()
				})
			})
		}
	}
}

// A writer that stalls in a merge must not take away its successor's base.
func TestStalledMerge(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		st := process(shared)
		old := open(t, st)
		put(t, old, "t", rows{0: 1})
		child := fork(t, process(shared), old, "b")
		put(t, child, "t", rows{1: 1})
		must(old.MergeBranch(ctx, "b"))
		put(t, child, "t", rows{2: 1})
		var db *freshet.DB
		want := span(0, 3, 1, 1)
		next := func() {
			change := rows{int64(len(want)): 1, 1: int64(len(want))}
			maps.Copy(want, change)
			put(t, child, "t", change)
			must(db.MergeBranch(ctx, "b"))
			upkeep(t, db)
			upkeep(t, child)
		}
		struck, err := stall(st, f, func() error { _, err := old.MergeBranch(ctx, "b"); return err }, func() {
			db = open(t, process(shared), takeover)
			next()
			next()
		})
		if err != nil {
			wantError(t, err, freshet.ErrFenced)
		}
		next()
		wantRows(t, db, "t", want)
		if n, _ := usage(shared, manifest.ExtPin); n > 3 {
			t.Errorf("%d pins are left, more than the fork's and two bases", n)
		}
		return struck
	})
}
