package freshet_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
)

// fork returns the space on a new branch.
func (s *space) fork(name string) *space {
	s.Helper()
	check(s.T, s.db.CreateBranch(s.Context(), name))
	r := &rig{T: s.T, store: s.store, opts: append(slices.Clip(s.opts), freshet.WithBranch(name))}
	var err error
	r.db, err = freshet.OpenStore(s.Context(), r.store, r.opts...)
	check(s.T, err)
	s.Cleanup(func() { check(s.T, r.db.Close()) })
	r.Table, err = r.db.Table("t")
	check(s.T, err)
	return &space{r, s.metric, s.dim, s.random, maps.Clone(s.live)}
}

func TestForkKeepsTheCodesThatItsParentHasLeft(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 32, freshet.L2, freshet.WithRetention(0))
	s.fill(0, 2000, s.anyTopic)
	s.finishWork()
	child := s.fork("child")
	s.remove(0, 1000)
	s.fill(2000, 8000, s.anyTopic)
	s.finishWork()
	check(t, s.db.Compact(t.Context()))
	check(t, s.db.GC(t.Context()))

	child.fill(0, 200, child.anyTopic)
	check(t, child.db.Compact(t.Context()))
	check(t, child.db.GC(t.Context()))
	check(t, s.db.GC(t.Context()))
	child.reopen()
	child.byPartitions(child.Table)
}

func TestIndexReplacedByAMergeServesOn(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 32, freshet.L2)
	s.fill(0, 2000, s.anyTopic)
	s.finishWork()
	child, next := s.fork("child"), freshet.VectorIndex("v", freshet.L2, freshet.WithGraphLinks(8))
	check(t, child.Alter(t.Context(), freshet.DropIndex(next), freshet.AddIndex(next)))
	_, err := s.db.MergeBranch(t.Context(), "child")
	check(t, err)
	same(t, s.index().Index, next)
	s.byPartitions(s.Table)
}

// The first rows are written once, and each must find itself whatever the writer,
// the coder, the trainer and the compactor are doing.
func TestSearchesBesideAllTheBackgroundWork(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 24, freshet.L2)
	s.opts = append(s.opts, func(c *engine.Config) { c.Manual, c.MemtableSize = false, 1<<20 })
	s.reopen()
	s.fill(0, 500, s.anyTopic)
	fixed := maps.Clone(s.live)
	follower, followed := s.follower()

	writing, stop := context.WithCancel(t.Context())
	defer stop()
	var readers errgroup.Group
	for db, table := range map[*freshet.DB]*freshet.Table{s.db: s.Table, follower: followed} {
		readers.Go(func() error {
			for id := int64(0); writing.Err() == nil; id = (id + 1) % 500 {
				err := db.Refresh(t.Context())
				if err == nil {
					err = findsItself(t.Context(), table, id, fixed[id])
				}
				if err != nil && !errors.Is(err, freshet.ErrClosed) {
					return err
				}
			}
			return nil
		})
	}
	for round := range int64(12) {
		s.fill(500+round*500, 1500+round*1000, s.anyTopic)
		if round%4 == 2 {
			s.finishWork()
		}
	}
	check(t, s.db.Stats().BackgroundError)
	check(t, s.db.Close())
	stop()
	check(t, readers.Wait())
}

func findsItself(ctx context.Context, table *freshet.Table, id int64, vector []float32) error {
	hits, err := table.Search(ctx, freshet.Nearest{Vector: vector, K: 1, Ef: 1000, Columns: []string{"id"}})
	if err != nil {
		return err
	}
	if got := hits.Column(0).(*array.Int64).Int64Values(); !slices.Equal(got, []int64{id}) {
		return fmt.Errorf("key %d found %v", id, got)
	}
	return nil
}
