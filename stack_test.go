package freshet_test

import (
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/scan"
)

func TestStackIsOneMomentUntilItIsClosed(t *testing.T) {
	ctx, disk := t.Context(), fault.NewDisk(1)
	open := func(opts ...freshet.Option) (*freshet.DB, *freshet.Table) {
		db, err := freshet.OpenStore(ctx, disk.Store(), opts...)
		check(t, err)
		table, err := db.EnsureTable(ctx, "t", freshet.TableSpec{Schema: columns("id", i64, "v", text), Key: []string{"id"}})
		check(t, err)
		return db, table
	}
	r := &rig{T: t}
	r.db, r.Table = open()
	follower, followed := open(freshet.WithReadOnly(), freshet.WithRefreshInterval(0))
	r.put("id v", 1, "a", 2, "b", 3, "c")
	check(t, r.db.Flush(ctx))
	check(t, r.db.CreateBranch(ctx, "b"))
	fork, forked := open(freshet.WithBranch("b"))
	r.put("id v", 1, nil)
	check(t, r.Delete(ctx, r.rows("id", 2)))

	var stacks []*freshet.Stack
	for _, table := range []*freshet.Table{r.Table, followed, forked} {
		stack, err := table.Stack(ctx)
		check(t, err)
		stacks = append(stacks, stack)
	}
	r.put("id v", 3, "later")
	check(t, r.db.Compact(ctx))
	for _, db := range []*freshet.DB{r.db, follower, fork} {
		check(t, db.Close())
	}
	_, err := r.Stack(ctx)
	refused(t, err, freshet.ErrClosed)

	for i, want := range []struct {
		rows   string
		writes uint64
	}{{"3 c; 1 <nil>", 5}, {"3 c; 1 <nil>", 5}, {"1 a; 2 b; 3 c", 3}} {
		stack := stacks[i]
		sources, err := stack.Sources(ctx)
		check(t, err)
		same(t, drain(t, scan.New(ctx, stack.Definition().Schema(), sources, scan.Options{Columns: []int{0, 1}})), want.rows)
		same(t, stack.Writes, want.writes)
		same(t, stack.History == stacks[0].History, i < 2)
		check(t, stack.Close())
		check(t, stack.Close())
	}
	same(t, disk.Handles(), 0)
}
