package freshettest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

func underRaceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// inFull reports whether a variant gets the slow tests. The race detector makes them
// ten times slower, and has most to see where work goes on in the background.
func inFull(o freshettest.Options) bool { return o.Background || !underRaceDetector() }

func eachVariant(t *testing.T, test func(*testing.T, freshettest.Options)) {
	for name, o := range freshettest.Variants() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, o)
		})
	}
}

// capabilities returns those that Factory promises.
func capabilities(o freshettest.Options) []lsmtest.Capability {
	absent := map[lsmtest.Capability]bool{
		lsmtest.Takeover: !o.ObjectStore, lsmtest.Contention: !o.ObjectStore,
		lsmtest.Graph: !o.AlwaysWalk, lsmtest.ExactSearch: o.AlwaysWalk, lsmtest.Expiry: !o.NoRetention,
		lsmtest.Large: true, // see TestTrueSize
	}
	return slices.DeleteFunc(lsmtest.KnownCapabilities(), func(c lsmtest.Capability) bool { return absent[c] })
}

func TestKit(t *testing.T) {
	t.Run("promises", checkPromises)
	seed := uint64(0)
	for name, o := range freshettest.Variants() {
		seed++
		cfg := lsmtest.Config{Seed: seed, Histories: 100, Sweeps: -1, LargeHistories: -1, Require: capabilities(o)}
		if o.Middling {
			cfg.LargeHistories = 0 // it has none at true size, but the history of all types is made for its blocks
		}
		if o.ObjectStore && !o.AlwaysWalk {
			// The longest are about the index, and a disk has them without it.
			cfg.SkipNamed = []string{"fewer-than-k", "fewer-than-k-filtered", "unchanged-vector-rewritten"}
		}
		if underRaceDetector() {
			cfg.Histories, cfg.SkipScenarios, cfg.Require = 10, true, []lsmtest.Capability{lsmtest.Concurrent}
			if o.Background {
				cfg.Histories = 30
			}
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lsmtest.Run(t, freshettest.Factory(o), cfg)
			// These are scenarios too, of what Freshet promises and the kit asks of no other engine.
			lsmtest.Replay(t, freshettest.Factory(o), os.DirFS("testdata/promises"))
			if inFull(o) {
				t.Run("seeded", func(t *testing.T) { playSeeded(t, freshettest.Factory(o), int(cfg.Seed)) })
			}
		})
	}
}

func TestTrueSize(t *testing.T) {
	if underRaceDetector() {
		t.Skip("too slow under the race detector")
	}
	for name, c := range map[string]struct {
		freshettest.Options
		histories int
	}{
		"disk":         {freshettest.Options{}, 3},
		"objects-zstd": {freshettest.Options{ObjectStore: true, Zstd: true, Background: true}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, err := lsmtest.Check(t.Context(), freshettest.Factory(c.Options), lsmtest.Config{
				Seed: uint64(c.histories), Histories: -1, Sweeps: -1, SkipScenarios: true,
				LargeHistories: c.histories, Require: []lsmtest.Capability{lsmtest.Large},
			})
			must(t, err)
			t.Log(r.Recall)
		})
	}
	// No variant has blocks of a middling size that are searched exactly, or by their codes.
	for name, o := range map[string]freshettest.Options{
		"middling":            {Middling: true, Float16: true},
		"middling-partitions": {Middling: true, AlwaysWalk: true, Partitions: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := middlingCheck()
			if o.Partitions {
				cfg.Skip = append(cfg.Skip, scalars...)
			}
			_, err := lsmtest.Check(t.Context(), freshettest.Factory(o), cfg)
			must(t, err)
		})
	}
	t.Run("sketches", func(t *testing.T) {
		t.Parallel()
		must(t, lsmtest.Play(t.Context(), freshettest.Factory(freshettest.Options{OwnGraph: true}), sketchScript(t)))
	})
}

// middlingCheck has little but the histories that every check has.
func middlingCheck() lsmtest.Config {
	return lsmtest.Config{Seed: 10, Histories: 1, Sweeps: -1, SkipScenarios: true, Skip: []lsmtest.Capability{lsmtest.Concurrent}}
}

// sketchScript has enough rows and dimensions for a graph to get sketches, of which a
// few axes hold most. A filter leaves few rows, so their codes are scanned.
func sketchScript(t *testing.T) lsmtest.Script {
	terms := make([]string, 384)
	for n := range terms {
		terms[n] = fmt.Sprintf("%d*i%%%d", n+1, 3+n%5)
		if n < 40 {
			terms[n] = fmt.Sprintf("%d*i%%%d", 7*n+3, 23+n)
		}
	}
	script, err := lsmtest.Parse(strings.ReplaceAll(`lsmtest 2
		table t (id int64, v int64, vec vector 384) key (id) index vector vec
		put t for 1..2200 {id=i v=i%4 vec=VECTOR}
		flush
		for 3000..3005 search t vec VECTOR top 10 where v = 1 graph finds 10
		delete t for 1..2200 by 3 {id=i}
		reopen
		for 3000..3005 search t vec VECTOR top 10 where v = 2 graph finds 10
		for 3000..3005 search t vec VECTOR top 10 graph finds 8`, "VECTOR", "["+strings.Join(terms, " ")+"]"))
	must(t, err)
	return script
}

// scalars are the types that each have a history of their own in every check.
var scalars = []lsmtest.Capability{lsmtest.Floats, lsmtest.Bools, lsmtest.Decimals, lsmtest.Dates, lsmtest.Timestamps, lsmtest.UUIDs, lsmtest.Binaries}

// A bubble fails if a goroutine is left in it, and takes no time over a retry. No type has
// a goroutine of its own.
func TestNoGoroutineOutlivesClose(t *testing.T) {
	eachVariant(t, func(t *testing.T, o freshettest.Options) {
		if !inFull(o) {
			t.Skip("too slow under the race detector")
		}
		synctest.Test(t, func(t *testing.T) {
			cfg := lsmtest.Config{Seed: 100, Histories: 20, Sweeps: -1, LargeHistories: -1, SkipScenarios: true, Skip: scalars}
			_, err := lsmtest.Check(t.Context(), freshettest.Factory(o), cfg)
			must(t, err)
		})
	})
}

func TestSweeps(t *testing.T) {
	names, err := filepath.Glob("testdata/sweeps/*.lsm")
	if err != nil || len(names) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	eachVariant(t, func(t *testing.T, o freshettest.Options) {
		if !inFull(o) {
			t.Skip("too slow under the race detector")
		}
		for _, name := range names {
			if filepath.Base(name) == "merge.lsm" && (o.Tiny || o.AlwaysWalk) {
				continue // it has many operations, and one run on each kind of storage meets them all
			}
			if filepath.Base(name) == "large.lsm" && (!o.Tiny || o.Partitions) {
				continue
			}
			text, err := os.ReadFile(name)
			must(t, err)
			script, err := lsmtest.Parse(string(text))
			must(t, err)
			synctest.Test(t, func(t *testing.T) {
				points, err := lsmtest.Sweep(t.Context(), freshettest.Factory(o), script)
				must(t, err)
				if t.Logf("%s: %d crash points", name, points); points < 2*script.Len() {
					t.Error("the faults do not strike")
				}
			})
		}
	})
}

func TestSavedScripts(t *testing.T) {
	eachVariant(t, func(t *testing.T, o freshettest.Options) {
		lsmtest.Replay(t, freshettest.Factory(o), os.DirFS("testdata/saved"))
		if o.ObjectStore {
			lsmtest.Replay(t, freshettest.Factory(o), os.DirFS("testdata/objects"))
		}
	})
}

func ExampleFactory() {
	script, err := lsmtest.Parse(`lsmtest 1
table t (id int64, v int64) key (id)
put t {id=1 v=100}
flush
put t {id=1 v=null}
crash
scan t where v is not null => none
`)
	if err == nil {
		err = lsmtest.Play(context.Background(), freshettest.Factory(freshettest.Options{WeakHash: true}), script)
	}
	fmt.Println(err)
	// Output: <nil>
}
