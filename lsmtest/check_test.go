package lsmtest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/freshet-db/freshet/lsmtest"
)

var (
	seed      = flag.Uint64("seed", 1, "seed of the checks on the reference engine")
	histories = flag.Int("histories", 0, "histories for the correct reference engine")
)

func TestCorrectEnginePassesEveryCapability(t *testing.T) {
	cfg := lsmtest.Config{Seed: *seed, Histories: *histories, Sweeps: *histories / 100, Require: allBut(lsmtest.Large)}
	r, err := lsmtest.Check(t.Context(), referenceWith(""), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(r)
	if len(r.Skipped) != 1+len(mirroring) || len(r.SkippedScenarios) != 10 || r.CrashPoints < 30 || r.FailPoints < 30 ||
		r.ConcurrentCalls < 400 || len(r.Layouts) < 20 || r.Histories < 300 {
		t.Error("too little was covered")
	}
}

func TestEachBugIsCaught(t *testing.T) {
	for _, c := range []struct {
		bug   bug
		steps int      // the most that the script may have
		rules []string // those that it may be caught by; nil for any
	}{
		{filterBeforeDedup, 6, []string{"live-rows", "completeness", "count"}},
		{hashAsIdentity, 6, nil},
		{joinedKeyParts, 6, nil},
		{firstDuplicateWins, 6, nil},
		{droppedDelete, 6, nil},
		{ackBeforeSync, 6, []string{"durability", "atomicity"}},
		{prunedStopsBlocking, 6, nil},
		{physicalCounts, 6, []string{"count"}},
		{limitBeforeDedup, 6, []string{"count"}},
		{twoValuedNot, 6, nil},
		{frozenUnread, 6, nil},
		{holdsForgotten, 6, nil},
		{movingSnapshot, 6, []string{"isolation"}},
		{offsetsLost, 6, []string{"durability", "offsets", "versions", "fencing"}},
		{idsRenumbered, 6, []string{"row-ids"}},
		{feedWithoutDeletes, 6, []string{"change-feed"}},
		{droppedValuesStay, 6, []string{"live-rows"}},
		{logTrimmedEarly, 6, nil},
		{tornBatch, 6, []string{"atomicity", "follower-prefix"}},
		{unfenced, 6, []string{"fencing"}},
		{followerSeesHalf, 6, []string{"follower-prefix"}},
		{dedupAmongHits, 6, []string{"live-rows", "count", "ranking"}},
		{fixedOverFetch, 6, []string{"count"}},
		{deadRowsScored, 6, []string{"exact-scores"}},
		{phraseInAnyOrder, 3, []string{"filter", "exact-scores"}},
		{ranksFromZero, 2, []string{"exact-scores"}},
		{filterAfterFusion, 3, []string{"count", "exact-scores", "ranking"}},
		{textHitsOnly, 2, []string{"count", "ranking"}},
		{graphUnused, 6, []string{"graph-used"}},
		{deleteComesBack, 6, nil},
		{staleMergeBase, 9, nil},
		{farthestIfFiltered, 2, []string{"recall"}},
		{cosineUnscaled, 2, []string{"exact-scores"}},
		{dotNotNegated, 2, []string{"exact-scores"}},
		{nanBelowAll, 3, nil},
		{zeroLosesSign, 2, []string{"live-rows"}},
		{falseIsNull, 2, []string{"live-rows"}},
		{decimalsAsFloats, 2, []string{"live-rows"}},
		{unsignedDates, 3, nil},
		{nullBefore1970, 3, nil},
		{signedUUIDs, 3, nil},
		{emptyBinaryIsNull, 2, []string{"live-rows"}},
		{keysInSeconds, 2, nil},
		{selectIgnored, 2, []string{"projection"}},
		{selectBeforeFilter, 2, []string{"completeness", "count"}},
		{holdsEndEarly, 6, nil},
		{cursorsEndEarly, 6, []string{"retention"}},
		{syncDoesNothing, 6, []string{"durability"}},
		{bufferOutOfOrder, 6, []string{"durability", "atomicity"}},
		{followerMissesAlter, 6, []string{"follower-prefix"}},
		{offsetsAhead, 6, []string{"versions", "durability"}},
		{versionsMove, 6, []string{"versions"}},
		{versionsStandStill, 6, []string{"versions"}},
		{fenceAfterReplay, 2, []string{"fencing"}},
		{droppedRowsReturn, 6, []string{"live-rows"}},
		{mergeIgnoresDrops, 9, []string{"schema", "write-result"}},
		{cursorOutlivesName, 4, []string{"change-feed"}},
	} {
		t.Run(string(c.bug), func(t *testing.T) {
			cfg := lsmtest.Config{Seed: *seed}
			_, err := lsmtest.Check(t.Context(), referenceWith(c.bug), cfg)
			f, ok := errors.AsType[*lsmtest.Failure](err)
			if !ok {
				t.Fatalf("got %v, want a failure", err)
			}
			t.Log(err)
			if f.Script.Len() > c.steps || c.rules != nil && !slices.Contains(c.rules, f.Rule) {
				t.Errorf("want at most %d steps and one of the rules %v", c.steps, c.rules)
			}
			saved := parse(t, f.Script.String())
			if again, ok := errors.AsType[*lsmtest.Failure](lsmtest.Play(t.Context(), referenceWith(c.bug), saved)); !ok || again.Rule != f.Rule {
				t.Errorf("the saved script gives %v", again)
			}
			if err := lsmtest.Play(t.Context(), referenceWith(""), saved); err != nil {
				t.Errorf("the saved script fails the correct engine: %v", err)
			}
		})
	}
}

func TestHistoriesOfOneTypeAloneCatchTheirBugs(t *testing.T) {
	for _, b := range []bug{
		nanBelowAll, zeroLosesSign, falseIsNull, decimalsAsFloats, unsignedDates, nullBefore1970, signedUUIDs, emptyBinaryIsNull, keysInSeconds,
	} {
		_, err := lsmtest.Check(t.Context(), referenceWith(b), lsmtest.Config{Histories: 1, Steps: 1, Shrinks: -1})
		if _, ok := errors.AsType[*lsmtest.Failure](err); !ok || !strings.Contains(err.Error(), "one type") {
			t.Errorf("%s: got %v", b, err)
		}
	}
}

func TestScenariosAloneCatchTheirBugs(t *testing.T) {
	for _, b := range []bug{
		filterBeforeDedup, dedupAmongHits, fixedOverFetch, hashAsIdentity, joinedKeyParts, firstDuplicateWins,
		prunedStopsBlocking, physicalCounts, twoValuedNot, frozenUnread, deleteComesBack, holdsForgotten,
		offsetsLost, droppedValuesStay, deadRowsScored, unfenced, staleMergeBase,
		nanBelowAll, zeroLosesSign, falseIsNull, decimalsAsFloats, unsignedDates, nullBefore1970, signedUUIDs,
		emptyBinaryIsNull, selectBeforeFilter, holdsEndEarly, cursorsEndEarly, followerMissesAlter, offsetsAhead,
		versionsMove, fenceAfterReplay, droppedRowsReturn, mergeIgnoresDrops, cursorOutlivesName,
	} {
		cfg := lsmtest.Config{Histories: -1}
		if b != dedupAmongHits && b != fixedOverFetch && b != frozenUnread {
			cfg.Skip = []lsmtest.Capability{lsmtest.Search} // the slow scenarios
		}
		_, err := lsmtest.Check(t.Context(), referenceWith(b), cfg)
		f, ok := errors.AsType[*lsmtest.Failure](err)
		if !ok || !strings.Contains(err.Error(), "scenarios/") {
			t.Errorf("%s: got %v, want a failed scenario", b, err)
			continue
		}
		// Shrinking takes the stated answers out, and leaves no long list of rows.
		if text := f.Script.String(); strings.Contains(text, "=>") || strings.Count(text, "{") > 8 {
			t.Errorf("%s: the scenario was not shrunk: %v", b, err)
		}
		if err := lsmtest.Play(t.Context(), referenceWith(b), parse(t, f.Script.String())); err == nil {
			t.Errorf("%s: the shrunk script passes:\n%v", b, f.Script)
		}
	}
}

func TestConcurrentCallsShowHalfABatch(t *testing.T) {
	_, err := lsmtest.Check(t.Context(), referenceWith(batchInTwoSteps), lsmtest.Config{Histories: -1, Skip: allBut(lsmtest.Concurrent)})
	f, ok := errors.AsType[*lsmtest.Failure](err)
	if !ok || f.Rule != "linearizability" {
		t.Fatalf("got %v, want a failure of linearizability", err)
	}
	// A round has 100 calls. Which of them are needed depends on how they fell.
	if t.Log(err); strings.Count(f.Detail, "client") > 50 {
		t.Error("the calls were not shrunk")
	}
}

func TestConcurrentFailureThatNeedsNoRaceGetsAScript(t *testing.T) {
	cfg := lsmtest.Config{Histories: -1, SkipScenarios: true, Skip: allBut(lsmtest.Concurrent, lsmtest.Patch)}
	_, err := lsmtest.Check(t.Context(), func(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		e, err := referenceWith("")(ctx, s)
		return absentMinded{e.(*reference)}, err
	}, cfg)
	if f, ok := errors.AsType[*lsmtest.Failure](err); !ok || f.Script.Len() != 1 {
		t.Fatalf("got %v, want a script of one step", err)
	}
}

type absentMinded struct{ *reference }

func (absentMinded) Get(context.Context, string, lsmtest.Row) (lsmtest.Row, error) { return nil, nil }

func TestSweepVisitsEveryOperation(t *testing.T) {
	s := parse(t, header+"put t {id=1} {id=2}\nflush")
	// An append and a sync, a manifest, and the sync of the recovery at the end.
	if n, err := lsmtest.Sweep(t.Context(), referenceWith(""), s); n != 4 || err != nil {
		t.Errorf("got %d crash points and %v, want 4", n, err)
	}
	// What a crash keeps is random, so give it several batches to tear.
	_, err := lsmtest.Sweep(t.Context(), referenceWith(tornBatch), parse(t, header+"for 1..9 put t {id=1 v=i} {id=2 v=i}"))
	if f, ok := errors.AsType[*lsmtest.Failure](err); !ok || f.Rule != "atomicity" {
		t.Errorf("got %v, want a failure of atomicity", err)
	}
}

func TestBaseEngineSkipsTheRest(t *testing.T) {
	r, err := lsmtest.Check(t.Context(), openMap, lsmtest.Config{Histories: 20})
	if err != nil || r.Ran != nil || !slices.Equal(r.Skipped, lsmtest.KnownCapabilities()) ||
		!slices.Contains(r.SkippedScenarios, "late-event") || slices.Contains(r.SkippedScenarios, "filter-before-dedup") {
		t.Errorf("got %v and %v", err, r)
	}
	again, _ := lsmtest.Check(t.Context(), openMap, lsmtest.Config{Histories: 20})
	if !reflect.DeepEqual(r, again) {
		t.Errorf("the same seed gave %v and then %v", r, again)
	}
}

func TestErrorsThatAreNotTheEnginesFault(t *testing.T) {
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	check := func(ctx context.Context, f lsmtest.Factory, cfg lsmtest.Config) error {
		_, err := lsmtest.Check(ctx, f, cfg)
		return err
	}
	noEngine := func(context.Context, lsmtest.Setup) (lsmtest.Engine, error) { return nil, errDisk }
	play := func(steps string) error { return lsmtest.Play(t.Context(), openMap, parse(t, header+steps)) }
	idle := lsmtest.Config{Histories: -1, SkipScenarios: true, Require: []lsmtest.Capability{lsmtest.RowIDs}, Skip: []lsmtest.Capability{lsmtest.Search}}
	for want, err := range map[string]error{
		"lacks the required capabilities [flush]": check(t.Context(), openMap, lsmtest.Config{Require: []lsmtest.Capability{lsmtest.Flush}}),
		"[row-ids] were not put to use":           check(t.Context(), referenceWith(""), idle),
		"unknown capabilities [flsh]":             check(t.Context(), openMap, lsmtest.Config{Skip: []lsmtest.Capability{"flsh"}}),
		"cannot have -1 steps":                    check(t.Context(), openMap, lsmtest.Config{Steps: -1}),
		`no scenario "late-evnt"`:                 check(t.Context(), openMap, lsmtest.Config{SkipNamed: []string{"late-evnt"}}),
		"table t: a table needs a key":            check(t.Context(), openMap, lsmtest.Config{Tables: []lsmtest.Table{{Name: "t"}}}),
		"needs the capabilities [floats]":         check(t.Context(), openMap, lsmtest.Config{Tables: parse(t, "lsmtest 2\ntable t (id int64, f float64) key (id)").Tables()}),
		"factory is nil":                          check(t.Context(), nil, lsmtest.Config{}),
		"opening an engine: disk failed":          check(t.Context(), noEngine, lsmtest.Config{}),
		"context canceled":                        check(canceled, openMap, lsmtest.Config{}),
		"script is empty":                         lsmtest.Play(t.Context(), openMap, lsmtest.Script{}),
		"needs the capabilities [flush]":          play("flush"),
		"no table \"u\"":                          play("scan u"),
		"no column \"w\"":                         play("put t {id=1 w=1}"),
		"lacks the key column":                    play("put t {v=1}"),
		"cannot be compared":                      play(`scan t where v = "a"`),
		"neither an open snapshot":                play("scan t at s"),
		"the model gives {id=1 v=2}":              play("put t {id=1 v=2}\nscan t => {v=1}"),
		"the model finds no conflict":             play("put t {id=1} => conflict"),
	} {
		if _, blamed := errors.AsType[*lsmtest.Failure](err); err == nil || blamed || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a plain error with %q", err, want)
		}
	}
}

type panicking struct{ lsmtest.Engine }

func (panicking) Flush(context.Context) error { panic("out of range") }

func TestPanicIsAShrunkFailure(t *testing.T) {
	_, err := lsmtest.Check(t.Context(), func(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		e, err := openMap(ctx, s)
		return panicking{e}, err
	}, lsmtest.Config{})
	if f, ok := errors.AsType[*lsmtest.Failure](err); !ok || f.Script.Len() != 1 || !strings.Contains(f.Detail, "panic: out of range") {
		t.Fatal(err)
	}
}

// A stuck engine panics under its lock, which every later write and its Close wait for.
type stuck struct {
	lsmtest.Engine
	lock chan struct{}
	over <-chan struct{}
}

func (stuck) Capabilities() []lsmtest.Capability { return []lsmtest.Capability{lsmtest.Concurrent} }

func (s stuck) Write(context.Context, lsmtest.Batch) (lsmtest.Result, error) {
	if s.Close() == nil {
		panic("under the lock")
	}
	return lsmtest.Result{}, context.Canceled
}

func (s stuck) Close() error {
	select {
	case s.lock <- struct{}{}:
		return nil
	case <-s.over:
		return context.Canceled
	}
}

func TestPanicIsReportedWithoutWaiting(t *testing.T) {
	for part, histories := range map[string]int{"histories": 1, "concurrent": -1} {
		synctest.Test(t, func(t *testing.T) {
			_, err := lsmtest.Check(t.Context(), func(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
				e, err := openMap(ctx, s)
				return stuck{e, make(chan struct{}, 1), t.Context().Done()}, err
			}, lsmtest.Config{Histories: histories, SkipScenarios: true})
			if text := fmt.Sprint(err); !strings.Contains(text, part) || !strings.Contains(text, "panic: under the lock") {
				t.Error(err)
			}
		})
	}
}

func TestRun(t *testing.T) {
	lsmtest.Run(t, openMap, lsmtest.Config{Histories: 10})
}

// The scripts in testdata use all of the language, and must play for ever.
func TestReplay(t *testing.T) {
	lsmtest.Replay(t, referenceWith(""), os.DirFS("testdata"))
}

func TestRapidHistories(t *testing.T) {
	all := lsmtest.Histories(allBut(lsmtest.Large)...)
	for i := range 20 {
		if err := lsmtest.Play(t.Context(), referenceWith(""), all.Example(i)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRapidBatchesAndFiltersFitTheirTable(t *testing.T) {
	table := lsmtest.Table{Name: "t", Key: []string{"id"}, Columns: []lsmtest.Column{
		{Name: "id", Type: lsmtest.Int64}, {Name: "v", Type: lsmtest.Int64},
	}}
	m, err := lsmtest.NewModel(table)
	if err != nil {
		t.Fatal(err)
	}
	split := 0
	batches := rapid.SliceOfN(lsmtest.Batches(table, lsmtest.Patch), 50, 50).Example(1)
	for i, b := range batches {
		if m, _, err = m.Apply(b); err != nil {
			t.Fatal(err)
		}
		passing := len(m.Scan(lsmtest.Query{Table: "t", Where: lsmtest.Filters(table).Example(i)}))
		if passing > 0 && passing < len(m.Scan(lsmtest.Query{Table: "t"})) {
			split++
		}
	}
	if split < 10 {
		t.Errorf("%d of 50 filters split the rows", split)
	}
}

// BenchmarkHistory is the cost of generating and playing one history, with an
// engine that costs next to nothing and with the reference engine.
func BenchmarkHistory(b *testing.B) {
	for name, factory := range map[string]lsmtest.Factory{"map": openMap, "reference": referenceWith("")} {
		b.Run(name, func(b *testing.B) {
			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			r, err := lsmtest.Check(ctx, factory, lsmtest.Config{Histories: b.N + 1, Progress: func(r *lsmtest.Report) {
				if r.Histories == b.N {
					stop()
				}
			}})
			if r.Histories != b.N {
				b.Fatal(err)
			}
		})
	}
}
