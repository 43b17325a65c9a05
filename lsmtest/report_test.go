package lsmtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
)

// wrapped returns a factory of the engines that wrap makes of reference engines.
func wrapped[E lsmtest.Engine](b bug, wrap func(*reference) E) lsmtest.Factory {
	return func(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		e, err := referenceWith(b)(ctx, s)
		return wrap(e.(*reference)), err
	}
}

func weakened(r lsmtest.Report, words string) (times int) {
	for why, n := range r.Weakened {
		if strings.Contains(why, words) && strings.Contains(r.String(), why) {
			times += n
		}
	}
	return times
}

// modest has every method, and says that it lacks three. Its snapshots only get and scan.
type modest struct{ *reference }

func (modest) Lacks(c lsmtest.Capability) bool {
	return c == lsmtest.Graph || c == lsmtest.Freeze || c == lsmtest.Catalog
}

func (e modest) Snapshot(context.Context) (lsmtest.View, error) {
	return struct{ lsmtest.View }{e.tree}, nil
}

func TestReportSaysWhatWasCheckedLess(t *testing.T) {
	factory := wrapped("", func(e *reference) modest { return modest{e} })
	s := parse(t, `lsmtest 1
		table t (id int64, vec vector 1) key (id) index vector vec
		put t {id=1 vec=[1]}
		for 1..3 search t vec [0] top 1 graph
		snapshot s
		search t vec [0] top 1 at s
		fail at 99 during flush`)
	r, err := lsmtest.PlayAndReport(t.Context(), factory, s)
	if err != nil || weakened(r, "no GraphCounter") != 3 || weakened(r, "no Searcher") != 1 ||
		weakened(r, "no Counter") != 1 || weakened(r, "no OffsetKeeper") != 1 || weakened(r, "did not strike") != 1 {
		t.Errorf("got %v and %v", err, r)
	}
	if r, err = lsmtest.PlayAndReport(t.Context(), referenceWith(""), parse(t, header+"put t {id=1}\nflush")); err != nil || len(r.Weakened) != 0 {
		t.Errorf("got %v and %v, want nothing weakened", err, r)
	}

	cfg := lsmtest.Config{Histories: -1, Sweeps: -1, Skip: []lsmtest.Capability{lsmtest.Search}, SkipNamed: []string{"late-event"}}
	r, err = lsmtest.Check(t.Context(), factory, cfg)
	if err != nil || weakened(r, `"all frozen", which needs [freeze]`) == 0 || weakened(r, "offset-reset") != 1 ||
		!slices.Contains(r.SkippedScenarios, "late-event") || slices.Contains(r.SkippedScenarios, "idle-table") {
		t.Errorf("got %v and %v", err, r)
	}
}

type approximate struct {
	*reference
	floor float64
}

func (e approximate) RecallFloor() float64 { return e.floor }

// Search leaves out the nearest row if it has another to give.
func (e approximate) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	if q.K < 10 {
		return e.reference.Search(ctx, q)
	}
	q.K++
	hits, err := e.reference.Search(ctx, q)
	if len(hits) == q.K {
		hits = hits[1:]
	}
	return hits, err
}

func TestAdapterSetsItsFloorOfRecall(t *testing.T) {
	check := func(floor float64) (lsmtest.Report, error) {
		cfg := lsmtest.Config{Histories: 1, Sweeps: -1, SkipScenarios: true, Skip: []lsmtest.Capability{lsmtest.ExactSearch, lsmtest.Concurrent}}
		return lsmtest.Check(t.Context(), wrapped("", func(e *reference) approximate { return approximate{e, floor} }), cfg)
	}
	r, err := check(0.8)
	if got := r.Recall["cosine, filtered"]; err != nil || len(r.Recall) != 6 || got < 0.89 || got > 0.92 || weakened(r, "recall") != 0 {
		t.Errorf("with a floor of 0.8: got %v and %v", err, r)
	}
	if r, err = check(0); err != nil || weakened(r, "floor is zero") == 0 {
		t.Errorf("with no floor: got %v and %v", err, r)
	}
	if _, err = check(1.5); err == nil || !strings.Contains(err.Error(), "above 1") {
		t.Errorf("with a floor of 1.5: got %v", err)
	}
	_, err = check(0.95)
	if f, ok := errors.AsType[*lsmtest.Failure](err); !ok || f.Rule != "recall" || f.Script.Len() != 2 || !strings.Contains(f.Detail, "the floor is 0.95") {
		t.Errorf("with a floor of 0.95: got %v", err)
	}
}

func TestExactSearchWithAFloorIsWaivedOpenly(t *testing.T) {
	search := func(floor float64, rows int) (lsmtest.Report, error) {
		s := parse(t, fmt.Sprintf(`lsmtest 1
			table t (id int64, vec vector 1) key (id) index vector vec
			put t for 1..%d {id=i vec=[i]}
			search t vec [0] top 10`, rows))
		return lsmtest.PlayAndReport(t.Context(), wrapped("", func(e *reference) approximate { return approximate{e, floor} }), s)
	}
	if r, err := search(0.8, 2001); err != nil || weakened(r, "exact-search") != 1 {
		t.Errorf("got %v and %v", err, r)
	}
	for floor, rows := range map[float64]int{0.8: 2000, -1: 2001} {
		if _, err := search(floor, rows); err == nil || !strings.Contains(err.Error(), "rule ranking") {
			t.Errorf("with the floor %v and %d rows: got %v, want a failure of ranking", floor, rows, err)
		}
	}
}

// watched shows each batch to a test before it writes it.
type watched struct {
	mapEngine
	see func(lsmtest.Batch) error
}

func (e watched) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	if err := e.see(b); err != nil {
		return lsmtest.Result{}, err
	}
	return e.mapEngine.Write(ctx, b)
}

func watching(see func(lsmtest.Row) error) lsmtest.Factory {
	return func(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		e, err := openMap(ctx, s)
		return watched{e.(mapEngine), func(b lsmtest.Batch) (err error) {
			for _, op := range b.Ops {
				for _, row := range op.Rows {
					err = errors.Join(err, see(row))
				}
			}
			return err
		}}, err
	}
}

func TestNULCanBeTurnedOff(t *testing.T) {
	factory := watching(func(row lsmtest.Row) error {
		if strings.Contains(row.String(), `\x00`) {
			return errors.New("NUL")
		}
		return nil
	})
	for _, cfg := range []lsmtest.Config{{Histories: -1}, {SkipScenarios: true}} {
		if _, err := lsmtest.Check(t.Context(), factory, cfg); err == nil {
			t.Errorf("%+v wrote no NUL", cfg)
		}
	}
	if r, err := lsmtest.Check(t.Context(), factory, lsmtest.Config{NoNUL: true}); err != nil || weakened(r, "NUL") != 1 {
		t.Errorf("got %v and %v", err, r)
	}
}

func TestEngineGetsOnlyTheTypesThatItDeclares(t *testing.T) {
	_, err := lsmtest.Check(t.Context(), watching(func(row lsmtest.Row) error {
		for _, v := range row {
			switch v.(type) {
			case nil, int64, string:
			default:
				return fmt.Errorf("got a %T", v)
			}
		}
		return nil
	}), lsmtest.Config{})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOwnTables(t *testing.T) {
	tables := parse(t, `lsmtest 2
		table "order items" (price decimal(5, 2) not null, "order" int32, line int64, "not" float32, seen timestamp ns) key ("order", line) order seen index ordered price
		table docs (id uuid, title string, embedding vector 5 not null) key (id) index text title index vector embedding cosine`).Tables()
	seen := map[string]int{}
	factory := func(b bug) lsmtest.Factory {
		return func(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
			for _, table := range s.Tables {
				seen[table.Name]++
			}
			return referenceWith(b)(ctx, s)
		}
	}
	cfg := lsmtest.Config{Tables: tables, Histories: 60, Sweeps: 1, SkipScenarios: true}
	if _, err := lsmtest.Check(t.Context(), factory(""), cfg); err != nil || seen["order items"] < 20 || seen["docs"] < 20 {
		t.Fatalf("got %v, with the tables %v", err, seen)
	}
	_, err := lsmtest.Check(t.Context(), factory(zeroLosesSign), cfg)
	f, ok := errors.AsType[*lsmtest.Failure](err)
	if !ok || !strings.Contains(f.Script.String(), `"not"=-0.0`) {
		t.Fatalf("got %v, want a failure on the table of orders", err)
	}
	if _, ok := errors.AsType[*lsmtest.Failure](lsmtest.Play(t.Context(), factory(zeroLosesSign), parse(t, f.Script.String()))); !ok {
		t.Errorf("the saved script does not fail:\n%v", f.Script)
	}
}

// cramped scans no more rows than 15 bits count.
type cramped struct{ mapEngine }

func (cramped) Capabilities() []lsmtest.Capability { return []lsmtest.Capability{lsmtest.Large} }

func (e cramped) Scan(ctx context.Context, q lsmtest.Query) ([]lsmtest.Row, error) {
	rows, err := e.mapEngine.Scan(ctx, q)
	return rows[:min(len(rows), 1<<15)], err
}

func TestFaultAtTrueSizeIsFoundAndReadsWell(t *testing.T) {
	if raceDetector() {
		t.Skip("too slow under the race detector")
	}
	_, err := lsmtest.Check(t.Context(), func(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		e, err := openMap(ctx, s)
		return cramped{e.(mapEngine)}, err
	}, lsmtest.Config{Histories: -1, Shrinks: 300})
	f, ok := errors.AsType[*lsmtest.Failure](err)
	if !ok || !strings.Contains(err.Error(), "large: ") || !strings.Contains(f.Detail, "did not give {id=") || len(f.Script.String()) > 400 {
		t.Fatalf("got %.2000v", err)
	}
	t.Log(err)
}

// feuding cannot search while it has both of two rows that lie far apart in a batch.
type feuding struct{ *reference }

func (e feuding) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	for _, id := range []int64{50, 250} {
		if row, _ := e.Get(ctx, q.Table, lsmtest.Row{"id": id}); row == nil {
			return e.reference.Search(ctx, q)
		}
	}
	return nil, errors.New("feud")
}

func TestLongBatchThatIsNoRangeLosesItsMiddle(t *testing.T) {
	_, err := lsmtest.Check(t.Context(), wrapped("", func(e *reference) feuding { return feuding{e} }), lsmtest.Config{Histories: 1, Steps: 1})
	f, ok := errors.AsType[*lsmtest.Failure](err)
	if !ok {
		t.Fatalf("got %v, want a failure", err)
	}
	if rows := strings.Count(f.Script.String(), "{"); rows != 2 {
		t.Errorf("the script has %d rows, want 2: %.400v", rows, err)
	}
}

func TestShortResultNamesAMissingRow(t *testing.T) {
	const table = "lsmtest 1\ntable t (id int64, vec vector 1) key (id) index vector vec\nput t for 1..9 {id=i vec=[i]}\n"
	for _, c := range []struct {
		bug
		steps, want string
	}{
		{fixedOverFetch, "delete t for 1..4 {id=i}\nsearch t vec [0] top 1", "the best that is missing is {id=5 vec=[5]}"},
		{limitBeforeDedup, "delete t for 2..9 {id=i}\nscan t limit 1", "{id=1 vec=[1]} is one that is missing"},
	} {
		if err := lsmtest.Play(t.Context(), referenceWith(c.bug), parse(t, table+c.steps)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func raceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
