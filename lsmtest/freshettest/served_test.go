package freshettest

import (
	"context"
	"errors"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/server"
)

// A served is an [lsmtest.Engine] that calls a server of an adapter's database. It does not
// embed the adapter, so a call stays in process only where it says so.
type served struct {
	remote
	inProcess
	local *adapter
	calls *tally
}

// inProcess is what the service that holds a server does beside it.
type inProcess interface {
	lsmtest.Approximator
	lsmtest.Clock
	lsmtest.Collector
	lsmtest.Freezer
	lsmtest.Indexer
	lsmtest.Inspector
	lsmtest.SpanCompactor
	Describe(ctx context.Context, table string) (lsmtest.Table, error)
	DropTable(ctx context.Context, name string) error
	Inject(f lsmtest.Fault) func() bool
	LatestVersion(ctx context.Context) (string, error)
	Tag(ctx context.Context, name string) error
	DeleteTag(ctx context.Context, name string) error
}

// ServedFactory never tells the kit that writes are buffered, so no crash may lose one that was
// acknowledged. Its engines count their calls in counts, by label.
func ServedFactory(o Options, buffered bool, counts map[string]int) lsmtest.Factory {
	calls := &tally{counts: counts}
	return func(ctx context.Context, setup lsmtest.Setup) (lsmtest.Engine, error) {
		a := newAdapter(o, setup)
		a.buffered, a.needs = buffered, append(slices.Clip(a.needs), lsmtest.BatchSchema) // for format 2, which an ingest needs
		s := &served{inProcess: a, local: a, calls: calls}
		if err := a.open(ctx, false); err != nil {
			return nil, err
		}
		if err := s.serve(); err != nil {
			return nil, errors.Join(err, a.Close())
		}
		for _, t := range setup.Tables {
			if err := s.CreateTable(ctx, t); err != nil {
				return nil, errors.Join(err, s.Close())
			}
		}
		return s, nil
	}
}

// Unserved are the capabilities that a served engine lacks. Ordering is among them since an ingest
// does not say how many rows were late, and a DELETE takes no ordering value.
var Unserved = []lsmtest.Capability{
	lsmtest.Ordering, lsmtest.Patch, lsmtest.Conditions, lsmtest.Groups, lsmtest.Moves, lsmtest.BatchSchema,
	lsmtest.Offsets, lsmtest.OffsetReset, lsmtest.Buffered, lsmtest.Snapshots, lsmtest.Pages, lsmtest.RowIDs,
	lsmtest.Changes, lsmtest.StrictFeed, lsmtest.Branches, lsmtest.SchemaMerge, lsmtest.FullMerge,
	lsmtest.Takeover, lsmtest.Contention, lsmtest.Graph, lsmtest.Large,
}

func (s *served) Capabilities() []lsmtest.Capability {
	return slices.DeleteFunc(s.local.Capabilities(), func(c lsmtest.Capability) bool { return slices.Contains(Unserved, c) })
}

func (s *served) serve() error {
	w, err := serve(s.local.db, server.Config{Write: true}, s.calls)
	if err == nil {
		s.remote = w.remote(s.local.seed)
	}
	return err
}

func (s *served) Reopen(ctx context.Context) error {
	return errors.Join(s.wire.close(), s.local.Reopen(ctx), s.serve())
}

func (s *served) Crash(ctx context.Context) error {
	return errors.Join(s.wire.close(), s.local.Crash(ctx), s.serve())
}

func (s *served) Close() error { return errors.Join(s.wire.close(), s.local.Close()) }

func (s *served) At(_ context.Context, tag string) (lsmtest.View, error) {
	return s.wire.remote(s.seed, "freshet-at", tag, labelHeader, "read at a tag"), nil
}

func (s *served) AtVersion(_ context.Context, version string) (lsmtest.View, error) {
	return s.wire.remote(s.seed, "freshet-at", version, labelHeader, "read at a version"), nil
}

func (s *served) Follow(ctx context.Context) (lsmtest.Follower, error) {
	db, err := s.local.openReadOnly(ctx, s.local.storage.forFollower(), mainBranch)
	if err != nil {
		return nil, kindOf(err)
	}
	w, err := serve(db, server.Config{}, s.calls)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return servedFollower{db, w, s.seed}, nil
}

// A servedFollower moves only when it catches up, so until then its server is a view.
type servedFollower struct {
	db   *freshet.DB
	wire *wire
	seed uint64
}

func (f servedFollower) Snapshot(context.Context) (lsmtest.View, error) {
	return f.wire.remote(f.seed, labelHeader, "read of a follower"), nil
}

func (f servedFollower) CatchUp(ctx context.Context) error { return kindOf(f.db.Refresh(ctx)) }
func (f servedFollower) Close() error                      { return errors.Join(f.wire.close(), f.db.Close()) }
